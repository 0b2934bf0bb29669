"""The steps of a chain. Each reads some columns of a chunk of events, and makes new ones."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from mvakit.apply.counts import ScoringCounts, count_rows
from mvakit.arrays import Array, Bool, Float32, Float64
from mvakit.expressions import ColumnValues, Table, parse
from mvakit.model.contents import StoredCuts
from mvakit.model.model import Model
from mvakit.model.objects import flattened
from mvakit.model.selection import Selected

# How a row gets its fold: by the model's own rule, by a hash of the features, or not at all.
FoldChoice = Literal["rule", "hash", "average"]
# Before a name: the column as the file has it, where `--define` has replaced that.
NOMINAL = "nominal$"


@dataclass(frozen=True)
class EventScores:
    """The combined scores of all the events of one file."""

    ids: Array  # sorted
    scores: Float64  # (n_events, n_outputs)


@dataclass
class Chunk:
    """What the steps share while they work on one chunk."""

    counts: ScoringCounts
    event_scores: dict["Step", EventScores] = field(default_factory=dict)
    selected: Selected | None = None

    def events(self, table: Table, subject: str) -> tuple[Table, Bool | None]:
        """The selected events, and their flags if there is a selection."""
        if self.selected is None:
            return table, None
        passes = self.selected.events(subject)
        return table.take(passes), passes


@dataclass(frozen=True, eq=False)
class Step:
    outputs: tuple[str, ...]

    @property
    def reads(self) -> list[str]:
        raise NotImplementedError

    def run(self, table: Table, chunk: Chunk) -> list[ColumnValues]:
        """The values of `outputs`, for all the events of `table`."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Select(Step):
    text: str

    @property
    def reads(self) -> list[str]:
        return list(parse(self.text).columns)

    def run(self, table: Table, chunk: Chunk) -> list[ColumnValues]:
        chunk.selected = Selected.by(parse(self.text), table)
        chunk.counts.selected = int(chunk.selected.passes.sum())
        chunk.counts.selected_objects = chunk.selected.lengths is not None
        return []


@dataclass(frozen=True, eq=False)
class Compute(Step):
    text: str

    @property
    def reads(self) -> list[str]:
        return list(parse(self.text).columns)

    def run(self, table: Table, chunk: Chunk) -> list[ColumnValues]:
        # Events that fail the selection are evaluated too, for the lengths of their lists.
        expression, uncounted = parse(self.text), table.uncounted()
        values = expression.values(uncounted)
        if uncounted.invalid and chunk.selected and chunk.selected.lengths is None:
            expression.values(table.take(chunk.selected.passes))  # counts only these
        else:
            table.invalid.update(uncounted.invalid)
        return [values]


@dataclass(frozen=True, eq=False)
class Score(Step):
    name: str
    model: Model
    folds: FoldChoice = "rule"

    @property
    def reads(self) -> list[str]:
        return [*self.model.inputs.columns, *self.id_columns]

    @property
    def id_columns(self) -> list[str]:
        by_id = len(self.model.predictors) > 1 and self.model.fold_rule.source == "expression"
        return self.model.id_columns if by_id and self.folds == "rule" else []

    @property
    def hashes_features(self) -> bool:
        by_hash = len(self.model.predictors) > 1 and self.model.fold_rule.source == "hash"
        return by_hash and self.folds == "rule"

    def _nominal(self, x: Float32, events: Table) -> Float32:
        names = [name for name in self.model.inputs.columns if NOMINAL + name in events]
        if not (names and self.hashes_features):
            return x
        nominal = events.uncounted().with_columns({n: events.column(NOMINAL + n) for n in names})
        return self.model.inputs.evaluate(nominal)

    def run(self, table: Table, chunk: Chunk) -> list[ColumnValues]:
        inputs = self.model.inputs
        if not inputs.rows:
            events, passes = chunk.events(table, repr(self.name))
            return list(spread(self._score(inputs.evaluate(events), events, chunk), passes).T)
        import awkward as ak

        objects, lengths = inputs.objects(inputs.define(table), inputs.features)
        rows, passes = np.arange(len(table)).repeat(lengths), None
        if chunk.selected:
            passes = chunk.selected.objects(lengths, f"the objects that {self.name!r} scores")
            objects, rows = objects.take(passes), rows[passes]
        scores = spread(self._score(inputs.matrix(objects), table.take(rows), chunk), passes)
        return [ak.unflatten(np.ascontiguousarray(column), lengths) for column in scores.T]

    def _score(self, x: Float32, events: Table, chunk: Chunk) -> Float64:
        """Score the rows of `x`. `events` has the event of each."""
        model = self.model
        if not len(x):
            return np.empty((0, model.n_outputs))
        if self.folds == "average":
            scores, ids = model.mean_of_folds(x), None
        else:
            ids = model.row_ids(self._nominal(x, events), events, self.folds == "hash")
            scores = model.score_matrix(x, ids)
        model.rescore_long_lists(events, scores, ids)
        chunk.counts.models[self.name] = count_rows(model, x, scores)
        return scores


@dataclass(frozen=True, eq=False)
class PassCuts(Step):
    """Whether a score passes the cut that the model has stored for the row's bin."""

    score: str  # a column
    model: Model
    cuts: StoredCuts

    @property
    def reads(self) -> list[str]:
        return [self.score, *self.model.inputs.columns_for(self._texts)]

    @property
    def _texts(self) -> list[str]:
        inputs = self.model.inputs
        return [self.cuts.expression, *(inputs.features if inputs.rows else ())]

    def run(self, table: Table, chunk: Chunk) -> list[ColumnValues]:
        inputs, scores = self.model.inputs, table.column(self.score)
        defined, binned = inputs.define(table, self._texts), inputs.row_expression(self._texts[0])
        binned = binned.as_feature
        if not inputs.rows:
            return [passes_cuts(self.cuts, scores, binned.numbers(defined))]
        import awkward as ak

        objects, lengths = inputs.objects(defined, self._texts)
        flat = ak.to_numpy(flattened(scores, lengths))
        return [ak.unflatten(passes_cuts(self.cuts, flat, binned.numbers(objects)), lengths)]


def scores_objects(step: Step) -> bool:
    return isinstance(step, Score) and bool(step.model.inputs.rows)


def passes_cuts(cuts: StoredCuts, scores: Float64, values: Array) -> Bool:
    edges, thresholds = cuts.edges, np.array(cuts.thresholds, float)
    bins = np.searchsorted(edges[1:-1], values, side="right")
    return (values >= edges[0]) & (values <= edges[-1]) & (scores >= thresholds[bins])


def spread(scores: Float64, passes: Bool | None) -> Float64:
    """From the rows that pass to all rows, with NaN for the others."""
    if passes is None:
        return scores
    whole = np.full((len(passes), scores.shape[1]), np.nan)
    whole[passes] = scores
    return whole
