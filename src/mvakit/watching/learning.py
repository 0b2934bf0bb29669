"""A Hoeffding tree that goes on learning, as a step of `apply`'s chain."""

import time
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from mvakit.apply.counts import count_rows
from mvakit.apply.loading import load
from mvakit.apply.steps import Chunk
from mvakit.arrays import Float32, Float64, Int32
from mvakit.errors import Error, check_choice, listing
from mvakit.expressions import Table, parse
from mvakit.methods.hoeffding import HoeffdingTreeClassifier
from mvakit.methods.hoeffding.adaptive import STEP_EVENTS
from mvakit.methods.hoeffding.saving import growth_of
from mvakit.model.model import Model
from mvakit.predictors.compose import chain
from mvakit.stats import roc_auc
from mvakit.watching.settings import LearnSettings
from mvakit.watching.steps import ScoreAndShow

_TESTED_EVENTS = 5000
_TIME_BETWEEN_SAVES = 20  # in units of the time that one takes


def choose_learner(settings: LearnSettings, models: dict[str, Model]) -> str:
    if settings.model:
        check_choice("learn.model", settings.model, models)
    names = [n for n, m in models.items() if m.growth and settings.model in (None, n)]
    if len(names) > 1:
        raise Error(f"learn: {listing(names)} could learn. Name one as `model`.")
    if not names:
        raise Error(
            "learn: Only a `hoeffding` model can go on learning, without `calibrate` or "
            "`decorrelate`. Train one that mvakit 0.2 has saved again."
        )
    if models[names[0]].grouping or models[names[0]].inputs.rows:
        raise Error("learn: A model with `group` or `rows` cannot go on learning.")
    return names[0]


class Learner:
    """Its file is written only after a commit, so it has never seen an event still to be scored."""

    def __init__(self, settings: LearnSettings, model: Model, path: Path) -> None:
        self.settings, self.model, self._path = settings, model, path
        self._next_save = 0.0
        self._tested = np.empty((0, 3))  # the class, score and weight of the latest events
        self.restore()

    @property
    def columns(self) -> list[str]:
        texts = filter(None, [self.settings.label, self.settings.weight])
        return [name for text in texts for name in parse(text).columns]

    def restore(self) -> None:
        """Go back to the tree that was last saved."""
        model = load(self._path) if self._path.exists() else self.model
        if not (growth := model.growth) or model.inputs != self.model.inputs:
            raise Error(f"{self._path} is not the model that this watch saved. Move it away.")
        widths = [model.inputs.width, *(step.n_outputs for step in growth.front)]
        if widths != [*(step.n_inputs for step in growth.front), len(growth.edges)]:
            raise Error("The model's record of its tree's growth is damaged. Save it again.")
        self._growth = growth
        self._tree = HoeffdingTreeClassifier._continued(growth, len(model.labels))
        self.n_learned: int = model.provenance.get("events_learned_on", 0)
        self._n_saved = self._n_committed = self.n_learned

    def warm_up(self) -> None:
        """Compile or load the kernels, by teaching a copy of the tree."""
        tree, n_classes = deepcopy(self._tree), len(self.model.labels)
        y = np.arange(n_classes, dtype=np.int32).repeat(STEP_EVENTS)
        x = np.zeros((len(y), len(self._growth.edges)), np.float32)
        tree.probabilities(x)
        tree.update(x, y, np.ones(len(y)))

    def roll_back(self) -> None:
        if self.n_learned != self._n_committed:
            self.restore()

    def committed(self) -> None:
        self._n_committed = self.n_learned
        if time.monotonic() >= self._next_save:
            self.save()

    def save(self) -> None:
        if self.n_learned in (self._n_saved, 0) or self.n_learned != self._n_committed:
            return
        start, tree, front = time.monotonic(), self._tree.settled(), self._growth.front
        replace(
            self.model,
            predictors=(chain(*front, tree.to_predictor(self.model.labels)),),
            growth=replace(growth_of(tree, self._growth.options), front=front),
            provenance=self.model.provenance | {"events_learned_on": self.n_learned},
        ).save(self._path, force=True)
        self._n_saved = self.n_learned
        self._next_save = start + _TIME_BETWEEN_SAVES * (time.monotonic() - start)

    def recent_auc(self) -> float | None:
        """Of the last class against the others, on events scored before they were learned."""
        is_last, scores, weights = self._tested.T
        try:
            return float(roc_auc(is_last == 1, scores, weights).value)
        except Error:
            return None

    def score_and_learn(self, x: Float32, events: Table) -> Float64:
        y, w = self._classes(events), np.ones(len(x))
        if self.settings.weight:
            w = parse(self.settings.weight).numbers(events).astype(np.float64)
        for step in self._growth.front:
            x = step.score(x)
        x, scores = np.ascontiguousarray(x, np.float32), np.empty((len(x), len(self.model.labels)))
        taught = np.flatnonzero((y >= 0) & np.isfinite(w) & (w != 0))
        for k, (start, stop) in enumerate(pairwise([0, *taught[STEP_EVENTS::STEP_EVENTS], len(x)])):
            scores[start:stop] = self._tree.probabilities(x[start:stop])
            if len(rows := taught[k * STEP_EVENTS : (k + 1) * STEP_EVENTS]):
                self.n_learned += len(rows)
                self._tree.update(x[rows], y[rows], w[rows])
        tested = np.column_stack([y == scores.shape[1] - 1, scores[:, -1], w])[taught]
        self._tested = np.vstack([self._tested, tested])[-_TESTED_EVENTS:]
        return scores[:, -self.model.n_outputs :]

    def _classes(self, events: Table) -> Int32:
        """The index of each event's class, or -1 if it has none."""
        labels = self.model.labels
        known = {_spelling(label): k for k, label in enumerate(labels)}
        if len(labels) == 2 and not known.keys() & {"0", "1"}:  # a condition says which is signal
            known |= {"0": 0, "1": 1}
        known |= {label: k for k, label in enumerate(labels)} | {"": -1}
        found, index = np.unique(parse(self.settings.label).labels(events), return_inverse=True)
        classes = [known.get(label, known.get(_spelling(label))) for label in found.tolist()]
        if None in classes:
            raise Error(
                f"{events.origin}: learn.label is {str(found[classes.index(None)])!r}, but the "
                f"model's classes are {listing(labels)}."
            )
        return np.array(classes, np.int32)[index]


def _spelling(label: str) -> str:
    plain = label.strip().casefold().removesuffix(".0")
    return {"true": "1", "false": "0"}.get(plain, plain)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoreAndLearn(ScoreAndShow):
    """It must get the chunks one at a time, in order."""

    learner: Learner

    @property
    def reads(self) -> list[str]:
        return [*self.model.inputs.columns, *self.learner.columns]

    def _score(self, x: Float32, events: Table, chunk: Chunk) -> Float64:
        if not len(x):
            return np.empty((0, self.model.n_outputs))
        scores = self.learner.score_and_learn(x, events)
        chunk.counts.models[self.name] = count_rows(self.model, x, scores)
        return scores
