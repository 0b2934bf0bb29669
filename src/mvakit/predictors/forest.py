"""Decision trees as flat arrays: what every tree method and imported tree model ends in."""

from dataclasses import field
from typing import Literal

import numpy as np

from mvakit.arrays import Array, Bool, Float32, Float64, Int32
from mvakit.jit import kernel
from mvakit.predictors.base import Predictor


class Forest(Predictor, kind="forest"):
    """Tree t owns the nodes from `starts[t]`, its root, to `starts[t + 1]`.

    A node with `feature` -1 is a leaf. At any other, an event goes to `left` if its float32
    value is at most `threshold`, or if it is NaN and `missing_left`, and else to `right`.
    Children count from the start of the arrays and come after their parent. `cover` is any
    measure of how often training events reached a node; it orders branches and changes no score.

    A leaf's row of `value` goes to the outputs from `output[t]` on. With `combine="sum"` the
    result is `base` plus those rows, so averages and tree weights are folded into `value`.
    `"median"` is TMVA's AdaBoostR2: the mean of the values around the median by `tree_weight`.

    Where `special[node]` is k >= 0, its test is number k of these slower kinds instead, with
    the numbers `terms[term_starts[k]:term_starts[k + 1]]`:

    - unless `linear[k]`, the event goes left if its value is among them (they are sorted);
    - if `linear[k]`, it goes left if the first `n_features` times the inputs, plus the last, is
      at most `threshold`, in float64. `feature` is then 0.

    NaN follows `missing_left` at these too. Without such nodes the four arrays are empty.
    """

    n_features: int
    starts: Int32
    feature: Int32
    threshold: Float32
    left: Int32
    right: Int32
    missing_left: Bool
    cover: Float32
    value: Float64
    output: Int32
    base: Float64
    combine: Literal["sum", "median"] = "sum"
    tree_weight: Float64 = field(default_factory=lambda: np.empty(0))
    special: Int32 = field(default_factory=lambda: np.empty(0, np.int32))
    linear: Bool = field(default_factory=lambda: np.empty(0, bool))
    term_starts: Int32 = field(default_factory=lambda: np.empty(0, np.int32))
    terms: Float64 = field(default_factory=lambda: np.empty(0))

    @property
    def n_inputs(self) -> int:
        return self.n_features

    @property
    def n_outputs(self) -> int:
        return len(self.base)

    @property
    def n_trees(self) -> int:
        return len(self.starts) - 1

    def check(self) -> None:
        self.need(self.value.ndim == 2, "one row of values a node")

    def score(self, x: Array) -> Array:
        self.need(self.combine == "sum" and not len(self.special), "plain splits")
        out = np.tile(self.base, (len(x), 1))
        nodes = self.feature, self.threshold, self.left, self.right, self.missing_left
        _walk(np.array(x, np.float32, order="C"), self.starts, *nodes, self.value, self.output, out)
        return out


@kernel
def _walk(x, starts, feature, threshold, left, right, missing_left, value, output, out):  # type: ignore
    for tree in range(len(output)):
        for row in range(len(x)):
            node = starts[tree]
            while feature[node] >= 0:
                v = x[row, feature[node]]
                goes_left = missing_left[node] if np.isnan(v) else v <= threshold[node]
                node = left[node] if goes_left else right[node]
            for k in range(value.shape[1]):
                out[row, output[tree] + k] += value[node, k]
