"""Files and data frames to stored runs."""
