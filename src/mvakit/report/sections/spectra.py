"""A stacked plot of each variable, and of the score."""

from collections.abc import Iterator
from functools import partial

from mvakit.records.plots import ScoreSpectrum, Spectrum, VariableSpectra
from mvakit.records.run import RunRecord
from mvakit.report.parts import Plot, Section
from mvakit.report.stacks import stacked_figure

ORDER = 47
WITHOUT_METHODS = MANY_PLOTS = True
_INTRODUCTION = (
    "The simulation has the yields of the analysis file, and is not scaled to the data. The end "
    "bins include underflow and overflow, and events with a missing value are left out."
)


def sections(results: RunRecord) -> Iterator[Section]:
    spectra = results.get("spectra", {})
    plots = [plot for name, found in spectra.items() for plot in _variable_plots(name, found)]
    if score := results.get("score_spectrum"):
        plots.append(_score_plot(score))
    if plots:
        yield Section("Spectra", [_INTRODUCTION, *plots])


def _variable_plots(name: str, spectra: VariableSpectra) -> Iterator[Plot]:
    which = "before the cut" if "after_cut" in spectra else "in all selected events"
    yield _plot(f"spectrum_{name}", spectra["all"], name, f"{name} {which}.")
    if after := spectra.get("after_cut"):
        yield _plot(f"spectrum_{name}_after_cut", after, name, f"{name} after the cut.")
    if unblinded := spectra.get("unblinded"):
        caption = f"{name} outside the blinded region, in data and simulation alike."
        shown = _without_signal_remnants(unblinded, spectra["all"])
        yield _plot(f"spectrum_{name}_with_data", shown, name, caption)


def _without_signal_remnants(part: Spectrum, whole: Spectrum) -> Spectrum:
    """A signal that lies almost all in the blinded region would be drawn as enlarged noise."""
    samples = {
        name: sums
        for name, sums in part["samples"].items()
        if not sums["signal"] or sum(sums["yields"]) > sum(whole["samples"][name]["yields"]) / 10
    }
    return {**part, "samples": samples}


def _score_plot(spectrum: ScoreSpectrum) -> Plot:
    title = method = spectrum["method"]
    caption = f"The score of {method}, out to its last event."
    if spectrum["log_odds"]:
        title = f"log₁₀[{method} / (1 − {method})]"
        caption += " On this axis 0 is a score of 0.5, 3 is 0.999 and 6 is 0.999999."
    return _plot("score_spectrum", spectrum, title, caption, log=True)


def _plot(
    name: str, spectrum: Spectrum, variable: str, caption: str, log: bool | None = None
) -> Plot:
    ends = zip(("underflow", "overflow"), spectrum["overflowing"], strict=True)
    beyond = " and ".join(text for text, overflowing in ends if overflowing)
    note = "; ".join(filter(None, [spectrum["region"], beyond and f"with {beyond}"]))
    systematic = spectrum.get("systematic")
    draw = partial(stacked_figure, spectrum, variable, systematic=systematic, log=log, note=note)
    return Plot(name, draw, caption)
