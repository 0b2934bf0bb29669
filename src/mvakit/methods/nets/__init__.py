"""Neural networks. The estimators import without PyTorch; the modules that train them need it."""
