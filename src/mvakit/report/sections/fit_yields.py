"""The histograms and yields of a fit, before and after it."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from mvakit.records.fit import Channel, FitRecord
from mvakit.records.run import RunRecord
from mvakit.report.drawing import as_array, short_label
from mvakit.report.fit_parts import (
    DRAWN_CHANNELS,
    described_fit,
    point_label,
    shifts_of,
    systematics_of,
)
from mvakit.report.parts import Item, Plot, Section
from mvakit.report.stacks import stacked_figure
from mvakit.report.tables import yield_tables

ORDER = 2
WITHOUT_METHODS = MANY_PLOTS = True
_DRAWN_POINTS = 6
_AUTOMATIC_BINS = (
    "The bins are automatic, and each has enough simulated background events. They are drawn "
    "equally wide."
)


def sections(results: RunRecord) -> Iterator[Section]:
    fit, _, which = described_fit(results)
    if not fit:
        return
    items: list[Item] = []
    if points := {name: p for name, p in results.get("points", {}).items() if "fit" in p}:
        spread = np.linspace(0, len(points) - 1, _DRAWN_POINTS).round().astype(int)
        for name in (list(points)[k] for k in np.unique(spread)):
            items += _plots(points[name]["fit"], name, point_label(points[name]))
    else:
        items += _plots(fit)
    items += [which] if which else []
    yield Section("Yields in the fit", [*items, *(table.shown() for table in yield_tables(fit))])


def _plots(fit: FitRecord, point: str = "", label: str = "") -> Iterator[Plot]:
    for name, channel in list(fit["channels"].items())[:DRAWN_CHANNELS]:
        category = channel["category"]
        stem = "_".join(filter(None, ["score_histograms", point, category and name]))
        note = ", ".join(filter(None, [label, category and short_label(category)]))
        yield _before(stem, channel, note)
        if channel["recorded"] and "fitted_errors" in channel:
            yield _after(
                f"{stem}_after_fit", channel, ", ".join(filter(None, [note, "after the fit"]))
            )


def _before(name: str, channel: Channel, note: str) -> Plot:
    shifts = [shifts_of(channel, systematic, False) for systematic in systematics_of(channel)]
    below = sum(np.minimum(pair, 0).min(axis=0) ** 2 for pair in shifts) ** 0.5
    above = sum(np.maximum(pair, 0).max(axis=0) ** 2 for pair in shifts) ** 0.5
    draw = partial(
        stacked_figure,
        channel,
        channel["variable"],
        systematic=(below, above) if shifts else None,
        equal_widths=channel["automatic_bins"],
        note=note,
    )
    remark = _AUTOMATIC_BINS if channel["automatic_bins"] else ""
    return Plot(name, draw, f"The yields before the fit. {remark}")


def _after(name: str, channel: Channel, note: str) -> Plot:
    fitted = channel.copy()
    fitted["samples"] = {
        process: sample | {"yields": sample["fitted_yields"]}
        for process, sample in channel["samples"].items()
    }
    draw = partial(
        stacked_figure,
        fitted,
        channel["variable"],
        equal_widths=channel["automatic_bins"],
        note=note,
        fitted_errors=as_array(channel["fitted_errors"]),
    )
    caption = (
        "The yields after the fit. The data are compared with the sum of signal and background."
    )
    return Plot(name, draw, caption)
