"""What several files need to know of a channel's histograms."""

import numpy as np

from mvakit.records.fit import Channel
from mvakit.records.histograms import BinContents, SampleHistogram


def summed(channel: Channel, signal: bool) -> BinContents:
    samples = [sample for sample in channel["samples"].values() if sample["signal"] == signal]
    nothing = np.zeros(len(channel["edges"]) - 1)
    return {
        "yields": sum((sample["yields"] for sample in samples), nothing),
        "variances": sum((sample["variances"] for sample in samples), nothing),
    }


def present_samples(channel: Channel) -> dict[str, SampleHistogram]:
    """Without those that the selection keeps out of this channel."""
    return {name: s for name, s in channel["samples"].items() if s["yields"].any()}


def rate_factors(sample: SampleHistogram, systematic: str) -> tuple[float, float]:
    """At −1σ and +1σ."""
    up = sample["rates"][systematic]
    return sample.get("rates_down", {}).get(systematic, 1 / up), up
