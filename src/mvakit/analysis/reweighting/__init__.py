"""Correcting the weights of one sample, so that it looks like another."""
