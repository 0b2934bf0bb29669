"""Gradient-boosted decision trees."""

from abc import abstractmethod
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mvakit.arrays import Array, Bool
from mvakit.errors import Error
from mvakit.interop.firmware.cost import Cost
from mvakit.methods.base import MarginClassifier, Regressor, other_parameters_as_in
from mvakit.methods.constraints import (
    NOT_NEGATIVE,
    POSITIVE_INTEGER,
    Constraints,
    Interval,
    SearchSpace,
    StrOptions,
)
from mvakit.methods.data import TrainingSet
from mvakit.methods.fixed_point import trees as integer_trees
from mvakit.methods.fixed_point.base import FIXED_POINT, FixedPointMethod
from mvakit.methods.fixed_point.budget import Budget, Design
from mvakit.methods.trees.assembly import to_forest
from mvakit.methods.trees.base import (
    AUTO,
    FRACTION_BELOW_ONE,
    LEARNING_RATE,
    N_ESTIMATORS,
    TreeEnsemble,
    standardise_targets,
)
from mvakit.methods.trees.booster import Booster, BoostingParams
from mvakit.methods.trees.losses import Huber, LogLoss, Loss, Pinball, SquaredError
from mvakit.methods.trees.nodes import SQUARED_ERROR, GrowthParams
from mvakit.predictors.base import Predictor
from mvakit.predictors.forest import Forest
from mvakit.predictors.links import with_probabilities
from mvakit.records.details import Details

# With this many events or more, adding the validation events gains too little to train twice.
_REFIT_BELOW = 100_000
_EVENTS_A_TREE = 200_000  # with subsample="auto"


class _Objective(NamedTuple):
    """What boosting fits. The estimator predicts `centre + scale * raw`."""

    loss: Loss
    y: Array
    centre: float = 0.0
    scale: float = 1.0


@dataclass(kw_only=True, eq=False, repr=False)
class _GradientBoosting(FixedPointMethod, TreeEnsemble):
    """What the classifier and the regressor share: early stopping, refitting and the defaults."""

    _parameter_constraints: ClassVar[Constraints] = {
        **TreeEnsemble._parameter_constraints,
        "n_estimators": [N_ESTIMATORS, None],
        "learning_rate": [LEARNING_RATE, AUTO],
        "subsample": [Interval(Real, 0, 1, closed="right"), AUTO],
        "l2_regularization": [NOT_NEGATIVE],
        "random_strength": [NOT_NEGATIVE],
        "early_stopping": ["boolean", AUTO],
        "n_iter_no_change": [POSITIVE_INTEGER],
        "refit": ["boolean", AUTO],
        **FIXED_POINT,
    }
    _not_with_fixed_point: ClassVar[dict[str, object]] = {
        "max_trees": None,
        "categorical_features": None,
    }
    _search_space: ClassVar[SearchSpace] = {
        "max_depth": [3, 4, 5, 6, 8, 10],
        "learning_rate": {"low": 0.02, "high": 0.3, "log": True},
        "l2_regularization": {"low": 0.3, "high": 100.0, "log": True},
        "random_strength": {"low": 0.0, "high": 4.0, "log": False},
        "max_features": [0.3, 0.6, 1.0],
    }

    n_estimators: int | None = None
    learning_rate: Any = "auto"
    max_depth: int | None = 6
    min_samples_leaf: Any = 5
    l2_regularization: float = 3.0
    random_strength: float = 1.5
    subsample: Any = "auto"
    early_stopping: Any = "auto"
    n_iter_no_change: int = 40
    refit: Any = "auto"
    fixed_point: Any = False

    @property
    def _takes_categories(self) -> bool:  # type: ignore[override]
        return not self._budget  # a circuit gets one bit for each category

    @abstractmethod
    def _objective(self, data: TrainingSet) -> _Objective:
        """The loss, and the targets in the form that it needs."""

    def _with_link(self, forest: Forest) -> Predictor:
        """The predictor that turns the forest's raw prediction into the estimator's score."""
        return forest

    def _check_options(self) -> None:
        super()._check_options()
        if self.refit is True and self.max_trees is not None:
            raise Error("max_trees chooses trees on the validation events, so set refit to false.")

    def _train(self, data: TrainingSet) -> Predictor:
        rng = self._rng()
        bins, events = self._bin_events(data, rng)
        loss, y, centre, scale = self._objective(data)
        growth = self._regularised_growth(data)

        def new_booster(held_out: Bool) -> Booster:
            boosting = self._boosting_params(len(data))
            return Booster(events, y, data.w, held_out, loss, growth, boosting, rng)

        def first_rounds(booster: Booster, n_rounds: int) -> Forest:
            trees = booster.trees[: n_rounds * loss.n_outputs]
            values = [scale * value for value in booster.values[: len(trees)]]
            self.n_estimators_ = n_rounds
            self._set_importances(trees)
            return to_forest(trees, values, bins, centre + scale * booster.baseline, loss.n_outputs)

        held_out = self._choose_validation(data, rng)
        stops_early = bool(self.early_stopping and held_out.any())
        max_rounds = self.n_estimators or (1000 if stops_early else 200)
        booster = new_booster(held_out)
        best_round = booster.run(max_rounds, self.n_iter_no_change if stops_early else None)
        losses = np.array(booster.losses) * scale**loss.scale_power
        self._record_losses(losses, best_round, validated=bool(held_out.any()))
        forest = self._shrink_to_max_trees(
            first_rounds(booster, best_round), data, held_out, averaged=False
        )
        if held_out.any():
            self._before_validation = self._with_link(forest)
        if stops_early and self._should_refit(len(data)):
            booster = new_booster(np.zeros(len(data), bool))
            # The number of rounds grows in proportion to the number of training events.
            n_rounds = min(round(best_round / np.mean(~held_out)), max_rounds)
            forest = first_rounds(booster, booster.run(n_rounds))
        return self._with_link(forest)

    def _smallest_cost(self, data: TrainingSet, clock_mhz: float) -> Cost:
        return integer_trees.smallest_cost(self._objective(data).loss.n_outputs, clock_mhz)

    def _designs(self, data: TrainingSet, budget: Budget) -> list[Design]:
        rng = self._rng()
        held_out = self._choose_validation(data, rng)
        boosting = integer_trees.IntegerBoosting(
            *self._objective(data),
            self._regularised_growth(data),
            self._boosting_params(len(data)),
            self.learning_rate == "auto",
            self._monotonic_directions(data),
            self.max_bins,
            self.n_estimators or (1000 if held_out.any() else 200),
            self.n_iter_no_change,
        )
        return boosting.designs(data, held_out, budget, rng)

    def _details(self, held_out: TrainingSet) -> Details:
        return super()._details(held_out) | self._fixed_point_details(held_out)

    def _choose_validation(self, data: TrainingSet, rng: np.random.Generator) -> Bool:
        if self.max_trees is not None or not self.early_stopping:
            return self._held_out_for_max_trees(data, rng)
        required_by = None if self.early_stopping == "auto" else "early_stopping"
        return self._held_out(data, rng, required_by)

    def _regularised_growth(self, data: TrainingSet) -> GrowthParams:
        growth = self._growth_params(SQUARED_ERROR, data)
        return growth._replace(l2_regularization=float(self.l2_regularization))

    def _boosting_params(self, n_events: int) -> BoostingParams:
        rate, subsample = self.learning_rate, self.subsample
        if rate == "auto":
            rate = np.clip(0.1 * np.sqrt(n_events / 25_000), 0.05, 0.15)
        by_gradient = subsample == "auto" and n_events > _EVENTS_A_TREE
        if subsample == "auto":
            subsample = np.clip(_EVENTS_A_TREE / n_events, 0.25, 1.0)
        return BoostingParams(
            float(rate), float(subsample), float(self.random_strength), by_gradient
        )

    def _should_refit(self, n_events: int) -> bool:
        if self.refit == "auto":
            return n_events < _REFIT_BELOW and self.max_trees is None
        return bool(self.refit)

    def _record_losses(self, losses: Array, best_round: int, validated: bool) -> None:
        self._training_details["loss"] = {
            "unit": "trees",
            "training": losses[:, 0].tolist(),
            "validation": losses[:, 1].tolist() if validated else [],
            "best": best_round,
        }

    def _memory(self, n_events: int, n_features: int) -> int:
        return n_events * (2 * n_features + 64)


@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingClassifier(_GradientBoosting, MarginClassifier):
    """Boosted decision trees that minimise the cross entropy: the method `bdt`.

    Each round adds one tree, or with more than two classes one for each class. By default, rounds
    are added until the loss on validation events stops falling. It accepts negative weights,
    missing values and categorical features.

    Parameters
    ----------
    n_estimators : int or None, default=None
        The largest number of rounds. None means 1,000 with early stopping and 200 without.
    learning_rate : float or "auto", default="auto"
        The factor on each tree's values, at most 2. "auto" is 0.1·√(n_events / 25,000), kept
        between 0.05 and 0.15.
    max_depth : int or None, default=6
        The largest number of cuts on the way to a leaf. None allows up to 499.
    min_samples_leaf : int or float, default=5
        The fewest events in a leaf. A float is a fraction of all events.
        With negative weights, it is multiplied by (Σ|w|/Σw)².
    l2_regularization : float, default=3.0
        The λ in a leaf's value, −learning_rate·Σg / (Σh + λ), where g and h are the gradients and
        hessians of the loss. Its unit is the weight of a typical event. With negative weights,
        it is multiplied by (Σ|w|/Σw)².
    random_strength : float, default=1.5
        The size of the noise added to the square root of each cut's gain, in units of that root
        for a useless cut. It reduces overtraining on small samples, and fades on large ones.
    subsample : float or "auto", default="auto"
        The fraction of events drawn for each tree, with equal chances. "auto" draws 200,000
        events, but at least a quarter of them, and favours those of large weight and gradient.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many features are drawn at random for each node: a number, a fraction, the square
        root or binary logarithm of the number of features, or None for all.
    early_stopping : bool or "auto", default="auto"
        Whether to keep only the rounds up to the lowest validation loss. "auto" does so if
        there are at least 30 validation events. False trains on all events.
    n_iter_no_change : int, default=40
        Early stopping ends the training after this many rounds without a lower validation loss.
    refit : bool or "auto", default="auto"
        Whether to train again on all events after early stopping, with the number of rounds
        raised in proportion. "auto" does so below 100,000 events, unless `max_trees` is set.
    max_bins : int, default=255
        The number of bins for each feature, from 2 to 255. Cuts lie on their edges, which are
        quantiles of up to 100,000 events.
    categorical_features : list of str, int or bool, default=None
        The features whose values are unordered categories, as names, indices or a mask. In an
        analysis, they are added to those in `categorical`.
    monotonic_cst : list or dict, default=None
        1 if the prediction must rise with a feature, -1 if it must fall, and 0 if it is free.
        Give one entry for each feature, or a dict whose keys are names or indices.
        It needs two classes.
    max_trees : int or None, default=None
        After training, reduce the model to this many trees, chosen on validation events. The
        report of an analysis states how much performance that costs.
    fixed_point : bool or dict, default=False
        Make the model compute in integers, for a trigger. A dict is a budget: `luts`, the number
        of an FPGA's look-up tables, `latency_ns`, and `clock_mhz`, which is 200 unless given.
    validation_fraction : float, default=0.15
        The fraction of events held out for early stopping and `max_trees`. An analysis passes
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
    n_estimators_ : int
        The number of rounds used, before `max_trees` is applied.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total gain of all cuts, before `max_trees` is applied.
        Correlated features share their importance.
    cost_ : dict
        With `fixed_point`, the estimated `luts`, clock `cycles` and `latency_ns`.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if `fit` was given a table that has them.

    References
    ----------
    J. H. Friedman, "Greedy function approximation: a gradient boosting machine", Annals of
    Statistics 29 (2001) 1189.

    Examples
    --------
    >>> import numpy as np
    >>> from mvakit import GradientBoostingClassifier
    >>> x = np.linspace(-1, 1, 200)[:, None]
    >>> y = np.where(x[:, 0] > 0, "signal", "background")
    >>> bdt = GradientBoostingClassifier().fit(x, y)
    >>> bdt.predict([[-0.5], [0.5]]).tolist()
    ['background', 'signal']
    """

    def _objective(self, data: TrainingSet) -> _Objective:
        return _Objective(LogLoss(data.y, data.w, data.n_classes), data.y.astype(np.uint8))

    def _with_link(self, forest: Forest) -> Predictor:
        return with_probabilities(forest)


@other_parameters_as_in(GradientBoostingClassifier)
@dataclass(kw_only=True, eq=False, repr=False)
class GradientBoostingRegressor(_GradientBoosting, Regressor):
    """Boosted regression trees that estimate a mean or a quantile: the method `bdt`.

    Each round adds one tree. By default, rounds are added until the loss on validation events
    stops falling. It accepts negative weights, missing values and categorical features.

    Parameters
    ----------
    loss : {"squared_error", "huber", "absolute_error", "quantile"}, default="squared_error"
        "squared_error" estimates the mean, "absolute_error" the median, and "quantile" the
        quantile given by `quantile`. "huber" estimates a mean that withstands outliers, and its
        loss curve in the report shows the absolute error. "absolute_error" and "quantile" sort
        the residuals in every leaf, so they train several times more slowly.
    quantile : float, default=0.9
        For "quantile", the quantile to estimate. For "huber", the fraction of the residuals for
        which the loss is quadratic; it is linear for the larger ones.
    monotonic_cst : list or dict, default=None
        1 if the prediction must rise with a feature, -1 if it must fall, and 0 if it is free.
        Give one entry for each feature, or a dict whose keys are names or indices.

    Attributes
    ----------
    n_estimators_ : int
        The number of rounds used, before `max_trees` is applied.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total gain of all cuts, before `max_trees` is applied.
        Correlated features share their importance.
    cost_ : dict
        With `fixed_point`, the estimated `luts`, clock `cycles` and `latency_ns`.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the features, if `fit` was given a table that has them.

    References
    ----------
    J. H. Friedman, "Greedy function approximation: a gradient boosting machine", Annals of
    Statistics 29 (2001) 1189.

    Examples
    --------
    >>> import numpy as np
    >>> from mvakit import GradientBoostingRegressor
    >>> x = np.linspace(-1, 1, 200)[:, None]
    >>> y = np.where(x[:, 0] > 0, 5.0, 2.0)
    >>> bdt = GradientBoostingRegressor().fit(x, y)
    >>> bdt.predict([[-0.5], [0.5]]).round(1).tolist()
    [2.0, 5.0]
    """

    _parameter_constraints: ClassVar[Constraints] = {
        **_GradientBoosting._parameter_constraints,
        "loss": [StrOptions({"squared_error", "absolute_error", "huber", "quantile"})],
        "quantile": [FRACTION_BELOW_ONE],
    }

    loss: str = "squared_error"
    quantile: float = 0.9

    def _objective(self, data: TrainingSet) -> _Objective:
        losses = {
            "squared_error": SquaredError(),
            "absolute_error": Pinball(0.5),
            "huber": Huber(self.quantile),
            "quantile": Pinball(self.quantile),
        }
        y, centre, scale = standardise_targets(data)
        return _Objective(losses[self.loss], y.astype(np.float32), centre, scale)
