"""Estimating the true spectrum of the data."""
