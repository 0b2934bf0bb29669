"""Unfolding with a response that is reweighted to the result, and the errors of that.

Within a bin, the response depends on the shape of the spectrum, which the simulation only guesses.
So the simulation is reweighted to a smooth curve through the result, until the two agree.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mvakit.analysis.unfolding import tikhonov
from mvakit.analysis.unfolding.binning import FEWEST_EVENTS, Counts
from mvakit.analysis.unfolding.simulation import (
    ErrorLimit,
    Problem,
    Shaped,
    Simulation,
    Solution,
    Solver,
)
from mvakit.arrays import Float64

# An error may reach the larger of this share of its bin, and this multiple of its counting error.
ERROR_SHARE, ERROR_MULTIPLE = 0.2, 3
_FIRST_STRENGTH = 10.0
_MOST_REWEIGHTINGS = 5
_AGREEMENT = 0.05  # between the result and the shape that gave it, in counting errors
_FEWEST_FOR_CHI2 = 5  # expected events in a cell


@dataclass(frozen=True)
class Unfolded:
    """All but `factors` are in the user's bins."""

    spectrum: Float64
    data_covariance: Float64
    simulation_covariance: Float64
    background_covariance: Float64
    events: Float64  # the effective number of observed events that came from each bin
    resolved: Float64  # the share of a change in each true bin that the result follows
    unfollowed: Float64  # bins by bins: what the result would get wrong if a true bin doubled
    fakes: float  # the factor on the simulation's fakes
    factors: Float64  # for each slice: they turn the simulation into the result
    regularisation: float
    chi2: float
    degrees_of_freedom: float

    @property
    def covariance(self) -> Float64:
        total = self.data_covariance + self.simulation_covariance + self.background_covariance
        return (total + total.T) / 2

    @property
    def errors(self) -> Float64:
        return np.sqrt(self.covariance.diagonal())


def unfold(
    simulation: Simulation, data: Counts, background: Counts | None, solver: Solver
) -> Unfolded:
    # In units of a typical weight, weighted data vary as counts do.
    unit = data.variances.sum() / data.sums.sum()
    background = background or Counts(0 * data.sums, 0 * data.covariance)
    observed, subtracted = (np.maximum(c.sums, 0) / unit for c in (data, background))
    excess_covariance = data.covariance / unit**2 - sparse.diags_array(observed)
    other_variances = excess_covariance.diagonal() + background.variances / unit**2
    # Fakes are the same share of the data as of the simulation.
    reconstructed, fake_shares = data.sums.sum() - background.sums.sum(), simulation.fake_shares
    subtracted = subtracted + fake_shares * reconstructed / unit
    fake_factor = reconstructed * (1 - fake_shares.sum()) / simulation.in_slices.sum()
    if simulation.fakes:
        other_variances += simulation.fakes.variances * (fake_factor / unit) ** 2

    def problem_of(shaped: Shaped) -> Problem:
        shape = simulation.in_bins, simulation.curvature, simulation.straight
        return Problem(shaped.response, observed, subtracted, *shape)

    def cell_variances(shaped: Shaped, counts: Float64) -> Float64:
        factors = shaped.shares * counts[simulation.bins.bin_of_slice]
        of_simulation = simulation.counts.variances.reshape(len(observed), -1) @ factors**2
        expected = problem_of(shaped).expected(counts)
        return np.maximum(expected + other_variances, expected / 10) + of_simulation

    shaped = simulation.shaped()
    problem = problem_of(shaped)
    solution = tikhonov.fit(problem, _FIRST_STRENGTH, problem.start)
    limit = _error_limit(simulation, problem, solution, cell_variances(shaped, solution.counts))
    before, to_users = solution.counts, simulation.bins.to_users
    for _ in range(_MOST_REWEIGHTINGS):
        shaped = simulation.shaped(before)
        problem = problem_of(shaped)
        solution = solver.solve(problem, limit)
        counts = solution.counts
        on_cells, on_spectrum = _effects_of_shape(simulation, before, shaped, counts)
        feedback = np.eye(len(counts)) + solution.jacobian @ on_cells
        after = np.maximum(counts, solver.least_share * limit.counts)
        if (np.abs(after - before) < _AGREEMENT * limit.counting_errors).all():
            break
        # Taking the result as the next shape would overshoot, nearly by as much each time.
        before = np.maximum(before + np.linalg.solve(feedback, after - before), after / 2)
    # The data also act on the result through the shape that the simulation is given.
    filled = solver.for_errors(problem, solution, limit.counts)
    jacobian = np.linalg.solve(np.eye(len(counts)) + filled.jacobian @ on_cells, filled.jacobian)
    at_fixed_fakes = (shaped.to_spectrum + on_spectrum) @ jacobian
    through_fakes = at_fixed_fakes @ fake_shares
    by_cell = at_fixed_fakes - through_fakes[:, None]
    on_cells += shaped.response

    # Expected counts give the variance: with the observed ones, a deficit would look precise.
    varying, expected = problem.expected(filled.counts), problem.expected(counts)
    floor = np.maximum(varying, varying / 10 - excess_covariance.diagonal())
    of_data = _propagated(by_cell, excess_covariance + sparse.diags_array(floor))
    # A bin that has come out as zero no longer responds to the data, but may hold an event.
    of_data += np.diag(np.maximum(shaped.to_spectrum.max(axis=1) ** 2 - of_data.diagonal(), 0))
    factors = unit * shaped.shares * counts[simulation.bins.bin_of_slice]
    parts = to_users * np.maximum(counts, 1e-9)
    tested = expected >= _FEWEST_FOR_CHI2
    fitted = np.einsum("cb,bc->c", on_cells, jacobian)
    of_simulation = _simulation_covariance(simulation, shaped, at_fixed_fakes, factors)
    if simulation.fakes:
        of_total = np.outer(through_fakes, through_fakes) * simulation.counts.covariance.sum()
        of_simulation += fake_factor**2 * (
            _propagated(by_cell, simulation.fakes.covariance) + of_total
        )
    return Unfolded(
        unit * shaped.to_spectrum @ counts,
        unit**2 * of_data,
        of_simulation,
        _propagated(by_cell, background.covariance),
        to_users @ counts,
        (to_users @ jacobian @ on_cells @ (parts / parts.sum(axis=1)[:, None]).T).diagonal(),
        unit * (at_fixed_fakes @ on_cells - shaped.to_spectrum - on_spectrum) @ parts.T,
        fake_factor,
        factors,
        solution.regularisation,
        ((observed - expected) ** 2 / cell_variances(shaped, counts))[tested].sum(),
        max((1 - fitted)[tested].sum(), 0.0),
    )


def _error_limit(
    simulation: Simulation, problem: Problem, first: Solution, cell_variances: Float64
) -> ErrorLimit:
    counts, to_users = np.maximum(first.counts, 1e-3), simulation.bins.to_users
    signal = np.maximum(problem.response @ counts, 1e-200)
    # A nearly empty bin must not force its regularisation on all others.
    sizes = np.maximum(counts, FEWEST_EVENTS)
    counting_errors = np.sqrt(sizes * (cell_variances / signal @ problem.response))
    limits = np.maximum(
        ERROR_SHARE * to_users @ counts, ERROR_MULTIPLE * np.sqrt(to_users @ counting_errors**2)
    )
    return ErrorLimit(counts, cell_variances, counting_errors, to_users, limits)


def _effects_of_shape(
    simulation: Simulation, before: Float64, shaped: Shaped, counts: Float64
) -> tuple[Float64, Float64]:
    """Derivatives of the cells' expectations and of the spectrum, by the counts of the shape."""
    steps = 1e-5 * np.maximum(before, 1)
    varied = [simulation.shaped(before + step) for step in np.diag(steps)]
    on_cells = [(other.response - shaped.response) @ counts for other in varied]
    on_spectrum = [(other.to_spectrum - shaped.to_spectrum) @ counts for other in varied]
    return np.transpose(on_cells) / steps, np.transpose(on_spectrum) / steps


def _simulation_covariance(
    simulation: Simulation, shaped: Shaped, by_cell: Float64, factors: Float64
) -> Float64:
    """From how much the spectrum moves with the weight of each simulated event."""
    bins, counts = simulation.bins, simulation.counts
    filled = np.flatnonzero(counts.variances)
    cell, in_slice = np.divmod(filled, len(factors))
    in_bin = bins.bin_of_slice[in_slice]
    through_response = (by_cell @ shaped.response)[:, in_bin] - by_cell[:, cell]
    # An observed event also counts among the generated ones, unless their number is known.
    as_generated = bins.slices_to_users[:, in_slice] * (simulation.thrown is None)
    through_acceptance = as_generated - shaped.to_spectrum[:, in_bin]
    influence = through_response + through_acceptance
    covariance = _propagated(influence * factors[in_slice], counts.covariance[filled][:, filled])
    return covariance + np.diag(bins.slices_to_users @ (simulation.lost_variances * factors**2))


def _propagated(jacobian: Float64, covariance: sparse.csr_array) -> Float64:
    return jacobian @ (covariance @ jacobian.T)


def closure_test(
    simulation: Simulation,
    result: Unfolded,
    data: Counts,
    background: Counts | None,
    solver: Solver,
) -> tuple[Float64, Unfolded]:
    """Another spectrum, and what is unfolded from the data that it would give on average.

    It is the result, tilted by a factor of 3 over the range and with a bump of 50%. Without
    fluctuations, any difference between the two is the method's bias.
    """
    bins = simulation.bins
    place = ((bins.positions - bins.edges[0]) / np.ptp(bins.edges)).clip(-1, 2)
    middle = np.searchsorted(bins.edges, bins.edges[[0, -1]].mean())
    width = max((bins.edges[middle] - bins.edges[middle - 1]) / np.ptp(bins.edges), 0.1)
    change = 3**-place * (1 + 0.5 * np.exp(-0.5 * ((place - 0.5) / width) ** 2))
    smooth = _without_noise(simulation, result.factors, place) * change
    factors = smooth * (simulation.in_slices @ result.factors) / (simulation.in_slices @ smooth)
    signal, fakes = simulation.table @ factors, simulation.fake_shares
    others = fakes * signal.sum() / (1 - fakes.sum()) + (background.sums if background else 0)
    expected = np.maximum(signal + others, 0)
    variances = expected * (data.variances.sum() / data.sums.sum())
    pseudo_data = Counts(expected, sparse.diags_array(variances, format="csr"))
    return simulation.spectrum(factors), unfold(simulation, pseudo_data, background, solver)


def _without_noise(simulation: Simulation, factors: Float64, place: Float64) -> Float64:
    """A parabola through the factors' logarithms."""
    sizes = np.sqrt(np.abs(simulation.in_slices * factors))
    powers = np.vander(place, 3)
    logarithms = np.log(np.maximum(factors / factors.max(), 1e-30))
    return np.exp(powers @ np.linalg.lstsq(powers * sizes[:, None], logarithms * sizes)[0])
