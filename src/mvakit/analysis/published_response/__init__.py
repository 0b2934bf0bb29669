"""Unfolding a flux with the response that a telescope has published, and no simulation."""
