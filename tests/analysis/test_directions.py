"""Directions, positions and periodic angles as targets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

import mvakit
from mvakit.cli import main
from mvakit.model.grouping import event_scores

pytestmark = pytest.mark.slow
ANGLES = {"direction": ["zenith", "azimuth"]}


def vectors(zenith, azimuth):
    sine = np.sin(zenith)
    return np.column_stack([sine * np.cos(azimuth), sine * np.sin(azimuth), np.cos(zenith)])


def degrees_between(a, b):
    return np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=1), np.sum(a * b, axis=1)))


def tracks(n=4000, turn=0.0):
    """A fit whose error falls with the light, that is turned by some degrees, and may fail."""
    rng = np.random.default_rng(0)
    zenith, azimuth = np.arccos(rng.uniform(-1, 1, n)), rng.uniform(0, 2 * np.pi, n)
    light, true = rng.uniform(1, 8, n), vectors(zenith, azimuth)
    fit = true + rng.normal(size=(n, 3)) * 0.12 / light[:, None]
    fit[::20] = rng.normal(size=(len(fit[::20]), 3))
    fit = Rotation.from_euler("x", turn, degrees=True).apply(fit)
    fit /= np.linalg.norm(fit, axis=1, keepdims=True)
    table = pd.DataFrame(np.c_[fit, true], columns=["x", "y", "z", "tx", "ty", "tz"])
    return table.assign(zenith=zenith, azimuth=azimuth, light=light, event=np.arange(n))


def train(table, target, output=None, sample=None, **keys):
    defaults = {"features": ["x", "y", "z", "light"], "methods": ["linear"], "folds": 2}
    samples = [{"files": table, **(sample or {})}]
    return mvakit.train({"samples": samples, "target": target, **defaults, **keys}, output)


def errors_of(results, table, name="linear"):
    scores = results.scores
    found = vectors(scores[f"{name}_zenith"], scores[f"{name}_azimuth"])
    return degrees_between(found, table[["tx", "ty", "tz"]].to_numpy())


@pytest.mark.parametrize(
    "method", [{"linear": {}}, {"mlp": {"hidden_layer_sizes": [32], "max_iter": 40}}]
)
def test_a_direction_is_as_good_at_the_seam_as_elsewhere(method):
    table, (name,) = tracks(), method
    results = train(table, ANGLES, methods=method)
    errors, at_seam = errors_of(results, table, name), np.abs(table.azimuth - np.pi) > 2.9
    plain = degrees_between(table[["x", "y", "z"]].to_numpy(), table[["tx", "ty", "tz"]].to_numpy())
    assert np.median(errors[at_seam]) < 1.25 * np.median(errors) < 2.5 * np.median(plain)
    assert results.methods[name]["angle_median"] == pytest.approx(np.median(errors), rel=1e-3)
    assert results.methods[name]["angle_68"] == pytest.approx(np.quantile(errors, 0.68), rel=1e-3)
    assert results.scores[f"{name}_azimuth"].between(0, 2 * np.pi).all()


def test_a_start_is_corrected_and_the_errors_hold_for_bright_and_faint_events():
    table = tracks(turn=8).assign(w=lambda t: np.where(t.event % 10 == 3, -1, t.light))
    target = {"direction": ["tx", "ty", "tz"], "start": ["x", "y", "z"], "energy": "light"}
    results = train(table, target, sample={"weight": "w"}, features=["light"], edges=[1, 2, 4, 8])
    record = results.methods["linear"]
    assert record["start"]["angle_median"] > 6
    assert record["angle_median"] < 1.9  # without the turn, 1.65
    assert [point["angle_68"] for point in record["angle_profile"]] == pytest.approx(
        [7.2, 3.6, 1.8], rel=0.2
    )
    covered = errors_of(results, table) <= np.degrees(results.scores.linear_error)
    for rows in (table.light < 3, table.light > 6):
        assert np.average(covered[rows], weights=table.w[rows]) == pytest.approx(0.68, abs=0.07)
    assert record["coverage"] == pytest.approx(np.average(covered, weights=table.w))


def test_a_run_is_drawn_repeated_and_exported(here):
    table = tracks(1500).eval("theta = arccos(z)\nphi = arctan2(y, x)")
    table.loc[::50, "phi"] = np.nan
    table.to_parquet("tracks.parquet")
    target = ANGLES | {"start": ["theta", "phi"]}
    run = train(
        "tracks.parquet", target, "run", task="regression", energy="light", event_id="event"
    )
    assert {"angular_resolution", "containment", "coverage"} <= set(run.plots)
    columns = ["linear_zenith", "linear_azimuth", "linear_error"]
    model = mvakit.load("run/models/linear.mva")
    assert_allclose(model.score(table), run.scores[columns])
    assert_allclose(mvakit.train("run/analysis.yaml").scores[columns], run.scores[columns])
    for name in "model.onnx", "model.hpp":
        mvakit.export(model, name)  # which compares its scores with the model's


def images(n_events=700, telescopes=3):
    """The length tells disp to 20%, and the skewness its sign nine times in ten."""
    rng, n = np.random.default_rng(1), n_events * telescopes
    source = rng.normal(size=(n_events, 2)).repeat(telescopes, axis=0)
    axis, disp = rng.uniform(-1.57, 1.57, n), rng.uniform(0.5, 2, n) * rng.choice([-1, 1], n)
    cog = source - disp[:, None] * np.c_[np.cos(axis), np.sin(axis)]
    table = pd.DataFrame(np.c_[source, cog], columns=["sx", "sy", "cog_x", "cog_y"])
    return table.assign(
        psi=rng.normal(axis, 0.04),
        length=np.abs(disp) * rng.normal(1, 0.2, n),
        skewness=rng.normal(np.sign(disp), 0.8),
        event=np.arange(n) // telescopes,
    )


DISP = {"position": ["sx", "sy"], "from": ["cog_x", "cog_y"], "along": "psi"}


def test_disp_is_one_model_and_the_axes_of_an_event_cross_at_the_source(here):
    table = images()
    results = train(table, DISP, features=None, event_id="event", group=True)
    record, scores = results.methods["linear"], results.scores
    assert record["features"] == ["length", "skewness"]
    assert record["rows"]["angle_68"] == pytest.approx(0.26, abs=0.04)
    assert record["angle_68"] < 0.11
    off = np.hypot(scores.linear_event_x - table.sx, scores.linear_event_y - table.sy)
    assert np.quantile(off, 0.68) == pytest.approx(record["angle_68"], rel=0.01)
    assert_allclose(
        scores.linear_x, table.cog_x + scores.linear_disp * np.cos(table.psi), atol=1e-5
    )
    results.models["linear"].save("disp.mva")
    table.drop(columns=["sx", "sy"]).to_parquet("images.parquet")
    with pytest.raises(SystemExit, match="0"):
        main(["apply", "disp.mva", "images.parquet", "--name", "linear", "-o", "out.parquet"])
    columns = ["linear_x", "linear_error", "linear_event_x", "linear_event_y"]
    assert_allclose(pd.read_parquet("out.parquet")[columns], scores[columns])


def test_rows_are_combined_on_the_sphere_and_on_the_circle():
    event, weights = np.array([0, 0, 0, 1]), np.array([1.0, 1, 0, 1])
    rows = np.array([[1, np.pi - 0.1, 0.1], [1, 0.1 - np.pi, 0.1], [2, 0, 0.1], [0.5, 2, 9]])
    combined = event_scores(event, weights, rows, False, "direction")
    assert_allclose(np.abs(combined), [[np.arctan(np.tan(1) * np.cos(0.1)), np.pi], [0.5, 2]])
    assert_allclose(
        np.abs(event_scores(event, weights, rows[:, 1:], False, "angle")), [[np.pi], [2]]
    )


@pytest.mark.parametrize(
    "target", ["azimuth", ["zenith", "azimuth - 3.14159"], "azimuth * 57.2957"]
)
def test_a_periodic_angle_is_not_regressed_across_its_seam(target):
    with pytest.raises(mvakit.Error, match="like a periodic angle") as refusal:
        train(tracks(), target)
    advised = str(refusal.value).partition("{angle: ")[2].partition("}")[0]
    record = train(tracks(), {"angle": advised}).methods["linear"]
    assert record["angle_median"] < 2
    assert record["coverage"] == pytest.approx(0.68, abs=0.04)


def test_a_target_whose_ends_are_far_apart_is_no_angle():
    table = tracks().assign(depth=lambda t: t.azimuth + t.x)
    assert train(table, "azimuth", features=["depth"]).methods["linear"]["rmse"] < 0.7
    assert train(table, "azimuth", target_transform="none").methods["linear"]["rmse"] > 1


def test_on_km3net_the_track_fit_is_improved_everywhere_in_azimuth(shared):
    sample = {"tree": "reco/gandalf"}
    sample["friends"] = [{"tree": "mc_tracks", "by": ["event_id"], "as": "list", "name": "mc"}]
    target = {"direction": [f"mc.dir_{c}[0]" for c in "xyz"], "start": [f"dir_{c}" for c in "xyz"]}
    keys = {"features": None, "event_id": "event_id", "folds": 3}
    results = train(str(shared / "data/neutrinos/km3net_numu.h5"), target, sample=sample, **keys)
    record, scores = results.methods["linear"], results.scores
    assert record["angle_median"] < record["start"]["angle_median"] == pytest.approx(13.2, abs=0.05)
    assert 0.65 <= record["coverage"] <= 0.71
    found, true = (
        vectors(scores[f"{n}_zenith"], scores[f"{n}_azimuth"]) for n in ("linear", "label")
    )
    sectors = pd.Series(degrees_between(found, true)).groupby(scores.label_azimuth.abs() // 0.8)
    assert sectors.median().max() < 14.5


@pytest.mark.parametrize(
    ("target", "keys", "message"),
    [
        ({"direction": ["zenith * 57", "azimuth"]}, {}, "in radians"),
        ({"direction": ["1.5708 - zenith", "azimuth"]}, {}, "minus an altitude"),
        (ANGLES | {"start": ["zenith", "azimuth * 57"]}, {}, "beyond 2π"),
        ({"direction": ["0 * x", "0 * x", "0 * x"]}, {}, "is zero"),
        ({"direction": ["zenith"]}, {}, "direction: .* at least 2"),
        ({"direktion": ["zenith", "azimuth"]}, {}, "Did you mean 'direction'"),
        ({"position": ["x", "y"], "along": "z"}, {}, "go together"),
        ({"position": ["tx", "ty"], "from": ["x", "y"], "along": "z * 90"}, {}, "in radians"),
        (ANGLES, {"methods": ["linear", "bdt", "blend"]}, "cannot be blended"),
        (ANGLES, {"methods": {"linear": {"interval": 0.9}}}, "combined with 'interval'"),
        (ANGLES, {"target_transform": "log"}, "combined with 'target_transform'"),
        ("light", {"task": "direction"}, "needs target: {direction"),
    ],
)
def test_mistakes_are_named(target, keys, message):
    with pytest.raises(mvakit.Error, match=message):
        train(tracks(200), target, **keys)
