"""One true class and at most one predicted class for each example."""
