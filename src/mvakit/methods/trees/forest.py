"""Random forests: each tree grows on a bootstrap sample, and each node tries random features."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mvakit.arrays import Array, Bool, Float64
from mvakit.errors import Error
from mvakit.methods.base import Classifier, Regressor, other_parameters_as_in
from mvakit.methods.constraints import (
    NOT_NEGATIVE,
    POSITIVE_INTEGER,
    Constraints,
    SearchSpace,
    StrOptions,
)
from mvakit.methods.data import TrainingSet
from mvakit.methods.trees.assembly import to_forest
from mvakit.methods.trees.base import AUTO, FRACTION_UP_TO_ONE, TreeEnsemble
from mvakit.methods.trees.cart import (
    CLASSIFICATION_CRITERIA,
    CRITERIA,
    REGRESSION_CRITERIA,
    CartGrower,
    has_unequal_weights,
    with_all_classes,
)
from mvakit.methods.trees.pruning import prune
from mvakit.methods.trees.tree import DecisionTreeClassifier
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.links import Link
from mvakit.runtime import threads

_MAX_LEAVES = 4000  # with min_samples_leaf="auto", which bounds the size of the model


class _ForestMember(NamedTuple):
    nodes: Array
    values: Float64
    oob_indices: Array  # the events that this tree did not draw, if `oob_score` is set
    oob_leaves: Array  # the leaves that those events reach


@dataclass(kw_only=True, eq=False, repr=False)
class _RandomForest(TreeEnsemble):
    """What the classifier and the regressor share: bootstrapping and out-of-bag scores."""

    _parameter_constraints: ClassVar[Constraints] = {
        **TreeEnsemble._parameter_constraints,
        "min_samples_leaf": [POSITIVE_INTEGER, FRACTION_UP_TO_ONE, AUTO],
        "bootstrap": ["boolean"],
        "max_samples": [POSITIVE_INTEGER, FRACTION_UP_TO_ONE, None],
        "oob_score": ["boolean"],
        "ccp_alpha": [NOT_NEGATIVE],
    }
    _search_space: ClassVar[SearchSpace] = {
        "min_samples_leaf": [2, 5, 10, 20, 50, 100],
        "max_features": ["sqrt", 0.3, 0.5, 0.8],
    }

    criterion: str
    n_estimators: int = field(default=100, kw_only=False)
    min_samples_leaf: Any = "auto"
    bootstrap: bool = True
    max_samples: Any = None
    oob_score: bool = False
    ccp_alpha: float = 0.0

    def _check_options(self) -> None:
        super()._check_options()
        if not self.bootstrap and (self.oob_score or self.max_samples):
            raise Error("oob_score and max_samples need bootstrap, which is false.")

    def _min_leaf_size(self, n_events: int) -> int:
        if self.min_samples_leaf == "auto":
            return math.ceil(n_events / _MAX_LEAVES)
        return super()._min_leaf_size(n_events)

    def _check_events(self, data: TrainingSet) -> None:
        super()._check_events(data)
        if (self.max_samples or 0) > len(data):
            raise Error(f"max_samples is {self.max_samples}, but there are {len(data)} events.")

    def _train(self, data: TrainingSet) -> Predictor:
        rng = self._rng()
        bins, events = self._bin_events(data, rng)
        params = self._growth_params(CRITERIA[self.criterion], data)
        grower = CartGrower.from_data(
            data, events, params, limit_effective_size=has_unequal_weights(data)
        )
        held_out = self._held_out_for_max_trees(data, rng)
        trees, values = self._grow_all(grower, data, held_out, rng.spawn(self.n_estimators))
        self._set_importances(trees)
        forest = to_forest(trees, values, bins, np.zeros(values[0].shape[1]))
        forest = self._shrink_to_max_trees(forest, data, held_out, averaged=True)
        return chain(forest, Link("clip", forest.n_outputs)) if data.classes else forest

    def _grow_all(
        self, grower: CartGrower, data: TrainingSet, held_out: Bool, rngs: list[np.random.Generator]
    ) -> tuple[list[Array], list[Float64]]:
        """Grow a tree for each generator. Their values are scaled so that their sum is the mean."""
        trees, values = [], []
        n_outputs = data.n_classes if data.n_classes > 2 else 1
        oob_sums, oob_counts = np.zeros((len(data), n_outputs)), np.zeros((len(data), 1))
        # Batches limit the memory that the lists of out-of-bag events take.
        batch_size = 4 * threads.count() if self.oob_score else len(rngs)
        for start in range(0, len(rngs), batch_size):
            for member in threads.parallel(
                lambda rng: self._grow_one(grower, data.w, held_out, rng),
                rngs[start : start + batch_size],
            ):
                trees.append(member.nodes)
                values.append(member.values / len(rngs))
                oob_sums[member.oob_indices] += member.values[member.oob_leaves]
                oob_counts[member.oob_indices] += 1
        if self.oob_score:
            self._score_out_of_bag(oob_sums / np.where(oob_counts, oob_counts, np.nan), data)
        return trees, values

    def _grow_one(
        self, grower: CartGrower, w: Float64, held_out: Bool, rng: np.random.Generator
    ) -> _ForestMember:
        seed, multiplicity = int(rng.integers(1 << 63)), self._draw_bootstrap(w, held_out, rng)
        tree = grower.grow(w, multiplicity, seed)
        weight = float(tree.units.weights(tree.sums[0]))
        tree = prune(tree, self.ccp_alpha * weight / grower.impurity_per_gain())
        if len(tree.nodes) == 1:  # without a split, a bootstrap sample only adds noise
            tree = prune(grower.grow(w, (~held_out).astype(float), seed), np.inf)
        oob_indices = np.flatnonzero(multiplicity == 0) if self.oob_score else np.empty(0, int)
        leaves = grower.leaves(tree)[oob_indices] if self.oob_score else oob_indices
        return _ForestMember(tree.nodes, self._votes(grower.values(tree)), oob_indices, leaves)

    def _draw_bootstrap(self, w: Float64, held_out: Bool, rng: np.random.Generator) -> Float64:
        """How many times each event counts. If the drawn weights cancel, all events count once."""
        if self.bootstrap:
            training_indices, size = np.flatnonzero(~held_out), self.max_samples or 1.0
            if not isinstance(size, Integral):
                size = max(round(size * len(training_indices)), 1)
            drawn = rng.choice(training_indices, size)
            multiplicity = np.bincount(drawn, minlength=len(w)).astype(float)
            if np.sum(multiplicity * w) > 1e-6 * np.sum(multiplicity * np.abs(w)):
                return multiplicity
        return np.where(held_out, 0.0, 1.0)

    def _votes(self, values: Float64) -> Float64:
        """What each node contributes to the average, given its class fractions or mean."""
        return values

    def _score_out_of_bag(self, scores: Float64, data: TrainingSet) -> None:
        """Set the `oob_` attributes from `scores`, which are NaN where all trees drew an event."""
        scored = ~np.isnan(scores[:, 0])
        if not data.w[scored].sum() > 0:
            raise Error("oob_score found too few events that a tree left out. Raise n_estimators.")
        y, predicted, w = data.y[scored], self._set_oob_predictions(scores)[scored], data.w[scored]
        if data.classes:
            self.oob_score_ = float(np.average(y == predicted, weights=w))
        else:
            total_variation = np.sum(w * (y - np.average(y, weights=w)) ** 2)
            self.oob_score_ = float(1 - np.sum(w * (y - predicted) ** 2) / (total_variation or 1.0))
        self._training_details["oob_score"] = self.oob_score_

    @abstractmethod
    def _set_oob_predictions(self, scores: Float64) -> Array:
        """Set the public attribute, and return the predicted class index or value."""

    def _memory(self, n_events: int, n_features: int) -> int:
        n_nodes = self.n_estimators * n_events // self._min_leaf_size(n_events)
        return n_events * (2 * n_features + 100 * threads.count()) + 250 * n_nodes


@other_parameters_as_in(DecisionTreeClassifier)
@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestClassifier(_RandomForest, Classifier):
    """The average of many deep decision trees: the method `forest`.

    Each tree grows on a bootstrap sample of the events, and each node chooses its cut among some
    random features. It accepts negative weights, missing values and categorical features.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    min_samples_leaf : int, float or "auto", default="auto"
        The fewest events in a leaf. A float is a fraction of all events.
        "auto" is one event in 4,000, which bounds the size of the model, although smaller leaves
        perform better on large samples.
        With unequal weights, it also applies to the effective number of events, (Σw)²/Σw².
    max_features : int, float, {"auto", "sqrt", "log2"} or None, default="auto"
        How many features are drawn at random for each node: a number, a fraction, the square
        root or binary logarithm of the number of features, or None for all. "auto" is the square
        root of twice their number, which separates better than "sqrt".
    bootstrap : bool, default=True
        Whether each tree's events are drawn with replacement. Otherwise every tree gets them all.
    max_samples : int, float or None, default=None
        The size of each bootstrap sample, as a number or a fraction. None is the number of events.
    oob_score : bool, default=False
        Whether to score each training event with the trees that did not draw it ("out of bag").
    ccp_alpha : float, default=0.0
        Prune the branches that lower the mean impurity by no more than this for each leaf added.
    voting : {"soft", "hard"}, default="soft"
        "soft" averages the class fractions of the leaves. "hard" gives each tree one vote.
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
    oob_decision_function_ : ndarray of shape (n_events, n_classes)
        With `oob_score`, the out-of-bag probabilities. NaN if all trees drew the event.
    oob_score_ : float
        With `oob_score`, the weighted accuracy of those probabilities.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total gain of all cuts, before `max_trees` is applied.
        Correlated features share their importance.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if `fit` was given a table that has them.

    References
    ----------
    L. Breiman, "Random forests", Machine Learning 45 (2001) 5.

    Examples
    --------
    >>> import numpy as np
    >>> from mvakit import RandomForestClassifier
    >>> x = np.linspace(-1, 1, 200)[:, None]
    >>> y = np.where(x[:, 0] > 0, "signal", "background")
    >>> forest = RandomForestClassifier(n_estimators=10).fit(x, y)
    >>> forest.predict([[-0.5], [0.5]]).tolist()
    ['background', 'signal']
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_RandomForest._parameter_constraints,
        "criterion": [CLASSIFICATION_CRITERIA],
        "voting": [StrOptions({"soft", "hard"})],
    }

    criterion: str = "gini"
    max_features: Any = "auto"
    voting: str = "soft"

    def _votes(self, values: Float64) -> Float64:
        if self.voting == "soft":
            return values
        if values.shape[1] == 1:
            return np.sign(values - 0.5) / 2 + 0.5
        winners = values == values.max(axis=1, keepdims=True)
        return winners / winners.sum(axis=1, keepdims=True)

    def _set_oob_predictions(self, scores: Float64) -> Array:
        self.oob_decision_function_ = with_all_classes(scores)
        return self.oob_decision_function_.argmax(axis=1)


@other_parameters_as_in(RandomForestClassifier)
@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestRegressor(_RandomForest, Regressor):
    """The average of many deep regression trees: the method `forest`.

    Each tree grows on a bootstrap sample of the events, and each node chooses its cut among some
    random features. It accepts negative weights, missing values and categorical features.

    Parameters
    ----------
    criterion : {"squared_error"}, default="squared_error"
        The impurity that each cut minimises.
    max_features : int, float, {"sqrt", "log2"} or None, default=0.5
        How many features are drawn at random for each node: a number, a fraction, the square
        root or binary logarithm of the number of features, or None for all.
    monotonic_cst : list or dict, default=None
        1 if the prediction must rise with a feature, -1 if it must fall, and 0 if it is free.
        Give one entry for each feature, or a dict whose keys are names or indices.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_events,)
        With `oob_score`, the out-of-bag predictions. NaN if all trees drew the event.
    oob_score_ : float
        With `oob_score`, the weighted R² of those predictions.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total gain of all cuts, before `max_trees` is applied.
        Correlated features share their importance.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if `fit` was given a table that has them.

    References
    ----------
    L. Breiman, "Random forests", Machine Learning 45 (2001) 5.

    Examples
    --------
    >>> import numpy as np
    >>> from mvakit import RandomForestRegressor
    >>> x = np.linspace(-1, 1, 200)[:, None]
    >>> y = np.where(x[:, 0] > 0, 5.0, 2.0)
    >>> forest = RandomForestRegressor(n_estimators=10).fit(x, y)
    >>> forest.predict([[-0.5], [0.5]]).round(1).tolist()
    [2.0, 5.0]
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_RandomForest._parameter_constraints,
        "criterion": [REGRESSION_CRITERIA],
    }

    criterion: str = "squared_error"
    max_features: Any = 0.5

    def _set_oob_predictions(self, scores: Float64) -> Array:
        self.oob_prediction_ = scores[:, 0]
        return self.oob_prediction_
