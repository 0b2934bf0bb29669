"""Decision trees as flat arrays: what every tree method and imported tree model ends in."""

from dataclasses import field
from functools import cached_property
from typing import Literal

import numpy as np

from mvakit import limits
from mvakit.arrays import Array, Bool, Float32, Float64, Int32
from mvakit.predictors.base import Predictor
from mvakit.predictors.trees.deep import Deep, deep_layout
from mvakit.predictors.trees.nodes import Nodes, left_ranges, splits_by_level
from mvakit.predictors.trees.shallow import Shallow, shallow_layout
from mvakit.predictors.trees.walk import add_leaves, around_median, find_leaves
from mvakit.threads import over_rows

_FEW_EVENTS = 8  # fewer are scored sooner one by one
_LEAVES_AT_ONCE = 1 << 18


class Forest(Predictor, kind="forest"):
    """Tree t owns the nodes from `starts[t]`, its root, to `starts[t + 1]`.

    A node with `feature` -1 is a leaf. At any other, an event goes to `left` if its float32
    value is at most `threshold`, or if it is NaN and `missing_left`, and else to `right`.
    Children count from the start of the arrays and come after their parent. `cover` is any
    measure of how often training events reached a node; it orders branches and changes no score.

    A leaf's row of `value` goes to the outputs from `output[t]` on. With `combine="sum"` the
    result is `base` plus those rows, added in the order of the trees by every kernel, so averages
    and tree weights are folded into `value`.
    `"median"` is TMVA's AdaBoostR2: the mean of the values around the median by `tree_weight`.

    Where `special[node]` is k >= 0, its test is number k of these slower kinds instead, with
    the numbers `terms[term_starts[k]:term_starts[k + 1]]`:

    - unless `linear[k]`, the event goes left if its value is among them (they are sorted).
      With `intervals` they are pairs instead, and it goes left from the first to the second of
      any pair, both included;
    - if `linear[k]`, it goes left if the last, plus the first `n_features` times the inputs, is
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
    intervals: bool = False

    @property
    def n_inputs(self) -> int:
        return self.n_features

    @property
    def n_outputs(self) -> int:
        return len(self.base)

    @property
    def n_trees(self) -> int:
        return len(self.starts) - 1

    def terms_of(self, test: int) -> Float64:
        return self.terms[self.term_starts[test] : self.term_starts[test + 1]]

    def left_ranges(self, test: int) -> Float64:
        """Rows of the lowest and highest value that go left, at a test that is not linear."""
        return left_ranges(self._nodes, test)

    def check(self) -> None:
        self._check_sizes()
        self._check_branches()
        self._check_tests()
        self._check_results()

    def score(self, x: Array) -> Array:
        x = self._events(x)
        out = np.empty((len(x), self.n_outputs))
        out[:] = self.base
        if len(x) < _FEW_EVENTS:
            self._walk(x, out)
        else:
            add = self._walk if self._layout is None else self._layout.add
            over_rows(lambda rows: add(x[rows], out[rows]), len(x), 512)
        return out

    def leaves(self, x: Array) -> Int32:
        """Events by trees: the node at which each event ends."""
        x = self._events(x)
        return np.hstack(over_rows(lambda rows: self._leaves(x[rows]), len(x), 256)).T.copy()

    def _leaves(self, x: Float32) -> Int32:
        found = np.empty((self.n_trees, len(x)), np.int32)
        find_leaves(x, self._nodes, found)
        return found

    def _events(self, x: Array) -> Float32:
        self.need(x.shape[1:] == (self.n_features,), f"{self.n_features} inputs")
        if x.dtype != np.float32:
            with np.errstate(over="ignore"):
                x = x.astype(np.float32, order="C")
        x = np.ascontiguousarray(x).view()
        x.flags.writeable = False  # or Numba would compile each kernel once more
        return x

    def _walk(self, x: Float32, out: Float64) -> None:
        step = max(_LEAVES_AT_ONCE // max(self.n_trees, 1), 1)
        for start in range(0, len(x), step):
            leaves, total = self._leaves(x[start : start + step]), out[start : start + step]
            if self.combine == "median":
                total[:, 0] += around_median(self.value[leaves.T, 0], self.tree_weight)
            else:
                add_leaves(leaves, self.value, self.output, total)

    @cached_property
    def _layout(self) -> Shallow | Deep | None:
        """Threads that come for it at once at worst build it twice: a layout never changes."""
        if self.combine == "median":
            return None
        return shallow_layout(self._nodes) or deep_layout(self._nodes)

    @cached_property
    def _nodes(self) -> Nodes:
        return Nodes(*(getattr(self, name) for name in Nodes._fields))

    def _check_sizes(self) -> None:
        arrays = {k: v for k, v in self.stored().items() if isinstance(v, np.ndarray)}
        self.need(all(a.ndim == 1 + (k == "value") for k, a in arrays.items()), "flat arrays")
        self.need(0 < self.n_features <= limits.FEATURES.most, "a possible number of features")
        n_nodes, starts = len(self.feature), self.starts
        per_node = self.threshold, self.left, self.right, self.missing_left, self.cover, self.value
        self.need(all(len(array) == n_nodes for array in per_node), "one entry a node")
        whole = len(starts) and starts[0] == 0 and starts[-1] == n_nodes
        self.need(whole and (starts[1:] > starts[:-1]).all(), "a root in each tree")

    def _check_branches(self) -> None:
        feature, roots = self.feature, self.starts[:-1]
        self.need(((feature >= -1) & (feature < self.n_features)).all(), "existing features")
        split = feature >= 0
        self.need(not (np.isnan(self.threshold) & split).any(), "numbers as thresholds")
        parents = np.flatnonzero(split)
        ends = np.repeat(self.starts[1:], np.diff(self.starts))[parents]
        reached = np.zeros(len(feature), bool)
        reached[roots] = True
        for children in (self.left[parents], self.right[parents]):
            within = ((children > parents) & (children < ends)).all()
            self.need(within, "children after their parent and within its tree")
            reached[children] = True
        self.need(
            reached.all() and len(roots) + 2 * len(parents) == len(feature), "one parent a node"
        )
        splits_by_level(self._nodes)  # refuses too many

    def _check_tests(self) -> None:
        special, linear, starts, terms = self.special, self.linear, self.term_starts, self.terms
        if not len(special):
            self.need(not len(linear) and not len(terms), "nodes for its special tests")
            return
        known = len(special) == len(self.feature) and special.min() >= -1
        self.need(known and special.max() < len(linear) == len(starts) - 1, "existing tests")
        sizes: Array = np.diff(starts.astype(np.int64))
        whole = starts[0] == 0 and starts[-1] == len(terms) and (sizes >= 0).all()
        self.need(whole and not np.isnan(terms).any(), "the terms of each test")
        self.need(
            (sizes[linear] == self.n_features + 1).all(), "one term an input in a linear test"
        )
        self.need(not (self.intervals and (sizes[~linear] % 2).any()), "whole intervals")
        test = np.repeat(np.arange(len(linear)), sizes)
        self.need(np.isfinite(terms[linear[test]]).all(), "finite terms in a linear test")
        closing = self.intervals & ((np.arange(len(terms)) - starts[test]) % 2 == 1)
        rising = (terms[1:] > terms[:-1]) | (closing[1:] & (terms[1:] == terms[:-1]))
        self.need((rising | (test[1:] != test[:-1]) | linear[test[1:]]).all(), "sorted categories")

    def _check_results(self) -> None:
        width, output = self.value.shape[1], self.output
        self.need(0 < width <= self.n_outputs and len(output) == self.n_trees, "an output a tree")
        self.need(((output >= 0) & (output <= self.n_outputs - width)).all(), "existing outputs")
        finite = np.isfinite(self.value).all(axis=1) | (self.feature >= 0)
        self.need(finite.all() and np.isfinite(self.base).all(), "finite values")
        if self.combine == "median":
            self.need(self.n_outputs == 1 and self.n_trees, "trees of one output for a median")
            weights = self.tree_weight
            self.need(len(weights) == self.n_trees and np.isfinite(weights).all(), "tree weights")
