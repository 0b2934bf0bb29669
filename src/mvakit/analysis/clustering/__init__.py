"""Finding groups of similar events."""
