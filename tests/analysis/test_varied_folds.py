"""A varied event is scored by the model that never saw it, also without an event id."""

import numpy as np
import pandas as pd
import pytest
from toys import QUICK_BDT

import mvakit

pytestmark = pytest.mark.slow


def events(seed, mean, size=1500):
    table = pd.DataFrame(np.random.default_rng(seed).normal(mean, 1, (size, 4))).add_prefix("x")
    return table.assign(event=seed * 10**6 + np.arange(size))


SIGNAL, BACKGROUND = events(0, 0.4), events(1, 0)
FEATURES = ["x0", "x1", "x2", "x3"]
ONE_SHIFTED = BACKGROUND.assign(x0=BACKGROUND.x0 * 1.000001)
ALL_SHIFTED = BACKGROUND.assign(**{name: BACKGROUND[name] * 1.000001 for name in FEATURES})


def train(varied=None, **keys):
    samples = [
        {"files": SIGNAL, "label": "signal", "total": 50},
        {"files": BACKGROUND, "label": "background", "total": 1500},
    ]
    if varied:
        keys["systematics"] = {"shift": {"up": {"samples": {"background": varied}}}}
        keys["fit"] = {"edges": [0, 0.3, 0.5, 0.7, 1]}
    methods = {"bdt": QUICK_BDT | {"max_depth": 6, "early_stopping": False}}
    return mvakit.train({"samples": samples, "features": FEATURES, "methods": methods, **keys})


def nominal_and_varied(results):
    background = results["fit"]["channels"]["bdt"]["samples"]["background"]
    return np.array(background["yields"]), np.array(
        background["variations"]["shift"]["up"]["yields"]
    )


@pytest.mark.parametrize(
    "varied", [{"files": ALL_SHIFTED}, {"define": {"x0": "x0 * 1.000001"}}], ids=["files", "define"]
)
@pytest.mark.parametrize("keys", [{"folds": 2}, {"split": True}], ids=["folds", "split"])
def test_a_shift_of_a_millionth_changes_no_yield(varied, keys):
    nominal, shifted = nominal_and_varied(train(varied, **keys))
    np.testing.assert_allclose(shifted, nominal, rtol=0.01)


@pytest.mark.parametrize("table", [ONE_SHIFTED, ALL_SHIFTED])
def test_the_same_events_in_another_order_need_an_id(table):
    varied = {"files": table.sample(frac=1, random_state=0)}
    with pytest.raises(mvakit.Error, match="Give an event_id that is the same in both"):
        train(varied, folds=2)
    nominal, shifted = nominal_and_varied(train(varied, folds=2, event_id="event"))
    np.testing.assert_allclose(shifted, nominal, rtol=0.01)


@pytest.mark.parametrize("total", [1500, 1800])
def test_other_events_change_the_rate_only_as_their_total_does_under_split(total):
    varied = {"files": events(2, 0, 500), "total": total}
    nominal, other = nominal_and_varied(train(varied, split=True, event_id="event"))
    assert other.sum() / nominal.sum() == pytest.approx(total / 1500)
