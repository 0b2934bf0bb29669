"""How well a score tells classes apart, and how far it can be relied on."""

from typing import TypedDict

from mvakit.records.common import Numbers


class RocRecord(TypedDict):
    background: Numbers  # efficiencies, rising
    signal: Numbers


class WorkingPoint(TypedDict):
    background_efficiency: float
    signal_efficiency: float
    signal_efficiency_error: float
    purity: float
    purity_error: float


class ClassMetrics(TypedDict):
    """One class against the rest, at equal class totals."""

    auc: float
    auc_error: float
    precision: float
    precision_error: float
    recall: float
    recall_error: float
    f1: float
    f1_error: float
    roc: RocRecord


class ClassificationMetrics(TypedDict, total=False):
    auc: float
    auc_error: float

    # With two classes.
    roc: RocRecord
    working_points: list[WorkingPoint]

    # With more classes.
    by_class: dict[str, ClassMetrics]

    # With more classes, or with two if the score is a probability.
    confusion: Numbers  # rows are the true classes, and sum to 1
    confusion_error: Numbers
    accuracy: float
    accuracy_error: float


class CertaintyRecord(TypedDict):
    sizes: Numbers  # of the shifts, in standard deviations of each feature
    certain: Numbers  # the share of the events, at equal class totals
    unmoved: Numbers  # the share that no random shift of that size took across: an upper limit


class ReliabilityCurve(TypedDict):
    claimed: Numbers  # the mean score in each bin
    observed: Numbers  # the share of the bin's events that are of that class
    errors: Numbers
    deviation: float  # the root mean square difference, less what fluctuations explain
    miscalibrated: bool
