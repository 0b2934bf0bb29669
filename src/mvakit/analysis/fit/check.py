"""Histograms for a fit, and the fit itself where the analysis asks for one.

Every analysis with a signal gets `histograms.root` and a workspace. The keys `fit`, `systematics`
and `parameters` add a datacard and the limit.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from mvakit.analysis.config.values import plain_names
from mvakit.analysis.cut.choosing import choose_cuts
from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.data.processes import Processes, find_processes
from mvakit.analysis.findings import Findings
from mvakit.analysis.fit import root_file, sentences
from mvakit.analysis.fit.bins import choose_bins
from mvakit.analysis.fit.datacard import ASIMOV_FOLDER, PARTS_FOLDER
from mvakit.analysis.fit.diagnosis import diagnose
from mvakit.analysis.fit.fitting import fit_channels
from mvakit.analysis.fit.names import NO_METHOD, channel_names
from mvakit.analysis.fit.regions import Search, follows_cut
from mvakit.analysis.fit.root_file import Histogram, channel_histograms
from mvakit.analysis.fit.settings import FitSettings
from mvakit.analysis.fit.templates import Templates, fill_templates
from mvakit.analysis.fit.workspace import as_json, workspace
from mvakit.analysis.task import TrainedAnalysis
from mvakit.analysis.training.result import MethodResult
from mvakit.arrays import Bool
from mvakit.records.fit import Channel, FitRecord, PointRecord, is_bad
from mvakit.records.histograms import ScoreHistograms
from mvakit.report.summary import point_title


@dataclass
class _Outcome(Findings):
    """The findings of one search, and its share of the ROOT file."""

    histograms: list[Histogram] = field(default_factory=list)


def write_histograms(fit: FitSettings | None, cut: CutSettings, run: TrainedAnalysis) -> Findings:
    is_fitted = asks_for_fit(fit, run)
    if run.signal is None:
        return Findings()
    if not (run.has_signal or is_fitted):  # several classes, whose cut only a fit would choose
        return choose_cuts(cut, replace(run, signal=None))
    search = Search(run, fit or FitSettings(), cut, is_fitted, run.signal, _processes(run), {})
    method = search.settings.method or run.leading or NO_METHOD
    outcome = _at_each_point(search, method) if run.points else _one_search(search, method, None)
    if outcome.histograms:
        outcome.files[root_file.FILE_NAME] = root_file.root_file(outcome.histograms)
    return replace(outcome, histograms=[])


def asks_for_fit(fit: FitSettings | None, run: TrainedAnalysis) -> bool:
    return bool(fit or run.systematics or run.parameters)


def _processes(run: TrainedAnalysis) -> Processes:
    parts = [run.events, run.apart.events] if run.apart else [run.events]
    return find_processes(list(run.sample_keys.values()), *parts)


def _at_each_point(search: Search, method: str) -> _Outcome:
    run, outcome, points = search.run, _Outcome(), dict[str, PointRecord]()
    grid = run.parameter_points
    assert grid
    for name, plain, values in zip(grid.names, plain_names(grid.names), grid.values, strict=True):
        run.work.progress.step("Fitting", len(points), len(grid.values))
        point = run.points[name]
        found = _one_search(replace(search, run=point, processes=_processes(point)), method, plain)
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
    if with_limit := [p for p in points.values() if "expected_limit" in p.get("fit", {})]:
        outcome.opening += sentences.points_sentences(with_limit)
    return outcome


def _one_search(search: Search, method: str, point: str | None) -> _Outcome:
    outcome = _Outcome()
    search = replace(search, thresholds=_cut(search, method, point, outcome))
    templates = fill_templates(search, {name: choose_bins(search, name) for name in search.methods})
    folders = {name: _folders(search, name, point, found) for name, found in templates.items()}
    for name, found in templates.items():
        for folder, one in zip(folders[name], found, strict=True):
            axis_title = search.expression(one.bins.category) or "score"
            outcome.histograms += channel_histograms(folder, one.channel, axis_title)
    if not search.settings.categories and search.run.methods:
        outcome.results["histograms"] = {
            name: _nominal(found[0].channel) for name, found in templates.items() if found
        }

    fitted = [one for one in templates[method] if not one.channel["control"]]
    if not any((one.bins.sums.yields[_of_signal(search)] > 0).any() for one in fitted):
        outcome.warn(
            "fit",
            f"There is nothing to fit: no bin holds {'signal' if fitted else 'background'}. "
            "Check the fit's selection, variable, categories and edges.",
        )
        return outcome
    outcome.add(diagnose(search, method, templates[method]))
    if search.is_fitted:
        by_folder = dict(zip(folders[method], templates[method], strict=True))
        _fit(search, method, point, by_folder, outcome)
    else:
        spec = workspace({folders[method][0]: templates[method][0].channel})
        outcome.files["workspace.json"] = as_json(spec)
    return outcome


def _of_signal(search: Search) -> Bool:
    return search.is_signal[search.processes.process]


def _cut(search: Search, method: str, point: str | None, outcome: Findings) -> dict[str, float]:
    """Add the cut where no other check chooses it, and return those that precede the fit."""
    is_new = point is not None or not search.run.has_signal
    precedes = follows_cut(search.settings)
    cuts = _cuts_for_signal(search, method) if is_new or precedes else Findings()
    if is_new:
        outcome.add(cuts)
    chosen = {name: record.get("cut") for name, record in cuts.methods.items() if precedes}
    return {name: cut["threshold"] for name, cut in chosen.items() if cut}


def _folders(search: Search, method: str, point: str | None, found: list[Templates]) -> list[str]:
    """Each channel's folder in the ROOT file: METHOD, then POINT and CATEGORY if there are any."""
    methods, categories = search.methods, [c or "" for c in search.categories]
    taken = [ASIMOV_FOLDER, PARTS_FOLDER] if search.is_fitted else []
    top = plain_names(methods, taken)[methods.index(method)]
    plain = dict(zip(search.categories, plain_names(categories), strict=True)) | {None: ""}
    return ["/".join(filter(None, [top, point, plain[one.channel["category"]]])) for one in found]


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
    search: Search, method: str, point: str | None, found: dict[str, Templates], outcome: _Outcome
) -> None:
    """`found` goes by the folders in the ROOT file."""
    run, suffix = search.run, f"_{point}" if point else ""
    part = -1 if search.settings.categories else 0
    names = channel_names(folder.split("/")[part] for folder in found)
    by_name = dict(zip(names, found.values(), strict=True))
    fit: FitRecord = {
        "method": method if run.methods else None,
        "signal": run.events.classes[search.signal],
        "threshold": search.thresholds.get(method),
        "scaled": any(sample.is_scaled for sample in run.simulated),
        "channels": {name: one.channel for name, one in by_name.items()},
        "workspace": f"workspace{suffix}.json",
        "datacard": f"datacard{suffix}.txt",
        "smoothing": [
            {"systematic": systematic, "channel": name, "process": process, "dropped": dropped}
            for name, one in by_name.items()
            for systematic, process, dropped, _ in one.smoothed
        ],
    }
    folders = dict(zip(names, found, strict=True))
    outcome.histograms += fit_channels(fit, folders, search.settings.asymptotic, outcome)
    outcome.results["fit"] = fit
    outcome.notes += sentences.smoothing_notes(fit)
    if "expected_limit" in fit:
        outcome.opening += sentences.fit_sentences(fit)
        if is_bad(fit):
            outcome.warn("bad_fit", sentences.bad_fit_warning(fit))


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
