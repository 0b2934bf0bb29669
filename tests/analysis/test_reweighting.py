import numpy as np
import pandas as pd
import pytest
from commands import mvakit as command
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import mvakit
from mvakit.analysis.checks.closure import closure_auc
from mvakit.analysis.data.dataset import Dataset
from mvakit.model.inputs import Inputs
from mvakit.stats.log_loss import LogLoss

SHIFT = np.array([0.5, -0.3])

pytestmark = pytest.mark.slow


def gaussian(seed, mean, n=4000):
    x = np.random.default_rng(seed).normal(mean, 1, (n, 2))
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "w": 1.0})


ORIGINAL, TARGET = gaussian(0, 0).assign(w=np.linspace(1, 3, 4000)), gaussian(1, SHIFT)
TRUE_LOG_RATIO = ORIGINAL[["a", "b"]] @ SHIFT - SHIFT @ SHIFT / 2


def reweight(original=ORIGINAL, target=TARGET, output=None, **keys):
    samples = [
        {"files": original, "label": "original", "weight": "w"},
        {"files": target, "label": "target", "weight": "w"},
    ]
    analysis = {"task": "reweighting", "samples": samples, "methods": ["logistic"], "folds": 3}
    return mvakit.train(analysis | keys, output)


def factors_of(results, method="logistic"):
    return results.scores[method][results.scores.label == 0].to_numpy()


def codes(results):
    return {warning["code"]: warning["message"] for warning in results.warnings}


def test_factors_are_the_ratio_of_the_densities_and_keep_the_total():
    results = reweight(spectators=["a + b"], features=["a", "b"])
    factors, record = factors_of(results), results.methods["logistic"]
    assert np.std(np.log(factors) - TRUE_LOG_RATIO) < 0.06
    assert ORIGINAL.w @ factors == pytest.approx(ORIGINAL.w.sum(), rel=1e-9)
    assert_allclose(results.models["logistic"].score(ORIGINAL), factors, rtol=0)
    weights = ORIGINAL.w * factors
    assert record["effective_size"] == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert record["closure_auc"] == pytest.approx(0.5, abs=0.025)
    assert results["reweighting"]["auc_before"] > 0.62
    spectator = results["reweighting"]["variables"]["a + b"]
    assert spectator["distance"] < spectator["distance_before"] / 2
    assert results.warnings == []


def test_a_target_with_subtracted_background_gives_the_factors_of_its_signal():
    mixed = [TARGET, gaussian(2, -SHIFT, 1000), gaussian(3, -SHIFT, 1000).assign(w=-1.0)]
    results = reweight(target=pd.concat(mixed))
    assert np.std(np.log(factors_of(results)) - TRUE_LOG_RATIO) < 0.1


def test_a_cap_holds_and_still_keeps_the_total():
    far = gaussian(1, [2.2, 0])
    assert "max_factor" in codes(reweight(target=far))["large_factors"]
    results = reweight(target=far, max_factor=5)
    assert factors_of(results).max() == pytest.approx(5)
    assert ORIGINAL.w @ factors_of(results) == pytest.approx(ORIGINAL.w.sum())
    assert "closure" in codes(results)


def test_a_target_outside_the_original_is_named():
    results = reweight(original=ORIGINAL[ORIGINAL.a < 1.5])
    assert "range of 'a'" in codes(results)["outside_original"]


def test_the_log_loss_equals_scikit_learns_at_equal_totals():
    rng = np.random.default_rng(0)
    y, p, w = rng.integers(0, 2, 200), rng.random(200), rng.random(200)
    expected = log_loss(y, p, sample_weight=w / np.bincount(y, w)[y])
    assert LogLoss().estimate(y, p, w).value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"methods": ["cuts"]}, "needs a probability"),
        ({"signal": "target"}, "cannot be combined with 'signal'"),
        ({"task": "classification", "max_factor": 3}, "only to 'reweighting'"),
        ({"samples": [{"files": ORIGINAL, "label_from": "a > 0"}]}, "'original' and 'target'"),
    ],
)
def test_a_mistake_is_named(keys, message):
    with pytest.raises(mvakit.Error, match=message):
        reweight(**keys)


def test_the_factors_enter_another_analysis_as_a_friend(here):
    ORIGINAL.to_parquet("simulation.parquet")
    first = reweight("simulation.parquet", output="run")
    command("apply run/models/logistic.mva simulation.parquet -o factors.parquet")
    sample = {"files": "simulation.parquet", "friends": "factors.parquet", "weight": "w * score"}
    second = mvakit.train({"samples": [sample], "target": "a", "methods": ["linear"]})
    assert_allclose(second.scores.weight, ORIGINAL.w * factors_of(first), 1e-6)
    mvakit.export(first.models["logistic"], "factors.onnx")


@pytest.mark.slow
def test_the_error_of_the_closure_covers_its_spread_between_samples_that_are_alike():
    def closure(seed):
        rng, row = np.random.default_rng(seed), np.arange(1000)
        x, y = rng.normal(size=(1000, 2)).astype(np.float32), (row % 2).astype(np.int32)
        weight = rng.lognormal(0, 0.7, 1000)
        events = Dataset(
            Inputs(("a", "b")), x, y, weight, y, y, row, row, 0 * row, ("0", "1"), (), ()
        )
        return closure_auc(events, weight, seed)

    values, errors = np.transpose([closure(seed) for seed in range(120)])
    assert np.std((values - 0.5) / errors) == pytest.approx(1, abs=0.17)
