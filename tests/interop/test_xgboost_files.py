"""XGBoost's formats and versions, against what each version predicted."""

import gzip
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mvakit
from mvakit.interop.xgboost import from_xgboost

VERSIONS = Path(__file__).with_name("xgboost_versions")


def saved(version, name):
    with np.load(VERSIONS / f"{version}.npz") as stored:
        return stored[name].tobytes(), stored["x"], stored[name.partition(".")[0]]


@pytest.mark.parametrize("version", sorted(path.stem for path in VERSIONS.glob("*.npz")))
@pytest.mark.slow
def test_every_format_scores_as_the_version_that_wrote_it(version, tmp_path):
    stored = dict(np.load(VERSIONS / f"{version}.npz"))
    files = [name for name in stored if name.endswith((".json", ".ubj", ".deprecated"))]
    assert len(files) >= 6
    for name in files:
        (path := tmp_path / "model").write_bytes(stored[name].tobytes())
        stem = name.partition(".")[0]
        found = mvakit.load(path, best_iteration=False).score(stored["x"])
        assert_allclose(found, stored[stem], atol=2e-6, err_msg=name)
        if stem == "pruned" and version in ("0.90", "1.0.2"):
            with pytest.raises(mvakit.Error, match="does not record num_parallel_tree"):
                mvakit.load(path, best_iteration=True)
        elif f"{stem}.best" in stored:
            found = mvakit.load(path, best_iteration=True).score(stored["x"])
            assert_allclose(found, stored[f"{stem}.best"], atol=2e-6, err_msg=name)
            assert not np.allclose(stored[f"{stem}.best"], stored[stem])


def test_quantiles_cross_before_xgboost_3_4_and_are_sorted_since():
    crossing = {}
    for version in "3.3.0", "3.4.1":
        content, x, _ = saved(version, "quantiles.ubj")
        crossing[version] = (np.diff(from_xgboost(content).score(x)) < 0).any()
    assert crossing == {"3.3.0": True, "3.4.1": False}
    document = json.loads(saved("3.4.1", "quantiles.json")[0]) | {"version": [3, 3, 0]}
    assert (np.diff(from_xgboost(json.dumps(document).encode()).score(x)) < 0).any()


def test_large_unsigned_categories_survive_ubjson():
    content, _, expected = saved("3.4.1", "unsigned.raw")
    ids = np.load(VERSIONS / "3.4.1.npz")["ids"]
    assert_allclose(from_xgboost(content).score({"id": ids}), expected, atol=2e-6)


@pytest.mark.filterwarnings("error")
def test_a_booster_uses_the_trees_past_its_best_iteration_as_its_predict_does():
    content, x, expected = saved("3.0.5", "pruned.json")
    assert_allclose(from_xgboost(content).score(x), expected, atol=2e-6)
    with pytest.raises(mvakit.Error, match="no best iteration"):
        from_xgboost(saved("3.0.5", "logistic.json")[0], best_iteration=True)


@pytest.mark.parametrize("kind", ["XGBClassifier", "XGBRegressor"])
@pytest.mark.parametrize(("name", "n_parallel"), [("model.ubj", 1), ("model.json", 2)])
def test_a_scikit_learn_class_stops_at_its_best_iteration(tmp_path, kind, name, n_parallel):
    xgboost = pytest.importorskip("xgboost")
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 2))
    y = x[:, 0] + 2 * rng.normal(size=400) > 0
    fitted = getattr(xgboost, kind)(early_stopping_rounds=3, n_jobs=1, num_parallel_tree=n_parallel)
    fitted.fit(x[:200], y[:200], eval_set=[(x[200:], y[200:])], verbose=False)
    fitted.save_model(path := tmp_path / name)
    own = fitted.predict_proba(x)[:, 1] if kind == "XGBClassifier" else fitted.predict(x)
    assert_allclose(mvakit.load(path).score(x), own, atol=1e-6)
    of_all = fitted.get_booster().inplace_predict(x)
    assert_allclose(mvakit.load(path, best_iteration=False).score(x), of_all, atol=1e-6)
    assert not np.allclose(own, of_all)


def test_a_base_score_that_two_versions_read_differently_is_refused():
    document = json.loads(saved("1.5.2", "logistic.json")[0]) | {"version": [1, 3]}
    document["learner"]["objective"]["name"] = "binary:logitraw"
    with pytest.raises(mvakit.Error, match="Save it as JSON"):
        from_xgboost(json.dumps(document).encode())


def test_the_missing_mark_that_xgboost_1_saves_is_missing():
    content, x, expected = saved("1.5.2", "logistic.json")
    document = json.loads(content)
    document["learner"]["attributes"]["scikit_learn"] = '{"missing": 999.0}'
    model = from_xgboost(json.dumps(document).encode())
    assert_allclose(model.score(np.nan_to_num(x, nan=999)), expected, atol=1e-6)


def test_a_version_that_is_newer_than_those_tested_gives_a_warning():
    document = json.loads(saved("3.4.1", "logistic.json")[0]) | {"version": [4, 0, 0]}
    with pytest.warns(UserWarning, match="XGBoost 4.0"):
        from_xgboost(json.dumps(document).encode())


def test_a_binary_model_is_recognised_when_gzipped_and_whatever_its_first_byte(tmp_path):
    content, x, expected = saved("0.90", "logistic.deprecated")
    for first in b"<", b"{":  # the lowest byte of the base score
        (path := tmp_path / "model.bin.gz").write_bytes(gzip.compress(first + content[1:]))
        assert_allclose(mvakit.load(path).score(x), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["dart.ubj", "dart.deprecated"])
@pytest.mark.slow
def test_a_damaged_binary_file_is_scored_or_refused(name):
    content = saved("2.1.4", name)[0]
    for size in range(0, len(content) // 2, 41):
        with pytest.raises(mvakit.Error, match="not a whole"):
            from_xgboost(content[:size])
    rng = np.random.default_rng(0)
    n_refused = 0
    for place in rng.integers(len(content), size=200):
        damaged = content[:place] + rng.bytes(1) + content[place + 1 :]
        try:
            model = from_xgboost(damaged)
        except mvakit.Error:
            n_refused += 1
        else:
            assert len(model.score(np.zeros((2, len(model.features))))) == 2
    assert 0 < n_refused < 200


@pytest.mark.parametrize("value", [b"[$Z#L", b"[$d#L", b"[#L", b"SL", b"[" * 100_000], ids=len)
def test_ubjson_that_declares_more_than_it_holds_is_refused(value):
    with pytest.raises(mvakit.Error, match="not a whole"):
        from_xgboost(b"{i\x07learner" + value + (1 << 40).to_bytes(8))


@pytest.mark.parametrize(
    ("content", "named"),
    [(pickle.dumps({}), "pickle"), (b"booster[0]:\n", "dump_model"), (b"#GEN -*-*-", "TMVA 3")],
)
def test_files_that_are_mistaken_for_models_are_refused_by_name(tmp_path, content, named):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(mvakit.Error, match=named):
        mvakit.load(tmp_path / "model")
