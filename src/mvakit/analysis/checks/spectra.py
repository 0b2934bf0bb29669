"""Each sample's spectrum in the features, the spectators and the score, for stacked plots."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from mvakit.analysis.checks.bins import (
    chosen_edges,
    display_edges,
    logarithmic_edges,
    rounded_edges,
)
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.data.processes import find_processes
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.arrays import Array, Bool, Float64, Int64
from mvakit.records.cut import CutRecord
from mvakit.records.histograms import BinContents, SampleHistogram
from mvakit.records.plots import ScoreSpectrum, Spectrum, VariableSpectra
from mvakit.stats.events import binned_variance, select
from mvakit.stats.metrics import balanced, has_all_classes
from mvakit.stats.weighted import bin_index

MOST_VARIABLES = 100
_RARE_SIGNAL = 1e-3  # of the background's yield
_MANY_EVENTS = 200_000  # with these, the score's tail reaches beyond what a linear axis shows
_LARGEST_ODDS = 1e12

_Region = Literal["all", "unblinded", "after_cut"]


def describe_spectra(
    cut: CutRecord | None, described: list[str], of_all: bool, run: TrainedAnalysis
) -> Findings:
    """Of the spectators, and of the features that the user has `described`, or `of_all`."""
    findings = Findings()
    if not run.task.samples_add_up:
        return findings
    features = [
        name
        for name in run.events.scalars()
        if name.strip("`") not in run.parameters and (of_all or name.strip("`") in described)
    ]
    spectra, names = _Spectra(run, cut), list(dict.fromkeys(run.events.shown_spectators + features))
    if len(names) > MOST_VARIABLES:
        findings.note(f"Only the first {MOST_VARIABLES} of {len(names)} variables have a plot.")
    if names:
        findings.results["spectra"] = {n: spectra.of_variable(n) for n in names[:MOST_VARIABLES]}
    if (
        run.methods
        and run.has_signal
        and not run.parameter_points
        and (of_all or _has_long_tail(run))
    ):
        findings.results["score_spectrum"] = spectra.of_score()
    return findings


def _has_long_tail(run: TrainedAnalysis) -> bool:
    background, signal = np.bincount(run.events.y, run.events.weight)
    return bool(signal < _RARE_SIGNAL * background or len(run.events) >= _MANY_EVENTS)


@dataclass
class _Events:
    """The nominal, the varied or the recorded events. They are scored only if a region needs it."""

    run: TrainedAnalysis
    cut: CutRecord | None
    events: Dataset

    def _scores(self, method: str) -> Float64:
        if self.events is not self.run.recorded:
            return self.run.scores_on(method, self.events)
        scores = self.run.methods[method].recorded_scores
        return np.full(len(self.events), np.nan) if scores is None else scores

    @cached_property
    def score(self) -> Float64:
        return self._scores(self.run.leading)

    @cached_property
    def unblinded(self) -> Bool:
        return ~self.events.blinded

    @cached_property
    def after_cut(self) -> Bool:
        assert self.cut
        method = self.cut["method"]
        scores = self.score if method == self.run.leading else self._scores(method)
        scores = scores if scores.ndim == 1 else scores[:, self.run.signal]
        return scores >= self.cut["threshold"]

    @cached_property
    def label(self) -> Array:
        events = self.events
        return events.y if events.classes else np.zeros(len(events), np.int32)

    def values(self, name: str | None) -> Array:
        """Of a variable, or for None of the score: a probability as log₁₀ of its odds."""
        if name is not None:
            spectators = self.events.spectators
            return spectators[name] if name in spectators else self.events.scalars()[name]
        if self.run.methods[self.run.leading].score_kind != "probability":
            return self.score
        with np.errstate(divide="ignore"):
            odds = self.score / (1 - self.score)
        return np.log10(odds.clip(1 / _LARGEST_ODDS, _LARGEST_ODDS))

    def sums(
        self, name: str | None, edges: Float64, rows: Bool, group: Int64 | int = 0, groups: int = 1
    ) -> tuple[Float64, Float64]:
        """The yields and variances of these rows, in groups by bins."""
        values, events, n_bins = self.values(name), self.events, len(edges) - 1
        rows = rows & ~np.isnan(values)
        cell = (group * n_bins + bin_index(values, edges))[rows]
        weight, n_cells = events.weight[rows], groups * n_bins
        yields = np.bincount(cell, weight, n_cells).astype(float)
        variances = binned_variance(cell, weight, n_cells, select(events.cluster, rows))
        return yields.reshape(groups, -1), variances.reshape(groups, -1)

    def background(self, name: str | None, edges: Float64, region: _Region) -> Float64:
        """Its total yields alone, which are much quicker than `sums`."""
        values = self.values(name)
        rows = self.inside(region) & (self.label != self.run.signal) & ~np.isnan(values)
        index = bin_index(values, edges)
        return np.bincount(index, self.events.weight * rows, len(edges) - 1).astype(float)

    def inside(self, region: _Region) -> Bool:
        if region == "all":
            return self.events.weight != 0
        return self.unblinded if region == "unblinded" else self.after_cut


class _Spectra:
    def __init__(self, run: TrainedAnalysis, cut: CutRecord | None) -> None:
        self.run, self.cut, self.signal = run, cut, run.signal
        self.nominal = _Events(run, cut, run.events)
        self.varied = {name: _Events(run, cut, events) for name, events in run.variations.items()}
        self.recorded = _Events(run, cut, run.recorded) if run.recorded else None
        self.processes = find_processes(list(run.sample_keys.values()), run.events)
        self.source = self.processes.source_of(run.events)

    def of_variable(self, name: str) -> VariableSpectra:
        edges = chosen_edges(self.run.chosen_bins, name)
        edges = self._default_edges(name, 0.002) if edges is None else edges
        spectra: VariableSpectra = {"all": self._spectrum(name, edges, "all")}
        if self.recorded and not spectra["all"]["recorded"]:
            spectra["unblinded"] = self._spectrum(name, edges, "unblinded")
        if self.cut and name in self.run.events.shown_spectators:
            spectra["after_cut"] = self._spectrum(name, edges, "after_cut")
        return spectra

    def of_score(self) -> ScoreSpectrum:
        method = self.run.leading
        return {
            **self._spectrum(None, self._default_edges(None, 0), "all"),
            "method": method,
            "log_odds": self.run.methods[method].score_kind == "probability",
        }

    def _default_edges(self, name: str | None, tail: float) -> Float64:
        events, values = self.run.events, self.nominal.values(name)
        weight = events.weight
        if events.classes and has_all_classes(events.y, weight, len(events.classes)):
            weight = balanced(events.y, weight)  # so that a small signal is inside the range
        if tail == 0 and np.ptp(finite := values[np.isfinite(values)]) > 0:
            return rounded_edges(np.linspace(finite.min(), finite.max(), 31))
        spanning = logarithmic_edges(values, weight, 25, tail)
        return (
            rounded_edges(display_edges(values, weight, 25, tail)) if spanning is None else spanning
        )

    def _spectrum(self, name: str | None, edges: Float64, region: _Region) -> Spectrum:
        processes, rows = self.processes, self.nominal.inside(region)
        yields, variances = self.nominal.sums(
            name, edges, rows, self.source, len(processes.process)
        )
        samples: dict[str, SampleHistogram] = {}
        titles, classes = processes.names, self.run.events.classes
        if len(self.run.events.samples) == 1 and len(titles) > 1:  # its classes need no prefix
            titles = [classes[label] for label in processes.labels]
        for index, (title, sources) in enumerate(zip(titles, processes.members, strict=True)):
            is_signal = bool(processes.labels[index] == self.signal)
            samples[title] = {
                "signal": is_signal,
                "yields": sources @ yields,
                "variances": sources @ variances,
            }
            if processes.is_from_data[index]:
                samples[title]["from_data"] = True
        spectrum: Spectrum = {
            "edges": edges,
            "samples": samples,
            "recorded": self._data(name, edges, region),
            "region": self._condition(region),
            "overflowing": self._overflowing(name, edges, rows),
        }
        if self.run.systematics:
            shifts = np.array(list(self._shifts(name, edges, region, yields)))
            furthest = shifts.min(axis=1).clip(max=0), shifts.max(axis=1).clip(min=0)
            spectrum["systematic"] = np.linalg.norm(furthest, axis=1)
        return spectrum

    def _overflowing(self, name: str | None, edges: Float64, rows: Bool) -> list[bool]:
        """Such an end bin could be taken for a peak."""
        values, weight = self.nominal.values(name), np.abs(self.run.events.weight) * rows
        first = weight @ (values < edges[0]), weight @ (values < edges[1])
        last = weight @ (values > edges[-1]), weight @ (values >= edges[-2])
        return [bool(beyond > whole / 3) for beyond, whole in (first, last)]

    def _shifts(
        self, name: str | None, edges: Float64, region: _Region, yields: Float64
    ) -> Iterator[tuple[Float64, Float64]]:
        """How each systematic's two sides change the total background. One alone is mirrored."""
        processes = self.processes
        is_background = processes.labels[processes.process] != self.signal
        for key, systematic in self.run.systematics.items():
            if not systematic.sides:
                total = yields[is_background & processes.of_samples(systematic.samples)].sum(axis=0)
                down, up = systematic.factors
                yield total * (up - 1), total * (down - 1)
                continue
            shifts = []
            for varied in (self.varied[key + side] for side in systematic.sides):
                total = varied.background(name, edges, region)
                shifts.append(total - yields[is_background].sum(axis=0))
            yield shifts[0], shifts[1] if len(shifts) > 1 else -shifts[0]

    def _data(self, name: str | None, edges: Float64, region: _Region) -> BinContents | None:
        """The data in the bins that blinding leaves whole, if those hold most of what is visible.

        Only the simulation decides which bins these are, so that they say nothing of blinded data.
        """
        if not self.recorded:
            return None
        values = self.nominal.values(name)
        rows = self.nominal.inside(region) & ~np.isnan(values)
        index, unblinded = bin_index(values[rows], edges), self.nominal.unblinded[rows]
        hidden = np.bincount(index[~unblinded], minlength=len(edges) - 1) > 0
        if hidden.any() and 2 * np.count_nonzero(~hidden[index]) <= np.count_nonzero(unblinded):
            return None
        sums = self.recorded.sums(name, edges, self.recorded.inside(region))
        yields, variances = (np.where(hidden, np.nan, row[0]) for row in sums)
        return {"yields": yields, "variances": variances}

    def _condition(self, region: _Region) -> str:
        run = self.run
        if region == "after_cut" and self.cut:
            suffixes = run.task.score_suffixes(run.events)
            suffix = suffixes[self.signal or 0] if len(suffixes) > 1 else ""
            return f"{self.cut['method']}{suffix} ≥ {self.cut['threshold']}"
        if region == "unblinded":
            return run.blind_region.outside
        return ""
