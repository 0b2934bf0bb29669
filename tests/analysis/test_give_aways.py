"""A column that gives the answer away is no default feature."""

import numpy as np
import pandas as pd
import pytest
from toys import analyse, codes, gaussians

import mvakit

TABLE = gaussians(1500).assign(w=lambda t: np.exp(t.c / 4))
CLEAN = ["a", "b", "c"]


def left_out(results):
    return " ".join(words for words in results.verdict if words.startswith("Left out"))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("truth", TABLE.label * 3.0 + 1),
        ("only [signal]", TABLE.a.where(TABLE.label == 1)),
        ("scaled", 7 * TABLE.w),
        ("genWeight", 1 + TABLE.label * (TABLE.index % 2)),
        ("runNumber", TABLE.label * (TABLE.index % 2) + 10),
    ],
)
def test_a_give_away_is_left_out_and_named_unless_it_is_listed(name, values):
    table, sample = TABLE.assign(**{name: values}), {"weight": "w"}
    results, clean = analyse(table, sample=sample), analyse(TABLE, sample=sample)
    assert results.models["fisher"].features == CLEAN
    pd.testing.assert_frame_equal(results.scores, clean.scores)
    assert name in left_out(results)
    assert not results.warnings
    listed = analyse(table, sample=sample, features=["a", f"`{name}`"])
    assert len(listed.models["fisher"].features) == 2
    assert "leakage" in codes(listed)


def test_a_row_number_is_left_out_only_where_it_tells_something():
    table = TABLE.drop(columns="w")
    assert not left_out(analyse(table.assign(n=np.arange(1500))))
    half_sorted = pd.concat([table[:800].sort_values("label"), table[800:]])
    assert "'n' is a counter" in left_out(analyse(half_sorted.assign(n=np.arange(1500))))


def test_an_events_mean_score_is_no_id():
    table = TABLE.drop(columns="w").rename(columns={"a": "energy_event"})
    assert "energy_event" in analyse(table).models["fisher"].features


def test_a_copy_of_any_target_is_left_out():
    table = TABLE[CLEAN].assign(t=TABLE.a + TABLE.b, u=TABLE.a - TABLE.c)
    table["truth"] = np.exp(table.u)
    results = analyse(table, target=["t", "u"], methods=["linear"])
    assert results.models["linear"].features == CLEAN


def test_the_only_features_stay_however_well_they_separate():
    table = pd.DataFrame({"x": TABLE.c + 8 * TABLE.label, "label": TABLE.label})
    assert analyse(table).methods["fisher"]["auc"] > 0.999


def test_the_written_analysis_has_the_corrected_features(here):
    TABLE.assign(truth=TABLE.label).drop(columns="w").to_parquet("events.parquet")
    keys = {"samples": [{"files": "events.parquet", "label_from": "label"}], "methods": ["fisher"]}
    first = mvakit.train(keys, "run")
    assert mvakit.train("run/analysis.yaml").scores.fisher.equals(first.scores.fisher)


@pytest.mark.slow
def test_higgsml_reaches_its_true_auc_with_default_features(shared):
    sample = {"files": str(shared / "data/higgsml/train_sml_*.csv"), "label_from": "Label"}
    keys = {"signal": "s", "missing": [-999], "methods": ["bdt"]}
    results = mvakit.train({"samples": [sample | {"weight": "Weight"}], **keys})
    assert results.methods["bdt"]["auc"] == pytest.approx(0.922, abs=0.004)
    assert {name[:3] for name in results.models["bdt"].features} == {"DER", "PRI"}


@pytest.mark.parametrize("with_simulation", [False, True])
@pytest.mark.slow
def test_a_column_that_gives_the_region_away_is_left_out(with_simulation):
    def showers(seed, spread):
        rng = np.random.default_rng(seed)
        position = rng.uniform(-spread, spread, 4000) + (spread < 1) * 0.5
        on, off = (position - 0.5) ** 2, (position + 0.5) ** 2
        return pd.DataFrame({"size": rng.normal(size=4000), "x": position, "on": on, "off": off})

    samples = [{"files": showers(0, 1), "data": True}]
    if with_simulation:
        samples += [{"files": showers(k, s), "label": k} for k, s in enumerate([1.01, 0.4])]
    cut = {"theta2": "on", "theta2_off": ["off"], "theta2_cut": 0.1}
    results = mvakit.train({"samples": samples, "cut": cut, "blind": False, "methods": ["fisher"]})
    assert results.models["fisher"].features == ["size"]
    assert abs(results["cut"]["significance"]) < 3
