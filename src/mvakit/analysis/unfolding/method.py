"""One method's unfolding of the samples: its spectrum, all its errors, and its record."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from mvakit.analysis.unfolding.binning import Counts, TrueBins, estimate_bin, filled_edges
from mvakit.analysis.unfolding.diagnosis import BAD_FIT, leaning_bins
from mvakit.analysis.unfolding.exposure import Observation
from mvakit.analysis.unfolding.flux import flux_record, reference_area
from mvakit.analysis.unfolding.iterative import IterativeBayes
from mvakit.analysis.unfolding.samples import Estimates, Samples
from mvakit.analysis.unfolding.settings import (
    DseaSettings,
    IbuSettings,
    TikhonovSettings,
    UnfoldingMethod,
)
from mvakit.analysis.unfolding.simulation import Simulation, Solver
from mvakit.analysis.unfolding.spectrum import ERROR_SHARE, Unfolded, closure_test, unfold
from mvakit.analysis.unfolding.tikhonov import Tikhonov
from mvakit.arrays import Float64
from mvakit.records.method import MethodRecord
from mvakit.records.unfolding import Closure, Refolded
from mvakit.stats.weighted import histogram

_FEWEST_DEGREES = 0.5  # of freedom, for a p-value


@dataclass(frozen=True)
class Axis:
    edges: Float64  # the user's
    logarithmic: bool  # whether estimates and true values are held as logarithms
    generated: list[float] | None  # the events in each bin, before any selection
    observation: Observation | None = None  # where a flux is wanted

    @property
    def learned_edges(self) -> Float64:
        return np.log(self.edges) if self.logarithmic else self.edges

    def as_given(self, values: Float64) -> Float64:
        return np.exp(values) if self.logarithmic else values


# For each systematic: the samples on each of its sides, and what a side's shift is multiplied by.
Varied = Iterable[tuple[str, list[Samples], float]]


def unfold_samples(
    keys: UnfoldingMethod,
    samples: Samples,
    varied: Varied,
    bins: TrueBins,
    axis: Axis,
    by_classifier: bool = False,
) -> tuple[MethodRecord, Unfolded]:
    events = samples.simulated
    area = reference_area(axis.observation, samples, bins) if axis.observation else 1.0
    estimates = events.value if by_classifier else events.key
    cells = estimate_edges = bins.estimate_edges(estimates, events.weight, events.cluster)
    if by_classifier:
        each_key = np.arange(events.key.max() + 2)
        cells = filled_edges(each_key, events.key, events.weight, events.cluster)
    if isinstance(keys, TikhonovSettings):  # iterations would need very long to resolve halves
        bins = bins.with_halves(events.true, events.value, events.weight)
    simulation, data, background = _binned(samples, bins, cells, axis, area)
    solver, by_rule = _solvers(keys)
    result = unfold(simulation, data, background, solver)
    reference = result if solver == by_rule else unfold(simulation, data, background, by_rule)
    closure = _closure(*closure_test(simulation, result, data, background, solver))
    of_regularisation = _regularisation_covariance(result, reference, closure)
    of_mismatch = _mismatch_covariance(reference)
    fixed, shifts, of_systematics = _with_regularisation(solver, result), {}, 0 * result.covariance
    for name, sides, scale in varied:
        others = (unfold(*_binned(side, bins, cells, axis, area), fixed) for side in sides)
        moves = [scale * (other.spectrum - result.spectrum) for other in others]
        # Two sides count by half their difference, and by their common move.
        parts = np.array(
            moves if len(moves) < 2 else [(moves[0] + k * moves[1]) / 2 for k in (-1, 1)]
        )
        shifts[name], of_systematics = parts[0], of_systematics + parts.T @ parts
    weight = events.weight * result.factors[bins.slice_of(events.true)]
    simulated = simulation.spectrum()
    record: MethodRecord = {
        "method": keys.method,
        "logarithmic": axis.logarithmic,
        "edges": axis.edges,
        "spectrum": result.spectrum,
        "covariance": result.covariance + of_regularisation + of_mismatch + of_systematics,
        "data_errors": _errors(result.data_covariance),
        "simulation_errors": _errors(result.simulation_covariance),
        "background_errors": _errors(result.background_covariance),
        "regularisation_errors": _errors(of_regularisation),
        "mismatch_errors": _errors(of_mismatch),
        "systematic_errors": _errors(of_systematics),
        "systematics": shifts,
        "simulated_spectrum": simulated * (result.spectrum.sum() / simulated.sum()),
        "resolved": result.resolved,
        "regularisation_given": solver != by_rule,
        "chi2": result.chi2,
        "degrees_of_freedom": result.degrees_of_freedom,
        "pvalue": _pvalue(result),
        "response": _response(replace(events, weight=weight), bins.edges),
        "refolded": _refolded(samples, weight, result.fakes, estimate_edges, axis),
        "closure": closure,
    }
    if isinstance(solver, Tikhonov):
        record["strength"] = result.regularisation
    else:
        record["iterations"] = int(result.regularisation)
    if len(samples.fakes):
        record["fakes"] = result.fakes * samples.fakes.weight.sum()
    if simulation.lost.any() or axis.generated:
        observed = np.histogram(events.true, bins.edges, weights=weight)[0]
        record["acceptance"] = observed / simulation.spectrum(result.factors)
    if axis.observation:
        record |= flux_record(record, axis.observation, area, result.events)
    return record, result


def _binned(
    samples: Samples, bins: TrueBins, cells: Float64, axis: Axis, area: float
) -> tuple[Simulation, Counts, Counts]:
    """The simulation, the data and the background, in the cells that have these edges."""
    n_cells, n_slices = len(cells) - 1, len(bins.positions)

    def in_cells(events: Estimates) -> Counts:
        return events.counts(estimate_bin(events.key, cells), n_cells)

    events, misses = samples.simulated, samples.misses
    index = estimate_bin(events.key, cells) * n_slices + bins.slice_of(events.true)
    # A miss beyond all slices would be counted in the outermost one, which may be the user's.
    misses = misses.take((bins.edges[0] <= misses.true) & (misses.true <= bins.edges[-1]))
    simulation = Simulation(
        bins,
        events.counts(index, n_cells * n_slices),
        None if axis.generated is None else np.array(axis.generated),
        misses.counts(bins.slice_of(misses.true), n_slices) if len(misses) else None,
        in_cells(samples.fakes) if len(samples.fakes) else None,
        area * samples.prior.between(bins.slice_edges) if samples.prior else None,
    )
    return simulation, in_cells(samples.recorded), in_cells(samples.background)


def _solvers(keys: UnfoldingMethod) -> tuple[Solver, Solver]:
    """The user's solver, and the same with its regularisation chosen by the rule."""
    if isinstance(keys, TikhonovSettings):
        return Tikhonov(keys.strength), Tikhonov()
    assert isinstance(keys, IbuSettings)
    adaptive = isinstance(keys, DseaSettings)
    return IterativeBayes(keys.iterations, adaptive), IterativeBayes(None, adaptive)


def _with_regularisation(solver: Solver, result: Unfolded) -> Solver:
    """A variation must not also change the regularisation."""
    if isinstance(solver, IterativeBayes):
        return replace(solver, iterations=int(result.regularisation))
    return Tikhonov(result.regularisation)


def _regularisation_covariance(result: Unfolded, by_rule: Unfolded, closure: Closure) -> Float64:
    """What the regularisation may get wrong. It is zero where the result follows the data.

    A bin that leans on the regularisation is taken to differ from it by `ERROR_SHARE`. A setting of
    the user's is also wrong by its distance from the rule's result. So is any method by its bias on
    the test spectrum, as far as that exceeds the error.
    """
    leaning = leaning_bins(result.resolved, result.events) | (result is not by_rule)
    excess = np.sqrt(max(1 - max(closure["largest_pull"], 1e-9) ** -2, 0))
    biases = np.column_stack(
        [
            ERROR_SHARE * result.unfollowed[:, leaning],
            result.spectrum - by_rule.spectrum,
            excess * (closure["unfolded"] / closure["true"] - 1) * result.spectrum,
        ]
    )
    return biases @ biases.T


def _mismatch_covariance(result: Unfolded) -> Float64:
    """If no spectrum describes the data, the errors are scaled until one does, as the PDG's are."""
    pvalue = _pvalue(result)
    if pvalue is None or pvalue >= BAD_FIT:
        return np.zeros_like(result.covariance)
    return result.covariance * (result.chi2 / result.degrees_of_freedom - 1)


def _pvalue(result: Unfolded) -> float | None:
    freedom = result.degrees_of_freedom
    return chdtrc(freedom, result.chi2) if freedom >= _FEWEST_DEGREES else None


def _errors(covariance: Float64) -> Float64:
    return np.sqrt(np.maximum(covariance.diagonal(), 0))


def _response(events: Estimates, edges: Float64) -> Float64:
    totals = np.histogram(events.true, edges, weights=events.weight)[0]
    cells = np.histogram2d(events.value, events.true, [edges, edges], weights=events.weight)[0]
    return cells / totals


def _refolded(
    samples: Samples, weight: Float64, on_fakes: float, edges: Float64, axis: Axis
) -> Refolded:
    def filled(events: Estimates, weight: Float64) -> Float64:
        return np.array(histogram(events.value, weight, edges, events.cluster))

    signal = filled(samples.simulated, weight)
    observed = filled(samples.recorded, samples.recorded.weight)
    background = filled(samples.background, samples.background.weight)
    background += filled(samples.fakes, on_fakes * samples.fakes.weight)
    return {
        "edges": axis.as_given(edges),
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
