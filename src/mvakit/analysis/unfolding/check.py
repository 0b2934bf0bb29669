"""From the out-of-fold estimates of each method to its spectrum."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from mvakit.analysis.checks.mismodelling import check_modelling
from mvakit.analysis.data.columns import GIVEN_TARGET
from mvakit.analysis.data.dataset import Dataset
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import TrainedAnalysis
from mvakit.analysis.training.result import MethodResult
from mvakit.analysis.unfolding.bin_classifier import (
    bin_probabilities,
    classifier_like,
    fit_bin_classifier,
)
from mvakit.analysis.unfolding.binning import TrueBins, probability_keys
from mvakit.analysis.unfolding.diagnosis import (
    check_data,
    check_simulation,
    diagnose,
    spectrum_sentences,
)
from mvakit.analysis.unfolding.method import Axis, unfold_samples
from mvakit.analysis.unfolding.samples import (
    Estimates,
    Samples,
    split_samples,
    with_complete_events,
)
from mvakit.analysis.unfolding.settings import UNFOLDING_METHODS, DseaSettings, UnfoldingMethod
from mvakit.analysis.unfolding.systematics import varied_samples
from mvakit.arrays import Float64
from mvakit.errors import located


def unfold_spectra(axis: Axis, run: TrainedAnalysis) -> Findings:
    findings, complete = Findings(), with_complete_events(run)
    for done, name in enumerate(run.methods):
        run.work.progress.step("Unfolding", done, len(run.methods))
        with located(f"methods.{name}"):
            findings.add(_unfold_with(run, complete, name, axis))
    run.work.progress.step("Unfolding", len(run.methods), len(run.methods))
    return findings


def keys_of(method: MethodResult) -> UnfoldingMethod:
    assert method.recipe
    own = method.recipe.task_keys
    return UNFOLDING_METHODS[str(own["method"])].model_validate(own)


def _unfold_with(
    run: TrainedAnalysis, complete: TrainedAnalysis, name: str, axis: Axis
) -> Findings:
    """`complete` is the run without its fakes and misses."""
    recorded, events, keys = run.recorded, complete.events, keys_of(run.methods[name])
    assert recorded is not None
    background = run.unlabelled or recorded.take([])
    check_simulation(events.columns.get(GIVEN_TARGET, events.y), events, axis.edges, axis.generated)
    bins, key_of = TrueBins.around(axis.learned_edges, events.y, events.weight), None
    if isinstance(keys, DseaSettings) and bins.bin_of_slice.any():
        key_of = _classifier_keys(complete, name, keys.classifier, bins)
    estimate = partial(_estimates, run, name, key_of)

    def under(simulated: Dataset) -> Samples:
        if axis.observation and simulated is not run.events:
            simulated = axis.observation.with_varied_weights(simulated, run.events)
        return split_samples(simulated, recorded, background, estimate, axis.logarithmic)

    samples = under(run.events)
    check_data(samples.recorded, samples.background)
    varied = varied_samples(run, samples, under)
    record, result = unfold_samples(keys, samples, varied, bins, axis, key_of is not None)
    record |= {**complete.performance[name], "regressor": run.methods[name].training["method"]}
    findings = diagnose(name, record, result.events)
    findings.methods[name] = record
    if name == run.leading:
        findings.sentences += spectrum_sentences(name, record)
        if not any(map(len, (samples.background, samples.fakes))):
            # The features can only be expected to agree once the spectra do.
            weight = samples.simulated.weight * result.factors[bins.slice_of(events.y)]
            findings.add(check_modelling(replace(complete, events=replace(events, weight=weight))))
    return findings


def _estimates(
    run: TrainedAnalysis, name: str, key_of: Callable[[Dataset], Float64] | None, events: Dataset
) -> Estimates:
    values = keys = np.zeros(0)
    if len(events):
        recorded = run.methods[name].recorded_scores if events is run.recorded else None
        values = run.scores_on(name, events) if recorded is None else recorded
        keys = key_of(events) if key_of else values
    return Estimates(events.y, values, keys, events.weight, events.sample, events.cluster)


def _classifier_keys(
    run: TrainedAnalysis, name: str, classifier: str, bins: TrueBins
) -> Callable[[Dataset], Float64]:
    """Events of similar probabilities share a cell, in which the simulation calibrates them."""
    rows, regressor = run.all_events, run.methods[name].recipe
    assert regressor is not None
    recipe = classifier_like(regressor, classifier)
    true_bins = bins.bin_of_slice[bins.slice_of(rows.y)]
    predictors = fit_bin_classifier(rows, true_bins, recipe, run.plan, run.work.executor)
    simulated = bin_probabilities(predictors, recipe, run.events)

    def keys(events: Dataset) -> Float64:
        own = simulated if events is run.events else bin_probabilities(predictors, recipe, events)
        found = probability_keys(np.vstack([simulated, own]), len(simulated))
        return found[len(simulated) :].astype(float)

    return keys
