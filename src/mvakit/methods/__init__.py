"""Private. Ways to train, as scikit-learn estimators. Each ends in a predictor."""
