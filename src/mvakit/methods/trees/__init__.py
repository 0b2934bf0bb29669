"""One histogram grower, and the methods built on it."""
