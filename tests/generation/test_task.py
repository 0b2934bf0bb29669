"""The task `generation`, from an analysis to `apply`."""

import commands
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import mvakit
from mvakit.predictors.generator import Generator

pytestmark = pytest.mark.slow
KEYS = {
    "task": "generation",
    "given": "log10(energy)",
    "categorical": ["kind"],
    "missing": [-999],
    "event_id": "event",
    "methods": ["mixture"],
    "folds": 2,
}


def showers(size=1500, seed=0):
    rng = np.random.default_rng(seed)
    energy, kind = rng.lognormal(4, 0.7, size), rng.choice(["inner", "outer"], size)
    columns = {
        "event": np.arange(size) + 7000,
        "energy": energy,
        "kind": kind,
        "size (pe)": energy * rng.lognormal(kind == "outer", 0.2),
        "islands": np.where(kind == "inner", -999, rng.poisson(2, size)),
        "width": np.where(rng.random(size) < 0.2, np.nan, rng.gamma(3, 1, size)),
    }
    return pd.DataFrame(columns)


def analyse(events, output=None, **keys):
    return mvakit.train({"samples": [{"files": events}], **KEYS, **keys}, output)


def codes(results):
    return [warning["code"] for warning in results.warnings]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generation")
    showers().to_parquet(folder / "showers.parquet")
    methods = {"flow": {"n_steps": 150, "n_units": 16, "n_layers": 2}, "mixture": {}}
    analyse(str(folder / "showers.parquet"), folder / "run", methods=methods)
    return folder / "run"


def test_a_good_generator_passes_the_checks(run):
    results = mvakit.open_run(run)
    assert codes(results) == []
    for record in results.methods.values():
        assert 0.46 < record["closure_auc"] < 0.56 and abs(record["copied"]) < 0.15
    assert list(results["generation"]["features"]) == ["kind", "`size (pe)`", "islands", "width"]
    assert 1 <= results["generation"]["outside"]["log10(energy)"] <= 12
    assert results.plot("generated_responses").axes


@pytest.mark.parametrize("method", ["flow", "mixture"])
def test_text_and_marks_for_missing_values_come_back(run, method):
    conditions = showers(4000, 1).query("20 < energy < 150")
    drawn = mvakit.load(run / f"models/{method}.mva").sample(conditions)
    assert_frame_equal(drawn[["event", "energy"]], conditions[["event", "energy"]])
    assert ((drawn.kind == "inner") == (drawn.islands == -999)).all()
    assert drawn.islands.dtype.kind == "i"
    assert drawn.width.isna().mean() == pytest.approx(0.2, abs=0.04)
    gains = np.log(drawn["size (pe)"] / drawn.energy).groupby(drawn.kind).median()
    assert gains.to_dict() == pytest.approx({"inner": 0, "outer": 1}, abs=0.05)


def test_an_event_id_gives_the_same_draw_anywhere_and_apply_needs_no_pytorch(run, here):
    conditions, model = showers(300, 1).query("20 < energy < 150"), run / "models/flow.mva"
    drawn = mvakit.load(model).sample(conditions, seed=5)
    conditions[::-2].to_parquet("in.parquet")
    hidden = "import sys\nsys.modules.update(torch=None, zuko=None, sklearn=None)"
    done = commands.separately(f"apply {model} in.parquet -o out.parquet --seed 5", hidden)
    assert done.returncode == 0, done.stderr
    written = pd.read_parquet("out.parquet")[list(drawn)]
    assert_frame_equal(written, drawn[::-2].reset_index(drop=True), check_dtype=False)


def test_files_without_ids_get_different_events_and_unseen_conditions_are_counted(run, here):
    conditions, model = pd.DataFrame({"energy": [50.0] * 99 + [1e6]}), run / "models/mixture.mva"
    for name in "ab":
        conditions.to_csv(f"{name}.csv", index=False)
    printed = commands.mvakit(f"apply {model} a.csv b.csv -o out.parquet")
    assert "1% of the events have an input outside the training range" in printed
    sizes = pd.read_parquet("out.parquet")["size (pe)"]
    assert sizes.nunique() == 200
    assert sizes[:99].tolist() == mvakit.load(model).sample(conditions[:99])["size (pe)"].tolist()
    commands.mvakit(f"apply {model} a.csv -o some.parquet --name new --selection 'energy < 99'")
    assert pd.read_parquet("some.parquet").new_islands.isna().tolist() == [False] * 99 + [True]
    assert "--average-folds" in commands.refused(f"apply {model} a.csv -o x.csv --average-folds")


def test_the_written_analysis_gives_the_same_generator(run, here):
    keys = mvakit.analysis.config.analysis_file.read_keys(run / "analysis.yaml")
    keys["samples"][0]["files"] = [str(run.parent / "showers.parquet")]
    del keys["methods"]["flow"]
    again, conditions = mvakit.train(keys).models["mixture"], {"energy": [40.0, 60.0]}
    stored = mvakit.load(run / "models/mixture.mva")
    assert_frame_equal(again.sample(conditions), stored.sample(conditions))


def test_the_checks_find_a_generator_that_copies(monkeypatch):
    events = showers(800)[["event", "size (pe)", "energy"]]
    table = events.to_numpy()

    def copy(self, x, keys):
        odd = self.marginals[0].values[0] == np.float32(table[1::2, 1].min())
        return table[int(odd) :: 2, 1:][keys % 400] * 1.0001

    monkeypatch.setattr(Generator, "draw", copy)
    results = analyse(events, given=[], categorical=[])
    assert results.methods["mixture"]["copied"] > 0.9 and "copies" in codes(results)


def test_the_checks_find_a_generator_with_a_wrong_tail(monkeypatch):
    draw = Generator.draw

    def widened(self, x, keys):
        return draw(self, x, keys) * [1, 1.5, 1, 1, 1] ** np.where(keys % 2, 3, 0)[:, None]

    monkeypatch.setattr(Generator, "draw", widened)
    assert codes(analyse(showers())) == ["closure", "generated_features", "generated_tails"]


def test_with_a_split_only_the_training_events_stand_behind_the_draws():
    events = showers()[["width"]]
    keys = {"task": "generation", "methods": ["mixture"], "samples": [{"files": events.dropna()}]}
    whole, split = (mvakit.train(keys | own) for own in ({"folds": 2}, {"split": {}}))
    assert whole.models["mixture"].sample(1).generated_from[0] == events.width.count()
    assert split.models["mixture"].sample(1).generated_from[0] == (split.scores.fold < 0).sum()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"methods": ["bdt"]}, "bdt does not do generation"),
        ({"methods": {"flow": {"features": ["kind"]}}}, "neither features nor transform"),
        ({"methods": {"flow": {"tune": 3}}}, "cannot be combined with 'tune'"),
        ({"task": "regression", "target": "energy"}, "cannot be combined with 'given'"),
        ({"samples": [{"files": showers(), "label_from": "kind"}], "categorical": []}, "would mix"),
        ({"samples": [{"files": showers()}, {"files": showers(), "data": True}]}, "would mix"),
    ],
)
def test_what_does_not_suit_a_generator_is_refused(keys, message):
    with pytest.raises(mvakit.Error, match=message):
        analyse(showers(), **keys)
