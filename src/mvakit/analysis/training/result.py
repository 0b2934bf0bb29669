"""What training produces for each method."""

from dataclasses import dataclass

import numpy as np

from mvakit.analysis.data.columns import POINT, TIME, frozen_scores
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.groups import grouped_scores
from mvakit.analysis.training.recipes import Recipe
from mvakit.arrays import Float64
from mvakit.model.model import Model, ScoreKind
from mvakit.records.method import MethodRecord
from mvakit.runtime import memory
from mvakit.runtime.steps import Steps
from mvakit.stats.events import select

_SCORED_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class FrozenScores:
    """Where the events hold the scores of a frozen model."""

    name: str
    outputs: tuple[int, ...]  # of the model, in the order of the analysis's classes

    def of(self, events: Dataset) -> Float64:
        if not len(events):
            scores = np.empty((0, len(self.outputs)))
        elif (scores := events.columns[frozen_scores(self.name)]).ndim == 3:
            scores = scores[np.arange(len(events)), events.columns[POINT]][:, self.outputs]
        else:
            scores = scores[:, self.outputs]
        return scores[:, 0] if len(self.outputs) == 1 else scores


@dataclass(frozen=True)
class MethodResult:
    """Scores are one value an event, or events by classes where there are more than two."""

    model: Model
    features: tuple[str, ...]  # those that it learned from
    recipe: Recipe | None  # None for a blend or a frozen model
    training: MethodRecord  # what results.json says of its training
    all_scores: Float64  # of all simulated events: out of fold, or NaN where `split` trained on it
    scores: Float64  # of the test events
    recorded_scores: Float64 | None
    scoring_microseconds: float  # for one event
    interval: Float64 | None = None  # the test events by lower and upper bound, for the checks
    frozen: FrozenScores | None = None  # if so, `model` cannot score the features of a `Dataset`

    def scores_on(self, events: Dataset, steps: Steps | None = None) -> Float64:
        return self.frozen.of(events) if self.frozen else scores_of(self.model, events, steps)

    @property
    def score_kind(self) -> ScoreKind:
        return self.model.score_kind

    @property
    def deployable(self) -> bool:
        """False for another library's estimator, which has no model file."""
        return self.recipe is None or self.recipe.deployable

    def decorrelated_in(self, label: int) -> list[str]:
        """The variables in which the signal (1) or the background (0) was made flat."""
        keys = self.recipe and self.recipe.decorrelate
        return keys.by_class.get(label, []) if keys else []


def scores_of(model: Model, events: Dataset, steps: Steps | None = None) -> Float64:
    """Each event's score from the model of its fold, with the same bits as `apply` gives.

    With `steps` they are kept for `--resume`, unless the events are recorded ones.
    """
    if (rows := events.grouped_rows) is not None:
        return grouped_scores(rows, scores_of(model, rows, steps))[events.event_number]
    steps = steps if steps and not events.is_recorded else Steps()
    picking = events.fold if TIME in events.columns else events.event_id
    ids = picking if len(model.predictors) > 1 else None
    x = events.matrix(model.inputs.features)
    key = steps.key("scores", model.predictors, x, ids)
    if (scores := steps.load(key)) is None:
        scores = memory.empty_like(x, (len(x), model.n_outputs), np.float64)
        for start in range(0, len(x), _SCORED_AT_ONCE):
            some = slice(start, start + _SCORED_AT_ONCE)
            scores[some] = model.score_matrix(x[some], select(ids, some))
        steps.save(key, scores)
    return scores[:, 0] if model.n_outputs == 1 else scores
