"""A varied event must be scored by the model that never saw its nominal twin.

Without `event_id`, the fold comes from the features, which a variation changes. One that replaces
columns keeps the nominal hash as it is read. This is for those that read other files or trees.
"""

from dataclasses import replace

import numpy as np

from mvakit.analysis.data.columns import COPY
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.near_copies import share_across_folds
from mvakit.arrays import Int64
from mvakit.errors import Error
from mvakit.folds import combined_id

_MOSTLY = 0.9
_MOST_FEATURES, _FEWEST_SHARED = 64, 30


def with_nominal_ids(varied: Dataset, nominal: Dataset, samples: list[int]) -> Dataset:
    """Each row of these samples gets the id of the nominal row at its place in the files.

    If they are other events, that does no harm.
    """
    ids = varied.event_id.copy()
    for sample in samples:
        rows, nominal_rows = (np.flatnonzero(e.sample == sample) for e in (varied, nominal))
        places = _places(varied, rows), _places(nominal, nominal_rows)
        _, own, paired = np.intersect1d(*places, return_indices=True)
        ids[rows[own]] = nominal.event_id[nominal_rows[paired]]
    return replace(varied, event_id=ids)


def _places(events: Dataset, rows: Int64) -> Int64:
    file = events.file[rows] - events.file[rows].min(initial=len(events.files))
    copy = events.columns[COPY][rows] if COPY in events.columns else np.zeros_like(file)
    return combined_id([file, events.entry[rows], copy])


def check_varied_folds(varied: Dataset, nominal: Dataset, samples: list[int], name: str) -> None:
    """Refuse the nominal events in another order, where their places do not pair them."""
    for sample in samples:
        own, others = (e.take(e.sample == sample) for e in (varied, nominal))
        if len(own) and _meets_itself_in_other_folds(own, others):
            raise Error(
                f"The variation {name} has the events of {nominal.samples[sample]!r} at other "
                "entries, so models would score events that they have learned. Give an event_id "
                "that is the same in both. If they are other events, set trust_event_id: true."
            )


def _meets_itself_in_other_folds(varied: Dataset, nominal: Dataset) -> bool:
    for column in range(0, varied.x.shape[1], -(-varied.x.shape[1] // _MOST_FEATURES)):
        # A fine feature that the variation leaves alone is as good as an id.
        values = nominal.x[:, column]
        if len(np.unique(values)) > _MOSTLY * len(values):
            _, own, same = np.intersect1d(varied.x[:, column], values, return_indices=True)
            if len(own) > max(min(len(varied), len(nominal)) / 2, _FEWEST_SHARED):
                return bool(np.mean(varied.fold[own] == nominal.fold[same]) < _MOSTLY)
    x, fold = np.concatenate([varied.x, nominal.x]), np.append(varied.fold, nominal.fold)
    return share_across_folds(x, fold) > 0
