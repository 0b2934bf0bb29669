"""The part of an estimator's details that only neural networks have."""

from typing import NotRequired, TypedDict

from mvakit.records.common import Numbers


class NetworkSummary(TypedDict):
    weights: int
    loss: str
    bytes: NotRequired[int]
    multiplications: NotRequired[int]  # for one event
    studied: NotRequired[int]  # the number of events in the studies


class QuantisationRecord(TypedDict, total=False):
    """The metric, which is either the AUC or the RMSE, and the size, before and after."""

    auc_before: float
    auc: float
    rmse_before: float
    rmse: float
    bytes_before: int
    bytes: int


class RobustnessRecord(TypedDict):
    measure: str  # "auc", "rmse" or, for several targets, "relative rmse"
    sizes: Numbers  # of the shifts, in standard deviations
    random: Numbers  # the metric at each size
    fgsm: Numbers
    pgd: Numbers


class DropoutRecord(TypedDict):
    """The standard deviation of the score under dropout, in bins of the score."""

    median: float
    scores: Numbers
    quartiles: Numbers  # bins by 3


class BitFlipCurve(TypedDict):
    rate: Numbers
    accuracy: Numbers
    spread: Numbers  # of the accuracy between trials
    auc: Numbers


# The mean image of a class, and its mean relevance. `class` is a keyword, hence this syntax.
RelevanceMap = TypedDict(
    "RelevanceMap", {"feature": str, "class": str, "image": Numbers, "relevance": Numbers}
)


class RelevanceRecord(TypedDict):
    features: dict[str, float]  # the mean |relevance| of each
    maps: list[RelevanceMap]


BoundaryEvent = TypedDict(
    "BoundaryEvent",
    {
        "class": str,
        "likeliest": dict[str, float],  # two classes, with their probabilities
        "values": Numbers,  # of the `columns`
        "image": NotRequired[Numbers],
    },
)


class BoundaryEvents(TypedDict):
    """The events nearest the decision boundary."""

    columns: list[str]
    events: list[BoundaryEvent]
    among: int  # the number of events searched


class ShufflingRecord(TypedDict):
    """What the metric loses when one input is shuffled."""

    measure: str  # as in `RobustnessRecord`
    events: int
    inputs: list[str]  # event features, whole collections, and "collection: feature"
    losses: Numbers


class DistanceRecord(TypedDict):
    """A Gaussian process's uncertainty over its prior, when events are moved at random."""

    shifts: Numbers  # the distances, in standard deviations of the scaled inputs
    quartiles: Numbers  # shifts by 3


class LayerMovement(TypedDict):
    """Each weight matrix after training, compared with its start."""

    layer: list[str]
    distance: list[float]  # over the length of the starting weights
    angle: list[float]  # in degrees


class SuspiciousEvent(TypedDict):
    file: str
    entry: int
    object: NotRequired[int]  # under `rows`, its place in the event's list
    sample: str
    label: NotRequired[str]  # its class
    weight: float
    influence: float  # at unit weight, over the mean of all training events


class SuspiciousEvents(TypedDict):
    """The training events with the largest influence on their own loss."""

    events: list[SuspiciousEvent]
    among: int  # the number of events searched


class NetworkDetails(TypedDict, total=False):
    network: NetworkSummary
    quantisation: QuantisationRecord
    robustness: RobustnessRecord
    dropout: DropoutRecord
    bit_flips: BitFlipCurve
    relevance: RelevanceRecord
    shuffling: ShufflingRecord
    boundary: BoundaryEvents
    distance: DistanceRecord
    movement: LayerMovement
    suspicious: SuspiciousEvents
