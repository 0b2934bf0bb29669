"""Joining the chunks of all samples into one set of events."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from mvakit.analysis.data.chunks import Chunk
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.yields import Normalisation, SampleParts
from mvakit.arrays import Array
from mvakit.errors import Error
from mvakit.model.inputs import Inputs
from mvakit.runtime import memory


@dataclass(frozen=True)
class ReadSample:
    name: str
    parts: SampleParts
    normalisation: Normalisation
    label: str | None = None  # the class of all its events, whichever labels they were read with

    @property
    def label_counts(self) -> Counter[str]:
        if self.label is not None:
            return +Counter({self.label: sum(part.selected for _, part in self.parts)})
        return sum((part.label_counts for _, part in self.parts), Counter[str]())


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    of_label: dict[str, int]


def join_samples(
    samples: list[ReadSample],
    inputs: Inputs,
    classes: Classes,
    categorical: tuple[str, ...],
    on_disk: bool,
    variation: str | None = None,
) -> Dataset | None:
    """The nominal or the varied events, not yet in folds. None if there are none."""
    files = {file: file.name for sample in samples for file, _ in sample.parts}
    file_numbers = {file: number for number, file in enumerate(files)}
    chunks, weights, origins = [], [], []
    for number, sample in enumerate(samples):
        for file, part in sample.parts:
            for chunk in part.chunks_of(variation):
                weights.append(sample.normalisation.weights(chunk))
                if sample.label is not None:
                    same = np.zeros(len(chunk.entry), np.int32)
                    chunk = replace(chunk, label=same, labels=(sample.label,))
                chunks.append(chunk)
                origins.append((number, file_numbers[file]))
    if not chunks:
        return None

    def joined(arrays: Iterable[Array]) -> Array:
        return memory.joined(list(arrays), on_disk)

    def constant(values: Iterable[int], dtype: type) -> Array:
        pairs = zip(chunks, values, strict=True)
        return joined(np.broadcast_to(dtype(value), len(chunk.entry)) for chunk, value in pairs)

    columns = {}
    for column in dict.fromkeys(column for chunk in chunks for column in chunk.columns):
        if column.defaults_to_zero:
            columns[column] = joined(c.columns.get(column, np.zeros_like(c.entry)) for c in chunks)
        elif column.defaults_to_weight or all(column in chunk.columns for chunk in chunks):
            pairs = zip(chunks, weights, strict=True)
            columns[column] = joined(chunk.columns.get(column, weight) for chunk, weight in pairs)
    entry = joined(chunk.entry for chunk in chunks)
    ids = [chunk.event_id for chunk in chunks if chunk.event_id is not None]
    return Dataset(
        inputs,
        joined(chunk.x for chunk in chunks),
        joined(_answers(chunk, classes) for chunk in chunks),
        joined(weights),
        constant((sample for sample, _ in origins), np.int32),
        constant((file for _, file in origins), np.int32),
        entry,
        joined(_of_one_type(ids)) if len(ids) == len(chunks) else entry,
        np.zeros(len(entry), np.int64),
        classes.names,
        tuple(sample.name for sample in samples),
        tuple(files.values()),
        columns,
        categorical,
    )


def _answers(chunk: Chunk, classes: Classes) -> Array:
    """The targets, or the index of each event's class, or zeros."""
    if chunk.target is not None:
        return chunk.target
    if chunk.label is None:
        return np.zeros(len(chunk.entry), np.int32)
    if unknown := [label for label in chunk.labels if label not in classes.of_label]:
        raise Error(
            f"A variation selects events of the label {unknown[0]!r}, but no nominal event has it."
        )
    return np.array([classes.of_label[label] for label in chunk.labels], np.int32)[chunk.label]


def _of_one_type(ids: list[Array]) -> list[Array]:
    """NumPy would join signed and unsigned ids as floats."""
    unsigned = any(part.max() >= 2**63 for part in ids)
    if unsigned and any(part.min() < 0 for part in ids):
        raise Error("event_id is negative in some events and above 2^63 in others.")
    return [part.astype(np.uint64 if unsigned else np.int64, copy=False) for part in ids]
