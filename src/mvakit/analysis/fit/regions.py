"""Which events enter the fit, in which category, and with which value."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.fit.names import Process, find_processes
from mvakit.analysis.fit.settings import FitSettings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Bool, Float64, Int64
from mvakit.expressions import Table, parse, quote


class ScoredEvents(NamedTuple):
    events: Dataset
    scores: Callable[[str], Float64]  # from the name of a method


class Placement(NamedTuple):
    category: Int64  # −1 for an event that is left out
    value: Float64


@dataclass(frozen=True)
class Search:
    """One signal against its backgrounds: a whole analysis, or one point of its parameters."""

    run: TrainedAnalysis
    settings: FitSettings
    cut: CutSettings
    is_fitted: bool  # whether the analysis asks for a fit, and not only for its histograms
    signal: int  # the class
    thresholds: dict[str, float]  # for each method whose cut precedes the fit

    @cached_property
    def processes(self) -> list[Process]:
        return find_processes(self.run.events)

    @cached_property
    def is_signal(self) -> Bool:
        """One value for each process."""
        return np.array([process.label == self.signal for process in self.processes])

    @property
    def categories(self) -> list[str | None]:
        given = self.settings.categories
        return list(self.run.events.classes if given == "argmax" else given or [None])

    @property
    def nominal(self) -> ScoredEvents:
        return ScoredEvents(self.run.events, lambda method: self.run.methods[method].scores)

    def target_class(self, category: int) -> int:
        """The class that a category is meant to hold."""
        return category if self.settings.categories == "argmax" else self.signal

    def variable(self, method: str, category: int) -> str:
        columns = self.run.task.score_columns(method, self.run.events)
        score = columns[self.target_class(category) if len(columns) > 1 else 0]
        return self.settings.variable or score

    def score(self, method: str, scored: ScoredEvents, label: int) -> Float64:
        scores = scored.scores(method)
        return scores if scores.ndim == 1 else scores[:, label]

    def place(self, method: str, scored: ScoredEvents) -> Placement:
        """An event that several categories would take goes to the first."""
        fit, value = self.settings, self.score(method, scored, self.signal)
        kept = np.ones(len(value), bool)
        if method in self.thresholds:
            kept &= value >= self.thresholds[method]
        if fit.selection:
            kept &= self.passes(fit.selection, scored)
        category = np.zeros(len(value), np.int64)
        if fit.categories == "argmax":
            category, value = scored.scores(method).argmax(1), scored.scores(method).max(1)
        elif fit.categories:
            inside = [self.passes(text, scored) for text in fit.categories.values()]
            category = np.select(inside, range(len(inside)), -1)
        if fit.variable:
            value = self.evaluate(fit.variable, scored)
        return Placement(np.where(kept & ~np.isnan(value), category, -1), value)

    def candidates(self, category: int) -> Bool:
        """The nominal events that a category could hold, if their scores were different."""
        fit, rows = self.settings, np.ones(len(self.run.events), bool)
        own = list(fit.categories.values())[category] if isinstance(fit.categories, dict) else None
        for text in (fit.selection, own):
            if text and not fit.scores_in(text):
                rows &= self.passes(text, self.nominal)
        return rows

    def passes(self, expression: str, scored: ScoredEvents) -> Bool:
        return np.nan_to_num(self.evaluate(expression, scored)) != 0

    def evaluate(self, expression: str, scored: ScoredEvents) -> Float64:
        events, formula = scored.events, parse(expression)
        if not (scores := self.settings.scores_in(expression)):
            return events.spectators[expression]
        columns = {n: events.spectators[quote(n)] for n in formula.columns if n not in scores}
        for method in self.run.methods:
            for label, name in enumerate(self.run.task.score_columns(method, events)):
                if name in scores:
                    columns[name] = self.score(method, scored, label)
        return formula.numbers(Table.of(columns, "The fit")).astype(np.float64)


def follows_cut(fit: FitSettings) -> bool:
    """Whether the chosen cut precedes the fit: for a spectator, unless a score is used already."""
    if not fit.variable or fit.categories == "argmax":
        return False
    return not any(fit.scores_in(text) for text in [fit.variable, *fit.regions])
