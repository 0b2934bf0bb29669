"""Feature selectors, for classes and for continuous targets."""
