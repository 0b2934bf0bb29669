"""Systematic variations and mass points, as the checks of a run get them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mvakit
from mvakit.analysis.checks.performance import describe_performance
from mvakit.analysis.classification.task import Classification
from mvakit.analysis.findings import Findings
from mvakit.analysis.task import WithVariations
from mvakit.expressions import Table
from mvakit.model.inputs import Inputs
from mvakit.model.objects import Collection


def sample(seed, mean, n=600):
    rng = np.random.default_rng(seed)
    columns = {"pt": rng.normal(mean, 15, n), "eta": rng.normal(size=n)}
    return pd.DataFrame(columns | {"pu": rng.normal(1, 0.3, n), "puUp": rng.normal(1.1, 0.3, n)})


SIGNAL, TOP, HERWIG = sample(0, 60), sample(1, 40), sample(2, 45, 300)
ANALYSIS = {
    "luminosity": 10,
    "samples": [
        {"files": SIGNAL, "label": "signal", "weight": "pu", "total": 5},
        {"name": "top", "files": TOP, "label": "background", "weight": "pu", "cross_section": 3},
    ],
    "define": {"half": "pt / 2"},
    "selection": "half > 20",
    "methods": ["fisher"],
    "features": ["half", "eta"],
}


@pytest.fixture
def trained(monkeypatch):
    """Train, and return the results and what the checks were given."""
    seen = []

    def keep(run):
        seen.append(run)
        return Findings()

    monkeypatch.setattr(
        Classification, "checks", lambda _: [describe_performance, WithVariations(keep)]
    )
    return lambda output=None, **keys: (mvakit.train(ANALYSIS | keys, output), seen[-1])


def test_variations_pass_through_definitions_and_selection_with_the_nominal_factor(trained):
    systematics = {"jes": {"up": {"pt": "pt * 1.1"}}, "pileup": {"up": {"pu": "puUp"}}}
    results, run = trained(systematics=systematics)
    factors = 5 / SIGNAL.pu[SIGNAL.pt > 40].sum(), 30 / TOP.pu.sum()
    model = results.models["fisher"]
    for name, scale, weight in ("jesUp", 1.1, "pu"), ("pileupUp", 1, "puUp"):
        varied = run.variations[name]
        scores = run.scores_on("fisher", varied)
        for number, (table, factor) in enumerate(zip((SIGNAL, TOP), factors, strict=True)):
            passing, rows = table[table.pt * scale > 40], varied.sample == number
            assert_array_equal(varied.entry[rows], passing.index)
            assert_allclose(varied.weight[rows], passing[weight] * factor)
            nominal_x = np.column_stack([passing.pt / 2, passing.eta]).astype(np.float32)
            varied_x = np.column_stack([passing.pt * scale / 2, passing.eta]).astype(np.float32)
            expected = model.score_matrix(varied_x, model.event_ids(nominal_x, None))
            assert_array_equal(scores[rows], expected[:, 0])
    assert run.variations["pileupUp"].x is run.events.x


def test_with_too_many_varied_scores_only_the_latest_method_keeps_its_own(trained, monkeypatch):
    monkeypatch.setattr("mvakit.analysis.task._MOST_KEPT_SCORES", 0)
    _, run = trained(methods=["fisher", "logistic"], systematics={"jes": {"up": {"pt": "pt + 1"}}})
    varied = run.variations["jesUp"]
    for name in ("fisher", "logistic"):
        assert run.scores_on(name, varied) is run.scores_on(name, varied)
        assert list(varied.kept_scores) == [name]


def test_other_files_are_normalised_by_their_own_sum(trained):
    _, run = trained(systematics={"shower": {"up": {"samples": {"top": {"files": HERWIG}}}}})
    varied = run.variations["showerUp"]
    expected = HERWIG.pu[HERWIG.pt > 40] * 30 / HERWIG.pu.sum()
    assert_allclose(varied.weight[varied.sample == 1], expected)
    assert_array_equal(varied.x[varied.sample == 0], run.events.x[run.events.sample == 0])


def test_with_a_split_variations_are_scaled_as_the_test_events_are(trained):
    _, run = trained(split=True, systematics={"twice": {"up": {"pu": "2 * pu"}}})
    assert_allclose(run.variations["twiceUp"].weight, 2 * run.events.weight)


def test_default_features_keep_a_varied_column_but_not_its_replacement(trained):
    systematics = {"jes": {"up": {"pt": "pt * 1.1"}}, "pileup": {"up": {"pu": "puUp"}}}
    results, _ = trained(features=None, systematics=systematics)
    assert results.methods["fisher"]["features"] == ["pt", "eta"]


@pytest.mark.parametrize(
    ("systematic", "message"),
    [
        ({"up": {"ptt": "pt * 2"}}, "would change nothing. Did you mean 'pt'"),
        ({"up": {"half": "half * 2"}}, "is a defined name"),
        ({"up": {"pu": "puDown"}}, "Sample 'signal'.* no column 'puDown'"),
        ({"rate": 0.1, "samples": ["tpo"]}, "Did you mean 'top'"),
        ({"rate": 0.1, "up": {"pt": "pt"}}, "either a rate"),
        ({"up": {"samples": {"top": {"label": "signal"}}}}, "cannot be 'label'"),
    ],
)
def test_a_mistake_in_a_systematic_is_named(trained, systematic, message):
    with pytest.raises(mvakit.Error, match=f"systematics.mine.*{message}"):
        trained(systematics={"mine": systematic})


def with_masses(**keys):
    signals = [
        {"files": sample(m, m), "label": "signal", "define": {"mX": m}, "total": total}
        for m, total in ((60, 100), (90, 1))
    ]
    samples = [*signals, {"files": TOP, "label": "background"}]
    return {"samples": samples, "luminosity": None, "parameters": "mX", **keys}


def test_each_point_is_judged_against_all_background_at_its_value(trained):
    results, run = trained(**with_masses(features=["pt / mX", "eta"]))
    model, events = results.models["fisher"], run.events
    assert model.features == ["pt / mX", "eta", "mX"]
    assert model.fold_rule.columns == (1,)
    assert_allclose(np.bincount(events.sample, events.training_weight)[:2], 1)
    assert set(results.scores.mX[results.scores.label == 0]) == {60, 90}
    assert list(run.points) == ["mX_60", "mX_90"]
    at_90, background = run.points["mX_90"], TOP[TOP.pt > 40]
    assert at_90.events.weight[at_90.events.y == 1].sum() == pytest.approx(1)
    expected = model.score(background.assign(mX=90))
    assert_array_equal(at_90.methods["fisher"].scores[at_90.events.y == 0], expected)


def test_only_features_may_depend_on_a_parameter(trained):
    with pytest.raises(mvakit.Error, match="Only features may depend"):
        trained(**with_masses(selection="pt > mX / 2"))


def test_a_collection_is_sorted_cut_and_padded():
    collection = Collection(("log(pt)", "met"), "pt", 2)
    inputs = Inputs(("jets",), shapes={"jets": (2, 2)}, collections={"jets": collection})
    table = {"pt": [[], [np.e], [1.0, np.e**2, np.e]], "met": [5.0, 6.0, 7.0]}
    x = inputs.evaluate(Table.of(table))
    assert_allclose(x, [[np.nan] * 4, [1, 6, np.nan, np.nan], [2, 7, 1, 7]])


@pytest.mark.slow
def test_the_written_analysis_runs_again_on_a_cluster(here, cluster):
    for name, table in {"signal": SIGNAL, "top": TOP, "herwig": HERWIG}.items():
        table.to_parquet(f"{name}.parquet")
    samples = [
        keys | {"files": f"{name}.parquet"}
        for keys, name in zip(ANALYSIS["samples"], ["signal", "top"], strict=True)
    ]
    systematics = {
        "jes": {"up": {"pt": "pt * 1.1"}, "down": {"pt": "pt * 0.9"}},
        "shower": {"up": {"samples": {"top": {"files": "herwig.parquet"}}}},
    }
    first = mvakit.train(ANALYSIS | {"samples": samples, "systematics": systematics}, "run")
    again = mvakit.train("run/analysis.yaml", scheduler=cluster)
    assert_array_equal(again.scores.fisher, first.scores.fisher)
    assert again["histograms"] == first["histograms"]


@pytest.mark.parametrize("weight", ["w", "w * (m > 0.2)"])
def test_a_variation_keeps_in_memory_only_what_it_changes(weight, monkeypatch):
    rng, seen = np.random.default_rng(0), []
    samples = [
        {"files": {name: rng.random(200) + 0.1 for name in "xmw"}, "label": label, "weight": weight}
        for label in ("signal", "background")
    ]
    monkeypatch.setattr(Classification, "evaluate", spying(Classification.evaluate, seen))
    systematics = {"a": {"up": {"w": "w * m"}}, "b": {"up": {"x": "x + 1"}}}
    keys = {"features": ["x"], "spectators": ["m"], "methods": ["fisher"], "folds": 2}
    mvakit.train({"samples": samples, "systematics": systematics, **keys})
    nominal, variations = seen[0].events, seen[0].variations
    for name, changed in ("aUp", ["weight"]), ("bUp", ["x"]):
        arrays = "x", "y", "weight", "entry", "event_id", "fold"
        varied = variations[name]
        assert [a for a in arrays if getattr(varied, a) is not getattr(nominal, a)] == changed
        assert varied.spectators["m"] is nominal.spectators["m"]


def spying(evaluate, runs):
    return lambda task, run: runs.append(run) or evaluate(task, run)
