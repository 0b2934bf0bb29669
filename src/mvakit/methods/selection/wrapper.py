"""Selection by the cross-validated performance of a method."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.base import clone

from mvakit.arrays import Bool, Float64, Int64
from mvakit.errors import Error, check_choice, located
from mvakit.methods.base import Estimator
from mvakit.methods.constraints import (
    POSITIVE_INTEGER,
    Constraints,
    HasMethods,
    Interval,
    StrOptions,
)
from mvakit.methods.data import TrainingSet, check_totals
from mvakit.methods.foreign import Foreign
from mvakit.methods.selection.base import Selector
from mvakit.methods.table import METHODS, EstimatorType, is_built_in, methods_for
from mvakit.methods.transformations import fit_transformations
from mvakit.stats.metrics import metric_for

SubsetScorer = Callable[[list[int]], float]


class WrapperSelector(Selector):
    """Selection by the cross-validated performance of a method.

    Each step adds or drops the one feature that leaves the best AUC or RMSE.

    Numbers in `y` are taken as classes if they are whole and at most 20 different ones occur,
    and otherwise as a regression target.

    Parameters
    ----------
    n_features : int, default=10
        The number of features to keep.
    estimator : str, estimator or None, default=None
        A method's name, or an estimator. None is "fisher" for classes and "linear" for a
        regression target.
    direction : {"forward", "backward"}, default="forward"
        Whether to start with no features and add them, or with all d features and drop them.
        Forward trains the estimator about cv·d·n_features times, and backward cv·d²/2 times.
    cv : int, default=3
        The number of cross-validation folds.
    random_state : int, RandomState or None, default=0
        The seed for the folds.

    Attributes
    ----------
    selected_ : list of int
        The indices of the chosen columns, best first. `transform` keeps their original order.
    scores_ : ndarray of shape (n_features,)
        Entry k is the AUC, or minus the RMSE, with the first k + 1 features chosen.
    n_features_in_ : int
        The number of features seen by `fit`.

    Examples
    --------
    >>> from mvakit import WrapperSelector
    >>> import numpy as np
    >>> x = np.random.default_rng(0).normal(size=(500, 5))
    >>> WrapperSelector(2).fit(x, 2 * x[:, 3] + x[:, 1] > 0).selected_
    [3, 1]

    References
    ----------
    R. Kohavi and G. H. John, Wrappers for feature subset selection, Artif. Intell. 97 (1997) 273.
    """

    _parameter_constraints: ClassVar[Constraints] = {
        "n_features": [POSITIVE_INTEGER],
        "estimator": [str, HasMethods(["fit"]), None],
        "direction": [StrOptions({"forward", "backward"})],
        "cv": [Interval(Integral, 2, 100, closed="both")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_features: int = 10,
        *,
        estimator: Any = None,
        direction: str = "forward",
        cv: int = 3,
        random_state: Any = 0,
    ) -> None:
        self.n_features = n_features
        self.estimator = estimator
        self.direction = direction
        self.cv = cv
        self.random_state = random_state

    def _check_options(self) -> None:
        super()._check_options()
        if isinstance(self.estimator, str):
            check_choice("estimator", self.estimator, METHODS)

    def _select(self, data: TrainingSet) -> list[int]:
        estimator, transform = self._resolve_estimator(
            "classifier" if data.classes else "regressor"
        )
        folds = self._assign_folds(data)

        def score_subset(columns: list[int]) -> float:
            part = data.select_columns(sorted(columns))
            if transform:  # transformations use no labels, so one fit can serve all folds
                part = fit_transformations(transform, part)[1]
            return float(
                np.mean([_held_out_score(estimator, part, folds == k) for k in range(self.cv)])
            )

        n_columns = data.x.shape[1]
        n_wanted = min(self.n_features, n_columns)
        if self.direction == "forward":
            steps = _forward_selection(score_subset, n_columns, n_wanted)
        else:
            steps = _backward_elimination(score_subset, n_columns)
        chosen, scores = zip(*steps[:n_wanted], strict=True)
        self.scores_ = np.array(scores)
        return list(chosen)

    def _suits_one_thread(self) -> bool:
        """It trains its estimator, which may use a GPU."""
        inner = self.estimator
        if inner in methods_for("classifier"):
            inner = METHODS[inner].estimator("classifier")()
        if inner is None or isinstance(inner, str):
            return True
        return is_built_in(type(inner)) and inner._suits_one_thread()

    def _resolve_estimator(self, estimator_type: EstimatorType) -> tuple[Any, tuple[str, ...]]:
        """The estimator and its transformations. A method given by name gets its default ones."""
        given = self.estimator
        if given is None:
            given = "fisher" if estimator_type == "classifier" else "linear"
        if not isinstance(given, str):
            return given if isinstance(given, Estimator) else Foreign(given), ()
        check_choice(f"As a {estimator_type}, estimator", given, methods_for(estimator_type))
        estimator_class = METHODS[given].estimator(estimator_type)
        return estimator_class(), estimator_class._transform

    def _assign_folds(self, data: TrainingSet) -> Int64:
        order = self._rng().permutation(len(data))
        groups = data.y if data.classes else np.zeros(len(data), int)
        if (sizes := np.bincount(groups)).min() < self.cv:
            rare = f"Class {data.classes[sizes.argmin()]!r}" if data.classes else "The sample"
            raise Error(
                f"{rare} has {sizes.min()} sample(s), too few for the wrapper's cv={self.cv} "
                "folds. Lower cv, or use another selector."
            )
        folds = np.empty(len(data), np.int64)
        # Deal the events out in turn, so that every fold gets each class and sign of weight.
        order = order[np.lexsort((data.w[order] < 0, groups[order]))]
        folds[order] = np.arange(len(data)) % self.cv
        with located("In a fold of the wrapper"):
            for k in range(self.cv):
                check_totals(data.y[folds == k], data.w[folds == k], data.classes)
        return folds


def _held_out_score(estimator: Any, data: TrainingSet, held_out: Bool) -> float:
    """Train on the other events, and return the AUC or minus the RMSE of those held out."""
    scores: Float64 = clone(estimator)._fit(data.take(~held_out))._predictor.score(data.x[held_out])
    metric = metric_for(data.n_classes, equal_totals=False)
    return metric.direction * metric.estimate(data.y[held_out], scores, data.w[held_out]).value


def _forward_selection(
    score_subset: SubsetScorer, n_columns: int, n_wanted: int
) -> list[tuple[int, float]]:
    """The columns in the order chosen, each with the score of it and all before it."""
    steps: dict[int, float] = {}
    for _ in range(n_wanted):
        results = {j: score_subset([*steps, j]) for j in range(n_columns) if j not in steps}
        best = max(results, key=results.__getitem__)
        steps[best] = results[best]
    return list(steps.items())


def _backward_elimination(score_subset: SubsetScorer, n_columns: int) -> list[tuple[int, float]]:
    """As `_forward_selection`. Columns are dropped until one is left, which ranks them all."""
    kept = list(range(n_columns))
    steps, result = [], score_subset(kept)
    while len(kept) > 1:
        results = {j: score_subset([other for other in kept if other != j]) for j in reversed(kept)}
        worst = max(results, key=results.__getitem__)
        kept.remove(worst)
        steps.append((worst, result))
        result = results[worst]
    return [(kept[0], result), *reversed(steps)]
