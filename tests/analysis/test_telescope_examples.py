"""The telescope examples do on the public events what their tutorial says."""

import shlex
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import yaml

import mvakit
from mvakit.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.slow


def copy_example(name, shared, folder):
    shutil.copytree(EXAMPLES / name, folder, dirs_exist_ok=True)
    for file in (shared / "data" / name).iterdir():
        (folder / file.name).symlink_to(file)


def commands(folder):
    lines = (folder / "chain.sh").read_text().replace("\\\n", " ").splitlines()
    return [shlex.split(line)[1:] for line in lines if line.startswith("mvakit ")]


def run_chain(name, shared, folder):
    """The script's commands, without the time for the reports."""
    copy_example(name, shared, folder)
    runs = {}
    for arguments in commands(folder):
        if arguments[0] == "train":
            runs[arguments[-1]] = run = mvakit.train(arguments[1])
            (folder / arguments[-1] / "models").mkdir(parents=True)
            for method, model in run.models.items():
                model.save(folder / arguments[-1] / f"models/{method}.mva")
        else:
            with pytest.raises(SystemExit, match="0"):
                main(arguments)
    return runs


def test_the_fact_chain_finds_the_simulated_source(shared, here):
    runs = run_chain("fact", shared, here)
    assert 0.65 <= runs["energy"].methods["bdt"]["coverage"] <= 0.71
    with h5py.File("dl2/gamma.hdf5") as file:
        events = {name: values[:] for name, values in file["events"].items()}
    found, source = (
        events[f"{n}_x"] + 1j * events[f"{n}_y"] for n in ("direction", "source_position")
    )
    on, off = (np.abs(0.01172 * (found - place)) ** 2 for place in (source, -source))
    passes = events["gammaness_passes"]
    assert passes.mean() == pytest.approx(0.7, abs=0.01)
    assert np.mean(on[passes] < 0.03) > 0.35
    assert np.mean(off[passes] < 0.03) < 0.01
    np.testing.assert_allclose(events["energy"], runs["energy"].scores.bdt, rtol=1e-6)
    assert runs["detection"]["cut"]["significance"] > 4

    # An observed file has nothing of the simulation's.
    with h5py.File("observed.hdf5", "w") as file:
        for name in events:
            if not name.startswith(
                ("corsika", "ceres", "source", "gammaness", "energy", "direction")
            ):
                file[f"events/{name}"] = events[name]
    arguments = next(words for words in commands(here) if words[0] == "apply")
    arguments[2:4] = ["observed.hdf5"]
    with pytest.raises(SystemExit, match="0"):
        main(arguments)
    with h5py.File("dl2/observed.hdf5") as file:
        np.testing.assert_array_equal(file["events/direction_x"], events["direction_x"])


def test_the_crab_examples_find_the_regions_in_a_public_event_list(shared, here):
    pytest.importorskip("astropy")
    copy_example("fact", shared, here)
    known = pd.read_parquet("crab.parquet").query("OBS_ID == 20131103103")
    analysis = yaml.safe_load(Path("crab.yaml").read_text())
    of_flux = yaml.safe_load(Path("flux.yaml").read_text())["define"]
    assert analysis["define"].items() <= of_flux.items()
    analysis["define"] = of_flux | dict(zip("abcde", analysis["cut"]["theta2_off"], strict=True))
    analysis["cut"]["theta2_cut"] = 0.09
    keys = {"spectators": ["theta2", "nearest", *"abcde"], "methods": ["fisher"]}
    found = mvakit.train(analysis | keys).scores
    angles = known.filter(like="theta_deg").to_numpy()
    np.testing.assert_allclose(np.sqrt(found.theta2), angles[:, 0], atol=0.04)
    np.testing.assert_allclose(np.sqrt(found.nearest), angles.min(axis=1), atol=0.04)
    off = np.sqrt(found[list("abcde")].to_numpy())
    np.testing.assert_allclose(np.sort(off), np.sort(angles[:, 1:]), atol=0.04)


def test_the_cta_chain_combines_the_telescopes_and_finds_a_sensitivity(shared, here):
    pytest.importorskip("astropy")
    tables = pytest.importorskip("tables")
    runs = run_chain("cta", shared, here)
    energy = runs["energy"].methods["bdt"]
    # The gain is 20% with an error of about 3%, and the trees differ between kinds of CPU.
    assert energy["log_resolution"] < 0.85 * energy["rows"]["log_resolution"]
    assert energy["coverage"] == pytest.approx(0.68, abs=0.04)
    assert runs["direction"].methods["bdt"]["angle_68"] <= 0.35
    with tables.open_file("gammas.dl2.h5") as file:
        written = np.concatenate([table[:] for table in file.root.dl1.event.telescope.parameters])
    written = written[written["hillas_intensity"] > 0]
    np.testing.assert_allclose(written["energy_event"], runs["energy"].scores.bdt_event, 1e-6)
    record = runs["separation"].methods["bdt"]["sensitivity"]
    assert 0.003 < record["relative"][1] < 0.05
    inside = written[(written["energy_event"] > 0.2) & (written["energy_event"] < 1)]
    passes = inside["gammaness_event"] >= record["threshold"][1] - 1e-7
    np.testing.assert_array_equal(inside["gammaness_passes"], passes)
