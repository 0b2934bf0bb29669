"""Forecasts from the end of a series."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mvakit.arrays import Array, Float64
from mvakit.errors import Error
from mvakit.expressions import Table
from mvakit.model.contents import ModelContents
from mvakit.model.history import History, as_steps, in_order, usual_step, windows

_OTHER_STEP = 0.25  # a file whose step differs by this share has another cadence


class _Rows(NamedTuple):
    time: Float64
    series: Array
    values: Float64  # rows by features


class Forecaster:
    def __init__(self, model: ModelContents) -> None:
        if model.inputs.history is None:
            raise Error("This model is no forecast. Call its `score`.")
        self._model = model
        self.history: History = model.inputs.history
        self._of_rows = replace(model.inputs, shapes={}, history=None)
        self._texts = [*model.inputs.features, *self.history.expressions]
        self._target = model.inputs.features.index(self.history.target)
        self._has_dates = False

    @property
    def columns(self) -> list[str]:
        """The columns of a file that it reads."""
        return self._of_rows.columns_for(self._texts)

    def forecast(self, tables: Iterable[Table], name: str) -> dict[str, Array]:
        """A row for each of the `horizon` steps past the end of each series in these tables."""
        history, parts = self.history, [self._rows(table) for table in tables if len(table)]
        if not any(np.isfinite(part.values[:, self._target]).any() for part in parts):
            raise Error(f"No row has a value of {history.target}, so nothing can be forecast.")
        time, series, values = map(np.concatenate, zip(*parts, strict=True))
        if not history.is_binned:
            self._check_step(time, series, values[:, self._target])
        steps = as_steps(history, time, series, values, self._target)
        is_last = np.r_[steps.series[1:] != steps.series[:-1], True]
        if len(short := steps.series[is_last & ~steps.has_history]):
            which = f"The series {str(short[0])!r}" if history.series else "The series"
            raise Error(
                f"{which} is shorter than the {history.length} steps that the model looks back. "
                "Supply more of it, or leave it out with a selection."
            )
        last = np.flatnonzero(is_last)[np.cumsum(is_last) - is_last]
        ahead = steps.number + history.horizon - steps.number[last]
        ends = np.flatnonzero((ahead > 0) & steps.has_history)
        x = windows(steps, ends, history.length, self._target)
        known = steps.values[ends, self._target]
        guess = known + history.guessed_change(x[:, self._model.inputs.spans[history.target]])
        forecasts = guess[:, None] + self._model.predictors[0].score(x)
        columns = {"series": steps.series[ends]} if history.series else {}
        columns["time"] = self._written(steps.time[last[ends]] + ahead[ends] * history.step)
        columns["made_at"] = self._written(steps.time[ends])
        names = [name + suffix for suffix in self._model.output_suffixes]
        if taken := set(names) & {*columns, "persistence"}:
            raise Error(f"A forecast has a column {taken.pop()!r} already. Choose another --name.")
        columns |= zip(names, np.ascontiguousarray(forecasts.T), strict=True)
        return columns | {"persistence": known}

    def _rows(self, table: Table) -> _Rows:
        inputs, history = self._of_rows, self.history
        defined = inputs.define(table, self._texts)
        values = inputs.matrix(defined).astype(np.float64)
        values[:, self._target] = inputs.parse(history.target).as_feature.numbers(defined)
        time = inputs.parse(history.time).numbers(defined).astype(np.float64)
        if (unknown := ~np.isfinite(time)).any():
            raise Error(
                f"{table.origin}: the time {history.time!r} is missing at "
                f"{table.place(int(unknown.argmax()))}. Leave such rows out with a selection."
            )
        self._has_dates = inputs.parse(history.time).values(defined).dtype.kind not in "biuf"
        series = np.zeros(len(table))
        if history.series:
            series = inputs.parse(history.series).labels(defined)
        return _Rows(time, series, values)

    def _check_step(self, time: Float64, series: Array, target: Float64) -> None:
        rows = in_order(time, series, target)
        if len(rows) > len(np.unique(series[rows])):
            step = usual_step(time[rows], series[rows])
            if abs(step / self.history.step - 1) > _OTHER_STEP:
                raise Error(
                    f"These rows are {step:.6g} apart in {self.history.time}, but the model "
                    f"learned from steps of {self.history.step:.6g}. Give the time in the same "
                    "unit, or train on this cadence."
                )

    def _written(self, time: Float64) -> Array:
        """Dates go back to text."""
        if not self._has_dates:
            return time
        moments = np.rint(time * 1e6).astype("datetime64[us]")
        if self.history.step >= 1:
            moments = moments.astype("datetime64[s]" if (time % 86400).any() else "datetime64[D]")
        return np.datetime_as_string(moments).astype(object)
