"""Choosing the events that a boosted tree grows on, by how much they have left to teach.

An event is drawn with a probability p that grows with its weight and its gradient, and then counts
1/p times. The sums of gradients stay unbiased, and are about as precise as those of a uniform
sample of twice the size (B. Ibragimov and G. Gusev, "Minimal Variance Sampling in Stochastic
Gradient Boosting", NeurIPS 2019).
"""

from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Bool, Float32, Float64, Int64, UInt8
from mvakit.methods.trees.nodes import random_bits
from mvakit.runtime.jit import kernel

_SCALE_EVENTS = 50_000  # the probabilities are scaled on this many events
_FLOOR = 0.2  # in units of the mean influence, so that no event is left out for long


class Sampler(NamedTuple):
    """Event i is drawn if a random byte is at most `limits[i]`, and then has `weights[i]`."""

    limits: UInt8
    weights: Float64

    @classmethod
    def of(cls, influence: Float32, w: Float64, always: Bool, fraction: float) -> "Sampler":
        """Draw this `fraction` of the events on average, besides those marked `always`."""
        influence = influence + np.float32(_FLOOR * influence.mean(dtype=float) or 1.0)
        some = np.sort(influence[:: len(w) // _SCALE_EVENTS + 1]).astype(float)
        # If the events above some[k] are certain to be drawn, this scale gives the fraction.
        scales = (fraction * len(some) - np.arange(len(some))[::-1]) / np.cumsum(some)
        influence *= np.float32(256 * scales.max())
        limits = np.minimum(influence, 255, out=influence).astype(np.uint8)
        limits[always] = 255
        return cls(limits, w * (256 / np.arange(1, 257)).take(limits))

    def draw(self, block: slice, seed: int) -> Int64:
        """The indices of the events drawn in this block. Other blocks make no difference."""
        rows = np.empty(block.stop - block.start, np.int64)
        return rows[: _draw(self.limits, block.start, block.stop, seed, rows)]


@kernel
def _draw(limits: UInt8, start: int, stop: int, seed: int, rows: Array) -> np.int64:
    """One random number serves eight events."""
    n_drawn = np.uint64(0)
    for group in range(start // 8, (stop + 7) // 8):
        bits = random_bits(seed, group) >> np.uint64(8 * max(start - 8 * group, 0))
        for event in range(np.uint64(max(8 * group, start)), np.uint64(min(8 * group + 8, stop))):
            rows[n_drawn] = event
            n_drawn += np.uint64(np.uint8(bits) <= limits[event])
            bits >>= np.uint64(8)
    return np.int64(n_drawn)
