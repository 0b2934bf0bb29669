"""An analysis loses nothing between the file and the model: marks, digits, masks and objects."""

import subprocess
import sys

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from interop.test_cpp_features import compiles
from numpy.testing import assert_allclose, assert_equal

import mvakit
from mvakit import Error
from mvakit.interop.onnx.writing import run_graph

pytestmark = pytest.mark.slow

N = 600
Y = np.arange(N) // 2 % 2
SPLIT = {"train": 0.6, "validation": 0.2, "test": 0.2}
BDT = {"bdt": {"n_estimators": 10}}


def train(events, **keys):
    sample = {"files": events | {"y": Y, "event": np.arange(N)}, "label_from": "y"}
    keys = {"samples": [sample], "methods": ["fisher"], "folds": 2, "event_id": "event"} | keys
    if "split" in keys:
        del keys["folds"]
    return mvakit.train(keys, threads=1)


def only_model(results):
    return next(iter(results.models.values()))


def normal(seed, shift=0.0):
    return np.random.default_rng(seed).normal(shift * Y, 1)


def lists(counts, seed=0):
    return ak.unflatten(np.random.default_rng(seed).exponential(30, counts.sum()), counts)


def applied(folder, model, events, *options):
    model.save(folder / "m.mva", force=True)
    ak.to_parquet(ak.Array(events), folder / "in.parquet", extensionarray=False)
    command = ["apply", "m.mva", "in.parquet", "-o", "out.parquet", "--force", *options]
    subprocess.run([sys.executable, "-m", "mvakit", *command], cwd=folder, check=True)
    return pd.read_parquet(folder / "out.parquet")["score"].to_numpy()


def test_a_veto_keeps_the_events_without_a_second_jet():
    counts = np.random.default_rng(0).poisson(1.5, N)
    events = {"n": counts, "pt": lists(counts), "x": normal(1, 1)}
    results = train(events, features=["x"], selection="n < 2 || pt[1] < 30")
    assert len(results.scores) == sum(len(pt) < 2 or pt[1] < 30 for pt in events["pt"].tolist())


def with_marks(mark):
    gone = np.random.default_rng(2).random(N) < 0.3
    return {"m": np.where(gone, mark, 10 + normal(0, 1)), "z": normal(1), "event": np.arange(N)}


@pytest.mark.parametrize("mark", [-999, -1, 0])
def test_marks_give_the_results_of_nan_also_under_a_variation(mark):
    shift = {"scale": {"up": {"m": "m * 1.02 + 0.1"}, "down": {"m": "m * 0.98 - 0.1"}}}
    keys = {"features": ["size := abs(m)", "z"], "spectators": ["2 * m"], "systematics": shift}
    marked, twin = (
        train(with_marks(mark), missing=[mark], **keys),
        train(with_marks(np.nan), **keys),
    )
    assert marked.scores.equals(twin.scores)
    assert marked["fit"]["expected_limit"] == twin["fit"]["expected_limit"]
    assert marked.warnings == twin.warnings


def test_a_shift_in_apply_leaves_marks_alone(tmp_path):
    model = only_model(train(with_marks(-999), missing=[-999], features=["m", "z"]))
    twin = with_marks(np.nan)
    found = applied(tmp_path, model, with_marks(-999), "--define", "m=m*1.02")
    assert_allclose(found, model.score(twin | {"m": twin["m"] * 1.02}), 1e-6)


def test_a_weight_that_is_computed_from_a_mark_is_refused_but_minus_one_is_a_weight():
    events = with_marks(-999) | {"w": np.where(np.arange(N) % 10 == 3, -1.0, 1.0), "y": Y}
    sample = {"files": events, "label_from": "y"}
    keys = {"features": ["z"], "missing": [-999, -1]}
    with pytest.raises(Error, match="computed from a mark"):
        train({}, samples=[sample | {"weight": "abs(m)"}], **keys)
    doubled = {"s": {"up": {"w": "w * 1.1"}, "down": {"w": "w * 0.9"}}}
    marked, plain = (
        train({}, samples=[sample | {"weight": "w"}], systematics=doubled, **keys | {"missing": m})
        for m in ([-1], [])
    )
    assert marked["fit"]["expected_limit"] == plain["fit"]["expected_limit"]


@compiles
def test_exports_follow_marks(tmp_path):
    events = with_marks(-1) | {"k": Y + np.arange(N) % 3}
    features = ["abs(m)", "k - 1", "m"]
    model = only_model(train(events, missing=[-1], features=features, methods=BDT, split=SPLIT))
    expected = model.score(events)
    x = np.column_stack([events["m"], events["k"] - 1, events["m"]]).astype("f4")
    assert_equal(model.score(x), expected)
    assert "features agree" in mvakit.export(model, tmp_path / "m.hpp")[-1]
    mvakit.export(model, tmp_path / "m.onnx")
    assert_allclose(run_graph((tmp_path / "m.onnx").read_bytes(), x, Y), expected, 1e-5)
    mvakit.export(model, tmp_path / "m.xml")
    assert_allclose(mvakit.load(tmp_path / "m.xml").score(events), 2 * expected - 1, atol=1e-5)


def test_xml_refuses_a_guard_and_takes_the_advice(tmp_path):
    counts = np.random.default_rng(0).poisson(1.5 + Y)
    events = {"n": counts, "pt": lists(counts)}
    guarded, advised = (
        only_model(train(events, features=[text], methods=BDT, split=SPLIT))
        for text in ("n > 1 ? pt[1] : -1", "Alt$(pt[1], -1)")
    )
    with pytest.raises(Error, match=r"Alt\$"):
        mvakit.export(guarded, tmp_path / "m.xml")
    mvakit.export(advised, tmp_path / "m.xml")
    found = mvakit.load(tmp_path / "m.xml").score(events)
    assert_allclose(found, 2 * guarded.score(events) - 1, atol=1e-5)


def flagged_jets(dtype):
    counts = 2 + np.random.default_rng(0).poisson(2 + Y)
    return {"pt": lists(counts), "good": ak.values_astype(lists(counts, 1) > 20, dtype)}


def test_integer_flags_are_refused_and_the_advice_makes_a_mask():
    with pytest.raises(Error, match=r"x\[good != 0\]"):
        train(flagged_jets("i4"), features=["ht := Sum(pt[good])"])
    advised = train(flagged_jets("i4"), features=["Sum(pt[good != 0])"])
    assert advised.scores.equals(train(flagged_jets(bool), features=["Sum(pt[good])"]).scores)


@compiles
def test_a_boolean_mask_stays_one_in_a_file_of_integers_and_is_no_xml(tmp_path):
    model = only_model(
        train(flagged_jets(bool), features=["Sum$(pt[good])"], methods=BDT, split=SPLIT)
    )
    assert_equal(model.score(flagged_jets("i4")), model.score(flagged_jets(bool)))
    assert "features agree" in mvakit.export(model, tmp_path / "m.hpp")[-1]
    with pytest.raises(Error, match="uses a mask"):
        mvakit.export(model, tmp_path / "m.xml")


def test_a_model_takes_true_indices_however_few_events_it_is_given():
    events = {"pt": lists(np.full(N, 2)), "owner": ak.values_astype(lists(1 + Y) > 20, int)}
    model = only_model(train(events, features=["Sum(pt[owner])"], split=SPLIT))
    one = {name: column[1:2] for name, column in events.items()}
    assert model.score(one) == model.score(events)[1]


def test_a_boolean_column_of_pytables_is_a_mask(tmp_path):
    tables = pytest.importorskip("tables")
    rows = np.zeros(N, [("pt", "f4", 3), ("good", "?", 3), ("y", "i4")])
    rows["pt"], rows["y"] = np.random.default_rng(0).exponential(30, (N, 3)), Y
    rows["good"] = rows["pt"] > 20
    with tables.open_file(tmp_path / "t.h5", "w") as file:
        file.create_table("/", "events", rows)
    sample = {"files": str(tmp_path / "t.h5"), "label_from": "y"}
    results = train(
        {}, samples=[sample], event_id=None, features=["pt[0]"], spectators=["Sum(pt[good])"]
    )
    assert_allclose(results.scores["Sum(pt[good])"], (rows["pt"] * rows["good"]).sum(axis=1), 1e-6)


@pytest.mark.parametrize(
    "stored",
    [
        lambda x: 1.7e9 + x,
        lambda x: -60_000 + x / 1e4,
        lambda x: 1_700_000_000 * 10**9 + (x * 1e5).astype(int),
        lambda x: (x + 9) * 1e50,
        lambda x: x * 1e-50,
    ],
    ids=["seconds", "days", "nanoseconds", "huge", "tiny"],
)
def test_a_feature_that_float32_cannot_hold_loses_nothing(stored):
    x, z = normal(0, 2), normal(1)
    results, plain = train({"t": stored(x), "z": z}), train({"t": x, "z": z})
    assert_allclose(results.scores["fisher"], plain.scores["fisher"], atol=1e-3)
    edges = results["features"]["t"]["edges"]
    assert edges[0] < np.median(stored(x)) < edges[-1]
    estimator = mvakit.FisherDiscriminant().fit(table := pd.DataFrame({"t": stored(x), "z": z}), Y)
    twin = mvakit.FisherDiscriminant().fit(np.c_[x, z], Y).predict_proba(np.c_[x, z])[:, 1]
    model = estimator.to_model()
    for found in (
        estimator.predict_proba(table)[:, 1],
        model.score(table),
        model.score(table.values),
    ):
        assert_allclose(found, twin, atol=2e-3)


@compiles
def test_exports_follow_an_offset_and_exact_categories(tmp_path):
    codes = np.array([1000020030, 1000020040, 2212])
    kind = np.where(np.arange(N) % 7 == 0, 2, Y ^ (np.arange(N) % 11 == 0))
    events = {"t": np.where(kind == 2, -999, 1.7e9 + normal(0, 2)), "pdg": codes[kind]}
    keys = {"missing": [-999], "methods": BDT, "split": SPLIT}
    both = train(events, categorical=["pdg"], **keys)
    small = train(events | {"pdg": np.array([1, 2, 0])[kind]}, categorical=["pdg"], **keys)
    assert both.scores.equals(small.scores)
    assert "features agree" in mvakit.export(only_model(both), tmp_path / "m.hpp")[-1]
    assert "Checked" in mvakit.export(only_model(both), tmp_path / "both.onnx")[-1]
    with pytest.raises(Error, match="number of its category"):
        only_model(both).score(np.c_[events["t"], events["pdg"]])
    model = only_model(train(events, features=["t"], **keys))
    expected = model.score(events)
    mvakit.export(model, tmp_path / "m.onnx")
    found = run_graph((tmp_path / "m.onnx").read_bytes(), events["t"][:, None], Y)
    assert_allclose(found, expected, 1e-5)
    mvakit.export(model, tmp_path / "m.xml")
    assert_allclose(mvakit.load(tmp_path / "m.xml").score(events), 2 * expected - 1, atol=1e-5)


def test_no_object_is_lost_by_default():
    pytest.importorskip("torch")
    events = {"pt": lists(70 + np.random.default_rng(0).poisson(3 + 12 * Y))}
    keys = {"collections": {"p": ["pt"]}, "methods": {"deepsets": {"max_iter": 15}}}
    assert train(events, features=[], **keys).methods["deepsets"]["auc"] > 0.98


@pytest.mark.parametrize("method", ["deepsets", "transformer", "rnn"])
def test_a_model_has_slots_for_the_real_lengths_and_gets_more_for_longer_lists(method, tmp_path):
    pytest.importorskip("torch")

    def events(counts):
        columns = {name: lists(counts, k) for k, name in enumerate(["pt", "eta", "phi"])}
        return columns | {
            "mu": lists(counts // 2),
            "kind": Y[: len(counts)],
            "event": np.arange(len(counts)),
        }

    def model(most):
        jets = {"features": ["pt"], "pairs": {name: name for name in ("pt", "eta", "phi")}}
        collections = {"jets": jets | {"max": most}, "muons": {"features": ["mu"], "max": most}}
        keys = {"features": ["kind"], "categorical": ["kind"], "collections": collections}
        options = {"max_iter": 1, "width": 8}
        return only_model(train(events(3 + Y), methods={method: options}, **keys))

    generous, fixed, long = model(2000), model(16), events(np.array([2, 9, 16, 0, 13]))
    assert generous.inputs.width == 1 + 8 * 5 and fixed.inputs.width == 1 + 16 * 5
    expected = fixed.score(long)
    assert_allclose(generous.score(long), expected, atol=1e-5)
    assert_allclose(applied(tmp_path, generous, long), expected, atol=1e-5)
    assert np.ptp(expected) > 1e-3


@compiles
def test_exports_and_arrays_have_the_slots_that_max_gives(tmp_path):
    pytest.importorskip("torch")
    keys = {"collections": {"p": {"features": ["pt"], "max": 40}}, "features": [], "event_id": None}
    model = only_model(train({"pt": lists(3 + Y)}, methods={"deepsets": {"max_iter": 1}}, **keys))
    long = {"pt": lists(np.arange(50))}
    padded = ak.to_numpy(ak.pad_none(long["pt"], 40, clip=True)).filled(np.nan).astype("f4")
    assert_equal(model.score(padded), model.score(long))
    assert "features agree" in mvakit.export(model, tmp_path / "m.hpp")[-1]
    mvakit.export(model, tmp_path / "m.onnx")
    found = run_graph((tmp_path / "m.onnx").read_bytes(), padded, Y)
    assert_allclose(found, model.score(long), atol=1e-5)


def test_an_estimator_scores_longer_lists_than_it_was_trained_on():
    pytest.importorskip("torch")
    short, long = {"pt": lists(3 + Y)}, {"pt": lists(np.array([1, 9, 16]))}
    free, fixed = (
        mvakit.DeepSetsClassifier({"p": {"features": ["pt"], **most}}, max_iter=1).fit(short, Y)
        for most in ({}, {"max": 16})
    )
    assert_allclose(free.predict_proba(long), fixed.predict_proba(long), atol=1e-6)

    def padded(events, n_slots):
        return ak.to_numpy(ak.pad_none(events["pt"], n_slots, clip=True)).filled(np.nan)[..., None]

    on_arrays = mvakit.DeepSetsClassifier(max_iter=1).fit(padded(short, 4), Y)
    assert_allclose(on_arrays.predict_proba(padded(long, 20)), fixed.predict_proba(long), atol=1e-6)


def test_xml_never_takes_values_of_the_training_for_missing(tmp_path, monkeypatch):
    monkeypatch.setattr("mvakit.interop.tmva.writing._EXACT_MAX_NODES", 0)
    monkeypatch.setattr("mvakit.interop.tmva.writing._EXACT_MAX_GROWTH", 0)
    x = np.where(np.arange(N) % 50 == 0, -5.0, 3 + Y + np.random.default_rng(0).random(N) * 1.2)
    x[(Y == 1) & (np.arange(N) % 5 == 0)] = -1
    events = {"x": x}
    keys = {"methods": {"bdt": {"n_estimators": 3, "max_depth": 1}}, "split": SPLIT}
    model = only_model(train(events, missing=[-1], **keys))
    mvakit.export(model, tmp_path / "m.xml")
    assert_allclose(
        mvakit.load(tmp_path / "m.xml").score(events), 2 * model.score(events) - 1, atol=1e-5
    )
