"""From the out-of-fold estimates to each method's spectrum, and its record."""

import csv
import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from mvakit.analysis.checks.mismodelling import check_modelling
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.analysis.unfolding.bin_classifier import (
    bin_probabilities,
    classifier_like,
    fit_bin_classifier,
)
from mvakit.analysis.unfolding.binning import (
    Counts,
    TrueBins,
    estimate_bin,
    filled_edges,
    probability_keys,
)
from mvakit.analysis.unfolding.diagnosis import check_data, diagnose, spectrum_sentences
from mvakit.analysis.unfolding.iterative import IterativeBayes
from mvakit.analysis.unfolding.settings import (
    UNFOLDING_METHODS,
    DseaSettings,
    IbuSettings,
    TikhonovSettings,
    UnfoldingMethod,
)
from mvakit.analysis.unfolding.simulation import Simulation, Solver
from mvakit.analysis.unfolding.spectrum import Unfolded, closure_test, unfold
from mvakit.analysis.unfolding.tikhonov import Tikhonov
from mvakit.arrays import Float64, Int64
from mvakit.errors import located
from mvakit.records.method import MethodRecord
from mvakit.records.unfolding import Closure, Refolded
from mvakit.runtime.outputs import temporary_folder
from mvakit.stats.weighted import histogram

_FEWEST_DEGREES = 0.5  # of freedom, for a p-value


class _Samples(NamedTuple):
    simulated: Dataset
    recorded: Dataset
    background: Dataset  # it may have no events


@dataclass(frozen=True)
class _Axis:
    """The user's edges, and the bins in the quantity that the regressor learned."""

    edges: Float64
    logarithmic: bool
    bins: TrueBins
    generated: list[float] | None  # the events in each bin, before any selection


def unfold_spectra(edges: Float64, generated: list[float] | None, run: TrainedAnalysis) -> Findings:
    methods = {
        name: UNFOLDING_METHODS[str(recipe.task_keys["method"])].model_validate(recipe.task_keys)
        for name, method in run.methods.items()
        if (recipe := method.recipe)
    }
    findings, events, logarithmic = Findings(), run.events, run.task.logarithmic
    assert run.recorded is not None
    samples = _Samples(events, run.recorded, run.unlabelled or run.recorded.take([]))
    check_data(samples.recorded, samples.background)
    bins = TrueBins.around(np.log(edges) if logarithmic else edges, events.y, events.weight)
    axis, weights = _Axis(edges, logarithmic, bins, generated), {}
    for done, (name, keys) in enumerate(methods.items()):
        run.work.progress.step("Unfolding", done, len(methods))
        with located(f"methods.{name}"):
            findings.methods[name], result = _unfold_with(run, name, keys, samples, axis)
            findings.add(diagnose(name, findings.methods[name], result.events))
        weights[name] = events.weight * result.factors[bins.slice_of(events.y)]
    run.work.progress.step("Unfolding", len(methods), len(methods))
    findings.sentences += spectrum_sentences(run.leading, findings.methods[run.leading])
    if not len(samples.background):
        # The features can only be expected to agree once the spectra do.
        reweighted = replace(events, weight=weights[run.leading])
        findings.add(check_modelling(replace(run, events=reweighted, ranking=run.ranked)))
    return findings


def _unfold_with(
    run: TrainedAnalysis, name: str, keys: UnfoldingMethod, samples: _Samples, axis: _Axis
) -> tuple[MethodRecord, Unfolded]:
    events, bins, method = samples.simulated, axis.bins, run.methods[name]
    assert method.recipe is not None and method.recorded_scores is not None
    of_background = (
        run.scores_on(name, samples.background) if len(samples.background) else np.zeros(0)
    )
    estimates = [method.scores, method.recorded_scores, of_background]
    estimate_edges = bins.estimate_edges(method.scores, events.weight, events.cluster)
    if isinstance(keys, DseaSettings) and bins.bin_of_slice.any():
        cells = _cells_of_classifier(run, name, keys.classifier, samples, bins)
    else:
        cells = [estimate_bin(values, estimate_edges) for values in estimates]
    if isinstance(keys, TikhonovSettings):  # iterations would need very long to resolve halves
        bins = bins.with_halves(events.y, method.scores, events.weight)
    generated = None if axis.generated is None else np.array(axis.generated)
    simulation = Simulation.of(bins, events.y, cells[0], events.weight, events.cluster, generated)
    data, background = (
        Counts.of(cell, sample.weight, len(simulation.table), sample.cluster)
        for cell, sample in zip(cells[1:], samples[1:], strict=True)
    )
    solver, by_user = _solver(keys)
    result = unfold(simulation, data, background, solver)
    weight = events.weight * result.factors[bins.slice_of(events.y)]
    simulated, freedom = simulation.spectrum(), result.degrees_of_freedom
    record: MethodRecord = {
        **run.performance[name],
        "method": keys.method,
        "regressor": method.recipe.method,
        "logarithmic": axis.logarithmic,
        "edges": axis.edges,
        "spectrum": result.spectrum,
        "covariance": result.covariance,
        "data_errors": _errors(result.data_covariance),
        "simulation_errors": _errors(result.simulation_covariance),
        "background_errors": _errors(result.background_covariance),
        "simulated_spectrum": simulated * (result.spectrum.sum() / simulated.sum()),
        "resolved": result.resolved,
        "regularisation_given": by_user,
        "chi2": result.chi2,
        "degrees_of_freedom": freedom,
        "pvalue": chdtrc(freedom, result.chi2) if freedom >= _FEWEST_DEGREES else None,
        "response": _response(events.y, method.scores, weight, bins.edges),
        "refolded": _refolded(samples, weight, estimates, estimate_edges, axis.logarithmic),
        "closure": _closure(*closure_test(simulation, result, data, background, solver)),
    }
    if isinstance(solver, Tikhonov):
        record["strength"] = result.regularisation
    else:
        record["iterations"] = int(result.regularisation)
    if generated is not None:
        observed = np.histogram(events.y, bins.edges, weights=weight)[0]
        record["acceptance"] = observed / simulation.spectrum(result.factors)
    return record, result


def _solver(keys: UnfoldingMethod) -> tuple[Solver, bool]:
    """The solver, and whether the user has set its regularisation."""
    if isinstance(keys, TikhonovSettings):
        return Tikhonov(keys.strength), keys.strength is not None
    assert isinstance(keys, IbuSettings)
    adaptive = isinstance(keys, DseaSettings)
    return IterativeBayes(keys.iterations, adaptive), keys.iterations is not None


def _cells_of_classifier(
    run: TrainedAnalysis, name: str, classifier: str, samples: _Samples, bins: TrueBins
) -> list[Int64]:
    """Events of similar probabilities share a cell, in which the simulation calibrates them."""
    rows, events, regressor = run.all_events, samples.simulated, run.methods[name].recipe
    assert regressor is not None
    recipe, true_bins = (
        classifier_like(regressor, classifier),
        bins.bin_of_slice[bins.slice_of(rows.y)],
    )
    predictors = fit_bin_classifier(rows, true_bins, recipe, run.plan, run.work.executor)
    probabilities = np.vstack([bin_probabilities(predictors, recipe, s) for s in samples if len(s)])
    keys = probability_keys(probabilities, len(events)).astype(float)
    edges = filled_edges(
        np.arange(keys.max() + 2), keys[: len(events)], events.weight, events.cluster
    )
    return np.split(estimate_bin(keys, edges), np.cumsum([len(s) for s in samples[:-1]]))


def _errors(covariance: Float64) -> Float64:
    return np.sqrt(np.maximum(covariance.diagonal(), 0))


def _response(true: Float64, estimate: Float64, weight: Float64, edges: Float64) -> Float64:
    totals = np.histogram(true, edges, weights=weight)[0]
    return np.histogram2d(estimate, true, [edges, edges], weights=weight)[0] / totals


def _refolded(
    samples: _Samples, weight: Float64, estimates: list[Float64], edges: Float64, logarithmic: bool
) -> Refolded:
    weights = weight, samples.recorded.weight, samples.background.weight
    signal, observed, background = (
        histogram(values.clip(edges[0], edges[-1]), w, edges, sample.cluster)
        for values, w, sample in zip(estimates, weights, samples, strict=True)
    )
    return {
        "edges": np.exp(edges) if logarithmic else edges,
        "observed": observed[0],
        "observed_variances": observed[1],
        "signal": signal[0],
        "signal_variances": signal[1],
        "background": background[0],
        "background_variances": background[1],
    }


def _closure(true: Float64, result: Unfolded) -> Closure:
    return {
        "true": true,
        "unfolded": result.spectrum,
        "errors": result.errors,
        "largest_pull": float(np.max(np.abs(result.spectrum - true) / result.errors)),
    }


def spectrum_files(methods: dict[str, MethodRecord], title: str) -> dict[str, bytes]:
    return {"spectrum.csv": _table(methods), "histograms.root": _histograms(methods, title)}


def _table(methods: dict[str, MethodRecord]) -> bytes:
    edges = next(iter(methods.values()))["edges"]
    columns = [("low", edges[:-1]), ("high", edges[1:])]
    for name, record in methods.items():
        errors = np.sqrt(record["covariance"].diagonal())
        columns += [(name, record["spectrum"]), (f"{name}_error", errors)]
    text = io.StringIO()
    rows = zip(*([name, *values.tolist()] for name, values in columns), strict=True)
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _histograms(methods: dict[str, MethodRecord], title: str) -> bytes:
    import hist  # both are slow to import
    import uproot

    histograms = {}
    for name, record in methods.items():
        true, other, estimated = (
            hist.axis.Variable(record["edges"], name=axis, label=label)
            for axis, label in (("x", title), ("y", title), ("y", f"Estimated {title}"))
        )
        spectrum = hist.Hist(true, storage=hist.storage.Weight())
        spectrum[...] = np.column_stack([record["spectrum"], record["covariance"].diagonal()])
        histograms[f"{name}/spectrum"] = spectrum
        histograms[f"{name}/covariance"] = hist.Hist(true, other, data=record["covariance"])
        histograms[f"{name}/response"] = hist.Hist(true, estimated, data=record["response"].T)
    with temporary_folder() as folder:
        with uproot.recreate(path := Path(folder, "histograms.root")) as file:
            file.update(histograms)
        return path.read_bytes()
