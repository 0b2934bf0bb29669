"""The selected events of an analysis, in input order."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from mvakit.analysis.data.columns import BLINDED, TRAIN_WEIGHT, EventColumn
from mvakit.arrays import Array, Bool, Float32, Float64, Int32, Int64
from mvakit.model.inputs import Inputs
from mvakit.runtime import memory


@dataclass(frozen=True)
class Dataset:
    inputs: Inputs  # names the columns of `x`: every feature of any method
    x: Float32
    y: Array  # class index (of two, 1 is signal), target, or zeros without labels
    weight: Float64  # as given and scaled to yields, never balanced
    sample: Int32  # index into `samples`
    file: Int32  # index into `files`
    entry: Int64
    event_id: Array  # the user's id, or else the hash or entry number that stands in for it
    fold: Int64
    classes: tuple[str, ...]  # of two: background, then signal
    samples: tuple[str, ...]
    files: tuple[str, ...]
    columns: dict[EventColumn, Array] = field(default_factory=dict)
    categorical: tuple[str, ...] = ()
    is_recorded: bool = False  # if so, no step keeps anything about single events
    cluster: Int64 | None = None  # equal for the rows of one event; None if all are independent
    # Where rows have been grouped into events: all those rows, and each event's `cluster` there.
    grouped_rows: "Dataset | None" = None
    event_number: Int64 | None = None

    def __len__(self) -> int:
        return len(self.x)

    @property
    def training_weight(self) -> Float64:
        return self.columns.get(TRAIN_WEIGHT, self.weight)

    @property
    def blinded(self) -> Bool:
        """The simulated events in the blinded region. Recorded ones there were never read."""
        return self.columns.get(BLINDED, np.zeros(len(self), bool))

    @property
    def spectators(self) -> dict[str, Float64]:
        return {c.name: values for c, values in self.columns.items() if c.spectator != "no"}

    @property
    def shown_spectators(self) -> list[str]:
        """Without those that only choose events."""
        return [column.name for column in self.columns if column.spectator == "shown"]

    def place(self, row: int | np.integer) -> str:
        """For a message."""
        return f"entry {self.entry[row]} of {self.files[self.file[row]]}"

    def with_column(self, column: EventColumn, values: Array) -> "Dataset":
        return replace(self, columns=self.columns | {column: values})

    def take(self, rows: Any) -> "Dataset":
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        taken: Any = {
            name: memory.take(a, rows) for name, a in arrays.items() if isinstance(a, np.ndarray)
        }
        columns = {column: memory.take(a, rows) for column, a in self.columns.items()}
        return replace(self, **taken, columns=columns)

    def matrix(self, names: tuple[str, ...], rows: Int64 | None = None) -> Float32:
        """These features or spectators, as `Inputs.evaluate` would give them."""
        x = self.x if rows is None else memory.take(self.x, rows)
        if names == self.inputs.features:
            return x
        spans, chosen = self.inputs.spans, slice(None) if rows is None else rows
        if all(name in spans for name in names):
            return memory.take(x, self.inputs.columns_of(names), axis=1)
        blocks = [x[:, spans[n]] if n in spans else self.spectators[n][chosen, None] for n in names]
        matrix = memory.empty_like(x, (len(x), sum(block.shape[1] for block in blocks)))
        with np.errstate(over="ignore"):
            return np.concatenate(blocks, axis=1, out=matrix)

    def scalars(self) -> dict[str, Array]:
        """The values of each feature that is one number an event, without any shift."""
        spans, shapes, shifts = self.inputs.spans, self.inputs.shapes, self.inputs.shifts
        columns = {n: self._by_feature[span.start] for n, span in spans.items() if n not in shapes}
        return {n: shifts[n].undone(x) if n in shifts else x for n, x in columns.items()}

    @cached_property
    def kept_scores(self) -> dict[str, tuple[object, Float64]]:
        """A method's model and its scores of these events, which several checks need."""
        return {}

    @cached_property
    def order(self) -> Int64:
        """The rows, file by file, however the files are listed. Random draws follow this order."""
        if len(self.files) < 2 or not len(self):
            return np.arange(len(self))

        def place(first: int) -> tuple[object, ...]:
            sample = self.sample[first] if self.classes and not self.is_recorded else 0
            # Tables in memory all have one name.
            return (
                sample,
                self.files[self.file[first]],
                self.event_id[first],
                self.x[first].tobytes(),
            )

        firsts = sorted(np.unique(self.file, return_index=True)[1], key=place)
        rank = np.zeros(len(self.files), np.int32)
        rank[self.file[firsts]] = np.arange(len(firsts))
        return np.argsort(rank[self.file], kind="stable")

    def rows_where(self, chosen: Bool) -> Int64:
        """In the `order` that does not depend on that of the files."""
        return self.order[chosen[self.order]]

    @cached_property
    def _by_feature(self) -> Float32:
        """On the disk, a column of `x` would take as long to read as all of it. So it is copied."""
        return memory.transposed(self.x, on_disk=True) if memory.is_on_disk(self.x) else self.x.T


@dataclass(frozen=True)
class AnalysisEvents:
    """All the events of an analysis, by the part that they play."""

    simulated: Dataset
    # Results are quoted on these: the simulated events that have a weight and an out-of-fold
    # score. With `split` they are the test events, weighted up to the full yield of each class.
    test: Dataset
    test_rows: Array | slice  # their place among the simulated events
    recorded: Dataset | None  # the visible events of the samples with `data: true`
    unlabelled: Dataset | None  # samples with `unlabelled: true`
    variations: dict[str, Dataset]  # the test events under each variation, such as "jesUp"
    apart: "AnalysisEvents | None" = None  # those that only a fit sees; all count as test events
    # The variations again. With `split`, they also hold the events that are trained on.
    training_variations: dict[str, Dataset] = field(default_factory=dict)


def numbered_in_files(events: Dataset) -> Int64:
    """The entry numbers that these events would have, if their files held no others."""
    new_file = np.diff(events.file, prepend=-1) != 0
    number = np.cumsum(new_file | (np.diff(events.entry, prepend=-1) != 0))
    return number - number[new_file][np.cumsum(new_file) - 1]


def thinned(rows: Int64, most: int) -> Int64:
    """A random choice of these rows, in their order, if there are more than `most`."""
    if len(rows) <= most:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False))]
