"""From a table of columns to the float32 matrix that predictors take.

Training and scoring both use this module, so that they get exactly the same values.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from mvakit.arrays import Array, Bool, Float32, Float64, Int64
from mvakit.errors import Error
from mvakit.expressions import Expression, Table, parse, quote
from mvakit.expressions.dialects import CURRENT, Dialect
from mvakit.expressions.marks import Marks, is_mark
from mvakit.expressions.masks import Role, with_booleans
from mvakit.expressions.table import is_frame
from mvakit.folds import combined_id
from mvakit.model.definitions import Definitions, roles_of, trace, with_definitions
from mvakit.model.history import History
from mvakit.model.objects import Collection, common_lengths, object_table, padded
from mvakit.model.shifts import Shift
from mvakit.runtime.threads import over_rows

_SMALL_FRAME = 50_000  # values
_BLOCK_ROWS = 4096  # so that the rows stay in the cache while each column is written


@dataclass(frozen=True)
class Inputs:
    """A model's features, and how they become the columns of a matrix."""

    features: tuple[str, ...]
    missing: tuple[float, ...] = ()  # values that stand for NaN
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # of images and waveforms
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)  # of text features
    dialect: Dialect = CURRENT  # the meaning of all the expressions of the model
    definitions: Definitions = ()
    rows: str | None = None  # with a collection's name, the matrix has a row for each object
    collections: dict[str, Collection] = field(default_factory=dict)  # also in features and shapes
    titles: dict[str, str] = field(default_factory=dict)  # of named columns, with their units
    # What training has seen of the columns of the files. Another file or ROOT may not tell it.
    booleans: tuple[str, ...] = ()  # the lists that make up masks
    inner_shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)  # of arrays of arrays
    # The features that can compute a number in `missing`. In an array, only NaN is missing there.
    without_marks: tuple[str, ...] = ()
    shifts: dict[str, Shift] = field(default_factory=dict)  # also of the features of collections
    history: History | None = None  # of a forecast, whose features are windows of a series

    def parse(self, text: str) -> Expression:
        """Any expression, with the meaning that it has in this model."""
        if text not in self._parsed:
            expression = parse(text, self.dialect)
            self._parsed[text] = replace(
                expression,
                tree=with_booleans(expression.tree, self.booleans),
                marks=self.marks,
                roles=self._roles,
                is_settled=True,
            )
        return self._parsed[text]

    @cached_property
    def _parsed(self) -> dict[str, Expression]:
        return {}

    @cached_property
    def _roles(self) -> Mapping[str, Role]:
        return roles_of(self.definitions)

    @property
    def marks(self) -> Marks:
        """Those that expressions know of. Older dialects look for them only in the result."""
        return () if self.dialect.follows_draw else self.missing

    def texts_of(self, features: Iterable[str]) -> list[str]:
        """The expressions of these features. A collection has several."""
        parts = (
            self.collections[n].expressions if n in self.collections else [n] for n in features
        )
        return list(dict.fromkeys(text for part in parts for text in part))

    @property
    def columns(self) -> list[str]:
        """The columns of a file that `evaluate` reads."""
        return self.columns_for(self.texts_of(self.features))

    def columns_for(self, expressions: Iterable[str]) -> list[str]:
        """The columns of a file that these expressions read, also through the definitions."""
        return trace(self.definitions, expressions)[1]

    def define(self, table: Table, expressions: Iterable[str] | None = None) -> Table:
        """Add to a file's table the named columns that these expressions, or the features, use."""
        texts = self.texts_of(self.features) if expressions is None else expressions
        return with_definitions(table, trace(self.definitions, texts)[0], self.parse)

    def row_counts(self, table: Table) -> Int64 | None:
        """How many rows of the matrix each event of a file's table has. None means one each."""
        return self.objects(self.define(table), self.features)[1] if self.rows else None

    def objects(self, defined: Table, expressions: Iterable[str]) -> tuple[Table, Int64]:
        """Under `rows`: a table of the objects, with a column named after each expression."""
        parsed = {text: self.parse(text) for text in expressions}
        return object_table(defined, parsed, f"rows: {self.rows}")

    def row_expression(self, text: str) -> Expression:
        """An expression as it is read from the table that `matrix` takes."""
        return self.object_column(text) if self.rows else self.parse(text)

    def shifted(self, expression: Expression, text: str) -> Expression:
        """What predictors see of the feature `text`, which this expression reads."""
        seen = expression.as_feature
        return self.shifts[text].applied_to(seen) if text in self.shifts else seen

    def written(self, text: str) -> str:
        """An expression for what predictors see of a feature."""
        return self.shifts[text].written(text) if text in self.shifts else text

    @cached_property
    def column_shifts(self) -> tuple[Float64, Float64]:
        """The offset and the factor of each column of the matrix."""
        offsets, factors = np.zeros(self.width), np.ones(self.width)
        for name, span in self.spans.items():
            texts, step = [name], 1
            if collection := self.collections.get(name):
                texts, step = list(collection.features), collection.shape[1]
            for k, text in enumerate(texts):
                if shift := self.shifts.get(text):
                    columns = slice(span.start + k, span.stop, step)
                    offsets[columns], factors[columns] = shift.offset, shift.factor
        return offsets, factors

    def object_column(self, text: str) -> Expression:
        return parse(quote(text)).with_marks(self.marks)

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The columns of the matrix that each feature fills."""
        spans, start = {}, 0
        for name in self.features:
            spans[name] = slice(start, start := start + prod(self.shapes.get(name, ())))
        return spans

    @property
    def width(self) -> int:
        """The number of columns of the matrix."""
        return sum(prod(self.shapes.get(name, ())) for name in self.features)

    @property
    def column_names(self) -> tuple[str, ...]:
        """An expression for each column of the matrix."""
        return tuple(
            self._written_element(name, "".join(f"[{k}]" for k in index))
            for name in self.features
            for index in np.ndindex(self.shapes.get(name, ()))
        )

    def _written_element(self, name: str, index: str) -> str:
        return self.shifts[name].written(name + index) if name in self.shifts else name + index

    def columns_of(self, features: tuple[str, ...]) -> Array:
        """The indices of the columns that these features fill."""
        return np.concatenate(
            [np.arange(s.start, s.stop) for s in map(self.spans.__getitem__, features)]
        )

    def with_features(self, features: tuple[str, ...]) -> "Inputs":
        shapes = {name: shape for name, shape in self.shapes.items() if name in features}
        categories = {name: values for name, values in self.categories.items() if name in features}
        collections = {name: kind for name, kind in self.collections.items() if name in features}
        inputs = replace(
            self, features=features, shapes=shapes, categories=categories, collections=collections
        )
        texts = {*features, *inputs.texts_of(features)}
        return replace(inputs, shifts={t: s for t, s in self.shifts.items() if t in texts})

    def with_collections(self, changed: Mapping[str, Collection]) -> "Inputs":
        shapes = {name: collection.shape for name, collection in changed.items()}
        return replace(
            self, collections={**self.collections, **changed}, shapes=self.shapes | shapes
        )

    def hashed_columns(self, features: tuple[str, ...]) -> Array:
        """`columns_of`, without the slots that no training event fills, whose number may vary."""
        columns = []
        for name in features:
            span = self.spans[name]
            columns.append(np.arange(span.start, span.stop))
            if (collection := self.collections.get(name)) and collection.longest:
                columns[-1] = columns[-1][: collection.longest * collection.shape[1]]
        return np.concatenate(columns)

    def evaluate(self, table: Table) -> Float32:
        """The matrix of shape (n_rows, width) for a file's table, with NaN for missing values."""
        defined = self.define(table)
        return self.matrix(self.objects(defined, self.features)[0] if self.rows else defined)

    @cached_property
    def _plain_columns(self) -> list[str] | None:
        """If each feature is a column that is taken as it is."""
        names = [next(iter(parse(text).columns), "") for text in self.features]
        is_plain = all(text in (n, quote(n)) for n, text in zip(names, self.features, strict=True))
        changes = (
            self.definitions,
            self.shapes,
            self.categories,
            self.shifts,
            self.rows,
            self.missing,
        )
        return names if is_plain and not any(changes) else None

    def of_small_frame(self, events: Any) -> Float32 | None:
        """`evaluate`, where it can take a DataFrame whole, which is much faster."""
        if self._plain_columns is None or not is_frame(events):
            return None
        names = events.columns.tolist()
        places = {name: place for place, name in enumerate(names)}
        if len(events) * len(names) > _SMALL_FRAME or len(places) < len(names):
            return None
        chosen, values = list(map(places.get, self._plain_columns)), events.to_numpy()
        if None in chosen or values.dtype.kind not in "fiu":
            return None
        with np.errstate(over="ignore"):
            return values.take(chosen, axis=1).astype(np.float32, "C", copy=False)

    def matrix(self, table: Table) -> Float32:
        """The same for the table that `define` gives or, under `rows`, for that of `objects`."""
        values = [
            self._evaluate_feature(name, table).reshape(len(table), prod(self.shapes.get(name, ())))
            for name in self.features
        ]
        x = np.empty((len(table), self.width), np.float32)

        @np.errstate(over="ignore")
        def fill(rows: slice) -> None:
            for start in range(rows.start, rows.stop, _BLOCK_ROWS):
                block = slice(start, min(start + _BLOCK_ROWS, rows.stop))
                np.concatenate([column[block] for column in values], axis=1, out=x[block])

        over_rows(fill, len(x), _BLOCK_ROWS)
        return self.marks_to_nan(x) if self.dialect.follows_draw else x

    def accept(self, array: Any) -> Float32:
        """The same matrix, from an array in which the features are already evaluated."""
        if hasattr(array, "columns"):  # as an array, it would be read by position and not by name
            raise Error(
                f"A {type(array).__name__} of this kind cannot be scored. Give a pandas DataFrame, "
                "as from its to_pandas(), a dict of arrays or an awkward array of records."
            )
        try:
            with np.errstate(over="ignore"):
                x: Array = np.asarray(array, np.float64 if self.shifts else np.float32)
            if np.ma.is_masked(array):
                x = np.where(array.mask, np.float32(np.nan), x)
        except (TypeError, ValueError) as error:
            raise Error(f"The events are not an array of numbers: {error}.") from None
        if x.ndim < 2 or prod(x.shape[1:]) != self.width:
            raise Error(
                f"The model takes an array of events by {self.width} values, in the order of "
                f"model.features, but this one has the shape {x.shape}."
            )
        x = self.marks_to_nan(x.reshape(len(x), self.width))
        for name, labels in self.categories.items():
            has_long_codes = any(
                label.lstrip("-").isdecimal() and len(label) > 7 for label in labels
            )
            if has_long_codes and (np.abs(x[:, self.spans[name]]) > 2**24).any():
                raise Error(
                    f"In an array, {name!r} must be the number of its category, from 0. Give a "
                    "table to have that looked up."
                )
        if not self.shifts:
            return x
        offsets, factors = self.column_shifts
        with np.errstate(over="ignore"):
            return ((x - offsets) * factors).astype(np.float32)

    def _evaluate_feature(self, name: str, table: Table) -> Array:
        if name in self.collections:
            return self._padded_collection(name, table)
        expression = self.shifted(self.row_expression(name), name)
        if name in self.categories:
            labels, index = np.unique(expression.labels(table), return_inverse=True)
            code = {text: number for number, text in enumerate(self.categories[name])}
            return np.array([code.get(text, np.nan) for text in labels], np.float32)[index]
        if name not in self.shapes:
            return expression.numbers(table)
        values = expression.arrays(table)
        if len(table) and _long_axes(values.shape[1:]) != _long_axes(self.shapes[name]):
            raise Error(
                f"{table.origin}: {name!r} has the shape {values.shape[1:]} in each event, "
                f"but {self.shapes[name]} is needed."
            )
        return values

    def collection_objects(self, name: str, defined: Table) -> tuple[Table, Int64]:
        parsed = {text: self.parse(text) for text in self.collections[name].expressions}
        return object_table(defined, parsed, f"The collection {name!r}")

    def _padded_collection(self, name: str, table: Table) -> Float32:
        collection = self.collections[name]
        objects, counts = self.collection_objects(name, table)
        read = self.object_column
        columns = [self.shifted(read(text), text).numbers(objects) for text in collection.features]
        columns += [read(text).as_feature.numbers(objects) for text in collection.pairs]
        key = read(collection.sort).as_feature.numbers(objects) if collection.sort else None
        return padded(columns, key, counts, collection.shape[0])

    def list_lengths(self, name: str, defined: Table) -> Int64:
        """How many objects of a collection each event has."""
        for text in self.collections[name].expressions:
            if (values := self.parse(text).values(defined)).ndim > 1:
                return common_lengths({text: values}, defined, name)
        return self.collection_objects(name, defined)[1]  # which explains the mistake

    @cached_property
    def takes_marks(self) -> Bool:
        """For each column of an array of features, whether a mark stands for NaN there."""
        takes = np.ones(self.width, bool)
        for name in set(self.without_marks) & set(self.features):
            takes[self.spans[name]] = False
        return takes

    def trained_on(self, x: Float32) -> "Inputs":
        """These inputs for a model that was trained on this matrix, in which no mark is left."""
        holds_mark = np.zeros(self.width, bool)
        for mark in self.marks:
            holds_mark |= (x == np.float32(mark)).any(axis=0)
        names = tuple(name for name, span in self.spans.items() if holds_mark[span].any())
        return replace(self, without_marks=names)

    def marks_to_nan(self, x: Float32) -> Float32:
        for mark in self.missing:
            x = np.where(is_mark(x, (mark,)) & self.takes_marks, np.float32(np.nan), x)
        return x


def _long_axes(shape: tuple[int, ...]) -> list[int]:
    """An axis of length 1, such as that of an image's only channel, does not change the order."""
    return [length for length in shape if length != 1]


def event_id_of(expressions: Iterable[Expression], defined: Table) -> Array:
    return combined_id([expression.integers(defined) for expression in expressions])
