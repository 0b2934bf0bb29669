"""`histograms.root`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mvakit.analysis.fit.names import OBSERVED
from mvakit.analysis.fit.templates import observed
from mvakit.arrays import Float64
from mvakit.records.fit import Channel
from mvakit.records.histograms import BinContents
from mvakit.runtime.outputs import temporary_folder

FILE_NAME = "histograms.root"


class Histogram(NamedTuple):
    path: str
    edges: Float64
    axis_title: str
    contents: BinContents


def channel_histograms(folder: str, channel: Channel, axis_title: str) -> Iterator[Histogram]:
    named: dict[str, BinContents] = {}
    for name, sample in channel["samples"].items():
        named[name] = sample
        for systematic, sides in sample["variations"].items():
            named[f"{name}_{systematic}Up"] = sides["up"]
            named[f"{name}_{systematic}Down"] = sides["down"]
    if data := observed(channel):
        named[OBSERVED] = data
    for name, contents in named.items():
        yield Histogram(f"{folder}/{name}", channel["edges"], axis_title, contents)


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
