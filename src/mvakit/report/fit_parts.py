"""What the sections on the fit share."""

import numpy as np

from mvakit.arrays import Float64
from mvakit.records.fit import MEDIAN, Channel, FitRecord, PointRecord, is_bad
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import as_array, short_label
from mvakit.report.summary import interval, p_value, point_title
from mvakit.report.wording import number

DRAWN_CHANNELS = 12


def described_point(results: RunRecord) -> PointRecord | None:
    """The middle one of those that have a fit."""
    points = [point for point in results.get("points", {}).values() if "fit" in point]
    return points[(len(points) - 1) // 2] if points else None


def described_fit(results: RunRecord) -> tuple[FitRecord | None, str, str]:
    """The fit, or that of the middle point; a label for its plots; and a sentence that says so."""
    if not (middle := described_point(results)):
        return results.get("fit"), "", ""
    return middle["fit"], point_label(middle), f"This is for {point_title(middle)}."


def point_label(point: PointRecord) -> str:
    return ", ".join(
        f"{short_label(name)} = {value:g} {drawing.unit_of(name) or ''}".strip()
        for name, value in point["parameters"].items()
    )


def systematics_of(channel: Channel) -> list[str]:
    samples = channel["samples"].values()
    return list(dict.fromkeys(n for s in samples for n in [*s["variations"], *s["rates"]]))


def nominal_yields(channel: Channel, signal: bool) -> Float64:
    samples = channel["samples"].values()
    return as_array([s["yields"] for s in samples if s["signal"] == signal]).sum(axis=0)


def shifts_of(channel: Channel, systematic: str, signal: bool) -> Float64:
    """How the signal, or the total background, changes in each bin at −1σ and at +1σ."""
    shifts = np.zeros((2, len(channel["edges"]) - 1))
    for sample in (s for s in channel["samples"].values() if s["signal"] == signal):
        nominal = as_array(sample["yields"])
        if sides := sample["variations"].get(systematic):
            shifts += as_array([sides["down"]["yields"], sides["up"]["yields"]]) - nominal
        elif factor := sample["rates"].get(systematic):
            down = sample.get("rates_down", {}).get(systematic, 1 / factor)
            shifts += np.outer([down - 1, factor - 1], nominal)
    return shifts


def result_cells(fit: FitRecord) -> dict[str, str]:
    if "expected_limit" not in fit:
        return {}
    limits, cells = [number(limit, 3) for limit in fit["expected_limit"]], {}
    if "observed_limit" in fit:
        if "signal_strength" in fit:
            cells["μ"] = "–" if is_bad(fit) else interval(fit["signal_strength"])
        significance = fit["observed_significance"]
        cells["Observed limit"] = number(fit["observed_limit"], 3)
        cells["Observed significance"] = "–" if significance is None else f"{significance:.2f}"
    cells["Expected limit"] = limits[MEDIAN]
    cells["±1σ"], cells["±2σ"] = f"{limits[1]} to {limits[3]}", f"{limits[0]} to {limits[4]}"
    cells["Expected significance"] = number(fit["expected_significance"], 3)
    if fit.get("goodness") is not None:
        cells["Goodness of fit"] = p_value(fit["goodness"])
    return cells
