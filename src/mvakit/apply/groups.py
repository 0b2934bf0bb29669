"""Combine the scores of the rows that belong to one event, such as the images of an array."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mvakit.apply.steps import Chunk, EventScores, Score, Step, passes_cuts, spread
from mvakit.arrays import Array, Float64, Int64
from mvakit.errors import Error
from mvakit.expressions import ColumnValues, Table
from mvakit.model.contents import StoredCuts
from mvakit.model.grouping import event_scores, leading_rows, mean_values


class WeightedRows(NamedTuple):
    ids: Array
    weights: Float64
    scores: Float64  # (n_rows, n_outputs)


@dataclass(frozen=True, eq=False)
class CombineRows(Step):
    """An event's rows may lie anywhere in its file, so a first pass must `collect` them all."""

    rows: Score
    columns: tuple[str, ...]  # those of its outputs that are combined

    @property
    def reads(self) -> list[str]:
        model = self.rows.model
        weight = model.inputs.columns_for(self._weight)
        return [*self.columns, *model.id_columns, *weight]

    @property
    def _weight(self) -> list[str]:
        grouping = self.rows.model.grouping
        return [grouping.weight] if grouping and grouping.weight else []

    def collect(self, table: Table, chunk: Chunk) -> WeightedRows:
        model = self.rows.model
        events, _ = chunk.events(table, repr(self.outputs[0]))
        weights = np.ones(len(events))
        for text in self._weight:
            weights = model.inputs.parse(text).numbers(model.inputs.define(events, [text]))
            if (negative := weights < 0).any():
                raise Error(
                    f"{table.origin}: the weight {text!r} of a row in its event is negative at "
                    f"{events.place(int(negative.argmax()))}. Leave out such rows with --selection."
                )
        return WeightedRows(model.ids_in(events), weights.astype(float), self._values(events))

    def combine(self, parts: list[WeightedRows]) -> EventScores:
        # NumPy would turn a mixture of int64 and uint64 into floats.
        ids = np.concatenate([part.ids.astype(np.uint64) for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        scores = np.concatenate([part.scores for part in parts])
        ids, event = np.unique(ids, return_inverse=True)
        return EventScores(ids, self._means(event, weights, scores))

    def run(self, table: Table, chunk: Chunk) -> list[ColumnValues]:
        return list(self._look_up(table, chunk).T)

    def _values(self, rows: Table) -> Float64:
        return np.column_stack([rows.column(name) for name in self.columns])

    def _means(self, event: Int64, weights: Float64, values: Float64) -> Float64:
        grouping = self.rows.model.grouping
        assert grouping
        return event_scores(event, weights, values, grouping.logarithmic, grouping.combination)

    def _look_up(self, table: Table, chunk: Chunk) -> Float64:
        events, passes = chunk.events(table, repr(self.outputs[0]))
        known = chunk.event_scores[self]
        ids = self.rows.model.ids_in(events).astype(np.uint64)
        return spread(known.scores[np.searchsorted(known.ids, ids)], passes)


@dataclass(frozen=True, eq=False)
class PassEventCuts(CombineRows):
    """The stored cuts on whole events. As in the analysis, an event's bin is that of its mean."""

    cuts: StoredCuts

    @property
    def reads(self) -> list[str]:
        return [*super().reads, *self.rows.model.inputs.columns_for([self.cuts.expression])]

    def run(self, table: Table, chunk: Chunk) -> list[ColumnValues]:
        return [self._look_up(table, chunk)[:, 0] == 1]

    def _values(self, rows: Table) -> Float64:
        inputs, text = self.rows.model.inputs, self.cuts.expression
        binned = inputs.parse(text).as_feature.numbers(inputs.define(rows, [text]))
        return np.column_stack([super()._values(rows), binned])

    def _means(self, event: Int64, weights: Float64, values: Float64) -> Float64:
        scores = super()._means(event, weights, values[:, :1])[:, 0]
        binned = mean_values(event, weights, values[:, 1], leading_rows(event, weights))
        return passes_cuts(self.cuts, scores, binned)[:, None].astype(float)
