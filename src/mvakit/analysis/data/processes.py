"""The processes of an analysis: what is one histogram, one colour and one row of a table."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mvakit.analysis.config.events import SampleSettings
from mvakit.analysis.config.sample_names import is_touched
from mvakit.analysis.data.dataset import Dataset
from mvakit.arrays import Bool, Float64, Int64


@dataclass(frozen=True)
class Processes:
    """A source is a sample, or one class of a mixed sample. Each process has one or several."""

    names: list[str]
    labels: Int64  # the class of each process
    is_from_data: list[bool]  # likewise: whether it is estimated from recorded events
    process: Int64  # of each source
    samples: list[str]  # likewise
    _keys: list[SampleSettings]  # likewise
    _source: Int64  # by sample and class; −1 where there is none

    def source_of(self, events: Dataset) -> Int64:
        """Each event's place among the sources, or −1."""
        return self._source[events.sample, _labels(events)]

    def of_samples(self, names: Collection[str] | None) -> Bool:
        """The sources that a systematic of these samples, or of all, changes."""
        pairs = zip(self.samples, self._keys, strict=True)
        return np.array([is_touched(sample, keys, names) for sample, keys in pairs])

    @cached_property
    def members(self) -> Float64:
        """Processes by sources. It adds up the sources' histograms."""
        return (self.process == np.arange(len(self.names))[:, None]).astype(float)


def find_processes(samples: Sequence[SampleSettings], *parts: Dataset) -> Processes:
    """Those of which any part has an event. `samples` has the keys of the parts' samples."""
    names, classes = parts[0].samples, parts[0].classes
    is_present = np.zeros((len(names), max(len(classes), 1)), bool)
    for events in parts:
        is_present[events.sample, _labels(events)] = True
    sources = np.argwhere(is_present).tolist()
    pairs = [(samples[sample].process or names[sample], label) for sample, label in sources]
    found = list(dict.fromkeys(pairs))
    estimated = {
        pair for pair, (sample, _) in zip(pairs, sources, strict=True) if samples[sample].from_data
    }
    stems, titles = [stem for stem, _ in found], list[str]()
    for stem, label in found:
        title = f"{stem}_{classes[label]}" if stems.count(stem) > 1 else stem
        while title in titles:
            title += "′"
        titles.append(title)
    return Processes(
        titles,
        np.array([label for _, label in found]),
        [pair in estimated for pair in found],
        np.array([found.index(pair) for pair in pairs]),
        [names[sample] for sample, _ in sources],
        [samples[sample] for sample, _ in sources],
        np.where(is_present, is_present.cumsum().reshape(is_present.shape) - 1, -1),
    )


def _labels(events: Dataset) -> Int64:
    return events.y.astype(np.int64) if events.classes else np.zeros(len(events), np.int64)
