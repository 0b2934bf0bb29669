from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mvakit
from mvakit.watching.alerts import YEAR, significance

REGIONS = {"on_region": "on", "off_region": "!on", "alpha": 1, "windows": [60, 600]}


def alerts(tables, folder, time="t", **keys):
    found = []
    settings = {"source": tables, "time": time, "alert": REGIONS | keys}
    mvakit.watch(settings, folder, notify=found.append)
    return found


def night(flare=0, seed=0):
    rng = np.random.default_rng(seed)
    t = np.r_[rng.uniform(0, 5000, 5000), rng.uniform(3000, 3060, flare)]
    return pd.DataFrame({"t": t, "on": np.r_[rng.random(5000) < 0.5, [True] * flare]}).sort_values(
        "t"
    )


def test_the_significance_is_that_of_the_binomial_distribution():
    on, off = np.array([5, 30, 0, 400]), np.array([0, 50, 3, 1500])
    counts = stats.binom(on + off, 0.2 / 1.2)
    expected = stats.norm.isf(counts.sf(on) + counts.pmf(on) / 2)
    np.testing.assert_allclose(significance(on, off, 0.2), expected)
    assert 100 < significance(np.array([10**5]), np.array([10]), 1)[0] < np.inf


@pytest.mark.slow
@pytest.mark.parametrize(("alpha", "hertz"), [(1, 1), (0.2, 0.5)])
def test_a_quiet_sky_of_changing_rate_gives_the_stated_false_alarms(tmp_path, alpha, hertz):
    rng, seconds, wanted = np.random.default_rng(1), 3e6, 100

    def tables():
        for start in np.arange(0, seconds, 1e5):
            t = start + np.sort(rng.uniform(0, 1e5, int(2e5 * hertz)))
            t = t[rng.random(len(t)) < 0.5 + 0.4 * np.sin(t / 2000)]
            yield {"t": t, "on": rng.random(len(t)) < alpha / (1 + alpha)}

    found = alerts(tables(), tmp_path, alpha=alpha, false_alarms_per_year=wanted * YEAR / seconds)
    assert 0.7 * wanted < len(found) < 1.4 * wanted


def test_a_flare_is_reported_once_a_window_however_the_events_come(tmp_path):
    events = night(flare=200)
    whole = alerts(events, tmp_path / "whole")
    assert [alert["window"] for alert in whole] == [60, 600]
    assert 3000 < whole[0]["time"] < 3030 and whole[0]["false_alarms_per_year"] < 1
    inside = events[events.t.between(whole[0]["time"] - 60, whole[0]["time"])]
    assert (whole[0]["n_on"], whole[0]["n_off"]) == (inside.on.sum(), (~inside.on).sum())
    parts = [events[k : k + 300] for k in range(0, len(events), 300)]
    wrong_clock = pd.DataFrame({"t": [9e9, np.nan, 1e18, 1, 2], "on": True})
    for name, tables in {"late": parts[::-1], "clock": [wrong_clock, *parts]}.items():
        assert sorted(a["window"] for a in alerts(tables, tmp_path / name)) == [60, 600]
    restarted = [alert for part in parts for alert in alerts(part, tmp_path / "restarted")]
    assert [a["time"] for a in restarted] == pytest.approx([a["time"] for a in whole], abs=6)
    assert alerts(night(), tmp_path / "quiet") == []


@pytest.mark.parametrize("as_text", [False, True])
def test_dates_are_times(tmp_path, as_text):
    events = night(flare=200)
    dates = pd.to_datetime(events.t + 1.7e9, unit="s")
    found = alerts(events.assign(t=dates.astype(str) if as_text else dates), tmp_path)
    assert 3000 < found[0]["time"] - 1.7e9 < 3030
    assert "2023-11-14 23:03:" in Path(tmp_path, "status.html").read_text()


def test_days_must_be_converted(tmp_path):
    events = night(flare=200).assign(MJD=lambda events: 60_000 + events.t / 86400)
    with pytest.raises(mvakit.Error, match=r"write `time: MJD \* 86400`"):
        alerts(events, tmp_path, "MJD")
    assert len(alerts(events, tmp_path, "MJD * 86400")) == 2


def test_the_crab_raises_an_alert_and_its_off_regions_do_not(shared, tmp_path):
    events = pd.read_parquet(shared / "data/fact/crab.parquet").sort_values("TIME")
    off = [f"theta_deg_off_{k}**2 < 0.03" for k in range(1, 6)]

    def replay(name, **keys):
        runs = (run for _, run in events.groupby(events.TIME // 3000))
        return alerts(runs, tmp_path / name, "TIME", windows=[300, 3600], **keys)

    assert replay("crab", on_region="theta_deg**2 < 0.03", off_region=off, alpha="1/5")
    assert replay("one", on_region="theta_deg**2 < 0.03", off_region=off[2])
    assert not replay("off", on_region=off[0], off_region=off[2])
