"""No output depends on a blinded event."""

import json
import re

import awkward as ak
import numpy as np
import pandas as pd
import pytest

import mvakit
from mvakit.analysis.cut.settings import CutSettings
from mvakit.analysis.data.blind_region import VisibleRegion
from mvakit.runtime.staging import CHECKPOINTS

WINDOW = "abs(mass - 125) < 5"
TIMES = re.compile(r'"(\w*seconds|time|entry)": [^,}]+')


def events(size, seed, shift=0.0, mass=None):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "x": rng.normal(shift, 1, size),
            "y": rng.normal(shift, 1, size),
            "mass": rng.uniform(100, 160, size) if mass is None else np.full(size, mass),
            "kind": rng.choice(["a", "b"], size),
            "event": seed * 10**6 + np.arange(size),
        }
    )


SIGNAL, BACKGROUND = events(600, 1, 1.0), events(1200, 2)
SIMULATED = [
    {"files": SIGNAL, "label": "signal", "total": 20},
    {"files": BACKGROUND, "label": "background", "total": 600},
]
DATA = events(800, 3)
OUTSIDE = DATA[abs(DATA.mass - 125) >= 5]


def train(samples, output=None, **keys):
    keys = {"features": ["x", "y"], "methods": ["fisher"], "folds": 2, **keys}
    return mvakit.train({"samples": samples, **keys}, output, progress=True)


def with_data(data, **keys):
    return train([*SIMULATED, {"files": data, "data": True}], **keys)


def other_blinded_events(data):
    """More of them, in front of the others, and with values that no reader would accept."""
    peak = events(150, 4, 5.0, mass=125.0).assign(kind="secret")
    peak.loc[::3, "y"] = np.inf
    peak.loc[1::3, "mass"] = np.nan
    return pd.concat([peak, data.assign(x=data.x.where(abs(data.mass - 125) >= 5, 9.0))])


def outputs(results, capsys):
    """All that a run gives, but for times and entry numbers."""
    models = {name: repr((m.inputs, m.ranges)) for name, m in results.models.items()}
    scores = results.scores.drop(columns="entry").to_csv()
    said = re.sub(r"\w+: \d+/\d+\n", "", capsys.readouterr().err)  # a slow step shows its progress
    return TIMES.sub("", json.dumps(dict(results))), models, scores, said


def search(data):
    return [*SIMULATED, {"files": data, "data": True}]


def sidebands(data):
    return [SIMULATED[0], {"files": data, "label": "background"}, {"files": data, "data": True}]


def reweighting(data):
    return [{"files": BACKGROUND, "label": "original"}, {"files": data, "label": "target"}]


ANALYSES = {
    "a search": (search, {"spectators": ["mass"], "plots": {}, "fit": {"variable": "mass"}}),
    "events of two rows": (
        search,
        {"event_id": "int(event / 2)", "group": True, "spectators": ["mass"]},
    ),
    "folds by entry": (search, {"features": ["x > 0", "y > 0"]}),
    "selected features": (
        search,
        {"methods": {"fisher": {"select": {"method": "mrmr", "mismodelled": "penalise"}}}},
    ),
    "sidebands": (sidebands, {"features": ["x", "y", "kind"], "categorical": ["kind"]}),
    "unlabelled data": (
        lambda data: [*SIMULATED, {"files": data, "unlabelled": True}],
        {"methods": {"fisher": {"self_training": True}}},
    ),
    "reweighting": (reweighting, {"task": "reweighting", "spectators": ["mass"]}),
    "anomaly": (lambda data: [{"files": data}], {"task": "anomaly", "methods": ["mahalanobis"]}),
    "clustering": (lambda data: [{"files": data}], {"task": "clustering", "methods": ["kmeans"]}),
    "regression": (
        lambda data: [{"files": BACKGROUND}, {"files": data, "data": True}],
        {"target": "x + y * y", "methods": ["linear"]},
    ),
    "on and off": (search, {"cut": {"on_region": "y > 0", "off_region": "y < 0", "alpha": 1}}),
}


@pytest.mark.parametrize("name", ANALYSES)
@pytest.mark.slow
def test_changing_the_blinded_events_changes_nothing(name, capsys):
    samples, keys = ANALYSES[name]
    first, second = (
        outputs(train(samples(data), blind=WINDOW, **keys), capsys)
        for data in (DATA, other_blinded_events(DATA))
    )
    assert first == second
    assert f"Recorded events stay blind where {WINDOW}." in first[0]


@pytest.mark.slow
def test_no_plot_or_kept_step_depends_on_blinded_events(here):
    def written(data, folder):
        data.to_parquet("data.parquet")
        train(sidebands("data.parquet"), folder, blind=WINDOW, spectators=["mass"])
        plots = {file.name: file.read_bytes() for file in (here / folder).glob("plots/spectrum*")}
        kept = b"".join(file.read_bytes() for file in (here / folder / CHECKPOINTS).iterdir())
        hidden = data.y[abs(data.mass - 125) < 5].to_numpy(np.float32)[-20:]
        assert kept
        assert not any(value.tobytes() in kept for value in hidden)
        return plots

    first = written(DATA, "first")
    assert first
    assert first == written(other_blinded_events(DATA), "second")


def test_without_the_key_no_recorded_event_is_read_and_the_run_says_so(capsys):
    keys = {"spectators": ["mass"], "fit": {"variable": "mass"}}
    results = with_data(DATA, **keys)
    assert any(words.startswith("All recorded events are blind") for words in results.verdict)
    assert results["spectra"]["mass"]["all"]["recorded"] is None
    assert outputs(results, capsys) == outputs(with_data(DATA[:0], **keys), capsys)


def test_an_event_is_blind_where_the_expression_is_missing():
    def with_jets(table):
        counts = np.arange(len(table)) % 3
        jets = ak.unflatten(np.full(counts.sum(), 50.0), counts)
        return ak.Array({**table[["x", "y", "mass"]].to_dict("list"), "Jet_pt": jets})

    samples = [sample | {"files": with_jets(sample["files"])} for sample in search(DATA)]
    results = train(samples, blind=f"Jet_pt[1] > 300 || {WINDOW}")
    assert results["mismodelling"]["recorded"] == (OUTSIDE.index % 3 == 2).sum()
    simulated = [SIGNAL, BACKGROUND] if results["mismodelling"]["with_signal"] else [BACKGROUND]
    shares = [((abs(t.mass - 125) >= 5) & (t.index % 3 == 2)).mean() for t in simulated]
    assert results["mismodelling"]["simulated"] == pytest.approx(
        np.dot([20, 600][-len(shares) :], shares)
    )


def test_an_event_with_a_mark_for_its_mass_is_blind():
    data = DATA.assign(mass=DATA.mass.where(DATA.index % 4 > 0, -999))
    results = with_data(data, blind=WINDOW, missing=[-999])
    assert results["mismodelling"]["recorded"] == (OUTSIDE.index % 4 > 0).sum()


def test_one_blinded_row_hides_its_event_wherever_the_other_rows_lie():
    data = events(800, 3).assign(event=np.arange(800) % 400)
    keys = {"event_id": "event", "group": True, "trust_event_id": True}
    results = with_data([data[:400], data[400:]], blind="mass < 110", **keys)
    assert results["mismodelling"]["recorded"] == (data.groupby("event").mass.min() >= 110).sum()


def test_one_blinded_object_hides_its_event():
    def with_jets(table):
        return ak.Array({"Jet_x": ak.unflatten(table.x.to_numpy(), 2)})

    samples = [sample | {"files": with_jets(sample["files"])} for sample in search(DATA)]
    results = train(samples, blind="Jet_x > 1", rows="Jet", features=["Jet_x"])
    assert (
        results["mismodelling"]["recorded"]
        == 2 * (DATA.groupby(DATA.index // 2).x.max() <= 1).sum()
    )


@pytest.mark.parametrize("blind", [True, WINDOW, False])
def test_a_glob_for_the_simulation_does_not_take_in_the_data(here, blind):
    BACKGROUND.assign(w=0.5).to_parquet("mc_top.parquet")
    DATA.to_parquet("mc_data.parquet")
    (here / "link.parquet").symlink_to("mc_data.parquet")
    background = {"files": "mc_*.parquet", "label": "background", "weight": "w"}
    samples = [SIMULATED[0], background, {"files": "link.parquet", "data": True}]
    assert train(samples, blind=blind)["cut"]["totals"]["background"] == 600


def test_a_background_from_the_data_needs_the_region_and_then_has_the_sidebands():
    with pytest.raises(mvakit.Error, match=re.escape(f"as in blind: {WINDOW}")):
        train(sidebands(DATA))
    assert train(sidebands(DATA), blind=WINDOW)["cut"]["totals"]["background"] == len(OUTSIDE)


def test_a_region_that_would_hide_nothing_is_refused():
    with pytest.raises(mvakit.Error, match="list those files again in a sample with data: true"):
        train(sidebands(DATA)[:2], blind=WINDOW)


def test_simulated_rows_of_a_table_that_also_holds_data_are_not_blinded():
    table = pd.concat([BACKGROUND.assign(real=0), DATA.assign(real=1)])
    background = {"files": table, "label": "background", "selection": "real == 0"}
    samples = [SIMULATED[0], background, {"files": table, "data": True, "selection": "real == 1"}]
    assert train(samples)["cut"]["totals"]["background"] == len(BACKGROUND)


@pytest.mark.parametrize(
    ("blind", "visible"), [(True, DATA.y < 0), (WINDOW, abs(DATA.mass - 125) >= 5)]
)
def test_a_component_keeps_its_region_visible(monkeypatch, blind, visible):
    regions = [VisibleRegion("y < 0", "control")]
    monkeypatch.setattr(CutSettings, "visible_regions", lambda self, sample: regions)
    results = with_data(DATA, blind=blind)
    assert results["mismodelling"]["recorded"] == visible.sum()


@pytest.mark.slow
def test_the_workers_of_a_cluster_read_no_blinded_event(cluster):
    keys = {"features": ["x", "y"], "methods": ["fisher"], "folds": 2, "blind": WINDOW}
    results = mvakit.train({"samples": search(DATA), **keys}, scheduler=cluster)
    assert results["mismodelling"]["recorded"] == len(OUTSIDE)
