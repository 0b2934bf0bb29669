"""The data that a model consists of, and that a `.mva` file stores."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from mvakit import limits
from mvakit.arrays import Bool, Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.folds import FoldRule
from mvakit.model.grouping import SHAPES, Combination
from mvakit.model.inputs import Inputs
from mvakit.predictors.base import Predictor

ScoreKind = Literal["probability", "rank", "value", "label", "foreign", "draw"]


@dataclass(frozen=True)
class Grouping:
    """Rows of one id are one event, whose score is the weighted mean of theirs."""

    weight: str = ""  # an expression; if it is empty, rows count equally
    logarithmic: bool = False  # whether the mean is taken of the logarithm of the scores
    combination: Combination = "mean"  # or else what the scores are, which then weight themselves


@dataclass(frozen=True)
class StoredCuts:
    """A threshold on the score in each bin of an expression, such as an estimated energy.

    A bin holds its lower edge, and the last also its upper one. An event passes if its score is at
    least the threshold of its bin. None passes outside the edges, or where the threshold is None.
    """

    expression: str
    edges: tuple[float, ...]
    thresholds: tuple[float | None, ...]


@dataclass(frozen=True, eq=False, repr=False)
class TreeGrowth:
    """What a Hoeffding tree needs to go on learning. `methods/hoeffding` defines the arrays."""

    options: dict[str, Any]
    edges: Float32
    nodes: Int64
    totals: Float64
    tests: Float64
    histograms: Float64
    gains: Float64
    mix: Float64
    terms: Float64  # empty unless the tree has been adaptive
    front: tuple[Predictor, ...] = ()  # the steps from the model's inputs to the tree's


@dataclass(frozen=True, eq=False, repr=False)
class ModelContents:
    """The fields of a `Model`, checked to fit each other."""

    inputs: Inputs
    predictors: tuple[Predictor, ...]  # predictor k was trained without fold k
    score_kind: ScoreKind
    labels: tuple[str, ...] = ()  # for one score from two classes: background, then signal
    fold_rule: FoldRule = field(default_factory=FoldRule)
    ranges: Float32 | None = None  # (2, n_inputs): the lowest and highest training values
    provenance: dict[str, Any] = field(default_factory=dict)
    suffixes: tuple[str, ...] = ()  # of outputs that are not classes, such as "_low"
    grouping: Grouping | None = None
    cuts: StoredCuts | None = None
    saw_missing: Bool | None = None  # (n_inputs,): whether training had a missing value there
    growth: TreeGrowth | None = None

    def __post_init__(self) -> None:
        if self.ranges is not None:
            object.__setattr__(self, "ranges", np.asarray(self.ranges, np.float32))
        width = self.inputs.width
        limits.FEATURES.check(width, "The model")
        limits.FOLDS.check(len(self.predictors), "The model")
        shapes = {(predictor.n_inputs, predictor.n_outputs) for predictor in self.predictors}
        if len(shapes) != 1 or shapes.pop()[0] != width:
            raise Error(f"The model's predictors do not fit its {width} inputs.")
        limits.CLASSES.check(self.n_outputs, "The model")
        if (
            (self.ranges is not None and self.ranges.shape != (2, width))
            or not all(0 <= column < width for column in self.fold_rule.columns)
            or (self.fold_rule.source == "expression" and not self.fold_rule.id_expressions)
            or not 0 <= self.fold_rule.seed < 2**64
            or len(self.suffixes) not in (0, self.n_outputs)
            or (self.saw_missing is not None and self.saw_missing.shape != (width,))
            or any(self.inputs.shapes.get(n) != c.shape for n, c in self.inputs.collections.items())
            or not all(0 < shift.factor < np.inf for shift in self.inputs.shifts.values())
            or any(len(c.pairs) not in (0, 3, 4) for c in self.inputs.collections.values())
            or (self.grouping and not _fits(self.grouping, self.n_outputs))
            or (self.cuts and not _is_sound(self.cuts))
            or (self.n_outputs > 1 and len(self.labels) not in (0, self.n_outputs))
        ):
            raise Error("The model's description does not fit its predictors.")

    @property
    def n_outputs(self) -> int:
        return self.predictors[0].n_outputs

    @property
    def output_suffixes(self) -> tuple[str, ...]:
        """What follows the name of the score in the column of each output."""
        if self.suffixes or self.n_outputs == 1:
            return self.suffixes or ("",)
        return tuple(f"_{name}" for name in self.labels or range(self.n_outputs))

    @property
    def expressions_beside_features(self) -> list[str]:
        """Those of the id, the grouping and the cuts, which may use the definitions too."""
        others = [self.grouping and self.grouping.weight, self.cuts and self.cuts.expression]
        return [*self.fold_rule.id_expressions, *(text for text in others if text)]


def _fits(grouping: Grouping, n_outputs: int) -> bool:
    return grouping.combination == "mean" or SHAPES[grouping.combination][0] == n_outputs


def _is_sound(cuts: StoredCuts) -> bool:
    rising = all(low <= high for low, high in pairwise(cuts.edges))
    return rising and len(cuts.edges) == len(cuts.thresholds) + 1 > 1
