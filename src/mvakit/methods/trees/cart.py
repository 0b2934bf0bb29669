"""Classification and regression trees (CART), whose leaves hold class fractions or means.

These are the trees of the methods `tree`, `forest` and `adaboost`.
"""

from dataclasses import dataclass

import numpy as np

from mvakit.arrays import Array, Float64
from mvakit.errors import Error
from mvakit.methods.constraints import StrOptions
from mvakit.methods.data import TrainingSet
from mvakit.methods.trees.base import standardise_targets
from mvakit.methods.trees.growing import grow
from mvakit.methods.trees.nodes import (
    ENTROPY,
    GINI,
    MISCLASSIFICATION,
    SQUARED_ERROR,
    BinnedEvents,
    BinnedTree,
    GrowthParams,
)
from mvakit.methods.trees.routing import find_leaves
from mvakit.methods.trees.sums import event_statistics
from mvakit.runtime import threads

_MIN_EVENTS_A_THREAD = 32_768
CRITERIA = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "misclassification": MISCLASSIFICATION,
    "squared_error": SQUARED_ERROR,
}
CLASSIFICATION_CRITERIA = StrOptions(set(CRITERIA) - {"squared_error"})
REGRESSION_CRITERIA = StrOptions({"squared_error"})


@dataclass(frozen=True)
class CartGrower:
    """Grows trees on one set of binned events, with weights that may change from tree to tree."""

    events: BinnedEvents
    params: GrowthParams
    y: Array  # class indices, or standardised targets: the real ones are `centre + scale * y`
    n_classes: int  # 0 for a regression
    limit_effective_size: bool  # whether `min_samples_leaf` also applies to (Σw)² / Σw²
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def from_data(
        cls,
        data: TrainingSet,
        events: BinnedEvents,
        params: GrowthParams,
        limit_effective_size: bool,
    ) -> "CartGrower":
        if not data.classes:
            y, centre, scale = standardise_targets(data)
            return cls(events, params, y, 0, limit_effective_size, centre, scale)
        if events.monotonic_cst.any():
            if params.criterion != GINI:
                raise Error("monotonic_cst needs the criterion 'gini'.")
            # For two classes the squared error chooses the same splits, and it supports bounds.
            params = params._replace(criterion=SQUARED_ERROR)
        return cls(events, params, data.y.astype(float), data.n_classes, limit_effective_size)

    def grow(
        self, w: Float64, multiplicity: Array, seed: int, sample_indices: Array | None = None
    ) -> BinnedTree:
        """Grow a tree on events that each count `multiplicity` times.

        A caller that has `nonzero_indices(multiplicity)` already may pass it.
        """
        stats, units = event_statistics(
            self.y, w, multiplicity, self.n_classes, self.limit_effective_size
        )
        if sample_indices is None:
            sample_indices = nonzero_indices(multiplicity)
        return grow(self.events._replace(stats=stats), sample_indices, units, self.params, seed)

    def leaves(self, tree: BinnedTree) -> Array:
        """The index of the leaf that each event reaches."""
        leaves = np.empty(len(self.y), np.uint32)
        by_column = self.events.by_column
        threads.over_rows(
            lambda rows: find_leaves(tree.nodes, by_column, rows.start, leaves[rows]),
            len(leaves),
            _MIN_EVENTS_A_THREAD,
        )
        return leaves

    def values(self, tree: BinnedTree) -> Float64:
        """Each node's prediction, (n_nodes, n_outputs).

        That is the mean target, the signal fraction, or with more classes the fraction of each.
        """
        if self.params.criterion == SQUARED_ERROR:
            means = tree.nodes["value"][:, None]
        else:
            means = tree.units.targets(tree.sums) / tree.units.weights(tree.sums)[:, None]
        if not self.n_classes:
            return self.centre + self.scale * means
        fractions = means.clip(0, 1)
        if self.n_classes == 2:
            return fractions
        return fractions / fractions.sum(axis=1, keepdims=True)

    def impurity_per_gain(self) -> float:
        """The factor that converts a gain to weight times impurity, as scikit-learn defines it."""
        if not self.n_classes:
            return self.scale**2
        return 2.0 if self.params.criterion == SQUARED_ERROR else 1.0


def has_unequal_weights(data: TrainingSet) -> bool:
    return bool(np.ptp(data.w))


def nonzero_indices(multiplicity: Array) -> Array:
    """The indices of the events that count at least once."""
    return np.flatnonzero(multiplicity != 0).astype(np.uint32)


def with_all_classes(fractions: Float64) -> Float64:
    """One column for each class: the background's is added if there is only the signal's."""
    return np.hstack([1 - fractions, fractions]) if fractions.shape[1] == 1 else fractions
