"""Events that only a fit sees, as in a control region. Nothing is trained or judged on them."""

from dataclasses import replace

import numpy as np

from mvakit.analysis.data.columns import X_AT_POINTS, EventColumn
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.drawn import with_source_errors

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
    """With the nominal arrays, if only the weights differ. Such events need no new scores."""
    pairs = [(a, nominal.columns[c]) for c, a in varied.columns.items() if c.is_score]
    if not all(np.array_equal(*pair, equal_nan=True) for pair in [(varied.x, nominal.x), *pairs]):
        return varied
    shared = {c: a for c, a in nominal.columns.items() if c == X_AT_POINTS}
    return replace(varied, x=nominal.x, columns=varied.columns | shared)
