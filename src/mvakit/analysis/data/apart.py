"""Events that only a fit sees, as in a control region. Nothing is trained or judged on them."""

from dataclasses import replace
from typing import Any

import numpy as np

from mvakit.analysis.data.columns import X_AT_POINTS, EventColumn
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.drawn import with_source_errors
from mvakit.arrays import Array

SET_APART = EventColumn("control region", "condition", may_be_feature=True)


def split_off(events: Dataset) -> tuple[Dataset, Dataset | None]:
    """The others, and those that are set apart. The second is None if no key sets any apart."""
    if (is_apart := events.columns.get(SET_APART)) is None:
        return events, None
    apart = events.take(is_apart & (events.weight != 0))
    if not events.is_recorded:  # all are test events, so generated ones get their errors here
        apart = with_source_errors(apart)[0]
    return events.take(np.flatnonzero(~is_apart)), apart


def sharing_features(varied: Dataset, nominal: Dataset) -> Dataset:
    """With the nominal arrays that it has left alone, so that they are in memory only once.

    If only the weights differ, the features are among them. Such events need no new scores.
    """
    names = "y", "weight", "sample", "file", "entry", "event_id", "fold", "cluster"
    arrays: Any = {name: _shared(getattr(varied, name), getattr(nominal, name)) for name in names}
    columns = {c: _shared(a, nominal.columns.get(c)) for c, a in varied.columns.items()}
    has_same_scores = all(a is nominal.columns[c] for c, a in columns.items() if c.is_score)
    if has_same_scores and _shared(varied.x, nominal.x) is nominal.x:
        arrays["x"] = nominal.x
        columns |= {c: a for c, a in nominal.columns.items() if c == X_AT_POINTS}
    return replace(varied, **arrays, columns=columns)


def _shared(varied: Any, nominal: Array | None) -> Any:
    if varied is None or nominal is None or varied.dtype != nominal.dtype:
        return varied
    return nominal if np.array_equal(varied, nominal, varied.dtype.kind == "f") else varied
