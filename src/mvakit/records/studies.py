"""The optional studies, which train again."""

from typing import NotRequired, TypedDict

from mvakit.records.common import Numbers


class StudyPoint(TypedDict):
    """The metric of one training."""

    events: int  # that it trained on
    training: float
    training_error: float
    held_out: float
    held_out_error: float


class Extrapolation(TypedDict):
    events: Numbers
    value: Numbers
    error: Numbers


class LearningCurve(TypedDict):
    points: list[StudyPoint]
    extrapolation: NotRequired[Extrapolation]
    gain: NotRequired[float]  # in the metric, from four times as many events
    gain_error: NotRequired[float]


class ComplexityStudy(TypedDict):
    option: str
    values: list[object]
    points: list[StudyPoint]  # one for each value


class ShuffledLabels(TypedDict):
    value: float  # the mean held-out metric
    error: float
    chance: float
    points: list[StudyPoint]


class PlaneEvents(TypedDict):
    values: Numbers  # events by the two features
    y: Numbers


class BoundaryStudy(TypedDict):
    """The score over the plane of two features."""

    features: list[str]
    axes: Numbers  # the grid along each
    scores: Numbers  # the second feature's grid by the first's
    events: PlaneEvents


class StudiesRecord(TypedDict, total=False):
    """`method` and `metric` are always present, and each study if it was asked for."""

    method: str
    metric: str
    learning_curve: LearningCurve
    complexity: ComplexityStudy
    shuffled_labels: ShuffledLabels
    boundary: BoundaryStudy


class SimulationGain(TypedDict):
    """Of a class, or of a sample within one."""

    name: str
    events: int
    gain: float  # in the metric, from twice as many events; positive is better
    gain_error: float
    share: float  # of the further events to ask for, if the total is doubled


class ShareCertificate(TypedDict):
    """If the class shares move by Δp, the error rate moves by at most Δp times `bound`."""

    error_rates: dict[str, float]
    bound: float
    confidence: float


class EventToLabel(TypedDict):
    file: str
    entry: int
    doubt: float


class SimulationAdvice(TypedDict):
    method: str
    metric: str
    classes: list[SimulationGain]
    samples: list[SimulationGain]
    certificate: NotRequired[ShareCertificate]
    to_label: NotRequired[list[EventToLabel]]
