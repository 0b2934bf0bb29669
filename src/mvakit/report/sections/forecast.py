"""Forecasts against what then happened, and against persistence."""

from collections.abc import Iterator

import numpy as np
from matplotlib.dates import ConciseDateFormatter

from mvakit.arrays import Array
from mvakit.records.common import Numbers
from mvakit.records.forecast import ForecastRecord
from mvakit.records.run import RunRecord
from mvakit.report import drawing
from mvakit.report.drawing import GREY, SIGNAL, as_array
from mvakit.report.parts import Plot, Section, Table
from mvakit.report.wording import number

ORDER = 15


def sections(results: RunRecord) -> Iterator[Section]:
    if record := results.get("forecast"):
        plot = _curve_plot(record, results["leading"], str(results["target"]))
        yield Section("Forecasts", [plot, _blocks_table(record)])


def _times(record: ForecastRecord, values: Numbers) -> Array:
    time = as_array(values)
    return np.rint(time * 1e6).astype("datetime64[us]") if record["has_dates"] else time


def _curve_plot(record: ForecastRecord, method: str, target: str) -> Plot:
    curve = record["curve"]
    time = _times(record, curve["time"])
    figure, axes = drawing.new_figure(width=8)
    if "low" in curve:
        low, high = as_array(curve["low"]), as_array(curve["high"])
        axes.fill_between(time, low, high, color=SIGNAL, alpha=0.2, linewidth=0, label="Interval")
    axes.plot(time, as_array(curve["persistence"]), color=GREY, linewidth=0.7, label="Persistence")
    axes.plot(time, as_array(curve["forecast"]), color=SIGNAL, label=drawing.short_label(method))
    axes.plot(time, as_array(curve["observed"]), "o", color="black", ms=2, label="Observed")
    axes.set_ylabel(drawing.axis_title(target))
    if record["has_dates"]:
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    else:
        axes.set_xlabel(drawing.axis_title(record["time"]))
    figure.legend(loc="outside upper left", ncols=4)
    caption = (
        f"The latest forecasts of the longest series. Each was made {record['horizon']} step(s) "
        "before the time at which it is drawn, by a model that had learned only from earlier times."
    )
    return Plot("forecast", figure, caption)


def _blocks_table(record: ForecastRecord) -> Table:
    def written(time: float) -> str:
        return str(_times(record, [time])[0])[:19] if record["has_dates"] else f"{time:.10g}"

    methods = list(record["blocks"][0]["rmse"])
    rows = [
        [
            written(block["start"]),
            written(block["end"]),
            *(number(block["rmse"][name]) for name in methods),
            number(block["persistence_rmse"]),
        ]
        for block in record["blocks"]
    ]
    caption = "The RMSE in each block of time. Its models have learned from all that came before."
    return Table(["From", "To", *methods, "Persistence"], rows, caption)
