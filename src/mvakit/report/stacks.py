"""Stacked backgrounds with their uncertainty, the signal over them, and data with a ratio panel."""

from itertools import pairwise
from math import floor, log10
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mvakit.arrays import Float64
from mvakit.records.common import Numbers
from mvakit.records.histograms import BinContents, SampleHistogram, ScoreHistograms
from mvakit.report import drawing, style
from mvakit.report.drawing import as_array, short_label
from mvakit.report.style import StyledFigure
from mvakit.report.wording import number

_BACKGROUND_COLOURS = [drawing.colour(k) for k in (0, 1, 4, 9, 7, 5, 8)]
_SIGNAL_COLOURS = [drawing.colour(2), drawing.colour(3), "#00553a", drawing.colour(6)]
_SIGNAL_LINES = ("-", "--")
_BAND: Any = {"fill": False, "hatch": "/////", "edgecolor": "#555555", "linewidth": 0}
_POINTS: Any = {"fmt": "o", "color": "black", "elinewidth": 1, "zorder": 5}
_MOST_TICKS = 11


class _Prediction(NamedTuple):
    """The sum of the backgrounds, and the edges of its uncertainty band."""

    total: Float64
    low: Float64
    high: Float64


def stacked_figure(
    histograms: ScoreHistograms,
    variable: str,
    *,
    systematic: tuple[Numbers, Numbers] | None = None,
    equal_widths: bool = False,
    log: bool | None = None,
    note: str = "",
    fitted_errors: Numbers | None = None,
) -> Figure:
    """Draw the yields of each sample, and the data where they are not blinded.

    `systematic` is how far the total background may fall and rise in each bin. `equal_widths` draws
    all bins equally wide. `note` is written inside the frame. Without `log`, the yields decide.
    With `fitted_errors`, the data are compared with the sum of signal and background.
    """
    edges = as_array(histograms["edges"])
    x = np.arange(len(edges), dtype=float) if equal_widths else edges
    samples = histograms["samples"]
    signals = {n: _yields(sums) for n, sums in samples.items() if sums["signal"]}
    backgrounds = {n: sums for n, sums in samples.items() if not sums["signal"]}
    prediction = _prediction(x, list(backgrounds.values()), systematic)
    if fitted_errors is not None:
        total = sum(signals.values(), prediction.total)
        prediction = _Prediction(total, total - fitted_errors, total + fitted_errors)
    data = histograms["recorded"]
    counts = as_array(data["yields"]) if data else np.full(len(x) - 1, np.nan)
    has_ratio = bool(np.isfinite(counts).any())
    if log is None:
        log = _needs_log(prediction.total, list(signals.values()), counts)

    figure, axes, lowest = _panels(has_ratio)
    stacked = _draw_backgrounds(axes, x, backgrounds)
    if not np.allclose(stacked, prediction.total, rtol=0.01, atol=0):
        axes.stairs(prediction.total, x, baseline=None, color="black", linewidth=1, zorder=3)
        axes.plot([], [], color="black", linewidth=1, label="Total")
    label = "Stat. unc." if systematic is None else "Stat. + syst. unc."
    label = label if fitted_errors is None else "Fitted unc."
    axes.stairs(prediction.high, x, baseline=prediction.low, label=label, **_BAND)
    lines = _draw_signals(axes, x, signals, prediction.total, log)
    # A logarithmic axis shows the top of each signal, but not its far tails.
    drawn = [prediction.total, counts, as_array([line.max() / 10 for line in lines])]
    tops = [prediction.high, stacked, *lines]
    if data and has_ratio:
        tops.append(_draw_data(axes, lowest, x, data, prediction))
        _shade_blinded([axes, lowest], x, counts)
        is_estimated = any(sums.get("from_data") for sums in samples.values())
        divisor = "fit" if fitted_errors is not None else "pred." if is_estimated else "sim."
        lowest.set_ylabel(f"Data / {divisor}", loc="center")
    n_rows = _draw_legend(axes, note)
    _set_range(axes, np.concatenate(drawn), np.concatenate(tops), log, n_rows)
    axes.set(xlabel="", ylabel=_yield_title(edges, variable))
    lowest.set(xlabel=drawing.axis_title(variable), xlim=(x[0], x[-1]))
    if equal_widths:
        _label_edges(lowest, edges)
    elif drawing.is_logarithmic(edges):
        lowest.set_xscale("log")
    elif np.allclose(np.diff(edges), 1) and edges[0] % 1 == 0.5:
        lowest.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def _prediction(
    edges: Float64, backgrounds: list[SampleHistogram], systematic: tuple[Numbers, Numbers] | None
) -> _Prediction:
    zeros = np.zeros(len(edges) - 1)
    total = sum(map(_yields, backgrounds), zeros)
    error = np.sqrt(sum((np.nan_to_num(as_array(h["variances"])) for h in backgrounds), zeros))
    down, up = as_array((zeros, zeros) if systematic is None else systematic)
    return _Prediction(total, total - np.hypot(error, down), total + np.hypot(error, up))


def _yields(sample: SampleHistogram) -> Float64:
    return np.nan_to_num(as_array(sample["yields"]))


def _needs_log(background: Float64, signals: list[Float64], counts: Float64) -> bool:
    """Whether a third of the bins, or those that say most of the signal, would vanish without."""
    filled = background > 0
    if not filled.any():
        return False
    highest = np.nanmax(np.concatenate([background, *signals, counts]))
    total = background + np.abs(sum(signals, 0 * background))
    sensitivity = (total - background)[filled] ** 2 / total[filled]
    hidden = sensitivity @ (total[filled] < highest / 15)
    is_hidden = hidden > sensitivity.sum() / 4
    return bool(is_hidden or np.quantile(background[filled], 1 / 3) < highest / 50)


def _panels(has_ratio: bool) -> tuple[StyledFigure, Axes, Axes]:
    """The figure, its main panel and its lowest. Fixed margins save the time of a layout."""
    height = 4.9 if has_ratio else 4.1
    figure = StyledFigure(drawing.WIDTH, height, layout="none")
    margins = {"left": 0.155, "right": 0.965, "bottom": 0.56 / height, "top": 1 - 0.1 / height}
    if not has_ratio:
        axes = figure.subplots(gridspec_kw=margins)
        return figure, axes, axes
    grid = {**margins, "height_ratios": (3, 1), "hspace": 0.07}
    axes, ratio = figure.subplots(2, sharex=True, gridspec_kw=grid)
    figure.align_ylabels()
    return figure, axes, ratio


def _draw_backgrounds(axes: Axes, edges: Float64, samples: dict[str, SampleHistogram]) -> Float64:
    """The largest lies on top. A sample has the same colour in every plot, where they suffice.

    What is negative cannot be stacked, and shows only in the total. Return the stack's heights.
    """
    parts = {name: _yields(sample).clip(0) for name, sample in samples.items()}
    largest_first = sorted(parts, key=lambda name: -parts[name].sum())
    n_colours, chosen = len(_BACKGROUND_COLOURS), style.current().get("colours", {})
    automatic = [name for name in largest_first if name not in chosen]
    rest = automatic[n_colours - 1 :] if len(automatic) > n_colours else []
    named = [name for name in parts if name in automatic and name not in rest]
    colours = dict(zip(named, _BACKGROUND_COLOURS, strict=False)) | chosen
    layers = [
        (parts[name], _label_of(name, samples[name]), colours[name])
        for name in largest_first
        if name not in rest and parts[name].any()
    ]
    if rest:
        others = np.sum([parts[name] for name in rest], axis=0)
        layers.append((others, f"{len(rest)} others", _BACKGROUND_COLOURS[-1]))
    if not layers:
        return np.zeros(1)
    levels = np.cumsum([0 * edges[1:], *(heights for heights, _, _ in layers[::-1])], axis=0)[::-1]
    for (_, label, fill), (top, bottom) in zip(layers, pairwise(levels), strict=True):
        axes.stairs(top, edges, baseline=bottom, fill=True, color=fill, linewidth=0, label=label)
    stacked: Float64 = levels[0]
    return stacked


def _label_of(name: str, sample: SampleHistogram) -> str:
    return short_label(name, 22) + (" (from data)" if sample.get("from_data") else "")


def _colour_of(name: str, default: str) -> str:
    return style.current().get("colours", {}).get(name, default)


def _draw_signals(
    axes: Axes, edges: Float64, signals: dict[str, Float64], background: Float64, log: bool
) -> list[Float64]:
    """Draw each as a line, enlarged by a power of ten if it would vanish. Return the heights."""
    names = list(signals)[: len(_SIGNAL_COLOURS) * len(_SIGNAL_LINES)]
    heights = []
    for k, name in enumerate(names):
        yields, label = signals[name], short_label(name, 22)
        if not log and 0 < yields.max() < background.max() / 10:
            factor = 10.0 ** floor(log10(background.max() / yields.max()))
            yields, label = yields * factor, f"{label} × {number(factor)}"
        line, colour = divmod(k, len(_SIGNAL_COLOURS))
        look: Any = {
            "color": _colour_of(name, _SIGNAL_COLOURS[colour]),
            "linestyle": _SIGNAL_LINES[line],
        }
        axes.stairs(yields, edges, baseline=None, linewidth=1.6, zorder=4, **look)
        axes.plot([], [], label=label, **look)
        heights.append(yields)
    return heights


def _draw_data(
    axes: Axes, ratio: Axes, edges: Float64, data: BinContents, prediction: _Prediction
) -> Float64:
    """Draw the data and their ratio to the background. Return the tops of the error bars."""
    counts, variances = as_array([data["yields"], data["variances"]])
    # Counts get Garwood's interval, and weighted data the root of their variance.
    if np.array_equal(counts, variances, equal_nan=True):
        from hist.intervals import poisson_interval  # slow to import, and only data need it

        errors = np.abs(poisson_interval(counts) - counts)
    else:
        errors = np.sqrt([variances, variances])
    centres = (edges[1:] + edges[:-1]) / 2
    if drawing.is_logarithmic(edges):
        centres = np.sqrt(edges[1:] * edges[:-1])
    total = np.where(prediction.total > 0, prediction.total, np.nan)
    counts = np.where((counts == 0) & np.isnan(total), np.nan, counts)
    axes.errorbar(centres, counts, errors, label="Data", **_POINTS)

    high, low = np.nan_to_num([prediction.high / total, prediction.low / total], nan=1)
    ratio.stairs(high, edges, baseline=low, **_BAND)
    ratio.axhline(1, color=drawing.GREY, linewidth=0.8)
    ratios = counts / total
    ratio.errorbar(centres, ratios, errors / total, **_POINTS)
    deviations = np.abs(ratios[np.isfinite(ratios)] - 1)
    typical = np.quantile(deviations, 0.8) if len(deviations) else 0
    reach = next((r for r in (0.25, 0.55) if 1.5 * typical < r), max(1.2 * typical, 1.2))
    bottom, top = max(1 - reach, 0), 1 + reach
    for outside, y, marker in ((ratios > top, 0.93, "^"), (ratios < bottom, 0.07, "v")):
        place = ratio.get_xaxis_transform()
        ratio.plot(centres[outside], [y] * outside.sum(), marker, color="black", transform=place)
    ratio.set(ylim=(bottom, top))
    tops: Float64 = counts + errors[1]
    return tops


def _shade_blinded(panels: list[Axes], edges: Float64, counts: Float64) -> None:
    changes = np.flatnonzero(np.diff(np.r_[False, np.isnan(counts), False]))
    for k, (low, high) in enumerate(edges[changes].reshape(-1, 2)):
        for axes in panels:
            label = None if k else "Blinded"
            axes.axvspan(low, high, fc="#eeeeee", ec="#bbbbbb", lw=0.5, zorder=0, label=label)


def _draw_legend(axes: Axes, note: str) -> int:
    """Data come first, then the stack from its top. Return the number of rows."""
    entries = sorted(
        zip(*axes.get_legend_handles_labels(), strict=True), key=lambda entry: entry[1] != "Data"
    )
    handles, labels = zip(*entries, strict=True)
    axes.legend(
        handles,
        labels,
        loc="upper right",
        ncols=2,
        title=short_label(note, 56),
        title_fontsize="medium",
        alignment="left",
        columnspacing=1.2,
        handlelength=1.5,
        labelspacing=0.3,
        borderaxespad=0.8,
    )
    return (len(entries) + 1) // 2 + bool(note)


def _set_range(axes: Axes, heights: Float64, tops: Float64, log: bool, legend_rows: int) -> None:
    """Leave the top of the frame to the legend."""
    free = max(0.92 - 0.058 * legend_rows, 0.4)
    highest = np.nanmax(tops)
    if not (heights > 0).any():
        return
    if log:
        lowest = max(heights[heights > 0].min() / 5, highest * 1e-10)
        axes.set(yscale="log", ylim=(lowest, lowest * (highest / lowest) ** (1 / free)))
    else:
        axes.set_ylim(min(1.1 * np.nanmin(heights), 0), highest / free)
        axes.yaxis.set_major_formatter(drawing.tick_number)
        if not 0.01 < axes.get_ylim()[1] < 1e5:  # long numbers must fit into the margin
            axes.tick_params(axis="y", labelsize=8)


def _yield_title(edges: Float64, variable: str) -> str:
    widths, unit = np.diff(edges), drawing.unit_of(variable)
    if unit and np.allclose(widths, widths[0], atol=0):
        return f"Events / {widths[0]:.3g} {unit}"
    return "Events / bin"


def _label_edges(axes: Axes, edges: Float64) -> None:
    """Label equally wide bins by their edges, with as many digits as tell those apart."""
    shown = np.arange(len(edges))[:: -(len(edges) // _MOST_TICKS + 1)][::-1]
    for digits in range(3, 10):
        labels = [number(edge, digits) for edge in edges[shown]]
        if len(set(labels)) == len(labels):
            break
    axes.set_xticks(shown, labels, size=8.5 if digits < 5 else 6.5)
    axes.set_xticks(np.arange(len(edges)), minor=True)
