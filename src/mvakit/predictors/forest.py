"""Decision trees as flat arrays. Every tree method and imported tree model produces these."""

from dataclasses import field
from functools import cached_property
from typing import Literal

import numpy as np

from mvakit import limits
from mvakit.arrays import Array, Bool, Float32, Float64, Int32
from mvakit.predictors.base import Predictor
from mvakit.predictors.trees.deep import DeepLayout, deep_layout
from mvakit.predictors.trees.nodes import ForestArrays, left_ranges, splits_by_level
from mvakit.predictors.trees.shallow import ShallowLayout, shallow_layout
from mvakit.predictors.trees.walk import add_leaves, find_leaves, mean_around_median
from mvakit.runtime.threads import over_rows

_MIN_EVENTS_FOR_LAYOUT = 8  # for fewer events, the general kernel is faster
_LEAVES_A_THREAD = 1 << 17  # events times trees; a feature costs about as much as a tree
_LEAVES_PER_BATCH = 1 << 18


class Forest(Predictor, kind="forest"):
    """An ensemble of decision trees, stored as flat arrays with one entry per node.

    Tree t has the nodes from `starts[t]`, its root, up to `starts[t + 1]`. A node whose `feature`
    is -1 is a leaf. At any other node, an event goes to `left` if its float32 value is at most
    `threshold`, or if it is NaN and `missing_left` is set. Otherwise it goes to `right`. Children
    are indices into the whole arrays, and come after their parent. `cover` is any measure of how
    often training events reached a node. It is only used to order branches for speed.

    A leaf's row of `value` is added to the outputs from `output[t]` on. With `combine="sum"` the
    result is `base` plus those rows, which every kernel adds in the order of the trees. So any
    averaging and tree weights must already be included in `value`. With `"median"`, as in TMVA's
    AdaBoostR2, the mean of the values around their median is added, with the median weighted by
    `tree_weight`.

    A node whose `special` is k >= 0 has a slower kind of split instead, described by the numbers
    `terms[term_starts[k]:term_starts[k + 1]]`:

    - Unless `linear[k]`, the split is categorical. The terms are sorted, and an event goes left if
      its value is one of them. With `intervals` the terms are pairs, and an event goes left if its
      value lies within any pair, ends included.
    - If `linear[k]`, there are `n_features` coefficients and then a constant. An event goes left if
      constant + coefficients @ x, in float64, is at most `threshold`. `feature` is then 0.

    NaN follows `missing_left` at these splits too. If there are none, the four arrays are empty.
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
        """The terms of the special split with this number."""
        return self.terms[self.term_starts[test] : self.term_starts[test + 1]]

    def left_ranges(self, test: int) -> Float64:
        """The lowest and highest value of each range that a categorical split sends left."""
        return left_ranges(self._nodes, test)

    def check(self) -> None:
        self._check_sizes()
        self._check_branches()
        self._check_special_splits()
        self._check_values()

    def score(self, x: Array) -> Array:
        x = self._as_kernel_input(x)
        out = np.empty((len(x), self.n_outputs))
        out[:] = self.base
        if len(x) < _MIN_EVENTS_FOR_LAYOUT:
            self._add_by_walking(x, out)
        else:
            add = self._add_by_walking if self._layout is None else self._layout.add
            least = max(_LEAVES_A_THREAD // (self.n_trees + self.n_features), 512)
            over_rows(lambda rows: add(x[rows], out[rows]), len(x), least)
        return out

    def leaves(self, x: Array) -> Int32:
        """The node at which each event ends in each tree, of shape (n_events, n_trees)."""
        x = self._as_kernel_input(x)
        return np.hstack(over_rows(lambda rows: self._find_leaves(x[rows]), len(x), 256)).T.copy()

    def _find_leaves(self, x: Float32) -> Int32:
        leaves = np.empty((self.n_trees, len(x)), np.int32)
        find_leaves(x, self._nodes, leaves)
        return leaves

    def _as_kernel_input(self, x: Array) -> Float32:
        self.need(x.shape[1:] == (self.n_features,), f"{self.n_features} inputs")
        if x.dtype != np.float32:
            with np.errstate(over="ignore"):
                x = x.astype(np.float32, order="C")
        x = np.ascontiguousarray(x).view()
        x.flags.writeable = False  # Numba would compile a second version for writable arrays
        return x

    def _add_by_walking(self, x: Float32, out: Float64) -> None:
        step = max(_LEAVES_PER_BATCH // max(self.n_trees, 1), 1)
        for start in range(0, len(x), step):
            leaves, total = self._find_leaves(x[start : start + step]), out[start : start + step]
            if self.combine == "median":
                total[:, 0] += mean_around_median(self.value[leaves.T, 0], self.tree_weight)
            else:
                add_leaves(leaves, self.value, self.output, total)

    @cached_property
    def _layout(self) -> ShallowLayout | DeepLayout | None:
        """The layout for a fast kernel, if one suits. Threads that race build equal copies."""
        if self.combine == "median":
            return None
        return shallow_layout(self._nodes) or deep_layout(self._nodes)

    @cached_property
    def _nodes(self) -> ForestArrays:
        return ForestArrays(*(getattr(self, name) for name in ForestArrays._fields))

    def _check_sizes(self) -> None:
        arrays = {k: v for k, v in self.stored().items() if isinstance(v, np.ndarray)}
        flat = all(array.ndim == (2 if name == "value" else 1) for name, array in arrays.items())
        self.need(flat, "flat arrays")
        self.need(0 < self.n_features <= limits.FEATURES.most, "a possible number of features")
        n_nodes, starts = len(self.feature), self.starts
        per_node = self.threshold, self.left, self.right, self.missing_left, self.cover, self.value
        self.need(all(len(array) == n_nodes for array in per_node), "one entry per node")
        spanning = len(starts) and starts[0] == 0 and starts[-1] == n_nodes
        self.need(spanning and (starts[1:] > starts[:-1]).all(), "a root in each tree")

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
            reached.all() and len(roots) + 2 * len(parents) == len(feature), "one parent per node"
        )
        splits_by_level(self._nodes)  # refuses a tree that is too deep

    def _check_special_splits(self) -> None:
        special, linear, starts, terms = self.special, self.linear, self.term_starts, self.terms
        if not len(special):
            self.need(not len(linear) and not len(terms), "nodes for its special tests")
            return
        known = len(special) == len(self.feature) and special.min() >= -1
        self.need(known and special.max() < len(linear) == len(starts) - 1, "existing tests")
        sizes: Array = np.diff(starts.astype(np.int64))
        spanning = starts[0] == 0 and starts[-1] == len(terms) and (sizes >= 0).all()
        self.need(spanning and not np.isnan(terms).any(), "the terms of each test")
        self.need(
            (sizes[linear] == self.n_features + 1).all(), "one term per input in a linear test"
        )
        self.need(not (self.intervals and (sizes[~linear] % 2).any()), "both ends of each interval")
        test = np.repeat(np.arange(len(linear)), sizes)
        self.need(np.isfinite(terms[linear[test]]).all(), "finite terms in a linear test")
        closing = self.intervals & ((np.arange(len(terms)) - starts[test]) % 2 == 1)
        rising = (terms[1:] > terms[:-1]) | (closing[1:] & (terms[1:] == terms[:-1]))
        self.need((rising | (test[1:] != test[:-1]) | linear[test[1:]]).all(), "sorted categories")

    def _check_values(self) -> None:
        width, output = self.value.shape[1], self.output
        self.need(
            0 < width <= self.n_outputs and len(output) == self.n_trees, "one output per tree"
        )
        self.need(((output >= 0) & (output <= self.n_outputs - width)).all(), "existing outputs")
        finite = np.isfinite(self.value).all(axis=1) | (self.feature >= 0)
        self.need(finite.all() and np.isfinite(self.base).all(), "finite values")
        if self.combine == "median":
            self.need(self.n_outputs == 1 and self.n_trees, "trees of one output for a median")
            weights = self.tree_weight
            self.need(len(weights) == self.n_trees and np.isfinite(weights).all(), "tree weights")
