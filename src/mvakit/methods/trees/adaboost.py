"""AdaBoost, discrete and real, with the extension to more classes of Zhu et al. (2009)."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mvakit.arrays import Array, Float64
from mvakit.methods.base import MarginClassifier, other_parameters_as_in
from mvakit.methods.constraints import Constraints, SearchSpace, StrOptions
from mvakit.methods.data import TrainingSet
from mvakit.methods.trees.assembly import to_forest
from mvakit.methods.trees.base import LEARNING_RATE, TreeEnsemble
from mvakit.methods.trees.cart import (
    CLASSIFICATION_CRITERIA,
    CRITERIA,
    CartGrower,
    nonzero_indices,
    with_all_classes,
)
from mvakit.methods.trees.nodes import BinnedTree
from mvakit.methods.trees.tree import DecisionTreeClassifier
from mvakit.predictors.base import Predictor
from mvakit.predictors.links import with_probabilities
from mvakit.runtime.jit import kernel

_MIN_FRACTION = 1e-3  # real AdaBoost takes the logarithm of class fractions
_MIN_ERROR = 1e-10


@other_parameters_as_in(DecisionTreeClassifier)
@dataclass(kw_only=True, eq=False, repr=False)
class AdaBoostClassifier(TreeEnsemble, MarginClassifier):
    """Shallow decision trees boosted with AdaBoost: the method `adaboost`.

    Each tree is grown with more weight on the events that the earlier ones got wrong. For two
    classes, a tree's vote v multiplies each weight by exp(−y·v/2), where y is +1 for signal and −1
    for background, so weights keep their sign. The sum of the votes estimates the log-odds, and the
    score is the corresponding probability. It accepts negative weights, missing values and
    categorical features.

    Parameters
    ----------
    n_estimators : int, default=400
        The largest number of trees. Training ends sooner if a tree's weighted error ε falls to 0,
        or rises to that of a random guess.
    learning_rate : float, default=0.5
        The factor on each vote, at most 2, like TMVA's `AdaBoostBeta`. The algorithm "real" does
        better with about 0.1.
    algorithm : {"discrete", "real"}, default="discrete"
        With "discrete", a tree votes ±ln((1 − ε)/ε). With "real", it votes the log-odds of the
        leaf that the event reaches.
    max_depth : int or None, default=4
        The largest number of cuts on the way to a leaf. None allows up to 499.
    min_samples_leaf : int or float, default=0.01
        The fewest events in a leaf. A float is a fraction of all events.
        With negative weights, it also applies to the effective number of events, (Σw)²/Σw².
    max_trees : int or None, default=None
        After training, reduce the model to this many trees, chosen on validation events. The
        report of an analysis states how much performance that costs.
    validation_fraction : float, default=0.15
        The fraction of events held out for `max_trees`. An analysis passes
        its own validation events instead.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, in the order of the columns of `predict_proba`.
    n_estimators_ : int
        The number of trees grown, before `max_trees` is applied.
    estimator_errors_ : ndarray of shape (n_estimators_,)
        The weighted error ε of each tree.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total gain of all cuts, before `max_trees` is applied.
        Correlated features share their importance.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if `fit` was given a table that has them.

    References
    ----------
    Y. Freund and R. E. Schapire, "A decision-theoretic generalization of on-line learning and an
    application to boosting", Journal of Computer and System Sciences 55 (1997) 119.

    J. Friedman, T. Hastie and R. Tibshirani, "Additive logistic regression: a statistical view of
    boosting", Annals of Statistics 28 (2000) 337.

    J. Zhu, H. Zou, S. Rosset and T. Hastie, "Multi-class AdaBoost", Statistics and Its Interface 2
    (2009) 349.

    Examples
    --------
    >>> import numpy as np
    >>> from mvakit import AdaBoostClassifier
    >>> x = np.linspace(-1, 1, 200)[:, None]
    >>> y = np.where(x[:, 0] > 0, "signal", "background")
    >>> adaboost = AdaBoostClassifier().fit(x, y)
    >>> adaboost.predict([[-0.5], [0.5]]).tolist()
    ['background', 'signal']
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **TreeEnsemble._parameter_constraints,
        "learning_rate": [LEARNING_RATE],
        "algorithm": [StrOptions({"discrete", "real"})],
        "criterion": [CLASSIFICATION_CRITERIA],
    }
    _search_space: ClassVar[SearchSpace] = {
        "max_depth": [2, 3, 4, 5, 6],
        "learning_rate": {"low": 0.05, "high": 1.0, "log": True},
        "n_estimators": [200, 400, 800],
    }

    n_estimators: int = 400
    learning_rate: float = 0.5
    algorithm: str = "discrete"
    criterion: str = "gini"
    max_depth: int | None = 4
    min_samples_leaf: Any = 0.01

    def _train(self, data: TrainingSet) -> Predictor:
        rng = self._rng()
        bins, events = self._bin_events(data, rng)
        params = self._growth_params(CRITERIA[self.criterion], data)
        # AdaBoost makes weights uneven on purpose, so only negative ones call for this limit.
        grower = CartGrower.from_data(
            data, events, params, limit_effective_size=bool(data.w.min() < 0)
        )
        held_out = self._held_out_for_max_trees(data, rng)
        trees, votes = self._boost(grower, data.w * ~held_out, rng)
        self.n_estimators_ = len(trees)
        self._set_importances(trees)
        if data.n_classes == 2:
            votes = [vote[:, 1:] - vote[:, :1] for vote in votes]
        forest = to_forest(trees, votes, bins, np.zeros(votes[0].shape[1]))
        return with_probabilities(self._shrink_to_max_trees(forest, data, held_out, averaged=False))

    def _boost(
        self, grower: CartGrower, w: Float64, rng: np.random.Generator
    ) -> tuple[list[Array], list[Float64]]:
        """Grow the trees, updating `w` in place. Returns each tree's nodes and their votes."""
        trees: list[Array] = []
        votes, errors = [], []
        multiplicity = (w != 0).astype(float)
        sample_indices = nonzero_indices(multiplicity)
        mean_abs_weight, chance_error = 1.0, 1 - 1 / grower.n_classes
        for _ in range(self.n_estimators):
            tree = grower.grow(w, multiplicity, int(rng.integers(1 << 63)), sample_indices)
            if not tree.units.weights(tree.sums[0]) > 0:
                break  # the negative weights now outweigh the positive ones
            fractions = with_all_classes(grower.values(tree))
            error = _weighted_error(tree, fractions.argmax(axis=1))
            no_better_than_chance = error >= chance_error - 1e-9
            if trees and (no_better_than_chance or error < 0):
                break
            trees.append(tree.nodes)
            errors.append(error)
            votes.append(self._votes(fractions, min(error, chance_error)))
            if no_better_than_chance or error <= _MIN_ERROR:
                break
            factors = np.exp(-votes[-1].clip(-100, 100)) / mean_abs_weight
            mean_abs_weight = _reweight(w, grower.y, grower.leaves(tree), factors)
        self.estimator_errors_ = np.array(errors)
        return trees, votes

    def _votes(self, fractions: Float64, error: float) -> Float64:
        """What each node adds to each class's log-probability, (n_nodes, n_classes).

        The votes of one node add up to zero.
        """
        n_classes = fractions.shape[1]
        if self.algorithm == "real":
            votes = np.log(np.maximum(fractions, _MIN_FRACTION))
        else:
            alpha = np.log((1 - error) / max(error, _MIN_ERROR) * (n_classes - 1))
            votes = alpha * (fractions.argmax(axis=1)[:, None] == np.arange(n_classes))
        return self.learning_rate * (votes - votes.mean(axis=1, keepdims=True))


def _weighted_error(tree: BinnedTree, predicted_classes: Array) -> float:
    """The fraction of the weight that the tree's leaves assign to a wrong class."""
    leaves = np.flatnonzero(tree.nodes["feature"] < 0)
    weights = tree.units.weights(tree.sums[leaves])
    fractions = with_all_classes(tree.units.targets(tree.sums[leaves]) / weights[:, None])
    correct = fractions[np.arange(len(leaves)), predicted_classes[leaves]]
    return float(1 - np.average(correct, weights=weights))


@kernel
def _reweight(w: Float64, y: Array, leaves: Array, factors: Float64) -> float:
    """Multiply each weight by its entry of `factors` (n_nodes, n_classes), and return the mean |w|.

    `w`, the class indices `y` and the `leaves` that the events reach have the shape (n_events,).
    """
    sum_abs_weights = 0.0
    for i in range(len(w)):
        w[i] *= factors[leaves[i], np.uint32(y[i])]
        sum_abs_weights += abs(w[i])
    return sum_abs_weights / len(w)
