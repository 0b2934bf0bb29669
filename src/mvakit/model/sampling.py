"""Drawing events from a generator, and the columns that they are written as."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from mvakit import limits
from mvakit.arrays import Array, Float32, Float64
from mvakit.errors import Error, listing
from mvakit.expressions import Table, is_table, quote
from mvakit.folds import combined_id, feature_hash, fold_of
from mvakit.model.contents import ModelContents
from mvakit.model.inputs import Inputs, event_id_of
from mvakit.predictors.generator import Generator

if TYPE_CHECKING:
    import pandas as pd

# These columns mark a generated event: its region of the training sample, and the effective
# number of training events there.
REGION, REGION_SIZE = "generated_region", "generated_from"


def check_seed(seed: object) -> None:
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
        raise Error(f"The seed must be a whole number from 0 to 2^63 − 1, not {seed!r:.50}.")


@dataclass(frozen=True)
class Sampler:
    model: ModelContents
    generators: tuple[Generator, ...]
    has_blanks: bool = False  # whether some rows get no draw, so that no column can be of integers

    @classmethod
    def of(cls, model: ModelContents) -> "Sampler":
        generators = tuple(part for part in model.predictors if isinstance(part, Generator))
        if len(generators) < len(model.predictors) or model.inputs.shapes:
            raise Error("This model gives scores. Only one of the task generation draws events.")
        return cls(model, generators)

    @property
    def conditions(self) -> Inputs:
        features = self.model.inputs.features
        return self.model.inputs.with_features(tuple(features[j] for j in self.generators[0].given))

    @property
    def drawn_features(self) -> list[str]:
        return [name for name in self.model.inputs.features if name not in self.conditions.features]

    @property
    def names(self) -> list[str]:
        """The columns of the drawn features. One that is an expression is called by its text."""
        names = []
        for feature in self.drawn_features:
            columns = self.model.inputs.parse(feature).columns
            is_column = len(columns) == 1 and feature in (quote(columns[0]), f"`{columns[0]}`")
            names.append(columns[0] if is_column else feature)
        return names

    @property
    def id_columns(self) -> list[str]:
        return self.model.inputs.columns_for(self.model.fold_rule.id_expressions)

    def ids_in(self, table: Table) -> Array:
        """The event ids if the table has them, and otherwise the entry numbers."""
        inputs, texts = self.model.inputs, self.model.fold_rule.id_expressions
        if not texts or not all(name in table for name in self.id_columns):
            return table.entries
        return event_id_of(map(inputs.parse, texts), inputs.define(table, texts))

    def matrix(self, table: Table) -> Float32:
        """The model's inputs, of which only the conditions are filled in."""
        x = np.zeros((len(table), self.model.inputs.width), np.float32)
        if self.conditions.features:
            x[:, self.generators[0].given] = self.conditions.evaluate(table)
        return x

    def outside(self, x: Float32) -> tuple[int, dict[str, int]]:
        """How many rows have a condition outside the training range, in all and by condition."""
        beyond = np.all([generator.outside(x) for generator in self.generators], axis=0)
        counts = zip(self.conditions.features, beyond.sum(axis=0).tolist(), strict=True)
        return int(beyond.any(axis=1).sum()), {name: count for name, count in counts if count}

    def frame(self, events: Any, seed: int) -> "pd.DataFrame":
        """See `Model.sample`."""
        import pandas as pd

        check_seed(seed)
        table = self._table(events)
        x = self.matrix(table)
        n_outside, outside = self.outside(x)
        if n_outside:
            warnings.warn(
                f"{n_outside:,} of the {len(x):,} events have a condition outside the training "
                f"range: {listing(outside)}. They are drawn as at the edge of that range.",
                stacklevel=3,
            )
        ids = self.id_columns if all(name in table for name in self.id_columns) else []
        columns = {name: table.column(name) for name in [*ids, *self.conditions.columns]}
        drawn = self.columns(self.draw(x, self.ids_in(table), seed))
        columns |= dict(zip([*self.names, REGION, REGION_SIZE], drawn, strict=True))
        plain = {n: c if isinstance(c, np.ndarray) else c.to_list() for n, c in columns.items()}
        return pd.DataFrame(plain, events.index if isinstance(events, pd.DataFrame) else None)

    def _table(self, events: Any) -> Table:
        if is_table(events):
            return Table.of(events)
        if given := self.conditions.columns:
            raise Error(f"This generator needs a table of conditions, with {listing(given)}.")
        if not isinstance(events, Integral) or isinstance(events, bool) or int(events) < 0:
            raise Error(f"Give a whole number of events or a table, not {events!r:.50}.")
        limits.DRAWN_VALUES.check(int(events) * self.model.inputs.width, "The sample")
        return Table({}, np.arange(int(events)), "The sample")

    def draw(self, x: Float32, ids: Array, seed: int, stream: int = 0) -> Float64:
        """Each row's features and marks, from the generator that did not learn from its id.

        Another `stream` gives other events, as another seed does.
        """
        # Ids often start anew in each file, which must not repeat the random numbers.
        conditions = feature_hash(x, tuple(self.generators[0].given.tolist()), 0)
        keys = combined_id([ids, conditions, np.full(len(ids), seed), np.full(len(ids), stream)])
        folds, events = fold_of(ids, len(self.generators)), np.empty((len(x), x.shape[1] + 2))
        for fold, generator in enumerate(self.generators):
            if len(rows := np.flatnonzero(folds == fold)):
                drawn = generator.draw(x[rows], keys[rows])
                events[rows] = np.hstack([drawn, generator.regions.score(drawn.astype(np.float32))])
        return events

    def columns(self, events: Float64) -> list[Array]:
        """The columns of `names` and the two marks. A row that is all NaN was not drawn."""
        features = self.model.inputs.features
        drawn = [self._as_given(features.index(name), events) for name in self.drawn_features]
        return [*drawn, np.nan_to_num(events[:, -2]).astype(np.int32), events[:, -1].copy()]

    def _as_given(self, column: int, events: Float64) -> Array:
        """With the text, the type and the mark for missing values that the feature came with."""
        values, inputs = events[:, column], self.model.inputs
        if categories := inputs.categories.get(inputs.features[column]):
            codes = np.nan_to_num(values, nan=len(categories)).astype(np.int64)
            return np.array([*categories, ""], object)[codes]
        marginals = [g.marginals[g.order.tolist().index(column)] for g in self.generators]
        special = np.concatenate([marginal.special for marginal in marginals])
        if marginals[0].missing_as.size:
            mark = marginals[0].missing_as[0]
            values, special = (np.where(np.isnan(a), mark, a) for a in (values, special))
        whole = all(marginal.decimals == 0 for marginal in marginals)
        whole &= bool(np.all((special == np.rint(special)) & (np.abs(special) < 2**62)))
        if whole and not self.has_blanks:
            return values.astype(np.int64)
        return values.astype(np.float32)
