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
from mvakit.analysis.fit.choice import compare_precision, precise_templates
from mvakit.analysis.fit.datacard import ASIMOV_FOLDER, PARTS_FOLDER
from mvakit.analysis.fit.diagnosis import diagnose
from mvakit.analysis.fit.fitting import fit_channels
from mvakit.analysis.fit.names import NO_METHOD, channel_names
from mvakit.analysis.fit.regions import Search, follows_cut
from mvakit.analysis.fit.root_file import Histogram, channel_histograms
from mvakit.analysis.fit.settings import FitSettings
from mvakit.analysis.fit.templates import Templates
from mvakit.analysis.fit.workspace import as_json, workspace
from mvakit.analysis.task import TrainedAnalysis
from mvakit.analysis.training.result import MethodResult
from mvakit.arrays import Bool
from mvakit.records.fit import Channel, FitRecord, PointRecord, is_bad
from mvakit.records.histograms import ScoreHistograms
from mvakit.records.method import MethodRecord
from mvakit.report.summary import point_title


@dataclass
class _Outcome(Findings):
    """The findings of one search, and its share of the ROOT file."""

    histograms: list[Histogram] = field(default_factory=list)


def write_histograms(fit: FitSettings | None, cut: CutSettings, run: TrainedAnalysis) -> Findings:
    """Those of a run without a fit."""
    if run.signal is None or asks_for_fit(fit, run):
        return Findings()
    if not run.has_signal:  # several classes, whose cut only a fit would choose
        return choose_cuts(cut, replace(run, signal=None))
    return _searched(Search(run, FitSettings(), cut, False, run.signal, _processes(run), {}))


def fit_signal(fit: FitSettings | None, cut: CutSettings, run: TrainedAnalysis) -> Findings:
    """Its findings rank the methods, where their fits differ."""
    assert run.signal is not None
    return _searched(Search(run, fit or FitSettings(), cut, True, run.signal, _processes(run), {}))


def _searched(search: Search) -> Findings:
    run = search.run
    outcome = _at_each_point(search) if run.points else _one_search(search, None, None)
    if outcome.histograms:
        outcome.files[root_file.FILE_NAME] = root_file.root_file(outcome.histograms)
    return replace(outcome, histograms=[])


def asks_for_fit(fit: FitSettings | None, run: TrainedAnalysis) -> bool:
    return bool(fit or run.systematics or run.parameters)


def _processes(run: TrainedAnalysis) -> Processes:
    parts = [run.events, run.apart.events] if run.apart else [run.events]
    return find_processes(list(run.sample_keys.values()), *parts)


def _fitted_method(search: Search, compared: Findings) -> str:
    run = replace(search.run, ranking=compared.ranking) if compared.ranking else search.run
    return search.settings.method or run.leading or NO_METHOD


def _at_each_point(search: Search) -> _Outcome:
    """The middle point chooses the method for all."""
    run, outcome, points = search.run, _Outcome(), dict[str, PointRecord]()
    grid = run.parameter_points
    assert grid
    plain = dict(zip(grid.names, plain_names(grid.names), strict=True))

    def at(name: str, method: str | None) -> tuple[_Outcome, dict[str, MethodRecord]]:
        point = replace(run.points[name], ranking=run.ranked)
        own = replace(search, run=point, processes=_processes(point))
        return _one_search(own, method, plain[name]), point.performance

    middle = grid.names[(len(grid.names) - 1) // 2]
    first = at(middle, None)
    outcome.ranking, method = first[0].ranking, _fitted_method(search, first[0])
    for name, of_method in first[0].methods.items():
        outcome.methods[name] = {"precision": of_method.get("precision")}
    for name, values in zip(grid.names, grid.values, strict=True):
        run.work.progress.step("Fitting", len(points), len(grid.values))
        found, performance = first if name == middle else at(name, method)
        parameters = dict(zip(grid.parameters, values, strict=True))
        methods = {n: record | found.methods.get(n, {}) for n, record in performance.items()}
        record = points[name] = {"parameters": parameters, "methods": methods}
        if "cut" in found.results:
            record["cut"] = found.results["cut"]
        if "fit" in found.results:
            record["fit"] = found.results["fit"]
        if "gain" in found.results:
            record["gain"] = found.results["gain"]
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


def _one_search(search: Search, method: str | None, point: str | None) -> _Outcome:
    """Without a method, it chooses one and ranks the others."""
    outcome, is_new = _Outcome(), point is not None or not search.run.has_signal
    cuts = _cuts_for_signal(search) if is_new or follows_cut(search.settings) else {}
    search = replace(search, thresholds=_thresholds(cuts) if follows_cut(search.settings) else {})
    templates = precise_templates(search)
    compared = compare_precision(search, templates) if search.is_fitted else Findings()
    if method is None:
        method = _fitted_method(search, compared)
    else:
        compared.notes = []
    for name, cut in cuts.items() if is_new else ():  # otherwise another check has chosen it
        outcome.add(cut if name == method else Findings(methods=cut.methods))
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
    outcome.add(compared)
    outcome.ranking = compared.ranking
    return outcome


def _of_signal(search: Search) -> Bool:
    return search.is_signal[search.processes.process]


def _thresholds(cuts: dict[str, Findings]) -> dict[str, float]:
    chosen = {name: found.methods[name].get("cut") for name, found in cuts.items()}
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


def _cuts_for_signal(search: Search) -> dict[str, Findings]:
    """Each method's cut for this class against all others."""
    run, signal = search.run, search.signal
    two_classes = run if run.has_signal else _against_the_rest(run, signal)
    cuts = {}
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
        cuts[name] = found
    return cuts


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
