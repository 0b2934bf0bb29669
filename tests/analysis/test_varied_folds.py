"""A varied event is scored by the model that never saw it, also without an event id."""

import numpy as np
import pandas as pd
import pytest
from commands import mvakit as command
from commands import refused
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


def applied(arguments):
    command(f"apply {arguments} -o scores.parquet --force")
    return pd.read_parquet("scores.parquet")


def test_apply_takes_the_fold_of_a_shifted_event_from_the_file(here):
    model = train(folds=2).models["bdt"]
    model.save("m.mva")
    BACKGROUND.assign(up=ONE_SHIFTED.x0).to_parquet("b.parquet")
    for shift in ("x0*1.000001", "up"):
        scores = applied(f"m.mva b.parquet --define x0={shift} --selection x1>0").score
        assert np.isclose(scores, model.score(BACKGROUND))[BACKGROUND.x1 > 0].mean() > 0.995


def test_apply_refuses_a_shift_of_a_column_that_a_sample_had_redefined(here):
    samples = [
        {"files": t, "label": k, "define": {"x0": "2 * x0"}}
        for k, t in enumerate([BACKGROUND, SIGNAL])
    ]
    results = train(samples=samples, folds=2)
    results.models["bdt"].save("m.mva")
    BACKGROUND.to_parquet("b.parquet")
    assert "pass --no-event-id" in refused("apply m.mva b.parquet -o s.parquet --define x0=2*x0")
    scores = applied("m.mva b.parquet --define x0=2*x0 --no-event-id").score
    np.testing.assert_array_equal(scores, results.scores.bdt[: len(scores)])


def test_apply_does_not_average_rows_that_repeat_an_id_within_one_telescope(here):
    train(event_id="event", group=True, folds=2).models["bdt"].save("m.mva")
    rows = BACKGROUND.assign(tel_id=BACKGROUND.index % 3, run=BACKGROUND.index // 750)
    rows.assign(event=rows.index % 750 // 3).to_parquet("b.parquet")
    message = refused("apply m.mva b.parquet -o s.parquet")
    assert "750 rows repeat the id 'event' within one telescope" in message
    assert "--define 'event=event + 1000000000 * run'" in message
    scores = applied("m.mva b.parquet --define event=event+1000000000*run")
    means = scores.score.groupby(rows.index // 3).transform("mean")
    np.testing.assert_allclose(scores.score_event, means)
