"""No falsely certain bin reaches a fit."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import mvakit
from mvakit.analysis.fit.binning import Entries, Sums, with_unseen_events
from mvakit.analysis.fit.variances import pooled_variances


def train(seed, fit=None, heavy=None, copies=1):
    """A background of few, heavy events beside one of many light ones."""
    rng = np.random.default_rng(seed)
    tables = {
        "sig": pd.DataFrame({"x": rng.normal(2.5, 1, 2000), "w": 50 / 2000}),
        "light": pd.DataFrame({"x": rng.normal(0, 1, 5000), "w": 1000 / 5000}),
        "heavy": pd.DataFrame(heavy or {"x": rng.normal(0, 1, 400), "w": 9000 / 400}),
    }
    samples = [
        {
            "name": name,
            "files": pd.concat([table.assign(id=table.index, w=table.w / copies)] * copies),
            "label": "signal" if name == "sig" else "background",
            "weight": "w",
        }
        for name, table in tables.items()
    ]
    keys = {"features": ["x"], "methods": ["fisher"], "folds": 2, "event_id": "id", "fit": fit}
    return mvakit.train({"samples": samples, **keys})


def backgrounds(folder):
    """Each background's yields and errors in the workspace."""
    samples = json.loads((folder / "workspace.json").read_text())["channels"][0]["samples"]
    return {
        sample["name"]: np.array([sample["data"], sample["modifiers"][0]["data"]])
        for sample in samples
        if sample["name"] != "sig"
    }


def warned(results):
    return " ".join(w["message"] for w in results.warnings if "histograms" in w["message"])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_automatic_bins_do_not_hide_behind_a_sample_that_ran_out(seed, fit_files):
    train(seed)
    yields, errors = np.moveaxis(list(backgrounds(fit_files).values()), 1, 0)
    assert (yields >= 0).all()
    assert (errors > 0).all()
    assert (np.linalg.norm(errors, axis=0) < yields.sum(axis=0) / 3).all()
    assert yields.sum(axis=0).min() > 3 * 22.5


@pytest.mark.slow
def test_a_negligible_sample_that_ran_out_merges_no_bins():
    def edges(x):
        results = train(0, heavy={"x": x, "w": 1e-4})
        return results["histograms"]["fisher"]["edges"]

    assert len(edges(np.linspace(-3, -2, 100))) >= len(edges(np.linspace(-3, 6, 100))) - 1 > 8


def test_chosen_bins_are_kept_and_the_sample_is_named(fit_files):
    heavy = {"x": [*np.linspace(-2, 1, 399), 2.2], "w": [*[22.5] * 399, -3.7]}
    edges = [-9, 2, 2.5, 3, 20, 30]
    results = train(0, {"variable": "x", "selection": "fisher >= 0", "edges": edges}, heavy)
    assert results["fit"]["channels"]["fisher"]["edges"] == [-9, 2, 2.5, 3, 30]
    assert "removed the edge(s) at 20" in " ".join(w["message"] for w in results.warnings)
    assert "'heavy' has run out" in warned(results)
    yields, errors = backgrounds(fit_files)["heavy"]
    assert yields[1:].tolist() == [-3.7, 0, 0]
    assert np.linalg.norm(errors[2:]) == pytest.approx(22.5, rel=0.05)


@pytest.mark.slow
def test_rows_of_one_event_count_as_that_event():
    fit = {"variable": "x", "selection": "fisher >= 0"}
    once, split = (train(0, fit, copies=n)["histograms"]["fisher"] for n in (1, 4))
    assert_allclose(split["edges"], once["edges"])
    for name, sample in once["samples"].items():
        assert_allclose(split["samples"][name]["variances"], sample["variances"])


@given(st.integers(0, 2**32 - 1))
def test_variances_are_those_of_the_events_sums_in_each_bin(seed):
    rng = np.random.default_rng(seed)
    value, weight = rng.random(60), rng.normal(1, 1, 60)
    process, cluster = rng.integers(0, 3, 60), rng.integers(0, 12, 60)
    entries = Entries(value, weight, process, cluster, 3)
    cells = np.zeros((3, 12, 4))
    np.add.at(cells, (process, cluster, (4 * value).astype(int)), weight)
    edges = np.linspace(0, 1, 5)
    assert_allclose(entries.sums(edges), [cells.sum(axis=1), (cells**2).sum(axis=1)], atol=1e-12)
    assert_allclose(entries.covariance(edges).sum(), (cells.sum(axis=(0, 2)) ** 2).sum())


def test_a_stretch_of_empty_bins_shares_one_event():
    sums = Sums(np.array([[0, 5, 0, 0, -1.0]]), np.array([[0, 5, 0, 0, 7.0]]))
    found = with_unseen_events(sums, np.array([3.0]))
    assert_allclose(found, [sums.yields, [[9, 5, 4.5, 4.5, 7]]])


def pooled(weights_by_bin):
    """Of one sample. The last list lies outside the bins."""
    bins = np.repeat(np.arange(len(weights_by_bin)), list(map(len, weights_by_bin)))
    return pooled_variances(bins, np.concatenate(weights_by_bin), len(weights_by_bin) - 1, 0)


def test_a_bin_that_happens_to_lack_heavy_events_gets_the_variance_of_its_neighbours():
    mixed, light = [1.0] * 95 + [50.0] * 5, [1.0] * 20
    mean_square = (2 * np.dot(mixed, mixed) + 20) / 220
    assert pooled([mixed, mixed, light, []])[2] == pytest.approx(20 * mean_square)
    assert pooled([light, mixed + mixed])[0] == pytest.approx(20 * mean_square)


def test_a_tail_that_was_filled_with_light_events_keeps_its_own_variance():
    heavy, light = [50.0] * 300, [1.0] * 300
    assert_allclose(pooled([heavy, heavy, light, light, heavy]), [750_000, 750_000, 300, 300])


def test_even_weights_are_left_alone():
    assert not pooled([[1.0, -1.2] * 50, [1.0] * 3, []]).any()
