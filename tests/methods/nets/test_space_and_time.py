"""The transformer's pair features for hits with places and times."""

import awkward as ak
import numpy as np
import pytest
import torch

import mvakit
from mvakit.methods.nets.pair_features import SpaceAndTime
from mvakit.methods.nets.training import outputs

pytestmark = pytest.mark.slow

SMALL = {"width": 8, "hidden_layer_sizes": 16, "max_iter": 5, "learning_rate_init": 0.02}
HITS = {"features": ["q"], "pairs": {name: name for name in "xyzt"}}


def tracks(size, most=8, seed=0):
    """Hits along a line, whose times count nanoseconds since 1970. Signal moves upwards."""
    rng = np.random.default_rng(seed)
    counts, direction = rng.integers(3, most + 1, size), rng.normal(size=(size, 3))
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    way, event = rng.uniform(0, 300, counts.sum()), np.arange(size).repeat(counts)
    places = rng.normal(0, 500, (size, 3))[event] + way[:, None] * direction[event]
    t = rng.integers(10**18, 2 * 10**18, size)[event] + (way / 0.3).astype(int)
    columns = dict(zip("xyztq", [*places.T.copy(), t, rng.random(len(t))], strict=True))
    return {name: ak.unflatten(one, counts) for name, one in columns.items()}, direction[:, 2] > 0


@pytest.fixture(scope="module")
def network():
    return mvakit.TransformerClassifier({"hits": HITS}, **SMALL).fit(*tracks(600))


def test_the_features_of_a_pair():
    found = SpaceAndTime()(torch.tensor([[[1.0, 1, 1, 10], [1, 4, 5, 22]]]))[0]
    expected = [np.log(25), np.log(144), 12 / 13, 0, 12 / 13 * 3 / 5, 12 / 13 * 4 / 5]
    np.testing.assert_allclose(found[:, 1, 0], expected, atol=1e-4)
    np.testing.assert_allclose(found[:, 0, 1], expected * np.array([1, 1, -1, 1, 1, 1]), atol=1e-4)


def test_it_learns_the_direction_from_pairs_alone_also_for_longer_lists(network):
    assert network.score(*tracks(300, seed=1)) > 0.93
    assert network.score(*tracks(100, most=12, seed=1)) > 0.85


def test_the_saved_model_equals_pytorch_wherever_and_whenever_the_event_is(network, tmp_path):
    events, _ = tracks(100, seed=2)
    raw = outputs(network._module, network._module_inputs(network._events(events)))
    network.to_model().save(tmp_path / "hits.mva")
    model = mvakit.load(tmp_path / "hits.mva")
    moved = events | {"x": events["x"] + 300, "t": events["t"] - 10**18}
    for table in events, {name: values[:, ::-1] for name, values in moved.items()}:
        np.testing.assert_allclose(model.score(table), raw[:, 0].sigmoid(), atol=1e-4)
    mvakit.export(model, tmp_path / "hits.onnx")


def test_an_analysis_takes_a_flat_detector_and_missing_times(tmp_path):
    events, y = tracks(300)
    events["t"] = ak.where(events["q"] < 0.1, np.nan, events["t"] % 10**9)
    hits = HITS | {"pairs": HITS["pairs"] | {"y": 0}}
    results = mvakit.train(
        {
            "samples": [{"files": events | {"is_up": y}, "label_from": "is_up"}],
            "signal": "true",
            "split": True,
            "features": [],
            "collections": {"hits": hits},
            "methods": {"transformer": SMALL | {"max_iter": 10}, "deepsets": SMALL},
        }
    )
    assert results["methods"]["transformer"]["auc"] > 0.9
    mvakit.export(results.models["deepsets"], tmp_path / "hits.hpp")


def test_the_default_network_is_the_one_that_uses_the_pairs():
    events, y = tracks(60)
    sample = {"files": events | {"is_up": y}, "label_from": "is_up"}
    keys = {"signal": "true", "split": True, "features": [], "collections": {"hits": HITS}}
    assert list(mvakit.train({"samples": [sample], **keys}).models) == ["transformer"]


def test_pairs_are_complete_and_of_one_kind():
    jets = {"features": ["q"], "pairs": {"pt": "q", "eta": "x", "phi": "y"}}
    with pytest.raises(mvakit.Error, match="Give all the same kind"):
        mvakit.TransformerClassifier({"hits": HITS, "jets": jets}).fit(*tracks(50))
    with pytest.raises(mvakit.Error, match="each of x, y, z and t"):
        mvakit.TransformerClassifier({"hits": HITS | {"pairs": {"x": "x"}}}).fit(*tracks(50))
