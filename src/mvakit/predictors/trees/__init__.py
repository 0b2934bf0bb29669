"""Private. The kernels that score a `Forest`, and the way to build one from loose trees."""
