"""Finding unusual events."""
