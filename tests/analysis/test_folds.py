import numpy as np
import pandas as pd
import pytest
from toys import analyse, codes, gaussians

import mvakit

pytestmark = pytest.mark.slow


def test_rows_of_one_id_share_a_fold_exactly_above_two_to_the_53():
    ids = 2**62 + np.arange(900) // 3
    table = gaussians(900).assign(id=ids)
    results = analyse(table, event_id="id", folds=5)
    assert results.scores.fold.tolist() == [int(i) % 5 for i in ids]
    model = results.models["fisher"]
    np.testing.assert_array_equal(model.score(table), results.scores.fisher)
    np.testing.assert_array_equal(
        model.score(table[model.features].to_numpy(), event_id=ids), results.scores.fisher
    )
    with pytest.raises(mvakit.Error, match="--no-event-id"):
        model.score(table.drop(columns="id"))


@pytest.mark.parametrize(
    "options", [{}, {"calibrate": True}, {"select": {"n_features": 2}}, {"transform": "pca"}]
)
def test_nothing_about_a_fold_reaches_the_model_that_scores_it(options):
    table = gaussians(900).assign(id=np.arange(900))
    changed = table.copy()
    changed.loc[::3, "label"] ^= 1
    changed.loc[::3, "c"] *= 50
    methods = {"fisher": options, "bdt": {"n_estimators": 30}, "blend": {}}
    models = [analyse(t, event_id="id", methods=methods).models["blend"] for t in (table, changed)]
    first, second = (model.score(table) for model in models)
    np.testing.assert_array_equal(first[::3], second[::3])
    assert not np.array_equal(first[1::3], second[1::3])


def test_without_an_id_an_event_keeps_its_fold_in_any_order():
    table = gaussians()
    results = analyse(table)
    shuffled = table.sample(frac=1, random_state=0)
    np.testing.assert_array_equal(
        results.models["fisher"].score(shuffled), results.scores.fisher[shuffled.index]
    )
    assert not np.array_equal(analyse(table, seed=1).scores.fold, results.scores.fold)


def test_identical_rows_fall_back_on_the_entry_number_and_the_run_says_so():
    table = gaussians().round()
    results = analyse(table)
    np.testing.assert_array_equal(results.scores.fold, np.arange(2000) % 3)
    assert any("entry number" in note for note in results["notes"])
    np.testing.assert_array_equal(results.models["fisher"].score(table), results.scores.fisher)


def test_a_plain_split_quotes_only_the_test_events_at_full_yields():
    table = gaussians(4000)
    results = analyse(table, split={"train": 0.5, "validation": 0.25, "test": 0.25})
    tested = results.scores.fisher.notna()
    assert tested.mean() == pytest.approx(0.25, abs=0.02)
    auc = mvakit.stats.roc_auc(table.label[tested], results.scores.fisher[tested])
    assert results.methods["fisher"]["auc"] == pytest.approx(auc.value)
    np.testing.assert_array_equal(
        results.models["fisher"].score(table)[tested], results.scores.fisher[tested]
    )


def test_selecting_from_pure_noise_finds_nothing_out_of_fold():
    rng = np.random.default_rng(0)
    table = (
        pd.DataFrame(rng.normal(size=(500, 1000)))
        .add_prefix("x")
        .assign(label=rng.integers(0, 2, 500))
    )
    figures = analyse(table, folds=5, methods={"fisher": {"select": {"n_features": 10}}}).methods[
        "fisher"
    ]
    assert abs(figures["auc"] - 0.5) < 2.5 * figures["auc_error"]
    assert figures["overtraining"]["training"] > 0.65


@pytest.mark.parametrize("copies", [10, 30])
def test_copies_of_an_event_share_a_fold_or_are_refused(copies):
    noise = gaussians(6000).assign(a=lambda t: t.c, label=0)[["a", "label"]]
    noise["b"] = np.random.default_rng(1).normal(size=6000)
    oversampled = [noise[: 3000 // copies].assign(label=1)] * copies
    table = pd.concat([*oversampled, noise[1000:]]).sample(frac=1, random_state=0)
    results = analyse(table, methods=["knn"])
    assert (results.scores.fold.groupby(table.a.to_numpy()).nunique() == 1).all()
    assert results.methods["knn"]["auc"] < 0.6
    assert any(f"Only {5000 + 3000 // copies:,} of the 8,000" in note for note in results["notes"])
    with pytest.raises(mvakit.Error, match="identical twin"):
        analyse(table.assign(id=np.arange(8000)), event_id="id")


def test_a_default_value_in_many_events_is_not_taken_for_copies():
    table = gaussians()
    table.loc[:400, ["a", "b", "c"]] = 0
    results = analyse(table)
    np.testing.assert_array_equal(results.scores.fold, np.arange(2000) % 3)
    assert "leakage" not in codes(results)
