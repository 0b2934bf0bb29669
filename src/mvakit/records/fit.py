"""The fit for the signal strength μ, and the results at each point of the parameters."""

from typing import NotRequired, TypedDict

from mvakit.records.cut import CutRecord
from mvakit.records.histograms import ScoreHistograms
from mvakit.records.method import MethodRecord

MEDIAN = 2  # its place in `expected_limit`


class Channel(ScoreHistograms):
    category: str | None  # as the user named it
    variable: str  # what is binned: a score's column or an expression
    automatic_bins: bool


class FitResults(TypedDict, total=False):
    """They are absent without pyhf. Limits are upper limits on μ at 95% CLs."""

    expected_limit: list[float]  # from −2σ to +2σ
    expected_limit_without_systematics: float  # the median
    expected_significance: float
    impacts: dict[str, list[float]]  # the shifts of μ, [down, up], with the largest first
    constraints: dict[str, float]  # each systematic's error after the fit; it is 1 before
    signal_strength_error: float  # expected, at μ = 1
    # These need `blind: false`.
    observed_limit: float
    observed_significance: float
    observed_signal_strength: float


class FitRecord(FitResults):
    method: str
    signal: str  # the class
    threshold: float | None  # the cut on the score, past which a spectator is fitted
    scaled: bool  # whether a sample has a weight, a total or a cross section
    channels: dict[str, Channel]  # by their names in the workspace
    workspace: str  # the names of the files in the run folder
    datacard: str


class PointRecord(TypedDict):
    parameters: dict[str, float]
    methods: dict[str, MethodRecord]
    cut: NotRequired[CutRecord]  # absent if there are too few events
    fit: NotRequired[FitRecord]
