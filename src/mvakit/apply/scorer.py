"""Run a chain on the events of one file."""

from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from mvakit.apply.chain import Chain, check_unique, kept_columns
from mvakit.apply.counters import count_resized, list_origins, shared_counters
from mvakit.apply.counts import ScoringCounts
from mvakit.apply.drawing import Draw
from mvakit.apply.groups import CombineRows, PassEventCuts, WeightedRows
from mvakit.apply.ids import check_telescopes, shifted_columns, telescope_column
from mvakit.apply.ordered_map import map_in_order
from mvakit.apply.steps import (
    NOMINAL,
    Chunk,
    EventScores,
    PassCuts,
    Score,
    Select,
    Step,
    scores_objects,
)
from mvakit.arrays import Array
from mvakit.errors import Error, listing
from mvakit.events import Column, Source
from mvakit.events.units import conversion
from mvakit.expressions import ColumnValues, Table, parse, quote, vary

ScoredChunk = tuple[dict[str, ColumnValues], ScoringCounts]


class FileScorer:
    """A chain fitted to the columns of a file. It is an error if one that is needed is absent.

    The columns in `copied` reach the output anyway, so there is no need to keep them.
    `number` is the file's place among the inputs.
    """

    def __init__(
        self, chain: Chain, source: Source, copied: Container[str] = (), number: int = 0
    ) -> None:
        self.chain, self.source = chain, source
        self._definitions = chain.options.definitions
        self.chain = chain = chain.for_file(self._exists, number)
        self.schedule, self.notes = chain.schedule(self._exists)
        self.keep = kept_columns(chain.options.keep, source, self._definitions, self._exists)
        self.keep = [name for name in self.keep if name not in copied or name in self._definitions]
        self._made = {
            n: step for step in chain.steps if step in self.schedule for n in step.outputs
        }
        self.names = [*self.keep, *self._made]
        check_unique(self.names)
        self._shifted = shifted_columns(self.schedule, self._definitions, source)
        self._check_columns()
        self._list_origins: dict[str, str] = {}
        if chain.format == "root":
            self._list_origins = list_origins(
                self.schedule, self.keep, source.schema, self._source_columns
            )
        # For a ROOT output. A list whose lengths turn out to differ from its origin's loses it.
        self.counters = shared_counters(
            self._list_origins, source.schema, chain.options.keep, self.names
        )
        self._event_scores: dict[Step, EventScores] = {}
        stored = {name: source.column(name) for name in self.keep if name not in self._definitions}
        self.units = {name: column.unit for name, column in stored.items() if column}

    @property
    def required_columns(self) -> list[str]:
        needed = self._source_columns([*self._inputs_of(self.schedule), *self.keep])
        return list(dict.fromkeys(needed + self._shifted))

    def score_all(self, sink: Callable[[ScoredChunk], None]) -> None:
        """Give each scored chunk to `sink`, in order. A file without events gives an empty one."""
        n_events = 0

        def counted(scored: ScoredChunk) -> None:
            nonlocal n_events
            n_events += scored[1].events
            sink(scored)

        self._combine_events()
        map_in_order(self.score, self.source.chunks(self.required_columns), counted)
        if not n_events:
            sink((self.empty_columns(), ScoringCounts()))

    def _combine_events(self) -> None:
        """Read the file for the scores of whole events. This must come before `score`."""
        waiting = [step for step in self.schedule if isinstance(step, CombineRows)]
        while waiting:  # more than once only if one model takes the event score of another
            ready = [step for step in waiting if not self._needed_by([step]) & set(waiting)]
            self._collect(ready)
            waiting = [step for step in waiting if step not in ready]

    def score(self, table: Table) -> ScoredChunk:
        """The output's columns and the counts for these events."""
        chunk = Chunk(ScoringCounts(len(table)), self._event_scores)
        defined = self._define(table)
        made = self._run(self.schedule, defined, chunk)
        columns = {name: defined.column(name) for name in self.keep}
        for name, step in self._made.items():
            flags = isinstance(step, PassCuts | PassEventCuts)
            columns[name] = (
                chunk.selected.blank(made[name], flags) if chunk.selected else made[name]
            )
        chunk.counts.invalid = dict(table.invalid)
        for name in self.counters:
            if n_resized := count_resized(columns[name], table.column(self._list_origins[name])):
                chunk.counts.resized[name] = n_resized
        return columns, chunk.counts

    def empty_columns(self) -> dict[str, ColumnValues]:
        """The output's columns for a file without events, with their types as far as known."""
        empty = {name: empty_column(self.source.column(name)) for name in self.required_columns}
        self._event_scores |= {
            step: EventScores(np.empty(0, np.uint64), np.empty((0, len(step.outputs))))
            for step in self.schedule
        }
        with suppress(Error):
            return self.score(Table(empty, np.arange(0), self.source.name))[0]
        return {name: empty.get(name, np.empty(0)) for name in self.names}

    def _collect(self, steps: list[CombineRows]) -> None:
        needed = self._needed_by(steps)
        before = [step for step in self.schedule if step in needed]

        telescope = next(filter(None, (telescope_column(s.rows, self.source) for s in steps)), None)

        def rows_of(table: Table) -> tuple[list[WeightedRows], Array]:
            chunk = Chunk(ScoringCounts(), self._event_scores)
            made = self._run(before, defined := self._define(table), chunk)
            rows = [step.collect(self._view(step, defined, made), chunk) for step in steps]
            selected = chunk.events(table, "The event's score")[0]
            return rows, parse(quote(telescope)).numbers(selected) if telescope else np.empty(0)

        parts: list[tuple[list[WeightedRows], Array]] = []
        columns = self._source_columns(self._inputs_of([*before, *steps]))
        columns += [*self._shifted, *filter(None, [telescope])]
        map_in_order(rows_of, self.source.chunks(columns), parts.append)
        for number, step in enumerate(steps if parts else ()):
            rows = [part[0][number] for part in parts]
            if telescope_column(step.rows, self.source):
                ids = np.concatenate([some.ids.astype(np.uint64) for some in rows])
                check_telescopes(step.rows, ids, np.concatenate([p[1] for p in parts]), self.source)
            self._event_scores[step] = step.combine(rows)

    def _run(self, steps: Iterable[Step], table: Table, chunk: Chunk) -> dict[str, ColumnValues]:
        made: dict[str, ColumnValues] = {}
        for step in steps:
            made |= zip(step.outputs, step.run(self._view(step, table, made), chunk), strict=True)
        return made

    def _view(self, step: Step, table: Table, made: dict[str, ColumnValues]) -> Table:
        return table.with_columns({name: made[name] for name in self.schedule[step]})

    def _define(self, table: Table) -> Table:
        """A definition leaves alone the marks of the models that read it."""
        models = [step.model.inputs for step in self.schedule if isinstance(step, Score)]
        parsed = {}
        for name, text in self._definitions.items():
            marks = (mark for inputs in models if name in inputs.columns for mark in inputs.missing)
            parsed[name] = parse(text).with_marks(tuple(dict.fromkeys(marks)))
        table = table.with_columns({NOMINAL + n: table.column(n) for n in self._shifted})
        return vary(table, {n: e for n, e in parsed.items() if all(c in table for c in e.columns)})

    def _needed_by(self, steps: Iterable[Step]) -> set[Step]:
        """The steps that must run before these, among them a selection that comes earlier."""
        order = list(self.schedule)
        wanted, needed = set(steps), set[Step]()
        for step in reversed(order):
            if isinstance(step, Select) and any(order.index(s) > order.index(step) for s in wanted):
                needed.add(step)
            if step in wanted or step in needed:
                needed.update(self.schedule[step].values())
        return needed

    def _inputs_of(self, steps: Iterable[Step]) -> list[str]:
        """What these steps read from the file, or from `--define`."""
        return [name for step in steps for name in step.reads if name not in self.schedule[step]]

    def _source_columns(self, names: Iterable[str]) -> list[str]:
        """Replace each defined name by the file's columns that its definition reads."""
        sources = (
            parse(self._definitions[n]).columns if n in self._definitions else (n,) for n in names
        )
        return list(dict.fromkeys(column for columns in sources for column in columns))

    def _exists(self, name: str) -> bool:
        """A new column is never mistaken for one of the file that differs in letter case."""
        is_new = any(name in step.outputs for step in self.chain.steps)
        stored_name = self.source.stored_name(name)
        if is_new and stored_name != name and stored_name.casefold() == name.casefold():
            return name in self._definitions
        try:
            self.source.check([] if name in self._definitions else [name])
        except Error:
            return False
        return True

    def _check_columns(self) -> None:
        for step in self.schedule:
            for name in self._inputs_of([step]):
                try:
                    self.source.check(self._source_columns([name]))
                except Error as error:
                    if isinstance(step, Score) and name not in step.model.inputs.columns:
                        raise self._missing_id(step) from None
                    raise type(error)(f"{error}{self._advice(name, step)}") from None
        self.source.check(self._source_columns(self.keep))
        self._check_units()
        lists = [n for n, step in self._made.items() if scores_objects(step)]
        if lists and self.chain.format == "csv":
            raise Error(
                f"{lists[0]!r} is a list in each event, with a score for each object, which CSV "
                "cannot hold. Write ROOT, Parquet, HDF5 or FITS."
            )

    def _check_units(self) -> None:
        """A model keeps the units of its columns in their titles, as in `ENERGY [TeV]`."""
        for step in (step for step in self.schedule if isinstance(step, Score | Draw)):
            for name in set(self._inputs_of([step])) - set(self._definitions):
                title, column = step.model.inputs.titles.get(name, ""), self.source.column(name)
                wanted = title.rpartition(" [")[2].removesuffix("]") if " [" in title else ""
                if name in dict(step.model.inputs.definitions) or not column:
                    continue
                if converted := conversion(name, column.unit, wanted):
                    raise Error(
                        f"{name!r} is in {column.unit} in {self.source.name}, but the model takes "
                        f"it in {wanted}. Pass --define '{name}={converted}'."
                    )

    def _advice(self, name: str, step: Step) -> str:
        if name in self._definitions or self.source.column(name):
            return ""
        if isinstance(step, Score | Draw):
            return (
                f" If it is a parameter or has another name there, pass --define '{name}=...'. "
                "For a sample's friends and named columns, pass --read-as."
            )
        others = [made for made in self._made if made not in step.outputs]
        return " ".join([f" The new columns are {listing(others)}.", *self.notes])

    def _missing_id(self, step: Score) -> Error:
        return Error(
            f"{self.source.name} lacks the id {listing(step.model.fold_rule.id_expressions)}, by "
            "which the model picks each event's fold. Supply it with --define or, if none of these "
            "events was trained on, pass --no-event-id or --average-folds."
        )


def empty_column(column: Column | None) -> Any:
    """An empty array of the column's type, as far as that is known."""
    if column is None:
        return np.empty(0)
    stem = column.type.removeprefix("list of ").partition("[")[0]
    values = np.empty((0, *column.shape), object if stem == "text" else np.sctypeDict.get(stem))
    if column.kind != "list":
        return values
    import awkward as ak

    return ak.unflatten(np.empty(0) if stem == "text" else values, np.empty(0, np.int64))
