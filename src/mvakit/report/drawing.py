"""Helpers for drawing the plots."""

from collections.abc import Sequence
from contextlib import nullcontext
from math import ceil, floor, log10
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter, ScalarFormatter

from mvakit.arrays import Float64
from mvakit.records.common import Numbers
from mvakit.report import style
from mvakit.report.style import COLOURS as COLOURS
from mvakit.report.style import StyledFigure
from mvakit.report.ticks import simplifying_axes

SIGNAL, BACKGROUND, GREY = COLOURS[0], COLOURS[2], COLOURS[8]
WIDTH, HEIGHT = 5.2, 3.8  # inches of a plot that fills half the page's width
_MAX_BARS = 20
_LONGEST_TITLE = 200
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def new_figure(width: float = WIDTH, height: float = HEIGHT) -> tuple[Figure, Axes]:
    figure = StyledFigure(width, height)
    return figure, figure.add_subplot()


def new_grid(n_panels: int, n_columns: int = 4, height: float = 2.2) -> tuple[Figure, list[Axes]]:
    """A grid of panels as wide as the page. `height` is that of one row."""
    n_rows = ceil(n_panels / n_columns)
    figure = StyledFigure(2 * WIDTH, n_rows * height)
    return figure, [figure.add_subplot(n_rows, n_columns, k + 1) for k in range(n_panels)]


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def class_colour(index: int, n_classes: int) -> str:
    return (BACKGROUND, SIGNAL)[index] if n_classes == 2 else colour(index)


def as_array(numbers: Numbers) -> Float64:
    """Numbers from `results.json`, with NaN for each null."""
    return np.array(numbers, np.float64)


def short_label(text: str, max_length: int = 32) -> str:
    """The title of a column, sample or class, or else its name, shortened to fit a plot."""
    column = style.current().get("columns", {}).get(text.strip("`"))
    if title := column["title"] if column else style.current().get("legend", {}).get(text):
        text, max_length = title, _LONGEST_TITLE if "$" in title else max(max_length, 48)
    text = " ".join(text.replace("`", "").split())
    if len(text) > max_length:
        text = text[: max_length - 1] + "…"
    return f" {text}" if text.startswith("_") else text  # a legend hides labels that start with _


def unit_of(name: str) -> str | None:
    column = style.current().get("columns", {}).get(name.strip("`"))
    return column["unit"] if column else None


def axis_title(name: str, max_length: int = 48) -> str:
    """A column's title with its unit, for an axis along which it varies."""
    title, unit = short_label(name, max_length), unit_of(name)
    return f"{title} [{unit[:_LONGEST_TITLE]}]" if unit else title


def is_logarithmic(edges: Numbers) -> bool:
    """Whether bins span decades in about equal ratios."""
    edges = as_array(edges)
    if len(edges) < 4 or not 0 < 20 * edges[0] < edges[-1]:
        return False
    ratios, widths = np.diff(np.log(edges)), np.diff(edges)
    return bool(ratios.max() / ratios.min() < widths.max() / widths.min() / 4)


def draw_histogram(
    axes: Axes, edges: Numbers, heights: Numbers, colour: str, label: str | None = None
) -> None:
    axes.stairs(as_array(heights), edges, fill=True, color=colour, alpha=0.18, linewidth=0)
    axes.stairs(as_array(heights), edges, color=colour, linewidth=1.3, label=label)


def draw_points(
    axes: Axes, edges: Numbers, heights: Numbers, errors: Numbers, **options: Any
) -> None:
    """Draw a histogram as points with error bars. The options go to `Axes.errorbar`."""
    centres = (as_array(edges)[1:] + as_array(edges)[:-1]) / 2
    axes.errorbar(centres, as_array(heights), as_array(errors), fmt="o", elinewidth=1, **options)


def bar_chart(
    names: Sequence[str], values: Numbers, errors: Numbers | None = None
) -> tuple[Figure, Axes]:
    """A new figure with the largest values as horizontal bars."""
    shown = np.argsort(-np.nan_to_num(as_array(values)), kind="stable")[:_MAX_BARS][::-1]
    figure, axes = new_figure(height=max(2.4, 0.8 + 0.2 * len(shown)))
    xerr = None if errors is None else as_array(errors)[shown]
    axes.barh(range(len(shown)), as_array(values)[shown], xerr=xerr, color=SIGNAL, ecolor=GREY)
    axes.set_yticks(range(len(shown)), [short_label(names[k]) for k in shown])
    axes.margins(y=0.02)
    axes.tick_params(axis="y", which="both", length=0)
    return figure, axes


def draw_matrix(
    axes: Axes, cells: Numbers, rows: Sequence[str], columns: Sequence[str], signed: bool = False
) -> AxesImage:
    """Draw fractions, or `signed` correlations, as coloured cells, with percentages if they fit."""
    cells = as_array(cells)
    colour_map, lowest = ("RdBu_r", -1) if signed else ("Blues", 0)
    image = axes.imshow(cells, colour_map, vmin=lowest, vmax=1, aspect="auto", interpolation="none")
    has_room = len(columns) <= 12
    size = 8.5 if has_room else 6
    labels = [short_label(name, 24) for name in columns]
    angle, align = (0, "center") if sum(map(len, columns)) <= 40 else (60, "right")
    axes.set_xticks(
        range(len(columns)), labels, size=size, rotation_mode="anchor", rotation=angle, ha=align
    )
    axes.set_yticks(range(len(rows)), [short_label(name, 24) for name in rows], size=size)
    axes.tick_params(which="both", length=0)
    if has_room:
        for (row, column), cell in np.ndenumerate(cells):
            if np.isfinite(cell):
                ink = "white" if abs(cell) > 0.6 else "black"
                text = str(round(100 * cell))
                axes.text(column, row, text, ha="center", va="center", c=ink, in_layout=False)
    return image


def finish(figure: Figure, is_final: bool = False) -> None:
    """Label the figure and its logarithmic axes, and lay it out once for all formats.

    One that `is_final` is only saved, and so may be simplified to draw faster.
    """
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if axis.get_scale() == "log" and isinstance(axis.get_major_locator(), LogLocator):
                low, high = sorted(axis.get_view_interval())
                if high < 100 * low:
                    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high > 4 * low else "all"))
                plain = low > 1e-3 and high < 1e4
                axis.set_major_formatter(FuncFormatter(tick_number if plain else _power_of_ten))
            if axis.get_scale() == "log":
                axis.set_minor_formatter(NullFormatter())
        if isinstance(formatter := axes.xaxis.get_major_formatter(), ScalarFormatter):
            formatter.set_locs(np.linspace(*axes.get_xlim(), 3).tolist())
            if formatter.get_offset():  # such as +1.7e9, which stands where the title would
                axes.xaxis.labelpad = 15
    with simplifying_axes(figure) if is_final else nullcontext():
        style.typeset_formulas(figure)
        engine = figure.get_layout_engine()
        if isinstance(engine, ConstrainedLayoutEngine):
            engine.execute(figure)
            figure.set_layout_engine(None)
        if style.has_label():
            _add_label(figure)


def _add_label(figure: Figure) -> None:
    """Make the figure taller, and write the experiment's label above all that it holds."""
    height = figure.get_figheight()
    shrink = height / (height + style.LABEL_HEIGHT)
    boxes = [axes.get_position(original=True) for axes in figure.axes]
    # Over a bare frame the label sits on it; a title or a legend there pushes it up.
    top = max(box.y1 for box in boxes)
    top = top if (1 - top) * height < 0.15 else 1 - 0.04 / height
    figure.set_figheight(height + style.LABEL_HEIGHT)
    for axes, box in zip(figure.axes, boxes, strict=True):
        axes.set_position((box.x0, box.y0 * shrink, box.width, box.height * shrink))
    for legend in figure.legends:
        legend.set_bbox_to_anchor((0, 0, 1, shrink))
    left, right = min(box.x0 for box in boxes), max(box.x1 for box in boxes)
    style.draw_label(figure, min(left, 1 - 4.2 / figure.get_figwidth()), right, top * shrink)
    for text in figure.texts:
        style.typeset_formulas(text)


def tick_number(value: float, _position: float | None = None) -> str:
    """
    >>> tick_number(250), tick_number(1e-6), tick_number(2.5e6)
    ('250', '10⁻⁶', '2.5×10⁶')
    """
    if value == 0 or 1e-3 <= abs(value) < 1e5:
        return f"{value:g}"
    return _power_of_ten(value)


def _power_of_ten(value: float, _position: float | None = None) -> str:
    if 1 <= abs(value) < 100:
        return f"{value:g}"
    power = floor(log10(abs(value)) + 1e-9)
    factor = f"{value / 10.0**power:.3g}×".removeprefix("1×")
    return f"{factor}10{str(power).translate(_SUPERSCRIPT)}"
