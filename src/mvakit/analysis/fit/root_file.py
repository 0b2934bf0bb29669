"""`histograms.root`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mvakit.analysis.fit.names import OBSERVED
from mvakit.arrays import Float64
from mvakit.records.fit import Channel
from mvakit.records.histograms import BinContents, SampleHistogram
from mvakit.runtime.outputs import temporary_folder

FILE_NAME = "histograms.root"


class Histogram(NamedTuple):
    path: str
    edges: Float64
    axis_title: str
    contents: BinContents


def channel_histograms(folder: str, channel: Channel, axis_title: str) -> Iterator[Histogram]:
    for name, sample in channel["samples"].items():
        yield from sample_histograms(f"{folder}/{name}", sample, channel["edges"], axis_title)
    if data := channel["recorded"]:
        yield Histogram(f"{folder}/{OBSERVED}", channel["edges"], axis_title, data)


def sample_histograms(
    path: str, sample: SampleHistogram, edges: Float64, axis_title: str
) -> Iterator[Histogram]:
    yield Histogram(path, edges, axis_title, sample)
    for systematic, sides in sample["variations"].items():
        yield Histogram(f"{path}_{systematic}Up", edges, axis_title, sides["up"])
        yield Histogram(f"{path}_{systematic}Down", edges, axis_title, sides["down"])


def root_file(histograms: list[Histogram]) -> bytes:
    import uproot  # which is slow to import

    with temporary_folder() as folder:
        path = Path(folder, FILE_NAME)
        with uproot.recreate(path) as file:
            file.update({histogram.path: _th1(histogram) for histogram in histograms})
        return path.read_bytes()


def _th1(histogram: Histogram) -> Any:
    from uproot.writing.identify import to_TAxis, to_TH1x

    name, edges = histogram.path.rpartition("/")[2], histogram.edges
    yields, variances = histogram.contents["yields"], histogram.contents["variances"]
    centres, total, variance = (edges[1:] + edges[:-1]) / 2, yields.sum(), variances.sum()
    return to_TH1x(
        fName=name,
        fTitle=name,
        data=np.pad(yields, 1),
        fEntries=total**2 / variance if variance else 0.0,
        fTsumw=total,
        fTsumw2=variance,
        fTsumwx=yields @ centres,
        fTsumwx2=yields @ centres**2,
        fSumw2=np.pad(variances, 1),
        fXaxis=to_TAxis("xaxis", histogram.axis_title, len(yields), edges[0], edges[-1], edges),
    )
