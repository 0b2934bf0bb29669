"""The one number by which methods, options and features are judged.

Scores are one value an event, or events by classes where there are more than two. `cluster` is
equal for the rows of one event, as in `mvakit.stats.events`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mvakit.arrays import Array, Float64, Int64
from mvakit.stats.events import per_event
from mvakit.stats.inputs import Scored
from mvakit.stats.roc import auc_terms, roc_auc
from mvakit.stats.weighted import Estimate, mean_with_error


class Metric(ABC):
    name: ClassVar[str]  # as the report writes it
    direction: ClassVar[int]  # +1 if higher is better, −1 if lower is

    @abstractmethod
    def is_defined(self, y: Array, weight: Float64) -> bool:
        """Whether the weights sum to something positive wherever they must."""

    @abstractmethod
    def estimate(
        self, y: Array, scores: Float64, weight: Float64, cluster: Int64 | None = None
    ) -> Estimate:
        """The value and its standard error, or NaN where it is not defined."""

    @abstractmethod
    def event_terms(
        self, y: Array, scores: Float64, weight: Float64, cluster: Int64 | None = None
    ) -> tuple[float, Float64]:
        """The value, and how far each event moves it. The terms' squares sum to its variance."""

    @abstractmethod
    def chance(self, y: Array, weight: Float64) -> float:
        """The value for a method that has learned nothing."""

    @abstractmethod
    def shortfall(self, value: float) -> float:
        """How far a value is from perfect, on a scale on which ratios make sense."""

    def residuals(self, y: Array, scores: Float64) -> Float64:
        """For a regression: how far off each estimate is."""
        return scores.reshape(len(y), -1)[:, 0] - y

    def gain(self, value: float, over: float) -> float:
        """How much better one value is than another."""
        return (value - over) * self.direction

    def as_loss(self, value: float) -> float:
        """The value with its sign turned so that lower is better. NaN is worst."""
        return np.inf if np.isnan(value) else -self.direction * value


@dataclass(frozen=True)
class Auc(Metric):
    """With several classes, the mean of each one's AUC against the rest."""

    name = "AUC"
    direction = 1
    n_classes: int = 2
    equal_totals: bool = True  # whether the classes among the rest count equally

    def is_defined(self, y: Array, weight: Float64) -> bool:
        return has_all_classes(y, weight, self.n_classes)

    def estimate(
        self, y: Array, scores: Float64, weight: Float64, cluster: Int64 | None = None
    ) -> Estimate:
        if not self.is_defined(y, weight):
            return Estimate(np.nan, np.nan)
        each = [
            roc_auc(*events, event_id=cluster)
            for events in self._against_the_rest(y, scores, weight)
        ]
        # The mean of the errors bounds the error of the mean, whatever their correlation.
        value, error = (float(np.mean(column)) for column in zip(*each, strict=True))
        return Estimate(value, error)

    def event_terms(
        self, y: Array, scores: Float64, weight: Float64, cluster: Int64 | None = None
    ) -> tuple[float, Float64]:
        problems = self._against_the_rest(y, scores, weight)
        auc, terms = 0.0, np.zeros(len(y))
        for class_auc, class_terms in map(auc_terms, problems):
            auc, terms = auc + class_auc / len(problems), terms + class_terms / len(problems)
        return auc, per_event(terms, cluster)

    def chance(self, y: Array, weight: Float64) -> float:
        return 0.5

    def shortfall(self, value: float) -> float:
        return 1 - value

    def _against_the_rest(self, y: Array, scores: Float64, weight: Float64) -> list[Scored]:
        scores = scores.reshape(len(y), -1)
        if self.n_classes == 2:
            return [Scored(y == 1, scores[:, 0], weight)]
        weight = balanced(y, weight) if self.equal_totals else weight
        return [Scored(y == k, scores[:, k], weight) for k in range(self.n_classes)]


@dataclass(frozen=True)
class Rmse(Metric):
    """The root of the weighted mean square error."""

    name = "RMSE"
    direction = -1

    def is_defined(self, y: Array, weight: Float64) -> bool:
        return bool(weight.sum() > 0)

    def estimate(
        self, y: Array, scores: Float64, weight: Float64, cluster: Int64 | None = None
    ) -> Estimate:
        square = mean_with_error(self._square_errors(y, scores), weight, cluster)
        root = float(np.sqrt(max(square.value, 0.0)))
        return Estimate(root, square.error / (2 * root) if root else 0.0)

    def event_terms(
        self, y: Array, scores: Float64, weight: Float64, cluster: Int64 | None = None
    ) -> tuple[float, Float64]:
        share, square = weight / weight.sum(), self._square_errors(y, scores)
        rmse = float(np.sqrt(max((share * square).sum(), 0.0)))
        return rmse, per_event(share * (square - rmse**2) / (2 * rmse or 1.0), cluster)

    def chance(self, y: Array, weight: Float64) -> float:
        mean = np.average(y, weights=weight)
        return np.average((y - mean) ** 2, weights=weight) ** 0.5

    def shortfall(self, value: float) -> float:
        return value**2

    def _square_errors(self, y: Array, scores: Float64) -> Float64:
        return self.residuals(y, scores) ** 2


def metric_for(n_classes: int, equal_totals: bool = True) -> Metric:
    """The AUC where there are classes, and otherwise the RMSE."""
    return Auc(n_classes, equal_totals) if n_classes else Rmse()


def balanced(y: Array, weight: Float64) -> Float64:
    """Weights with which every class sums to 1."""
    return weight / np.bincount(y, weight)[y]


def has_all_classes(y: Array, weight: Float64, n_classes: int) -> bool:
    return bool((np.bincount(y, weight, n_classes) > 0).all())
