"""Learning from recorded events alone."""
