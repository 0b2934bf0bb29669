"""Histograms of a score or a spectator, for a fit."""

from typing import NotRequired, TypedDict

from mvakit.records.common import Numbers


class BinContents(TypedDict):
    yields: Numbers
    variances: Numbers


class VariedContents(TypedDict):
    """A sample's histogram with one systematic at +1σ and at −1σ."""

    up: BinContents
    down: BinContents


class SampleHistogram(BinContents):
    signal: bool
    from_data: NotRequired[bool]  # present for an estimate from recorded events
    # Only the channels of a fit have these, each for the systematics that touch the sample.
    variations: NotRequired[dict[str, VariedContents]]
    rates: NotRequired[dict[str, float]]  # the factor at +1σ
    rates_down: NotRequired[dict[str, float]]  # that at −1σ, where it is not the inverse
    free: NotRequired[list[str]]  # the free factors that scale it
    fitted_yields: NotRequired[Numbers]


class ScoreHistograms(TypedDict):
    edges: Numbers
    samples: dict[str, SampleHistogram]
    recorded: BinContents | None  # the data, with NaN in the blinded bins
