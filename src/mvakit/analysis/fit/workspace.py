"""The channels of a fit as a pyhf workspace (schema 1.0.0), and as a datacard for Combine."""

from collections.abc import Iterator
from math import ceil, log10
from typing import TypedDict

import numpy as np

from mvakit.analysis.fit.names import OBSERVED, SIGNAL_STRENGTH
from mvakit.analysis.fit.root_file import FILE_NAME
from mvakit.analysis.fit.templates import fitted_data, observed, present_samples, total_background
from mvakit.records.fit import Channel
from mvakit.records.histograms import SampleHistogram

ASIMOV_FOLDER = "asimov"
_RULE = "-" * 80
_LOWEST_FACTOR, _HIGHEST_FACTOR = 1e-10, 10.0  # pyhf's own bounds of a factor


class _Modifier(TypedDict):
    name: str
    type: str
    data: dict[str, float] | dict[str, list[float]] | list[float] | None


class _Sample(TypedDict):
    name: str
    data: list[float]
    modifiers: list[_Modifier]


class _Channel(TypedDict):
    name: str
    samples: list[_Sample]


class _Observation(TypedDict):
    name: str
    data: list[float]


class _Bounds(TypedDict):
    name: str
    bounds: list[list[float]]


class _Config(TypedDict):
    poi: str
    parameters: list[_Bounds]


class _Measurement(TypedDict):
    name: str
    config: _Config


class Workspace(TypedDict):
    version: str
    channels: list[_Channel]
    observations: list[_Observation]
    measurements: list[_Measurement]


def workspace(channels: dict[str, Channel], largest_limit: float = 1.0) -> Workspace:
    """The range of μ is widened to hold `largest_limit`, so that pyhf can test that value."""
    config: _Config = {
        "poi": SIGNAL_STRENGTH,
        "parameters": list(_wider_bounds(channels, largest_limit)),
    }
    return {
        "version": "1.0.0",
        "channels": [
            {"name": name, "samples": _samples(name, channel)} for name, channel in channels.items()
        ],
        "observations": [
            {"name": name, "data": fitted_data(channel)["yields"].tolist()}
            for name, channel in channels.items()
        ],
        "measurements": [{"name": "signal_strength", "config": config}],
    }


def _samples(name: str, channel: Channel) -> list[_Sample]:
    return [
        {"name": process, "data": sample["yields"].tolist(), "modifiers": _modifiers(name, sample)}
        for process, sample in present_samples(channel).items()
    ]


def _modifiers(channel: str, sample: SampleHistogram) -> list[_Modifier]:
    modifiers: list[_Modifier] = []
    if sample["signal"]:
        modifiers.append({"name": SIGNAL_STRENGTH, "type": "normfactor", "data": None})
    else:
        errors = np.sqrt(sample["variances"]).tolist()
        modifiers.append({"name": f"staterror_{channel}", "type": "staterror", "data": errors})
    for name, sides in sample["variations"].items():
        up, down = sides["up"]["yields"].tolist(), sides["down"]["yields"].tolist()
        modifiers.append(
            {"name": name, "type": "histosys", "data": {"hi_data": up, "lo_data": down}}
        )
    for name, factor in sample["rates"].items():
        modifiers.append(
            {"name": name, "type": "normsys", "data": {"hi": factor, "lo": 1 / factor}}
        )
    return modifiers


def _wider_bounds(channels: dict[str, Channel], largest_limit: float) -> Iterator[_Bounds]:
    if 2 * largest_limit > _HIGHEST_FACTOR:
        yield {"name": SIGNAL_STRENGTH, "bounds": [[0.0, 10.0 ** ceil(log10(2 * largest_limit))]]}
    for name, channel in channels.items():
        background = total_background(channel)
        # Where a heavy sample has run out, a bin's error can be many times its yield.
        highest = 1 + 5 * np.sqrt(background["variances"]) / background["yields"]
        if highest.max() > _HIGHEST_FACTOR:
            bounds = [[_LOWEST_FACTOR, max(value, _HIGHEST_FACTOR)] for value in highest.tolist()]
            yield {"name": f"staterror_{name}", "bounds": bounds}


def asimov_path(folder: str) -> str:
    """Combine needs an observation. While blind it gets the background, under another name."""
    return f"{ASIMOV_FOLDER}/{folder}/background"


def datacard(channels: dict[str, Channel], folders: dict[str, str]) -> str:
    """`folders` gives each channel's folder in the ROOT file. All names must be plain ones."""
    columns = [
        (name, process, sample)
        for name, channel in channels.items()
        for process, sample in present_samples(channel).items()
    ]
    is_signal = {process: sample["signal"] for _, process, sample in columns}
    signals = [process for process, signal in is_signal.items() if signal]
    backgrounds = [process for process, signal in is_signal.items() if not signal]
    numbers = {p: -k for k, p in enumerate(signals)} | {p: k for k, p in enumerate(backgrounds, 1)}
    systematics = list(_systematic_rows([sample for _, _, sample in columns]))
    totals = [_exact(fitted_data(channel)["yields"].sum()) for channel in channels.values()]
    table = _aligned(
        [
            ["bin", "", *(name for name, _, _ in columns)],
            ["process", "", *(process for _, process, _ in columns)],
            ["process", "", *(str(numbers[process]) for _, process, _ in columns)],
            ["rate", "", *(_exact(sample["yields"].sum()) for _, _, sample in columns)],
            *systematics,
        ]
    )
    blocks = [
        [
            f"imax {len(channels)} number of bins",
            f"jmax {len(numbers) - 1} number of processes minus 1",
            f"kmax {len(systematics)} number of nuisance parameters",
        ],
        [line for name, channel in channels.items() for line in _shapes(name, channel, folders)],
        _aligned([["bin", *channels], ["observation", *totals]]),
        table[:4],
        [*table[4:], "* autoMCStats 0"],
    ]
    return f"\n{_RULE}\n".join("\n".join(block) for block in blocks) + "\n"


def _shapes(name: str, channel: Channel, folders: dict[str, str]) -> Iterator[str]:
    folder = folders[name]
    yield f"shapes * {name} {FILE_NAME} {folder}/$PROCESS {folder}/$PROCESS_$SYSTEMATIC"
    if not observed(channel):
        yield f"shapes {OBSERVED} {name} {FILE_NAME} {asimov_path(folder)}"


def _systematic_rows(samples: list[SampleHistogram]) -> Iterator[list[str]]:
    for name in dict.fromkeys(name for sample in samples for name in sample["variations"]):
        yield [name, "shape", *("1" if name in s["variations"] else "-" for s in samples)]
    for name in dict.fromkeys(name for sample in samples for name in sample["rates"]):
        factors = (sample["rates"].get(name) for sample in samples)
        yield [name, "lnN", *("-" if factor is None else _exact(factor) for factor in factors)]


def _exact(number: float) -> str:
    return f"{number:.12g}"


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
