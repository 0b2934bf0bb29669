"""Generated events keep the statistical error of the sample that they were learned from.

Where M events were drawn from a region that held N training events, a sum over them has its own
variance Σw², and M/N times as much from the fluctuations of those N. Results are therefore quoted
on rows that have both: a generated event of weight w gets w + a, and an independent twin of weight
−a. The two cancel in every sum, and a is such that their squares add up to w²(1 + M/N). So every
error, also of code that knows nothing of this, is the right one.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mvakit.analysis.data.columns import EventColumn, SampleExpressions
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.sources import OpenFile, OpenSample
from mvakit.analysis.findings import Findings
from mvakit.arrays import Bool, Float64, Int64
from mvakit.errors import Error, listing
from mvakit.events import Damaged, Source
from mvakit.expressions import parse
from mvakit.model.sampling import REGION, REGION_SIZE
from mvakit.stats.events import numbered

_REGION = EventColumn(REGION, defaults_to_zero=True)
_REGION_SIZE = EventColumn(REGION_SIZE, defaults_to_zero=True)
_OVERSAMPLING = EventColumn("oversampling")  # M/N, and 0 for an event that was not generated


def with_marks(read: SampleExpressions, files: list[OpenFile]) -> SampleExpressions:
    """Also read the marks, if the files hold generated events."""
    if not any(name in file.source.schema for file in files for name in (REGION, REGION_SIZE)):
        return read
    return replace(read, columns=read.columns | {_REGION: REGION, _REGION_SIZE: REGION_SIZE})


def drawn_in_regions(samples: list[OpenSample]) -> Counter[float]:
    """How many events these samples hold of each region, before any selection."""
    files: dict[object, Source] = {}
    for sample in (sample for sample in samples if _REGION in sample.expressions.columns):
        if sample.expressions.count:
            raise Error(f"{sample.name!r} holds generated events, so it cannot take a count.")
        files |= {file.keys: file.source for file in sample.files if file.source.n_entries != 0}
    counts = Counter[float]()
    for source in files.values():
        with suppress(Damaged):  # reading the events has dealt with it
            for table in source.chunks([REGION]):
                ids, sizes = np.unique(parse(REGION).numbers(table), return_counts=True)
                counts.update(dict(zip(ids.tolist(), sizes.tolist(), strict=True)))
    return counts


def with_oversampling(events: Dataset, drawn: Counter[float]) -> Dataset:
    if _REGION not in events.columns:
        return events
    ids, region = np.unique(np.nan_to_num(events.columns[_REGION]), return_inverse=True)
    # A variation may read other files, which `drawn` knows nothing of.
    counts = np.maximum([drawn[number] for number in ids.tolist()], np.bincount(region))
    sizes = events.columns[_REGION_SIZE]
    oversampling = np.divide(counts[region], sizes, out=np.zeros(len(events)), where=sizes > 0)
    return events.with_column(_OVERSAMPLING, oversampling)


def with_source_errors(events: Dataset, share: float = 1.0) -> tuple[Dataset, Int64 | None]:
    """The events followed by the twins, and the row of `events` that each is. None if no twins.

    `share` is that of these events among all that were drawn.
    """
    if _OVERSAMPLING not in events.columns:
        return events, None
    oversampling: Float64 = events.columns[_OVERSAMPLING] * share
    twinned = np.flatnonzero(oversampling)
    excess = events.weight * (np.sqrt(1 + 2 * oversampling) - 1) / 2
    rows = np.append(np.arange(len(events)), twinned)
    cluster = events.cluster
    if cluster is not None:
        cluster = numbered(np.append(cluster, cluster.max() + 1 + cluster[twinned]))
    weight = np.append(events.weight + excess, -excess[twinned])
    both = replace(events.take(rows), weight=weight, cluster=cluster)
    return replace(
        both, columns={c: a for c, a in both.columns.items() if c != _OVERSAMPLING}
    ), rows


def source_variance(events: Dataset, rows: Bool) -> float:
    """What the training samples of generators add to the variance of the yield of these rows."""
    if _OVERSAMPLING not in events.columns:
        return 0.0
    return float(np.square(events.weight[rows]) @ events.columns[_OVERSAMPLING][rows])


def remark_on_generated(events: Dataset, findings: Findings) -> None:
    if _OVERSAMPLING not in events.columns:
        return
    generated = events.columns[_OVERSAMPLING] > 0
    if generated.any():
        first = np.unique(events.columns[_REGION][generated], return_index=True)[1]
        sources = events.columns[_REGION_SIZE][generated][first].sum()
        names = [events.samples[k] for k in np.unique(events.sample[generated])]
        findings.note(
            f"{generated.sum():,} events of {listing(names)} were generated, from training samples "
            f"that are worth {sources:,.0f} events. The errors include the statistical error of "
            "those, but not what the generator has learned wrongly."
        )
