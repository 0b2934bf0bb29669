"""The channels of a fit as a pyhf workspace, in version 1.0.0 of its schema."""

from collections.abc import Iterator
from math import ceil, log10
from typing import TypedDict

import numpy as np

from mvakit.analysis.fit.names import SIGNAL_STRENGTH
from mvakit.analysis.fit.templates import fitted_data, present_samples, total_background
from mvakit.records.fit import Channel
from mvakit.records.histograms import SampleHistogram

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
