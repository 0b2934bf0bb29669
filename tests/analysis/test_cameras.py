"""A camera's pixel vector as an image."""

from dataclasses import replace
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
import pytest
from commands import mvakit as run
from commands import refused
from detectors import hexagonal_camera, showers
from numpy.testing import assert_array_equal

import mvakit
from mvakit.analysis.config.events import EventSettings
from mvakit.analysis.data.cameras import camera_at, cameras_of
from mvakit.analysis.training.cameras import as_images, has_distant_neighbours
from mvakit.methods.data import TrainingSet
from mvakit.model.inputs import Inputs
from mvakit.predictors.compose import chain

HEXAGONS = hexagonal_camera(5).to_numpy()
SQUARES = np.mgrid[:16, :16].reshape(2, -1).T.astype(float)
LST = "cta_gammas_diffuse.dl1.h5", "configuration/instrument/telescope/camera/geometry_LSTCam"


def assert_neighbours_touch(places, camera, reach=1.1):
    cells = np.column_stack(np.unravel_index(camera.cells, camera.sides))
    distances = np.linalg.norm(places[:, None] - places, axis=2)
    first, second = np.nonzero(distances < reach * np.sort(distances[0])[1])
    assert len(first) > 3 * len(places) and len(set(camera.cells)) == len(places)
    assert np.abs(cells[first] - cells[second]).max() == 1


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("places", "side"), [(HEXAGONS, 11), (SQUARES, 16), (SQUARES + SQUARES // 4 * 0.35, 16)]
)
def test_neighbours_stay_neighbours_in_any_order_unit_and_orientation(places, side, seed):
    rng = np.random.default_rng(seed)
    turned = (places @ [1, 1j]) * np.exp(1j * np.pi * seed / 12) + rng.normal(0, 0.01, len(places))
    moved = rng.permutation(np.c_[turned.real, turned.imag] * 10.0 ** (seed - 3) + 7)
    camera = camera_at(moved)
    assert camera.sides == (side, side)
    assert_neighbours_touch(moved, camera)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("places", "count"), [(HEXAGONS, 12), (SQUARES, 8), (SQUARES[:128], 4), (HEXAGONS[:-3], 12)]
)
def test_the_symmetries_keep_all_distances(places, count, seed):
    turned = (places @ [1, 1j]) * np.exp(0.5j * seed)
    camera = camera_at(np.c_[turned.real, turned.imag])
    in_cell = np.full(np.prod(camera.sides) + 1, np.nan, complex)
    in_cell[list(camera.cells)] = turned
    assert len(np.unique(camera.symmetries(), axis=0)) == count
    for sources in camera.symmetries():
        before, after = in_cell[:-1][sources >= 0], in_cell[sources[sources >= 0]]
        np.testing.assert_allclose(
            abs(before[:, None] - before), abs(after[:, None] - after), atol=1e-9
        )


def camera_in(pixels, n_pixels):
    define = {"image": {"pixels": pixels}}
    settings = EventSettings(samples=[{"files": "a", "label": "b"}], define=define)
    inputs = Inputs(
        ("log(image)", "other"), shapes=dict.fromkeys(["log(image)", "other"], (n_pixels,))
    )
    (camera,) = cameras_of(settings, inputs, Path()).values()
    return camera


def test_the_camera_of_ctapipe_is_read_from_its_own_file(shared):
    import tables

    with tables.open_file(path := shared / "data/cta" / LST[0]) as file:
        pixels = file.get_node(f"/{LST[1]}").read()
    camera = camera_in(f"{path}:{LST[1]}", 1855)
    assert_neighbours_touch(np.c_[pixels["pix_x"], pixels["pix_y"]], camera)
    assert np.prod(camera.sides) < 1.7 * 1855


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"x": HEXAGONS[:, 0], "z": HEXAGONS[:, 1]}, "needs the columns x and y"),
        ({"x": [0, 0, 1, 1, 1], "y": [0, 1, 0, 1, 1]}, "a place of its own"),
        ({"x": [0, 0, 1, 1], "y": [0, 1, 0, None]}, "needs a number"),
        ({"x": range(20), "y": 0}, "hexagonal or square grid"),
        (dict(zip("xy", np.random.default_rng(0).random((2, 300)), strict=True)), "square grid"),
        ({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "pix_id": [0, 2, 1, 3]}, "order of 'pix_id'"),
    ],
)
def test_a_table_that_is_no_camera_is_refused(here, table, words):
    pd.DataFrame(table).to_csv("pixels.csv", index=False)
    with pytest.raises(mvakit.Error, match=f"define.image.pixels: .*{words}"):
        camera_in("pixels.csv", 4)


def test_the_features_of_one_camera_are_the_channels_of_one_image():
    camera = camera_at(np.array([[0.0, 0], [1, 0], [0, 1], [1, 1], [2, 1]]))
    shapes = {"charge": (5,), "samples": (5, 2)}
    x = np.arange(16, dtype="f4")[None]
    data = TrainingSet(x, [0], [1], features=("charge", "size", "samples"), shapes=shapes)
    steps, images = as_images(dict.fromkeys(shapes, camera), data)
    assert images.shapes == {"charge, samples": (3, 2, 3)}
    channels = [2, 3, 4, 0, 1, np.nan, 10, 12, 14, 6, 8, np.nan, 11, 13, 15, 7, 9, np.nan]
    assert_array_equal(images.x[0], [5, *channels])
    assert_array_equal(chain(*steps).score(x), images.x)


def waveforms(kind, rng, size=1500):
    t = np.arange(120) - rng.normal(20, 8 if kind == "moving" else 0.3, (size, 1))
    decay, height = rng.uniform(3, 30, (size, 1)), rng.lognormal(2, 1, (size, 1))
    pulse = height * (t > 0) * np.exp(-np.abs(t) / decay)
    shapes = {
        "noise": 0 * t,
        "fixed": pulse,
        "moving": pulse,
        "pedestal": pulse + rng.normal(0, 5, (size, 1)),
        "ringing": pulse * np.sin(t),
        "hum": pulse + 5 * np.sin(0.8 * t + rng.uniform(0, 7, (size, 1))),
        "drift": rng.normal(size=t.shape).cumsum(axis=1),
    }
    return shapes[kind] + rng.normal(size=t.shape)


@pytest.mark.parametrize(
    "kind", ["noise", "fixed", "moving", "pedestal", "ringing", "hum", "drift"]
)
def test_a_waveform_is_not_taken_for_a_camera(kind):
    assert not has_distant_neighbours(waveforms(kind, np.random.default_rng(0)))


@pytest.mark.parametrize("order", ["spiral", "rows", "shuffled", "cleaned"])
def test_pixels_are_told_from_a_waveform_in_any_order(order):
    pixels, rng = hexagonal_camera(9), np.random.default_rng(0)
    pixels = {
        "rows": pixels.sort_values(["y", "x"]),
        "shuffled": pixels.sample(frac=1, random_state=0),
    }.get(order, pixels)
    images, _ = showers(pixels, 1000, rng)
    assert has_distant_neighbours(images * (images > 5) if order == "cleaned" else images)


ANALYSIS = """
samples: [{files: events.parquet, label_from: is_round}]
signal: "true"
event_id: event
split: true
"""
CNN = "methods: {cnn: {width: 8, max_iter: 5, residual_blocks: 0, OPTIONS}}\n"
PIXELS = "define: {image: {pixels: pixels.csv}}\n"


@pytest.fixture
def events(here):
    """Round and long spots, on pixels that are listed in no order."""
    rng = np.random.default_rng(0)
    places = rng.permutation(HEXAGONS @ [1, 1j])
    pd.DataFrame({"X": places.real, "Y": places.imag}).to_csv("pixels.csv", index=False, sep=";")
    is_round, turn = rng.random(1500) < 0.5, np.exp(2j * np.pi * rng.random((1500, 1)))
    local = places * turn - rng.uniform(0, 3, (1500, 1)) * np.exp(1j * rng.uniform(0, 7, (1500, 1)))
    stretch = np.where(is_round, 1, 1.5)[:, None]
    image = rng.poisson(
        0.5 + 20 * np.exp(-((local.real / stretch) ** 2 + (local.imag * stretch) ** 2) / 2)
    )
    events = {"image": image.astype("f4"), "is_round": is_round, "event": np.arange(1500)}
    ak.to_parquet(ak.Array(events), "events.parquet")
    return events


def written(*parts, options=""):
    Path("a.yaml").write_text("".join([ANALYSIS, *parts]).replace("OPTIONS", options))
    return "train a.yaml -o run"


@pytest.mark.slow
def test_the_model_learns_shapes_and_carries_the_camera(events):
    run(written(PIXELS, CNN))
    scores = pd.read_parquet("run/scores.parquet").dropna(subset="cnn")
    assert mvakit.stats.roc_auc(events["is_round"][scores.entry], scores.cnn).value > 0.88
    assert "pixels: ../pixels.csv" in Path("run/analysis.yaml").read_text()
    pd.read_csv("pixels.csv", sep=";")[1:].to_csv("pixels.csv", index=False)
    with pytest.raises(mvakit.Error, match=r"90 pixels, but 'image' has the shape \(91,\)"):
        mvakit.train("a.yaml", "run", resume=True)
    Path("pixels.csv").unlink()
    run("apply run/models/cnn.mva events.parquet -o out.parquet")
    found = pd.read_parquet("out.parquet").score[scores.entry]
    np.testing.assert_allclose(found, scores.cnn, atol=1e-6)
    run("export run/models/cnn.mva -o cnn.onnx")


@pytest.mark.slow
@pytest.mark.parametrize("turns_too", [False, True])
def test_turned_images_are_used_only_if_they_help(events, turns_too):
    places = pd.read_csv("pixels.csv", sep=";").to_numpy()
    image, y = events["image"][:300], events["is_round"][:300]
    if turns_too:
        y = image @ places[:, 0] + np.random.default_rng(0).normal(0, 100, 300) > 0
    data = TrainingSet(image, y.astype("i4"), np.ones(300), ("a", "b"), features=("image",))
    _, images = as_images({"image": camera_at(places)}, replace(data, shapes={"image": (91,)}))
    network = mvakit.CNNClassifier(width=8, residual_blocks=0, validation_fraction=0.3)
    assert network._fit_in_analysis(images).n_iter_ == (10 if turns_too else 50)


@pytest.mark.slow
def test_pixels_without_places_are_refused_unless_called_a_waveform(events):
    message = refused(written("features: [image]\n", CNN))
    assert "define: {image: {pixels: camera.csv}}" in message and "{dimensions: 1}" in message
    written("features: [image]\n", CNN, options="dimensions: 1")
    assert mvakit.train("a.yaml")["methods"]["cnn"]["auc"] < 0.8


@pytest.mark.parametrize(
    ("methods", "words"),
    [
        ("methods: [rnn]", "Use cnn"),
        ("methods: {cnn: {dimensions: 1}}", "settle the layout"),
        ("methods: {cnn: {fixed_point: true}}", "fixed_point does not work with pixels"),
    ],
)
def test_what_cannot_use_the_camera_is_refused(events, methods, words):
    assert words in refused(written(PIXELS, methods))
