"""Estimating a quantity, such as an energy."""
