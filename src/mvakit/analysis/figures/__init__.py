"""The numbers that describe the events and how well each method does, for `results.json`."""
