"""The names that histograms, workspaces and datacards give to what the user named."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mvakit.analysis.config.values import plain_names
from mvakit.analysis.data.dataset import Dataset
from mvakit.arrays import Int64

SIGNAL_STRENGTH = "mu"
BACKGROUND_UNCERTAINTY = "background_uncertainty"  # the systematic that the key of `cut` becomes
OBSERVED = "data_obs"


class Process(NamedTuple):
    """A sample, or one class of a mixed sample."""

    name: str
    sample: int  # indices into `Dataset.samples` and `Dataset.classes`
    label: int


def channel_names(folders: Iterable[str]) -> list[str]:
    """Combine refuses a channel whose name starts with a digit."""
    return plain_names(f"channel_{name}" if name[0].isdigit() else name for name in folders)


def find_processes(events: Dataset) -> list[Process]:
    counts = np.bincount(_pair_index(events), minlength=len(events.samples) * len(events.classes))
    present = counts.reshape(len(events.samples), -1) > 0
    pairs = np.argwhere(present).tolist()
    names = (
        events.samples[sample] + (f"_{events.classes[label]}" if present[sample].sum() > 1 else "")
        for sample, label in pairs
    )
    plain = plain_names(names, taken=[OBSERVED])
    return [Process(name, *pair) for name, pair in zip(plain, pairs, strict=True)]


def process_index(events: Dataset, processes: list[Process]) -> Int64:
    """Each event's place among the processes, or −1."""
    table = np.full((len(events.samples), len(events.classes)), -1)
    for index, process in enumerate(processes):
        table[process.sample, process.label] = index
    return table.ravel()[_pair_index(events)]


def _pair_index(events: Dataset) -> Int64:
    return events.sample.astype(np.int64) * len(events.classes) + events.y
