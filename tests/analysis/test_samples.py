import numpy as np
import pandas as pd
import pytest
import uproot
import yaml
from toys import QUICK_BDT, analyse, codes, gaussians

import mvakit


def train(samples, **keys):
    return mvakit.train({"samples": samples, "folds": 2, "methods": ["fisher"], **keys})


def test_default_features_are_the_free_numeric_columns_of_every_sample():
    table = gaussians(400).assign(w=1.0, id=np.arange(400), m=1.0, truth_x=0.5, text="t")
    table = table.rename(columns={"b": "E (GeV)"})
    samples = [
        {
            "files": table[table.label == 1].drop(columns="label").assign(own=1.0),
            "label": "signal",
            "weight": "2 * w",
        },
        {"files": table[table.label == 0].drop(columns="label"), "label": "qcd"},
    ]
    results = train(samples, event_id="id", spectators=["m"], exclude=["truth_*", "typo"])
    assert results.models["fisher"].features == ["a", "`E (GeV)`", "c"]
    assert results.models["fisher"].classes == ["qcd", "signal"]
    assert any("'own'" in note for note in results["notes"])
    assert "unused_key" in codes(results)


def test_files_whose_columns_differ_in_order_type_and_format_give_the_same_events(tmp_path):
    table = gaussians(900).assign(c=lambda t: t.c.round() + 0.0)
    table[:300].to_parquet(tmp_path / "1.parquet")
    table[300:600].astype({"c": "int16", "label": "float32"}).iloc[:, ::-1].to_parquet(
        tmp_path / "2.parquet"
    )
    table[600:].to_csv(tmp_path / "3.csv", index=False)
    results = train(
        [{"files": [str(tmp_path / "*.parquet"), tmp_path / "3.csv"], "label_from": "label"}]
    )
    np.testing.assert_array_equal(results.scores.fisher, analyse(table, folds=2).scores.fisher)


def test_labels_that_differ_in_case_or_spaces_are_one_class_with_a_warning():
    table = gaussians(600)
    spelled = np.where(table.label, np.resize(["Signal", "signal ", "SIGNAL"], 600), "other")
    results = analyse(table.assign(label=spelled))
    np.testing.assert_array_equal(results.scores.fisher, analyse(table).scores.fisher)
    assert "labels" in codes(results)


def test_a_named_signal_stands_against_all_other_labels():
    table = gaussians(600)
    named = np.where(table.label, "higgs", np.resize(["top", "w"], 600))
    results = analyse(table.assign(label=named), signal="higgs")
    np.testing.assert_array_equal(results.scores.fisher, analyse(table).scores.fisher)


@pytest.mark.slow
def test_yields_follow_the_generator_weights_before_the_selection(tmp_path):
    table = gaussians(800).assign(w=np.resize([2.0, 2.0, 2.0, -1.0], 800))
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("Events", {name: table[name].to_numpy() for name in table})
        file.mktree("Runs", {"genEventSumw": np.array([1500.0, 2500.0])})
    keys = {
        "files": str(tmp_path / "a.root"),
        "tree": "Events",
        "label_from": "label",
        "weight": "w",
        "selection": "c > 0",
    }
    passed = table.w[table.c > 0].sum()

    def total(**scaling):
        luminosity = {"luminosity": 10} if "cross_section" in scaling else {}
        return train([keys | scaling], **luminosity).scores.groupby("label").weight.sum()

    assert total(cross_section=3, generated_weight="w").sum() == pytest.approx(30 * passed / 1000)
    assert total(cross_section=3, generated_weight=50).sum() == pytest.approx(30 * passed / 50)
    assert total(cross_section=3, generated_weight="Runs/genEventSumw").sum() == pytest.approx(
        30 * passed / 4000
    )
    for spelled in ("50", "20 + 30", "100/2"):
        found = total(cross_section="2 * 1.5", generated_weight=spelled).sum()
        assert found == pytest.approx(30 * passed / 50)
    assert total(total=7).sum() == pytest.approx(7)
    assert total(total={0: 500, 1: 5}).tolist() == pytest.approx([500, 5])


def test_friends_are_paired_with_the_files_in_order(tmp_path):
    table = gaussians(600)
    for number, part in enumerate((table[:200], table[200:])):
        part[["b", "c", "label"]].to_parquet(tmp_path / f"events{number}.parquet", index=False)
        part[["a"]].to_parquet(tmp_path / f"friend{number}.parquet", index=False)
    sample = {
        "files": str(tmp_path / "events*"),
        "friends": [f"extra={tmp_path}/friend*"],
        "label_from": "label",
    }
    results = train([sample], features=["extra.a", "b", "c"])
    np.testing.assert_array_equal(results.scores.fisher, analyse(table, folds=2).scores.fisher)


def test_a_damaged_file_is_named_and_skipped_only_on_request(tmp_path):
    for name in "abc":
        gaussians(200, ord(name)).to_parquet(tmp_path / f"{name}.parquet")
    (tmp_path / "b.parquet").write_bytes((tmp_path / "b.parquet").read_bytes()[:-900])
    sample = {"files": str(tmp_path / "*.parquet"), "label_from": "label"}
    with pytest.raises(mvakit.Error, match=r"b\.parquet.*skip_damaged"):
        train([sample])
    results = train([sample], skip_damaged=True)
    assert len(results.scores) == 400
    assert len(results["damaged_files"]) == 1
    assert "damaged_files" in codes(results)


def test_invalid_arithmetic_is_counted():
    table = gaussians(500)
    results = analyse(table, features=["a", "log(c)"])
    message = next(w["message"] for w in results.warnings if w["code"] == "invalid_arithmetic")
    assert f"{np.sum(table.c < 0)} events" in message


@pytest.mark.parametrize("values", [["barrel", "gap", "endcap", "forward"], [-11, 11, 13, 211]])
def test_categories_have_no_order_for_any_method(values):
    rng = np.random.default_rng(0)
    index = rng.integers(0, 4, 1500)
    table = pd.DataFrame(
        {
            "kind": np.array(values)[index],
            "x": rng.normal(size=1500),
            "label": index % 2 ^ (rng.random(1500) < 0.1),
        }
    )
    results = analyse(
        table,
        categorical=["kind"],
        methods={"fisher": {}, "bdt": QUICK_BDT | {"max_depth": 1, "n_estimators": 1}},
    )
    for name, model in results.models.items():
        assert results.methods[name]["auc"] > 0.86
        np.testing.assert_array_equal(model.score(table), results.scores[name])


def test_a_total_covers_every_spelling_of_its_label():
    table = gaussians(600)
    spellings = np.resize(["Caf\u00e9 ", "cafe\u0301", "caf\u00e9", "caf\u00e9"], 600)
    table["label"] = np.where(table.label, spellings, "b")
    results = analyse(table, sample={"total": {"caf\u00e9": 5}}, signal="caf\u00e9")
    totals = results.scores.groupby("class").weight.sum().to_dict()
    assert totals == pytest.approx({"b": np.sum(table.label == "b"), "caf\u00e9": 5})
    assert any("no total for 'b'" in note for note in results["notes"])


def test_a_stray_label_is_not_silently_background():
    table = gaussians(600).assign(label=lambda t: np.where(t.label, "gamma", "proton"))
    table.loc[5, "label"] = "gamma."
    (warning,) = analyse(table, signal="gamma").warnings
    assert warning["code"] == "labels"
    assert "'gamma.'" in warning["message"]


def test_a_formula_passes_a_mark_on_whether_or_not_it_says_so():
    table = gaussians(500)
    table.loc[:29, "c"] = -999
    plain, explicit = (
        analyse(table, features=["a", text], missing=[-999, "nan"])
        for text in ("abs(c)", "c == -999 ? -999 : abs(c)")
    )
    assert plain.scores.equals(explicit.scores) and not plain.warnings


def test_a_regression_does_not_learn_from_the_label():
    results = analyse(gaussians(300), target="a", methods=["linear"])
    assert results.models["linear"].features == ["b", "c"]


def test_the_written_analysis_keeps_the_seed_of_an_estimator(tmp_path):
    gaussians(400).to_parquet(tmp_path / "a.parquet")
    forest = mvakit.RandomForestClassifier(n_estimators=3, random_state=11)
    first = train(
        [{"files": tmp_path / "a.parquet", "label_from": "label"}], methods={"own": forest}
    )
    again = mvakit.train(yaml.safe_load(first["provenance"]["analysis"]))
    np.testing.assert_array_equal(again.scores.own, first.scores.own)
