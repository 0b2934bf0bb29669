"""Named columns, the selection for all samples, training weights and ids of several columns."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mvakit

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(0)
    n, label = 1200, np.arange(1200) % 2
    counts = rng.poisson(2 + label)
    pt = rng.exponential(40 + 20 * label.repeat(counts))
    return {
        "label": label,
        "met": rng.exponential(30 + 20 * label),
        "w": rng.normal(1, 0.5, n),
        "run": np.arange(n) // 100,
        "event": np.arange(n) % 100,
        "Jet_pt": ak.unflatten(pt, counts),
        "Jet_eta": ak.unflatten(rng.normal(0, 2, len(pt)), counts),
        "Jet_b": ak.unflatten((pt + rng.normal(0, 40, len(pt)) > 60).astype(int), counts),
    }


def train(events, sample=(), output=None, **keys):
    samples = [{"files": events, "label_from": "label", **dict(sample)}]
    return mvakit.train({"samples": samples, "methods": ["fisher"], **keys}, output)


def codes(results):
    return {warning["code"]: warning["message"] for warning in results.warnings}


DEFINE = {
    "good": "Jet_pt > 30 && abs(Jet_eta) < 2.4",
    "ht": {"expr": "Sum(Jet_pt[good])", "title": "$H_T$", "unit": "GeV", "bins": [4, 0, 400]},
    "met": "met * 2",
    "unused": "met + 1",
}


def test_named_columns_give_what_precomputed_ones_do(events, here):
    named = train(
        events, define=DEFINE, selection="Sum(good) >= 1", features=["ht", "r := met / ht"]
    )
    good = (events["Jet_pt"] > 30) & (abs(events["Jet_eta"]) < 2.4)
    ht = ak.sum(events["Jet_pt"][good], axis=1).to_numpy()
    flat = pd.DataFrame({"ht": ht, "met": 2 * events["met"], "label": events["label"]})[ht > 0]
    plain = train(flat, features=["ht", "met / ht"])
    assert_array_equal(named.scores.fisher, plain.scores.fisher)
    named.models["fisher"].save("model.mva")
    model = mvakit.load("model.mva")
    assert model.features == ["ht", "r"]
    assert [name for name, _ in model.inputs.definitions] == ["good", "ht", "met", "r"]
    assert model.inputs.titles == {"ht": "$H_T$ [GeV]"}
    assert_array_equal(model.score(events)[ht > 0], named.scores.fisher)


def test_a_samples_definitions_come_first_and_stay_out_of_the_model(events):
    results = train(
        events, {"define": {"met": "met + 1"}}, define={"a": "log(met)"}, features=["a"]
    )
    shifted = {"met": events["met"] + 1}
    assert_array_equal(results.models["fisher"].score(shifted), results.scores.fisher)


def test_default_features_are_columns_that_no_other_key_uses(events):
    results = train(
        events,
        {"weight": "both", "selection": ""},
        define={"both": "w * 2", "extra": "met^2"},
        event_id=["run", "event"],
    )
    assert results.methods["fisher"]["features"] == ["met"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"define": {"a": "b", "b": "met"}, "features": ["a"]}, "before it is defined"),
        ({"define": {"ratio": "met"}, "features": ["ratoi"]}, "Did you mean 'ratio'"),
        ({"define": {"a": "met"}, "features": ["a := w"]}, "defined twice"),
        ({"define": {"a": {"expr": "met", "bins": [0, 1, 2]}}}, r"define\.a: bins is"),
        ({"define": {"a": {"exp": "met"}}}, r"define\.a\.exp: .*Did you mean 'expr'"),
        ({"methods": {"bdt": {"NTrees": 5}}}, "n_estimators"),
        ({"rows": "Jet", "features": ["met"]}, "needs a feature that is a list"),
        ({"rows": "Jet", "features": ["Jet_pt", "Jet_eta[Jet_pt > 30]"]}, "equal lengths"),
    ],
)
def test_a_mistake_is_named(events, keys, message):
    with pytest.raises(mvakit.Error, match=message):
        train(events, **keys)


def test_train_weight_replaces_the_weight_in_training_alone(events):
    steep = train(events, {"weight": "exp(-met / 3)"}, features=["met"])
    assert "train_weight" in codes(steep)["starved_training"]
    flat = train(events, {"weight": "exp(-met / 3)", "train_weight": 1}, features=["met"])
    assert "starved_training" not in codes(flat)
    assert_array_equal(flat.scores.fisher, train(events, features=["met"]).scores.fisher)
    assert_array_equal(flat.scores.weight, steep.scores.weight)


def split_mix(values):
    h = 0
    for value in values:
        h = (h + 0x9E3779B97F4A7C15 + value) % 2**64
        h = (h ^ h >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        h = (h ^ h >> 27) * 0x94D049BB133111EB % 2**64
        h ^= h >> 31
    return h >> 1


def test_an_id_of_several_columns_is_their_hash(events):
    results = train(events, features=["met"], event_id=["run", "event"])
    pairs = np.column_stack([events["run"], events["event"]])
    assert results.scores.event_id.tolist() == [split_mix(pair) for pair in pairs.tolist()]
    model = results.models["fisher"]
    assert_array_equal(model.score(events), results.scores.fisher)
    assert_array_equal(model.score(events["met"][:, None], event_id=pairs), results.scores.fisher)
    every_fold = [model.predictors[k].score(model.inputs.accept([[30.0]])) for k in range(5)]
    assert_allclose(model.score({"met": [30.0]}, average_folds=True), np.mean(every_fold))


def test_ids_that_a_model_cannot_use_are_refused(events):
    model = train(events, features=["met"]).models["fisher"]
    with pytest.raises(mvakit.Error, match="event_id cannot be used"):
        model.score(events, event_id=events["event"])


def test_one_row_an_object_equals_a_flat_table_with_an_id(events):
    jets = train(
        events,
        {"label_from": "Jet_b", "selection": "abs(Jet_eta) < 3 && met > 5"},
        rows="Jet",
        features=["Jet_pt", "Jet_pt / met"],
    )
    names = ["Jet_b", "Jet_pt", "Jet_eta", "met"]
    flat = ak.to_dataframe(ak.zip({name: events[name] for name in names})).reset_index()
    kept = (flat.Jet_eta.abs() < 3) & (flat.met > 5)
    plain = train(
        flat[kept], {"label_from": "Jet_b"}, features=["Jet_pt", "Jet_pt / met"], event_id="entry"
    )
    assert_array_equal(jets.scores.fisher, plain.scores.fisher)
    assert_array_equal(jets.scores.Jet_index, flat.subentry[kept])
    scores = jets.models["fisher"].score(events)
    assert_array_equal(ak.num(scores), ak.num(events["Jet_pt"]))
    assert_array_equal(ak.flatten(scores).to_numpy()[kept], jets.scores.fisher)


def test_the_default_features_of_objects_are_their_lists(events):
    results = train(events, {"label_from": "Jet_b"}, rows="Jet")
    assert results.methods["fisher"]["features"] == ["Jet_pt", "Jet_eta"]


@pytest.mark.parametrize(
    ("feature", "shifted"),
    [("1.7e9 + met", True), ("met * 1e38", True), ("met * 1e-50", True), ("met + 0.1", False)],
)
def test_a_feature_that_float32_cannot_hold_is_named(events, feature, shifted):
    results = train(events, features=["w", feature])
    assert any(feature in note and "float32" in note for note in results["notes"]) == shifted


def test_a_target_is_learned_or_refused_at_any_size(events):
    keys = {"features": ["met"], "methods": {"linear": {}, "bdt": {"n_estimators": 30}}}
    small, large = (train(events, target=f"(met + w) * {s}", **keys) for s in ("1", "1e60"))
    for name in keys["methods"]:
        expected = small.methods[name]["rmse"] * 1e60
        assert large.methods[name]["rmse"] == pytest.approx(expected, rel=0.05)
    with pytest.raises(mvakit.Error, match="too large"):
        train(events, target="met * 1e160", **keys)
