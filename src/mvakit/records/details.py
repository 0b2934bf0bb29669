"""What an estimator tells the report about itself, through `_details`."""

from typing import NotRequired, TypedDict

from mvakit.records.common import Numbers
from mvakit.records.fixed_point import FixedPointRecord
from mvakit.records.networks import NetworkDetails
from mvakit.records.training import PrototypeRecord


class LossCurve(TypedDict):
    unit: str  # of a step, such as "trees" or "epochs"
    training: Numbers
    validation: NotRequired[Numbers]
    best: NotRequired[int | None]  # the step that was kept, counting from 1


class Importance(TypedDict):
    measure: str
    values: Numbers  # one for each column


class Coefficients(TypedDict):
    features: list[str]
    outputs: list[str]  # class names; empty for a regression
    values: Numbers  # outputs by features
    per_sigma: Numbers  # the same, times each feature's standard deviation
    intercepts: Numbers


class CutBox(TypedDict):
    aim: float  # the signal efficiency that was asked for
    selection: str
    signal: list[float]  # the efficiency and its error
    background: list[float]


class LogRatioCurve(TypedDict):
    feature: str
    x: Numbers
    y: Numbers  # ln(signal density / background density)


class GridSize(TypedDict):
    bins: list[int]  # along each feature
    cells: int
    empty: int


class TreeNodeRecord(TypedDict, total=False):
    """Every node has `value`, `share` and `leaf`. The rest describe its split, if that is shown."""

    value: list[float]  # the score, or one for each of several classes
    share: float  # of the training weight
    leaf: bool
    feature: int
    missing_left: bool
    has_missing: bool
    categories: list[float]  # those that go left
    threshold: float  # values up to it go left; absent if only missing values are split off
    children: list["TreeNodeRecord"]


class TreeOutline(TypedDict):
    leaves: int
    depth: int
    ccp_alpha: float
    root: TreeNodeRecord


class ShrinkingRecord(TypedDict, total=False):
    """The cost of `max_trees`. The metric is absent if a class has no validation events."""

    trees_before: int
    trees_after: int
    events: int
    measure: str  # the name of the metric
    before: float
    after: float
    loss: float
    loss_error: float


class Details(NetworkDetails, total=False):
    loss: LossCurve
    importance: Importance
    coefficients: Coefficients
    boxes: list[CutBox]
    log_ratios: list[LogRatioCurve]
    grid: GridSize
    tree: TreeOutline
    shrinking: ShrinkingRecord
    fixed_point: FixedPointRecord
    oob_score: float
    prototypes: PrototypeRecord
    nmf_components: Numbers  # by input columns; each sums to 1
