"""Forecasting a series, such as a rate or a light curve, from its own past."""
