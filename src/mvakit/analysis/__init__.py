"""Private. From an analysis file to a run folder: reading, training over folds, checking."""
