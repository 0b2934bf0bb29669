"""The quick learner that decides, on validation events, whether new features help."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Float32, Float64
from mvakit.methods.base import Estimator
from mvakit.methods.construction.columns import computing
from mvakit.methods.construction.fitness import Fitness, binned_fitness, linear_fitness
from mvakit.methods.construction.terms import Term
from mvakit.methods.data import TrainingSet
from mvakit.methods.linear.fisher import FisherDiscriminant
from mvakit.methods.linear.regression import LinearRegression
from mvakit.methods.targets import OneForEachTarget
from mvakit.methods.trees.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from mvakit.stats.weighted import mean_with_error

_SIGNIFICANCE = 2.5  # standard errors
_LEAST_GAIN = 0.01  # of the loss
_LEAST_VARIANCE = 1e-3


class Trial(NamedTuple):
    """The quick learner, trained with these terms beside the columns."""

    terms: tuple[Term, ...]
    x: Float32  # what it was trained on
    residuals: Float64  # of those events, by outputs
    losses: Float64  # of each validation event
    loss: float


class Judge:
    """Learns from `training`, and measures on `validation`. It sees only the given columns."""

    def __init__(
        self, training: TrainingSet, validation: TrainingSet, columns: list[int], linear: bool
    ) -> None:
        self._training, self._validation = training, validation
        self._linear = linear
        self._given = [data.x.take(columns, axis=1) for data in (training, validation)]
        self._computed: dict[str, list[Float32]] = {}
        self._unit = 1.0 if training.classes else training.y.std(axis=0) + 1e-300
        mean = np.average(_truth(training), axis=0, weights=training.w)
        self.guess = self._trial((), self._given[0], mean, mean)  # it has learned nothing

    def trial(self, terms: Sequence[Term]) -> Trial:
        x, unseen = map(np.hstack, zip(self._given, *map(self._values, terms), strict=True))
        learner = quick_learner(self._training, self._linear)
        score = learner._fit(unnamed(self._training, x))._predictor.score
        return self._trial(tuple(terms), x, score(x), score(unseen))

    def fitness(self, trial: Trial, linear: bool, n_events: int | None = None) -> Fitness:
        """The measure of what a column could add to this trial, on its first `n_events`."""
        residuals, w = trial.residuals[:n_events], self._training.w[:n_events]
        if linear:
            return linear_fitness(residuals, w, trial.x[:n_events])
        return binned_fitness(residuals, w, bool(self._training.classes))

    def fitness_beyond(self, trial: Trial) -> Fitness:
        """The score test of a logistic or linear fit, for what a column adds to the trial's.

        Unlike bins, it finds a column that only corrects another, as a pulse's decay time does.
        """
        variance = np.ones(len(trial.x))
        if self._training.classes:
            size = np.abs(trial.residuals)
            variance = np.mean(size * (1 - size), axis=1) + _LEAST_VARIANCE
        residuals = trial.residuals / variance[:, None]
        return linear_fitness(residuals, self._training.w * variance, trial.x)

    def prefers(self, new: Trial, old: Trial) -> bool:
        """Whether it is clearly better. It must also beat guessing, which overtraining may not."""
        for other in (old, self.guess):
            gain, error = mean_with_error(other.losses - new.losses, self._validation.w)
            if not gain > max(_SIGNIFICANCE * error, _LEAST_GAIN * abs(other.loss)):
                return False
        return True

    def is_as_good(self, trial: Trial, other: Trial) -> bool:
        """Whether its loss is at most one standard error above the other's."""
        gap, error = mean_with_error(trial.losses - other.losses, self._validation.w)
        return bool(gap <= error)

    def _values(self, term: Term) -> list[Float32]:
        """As a model would compute them, on the training and on the validation events."""
        if term.text not in self._computed:
            score = computing([term.formula], self._training.x.shape[1]).score
            self._computed[term.text] = [score(self._training.x), score(self._validation.x)]
        return self._computed[term.text]

    def _trial(
        self, terms: tuple[Term, ...], x: Float32, fitted: Float64, predicted: Float64
    ) -> Trial:
        misses = (_truth(self._validation) - predicted) / self._unit
        # The Brier score is bounded, as signed weights need. A few outliers of a target would
        # dominate its squared error, and no gain would be significant.
        losses = np.sum(misses**2 if self._training.classes else np.abs(misses), axis=1)
        loss = float(np.average(losses, weights=self._validation.w))
        return Trial(terms, x, (_truth(self._training) - fitted) / self._unit, losses, loss)


def quick_learner(data: TrainingSet, linear: bool) -> Estimator:
    if linear and data.classes:
        return FisherDiscriminant()
    trees = GradientBoostingClassifier if data.classes else GradientBoostingRegressor
    learner: Estimator = trees(
        n_estimators=70, learning_rate=0.15, max_depth=5, early_stopping=False
    )
    if linear:
        learner = LinearRegression()
    elif data.series:  # deep trees would learn the hard pulses by heart, and leave no residuals
        learner.set_params(n_estimators=40, learning_rate=0.2, max_depth=3)
    return OneForEachTarget(learner) if data.y.ndim > 1 else learner


def unnamed(data: TrainingSet, x: Float32) -> TrainingSet:
    """The same events with other columns."""
    names = tuple(f"x{j}" for j in range(x.shape[1]))
    return replace(data, x=x, features=names, shapes={}, categorical=(), collections={})


def _truth(data: TrainingSet) -> Float64:
    """What perfect scores would be."""
    if data.n_classes > 2:
        return np.eye(data.n_classes)[data.y]
    return data.y.reshape(len(data), -1).astype(float)
