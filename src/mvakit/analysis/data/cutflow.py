"""The cut flow: each process's yield after each named cut of the selection."""

import numpy as np

from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.drawn import source_variance
from mvakit.analysis.data.joining import Classes, ReadSample
from mvakit.analysis.data.labels import label_key
from mvakit.analysis.data.processes import find_processes
from mvakit.analysis.data.sources import OpenSample, keys_by_name
from mvakit.arrays import Float64
from mvakit.records.cutflow import NO_CUT, Cutflow
from mvakit.records.fit import Measured
from mvakit.stats.events import select
from mvakit.stats.weighted import error_of


def cutflow(
    read: dict[OpenSample, ReadSample],
    events: Dataset,
    classes: Classes,
    signal: list[int],
    settings: EventSettings,
) -> Cutflow:
    """`events` are all the selected ones that results are quoted on. `signal` holds classes."""
    keys = keys_by_name(list(read), events)
    processes = find_processes(list(keys.values()), events)
    by_name = {sample.name: sample for sample in read.values()}
    source = processes.source_of(events)
    # Yields and variances, by cuts, by sources.
    sums = np.full((2, len(settings.named_cuts) + 1, len(processes.samples)), np.nan)
    for k, name in enumerate(processes.samples):
        weight, cluster = events.weight[source == k], select(events.cluster, source == k)
        variance = error_of(weight, cluster) ** 2 + source_variance(events, source == k)
        if not keys[name].from_data:
            sums[..., k] = _sums(by_name[name], classes, processes.labels[processes.process[k]])
            # Rows of one event count as one. That is known only of the selected ones.
            sums[1, :, k] *= variance / (weight @ weight) if variance else 1
        sums[:, -1, k] = weight.sum(), variance
    is_background = ~np.isin(processes.labels[processes.process], signal)
    recorded = [_sums(own, classes, None)[0] for sample, own in read.items() if sample.keys.data]
    counts = sum(recorded, np.zeros(sums.shape[1]))
    rows: Cutflow = {}
    for step, (cut, expression) in enumerate(({NO_CUT: ""} | settings.named_cuts).items()):
        rows[cut] = {
            "expression": expression,
            "processes": {
                name: _measured(sums[:, step, processes.process == k])
                for k, name in enumerate(processes.names)
            },
            "background": _measured(sums[:, step, is_background]),
        }
        if recorded:
            rows[cut]["data"] = counts[step] if settings.blind is False else None
    return rows


def _sums(sample: ReadSample, classes: Classes, of_class: int | None) -> Float64:
    class_of = {label_key(label): number for label, number in classes.of_label.items()}
    total = np.zeros((2, 1))
    for _, part in sample.parts:
        for label, sums in part.cut_sums.items():
            if of_class is None or not classes.names or class_of.get(label_key(label)) == of_class:
                total = total + sums * sample.normalisation.of_label(label) ** np.array([[1], [2]])
    return total


def _measured(sums: Float64) -> Measured | None:
    value, variance = sums.sum(axis=1)
    return {"value": value, "error": variance**0.5} if np.isfinite(value) else None
