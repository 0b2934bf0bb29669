"""The parts of the search for new features, and the search on problems with a known answer."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
from scipy.stats import spearmanr

from mvakit.expressions import Table, parse
from mvakit.methods.construction import terms
from mvakit.methods.construction.columns import computing, extended, likeness
from mvakit.methods.construction.fitness import chi_square, linear_fitness
from mvakit.methods.construction.search import construct_features
from mvakit.methods.construction.terms import Term
from mvakit.methods.data import TrainingSet
from mvakit.runtime import threads


def events(x, y, w=None, **fields):
    classes = () if y.dtype.kind == "f" else tuple(map(str, np.unique(y)))
    y, w = y.astype(np.int32) if classes else y, np.ones(len(y)) if w is None else w
    fields = {"features": tuple("abcdef"[: x.shape[1]]), **fields}
    return TrainingSet(x.astype(np.float32), y, w, classes, **fields)


def search(data, linear=False, n_features=1, generations=1):
    return construct_features(data, n_features, generations, linear, seed=0)


def ratio_problem(size=1500):
    x = np.random.default_rng(0).lognormal(size=(size, 3))
    return x, np.abs(np.log(x[:, 0] / x[:, 2])) < 0.4


def follows(data, features, truth):
    return abs(spearmanr(extended(data, features).x[:, -1], truth, nan_policy="omit")[0]) > 0.999


def random_term(leaves, random, depth):
    if not depth or random.random() < 0.2:
        return random.choice(leaves)
    operation = random.choice(terms.BINARY + terms.UNARY)
    count = 2 if operation in terms.BINARY else 1
    return Term.of(operation, *(random_term(leaves, random, depth - 1) for _ in range(count)))


def test_the_search_the_model_and_a_pasted_expression_compute_the_same():
    rng, random = np.random.default_rng(0), Random(0)
    x = np.c_[rng.uniform(-np.pi, np.pi, (200, 2)), rng.uniform(0.5, 3, 200)].astype(np.float32)
    leaves = [Term.number(1), Term.number(0.347), *(Term.column(j, x[:, j]) for j in range(3))]
    awkward = np.vstack([x, np.where(np.eye(3), np.nan, 1), np.eye(3), -np.eye(3)]).astype("f4")
    table, used = Table.of({f"x{j}": awkward[:, j] for j in range(3)}), set()
    for term in (random_term(leaves, random, 2) for _ in range(300)):
        with np.errstate(all="ignore"):
            if not term.columns or (values := term.values()) is None:
                continue
        used |= {part.operation for part in term.parts()}
        saved = computing([term.formula], 3).score(awkward)[:, 0]
        finite = np.where(np.isfinite(values), values, np.nan)
        np.testing.assert_allclose(saved[:200], finite, 1e-2, 1e-4, err_msg=term.text)
        pasted = parse(term.text).numbers(table)
        np.testing.assert_allclose(saved, pasted, 1e-6, err_msg=term.text)
    assert used >= {*terms.BINARY, *terms.UNARY}


def test_a_change_reaches_the_part_that_it_names():
    a, b, c = (Term.column(j, np.ones(1, np.float32)) for j in range(3))
    term = Term.of(terms.DIVIDE, Term.of(terms.SUBTRACT, a, b), c)
    squared = [term.changed(k, lambda part: Term.of(terms.SQUARE, part)).text for k in (1, 3, 4)]
    assert squared == ["sq(x0 - x1) / x2", "(x0 - sq(x1)) / x2", "(x0 - x1) / sq(x2)"]


def test_the_binned_chi_square_is_that_of_numpy():
    rng = np.random.default_rng(0)
    values, t = rng.normal(size=500).astype(np.float32), rng.normal(size=(2, 500))
    values[::10] = np.nan
    sample = np.sort(values[:100])
    index = np.searchsorted(sample[[18, 36, 54, 72]], values) + np.isnan(values)
    expected = sum(np.sum(np.bincount(index, r) ** 2 / np.bincount(index, r**2)) for r in t)
    found = chi_square(values, sample, 5, np.stack([t, t**2], axis=-1), np.empty(500, np.int32))
    assert found == pytest.approx(expected)


def test_linear_fitness_is_the_likelihood_ratio_of_two_least_squares_fits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 3)).astype(np.float32)
    y, design = x.sum(axis=1) + rng.normal(size=300), np.c_[np.ones(300), x]
    without, with_it = (y - part @ np.linalg.lstsq(part, y)[0] for part in (design[:, :3], design))
    fitness = linear_fitness(without[:, None], np.ones(300), x[:, :2])
    assert fitness(x[:, 2]) == pytest.approx(300 * np.log(without @ without / (with_it @ with_it)))
    assert fitness(x[:, 0] - x[:, 1]) == 0


def test_likeness_is_the_size_of_spearmans_correlation():
    x = np.random.default_rng(0).normal(size=(100, 3)).cumsum(axis=1) * [1, -1, 1]
    np.testing.assert_allclose(likeness(x), np.abs(spearmanr(x)[0]))


@pytest.mark.slow
def test_a_ratio_is_found_whatever_the_threads_and_the_scale_of_the_weights():
    x, y = ratio_problem()
    x[::20, 0] = np.nan
    data = events(x, y, features=("a + 1", "b", "c"))
    with threads.limit(1):
        found = search(data)
    assert found[0]["expression"] in ("(a + 1) / c", "c / (a + 1)")
    with threads.limit(3):
        assert search(replace(data, w=data.w * 1024)) == found


@pytest.mark.slow
def test_negative_weights_cancel_a_false_pattern():
    x, y = ratio_problem(3000)
    fake = np.random.default_rng(1).lognormal(size=(6000, 3))
    fake_y = np.abs(np.log(fake[:, 0] * fake[:, 1])) < 0.4
    w = np.repeat([1.0, 1, -1], [3000, 6000, 6000])
    data = events(np.vstack([x, fake, fake]), np.r_[y, fake_y, fake_y], w)
    assert follows(data, search(data), data.x[:, 0] / data.x[:, 2])
    assert follows(data, search(replace(data, w=np.abs(w))), data.x[:, 0] * data.x[:, 1])


@pytest.mark.slow
def test_a_linear_method_gets_the_terms_of_its_target():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 4, (900, 4))
    y = 5 * x[:, 0] / x[:, 1] - 0.7 * x[:, 2] * x[:, 3] + rng.normal(0, 0.01, 900)
    data = events(x, y)
    design = np.c_[np.ones(900), extended(data, search(data, True, 4, 2)).x]
    assert np.std(y - design @ np.linalg.lstsq(design, y)[0]) < 0.011


@pytest.mark.slow
def test_noise_gives_nothing():
    rng = np.random.default_rng(0)
    assert search(events(rng.normal(size=(900, 4)), rng.integers(0, 3, 900))) == ()


def test_categories_arrays_constants_and_tiny_samples_give_nothing():
    x, y = ratio_problem(300)
    assert search(events(x[:30], y[:30])) == ()
    assert search(events(x * [0, np.nan, 1], y, categorical=(2,))) == ()
    assert search(events(x, y, features=("image",), shapes={"image": (3,)})) == ()
