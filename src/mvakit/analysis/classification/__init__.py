"""Telling signal from background, or several classes from each other."""
