from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import norm

from mvakit.analysis.unfolding import tikhonov
from mvakit.analysis.unfolding.binning import Counts, TrueBins, estimate_bin, filled_edges
from mvakit.analysis.unfolding.iterative import IterativeBayes, iterates
from mvakit.analysis.unfolding.simulation import Problem, Simulation
from mvakit.analysis.unfolding.spectrum import unfold
from mvakit.analysis.unfolding.tikhonov import Tikhonov

EDGES = np.linspace(0.4, 2.8, 5)


def problem(n_cells=6, background=0.0):
    bins = np.arange(6)
    response = np.exp(-((np.linspace(0, 5, n_cells)[:, None] - bins) ** 2))
    response /= response.sum(axis=0)
    observed = np.random.default_rng(0).poisson(response @ (9000 * 0.6**bins) + background) * 1.0
    curvature = np.diff(np.eye(6), 2, axis=0)
    return Problem(
        response, observed, np.full(n_cells, background), 0.8**bins, curvature, np.zeros(4)
    )


def after(iterations, posed, adaptive=False):
    return next(islice(iterates(posed, adaptive), iterations - 1, None))


def test_iterations_are_bayes_rule_written_out():
    posed = problem()
    prior = posed.simulated
    for _ in range(4):
        joint = posed.response * prior
        prior = posed.observed @ (joint / joint.sum(axis=1, keepdims=True))
    assert_allclose(after(4, posed).counts, prior, rtol=1e-12)


def test_without_regularisation_every_method_inverts_a_square_response():
    posed = problem(background=200.0)
    inverse = np.linalg.inv(posed.response)
    found = after(600, posed), after(600, posed, True), tikhonov.fit(posed, 1e-9, posed.start)
    for solution in found:
        assert_allclose(solution.counts, inverse @ (posed.observed - 200), rtol=1e-5)
        assert_allclose(solution.jacobian, inverse, atol=1e-4)


def test_steps_chosen_by_the_likelihood_converge_sooner():
    posed = problem()
    exact = np.linalg.solve(posed.response, posed.observed)
    plain, adaptive = after(25, posed).counts, after(15, posed, adaptive=True).counts
    assert np.abs(adaptive - exact).max() < np.abs(plain - exact).max()


def test_newton_finds_the_minimum_that_scipy_finds():
    posed = problem(14, 50.0)

    def objective(z):
        expected = posed.response @ np.exp(z) + 50
        ratio = posed.observed * np.log(expected / posed.observed)
        return (expected - posed.observed - ratio).sum() + 150 * np.sum(np.diff(z, 2) ** 2)

    theirs = minimize(objective, np.log(posed.start), method="BFGS").x
    assert_allclose(tikhonov.fit(posed, 300, posed.start).counts, np.exp(theirs), rtol=1e-4)


def test_the_jacobian_covers_all_iterations():
    posed = problem(9, 100.0)
    moved = [Problem(**vars(posed) | {"observed": posed.observed + d}) for d in 1e-3 * np.eye(9)]
    numeric = np.transpose([after(5, other).counts - after(5, posed).counts for other in moved])
    assert_allclose(after(5, posed).jacobian, numeric / 1e-3, atol=1e-5)


def experiment(rng, solver, n_simulated=20_000, bump=0, signed=False, acceptance=False, n=20_000):
    """A slope of 1 simulated and of 1.7 observed. Returns the result and the parent spectrum."""

    def selected(true):
        return rng.random(len(true)) < (1 - 0.8 * np.exp(-true) if acceptance else 1)

    true = rng.exponential(1, n_simulated)
    weight = np.where(rng.random(n_simulated) < 0.15, -1.0, 1.0) if signed else np.ones(n_simulated)
    generated = np.histogram(true, EDGES, weights=weight)[0] if acceptance else None
    kept = selected(true)
    true, weight = true[kept], weight[kept]
    estimate = rng.normal(true, 0.25)
    bins = TrueBins.around(EDGES, true, weight)
    cells = bins.estimate_edges(estimate, weight, None)
    if isinstance(solver, Tikhonov):
        bins = bins.with_halves(true, estimate, weight)
    simulation = Simulation.of(bins, true, estimate_bin(estimate, cells), weight, None, generated)
    data = np.r_[rng.exponential(1 / 1.7, rng.poisson(n)), rng.normal(1.8, 0.3, rng.poisson(bump))]
    data = estimate_bin(rng.normal(data[selected(data)], 0.25), cells)
    parent = -n * np.diff(np.exp(-1.7 * EDGES)) + bump * np.diff(norm.cdf(EDGES, 1.8, 0.3))
    return unfold(
        simulation, Counts.of(data, np.ones(len(data)), len(cells) - 1), None, solver
    ), parent


@pytest.mark.slow
@pytest.mark.parametrize(
    ("solver", "keys"),
    [
        (Tikhonov(), {"bump": 1000}),
        (Tikhonov(), {"n_simulated": 8000, "signed": True, "acceptance": True}),
        (IterativeBayes(), {}),
    ],
)
def test_pulls_against_the_parent_spectrum_are_standard(solver, keys):
    rng = np.random.default_rng(0)
    results = [experiment(rng, solver, **keys) for _ in range(120)]
    pulls = np.array([(result.spectrum - parent) / result.errors for result, parent in results])
    assert_allclose(pulls.mean(axis=0), 0, atol=0.3)
    assert_allclose(pulls.std(axis=0), 1, atol=0.2)
    assert np.mean([r.chi2 / r.degrees_of_freedom for r, _ in results]) == pytest.approx(1, abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("adaptive", [False, True])
def test_iterations_have_errors_that_cover_in_bins_of_few_events(adaptive):
    rng, solver = np.random.default_rng(0), IterativeBayes(adaptive=adaptive)
    results = [experiment(rng, solver, 10_000, n=600) for _ in range(80)]  # 9 in the last bin
    pulls = np.array([(result.spectrum - parent) / result.errors for result, parent in results])
    assert_allclose(pulls.mean(axis=0), 0, atol=0.35)
    assert_allclose(pulls.std(axis=0), 0.95, atol=0.25)


@pytest.mark.slow
def test_pulls_are_standard_with_fakes_and_misses():
    rng, pulls = np.random.default_rng(0), []

    def sample(n, slope):
        true = rng.exponential(1 / slope, rng.poisson(n))
        seen = rng.random(len(true)) < 0.6
        fakes = rng.normal(1, 0.7, rng.poisson(0.25 * n))
        return true[seen], rng.normal(true[seen], 0.25), true[~seen], fakes

    for _ in range(100):
        (true, estimate, lost, fakes), (_, data, _, fake_data) = (
            sample(10_000, 1),
            sample(10_000, 1.5),
        )
        weight = np.ones(len(true))
        bins = TrueBins.around(EDGES, true, weight)
        cells = bins.estimate_edges(estimate, weight, None)
        lost = Counts.of(bins.slice_of(lost), np.ones(len(lost)), len(bins.positions))
        fakes, data = (
            Counts.of(estimate_bin(x, cells), np.ones(len(x)), len(cells) - 1)
            for x in (fakes, np.r_[data, fake_data])
        )
        simulation = Simulation.of(bins, true, estimate_bin(estimate, cells), weight)
        result = unfold(replace(simulation, misses=lost, fakes=fakes), data, None, Tikhonov())
        pulls.append((result.spectrum + 10_000 * np.diff(np.exp(-1.5 * EDGES))) / result.errors)
    assert_allclose(np.mean(pulls, axis=0), 0, atol=0.3)
    assert_allclose(np.std(pulls, axis=0), 1, atol=0.2)


def test_reweighting_the_simulation_removes_the_bias_of_its_shape(monkeypatch):
    rng = np.random.default_rng(1)
    true, weight = rng.exponential(1, 100_000), np.ones(100_000)
    estimate, steeper = rng.normal(true, 0.25), np.exp(-1.5 * true)
    bins = TrueBins.around(EDGES, true, weight)
    cell = estimate_bin(estimate, bins.estimate_edges(estimate, weight, None))
    data = Counts.of(cell, steeper, cell.max() + 1)  # the same events, so without fluctuations

    def largest_bias():
        result = unfold(Simulation.of(bins, true, cell, weight), data, None, IterativeBayes())
        return np.abs(result.spectrum / np.histogram(true, EDGES, weights=steeper)[0] - 1).max()

    assert largest_bias() < 0.01
    plain = Simulation.shaped
    monkeypatch.setattr(Simulation, "shaped", lambda self, counts=None: plain(self))
    assert largest_bias() > 0.05


def test_rows_of_one_event_vary_together():
    counts = Counts.of(np.array([0, 1, 1, 0]), np.array([1.0, 2, 3, 4]), 2, np.array([5, 5, 5, 6]))
    assert_allclose(counts.covariance.toarray(), [[1 + 16, 5], [5, 25]])


def test_bins_of_the_estimate_all_have_ten_effective_events():
    values = np.random.default_rng(0).exponential(1, 500)
    edges = filled_edges(np.linspace(0, 9, 40), values, np.ones(500), None)
    assert len(edges) > 10
    assert np.bincount(estimate_bin(values, edges)).min() >= 10
