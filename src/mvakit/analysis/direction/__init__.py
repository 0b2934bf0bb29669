"""Estimating where a particle came from: a direction, a position in a camera, or an angle."""
