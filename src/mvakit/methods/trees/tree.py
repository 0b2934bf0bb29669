"""A single decision tree, with cost-complexity pruning."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mvakit.arrays import Bool, Float64
from mvakit.methods.base import Classifier, Regressor, other_parameters_as_in
from mvakit.methods.constraints import NOT_NEGATIVE, Constraints, SearchSpace
from mvakit.methods.data import TrainingSet
from mvakit.methods.trees.assembly import to_forest
from mvakit.methods.trees.base import AUTO, TreeMethod
from mvakit.methods.trees.binning import BinnedFeatures
from mvakit.methods.trees.cart import (
    CLASSIFICATION_CRITERIA,
    CRITERIA,
    REGRESSION_CRITERIA,
    CartGrower,
    has_unequal_weights,
)
from mvakit.methods.trees.nodes import BinnedTree
from mvakit.methods.trees.pruning import best_cost_per_leaf, prune
from mvakit.predictors.base import Predictor
from mvakit.predictors.forest import Forest
from mvakit.records.details import TreeNodeRecord

_LEVELS_IN_REPORT = 3


@dataclass(kw_only=True, eq=False, repr=False)
class _DecisionTree(TreeMethod):
    """What the classifier and the regressor share: growing, pruning and describing the tree."""

    _parameter_constraints: ClassVar[Constraints] = {
        **TreeMethod._parameter_constraints,
        "ccp_alpha": [NOT_NEGATIVE, AUTO],
    }
    _search_space: ClassVar[SearchSpace] = {"min_samples_leaf": [1, 3, 10, 30, 100, 300]}

    criterion: str
    ccp_alpha: Any = "auto"
    validation_fraction: float = 0.25

    def _train(self, data: TrainingSet) -> Predictor:
        rng = self._rng()
        bins, events = self._bin_events(data, rng)
        params = self._growth_params(CRITERIA[self.criterion], data)
        grower = CartGrower.from_data(
            data, events, params, limit_effective_size=has_unequal_weights(data)
        )
        seed = int(rng.integers(1 << 63))
        self.ccp_alpha_ = 0.0 if self.ccp_alpha == "auto" else float(self.ccp_alpha)
        if self.ccp_alpha == "auto" and (held_out := self._held_out(data, rng)).any():
            self.ccp_alpha_ = self._choose_ccp_alpha(grower, bins, data, held_out, seed)
        tree = grower.grow(data.w, np.ones(len(data)), seed)
        tree = prune(tree, self.ccp_alpha_ * data.w.sum() / grower.impurity_per_gain())
        self._set_importances([tree.nodes])
        values = grower.values(tree)
        forest = _single_tree_forest(tree, values, bins)
        self.n_leaves_ = (len(tree.nodes) + 1) // 2
        self._training_details["tree"] = {
            "leaves": self.n_leaves_,
            "depth": int(tree.nodes["depth"].max()),
            "ccp_alpha": self.ccp_alpha_,
            "root": _describe_top(tree, values, forest, bins),
        }
        return forest

    def _choose_ccp_alpha(
        self, grower: CartGrower, bins: BinnedFeatures, data: TrainingSet, held_out: Bool, seed: int
    ) -> float:
        """Grow a tree without the validation events, and find the `ccp_alpha` best for them."""
        tree = grower.grow(data.w, (~held_out).astype(float), seed)
        values, targets = grower.values(tree), data.y[held_out, None]
        if data.n_classes > 2:
            targets = targets == np.arange(data.n_classes)
        leaves = grower.leaves(tree)[held_out]
        cost_per_leaf = best_cost_per_leaf(
            tree, values - grower.centre, leaves, targets - grower.centre, data.w[held_out]
        )
        tree = prune(tree, cost_per_leaf)
        self._before_validation = _single_tree_forest(tree, grower.values(tree), bins)
        return cost_per_leaf * grower.impurity_per_gain() / data.w[~held_out].sum()


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(_DecisionTree, Classifier):
    """A single pruned decision tree: the method `tree`.

    An event's score is the weighted fraction of each class in the leaf that it reaches. The tree
    accepts negative weights, missing values and categorical features.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "misclassification"}, default="gini"
        The impurity that each cut minimises. "log_loss" is another name for "entropy".
    ccp_alpha : float or "auto", default="auto"
        Prune the branches that lower the mean impurity by no more than this for each leaf added,
        as in scikit-learn. "auto" finds the value with the smallest squared error on validation
        events, and then grows the tree again on all events. With fewer than 30 validation
        events, "auto" does not prune.
    max_depth : int or None, default=None
        The largest number of cuts on the way to a leaf. None allows up to 499.
    min_samples_leaf : int or float, default=1
        The fewest events in a leaf. A float is a fraction of all events.
        With unequal weights, it also applies to the effective number of events, (Σw)²/Σw².
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many features are drawn at random for each node: a number, a fraction, the square
        root or binary logarithm of the number of features, or None for all.
    max_bins : int, default=255
        The number of bins for each feature, from 2 to 255. Cuts lie on their edges, which are
        quantiles of up to 100,000 events.
    categorical_features : list of str, int or bool, default=None
        The features whose values are unordered categories, as names, indices or a mask. In an
        analysis, they are added to those in `categorical`.
    monotonic_cst : list or dict, default=None
        1 if the prediction must rise with a feature, -1 if it must fall, and 0 if it is free.
        Give one entry for each feature, or a dict whose keys are names or indices.
        It needs two classes and `criterion="gini"`.
    validation_fraction : float, default=0.25
        The fraction of events held out for `ccp_alpha="auto"`. An analysis passes
        its own validation events instead.
    random_state : int, RandomState or None, default=0
        The seed of all random draws.
    n_jobs : int or None, default=None
        The number of threads, which does not change the result. None uses every core given to
        the job.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, in the order of the columns of `predict_proba`.
    ccp_alpha_ : float
        The pruning strength that was used.
    n_leaves_ : int
        The number of leaves after pruning.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total gain of all cuts.
        Correlated features share their importance.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if `fit` was given a table that has them.

    References
    ----------
    L. Breiman, J. H. Friedman, R. A. Olshen and C. J. Stone, "Classification and Regression
    Trees", Wadsworth (1984).

    Examples
    --------
    >>> from mvakit import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[0], [0], [0]], [1, 1, 0], sample_weight=[3, -1, 2])
    >>> tree.predict_proba([[0]]).round(6).tolist()  # the signal's weight is 3 - 1
    [[0.5, 0.5]]
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_DecisionTree._parameter_constraints,
        "criterion": [CLASSIFICATION_CRITERIA],
    }

    criterion: str = "gini"


@other_parameters_as_in(DecisionTreeClassifier)
@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeRegressor(_DecisionTree, Regressor):
    """A single pruned regression tree: the method `tree`.

    An event's prediction is the weighted mean of the target in the leaf that it reaches. The tree
    accepts negative weights, missing values and categorical features.

    Parameters
    ----------
    criterion : {"squared_error"}, default="squared_error"
        The impurity that each cut minimises.
    monotonic_cst : list or dict, default=None
        1 if the prediction must rise with a feature, -1 if it must fall, and 0 if it is free.
        Give one entry for each feature, or a dict whose keys are names or indices.

    Attributes
    ----------
    ccp_alpha_ : float
        The pruning strength that was used.
    n_leaves_ : int
        The number of leaves after pruning.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total gain of all cuts.
        Correlated features share their importance.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if `fit` was given a table that has them.

    References
    ----------
    L. Breiman, J. H. Friedman, R. A. Olshen and C. J. Stone, "Classification and Regression
    Trees", Wadsworth (1984).

    Examples
    --------
    >>> import numpy as np
    >>> from mvakit import DecisionTreeRegressor
    >>> x = np.linspace(-1, 1, 200)[:, None]
    >>> y = np.where(x[:, 0] > 0, 5.0, 2.0)
    >>> tree = DecisionTreeRegressor().fit(x, y)
    >>> tree.predict([[-0.5], [0.5]]).round(1).tolist()
    [2.0, 5.0]
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_DecisionTree._parameter_constraints,
        "criterion": [REGRESSION_CRITERIA],
    }

    criterion: str = "squared_error"


def _single_tree_forest(tree: BinnedTree, values: Float64, bins: BinnedFeatures) -> Forest:
    return to_forest([tree.nodes], [values], bins, np.zeros(values.shape[1]))


def _describe_top(
    tree: BinnedTree, values: Float64, forest: Forest, bins: BinnedFeatures
) -> TreeNodeRecord:
    """The first levels of the tree, for the report to draw."""
    weights = tree.units.weights(tree.sums)

    def describe(index: int) -> TreeNodeRecord:
        return {
            "value": values[index].tolist(),
            "share": float(weights[index] / weights[0]),
            "leaf": bool(forest.feature[index] < 0),
        }

    root = describe(0)
    queue = [(root, 0, _LEVELS_IN_REPORT)]
    for node, index, levels in queue:
        if node["leaf"] or not levels:
            continue
        feature = int(forest.feature[index])
        node["feature"], node["missing_left"] = feature, bool(forest.missing_left[index])
        node["has_missing"] = not bins.by_column[feature].all()
        if bins.categorical[feature]:
            node["categories"] = forest.terms_of(forest.special[index]).tolist()
        elif np.isfinite(forest.threshold[index]):
            node["threshold"] = float(forest.threshold[index])
        left = int(forest.left[index])
        node["children"] = [describe(left), describe(left + 1)]
        queue += [(child, left + side, levels - 1) for side, child in enumerate(node["children"])]
    return root
