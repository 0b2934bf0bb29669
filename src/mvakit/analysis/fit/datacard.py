"""The channels of a fit as a datacard for Combine, and the histograms that only it needs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mvakit.analysis.config.values import plain_names
from mvakit.analysis.fit.channels import present_samples, rate_factors, summed
from mvakit.analysis.fit.names import MINUS_ONE, OBSERVED
from mvakit.analysis.fit.root_file import FILE_NAME, Histogram, sample_histograms
from mvakit.arrays import Float64
from mvakit.records.fit import Channel
from mvakit.records.histograms import BinContents, SampleHistogram

ASIMOV_FOLDER, PARTS_FOLDER = "asimov", "parts"
_RULE = "-" * 80
_NEGLIGIBLE = 0.05  # of the statistical error of a bin's count


class _Column(NamedTuple):
    channel: str
    process: str
    sample: SampleHistogram
    is_part: bool = False  # of a process with negative bins
    is_subtracted: bool = False


def datacard(
    channels: dict[str, Channel],
    folders: dict[str, str],
    counts: dict[str, Float64],
    ranges: dict[str, tuple[float, float]],
) -> tuple[str, list[Histogram]]:
    """Each channel has its folder in the ROOT file and its counts. All names must be plain ones.

    Combine needs an observation. While blind it gets the expected one, under another name.
    """
    columns = [column for name, channel in channels.items() for column in _columns(name, channel)]
    is_signal = {column.process: column.sample["signal"] for column in columns}
    signals = [process for process, signal in is_signal.items() if signal]
    backgrounds = [process for process, signal in is_signal.items() if not signal]
    numbers = {p: -k for k, p in enumerate(signals)} | {p: k for k, p in enumerate(backgrounds, 1)}
    systematics = list(_systematic_rows([column.sample for column in columns]))
    table = _aligned(
        [
            ["bin", "", *(column.channel for column in columns)],
            ["process", "", *(column.process for column in columns)],
            ["process", "", *(str(numbers[column.process]) for column in columns)],
            ["rate", "", *(_exact(column.sample["yields"].sum()) for column in columns)],
            *systematics,
        ]
    )
    shapes, histograms = [], list[Histogram]()
    for name, channel in channels.items():
        edges, title, parts = (
            channel["edges"],
            channel["variable"],
            f"{PARTS_FOLDER}/{folders[name]}",
        )
        shapes.append(_shapes("*", name, folders[name]))
        for column in (c for c in columns if c.channel == name and c.is_part):
            shapes.append(_shapes(column.process, name, parts))
            histograms += sample_histograms(
                f"{parts}/{column.process}", column.sample, edges, title
            )
        if not channel["recorded"]:
            path = f"{ASIMOV_FOLDER}/{folders[name]}/background"
            contents: BinContents = {"yields": counts[name], "variances": counts[name]}
            shapes.append(f"shapes {OBSERVED} {name} {FILE_NAME} {path}")
            histograms.append(Histogram(path, edges, title, contents))
    blocks = [
        [
            f"imax {len(channels)} number of bins",
            f"jmax {len(numbers) - 1} number of processes minus 1",
            f"kmax {len(systematics)} number of nuisance parameters",
        ],
        shapes,
        _aligned(
            [["bin", *channels], ["observation", *(_exact(counts[n].sum()) for n in channels)]]
        ),
        table[:4],
        [*table[4:], *_factor_rows(columns, ranges), "* autoMCStats 0"],
    ]
    return f"\n{_RULE}\n".join("\n".join(block) for block in blocks) + "\n", histograms


def _shapes(process: str, channel: str, folder: str) -> str:
    return f"shapes {process} {channel} {FILE_NAME} {folder}/$PROCESS {folder}/$PROCESS_$SYSTEMATIC"


def _columns(name: str, channel: Channel) -> Iterator[_Column]:
    """Combine raises a negative bin to zero. So such bins become a process that is scaled by −1."""
    allowed = _NEGLIGIBLE * np.sqrt(summed(channel, False)["yields"])
    for process, sample in present_samples(channel).items():
        yields = sample["yields"]
        sides = [side["yields"] for pair in sample["variations"].values() for side in pair.values()]  # type: ignore[index]
        if (yields >= -allowed).all() and all(one.sum() > 0 for one in [yields, *sides]):
            yield _Column(name, process, sample)
            continue
        negative = plain_names([f"{process}_negative"], channel["samples"])[0]
        for part, sign, bins in (process, 1, yields >= 0), (negative, -1, yields < 0):
            if yields[bins].any():
                yield _Column(name, part, _part(sample, sign * bins), True, sign < 0)


def _part(sample: SampleHistogram, signs: Float64) -> SampleHistogram:
    nominal = signs * sample["yields"]

    def part(contents: BinContents) -> BinContents:
        yields = np.maximum(signs * contents["yields"], 1e-3 * nominal)
        return {"yields": yields, "variances": contents["variances"] * signs**2}

    variations = sample["variations"].items()
    return {
        **sample,
        "yields": nominal,
        "variances": sample["variances"] * signs**2,
        "variations": {n: {"up": part(v["up"]), "down": part(v["down"])} for n, v in variations},
    }


def _systematic_rows(samples: list[SampleHistogram]) -> Iterator[list[str]]:
    """A rate that is a variation for some processes is a `shape?`: an lnN where there is none."""
    for name in dict.fromkeys(
        n for sample in samples for n in [*sample["variations"], *sample["rates"]]
    ):
        kinds = {"shape" for sample in samples if name in sample["variations"]}
        kinds |= {"lnN" for sample in samples if name in sample["rates"]}
        kind = "shape?" if len(kinds) > 1 else kinds.pop()
        yield [name, kind, *(_effect(sample, name) for sample in samples)]


def _effect(sample: SampleHistogram, name: str) -> str:
    if name not in sample["rates"]:
        return "1" if name in sample["variations"] else "-"
    down, up = rate_factors(sample, name)
    return _exact(up) if down == 1 / up else f"{_exact(down)}/{_exact(up)}"


def _factor_rows(columns: list[_Column], ranges: dict[str, tuple[float, float]]) -> Iterator[str]:
    for column in columns:
        place = f"rateParam {column.channel} {column.process}"
        for name in column.sample.get("free", []):
            yield f"{name} {place} 1 [0,{ranges.get(name, (0, 10))[1]:g}]"
        if column.is_subtracted:
            yield f"{MINUS_ONE} {place} -1"
    if any(column.is_subtracted for column in columns):
        yield f"nuisance edit freeze {MINUS_ONE}"


def _exact(number: float) -> str:
    return f"{number:.12g}"


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
