"""Samples that take the same events from a file, as they do when a glob is too wide."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from mvakit.analysis.data.joining import Classes, ReadSample
from mvakit.analysis.data.sources import OpenFile, OpenSample, divide_their_file
from mvakit.arrays import Int64
from mvakit.errors import Error

# Two samples of the same files that differ in one of these are meant to be two.
_WEIGHTING_KEYS = ("weight", "count", "define", "total", "cross_section")


def check_shared_files(read: dict[OpenSample, ReadSample], classes: Classes) -> None:
    """Refuse events that would count twice. A table in memory is never shared by accident."""
    readers = defaultdict(list)
    for sample in (sample for sample in read if not (sample.keys.unlabelled or sample.origin)):
        for file in (file for file in sample.files if isinstance(file.location, str)):
            for key in file.keys:
                readers[sample.keys.data, key].append((sample, file))
    pairs = dict.fromkeys(pair for found in readers.values() for pair in combinations(found, 2))
    for (a, file_a), (b, file_b) in pairs:
        if a is b:
            raise Error(
                f"Sample {a.name!r}: {file_a.name} and {file_b.name} hold the same events, which "
                "would count twice."
            )
        same_files = a.file_keys == b.file_keys
        if same_files and any(getattr(a.keys, k) != getattr(b.keys, k) for k in _WEIGHTING_KEYS):
            continue
        first, second = _entries(read[a], file_a, classes), _entries(read[b], file_b, classes)
        # Two classes may overlap where selections make them, as on and off regions do.
        are_regions = divide_their_file(a, b) or (
            same_files and a.keys.selection != b.keys.selection
        )
        for label_a, label_b in ((k, m) for k in first for m in second):
            if label_a != label_b and are_regions:
                continue
            # Entry numbers can be compared only if both open the same tables.
            if file_a.keys != file_b.keys and not divide_their_file(a, b):
                shared = True
            else:
                shared = bool(np.isin(first[label_a], second[label_b]).any())
            if shared:
                raise Error(
                    f"The samples {a.name!r} and {b.name!r} take the same events from "
                    f"{file_a.name}, which would count twice. Narrow their `files`, or give each a "
                    "`selection` that the other's events fail."
                )


def _entries(sample: ReadSample, file: OpenFile, classes: Classes) -> dict[int, Int64]:
    """For each class, the entries of this file that have a weight."""
    found = defaultdict(list)
    for chunk in (c for own, part in sample.parts if own is file for c in part.chunks):
        of_label = np.array([classes.of_label.get(label, 0) for label in chunk.labels] or [0])
        y = of_label[np.zeros_like(chunk.entry) if chunk.label is None else chunk.label]
        for label in np.unique(y[chunk.weight != 0]):
            found[int(label)].append(chunk.entry[(y == label) & (chunk.weight != 0)])
    return {label: np.concatenate(entries) for label, entries in found.items()}
