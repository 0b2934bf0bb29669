"""Private. Load any model, describe it, and stream its scores from files to files."""
