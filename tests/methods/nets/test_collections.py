"""Networks over collections: `deepsets`, `transformer` and `rnn`."""

import subprocess
import sys
from functools import cache

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import cross_val_score

import mvakit
from mvakit.methods.nets.pair_features import Kinematics
from mvakit.methods.nets.training import outputs
from mvakit.stats import roc_auc

SMALL = {"width": 8, "hidden_layer_sizes": 16, "max_iter": 4, "learning_rate_init": 0.02}
KINDS = {
    "deepsets": ("DeepSets", {}),
    "transformer": ("Transformer", {"n_heads": 2, "pair_width": 4}),
    "gru": ("RNN", {"depth": 2}),
    "lstm": ("RNN", {"cell": "lstm"}),
}
kinds = pytest.mark.parametrize("kind", KINDS)

pytestmark = pytest.mark.slow


def pairs_of(name):
    return {key: f"{name}_{key}" for key in ("pt", "eta", "phi")}


COLLECTIONS = {
    "jets": {"features": ["log(Jet_pt)", "Jet_tag"], "max": 6, "pairs": pairs_of("Jet")},
    "muons": {"features": ["Muon_pt"], "max": 2, "pairs": pairs_of("Muon")},
    "hits": {"features": ["Hit_time"], "max": 3},
}


def make(kind, role="Classifier", **options):
    name, own = KINDS[kind]
    return getattr(mvakit, name + role)(**SMALL | own | options)


def collisions(size=600, seed=0):
    """Signal has higher jet tags and more `met`. Some lists are empty and some tags missing."""
    rng = np.random.default_rng(seed)
    y = rng.integers(0, 2, size)
    events = {"met": rng.normal(0.7 * y), "noise": rng.normal(size=size)}
    for name, most in ("Jet", 6), ("Muon", 2), ("Hit", 3):
        counts = rng.integers(0, most + 1, size)
        n = counts.sum()
        columns = {
            "pt": 20 + rng.exponential(30, n),
            "eta": rng.normal(size=n),
            "phi": rng.uniform(-np.pi, np.pi, n),
            "time": rng.normal(size=n),
            "tag": np.where(rng.random(n) < 0.05, np.nan, rng.normal(1.5 * y.repeat(counts))),
        }
        events |= {f"{name}_{key}": ak.unflatten(v, counts) for key, v in columns.items()}
    return events, y, rng.lognormal(0, 0.3, size) * np.where(rng.random(size) < 0.05, -0.5, 1)


@cache
def fitted(kind):
    return make(kind, collections=COLLECTIONS, event_features=["met", "noise"]).fit(*collisions())


def rearranged(model, x, order_of):
    """The same events, with the slots of each collection in the order that `order_of` gives."""
    x = x.copy()
    for name, shape in model.inputs.shapes.items():
        slots = x[:, model.inputs.spans[name]].reshape(len(x), *shape)
        slots = np.take_along_axis(slots, order_of(slots)[:, :, None], axis=1)
        x[:, model.inputs.spans[name]] = slots.reshape(len(x), -1)
    return x


@kinds
def test_it_learns_from_lists_with_signed_weights_missing_values_and_empty_lists(kind):
    events, y, _ = collisions(seed=1)
    scores = fitted(kind).predict_proba(events)[:, 1]
    assert fitted(kind).loss_ == "brier" and np.isfinite(scores).all()
    assert roc_auc(y, scores).value > 0.88  # `met` alone gives 0.69


@kinds
def test_the_stored_network_agrees_with_pytorch(kind):
    network = fitted(kind)
    events = collisions(300, seed=1)[0]
    raw = outputs(network._module, network._module_inputs(network._events(events)))
    np.testing.assert_allclose(network.decision_function(events), raw[:, 0], atol=1e-4)


@kinds
def test_only_the_rnn_depends_on_the_order_of_the_objects(kind):
    network, rng = fitted(kind), np.random.default_rng(2)
    model, x = network.to_model(), network._events(collisions(200, seed=1)[0])
    shuffled = rearranged(model, x, lambda slots: rng.random(slots.shape[:2]).argsort(axis=1))
    difference = np.abs(model.score(shuffled) - model.score(x)).max()
    assert difference > 1e-2 if kind in ("gru", "lstm") else difference < 1e-5


@kinds
def test_the_place_of_the_padding_changes_no_score(kind):
    network = fitted(kind)
    model, x = network.to_model(), network._events(collisions(200, seed=1)[0])
    padding_first = rearranged(model, x, lambda s: np.argsort(~np.isnan(s[:, :, 0]), stable=True))
    assert not np.array_equal(padding_first, x, equal_nan=True)
    np.testing.assert_allclose(model.score(padding_first), model.score(x), atol=1e-5)


@kinds
def test_the_amount_of_padding_changes_neither_training_nor_scores(kind):
    events, y, w = collisions(150)
    wider = {name: keys | {"max": keys["max"] + 5} for name, keys in COLLECTIONS.items()}
    tight, padded = (
        make(kind, collections=collections, max_iter=1).fit(events, y, w).predict_proba(events)
        for collections in (COLLECTIONS, wider)
    )
    np.testing.assert_allclose(padded, tight, atol=1e-4)


def test_with_sort_the_rnn_does_not_depend_on_the_order_in_the_file():
    events, y, _ = collisions(150)
    network = make("gru", collections={"jets": {"features": "Jet_tag", "sort": "Jet_pt", "max": 4}})
    backwards = {name: events[name][:, ::-1] for name in ("Jet_tag", "Jet_pt")}
    network.fit(events, y)
    np.testing.assert_array_equal(network.predict_proba(backwards), network.predict_proba(events))


@kinds
def test_a_score_depends_on_neither_batch_nor_threads_and_survives_saving(kind, tmp_path):
    events = ak.Array(collisions(200, seed=1)[0])
    fitted(kind).to_model().save(tmp_path / "model.mva")
    model, x = mvakit.load(tmp_path / "model.mva"), fitted(kind)._events(events)
    whole = model.score(events, n_jobs=2)
    np.testing.assert_array_equal(whole, fitted(kind).predict_proba(events)[:, 1])
    parts = [model.score(part, n_jobs=1) for part in np.split(x, [0, 1, 2, 67])]
    np.testing.assert_array_equal(np.concatenate(parts), whole)


@kinds
def test_infinite_and_extreme_values_get_a_score(kind):
    x = fitted(kind)._events(collisions(40, seed=1)[0])
    for row, value in enumerate([np.inf, -np.inf, 3e38, -3e38, 0.0, np.nan]):
        x[row] = value
    assert np.isfinite(fitted(kind).to_model().score(x)).all()


def test_applying_imports_no_pytorch(tmp_path):
    for kind in KINDS:
        fitted(kind).to_model().save(tmp_path / f"{kind}.mva")
    code = f"""
import sys, mvakit, numpy
for kind in {list(KINDS)}:
    model = mvakit.load(kind + ".mva")
    model.score(numpy.ones((2, model.inputs.width)))
    assert ("onnxruntime" in sys.modules) == (kind != "deepsets")
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize("kind", ["deepsets", "transformer"])
def test_the_details_rank_each_feature_of_each_collection(kind):
    network = fitted(kind)
    record = network._details(network._evaluation_set(*collisions(seed=1)))["shuffling"]
    losses = dict(zip(record["inputs"], record["losses"], strict=True))
    assert min(losses["jets"], losses["jets: Jet_tag"]) > 0.15 > losses["met"] > 0.005
    assert max(abs(losses[name]) for name in ("noise", "hits", "jets: log(Jet_pt)")) < 0.015
    assert ("jets: pair features" in losses) == (kind == "transformer")


def test_pair_features_are_those_of_massless_four_vectors():
    rng = np.random.default_rng(0)
    pt, eta, phi = rng.uniform(1, 50, 6), rng.normal(size=6), rng.uniform(-np.pi, np.pi, 6)
    found = Kinematics()(torch.tensor(np.c_[pt, eta, phi])[None])[0].exp().numpy()
    momentum = pt * np.array([np.cosh(eta), np.cos(phi), np.sin(phi), np.sinh(eta)])
    for i, j in zip(*np.triu_indices(6, 1), strict=True):
        distance = np.hypot(eta[i] - eta[j], np.angle(np.exp(1j * (phi[i] - phi[j]))))
        total, softer = momentum[:, i] + momentum[:, j], min(pt[i], pt[j])
        squared_mass = total[0] ** 2 - np.sum(total[1:] ** 2)
        expected = [distance, softer * distance, softer / (pt[i] + pt[j]), squared_mass]
        np.testing.assert_allclose(found[:, i, j], expected, rtol=1e-3)


def test_the_transformer_learns_an_angle_between_two_collections_from_pairs_alone():
    events = collisions(1200)[0]
    events = ak.Array(events)[(ak.num(events["Jet_pt"]) > 0) & (ak.num(events["Muon_pt"]) > 0)]
    y = ak.to_numpy(np.cos(events.Jet_phi[:, 0] - events.Muon_phi[:, 0]) > 0)
    collections = {
        name: {"features": [f"{name}_time"], "max": 1, "pairs": pairs_of(name) | {"eta": "0"}}
        for name in ("Jet", "Muon")
    }
    network = make("transformer", collections=collections).fit(events[:500], y[:500])
    assert network.score(events[500:], y[500:]) > 0.9


@pytest.mark.parametrize("kind", ["deepsets", "transformer", "gru"])
def test_a_regressor_takes_padded_arrays_with_any_amount_of_padding(kind):
    rng = np.random.default_rng(0)
    hits, gain = rng.uniform(size=(500, 5, 2)), rng.normal(size=500)
    hits[rng.random((500, 5)) < 0.4] = np.nan
    energy = np.nansum(hits[:, :, 0], axis=1) + 0.5 * gain
    network = make(kind, "Regressor", max_iter=6).fit({"hits": hits, "gain": gain}, energy)
    assert network.score({"hits": hits, "gain": gain}, energy) > 0.85
    wider = np.pad(hits, [(0, 0), (2, 3), (0, 0)], constant_values=np.nan)
    np.testing.assert_allclose(
        network.predict({"hits": wider, "gain": gain}),
        network.predict({"hits": hits, "gain": gain}),
        atol=1e-4,
    )
    five, seven = (network.predict({"hits": np.ones((1, n, 2)), "gain": [0]}) for n in (5, 7))
    assert seven > five


@pytest.mark.parametrize("shape", [(50,), (2, 50)])
def test_the_rnn_finds_the_time_of_a_pulse_in_a_waveform_with_missing_samples(shape):
    rng = np.random.default_rng(0)
    time = rng.uniform(5, 45, 500)
    pulses = rng.normal(0, 0.05, (500, *shape))
    pulses.reshape(500, -1, 50)[:, -1] += np.exp(-(((np.arange(50) - time[:, None]) / 3) ** 2))
    pulses[rng.random(pulses.shape) < 0.02] = np.nan
    network = make("gru", "Regressor", depth=1, max_steps=8, channels_first=True, max_iter=6)
    assert network.fit(pulses[:400], time[:400]).score(pulses[400:], time[400:]) > 0.85


@kinds
def test_a_collection_may_be_empty_in_every_event(kind):
    events, y, _ = collisions(100)
    collections = {"none": {"features": ["Jet_tag[Jet_pt < 0]"], "max": 2}}
    network = make(kind, collections=collections, event_features=["met"], max_iter=1)
    assert np.isfinite(network.fit(events, y).predict_proba(events)).all()


def test_scikit_learn_can_cross_validate_on_an_awkward_array():
    events, y, _ = collisions(300)
    jets = ak.Array({"Jet_tag": events["Jet_tag"]})
    network = make("deepsets", collections={"jets": {"features": ["Jet_tag"], "max": 6}})
    assert cross_val_score(network, jets, y, cv=2, scoring="roc_auc").min() > 0.8


def test_a_data_frame_of_lists_is_a_table_too():
    events = collisions(20, seed=1)[0]
    frame = pd.DataFrame({name: values.tolist() for name, values in events.items()})
    network = fitted("deepsets")
    np.testing.assert_array_equal(network.predict_proba(frame), network.predict_proba(events))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"collections": {"jets": {"feature": ["Jet_pt"]}}}, "Did you mean 'features'"),
        ({"collections": {"jets": {"features": ["Jet_pt"], "max": 0}}}, "max cannot be 0"),
        ({"collections": {"jets": {"features": ["Jet_pt"], "pairs": ["Jet_pt"]}}}, "pt, eta and"),
        ({"collections": {"jets": ["Jet_pt", "Muon_pt"]}}, "'Jet_pt' has .* 'Muon_pt' has"),
        ({"collections": {"jets": ["Jet_px"]}}, "no column 'Jet_px'"),
        ({"collections": {"jets": ["Take(Jet_pt, 1000, 0)"]}}, "1,000 objects.*`max`"),
        ({"collections": ["Jet_pt"]}, "'collections' parameter"),
        ({"collections": COLLECTIONS, "width": 7}, "multiple of n_heads"),
        ({"event_features": ["met"]}, "needs collections"),
        ({}, "describe them in `collections`"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(mvakit.Error, match=message):
        make("transformer", **options).fit(*collisions(30))
