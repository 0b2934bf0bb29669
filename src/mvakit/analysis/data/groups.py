"""Events of several rows, such as a shower that several telescopes have seen."""

from dataclasses import replace

import numpy as np

from mvakit.analysis.config.events import SampleSettings
from mvakit.analysis.data.columns import ROW_WEIGHT, TELESCOPE, Columns
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.labels import label_key
from mvakit.arrays import Float64, Int64
from mvakit.errors import Error
from mvakit.events import Source
from mvakit.model.grouping import (
    TELESCOPE_NAMES,
    Combination,
    event_scores,
    leading_rows,
    mean_values,
)


def event_numbers(rows: Dataset) -> Int64:
    """The event of each row, counted from 0 without gaps."""
    if rows.cluster is None:
        return np.arange(len(rows))
    return np.unique(rows.cluster, return_inverse=True)[1]


def check_groups(rows: Dataset) -> None:
    event, weights = event_numbers(rows), rows.columns[ROW_WEIGHT]
    if (unusable := (weights < 0) | (np.bincount(event, weights) <= 0)[event]).any():
        raise Error(
            f"group: the weight is negative, or zero in all rows of an event, at "
            f"{rows.place(unusable.argmax())}. Leave such rows out with a selection."
        )
    first = np.unique(event, return_index=True)[1]
    same = np.isclose(rows.y, rows.y[first][event], 0, 0, equal_nan=True)
    differs = ~same.reshape(len(rows), -1).all(axis=1)
    if differs.any():
        raise Error(
            f"group: in {len(np.unique(event[differs])):,} events the rows have different labels "
            f"or targets, first at {rows.place(differs.argmax())}. Add columns to event_id until "
            "it tells the events apart, as in [obs_id, event_id]."
        )


def telescope_column(sources: list[Source]) -> Columns:
    """It shows where an id repeats although it cannot."""
    names = [name for name in TELESCOPE_NAMES if all(name in source.schema for source in sources)]
    numbers = [n for n in names if all(s.schema[n].kind == "number" for s in sources)]
    return {TELESCOPE: numbers[0]} if numbers else {}


def total_factors(rows: Dataset, samples: list[SampleSettings]) -> Float64:
    """Samples by classes: what turns a `total` of the rows' weights into one of the events'."""
    event = event_numbers(rows)
    per_event = rows.weight / np.bincount(event)[event]
    y = rows.y if rows.classes else np.zeros(len(rows), int)
    factors = np.ones((len(samples), max(len(rows.classes), 1)))
    for number, sample in enumerate(samples):
        if isinstance(sample.total, dict):
            named = {label_key(label) for label in sample.total}
            scaled = [[k] for k, name in enumerate(rows.classes) if label_key(name) in named]
            if len(scaled) != len(named):
                raise Error("With group, a total for each label needs each label to be a class.")
        else:
            scaled = [list(range(factors.shape[1]))] if sample.total else []
        for classes in scaled:
            chosen = (rows.sample == number) & np.isin(y, classes)
            factors[number, classes] = rows.weight[chosen].sum() / per_event[chosen].sum()
    return factors


def with_factors(rows: Dataset, factors: Float64) -> Dataset:
    return replace(rows, weight=rows.weight * factors[rows.sample, rows.y if rows.classes else 0])


def grouped(rows: Dataset) -> Dataset:
    """One row for each event, with the features of the row that counts most in it.

    Its weight is the mean of its rows'. Without the key `group`, the rows are the events.
    """
    if ROW_WEIGHT not in rows.columns:
        return rows
    event, weights = event_numbers(rows), rows.columns[ROW_WEIGHT]
    leading = leading_rows(event, weights)
    events = rows.take(leading)
    columns = dict(events.columns)
    for column, values in rows.columns.items():
        if column.in_group == "mean":
            columns[column] = mean_values(event, weights, values, leading)
        elif column.in_group == "any":
            columns[column] = np.bincount(event, values) > 0
    for column, operands in rows.columns.items():
        if column.operands_of:
            computed, formula = column.operands_of
            values = formula.of_events(operands, event, weights, rows.inputs)
            if computed.in_group == "any":
                columns[computed] |= values != 0
            elif computed.read_as == "stored":
                columns[computed] = values
            else:
                columns[computed] = np.where(np.isin(values, rows.inputs.missing), np.nan, values)
    return replace(
        events,
        weight=np.bincount(event, rows.weight) / np.bincount(event),
        columns=columns,
        cluster=None,
        grouped_rows=rows,
        event_number=np.arange(len(events)),
    )


def grouped_scores(
    rows: Dataset, scores: Float64, logarithmic: bool = False, combination: Combination = "mean"
) -> Float64:
    """The score of each event, from those of its rows."""
    columns = scores.reshape(len(rows), int(np.prod(scores.shape[1:])))
    weights = rows.columns[ROW_WEIGHT]
    combined = event_scores(event_numbers(rows), weights, columns, logarithmic, combination)
    return combined if scores.ndim > 1 else combined[:, 0]
