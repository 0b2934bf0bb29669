"""The cut on a score, and what lies on either side of it."""

from typing import NotRequired, TypedDict

from mvakit.records.common import Numbers


class CutSummary(TypedDict):
    threshold: float
    significance: float
    error: float


class CutYields(CutSummary):
    """The fields of `mvakit.stats.Cut`."""

    signal: float
    signal_error: float
    background: float
    background_error: float
    signal_efficiency: float
    background_efficiency: float
    limited: bool
    plain_significance: NotRequired[float]  # of these yields, without any correction
    # what the significance allows for samples that have run out
    unseen_background: NotRequired[float]
    systematic_uncertainty: NotRequired[float]  # of the background, relative, from `systematics`


class CutSettingsRecord(TypedDict):
    """The `cut:` key of the analysis file."""

    merit: str
    background_uncertainty: float
    sigmas: float | None
    alpha: float | None
    efficiency: float | None
    min_background: float
    on_region: str | None
    off_region: str | None
    theta2: NotRequired[str | None]
    theta2_off: NotRequired[list[str] | None]
    theta2_cut: NotRequired[float | None]  # as it was given, or else as it was chosen
    target_purity: NotRequired[float | None]  # the key `purity`
    spectator: str | None
    edges: list[float] | None


class TotalYields(TypedDict):
    signal: float
    background: float


class CutScan(TypedDict):
    """Each quantity at each rising threshold, without correction for the choice of the best."""

    threshold: Numbers
    signal: Numbers
    background: Numbers
    purity: Numbers
    significance: Numbers
    error: Numbers
    allowed: Numbers  # booleans: whether enough background events pass


class CutBin(TypedDict):
    low: float
    high: float
    cut: CutYields | None  # None if the bin has too few events
    theta2_cut: NotRequired[float]  # if it was chosen in this bin


class BinnedCut(TypedDict):
    """A cut in each bin of a spectator."""

    bins: list[CutBin]
    significance: float  # of all bins together
    error: float
    plain_significance: NotRequired[float]  # without any correction
    signal_outside: float  # the share of the signal that is in no bin


class SampleYield(TypedDict):
    """A sample, or one class of a mixed sample, on either side of the cut."""

    name: str
    signal: bool
    total: float  # the yield before the cut
    passing: float
    error: float
    events: int  # how many simulated events pass
    event_weight: float  # of an event among its highest scores
    may_hide: float  # the yield that it may hold beyond its events, if that is not negligible


class Theta2Histogram(TypedDict):
    """Recorded events past the cut on the score."""

    edges: Numbers
    on: Numbers
    off: Numbers  # the sum over all off positions, not scaled by α


class CutRecord(CutYields, CutSettingsRecord):
    method: str
    purity: float
    totals: TotalYields  # before the cut
    without_cut: float  # the significance
    scaled: bool  # whether a sample has a weight, a total or a cross section
    unscaled: NotRequired[list[str]]  # the samples that have none
    samples: NotRequired[list[SampleYield]]  # empty for observed counts
    # If the cut is limited: how many times its events each sample needs for the tighter cut.
    more_events: NotRequired[dict[str, float]]
    scan: CutScan
    binned: NotRequired[BinnedCut]
    # For observed counts, where `signal` is the on region's and `background` the off region's:
    excess: NotRequired[float]
    excess_error: NotRequired[float]
    theta2_histogram: NotRequired[Theta2Histogram]
    significance_over_methods: NotRequired[float]  # where the significance chose the method too
