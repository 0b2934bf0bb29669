"""The key `studies`: training again, to learn what limits a method."""
