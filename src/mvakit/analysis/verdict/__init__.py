"""Where to cut, what that is worth, and whether the classifier can be trusted."""
