"""The look of a run's plots: fonts, the experiment's label, and the titles of columns."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.transforms import offset_copy

from mvakit.records.plots import PlotStyle

# Petroff's colours (arXiv:2107.02270), which readers with colour blindness can tell apart.
COLOURS = (
    *("#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#94a4a2"),
    *("#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd"),
)
LABEL_HEIGHT = 0.28  # inches
_WIDEST_FORMULA = 1000  # points

_NEUTRAL: Any = {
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
_TICK_SIDES = (
    *("xtick.top", "xtick.minor.visible", "xtick.direction"),
    *("ytick.right", "ytick.minor.visible", "ytick.direction"),
)


class _Experiment(NamedTuple):
    style: str  # in `mplhep.style`
    name_weight: str = "bold"
    name_slant: Any = "normal"
    label_slant: Any = "normal"


_EXPERIMENTS = {
    "alice": _Experiment("ALICE", "normal"),
    "atlas": _Experiment("ATLAS", name_slant="italic"),
    "cms": _Experiment("CMS", label_slant="italic"),
    "dune": _Experiment("DUNE"),
    "lhcb": _Experiment("LHCb2", "normal"),
}
_OTHER_EXPERIMENT = _Experiment("ROOT")

_current = ContextVar[PlotStyle]("style")


def current() -> PlotStyle:
    return _current.get({})


@contextmanager
def using(style: PlotStyle) -> Iterator[None]:
    """Draw in a run's style, whatever the user's matplotlib settings are."""
    token = _current.set(style)
    try:
        with mpl.rc_context(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has other fonts
            mpl.rcdefaults()
            mpl.rcParams.update(_NEUTRAL)
            if "experiment" in style:
                mpl.rcParams.update(_experiment_settings())
            yield
    finally:
        _current.reset(token)


def _experiment() -> _Experiment:
    return _EXPERIMENTS.get(current().get("experiment", "").lower(), _OTHER_EXPERIMENT)


def _experiment_settings() -> Any:
    """The fonts and ticks of mplhep's style. Its sizes are for figures twice as large as ours."""
    import mplhep  # it also registers its fonts

    theirs = getattr(mplhep.style, _experiment().style)
    return {
        **{k: v for k, v in theirs.items() if k.startswith("mathtext.") or k in _TICK_SIDES},
        # DejaVu has the signs that these fonts lack, such as raised digits.
        "font.family": [theirs[f"font.{theirs['font.family']}"][0], "DejaVu Sans"],
        "font.size": 10.5,
        "axes.labelsize": 12,
        "legend.fontsize": 9.5,
        **{f"{axis}tick.major.size": 6 for axis in "xy"},
        **{f"{axis}tick.minor.size": 3 for axis in "xy"},
        "svg.fonttype": "path",  # a browser does not have the fonts
    }


class StyledFigure(Figure):
    """A figure that keeps its fonts outside `using`, and that a notebook shows without pyplot."""

    def __init__(self, width: float, height: float, layout: Any = "constrained") -> None:
        super().__init__((width, height), layout=layout)
        self._math_fonts = dict(mpl.rcParams.find_all(r"^mathtext\."))

    def draw(self, renderer: RendererBase) -> None:
        with mpl.rc_context(self._math_fonts):
            super().draw(renderer)

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=110)
        return picture.getvalue()


def _label_parts() -> tuple[str, str, str]:
    style = current()
    luminosity, energy = style.get("luminosity", ""), style.get("energy", "")
    conditions = f"{luminosity} ({energy})" if luminosity and energy else luminosity or energy
    return style.get("experiment", ""), style.get("label", ""), conditions


def has_label() -> bool:
    return any(_label_parts())


def draw_label(figure: Figure, left: float, right: float, bottom: float) -> None:
    """Write the experiment's label above all panels. The arguments are fractions of the figure.

    mplhep's own label belongs to one panel, and draws the whole figure twice to place itself.
    """
    name, label, conditions = _label_parts()
    fonts = _experiment()
    raised = offset_copy(figure.transFigure, figure, y=4, units="points")
    first = figure.text(
        left, bottom, name, size=14, weight=fonts.name_weight, style=fonts.name_slant
    )
    first.set_transform(raised)
    gap = 1.02 * first.get_window_extent().width / figure.dpi * 72 + 4 if name else 0
    after = offset_copy(figure.transFigure, figure, x=gap, y=4, units="points")
    figure.text(left, bottom, label, size=11, style=fonts.label_slant, transform=after)
    figure.text(right, bottom, conditions, size=10, ha="right", transform=raised)


def typeset_formulas(artist: Artist) -> None:
    """Read `$...$` as mathtext in the titles that the user gave. A broken formula stays text."""
    style = current()
    titles = [*_label_parts(), *style.get("legend", {}).values()]
    for column in style.get("columns", {}).values():
        titles += [column["title"], column["unit"] or ""]
    if formulas := [title for title in titles if "$" in title]:
        for text in artist.findobj(Text):
            if any(formula in text.get_text() for formula in formulas):
                text.set_parse_math(_can_typeset(text.get_text(), text.get_fontproperties().copy()))


@lru_cache
def _can_typeset(text: str, font: FontProperties) -> bool:
    try:
        layout = MathTextParser("path").parse(text, 72, font)
    except (ValueError, RecursionError):
        return False
    return bool(max(layout.width, layout.height) < _WIDEST_FORMULA)
