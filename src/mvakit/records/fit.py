"""The fit for the signal strength μ, and the results at each point of the parameters."""

from typing import NotRequired, TypedDict

from mvakit.records.common import Numbers
from mvakit.records.cut import CutRecord
from mvakit.records.histograms import ScoreHistograms
from mvakit.records.method import MethodRecord
from mvakit.records.precision import Gain

MEDIAN = 2  # its place in `expected_limit`
BAD_FIT = 1e-3  # below this p-value, no observed limit or significance is quoted


class Measured(TypedDict):
    value: float
    error: float


class Interval(TypedDict):
    """At 68%, from the profile likelihood."""

    value: float
    low: float
    high: float


class Totals(TypedDict):
    """The yields in a whole channel, with the errors that all parameters give them."""

    processes: dict[str, Measured]
    background: Measured
    total: Measured


class Channel(ScoreHistograms):
    category: str | None  # as the user named it
    variable: str  # what is binned: a score's column or an expression
    automatic_bins: bool
    # Runs of format 1 lack the rest.
    control: NotRequired[bool]
    before_fit: NotRequired[Totals]
    after_fit: NotRequired[Totals]  # only where data were fitted, in this channel or another
    fitted_errors: NotRequired[Numbers]  # of the total in each bin


class Correlations(TypedDict):
    names: list[str]  # μ, the free factors, and the systematics of the largest impacts
    matrix: Numbers


class Scan(TypedDict):
    """How far −2 ln L lies above its minimum."""

    mu: Numbers
    total: Numbers
    statistical: Numbers  # with the systematics and the simulation's size held


class FitResults(TypedDict, total=False):
    """They are absent if the fit failed. Limits are upper limits on μ at 95% CLs."""

    expected_limit: list[float]  # from −2σ to +2σ
    expected_limit_without_systematics: float  # the median
    expected_significance: float
    asymptotic: bool  # false if there are so few events that their probabilities were summed
    goodness: float | None  # the p-value; None if no data were fitted
    # From the fit to the data, or while blind from that to the expected data with μ = 1.
    signal_strength: Interval
    signal_strength_error: float  # half of that interval
    pulls: dict[str, Measured]  # of the systematics, which are 0 ± 1 before the fit
    constraints: dict[str, float]  # the errors of those
    normalisations: dict[str, Measured]  # of the free factors
    impacts: dict[str, list[float]]  # the shifts of μ, [down, up], with the largest first
    correlations: Correlations
    scan: Scan
    # These need data that are not blind. The first two are None after a bad fit.
    observed_limit: float | None
    observed_significance: float | None
    observed_signal_strength: float  # not below 0


class Smoothing(TypedDict):
    """What was done to the shape of one noisy variation."""

    systematic: str
    channel: str
    process: str
    dropped: bool  # if not, it was smoothed


class FitRecord(FitResults):
    method: str | None
    signal: str  # the class
    threshold: float | None  # the cut on the score, past which a spectator is fitted
    scaled: bool  # whether a sample has a weight, a total or a cross section
    channels: dict[str, Channel]  # by their names in the workspace
    workspace: str  # the names of the files in the run folder
    datacard: str
    smoothing: NotRequired[list[Smoothing]]


class PointRecord(TypedDict):
    parameters: dict[str, float]
    methods: dict[str, MethodRecord]
    cut: NotRequired[CutRecord]  # absent if there are too few events
    fit: NotRequired[FitRecord]
    gain: NotRequired[Gain]


def is_bad(fit: FitResults) -> bool:
    goodness = fit.get("goodness")
    return goodness is not None and goodness < BAD_FIT
