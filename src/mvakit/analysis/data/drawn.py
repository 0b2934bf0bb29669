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
from typing import NamedTuple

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
_OVERSAMPLING = EventColumn("oversampling")  # M/N: what adds to a row's variance, in units of w²


class Drawn(NamedTuple):
    counts: Counter[float]  # of the events in each region, before any selection
    process_of: dict[str, str]  # by the name of the sample; empty for all that name none


def with_marks(read: SampleExpressions, files: list[OpenFile]) -> SampleExpressions:
    """Also read the marks, if the files hold generated events."""
    if not any(name in file.source.schema for file in files for name in (REGION, REGION_SIZE)):
        return read
    return replace(read, columns=read.columns | {_REGION: REGION, _REGION_SIZE: REGION_SIZE})


def drawn_in_regions(samples: list[OpenSample]) -> Drawn:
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
    return Drawn(counts, {sample.name: sample.keys.process or "" for sample in samples})


def with_oversampling(events: Dataset, drawn: Drawn) -> Dataset:
    if _REGION not in events.columns:
        return events
    ids, region = np.unique(np.nan_to_num(events.columns[_REGION]), return_inverse=True)
    # A variation may read other files, which `drawn` knows nothing of.
    counts = np.maximum([drawn.counts[number] for number in ids.tolist()], np.bincount(region))
    sizes = events.columns[_REGION_SIZE]
    oversampling = np.divide(counts[region], sizes, out=np.zeros(len(events)), where=sizes > 0)
    processes = [drawn.process_of.get(name, "") for name in events.samples]
    kind = np.unique(processes, return_inverse=True)[1][events.sample]
    if events.classes:
        kind = kind * len(events.classes) + events.y
    for rows in (kind == k for k in np.unique(kind[sizes > 0])):
        oversampling[rows] = _beside_source(oversampling[rows], np.abs(events.weight[rows]))
    return events.with_column(_OVERSAMPLING, oversampling)


def _beside_source(oversampling: Float64, weight: Float64) -> Float64:
    """Real events of the same class and process are taken to be what the generator learned from.

    Two parts with the shares a ≥ b of the yield then fluctuate together, which adds 2ab to their
    variances a² + b². The larger part takes it, and so has its own raised by 3 times at most.
    """
    is_generated = oversampling > 0
    generated, real = weight[is_generated].sum(), weight[~is_generated].sum()
    if real > generated:
        return np.where(is_generated, oversampling, 2 * generated / real)
    return oversampling * (1 + 2 * real / generated) if real else oversampling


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
    generated = events.columns[_REGION_SIZE] > 0
    if generated.any():
        first = np.unique(events.columns[_REGION][generated], return_index=True)[1]
        sources = events.columns[_REGION_SIZE][generated][first].sum()
        names = [events.samples[k] for k in np.unique(events.sample[generated])]
        beside = (
            " Real events of the same class count as part of those, unless the samples name "
            "another `process`."
        )
        findings.note(
            f"{generated.sum():,} events of {listing(names)} were generated, from training samples "
            f"that are worth {sources:,.0f} events. The errors include the statistical error of "
            "those, but not what the generator has learned wrongly."
            + ("" if generated.all() else beside)
        )
