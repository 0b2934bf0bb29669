"""What methods find without labels: clusters and anomalies."""

from typing import TypedDict

from mvakit.records.common import NormalisedHistogram, Numbers


class ClusterRecord(TypedDict):
    cluster: int
    share: float  # of the total weight
    share_error: float
    centre: Numbers  # in standard deviations from the mean, for each of `centre_features`
    classes: dict[str, float]  # the share of each class that is in this cluster


class PrincipalPlane(TypedDict):
    """Some events along the first two principal components."""

    x: Numbers
    y: Numbers
    explained: Numbers  # the two components' shares of the variance
    cluster: Numbers


class ClusteringMetrics(TypedDict, total=False):
    silhouette: float
    silhouette_error: float
    stability: float  # the share of events that all fold models put in the same cluster
    stability_error: float
    clusters: list[ClusterRecord]
    centre_features: list[str]
    view: PrincipalPlane


class ScoreDistribution(TypedDict):
    edges: Numbers
    shapes: dict[str, NormalisedHistogram]  # by class


class AnomalyThreshold(TypedDict):
    passing: float  # the share of ordinary events above the score
    score: float


class UnusualEvent(TypedDict):
    file: str
    entry: int
    score: float
    feature: str  # the one furthest from its mean
    deviation: float  # of that feature, in standard deviations


class AnomalyMetrics(TypedDict, total=False):
    distribution: ScoreDistribution
    thresholds: list[AnomalyThreshold]
    unusual: list[UnusualEvent]
