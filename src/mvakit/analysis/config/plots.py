"""The `plots:` key of an analysis file."""

from typing import Annotated, Any, Literal, cast

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from mvakit.analysis.config.columns import NamedColumn, NamedColumns
from mvakit.analysis.config.values import Settings, Text, as_list, plain_names, short_for
from mvakit.records.plots import PlotStyle

_Label = Annotated[Text, Field(min_length=1, max_length=120)]


def _with_unit(unit: str) -> BeforeValidator:
    """A bare number is in this unit. Text is taken as it is."""

    def add_unit(value: Any) -> Any:
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return f"{value:g} {unit}" if is_number else value

    return BeforeValidator(add_unit)


def _as_formats(value: Any) -> list[str]:
    return list(dict.fromkeys(str(item).lower().removeprefix(".") for item in as_list(value)))


def _colour(text: str) -> str:
    from matplotlib.colors import is_color_like  # matplotlib is slow to import

    if not is_color_like(text):
        raise ValueError(f'{text!r} is no colour. Give a name such as orange, or "#3f90da"')
    return text


class PlotSettings(Settings):
    experiment: _Label | None = None
    """The name above each plot. ALICE, ATLAS, CMS, DUNE and LHCb also get their style."""
    label: Annotated[Text, Field(max_length=120)] | None = None
    """What follows it, such as `Preliminary`."""
    luminosity: Annotated[_Label | None, _with_unit("fb⁻¹")] = None
    """Text, or a number in fb⁻¹."""
    energy: Annotated[_Label | None, _with_unit("TeV")] = None
    """Text, or a number in TeV."""
    formats: Annotated[list[Literal["pdf", "png", "svg"]], BeforeValidator(_as_formats)] = Field(
        default_factory=lambda: ["pdf"]  # type: ignore[arg-type]
    )
    """The files of each plot: any of `pdf`, the default, `png` and `svg`."""
    legend: dict[Text, _Label] = Field(default_factory=dict)
    """Titles for samples, classes and methods."""
    colours: dict[Text, Annotated[str, AfterValidator(_colour)]] = Field(default_factory=dict)
    """For processes: names such as `orange`, or `"#3f90da"` in quotes."""


Plots = Annotated[PlotSettings | None, short_for("experiment")]


class _OfColumns(Settings):
    model_config = ConfigDict(extra="ignore")
    define: NamedColumns = Field(default_factory=dict)


class LookOfRun(_OfColumns):
    """The keys of an analysis file that `mvakit report` reads."""

    samples: Annotated[list[_OfColumns], BeforeValidator(as_list)]
    plots: Plots = None

    def style(self) -> PlotStyle:
        places = [*reversed(self.samples), self]
        return plot_style(self.plots, {n: c for one in places for n, c in one.define.items()})


def plot_style(plots: PlotSettings | None, columns: dict[str, NamedColumn]) -> PlotStyle:
    style = cast(PlotStyle, plots.model_dump(exclude_none=True) if plots else {})
    if legend := style.get("legend"):
        style["legend"] = _also_plain(legend)
    if colours := style.pop("colours", None):
        style["colours"] = _also_plain(colours)
    if titled := {n: c for n, c in columns.items() if c.title or c.unit}:
        style["columns"] = {n: {"title": c.title or n, "unit": c.unit} for n, c in titled.items()}
    return style


def _also_plain(by_name: dict[str, str]) -> dict[str, str]:
    """The fit's histograms have the samples' names made plain."""
    return dict(zip(plain_names(by_name), by_name.values(), strict=True)) | by_name
