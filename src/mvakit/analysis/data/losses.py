"""What the matrix of features would lose of a file, and the inputs with which it loses nothing.

Only the selected events can tell how long the lists are, or whether float32 holds a feature. So
they are read once as planned, and again if the inputs have to change.
"""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from mvakit import limits
from mvakit.analysis.data.chunks import Chunk, SelectedRows
from mvakit.analysis.findings import Findings
from mvakit.arrays import Array, Float64
from mvakit.errors import Error, listing
from mvakit.expressions import Table
from mvakit.model.inputs import Inputs
from mvakit.model.objects import Collection
from mvakit.model.shifts import shift_for
from mvakit.report.wording import percent

_SAMPLED_VALUES = 64  # of each feature in each chunk
_MOST_LISTED = 12


@dataclass
class Losses:
    """Each goes by the expression, the feature or the collection."""

    undefined: Counter[str] = field(default_factory=Counter)  # events with invalid arithmetic
    objects: Counter[str] = field(default_factory=Counter)
    objects_cut_off: Counter[str] = field(default_factory=Counter)
    values: dict[str, list[Float64]] = field(default_factory=dict)  # some, before any rounding
    categories: dict[str, dict[str, float]] = field(default_factory=dict)  # numbers by their labels

    def count(self, rows: SelectedRows, categorical: tuple[str, ...]) -> None:
        """Add those of a chunk."""
        inputs = rows.inputs
        table = rows.table.uncounted()
        some = table.take(_spread(len(table)))
        for name in inputs.features:
            if collection := inputs.collections.get(name):
                self._count_objects(name, collection, rows.list_lengths[name])
                objects = inputs.collection_objects(name, some)[0]
                for text in collection.features:
                    self._sample(text, inputs.object_column(text).as_feature.numbers(objects))
            elif name not in categorical:
                self._sample(name, rows.expression(name).as_feature.arrays(some))
            elif name not in inputs.categories and name not in inputs.shapes:
                self._list_categories(name, rows, table)

    def _count_objects(self, name: str, collection: Collection, lengths: Array) -> None:
        self.objects[name] += int(lengths.sum())
        if collection.max:
            self.objects_cut_off[name] += int(np.maximum(lengths - collection.max, 0).sum())

    def _sample(self, text: str, values: Array) -> None:
        if values.dtype.itemsize >= 4 and values.dtype != np.float32:
            some = values.ravel()[_spread(values.size)].astype(np.float64)
            self.values[text] = [np.concatenate([*self.values.get(text, []), some])]

    def _list_categories(self, name: str, rows: SelectedRows, table: Table) -> None:
        expression = rows.expression(name).as_feature
        numbers, first = np.unique(expression.numbers(table), return_index=True)
        few = slice(limits.CATEGORIES.most + 2)
        found = zip(expression.labels(table.take(first[few])).tolist(), numbers[few], strict=True)
        self.categories.setdefault(name, {}).update({k: float(x) for k, x in found if k})

    def add(self, other: "Losses") -> None:
        self.undefined += other.undefined
        self.objects += other.objects
        self.objects_cut_off += other.objects_cut_off
        for text, values in other.values.items():
            self.values.setdefault(text, []).extend(values)
        for name, categories in other.categories.items():
            self.categories.setdefault(name, {}).update(categories)


def _spread(size: int) -> Array:
    return np.linspace(0, size - 1, min(size, _SAMPLED_VALUES)).astype(np.int64)


def lossless(
    inputs: Inputs, losses: Losses, trained: list[Chunk], every: list[Chunk], fixed: tuple[str, ...]
) -> Inputs:
    """The inputs that suit these events. `losses` are those of the chunks that are trained on.

    The features in `fixed` keep their values.
    """
    samples = {text: np.concatenate(v) for text, v in losses.values.items() if text not in fixed}
    shifts = {text: shift for text, values in samples.items() if (shift := shift_for(values))}
    categories = dict(inputs.categories)
    for name, numbers in losses.categories.items():
        values = np.array(list(numbers.values()))
        if (np.abs(values) > 2**24).any() or len(set(values.astype(np.float32))) < len(values):
            limits.CATEGORIES.check(len(numbers), f"The feature {name!r}")
            categories[name] = tuple(sorted(numbers, key=numbers.__getitem__))
    inputs = replace(inputs, shifts=shifts, categories=categories)
    for name, collection in inputs.collections.items():
        longest, needed = (max(c.longest[name] for c in chunks) for chunks in (trained, every))
        inputs = inputs.with_collections({name: collection.fitted(longest, needed)})
        if inputs.width > limits.FEATURES.most:
            raise Error(
                f"An event has {needed:,} objects in {name!r}, which is past the limit of "
                f"{limits.FEATURES.most:,} {limits.FEATURES.of}. Set its `sort` and `max`."
            )
    return inputs


def report_losses(losses: Losses, inputs: Inputs, findings: Findings) -> None:
    for text, count in losses.undefined.items():
        findings.warn(
            "invalid_arithmetic",
            f"{text!r} is undefined in {count:,} events, as in log(-1) or 1/0, and counts as "
            "missing there. ROOT would have given 0 or used |x|.",
        )
    for name, lost in losses.objects_cut_off.items():
        total = losses.objects[name]
        findings.note(
            f"max: {inputs.collections[name].max} cuts off {lost:,} of the {total:,} objects in "
            f"{name!r} ({percent(lost / total)})."
        )
    for name, labels in inputs.categories.items():
        numbered = [f"{number} for {label}" for number, label in enumerate(labels[:_MOST_LISTED])]
        rest = ", and so on" if labels[_MOST_LISTED:] else ""
        findings.note(f"The categories of {name!r} are numbered: {', '.join(numbered)}{rest}.")
    if inputs.shifts:
        written = listing(map(inputs.written, inputs.shifts))
        findings.note(f"Methods compute in float32, so they are given {written}.")
