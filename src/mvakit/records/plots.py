"""How a run's plots look, and the spectra of its variables."""

from typing import NotRequired, TypedDict

from mvakit.records.common import Numbers
from mvakit.records.histograms import ScoreHistograms


class ColumnTitle(TypedDict):
    title: str
    unit: str | None


class PlotStyle(TypedDict, total=False):
    """The `plots:` key of the analysis file, and the titles of its named columns."""

    experiment: str
    label: str
    luminosity: str  # with its unit
    energy: str
    formats: list[str]
    legend: dict[str, str]  # the titles of samples and classes
    colours: dict[str, str]  # of processes
    columns: dict[str, ColumnTitle]


class Spectrum(ScoreHistograms):
    """Each sample's yields in the bins of one variable."""

    region: str  # the condition on the events, or nothing
    overflowing: list[
        bool
    ]  # for the first and the last bin: whether much of it lies beyond the axis
    systematic: NotRequired[Numbers]  # how far the total background may fall, and rise, in each bin


class VariableSpectra(TypedDict):
    all: Spectrum
    # Where blinding takes events from most bins, data appear only here, outside the blinded region.
    unblinded: NotRequired[Spectrum]
    after_cut: NotRequired[Spectrum]  # for a spectator


class ScoreSpectrum(Spectrum):
    method: str
    log_odds: bool  # whether the edges are of log₁₀[score / (1 − score)]


class PlotsRecord(TypedDict, total=False):
    plot_style: PlotStyle
    spectra: dict[str, VariableSpectra]  # by feature or spectator
    score_spectrum: ScoreSpectrum
