"""What the readers do, seen through the commands."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import mvakit as run
from commands import refused, save_model
from event_files import read, write

import mvakit
from mvakit.events import open_events, open_writer

FILES = Path(__file__).parent / "root_files"


def events(seed):
    rng = np.random.default_rng(seed)
    label = np.arange(40) % 2
    return {"a": rng.normal(label), "b": rng.normal(size=40), "label": label, "id": np.arange(40)}


@pytest.fixture
def production(here):
    """Two files of 40 events, among three kinds of empty ones."""
    shutil.copy(FILES / "no_branches.root", "part0.root")
    write(here / "part1.root", events(1))
    write(here / "part2.root", {"a": np.zeros(0), "unused": np.zeros(0)})
    write(here / "part3.root", events(3))
    (here / "part4.csv").write_text("a,b,label,id\n")


@pytest.mark.slow
def test_empty_members_of_a_production_add_nothing_to_a_training(production):
    def trained(files):
        samples = [{"files": files, "label_from": "label"}]
        return mvakit.train({"samples": samples, "exclude": ["id"], "methods": ["fisher"]})

    found, expected = trained("part*"), trained("part[13].root")
    assert len(found.scores) == 80
    np.testing.assert_array_equal(found.scores["fisher"], expected.scores["fisher"])


@pytest.mark.parametrize("ending", ["root", "parquet", "h5", "csv"])
@pytest.mark.slow
def test_empty_members_of_a_production_add_nothing_to_the_scores(production, ending):
    save_model("model.mva")
    run(f"apply model.mva 'part*' --keep id --define event=id -o all.{ending}")
    run(f"apply model.mva 'part[13].root' --keep id --define event=id -o full.{ending}")
    assert repr(read(f"all.{ending}")) == repr(read(f"full.{ending}"))
    run(f"apply model.mva 'part*' --keep id --define event=id -o each --format {ending}")
    assert read(f"each/part0.{ending}") == {"id": [], "score": []}


@pytest.mark.slow
def test_inspect_summarises_all_of_a_folder_of_parts(here):
    frame = pd.DataFrame({"x": np.arange(300_000) / 4, "kind": ["g", "p", "p"] * 100_000})
    frame.to_parquet("set", partition_cols=["kind"])
    rows = [line.split() for line in run("inspect set --all").splitlines()]
    assert ["x", "float64", "0", "74999.8"] in rows
    assert ["kind", "2", "p", "(200,000),", "g", "(100,000)"] in rows
    *_, (_, *quantiles, distinct) = (row for row in rows if row[:1] == ["x"])
    expected = frame["x"].quantile([0.01, 0.25, 0.5, 0.75, 0.99])
    np.testing.assert_allclose(np.array(quantiles, float), expected, atol=0.005 * 75_000)
    assert int(distinct.strip("~").replace(",", "")) == pytest.approx(300_000, rel=0.025)


def test_inspect_shows_the_other_branches_beside_a_note_on_an_unfilled_one():
    printed = run(f"inspect {FILES / 'unfilled_branch.root'}")
    assert "5 events" in printed and "filled 0 times" in printed


def two_samples(signal, background, **keys):
    samples = [{"label": "signal", **signal}, {"label": "background", **background}]
    return {"samples": samples, "methods": ["fisher"], "folds": 2, **keys}


@pytest.mark.slow
def test_headers_in_other_cases_train_and_apply_as_clean_ones_do(here):
    def trained(first, second):
        for name, spell, seed in ("s.csv", first, 1), ("b.csv", second, 2):
            frame = pd.DataFrame(events(seed)).assign(w=seed, true_a=seed)
            frame.rename(columns=spell).to_csv(name, index=False)
        samples = ({"files": name, "weight": "w"} for name in ("s.csv", "b.csv"))
        keys = {"event_id": "id + 100 * w", "exclude": ["true_*", "label"]}
        results = mvakit.train(two_samples(*samples, **keys), "run", force=True)
        assert [name.lower() for name in results.models["fisher"].features] == ["a", "b"]
        run("apply run/models/fisher.mva b.csv -o b.parquet --force")
        return results.scores["fisher"].tolist(), read("b.parquet")

    assert trained(str.upper, str.title) == trained(str.upper, str) == trained(str, str)


@pytest.mark.slow
def test_a_target_is_no_default_feature_under_its_other_name():
    truth = {"file": {"energy": np.arange(40.0)}, "name": "truth"}
    sample = {"files": {"a": events(1)["a"]}, "friends": [truth]}
    results = mvakit.train({"samples": [sample], "target": "truth.energy", "methods": ["linear"]})
    assert results.models["linear"].features == ["a"]


@pytest.mark.slow
def test_units_reach_the_plots_and_the_output_and_are_never_mixed(here):
    for name, unit, factor, seed in [
        ("s", "TeV", 1, 1),
        ("b", "TeV", 1, 2),
        ("gev", "GeV", 1e3, 2),
    ]:
        with open_writer(f"{name}.fits", units={"ENERGY": unit}) as writer:
            writer.write({"ENERGY": factor * events(seed)["a"], "ID": np.arange(40) + 100 * seed})
    signal, keys = {"files": "s.fits"}, {"event_id": "ID"}
    expected = mvakit.train(two_samples(signal, {"files": "b.fits"}, **keys), "run")
    run("report run")
    assert mvakit.open_run("run")["plot_style"]["columns"]["ENERGY"]["unit"] == "TeV"

    with pytest.raises(mvakit.Error, match=r"define: \{ENERGY: ENERGY \* 0.001\}"):
        mvakit.train(two_samples(signal, {"files": "gev.fits"}, **keys))
    converted = {"files": "gev.fits", "define": {"ENERGY": "ENERGY * 0.001"}}
    found = mvakit.train(two_samples(signal, converted, **keys))
    np.testing.assert_allclose(found.scores["fisher"], expected.scores["fisher"], atol=1e-5)

    command = "apply run/models/fisher.mva gev.fits -o out.fits"
    assert "--define 'ENERGY=ENERGY * 0.001'" in refused(command)
    run(f"{command} --define 'ENERGY=ENERGY * 0.001'")
    np.testing.assert_allclose(read("out.fits")["score"], expected.scores["fisher"][40:], atol=1e-5)
    run("apply run/models/fisher.mva s.fits b.fits -o both.fits --keep ENERGY")
    assert open_events("both.fits").schema["ENERGY"].unit == "TeV"
