"""Which events enter the fit, in which category, and with which value."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.data.columns import stored
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.processes import Processes
from mvakit.analysis.fit.names import NO_METHOD, process_names
from mvakit.analysis.fit.settings import FitSettings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Bool, Float64, Int64
from mvakit.expressions import Table, parse, quote
from mvakit.expressions.table import Unmarked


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
    processes: Processes
    thresholds: dict[str, float]  # for each method whose cut precedes the fit
    is_control: bool = False  # whether `run` has the events of the control regions

    @property
    def parts(self) -> list["Search"]:
        """Itself, and the same for the control regions."""
        return [self, self._control] if self._control else [self]

    @cached_property
    def _control(self) -> "Search | None":
        apart = self.run.apart
        return replace(self, run=apart, thresholds={}, is_control=True) if apart else None

    @property
    def methods(self) -> list[str]:
        return list(self.run.methods) or [NO_METHOD]

    @cached_property
    def names(self) -> list[str]:
        """Of the processes."""
        return process_names(self.processes.names)

    @cached_property
    def is_signal(self) -> Bool:
        """One value for each process."""
        return self.processes.labels == self.signal

    @property
    def categories(self) -> list[str | None]:
        given = self.settings.categories
        return list(self.run.events.classes if given == "argmax" else given or [None])

    @property
    def own_categories(self) -> list[int]:
        """The control regions, or else the others."""
        control = [name for name, keys in self.settings.named.items() if keys.control]
        return [k for k, name in enumerate(self.categories) if (name in control) == self.is_control]

    @property
    def nominal(self) -> ScoredEvents:
        return ScoredEvents(self.run.events, lambda method: self.run.methods[method].scores)

    def varied(self, name: str) -> ScoredEvents:
        events = self.run.variations[name]
        return ScoredEvents(events, cache(partial(self.run.scores_on, events=events)))

    def target_class(self, category: int) -> int:
        """The class that a category is meant to hold."""
        return category if self.settings.categories == "argmax" else self.signal

    def expression(self, category: int) -> str | None:
        """What is fitted in a category, unless that is the score."""
        return self.settings.variable_of(self.categories[category])

    def variable(self, method: str, category: int) -> str:
        columns = self.run.task.score_columns(method, self.run.events)
        score = columns[self.target_class(category) if len(columns) > 1 else 0]
        return self.expression(category) or score

    def score(self, method: str, scored: ScoredEvents, label: int) -> Float64:
        if not self.run.methods:
            return np.zeros(len(scored.events))
        scores = scored.scores(method)
        return scores if scores.ndim == 1 else scores[:, label]

    def place(self, method: str, scored: ScoredEvents) -> Placement:
        """An event that several categories would take goes to the first."""
        fit, score = self.settings, cache(lambda: self.score(method, scored, self.signal))
        category, own = np.zeros(len(scored.events), np.int64), self.own_categories
        if fit.categories == "argmax":
            scores = scored.scores(method)
            category, score = scores.argmax(axis=1), cache(lambda: scores.max(axis=1))
        elif fit.named:
            selections = [keys.selection for keys in fit.named.values()]
            category = np.select([self.passes(selections[k], scored) for k in own], own, -1)
        if self.is_control:  # where `blind` covers a part of it, no recorded event is read
            category[scored.events.blinded] = -1
        elif fit.selection:
            category[~self.passes(fit.selection, scored)] = -1
        value = None
        for text in dict.fromkeys(map(self.expression, own)):
            rows = np.any([category == k for k in own if self.expression(k) == text], axis=0)
            values = self.evaluate(text, scored) if text else score()
            value = values if value is None else np.where(rows, values, value)
            if text and method in self.thresholds:
                category[rows & ~(score() >= self.thresholds[method])] = -1
        assert value is not None
        category[np.isnan(value)] = -1
        return Placement(category, value)

    def candidates(self, category: int) -> Bool:
        """The nominal events that a category could hold, if their scores were different."""
        fit, rows = self.settings, np.ones(len(self.run.events), bool)
        own = fit.named.get(self.categories[category] or "")
        for text in (None if self.is_control else fit.selection, own and own.selection):
            if text and not fit.scores_in(text):
                rows &= self.passes(text, self.nominal)
        return rows

    def passes(self, expression: str, scored: ScoredEvents) -> Bool:
        """As any selection does, it sees a mark as the number that it is."""
        if self.settings.scores_in(expression):
            return parse(expression).passes(self._table(expression, scored))
        return np.nan_to_num(self._stored(expression, scored.events)) != 0

    def evaluate(self, expression: str, scored: ScoredEvents) -> Float64:
        """As for any spectator, the value is missing where a mark enters it."""
        if not self.settings.scores_in(expression):
            return scored.events.spectators[expression]
        formula = parse(expression).with_marks(self.settings.marks).as_feature
        return formula.numbers(self._table(expression, scored)).astype(np.float64)

    def _stored(self, expression: str, events: Dataset) -> Float64:
        if self.settings.marks:
            return events.columns[stored(expression)]
        return events.spectators[expression]

    def _table(self, expression: str, scored: ScoredEvents) -> Table:
        """The columns and the scores that an expression uses."""
        events, scores = scored.events, self.settings.scores_in(expression)
        marks, columns, unmarked = self.settings.marks, {}, {}
        for name in (name for name in parse(expression).columns if name not in scores):
            columns[name] = self._stored(quote(name), events)
            unmarked[name] = Unmarked(marks, events.spectators[quote(name)])
        for method in self.run.methods:
            for label, name in enumerate(self.run.task.score_columns(method, events)):
                if name in scores:
                    columns[name] = self.score(method, scored, label)
                    unmarked[name] = Unmarked(marks, None)
        return Table.of(columns, "The fit").with_columns({}, unmarked)


def follows_cut(fit: FitSettings) -> bool:
    """Whether the chosen cut precedes the fit: of a spectator, unless a score is used already."""
    own = [keys.variable for keys in fit.named.values() if not keys.control]
    if not (fit.variable or any(own)) or fit.categories == "argmax":
        return False
    return not any(fit.scores_in(text) for text in [*fit.variables, *fit.regions])
