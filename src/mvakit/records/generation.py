"""How generated events compare with the held-out ones."""

from typing import TypedDict

from mvakit.records.common import NormalisedHistogram, Numbers


class GenerationMetrics(TypedDict, total=False):
    """A generator also has `closure_auc`, between its events and the held-out ones."""

    copied: float  # the share of its events that are copies of training events, or nearly
    copied_error: float


class GeneratedFeature(TypedDict):
    edges: Numbers
    held_out: NormalisedHistogram
    generated: NormalisedHistogram
    missing: Numbers  # the share of the held-out events, and that of the generated ones
    distance: float  # the Kolmogorov-Smirnov statistic
    pvalue: float
    # The shares beyond each of the held-out events' `tail_quantiles`:
    held_out_tails: Numbers
    generated_tails: Numbers


class Response(TypedDict):
    """The 16%, 50% and 84% quantiles of a feature, in bins of a condition."""

    condition: str
    feature: str
    centres: Numbers
    held_out: Numbers  # bins by quantiles
    generated: Numbers


class GenerationRecord(TypedDict):
    method: str
    tail_quantiles: Numbers
    features: dict[str, GeneratedFeature]
    correlated: list[str]  # the features and conditions of the two matrices
    held_out_correlations: Numbers  # of the ranks
    generated_correlations: Numbers
    responses: list[Response]
    outside: dict[str, int]  # for each condition: held-out events beyond its training range
