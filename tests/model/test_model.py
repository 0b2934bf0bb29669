import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import mvakit
from mvakit import Error
from mvakit.folds import FoldRule
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.predictors.compose import chain
from mvakit.predictors.linear import Linear
from mvakit.predictors.transforms import Fill

# Fold k scores 100 k + a + 10 b, with 7 for a missing a.
FOLDS = tuple(chain(Fill([7, 0], []), Linear([[1], [10]], [100 * k])) for k in range(3))
RULE = FoldRule("expression", "event", (0, 1))
MODEL = Model(Inputs(("a", "2*b"), missing=(-999,)), FOLDS, "value", fold_rule=RULE)
EVENTS = {
    "a": np.array([1.0, 2, 3]),
    "b": np.array([0.5, 1, 0]),
    "event": np.array([2, 2**53 + 1, 1]),
}
SCORES = [211, 22, 103]


@pytest.fixture(scope="module")
def many():
    rng = np.random.default_rng(0)
    return {"a": rng.normal(size=50_000), "b": rng.normal(size=50_000), "event": np.arange(50_000)}


@pytest.mark.parametrize("form", [dict, pd.DataFrame, ak.Array])
def test_each_event_goes_to_the_fold_of_its_id(form):
    assert MODEL.score(form(EVENTS)).tolist() == SCORES


def test_an_array_holds_the_features_evaluated():
    assert MODEL.score([[1, 1], [2, 2], [3, 0]], event_id=EVENTS["event"]).tolist() == SCORES
    with pytest.raises(Error, match=r"events by 2 values.*\(1, 3\)"):
        MODEL.score(np.ones((1, 3)), event_id=False)


def test_a_masked_value_is_missing():
    x = np.ma.array([[1.0, 1], [2, 1]], mask=[[True, False], [False, False]])
    assert MODEL.score(x, event_id=[0, 0]).tolist() == [17, 12]
    assert x.data[0, 0] == 1


def test_other_kinds_of_table_are_refused_and_not_read_by_position():
    with pytest.raises(Error, match="to_pandas"):
        MODEL.score(pa.table({"b": [1.0], "a": [2.0]}), event_id=False)
    with pytest.raises(Error, match="'a' must be an array"):
        MODEL.score({"a": {0: 1.0}, "b": {0: 2.0}}, event_id=False)


def test_save_does_not_write_under_the_name_of_an_export(tmp_path):
    with pytest.raises(Error, match=r"mvakit\.export"):
        MODEL.save(tmp_path / "model.onnx")


def test_columns_are_found_by_name():
    table = pd.DataFrame(EVENTS)
    assert MODEL.score(table[["event", "b", "a"]]).tolist() == SCORES
    with pytest.raises(Error, match="no column 'b'"):
        MODEL.score(table.drop(columns="b"))


def test_the_mark_and_nan_are_both_missing():
    x = np.float32([[-999, 0], [np.nan, 0]])
    assert MODEL.score(x, event_id=[0, 0]).tolist() == [7, 7]
    first, second = MODEL.score(x, event_id=False)
    assert first == second
    assert x[0, 0] == -999


def test_events_without_the_id_need_the_hash_to_be_asked_for(many):
    anonymous = {"a": many["a"], "b": many["b"]}
    with pytest.raises(Error, match="--no-event-id"):
        MODEL.score(anonymous)
    hashing = replace(MODEL, fold_rule=replace(RULE, source="hash"))
    assert_array_equal(MODEL.score(anonymous, event_id=False), hashing.score(many))


@pytest.mark.parametrize("ids", [[1, 2], [1.0, 2.0, 3.0], "event", True])
def test_ids_must_be_one_integer_per_event(ids):
    with pytest.raises(Error, match="one integer for each"):
        MODEL.score(EVENTS, event_id=ids)


def test_no_events_give_no_scores():
    assert MODEL.score({name: column[:0] for name, column in EVENTS.items()}).shape == (0,)


def test_threads_can_share_a_model(many):
    expected = MODEL.score(many, n_jobs=1)
    with ThreadPoolExecutor(8) as pool:
        for scores in pool.map(lambda k: MODEL.score(many, n_jobs=k % 3 + 1), range(32)):
            assert_array_equal(scores, expected)


def test_a_forked_child_can_score_on_several_threads(many):
    expected = MODEL.score(many, n_jobs=2)
    if not (child := os.fork()):
        try:
            os._exit(0 if np.array_equal(MODEL.score(many, n_jobs=2), expected) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_saving_replaces_a_file_only_with_force(tmp_path):
    (path := tmp_path / "model.mva").write_text("earlier")
    with pytest.raises(Error, match="exists already"):
        MODEL.save(path)
    assert path.read_text() == "earlier"
    MODEL.save(path, force=True)
    assert path.read_bytes().startswith(b"PK")


@pytest.mark.parametrize("ids", [np.arange(300), 2**60 + np.arange(300)], ids=["small", "large"])
def test_a_small_frame_is_scored_as_its_columns_are(ids):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"event": ids, "b c": rng.normal(size=300), "a": rng.integers(9, size=300)}
    )
    samples = [{"files": frame.assign(y=frame.a > 4 + frame["b c"]), "label_from": "y"}]
    keys = {"features": ["a", "`b c`"], "event_id": "event", "methods": ["fisher"]}
    model = mvakit.train({"samples": samples, **keys}).models["fisher"]
    assert model.inputs.of_small_frame(frame) is not None
    expected = model.score({name: frame[name].to_numpy() for name in frame})
    for same in (frame, frame.assign(text="x"), frame.astype({"a": "Int64"})):
        np.testing.assert_array_equal(model.score(same), expected)
    with pytest.raises(mvakit.Error, match="'event'"):
        model.score(frame.drop(columns="event"))
