"""Axes that are quick to draw, for figures that are only saved.

Matplotlib makes five artists of each single tick, and finds and measures them anew for each format.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import markers, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

# The marks that point inwards from the first and the second side.
_INWARDS: Any = {
    "x": (markers.TICKUP, markers.TICKDOWN),
    "y": (markers.TICKRIGHT, markers.TICKLEFT),
}
_SIDES = {"x": ("bottom", "top"), "y": ("left", "right")}


class _FinishedAxis(Artist):
    def __init__(self, parts: list[Artist], zorder: float) -> None:
        super().__init__()
        self._parts, self.zorder = parts, zorder

    def draw(self, renderer: RendererBase) -> None:
        for part in self._parts:
            part.draw(renderer)


@contextmanager
def simplifying_axes(figure: Figure) -> Iterator[None]:
    """Lay the figure out in this block. At its end, each axis is replaced by marks and texts."""
    FigureCanvasAgg(figure)  # whose renderer remembers the sizes of the texts
    # All are found first, since shared axes share their locators.
    minor_locators = {axis: axis.get_minor_locator() for _, axis in _shown_axes(figure)}
    for axis in minor_locators:
        axis.set_minor_locator(NullLocator())
    yield
    for axes in figure.axes:
        locator: Any = axes.get_axes_locator()
        axes.apply_aspect(locator(axes, None) if locator else None)
    shown, to_figure = _shown_axes(figure), figure.transFigure.inverted()
    for axes, axis in shown:
        axis.get_tightbbox()  # which places the texts
        places = np.array(axis.get_majorticklocs())
        parts: list[Artist] = [*_marks(axes, axis, "major", places)]
        parts += _marks(axes, axis, "minor", minor_locators[axis]())
        ticks = axis.get_major_ticks(len(places))
        for tick, is_in_view in zip(ticks, _in_view(axis, places), strict=True):
            parts += [tick.label1, tick.label2] if is_in_view else []
        axes.add_artist(_FinishedAxis([*parts, axis.label, axis.offsetText], axis.get_zorder()))
    for _, axis in shown:
        axis.set_visible(False)
        for text in (axis.label, axis.offsetText):  # they were placed in pixels
            x, y = (text.get_transform() + to_figure).transform(text.get_position())
            text.set(transform=figure.transFigure, position=(x, y))


def _shown_axes(figure: Figure) -> list[tuple[Axes, Axis]]:
    pairs = ((one, axis) for one in figure.axes for axis in (one.xaxis, one.yaxis))
    return [(one, axis) for one, axis in pairs if one.axison and axis.get_visible()]


def _in_view(axis: Axis, places: Any) -> Any:
    scale = axis.get_transform()
    low, high = sorted(scale.transform(axis.get_view_interval()))
    return np.abs(scale.transform(places) - (low + high) / 2) <= (high - low) * (0.5 + 1e-10)


def _marks(axes: Axes, axis: Axis, which: Any, places: Any) -> list[Line2D]:
    name, places = "x" if axis is axes.xaxis else "y", np.array(places, float)
    places = places[_in_view(axis, places)]
    defaults: Any = rcParams
    given, lines = axis.get_tick_params(which), []
    length = given.get("length", defaults[f"{name}tick.{which}.size"])
    transform = axes.get_xaxis_transform() if name == "x" else axes.get_yaxis_transform()
    for k, side in enumerate(_SIDES[name]):
        if len(places) and given.get(side) and length:
            along, across = places, [k] * len(places)
            line = Line2D(
                *((along, across) if name == "x" else (across, along)),
                linestyle="none",
                marker=_INWARDS[name][k],
                color="black",
                markersize=length,
                markeredgewidth=defaults[f"{name}tick.{which}.width"],
                transform=transform,
                clip_on=False,
            )
            line.set_figure(axes.figure)
            lines.append(line)
    return lines
