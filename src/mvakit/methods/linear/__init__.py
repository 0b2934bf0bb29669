"""Methods that end in a linear form, and the optimiser that they share."""
