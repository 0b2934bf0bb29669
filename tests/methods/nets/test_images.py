"""Convolutional and binarised networks, from Python and through an analysis."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from net_helpers import blobs, by_pytorch, tracks
from scipy.special import expit
from torch import nn

import mvakit
from mvakit import BinarizedClassifier, CNNClassifier, CNNRegressor
from mvakit.methods.nets.convolution import Resample
from mvakit.predictors.binarised import unpack

SMALL = {"width": 4, "hidden_layer_sizes": [16], "max_iter": 5, "learning_rate_init": 0.02}


@pytest.fixture(scope="module")
def cnn():
    return CNNClassifier(**SMALL).fit(*tracks())


def test_a_cnn_tells_horizontal_tracks_from_vertical_ones(cnn):
    assert cnn.score(*tracks(seed=1)) > 0.97


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((21,), {"pooling": "average"}),
        ((3, 9), {"dimensions": 1, "residual_blocks": 2}),
        ((5, 11), {"pooling": "average", "depth": 4}),
        ((2, 6, 5), {}),
        ((6, 6, 3), {"channels_last": True}),
        ((3, 5, 4), {"dimensions": 3}),
        ((2, 9, 12), {"separable": True, "scale": -3}),
        ((10,), {"separable": True, "scale": 1}),
        ((3, 5, 6), {"dimensions": 3, "separable": True, "scale": 2}),
    ],
)
@pytest.mark.slow
def test_a_saved_cnn_scores_as_pytorch_does(shape, options, tmp_path):
    rng = np.random.default_rng(0)
    x = {
        "e": rng.normal(size=60),
        "cells": rng.normal(5, 3, (60, *shape)),
        "t": rng.random((60, 6)),
    }
    x["e"][::7], x["cells"][3, 0] = np.nan, np.nan
    if options.get("dimensions") == 3 or "depth" in options:
        del x["t"]
    network = CNNClassifier(**SMALL | {"max_iter": 2} | options).fit(x, np.arange(60) % 2)
    network.to_model().save(tmp_path / "cnn.mva")
    scores = mvakit.load(tmp_path / "cnn.mva").score(x)
    np.testing.assert_allclose(scores, expit(by_pytorch(network, x)[:, 0]), atol=1e-5, rtol=0)


def multiplications(**options):
    images = np.random.default_rng(0).normal(size=(8, 28, 28))
    return CNNClassifier(max_iter=1, **options).fit(images, np.arange(8) % 2).n_multiplications_


@pytest.mark.slow
def test_separable_layers_and_each_step_of_scale_save_multiplications():
    stages = (28 * 28, 1, 14 * 14, 16), (14 * 14, 16, 7 * 7, 32), (7 * 7, 32, 4 * 4, 64)
    by_hand = sum(9 * (a * i * o + 2 * b * o * o) for a, i, b, o in stages) + 1024 * 64 + 64
    assert multiplications() == by_hand
    assert multiplications(separable=True) < by_hand / 4
    for scale in -4, -2, 2:
        assert np.log2(multiplications(scale=scale) / by_hand) == pytest.approx(scale, abs=0.6)


def test_resampling_takes_the_mean_of_the_area_that_a_pixel_covers():
    image = torch.arange(12.0).reshape(1, 1, 4, 3)
    expected = [[1.5 + 1 / 3, 3.5 - 1 / 3], [7.5 + 1 / 3, 9.5 - 1 / 3]]
    np.testing.assert_allclose(Resample((4, 3), (2, 2))(image)[0, 0], expected, rtol=1e-6)


@pytest.mark.slow
def test_a_small_separable_cnn_learns_and_can_be_explained():
    x, y = tracks(side=9)
    cnn = CNNClassifier(**SMALL, separable=True, scale=-1).fit(x, y)
    assert cnn.score(*tracks(seed=1, side=9)) > 0.95
    for rule in "rescale", "epsilon":
        values, baseline = cnn.relevance(x[:5], rule)
        total = values.sum(axis=(1, 2)) + baseline
        np.testing.assert_allclose(total, cnn.decision_function(x[:5]), atol=1e-3)


def test_channels_may_come_first_or_last():
    images, y = tracks(60)
    first = np.stack([images, 100 + 9 * images**2], axis=1)
    last = np.moveaxis(first, 1, -1)
    a = CNNClassifier(**SMALL | {"max_iter": 1}).fit(first, y).predict_proba(first)
    b = CNNClassifier(**SMALL | {"max_iter": 1}, channels_last=True).fit(last, y)
    np.testing.assert_allclose(b.predict_proba(last), a, atol=1e-3)


def test_a_regression_uses_both_the_image_and_the_scalar():
    def showers(seed):
        images, y = tracks(seed=seed)
        angle = np.random.default_rng(seed + 9).normal(size=len(y))
        return {"camera": images, "angle": 1000 * angle}, 50 + 2 * y + angle

    assert CNNRegressor(**SMALL | {"max_iter": 10}).fit(*showers(0)).score(*showers(1)) > 0.8


class Own(nn.Module):
    def __init__(self, outputs=2):
        super().__init__()
        self.look = nn.Sequential(nn.Conv2d(1, 6, 3), nn.ReLU())
        self.decide = nn.Linear(7, outputs)

    def forward(self, image, scalars):
        return self.decide(torch.cat([self.look(image).amax((2, 3)), scalars], 1))


def with_scalar(size=400, seed=0):
    images, y = tracks(size, seed)
    return {"image": images, "noise": np.arange(size) % 3}, y


@pytest.mark.slow
def test_a_users_own_module_is_copied_trained_and_stored(tmp_path):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        module = Own()
    start = module.decide.weight.clone()
    network = CNNClassifier(module, learning_rate_init=0.03).fit(*with_scalar())
    x, y = with_scalar(seed=1)
    assert network.score(x, y) > 0.95
    assert torch.equal(module.decide.weight, start)
    assert not torch.equal(network.module_.decide.weight, start)
    network.to_model().save(tmp_path / "own.mva")
    model = mvakit.load(tmp_path / "own.mva")
    np.testing.assert_allclose(model.score(x), expit(by_pytorch(network, x)[:, 0]), atol=1e-5)
    stored = next(part for part in model.predictors[0].parts() if part.kind == "onnx")
    assert Path(__file__).name.encode() not in stored.graph.tobytes()


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({}, np.zeros((8, 2, 2, 2, 2)), r"shape \(2, 2, 2, 2\) in each event"),
        ({}, np.zeros((8, 9, 9, 3)), "Set channels_last"),
        ({"depth": 4}, np.zeros((8, 6, 6)), "halved only 3 times"),
        ({}, [np.zeros((3, 3 + k % 2)) for k in range(8)], "same shape in every event"),
        ({}, {"a": np.zeros((8, 3, 3)), "b": np.zeros(7)}, "'a' 8, 'b' 7"),
        ({"module": Own()}, np.zeros((8, 2, 5, 5)), r"shape \(events, 2, 5, 5\)"),
        ({"module": Own(5)}, with_scalar(8)[0], r"returns \(3, 5\)"),
        ({"width": 10**4}, np.zeros((8, 6, 6)), "past the limit"),
    ],
)
def test_a_wrong_shape_is_named_before_training(options, x, message):
    with pytest.raises(mvakit.Error, match=message):
        CNNClassifier(**options).fit(x, np.arange(8) % 2)


def test_images_of_another_shape_are_refused_even_with_as_many_pixels(cnn):
    with pytest.raises(mvakit.Error, match=r"\(1, 49\) in each event.*trained on \(7, 7\)"):
        cnn.predict(np.zeros((3, 1, 49)))
    with pytest.raises(mvakit.Error, match="trained on 'image'"):
        cnn.predict({"camera": np.zeros((3, 7, 7))})


@pytest.fixture(scope="module")
def bnn():
    return BinarizedClassifier([96, 70], max_iter=6).fit(*blobs(1500, 3))


def test_packed_bits_give_pytorchs_outputs_even_where_a_normalisation_is_reversed(bnn):
    x, _ = blobs(300, 3, seed=1)
    x[::5, 1] = np.nan
    other = BinarizedClassifier([96, 70], max_iter=1).fit(x, np.arange(300) % 3)
    with torch.no_grad():
        other._module.norms[0].weight[:30] *= -1
        other._module.norms[1].weight[:3] = 0
    for network in (bnn, other):
        packed = network._module.packed(4, network._columns, network._cuts)
        np.testing.assert_allclose(packed.score(x), by_pytorch(network, x), atol=1e-5)


def test_a_binarised_network_is_accurate_and_its_scores_are_probabilities(bnn):
    x, y = blobs(3000, 3, seed=1)
    assert bnn.score(x, y) > 0.76  # the optimum is 0.80
    assert bnn.predict_proba(x).max(axis=1).mean() == pytest.approx(bnn.score(x, y), abs=0.05)


def test_accuracy_falls_slowly_with_flipped_bits_and_to_chance_at_half(bnn):
    x, y = blobs(1000, 3, seed=1)
    before = unpack(bnn._predictor.steps[0].weights[0]).copy()
    accuracy = bnn.bit_flip_curve(x, y, rates=[0, 0.01, 0.5], n_trials=10)["accuracy"]
    assert accuracy[0] == pytest.approx(bnn.score(x, y))
    assert accuracy[0.01] > accuracy[0] - 0.02
    assert accuracy[0.5] == pytest.approx(1 / 3, abs=0.08)
    np.testing.assert_array_equal(unpack(bnn._predictor.steps[0].weights[0]), before)


@pytest.mark.slow
def test_an_analysis_trains_on_an_image_file_and_applying_it_repeats_the_scores(tmp_path):
    images, y = tracks(600)
    np.savez(tmp_path / "events.npz", camera=images, energy=np.arange(600) % 7.0, label=y)
    methods = {"cnn": SMALL, "bnn": {"hidden_layer_sizes": [64], "max_iter": 30}}
    analysis = {
        "samples": [{"files": tmp_path / "events.npz", "label_from": "label"}],
        "features": ["camera", "energy"],
        "folds": 2,
        "methods": methods,
    }
    run = tmp_path / "run"
    mvakit.train(analysis, run)
    found = json.loads((run / "results.json").read_text())["methods"]
    assert found["cnn"]["auc"] > 0.95
    assert found["bnn"]["auc"] > 0.6
    for name in methods:
        scores = mvakit.load(run / f"models/{name}.mva").score(
            dict(np.load(tmp_path / "events.npz"))
        )
        np.testing.assert_allclose(scores, pd.read_parquet(run / "scores.parquet")[name], atol=1e-7)
    plots = {path.stem for path in (run / "plots").iterdir()}
    drawn = "cnn_heat_maps_1 cnn_relevance cnn_robustness cnn_dropout cnn_boundary bnn_bit_flips"
    assert plots >= set(drawn.split())


@pytest.mark.slow
def test_the_mnist_example_learns_from_a_small_cut(shared, monkeypatch, capsys):
    path = shared / "data/mnist/mnist.npz"
    monkeypatch.setattr("sys.argv", ["mnist.py", str(path), "--events", "600"])
    runpy.run_path(str(Path(__file__).parents[3] / "examples/mnist.py"), run_name="__main__")
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    errors = {line[0]: float(line[3].rstrip("%")) for line in lines if line[1] == "test"}
    assert errors["cnn:"] < 10
    assert errors["bnn:"] < 25


def test_a_binarised_network_learns_a_rare_class_and_keeps_its_share():
    x, y = blobs(1500)
    equal, rare = (
        BinarizedClassifier([64], max_iter=4).fit(x, y, w) for w in (None, 2.0 ** (-10 * y))
    )
    log_ratio = rare.decision_function(x) + 10 * np.log(2)
    assert np.mean((log_ratio > 0) == y) == pytest.approx(equal.score(x, y), abs=0.03)
    assert equal.score(x, y) > 0.8
