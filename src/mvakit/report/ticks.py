"""Tick marks as one line for each side. Matplotlib makes five artists of each single tick."""

from typing import Any

from matplotlib import markers, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator

# The marks that point inwards from the first and the second side.
_INWARDS: Any = {
    "x": (markers.TICKUP, markers.TICKDOWN),
    "y": (markers.TICKRIGHT, markers.TICKLEFT),
}
_SIDES = {"x": ("bottom", "top"), "y": ("left", "right")}


def merge_minor_ticks(figure: Figure) -> None:
    """The figure looks the same, but its limits must not change any more."""
    axes = [(one, axis) for one in figure.axes for axis in (one.xaxis, one.yaxis)]
    lines = [_marks(*pair) for pair in axes]  # all first, since shared axes share their locators
    for (one, axis), own in zip(axes, lines, strict=True):
        axis.set_minor_locator(NullLocator())
        for line in own:
            one.add_artist(line)


def _marks(axes: Axes, axis: Axis) -> list[Line2D]:
    name, (low, high) = "x" if axis is axes.xaxis else "y", sorted(axis.get_view_interval())
    places = [place for place in axis.get_minorticklocs() if low <= place <= high]
    defaults: Any = rcParams
    given, lines = axis.get_tick_params("minor"), []
    transform = axes.get_xaxis_transform() if name == "x" else axes.get_yaxis_transform()
    for k, side in enumerate(_SIDES[name]):
        if places and given.get(side) and axes.axison and axis.get_visible():
            along, across = places, [k] * len(places)
            line = Line2D(
                *((along, across) if name == "x" else (across, along)),
                linestyle="none",
                marker=_INWARDS[name][k],
                color="black",
                markersize=given.get("length", defaults[f"{name}tick.minor.size"]),
                markeredgewidth=defaults[f"{name}tick.minor.width"],
                transform=transform,
                clip_on=False,
                in_layout=False,
                zorder=axis.get_zorder(),
            )
            lines.append(line)
    return lines
