"""The channels of a fit as a pyhf workspace (schema 1.0.0). Its lists of numbers are arrays."""

import json
from collections.abc import Iterator
from math import ceil, log10
from typing import Any, TypedDict

import numpy as np

from mvakit.analysis.fit.channels import present_samples, rate_factors, summed
from mvakit.analysis.fit.names import SIGNAL_STRENGTH
from mvakit.analysis.fit.variations import rate_and_shape
from mvakit.arrays import Float64
from mvakit.records.fit import Channel, FitResults
from mvakit.records.histograms import SampleHistogram

_LOWEST_FACTOR, _HIGHEST_FACTOR = 1e-10, 10.0  # pyhf's own bounds of a factor
_NEGLIGIBLE = 0.01  # a share of the variance of μ


class _Modifier(TypedDict):
    name: str
    type: str
    data: Any


class _Sample(TypedDict):
    name: str
    data: Float64
    modifiers: list[_Modifier]


class _Channel(TypedDict):
    name: str
    samples: list[_Sample]


class _Observation(TypedDict):
    name: str
    data: Float64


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


def workspace(channels: dict[str, Channel]) -> Workspace:
    """In a blind channel, the expected background stands in for the data."""
    config: _Config = {"poi": SIGNAL_STRENGTH, "parameters": list(_wider_gammas(channels))}
    return {
        "version": "1.0.0",
        "channels": [
            {"name": name, "samples": list(_samples(name, channel))}
            for name, channel in channels.items()
        ],
        "observations": [
            {"name": name, "data": (channel["recorded"] or summed(channel, False))["yields"]}
            for name, channel in channels.items()
        ],
        "measurements": [{"name": "signal_strength", "config": config}],
    }


def as_json(spec: Workspace) -> bytes:
    return json.dumps(spec, default=np.ndarray.tolist).encode()


def _samples(name: str, channel: Channel) -> Iterator[_Sample]:
    has_few_signal_events = _signal_size_matters(channel)
    for process, sample in present_samples(channel).items():
        factors = [SIGNAL_STRENGTH] * sample["signal"] + sample.get("free", [])
        modifiers = [_modifier(factor, "normfactor", None) for factor in factors]
        if has_few_signal_events or not sample["signal"]:
            gammas = f"{'signal_' * sample['signal']}staterror_{name}"
            modifiers.append(_modifier(gammas, "staterror", np.sqrt(sample["variances"])))
        modifiers += _systematics(sample)
        yield {"name": process, "data": sample["yields"], "modifiers": modifiers}


def _modifier(name: str, kind: str, data: object) -> _Modifier:
    return {"name": name, "type": kind, "data": data}


def _signal_size_matters(channel: Channel) -> bool:
    """Mostly it does not, and its factors would only double the number of parameters."""
    signal, background = summed(channel, True), summed(channel, False)
    variances = abs(signal["yields"]) + background["yields"] + background["variances"]
    weights = signal["yields"] / variances
    return bool(weights**2 @ signal["variances"] > _NEGLIGIBLE * (weights @ signal["yields"]))


def _systematics(sample: SampleHistogram) -> Iterator[_Modifier]:
    """A variation is a rate and a shape, as cabinetry writes it and Combine reads it.

    As a shape alone it would be linear, and take a signal to zero within a few σ.
    """
    nominal = sample["yields"]
    for name, sides in sample["variations"].items():
        high, high_shape = rate_and_shape(nominal, sides["up"]["yields"])
        low, low_shape = rate_and_shape(nominal, sides["down"]["yields"])
        yield _modifier(name, "normsys", {"hi": high, "lo": low})
        if (np.abs([high_shape - nominal, low_shape - nominal]) > 1e-11 * abs(nominal)).any():
            yield _modifier(name, "histosys", {"hi_data": high_shape, "lo_data": low_shape})
    for name in sample["rates"]:
        low, high = rate_factors(sample, name)
        yield _modifier(name, "normsys", {"hi": high, "lo": low})


def _wider_gammas(channels: dict[str, Channel]) -> Iterator[_Bounds]:
    for name, channel in channels.items():
        background = summed(channel, False)
        # Where a heavy sample has run out, a bin's error can be many times its yield.
        highest = 1 + 5 * np.sqrt(background["variances"]) / background["yields"]
        if highest.max() > _HIGHEST_FACTOR:
            bounds = [[_LOWEST_FACTOR, max(value, _HIGHEST_FACTOR)] for value in highest.tolist()]
            yield {"name": f"staterror_{name}", "bounds": bounds}


def wider_ranges(results: FitResults) -> dict[str, tuple[float, float]]:
    """For μ and the free factors, where the usual range of 0 to 10 would not hold the results.

    `pyhf cls` needs μ to end at 0 if its best value lies below. Otherwise the end has no effect on
    a limit, and is lowered to hold the interval.
    """
    ranges = {}
    if strength := results.get("signal_strength"):
        value, low = strength["value"], strength["low"]
        beyond = low - (value - low) / 2
        lowest = min(beyond, 0.0) if value > 0 and "observed_limit" in results else 0.0
        limits = [*results["expected_limit"], results.get("observed_limit") or 0, strength["high"]]
        ranges[SIGNAL_STRENGTH] = lowest, _round_above(2 * max(limits))
    for name, factor in results.get("normalisations", {}).items():
        ranges[name] = 0.0, _round_above(factor["value"] + 5 * factor["error"])
    return {name: ends for name, ends in ranges.items() if ends != (0, _HIGHEST_FACTOR)}


def _round_above(value: float) -> float:
    return max(10.0 ** ceil(log10(value)), _HIGHEST_FACTOR)
