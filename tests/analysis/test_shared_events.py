"""Rows that are not independent: they are one event in folds and errors, or the run stops."""

import re

import numpy as np
import pandas as pd
import pytest
from verdict.toys import analysis, gaussians

import mvakit

pytestmark = pytest.mark.slow


def smeared_copies(n_features=4, copies=5, smear=0.01, n=1000, seed=0):
    """Pure noise, with each event several times."""
    rng = np.random.default_rng(seed)
    x = np.repeat(rng.normal(size=(n, n_features)), copies, axis=0)
    table = pd.DataFrame(x + rng.normal(0, smear, x.shape)).add_prefix("x")
    return table.assign(y=np.repeat(rng.integers(2, size=n), copies), event=table.index // copies)


def trained(table, **keys):
    features = [name for name in table if name.startswith("x")]
    defaults = {"features": features, "methods": ["fisher"], "folds": 3}
    return mvakit.train({"samples": [{"files": table, "label_from": "y"}], **defaults, **keys})


@pytest.mark.parametrize("name", ["event", "shower"])
def test_the_column_that_joins_near_copies_becomes_the_id(name):
    table = smeared_copies().rename(columns={"event": name}).sample(frac=1, random_state=0)
    results, with_id = (
        trained(table, methods=["knn"]),
        trained(table, methods=["knn"], event_id=name),
    )
    pd.testing.assert_frame_equal(results.scores, with_id.scores)
    assert results.methods["knn"]["auc_error"] == with_id.methods["knn"]["auc_error"]
    assert results.methods["knn"]["auc"] == pytest.approx(0.5, abs=0.06)
    assert any(words.startswith(f"Rows with the same {name!r}") for words in results.verdict)


def test_an_id_of_multiples_fills_all_folds_and_the_model_agrees():
    table = smeared_copies().eval("event = 30 * event")
    results = trained(table)
    assert results.scores.fold.nunique() == 3
    assert (results.scores.fold.groupby(table.event).nunique() == 1).all()
    np.testing.assert_array_equal(results.models["fisher"].score(table), results.scores.fisher)


def test_an_id_that_parts_the_copies_is_refused_with_the_one_that_joins_them():
    table = smeared_copies().reset_index()
    with pytest.raises(mvakit.Error, match=r"near-copy.*Give event_id: event\."):
        trained(table, event_id="index")


def test_a_sample_without_the_joining_column_gets_advice_that_works():
    copied, other = smeared_copies(), smeared_copies(copies=1, seed=1).drop(columns="event")
    samples = [{"files": copied, "label": "signal"}, {"files": other, "label": "background"}]
    advice = re.escape("event_id: event, and define: {event: Entry$} in 'background'")
    with pytest.raises(mvakit.Error, match=advice):
        trained(copied, samples=samples)
    samples[1]["define"] = {"event": "Entry$"}
    record = trained(copied, samples=samples, event_id="event", methods=["knn"]).methods["knn"]
    assert record["auc"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("keys", [{}, {"event_id": "event % 10"}])
@pytest.mark.parametrize("n_features", [1, 4])
def test_exact_copies_are_one_event_in_the_errors(n_features, keys):
    table = smeared_copies(n_features, smear=0)
    once, copied = (trained(t, **keys).methods["fisher"] for t in (table[::5], table))
    assert copied["auc_error"] == pytest.approx(once["auc_error"], rel=0.02)


def test_a_small_class_that_was_smeared_to_a_larger_one_is_refused():
    few, many = smeared_copies(n=60, copies=10), smeared_copies(n=20_000, copies=1, seed=1)
    with pytest.raises(mvakit.Error, match="near-copy"):
        trained(pd.concat([few.assign(y=1), many.assign(y=0)]).drop(columns="event"))


@pytest.mark.parametrize(
    "options",
    [
        {"n_features": 2},
        {"n_features": 30, "smear": 0.1},
        {"copies": 2, "n": 20_000},
        {"copies": 20, "n": 200},
    ],
)
def test_near_copies_without_any_id_are_refused(options):
    table = smeared_copies(**options).drop(columns="event")
    with pytest.raises(mvakit.Error, match=r"near-copy.*trust_event_id: true"):
        trained(table)
    assert len(trained(table, trust_event_id=True).scores) == len(table)


def test_an_event_number_that_joins_different_rows_is_found_in_a_file(tmp_path):
    smeared_copies(smear=3).rename(columns={"event": "EventNumber"}).to_csv(tmp_path / "jets.csv")
    samples = [{"files": tmp_path / "jets.csv", "label_from": "y", "selection": "x0 > -2"}]
    results = mvakit.train({"samples": samples, "features": ["x0", "x1"], "methods": ["fisher"]})
    assert results.models["fisher"].fold_rule.expression == "EventNumber"


def test_independent_events_raise_no_alarm():
    table = smeared_copies(copies=1, n=5000)
    # Event numbers start anew in each run, one feature repeats another, and two are coarse.
    table = table.assign(
        event=table.index % 1000, x1=table.x0 * 2, x2=table.x2.round(), x3=table.x3 > 0
    )
    results = trained(table.assign(y=(table.x0 > 0.1 * table.x2) ^ (table.index % 9 == 0)))
    assert results.models["fisher"].fold_rule.source == "hash"
    assert results["samples"][0]["effective_size"] == 5000


@pytest.mark.parametrize("keys", [{}, {"event_id": "index"}])
def test_a_count_and_its_logarithm_repeat_by_chance(keys):
    hits = np.random.default_rng(0).integers(1, 900, 3000)
    table = pd.DataFrame({"x0": hits, "x1": np.log(hits), "y": hits > 450}).reset_index()
    assert trained(table, **keys)["samples"][0]["effective_size"] == 3000


def test_rows_that_repeat_an_id_within_one_telescope_are_not_averaged():
    table = smeared_copies(smear=1, n=200).assign(tel_id=lambda t: t.index % 5)
    table = table.assign(run=table.event // 100, event=table.event % 100, y=table.event % 2)
    with pytest.raises(mvakit.Error, match="500 rows repeat an id within one telescope"):
        trained(table, event_id="event", group=True)
    assert trained(table, event_id=["run", "event"], group=True)["cut"]["totals"]["signal"] == 100


def test_three_nights_in_three_folds_leave_events_to_validate():
    table = gaussians(3000, 0, 0).eval("y = a + noise > 0").assign(night=np.arange(3000) % 3)
    for keys in ({"label_from": "y"}, {}):
        target = {} if keys else {"target": "a + noise"}
        analysis = {"samples": [{"files": table, **keys}], "features": ["a", "b"], **target}
        methods = {"bdt": {"max_trees": 5}, "mlp": {"max_iter": 3}, "blend": {}}
        results = mvakit.train(analysis | {"event_id": "night", "folds": 3, "methods": methods})
        np.testing.assert_array_equal(results.scores.fold, table.night)


def errors_in(record, path=""):
    if isinstance(record, list):
        record = dict(enumerate(record))
    if not isinstance(record, dict):
        return {path: record} if "error" in path or "pvalue" in path else {}
    return {k: v for key in record for k, v in errors_in(record[key], f"{path}/{key}").items()}


@pytest.mark.parametrize("keys", [{"spectators": ["mass"]}, {"target": "mass + 20 * a"}])
def test_splitting_each_event_into_four_rows_changes_no_error(keys):
    def run(copies):
        signal, background = (
            t.assign(id=t.index).loc[t.index.repeat(copies)].assign(w=1 / copies)
            for t in (gaussians(1500, 1.5, 1), gaussians(3000, 0, 2))
        )
        methods = {"fisher": {}, "one": {"method": "fisher", "features": ["a"]}}
        if "target" in keys:
            samples = [{"files": background, "weight": "w"}]
            methods = {"linear": {}, "one": {"method": "linear", "features": ["b"]}}
            return mvakit.train({"samples": samples, "event_id": "id", "methods": methods, **keys})
        return analysis(signal, background, weight="w", event_id="id", methods=methods, **keys)

    once, split = (errors_in(dict(run(copies))) for copies in (1, 4))
    compared = [
        k for k in once if not any(part in k for part in ("permutation", "scan", "profile"))
    ]
    assert len(compared) > 10
    assert {k: split[k] for k in compared} == pytest.approx(
        {k: once[k] for k in compared}, rel=0.1, abs=1e-9, nan_ok=True
    )


def test_noise_in_copies_is_neither_separated_nor_overtrained_given_the_id():
    record = trained(smeared_copies(copies=10), event_id="event").methods["fisher"]
    assert record["auc_error"] == pytest.approx((1 / 12 * (1 / 500 + 1 / 500)) ** 0.5, rel=0.05)
    assert record["auc"] == pytest.approx(0.5, abs=3 * record["auc_error"])
    assert record["overtraining"]["level"] == "none"
