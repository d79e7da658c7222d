"""Labels that are reviewed in the app: queues, their drafts, and saving those as a version of the test set."""
