"""Private. A deployable model: its inputs, a predictor for each fold, and the `.mva` file."""
