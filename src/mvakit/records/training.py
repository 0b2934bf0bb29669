"""What happened in training, and how the methods compare."""

from typing import Literal, NotRequired, TypedDict

from mvakit.records.common import NormalisedHistogram, Numbers

UnlabelledStep = Literal["pretrain", "self_training"]


class TuningTrial(TypedDict):
    options: dict[str, object]
    loss: float


class TuningRecord(TypedDict):
    chosen: dict[str, object]
    trials: list[TuningTrial]


class SelectionCurve(TypedDict):
    """The held-out metric against the number of features."""

    n_features: Numbers
    value: Numbers
    error: Numbers
    metric: str


class SelectionRecord(TypedDict):
    method: str
    features: list[str]  # the candidates
    folds: list[list[str]]  # those that each fold chose, in order
    curve: SelectionCurve


class OvertrainingGroup(TypedDict):
    """The Kolmogorov-Smirnov test of training against held-out events."""

    statistic: float
    pvalue: float
    training: NormalisedHistogram
    held_out: NormalisedHistogram


class OvertrainingRecord(TypedDict):
    level: str  # "none", "mild" or "strong"
    metric: NotRequired[str]
    pvalue: float  # the smallest of the groups', times their number
    training: float  # the metric on the training events
    held_out: float
    gap: float  # positive where the training events do better
    gap_error: float
    edges: Numbers
    groups: dict[str, OvertrainingGroup]  # each of two classes, "all classes" or "residual"


class PermutationImportance(TypedDict):
    features: list[str]
    values: Numbers  # how much worse the metric gets when the feature is shuffled
    errors: Numbers


class UnlabelledTrial(TypedDict):
    """The metric on validation events, without and with one use of the unlabelled events."""

    step: UnlabelledStep
    events: int  # the unlabelled ones that it used
    metric: str
    validation_events: int
    before: float
    after: float
    error: float  # of the difference
    kept: bool


class PrototypeRecord(TypedDict):
    space: str
    classes: list[str]
    events: Numbers  # the effective number behind each prototype
    distances: Numbers  # between prototypes, in units of an event's distance from its own


class ConstructedFeature(TypedDict):
    expression: str  # in the analysis's own names
    formula: str  # as the model holds it, with `xj` for the method's column j
    gain: float  # the share of the quick learner's validation loss that it removed


class ConstructionGain(TypedDict):
    """The method with and without its new features, on the first fold's held-out events."""

    metric: str
    before: float
    after: float
    error: float  # of the difference


class ConstructionRecord(TypedDict):
    folds: list[list[ConstructedFeature]]
    agreement: list[list[int]]  # for each of those, the number of folds that have one like it
    held_out: NotRequired[ConstructionGain]


class MetricGap(TypedDict):
    value: float  # positive where the method is worse than the reference
    error: float  # from the test events and the randomness of training
    test_error: NotRequired[float]  # from the test events alone
    margin: NotRequired[float]  # what the gap must exceed, allowing for the number of comparisons
    real: bool  # whether it does
    # Whether it is surely too small to matter. A gap that is neither is undecided.
    negligible: NotRequired[bool]


class ComparisonRecord(TypedDict):
    metric: str
    reference: str
    behind: dict[str, MetricGap]
    cheapest: str  # to apply, among those that are surely as good as the reference
    # roughly, to score one event; only for methods with a model file
    operations: NotRequired[dict[str, float]]
