"""How much of each thing a report's page carries."""

# Runs or groups that are shown in detail, and those of which every pair is.
MOST_RUNS = 50
ALL_PAIRS_UP_TO = 12
MOST_CLASSES = 5000
# Up to this many classes there is a whole confusion matrix. The list beside it has a run's commonest confusions.
MATRIX_CLASSES = 26
LISTED_CONFUSIONS = 100
# Beyond those, it has each class's commonest, as the truth and as the prediction.
CONFUSIONS_OF_CLASS = 3

# Examples for each class, confusion and slice, unless that is more than the bytes allowed, or --examples says.
EXAMPLES = 5
EXAMPLE_BYTES, BYTES_PER_CLASS = 750_000, 1100
# The characters of a kept column, and what they are cut to where even one example of each is too much.
TEXT_WIDTHS = (600, 200, 80)
SUSPECTS = 20
# The kinds of correction, from one label to another.
RELABELLINGS = 20
# The classes whose agreement between raters is listed.
RATED_CLASSES = 200
