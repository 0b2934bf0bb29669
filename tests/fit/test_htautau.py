"""examples/htautau.yaml on open data, against the original analysis and cabinetry."""

import json
import shutil
from pathlib import Path

import pytest
from fit_helpers import assert_cabinetry_agrees

import mvakit
from mvakit.report import page

YIELDS = {
    "ggH": 229.012,
    "VBF": 22.088,
    "ZTT": 4724.855,
    "ZLL": 337.678,
    "W": 837.054,
    "TT": 159.611,
    "QCD": 1337.423,
}


@pytest.mark.slow
def test_the_blind_and_the_unblinded_step(shared, here, monkeypatch):
    for file in (shared / "data/htautau").glob("*.root"):
        (here / file.name).symlink_to(file)
    analysis = Path(shutil.copy(Path(__file__).parents[2] / "examples/htautau.yaml", here))
    monkeypatch.setattr(page, "write_report", lambda *_: None)
    blind = mvakit.train(analysis, "run")
    channels = blind["fit"]["channels"]
    found = {name: sum(sample["yields"]) for name, sample in channels["SR"]["samples"].items()}
    assert found == pytest.approx(YIELDS, abs=1e-3)
    assert [name for name, channel in channels.items() if channel["recorded"]] == ["top_CR", "W_CR"]

    analysis.write_text(analysis.read_text().replace("blind: true", "blind: false"))
    unblinded = mvakit.train(analysis, "run", resume=True)
    assert unblinded.scores.equals(blind.scores)
    fit = unblinded["fit"]
    assert fit["channels"]["SR"]["edges"] == channels["SR"]["edges"]
    assert sum(fit["channels"]["SR"]["recorded"]["yields"]) == 7527
    assert_cabinetry_agrees(json.loads(Path("run/workspace.json").read_text()), fit)
