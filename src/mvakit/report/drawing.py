"""One look for all plots."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil, floor, log10
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from mvakit.arrays import Float64

# Petroff's colours (arXiv:2107.02270), which readers with colour blindness can tell apart.
COLOURS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#94a4a2"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
SIGNAL, BACKGROUND, GREY = COLOURS[0], COLOURS[2], COLOURS[8]
WIDTH, HEIGHT = 5.2, 3.8  # inches of a plot that fills half the page's width

_STYLE: Any = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.titlesize": 10,
    "font.size": 9.5,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "lines.linewidth": 1.5,
    "lines.markersize": 3.5,
    "pdf.fonttype": 3,
    "svg.fonttype": "none",
    "svg.hashsalt": "mvakit",
    "text.parse_math": False,  # `Sum$(a) + Sum$(b)` is an expression, not TeX
    **{f"{axis}tick.direction": "in" for axis in "xy"},
    "xaxis.labellocation": "right",
    "yaxis.labellocation": "top",
}
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@contextmanager
def style() -> Iterator[None]:
    with mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)
        yield


def canvas(width: float = WIDTH, height: float = HEIGHT) -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.add_subplot()


def panels(count: int, columns: int = 4, height: float = 2.2) -> tuple[Figure, list[Axes]]:
    """A grid as wide as the page."""
    rows = ceil(count / columns)
    figure = Figure((2 * WIDTH, rows * height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, k + 1) for k in range(count)]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def class_colour(index: int, n_classes: int) -> str:
    return (BACKGROUND, SIGNAL)[index] if n_classes == 2 else colour(index)


def values(numbers: Any) -> Float64:
    """Numbers from `results.json`, in which null stands for NaN."""
    return np.array(numbers, np.float64)


def short(text: str, most: int = 32) -> str:
    """A user's name, fit for an axis or a legend, which would hide one that starts with `_`."""
    text = " ".join(text.replace("`", "").split())
    text = text if len(text) <= most else text[: most - 1] + "…"
    return f" {text}" if text.startswith("_") else text


def filled(axes: Axes, edges: Any, heights: Any, shade: str, label: str | None = None) -> None:
    axes.stairs(values(heights), edges, fill=True, color=shade, alpha=0.18, linewidth=0)
    axes.stairs(values(heights), edges, color=shade, linewidth=1.3, label=label)


def points(axes: Axes, edges: Any, heights: Any, errors: Any, **options: Any) -> None:
    """A histogram as points with error bars."""
    centres = (values(edges)[1:] + values(edges)[:-1]) / 2
    axes.errorbar(centres, values(heights), values(errors), fmt="o", elinewidth=1, **options)


def bars(names: Sequence[str], sizes: Any, errors: Any = None, most: int = 20) -> Any:
    """A figure and axes with the largest values as horizontal bars."""
    order = np.argsort(-np.nan_to_num(values(sizes)), kind="stable")[:most][::-1]
    figure, axes = canvas(height=max(2.4, 0.8 + 0.2 * len(order)))
    spread = None if errors is None else values(errors)[order]
    axes.barh(range(len(order)), values(sizes)[order], xerr=spread, color=SIGNAL, ecolor=GREY)
    axes.set_yticks(range(len(order)), [short(names[k]) for k in order])
    axes.margins(y=0.02)
    return figure, axes


def matrix(
    axes: Axes, cells: Any, rows: Sequence[str], columns: Sequence[str], signed: bool = False
) -> Any:
    """Shares or correlations as coloured cells, with their percentages where these fit."""
    cells = values(cells)
    shades = "RdBu_r" if signed else "Blues"
    image = axes.imshow(cells, shades, vmin=-signed, vmax=1, aspect="auto", interpolation="none")
    size = 8.5 if len(columns) <= 12 else 6
    upright = sum(map(len, columns)) <= 40
    tilt: dict[str, Any] = {} if upright else {"rotation": 60, "ha": "right"}
    labels = [short(name, 24) for name in columns]
    axes.set_xticks(range(len(columns)), labels, size=size, rotation_mode="anchor", **tilt)
    axes.set_yticks(range(len(rows)), [short(name, 24) for name in rows], size=size)
    axes.tick_params(length=0)
    if len(columns) <= 12:
        for (row, column), cell in np.ndenumerate(cells):
            if np.isfinite(cell):
                ink = "white" if abs(cell) > 0.6 else "black"
                text = str(round(100 * cell))
                axes.text(column, row, text, ha="center", va="center", c=ink, in_layout=False)
    return image


def finish(figure: Figure) -> None:
    """Label logarithmic axes without TeX, and lay the figure out once for all formats."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() == "log" and isinstance(axis.get_major_locator(), LogLocator):
                low, high = sorted(axis.get_view_interval())
                if high < 100 * low:
                    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high > 4 * low else "all"))
                axis.set_major_formatter(FuncFormatter(_power_of_ten))
            if axis.get_scale() == "log":
                axis.set_minor_formatter(NullFormatter())
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)


def _power_of_ten(value: float, _position: int) -> str:
    if 1e-3 <= value <= 1e4:
        return f"{value:g}"
    power = floor(log10(value) + 1e-9)
    factor = f"{value / 10.0**power:.3g}×".removeprefix("1×")
    return f"{factor}10{str(power).translate(_SUPERSCRIPT)}"
