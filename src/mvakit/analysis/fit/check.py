"""Histograms for a fit, and the fit itself where the analysis asks for one.

Every analysis with a signal gets `histograms.root` and a workspace. The keys `fit`, `systematics`
and `parameters` add a datacard and the limit.
"""

import json
from dataclasses import dataclass, field, replace

import numpy as np

from mvakit.analysis.config.values import plain_names
from mvakit.analysis.cut.choosing import choose_cuts
from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.findings import Findings
from mvakit.analysis.fit import root_file, sentences
from mvakit.analysis.fit.diagnosis import diagnose
from mvakit.analysis.fit.inference import fit_workspace
from mvakit.analysis.fit.likelihood import FitFailed
from mvakit.analysis.fit.names import channel_names
from mvakit.analysis.fit.regions import Search, follows_cut
from mvakit.analysis.fit.root_file import Histogram, channel_histograms
from mvakit.analysis.fit.settings import FitSettings
from mvakit.analysis.fit.templates import (
    choose_bins,
    fill_channels,
    observed,
    total_background,
)
from mvakit.analysis.fit.workspace import ASIMOV_FOLDER, asimov_path, datacard, workspace
from mvakit.analysis.task import TrainedAnalysis
from mvakit.analysis.training.result import MethodResult
from mvakit.extras import installed
from mvakit.records.fit import Channel, FitRecord, PointRecord
from mvakit.records.histograms import ScoreHistograms
from mvakit.report.summary import point_title


@dataclass
class _Outcome(Findings):
    """The findings of one search, and its share of the ROOT file."""

    histograms: list[Histogram] = field(default_factory=list)


def write_histograms(fit: FitSettings | None, cut: CutSettings, run: TrainedAnalysis) -> Findings:
    is_fitted = bool(fit or run.systematics or run.parameters)
    if run.signal is None:
        return Findings()
    if not (run.has_signal or is_fitted):  # several classes, whose cut only a fit would choose
        return choose_cuts(cut, replace(run, signal=None))
    search = Search(run, fit or FitSettings(), cut, is_fitted, run.signal, {})
    method = search.settings.method or run.leading
    outcome = _at_each_point(search, method) if run.points else _one_search(search, method, None)
    if outcome.histograms:
        outcome.files[root_file.FILE_NAME] = root_file.root_file(outcome.histograms)
    return replace(outcome, histograms=[])


def _at_each_point(search: Search, method: str) -> _Outcome:
    run, outcome, points = search.run, _Outcome(), dict[str, PointRecord]()
    grid = run.parameter_points
    assert grid
    for name, plain, values in zip(grid.names, plain_names(grid.names), grid.values, strict=True):
        run.work.progress.step("Fitting", len(points), len(grid.values))
        point = run.points[name]
        found = _one_search(replace(search, run=point), method, plain)
        parameters = dict(zip(grid.parameters, values, strict=True))
        methods = {n: record | found.methods.get(n, {}) for n, record in point.performance.items()}
        record = points[name] = {"parameters": parameters, "methods": methods}
        if "cut" in found.results:
            record["cut"] = found.results["cut"]
        if "fit" in found.results:
            record["fit"] = found.results["fit"]
        place = f"At {point_title(record)}:"
        outcome.notes += [f"{place} {note}" for note in found.notes]
        for warning in found.warnings:
            outcome.warn(warning["code"], f"{place} {warning['message']}")
        outcome.files |= found.files
        outcome.histograms += found.histograms
    run.work.progress.step("Fitting", len(points), len(points))
    outcome.results["points"] = points
    fitted = [point for point in points.values() if "fit" in point]
    if with_limit := [point for point in fitted if "expected_limit" in point["fit"]]:
        outcome.sentences.append(sentences.points_sentence(with_limit))
    elif fitted and not installed("pyhf"):
        outcome.sentences.append(sentences.without_pyhf_sentence(fitted[0]["fit"]))
    return outcome


def _one_search(search: Search, method: str, point: str | None) -> _Outcome:
    run, outcome = search.run, _Outcome()
    search = replace(search, thresholds=_cut(search, method, point, outcome))
    bins = {name: choose_bins(search, name) for name in run.methods}
    channels = fill_channels(search, bins)
    folders = {name: _folders(search, name, point, found) for name, found in channels.items()}
    axis_title = search.settings.variable or "score"
    for name, found in channels.items():
        for folder, channel in zip(folders[name], found, strict=True):
            outcome.histograms += channel_histograms(folder, channel, axis_title)
    if not search.settings.categories:
        outcome.results["histograms"] = {n: _nominal(c[0]) for n, c in channels.items() if c}

    if not any((one.sums.yields[search.is_signal] > 0).any() for one in bins[method]):
        outcome.warn(
            "fit",
            f"There is nothing to fit: no bin holds {'signal' if bins[method] else 'background'}. "
            "Check the fit's selection, variable, categories and edges.",
        )
        return outcome
    outcome.add(diagnose(search, method, bins[method], channels[method]))
    if search.is_fitted:
        _fit(
            search,
            method,
            point,
            dict(zip(folders[method], channels[method], strict=True)),
            outcome,
        )
    else:
        name = folders[method][0]
        outcome.files["workspace.json"] = _as_json(workspace({name: channels[method][0]}))
    return outcome


def _cut(search: Search, method: str, point: str | None, outcome: Findings) -> dict[str, float]:
    """Add the cut where no other check chooses it, and return those that precede the fit."""
    is_new = point is not None or not search.run.has_signal
    precedes = follows_cut(search.settings)
    cuts = _cuts_for_signal(search, method) if is_new or precedes else Findings()
    if is_new:
        outcome.add(cuts)
    chosen = {name: record.get("cut") for name, record in cuts.methods.items() if precedes}
    return {name: cut["threshold"] for name, cut in chosen.items() if cut}


def _folders(search: Search, method: str, point: str | None, channels: list[Channel]) -> list[str]:
    """Each channel's folder in the ROOT file: METHOD, then POINT and CATEGORY if there are any."""
    methods, categories = list(search.run.methods), [c or "" for c in search.categories]
    taken = [ASIMOV_FOLDER] if search.is_fitted else []
    top = plain_names(methods, taken)[methods.index(method)]
    plain = dict(zip(search.categories, plain_names(categories), strict=True)) | {None: ""}
    return ["/".join(filter(None, [top, point, plain[c["category"]]])) for c in channels]


def _nominal(channel: Channel) -> ScoreHistograms:
    return {
        "edges": channel["edges"],
        "samples": {
            name: {"signal": s["signal"], "yields": s["yields"], "variances": s["variances"]}
            for name, s in channel["samples"].items()
        },
        "recorded": channel["recorded"],
    }


def _fit(
    search: Search, method: str, point: str | None, by_folder: dict[str, Channel], outcome: _Outcome
) -> None:
    run, suffix = search.run, f"_{point}" if point else ""
    part = -1 if search.settings.categories else 0
    names = channel_names(folder.split("/")[part] for folder in by_folder)
    channels = dict(zip(names, by_folder.values(), strict=True))
    fit: FitRecord = {
        "method": method,
        "signal": run.events.classes[search.signal],
        "threshold": search.thresholds.get(method),
        "scaled": any(sample.is_scaled for sample in run.simulated),
        "channels": channels,
        "workspace": f"workspace{suffix}.json",
        "datacard": f"datacard{suffix}.txt",
    }
    if not installed("pyhf"):
        outcome.sentences.append(sentences.without_pyhf_sentence(fit))
    else:
        unblinded = all(observed(channel) for channel in channels.values())
        try:
            fit.update(fit_workspace(workspace(channels), unblinded))
            outcome.sentences.append(sentences.fit_sentence(fit))
        except FitFailed as reason:
            outcome.warn(
                "fit",
                f"The fit failed ({reason}), so no limit is quoted. Look in the report for "
                "variations that empty a bin, and choose wider bins.",
            )
    outcome.results["fit"] = fit
    largest = max([*fit.get("expected_limit", []), fit.get("observed_limit", 1.0)])
    outcome.files[fit["workspace"]] = _as_json(workspace(channels, largest))
    card = datacard(channels, dict(zip(names, by_folder, strict=True)))
    outcome.files[fit["datacard"]] = card.encode()
    for folder, channel in by_folder.items():
        if not observed(channel):
            edges, title = channel["edges"], channel["variable"]
            outcome.histograms.append(
                Histogram(asimov_path(folder), edges, title, total_background(channel))
            )


def _as_json(spec: object) -> bytes:
    return json.dumps(spec, indent=1).encode()


def _cuts_for_signal(search: Search, described: str) -> Findings:
    """Each method's cut for this class against all others, and the details of one method's."""
    run, signal = search.run, search.signal
    two_classes = run if run.has_signal else _against_the_rest(run, signal)
    findings = Findings()
    for name, method in two_classes.methods.items():
        # Under the name of its score's column, which is what the user would cut on.
        columns = run.task.score_columns(name, run.events)
        column = columns[signal if len(columns) > 1 else 0]
        found = choose_cuts(
            search.cut, replace(two_classes, methods={column: method}, ranking=(column,))
        )
        found.methods = {name: found.methods.get(column, {})}
        if "cut" in found.results:
            found.results["cut"]["method"] = name
        findings.add(found if name == described else Findings(methods=found.methods))
    return findings


def _against_the_rest(run: TrainedAnalysis, signal: int) -> TrainedAnalysis:
    def one_score(method: MethodResult) -> MethodResult:
        recorded = method.recorded_scores
        return replace(
            method,
            scores=method.scores[:, signal],
            all_scores=method.all_scores[:, signal],
            recorded_scores=None if recorded is None else recorded[:, signal],
        )

    name, is_signal = run.events.classes[signal], run.events.y == signal
    events = replace(run.events, y=is_signal.astype(np.int64), classes=(f"not {name}", name))
    return replace(run, events=events, methods={n: one_score(m) for n, m in run.methods.items()})
