"""The chain of `apply` that a watch runs, and the values that the watch takes from its output."""

import time
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

import numpy as np

from mvakit.apply.chain import Chain, check_unique
from mvakit.apply.counts import ScoringCounts, count_rows
from mvakit.apply.request import ColumnOptions
from mvakit.apply.scorer import FileScorer, ScoredChunk
from mvakit.apply.steps import Score, Step, scores_objects
from mvakit.arrays import Array, Bool, Float64
from mvakit.errors import Error, located
from mvakit.events import Source
from mvakit.expressions import ColumnValues, Table, parse
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.runtime import threads
from mvakit.watching.settings import WatchSettings
from mvakit.watching.steps import ScoreAndShow, matrix_column

if TYPE_CHECKING:
    from mvakit.watching.learning import Learner

_LATEST_TIME = 1e11  # seconds, which is 3,000 years. A larger number is in another unit.


class Scoring:
    """The chain keeps every column that the watch reads, and `written` drops them again.

    For the files of a `reference`, only the monitor's columns are needed.
    """

    def __init__(
        self, settings: WatchSettings, models: dict[str, Model], for_reference: bool = False
    ) -> None:
        self.settings, self.models, self._in_order = settings, models, False
        options = ColumnOptions(
            computed=settings.compute,
            folds="average"
            if settings.average_folds
            else "hash"
            if settings.no_event_id
            else "rule",
        )
        steps = Chain.of(models, options, "parquet").steps
        self._made = [name for step in steps for name in step.outputs]
        check_unique([*self._made, *(["selected"] if settings.selection else [])])
        self.grouped = next((model for model in models.values() if model.grouping), None)
        scoring = [s for s in steps if isinstance(s, Score) and not scores_objects(s)]
        self._shown, self._others = self._monitored_features(scoring)
        self.features = [name for shown in self._shown.values() for name in shown]
        self.features += self._others.features
        self.scores = [n for step in scoring for n in step.outputs if n not in self.features]
        if settings.learn:  # a tree that learns changes its scores without any drift
            self.scores = []
        shown: dict[Step, Step] = {step: ScoreAndShow.of(step) for step in scoring}
        steps = tuple(shown.get(step, step) for step in steps)
        self._needed = [name for name in self._reads(for_reference) if name not in self._made]
        keep, definitions = (*self._needed, *settings.keep), settings.define
        if for_reference:
            keep = tuple(self._needed)
            used = {*keep, *(name for step in steps for name in step.reads)}
            definitions = {name: text for name, text in definitions.items() if name in used}
        self._chain = Chain(steps, replace(options, keep=keep, definitions=definitions), "parquet")

    def let_learn(self, name: str, learner: "Learner") -> None:
        from mvakit.watching.learning import ScoreAndLearn

        steps = tuple(
            ScoreAndLearn(step.outputs, name, step.model, "hash", learner=learner)
            if isinstance(step, Score) and step.name == name
            else step
            for step in self._chain.steps
        )
        self._chain, self._in_order = replace(self._chain, steps=steps), True

    def warm_up(self) -> None:
        """Compile or load the kernels now, so that the first events need not wait for that."""
        for model in self.models.values():
            x = np.zeros((2, model.inputs.width), np.float32)
            ids = model.row_ids(x, None, by_hash=True)
            count_rows(model, x, model.score_matrix(x, ids))

    def run(self, source: Source, sink: Callable[[Table, ScoringCounts], None]) -> None:
        """Give `sink` each chunk that has events, with its scores."""

        def pass_on(scored: ScoredChunk) -> None:
            columns, counts = scored
            if counts.events:
                sink(Table(columns, np.arange(counts.events), source.name), counts)

        source.check(name for name in self._needed if name not in self.settings.define)
        scorer = FileScorer(self._chain, source)
        # Any text at all can be read as a header without events.
        is_bare = source.n_entries == 0 and not source.format
        if is_bare and not all(map(source.column, scorer.required_columns)):
            raise Error(f"{source.name} holds no table of these events.")
        with threads.limit(1) if self._in_order else nullcontext():
            scorer.score_all(pass_on)

    def written(self, table: Table, passes: Bool, times: Float64 | None) -> dict[str, ColumnValues]:
        patterns = self.settings.keep
        columns = {
            name: table.column(name)
            for name in table.names
            if name in self._made or any(name == p or fnmatchcase(name, p) for p in patterns)
            if name not in map(matrix_column, self.models)
        }
        if times is not None:
            columns.setdefault("time", times)
        return columns | ({"selected": passes} if self.settings.selection else {})

    def passes(self, table: Table) -> Bool:
        text = self.settings.selection
        return parse(text).passes(table) if text else np.ones(len(table), bool)

    def times(self, table: Table) -> Float64 | None:
        """In seconds, and NaN where the time is missing or absurd."""
        if not (text := self.settings.time):
            return None
        times = parse(text).numbers(table).astype(np.float64)
        is_absurd = np.abs(times) > _LATEST_TIME
        if is_absurd.mean() > 0.5 or (self.settings.alert and np.isnan(times).all()):
            raise Error(
                f"{table.origin}: the time {text!r} is {times[0]:.3g}, which is no number of "
                "seconds. Convert it, as in `time: nanoseconds / 1e9`."
            )
        times[is_absurd] = np.nan
        return times

    def one_row_an_event(self, table: Table) -> Array | slice:
        """The images of one shower are not independent, so only the first of them counts."""
        if not self.grouped:
            return slice(None)
        return np.sort(np.unique(self.grouped.ids_in(table), return_index=True)[1])

    def blocks(self, table: Table) -> Array | None:
        assert self.settings.monitor
        if not (text := self.settings.monitor.by):
            return None
        values = parse(text).values(table)
        is_plain = type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "iuf"
        return values if is_plain else parse(text).labels(table)

    def monitored(self, table: Table) -> Float64:
        """Events by `features` and `scores`."""
        parts = [table.column(name)[:, list(shown.values())] for name, shown in self._shown.items()]
        if self._others.features:
            parts.append(self._others.evaluate(table))
        parts += [table.column(name)[:, None] for name in self.scores]
        return np.hstack([np.empty((len(table), 0)), *parts])

    def _monitored_features(self, steps: list[Score]) -> tuple[dict[str, dict[str, int]], Inputs]:
        """Their places in each model's matrix, and the features that no model takes."""
        wanted = self.settings.monitor.features if self.settings.monitor else []
        shown, seen = {}, set[str]()
        for step in steps if self.settings.monitor else ():
            inputs = step.model.inputs
            names = [n for n in inputs.features if n not in inputs.shapes and n not in seen]
            places = {name: inputs.spans[name].start for name in names if name in (wanted or names)}
            shown[matrix_column(step.name)] = places
            seen.update(places)
        return shown, Inputs(tuple(dict.fromkeys(name for name in wanted if name not in seen)))

    def _reads(self, for_reference: bool) -> list[str]:
        settings = self.settings
        texts: dict[str, Iterable[str | None]] = {"selection": [settings.selection]}
        if not for_reference:
            texts["time"] = [settings.time]
            if settings.monitor:
                texts["monitor.by"] = [settings.monitor.by]
            if settings.alert:
                texts["alert"] = [settings.alert.on_region, *settings.alert.off_region]
            if settings.learn:
                texts["learn"] = [settings.learn.label, settings.learn.weight]
        names = self._others.columns
        for key, expressions in texts.items():
            with located(key):
                names += [name for text in expressions if text for name in parse(text).columns]
        return list(dict.fromkeys(names + (self.grouped.id_columns if self.grouped else [])))


def latest(times: Float64 | None) -> float:
    """The time of the last of some events, or the clock's where they have none."""
    found = np.nan if times is None else np.fmax.reduce(times)
    return time.time() if np.isnan(found) else float(found)
