"""Methods that learn the distribution of the events, so that new ones can be drawn."""
