"""A file that cannot be used is named as what it is, whichever command gets it."""

import gzip
import json
import pickle
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from commands import refused, save_events, save_model
from event_files import read, write

FRAME = pd.DataFrame({"a": [0.5, 1.5], "b": [1, 2]})
KERAS = json.dumps({"class_name": "Sequential", "config": {"layers": []}})


def archive(*members):
    with zipfile.ZipFile("file", "w") as file:
        for name in members:
            file.writestr(name, KERAS)


def keras_hdf5():
    with h5py.File("file", "w") as file:
        file.attrs["model_config"], file["model_weights/dense/kernel"] = KERAS, np.ones((2, 2))


def tar():
    with tarfile.open("file", "w:gz") as file:
        file.add("in.parquet")


def pytorch(**options):
    pytest.importorskip("torch").save({"weight": 1}, "file.pt", **options)
    Path("file.pt").rename("file")


def lightgbm_dump():
    lightgbm = pytest.importorskip("lightgbm")
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(FRAME, [0, 1]), 1)
    Path("file").write_text(json.dumps(booster.dump_model()))


def text(content):
    return lambda: Path("file").write_text(content)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: archive("metadata.json", "config.json", "model.weights.h5"), "a Keras model"),
        (text(KERAS), "a Keras model"),
        (keras_hdf5, "a Keras model"),
        pytest.param(pytorch, "PyTorch", marks=pytest.mark.slow),
        pytest.param(
            lambda: pytorch(_use_new_zipfile_serialization=False), "PyTorch", marks=pytest.mark.slow
        ),
        (lightgbm_dump, "LightGBM's dump_model"),
        (lambda: FRAME.to_json("file"), "a JSON file"),
        (lambda: FRAME.to_json("file", orient="records", lines=True), "a JSON file"),
        (lambda: FRAME.to_feather("file"), "Feather"),
        (lambda: Path("file").write_bytes(pickle.dumps(FRAME)), "a pickle"),
        (lambda: archive("xl/workbook.xml"), "a spreadsheet"),
        (lambda: archive("events.csv"), "a zip archive"),
        (tar, "a tar archive"),
        (text('<LesHouchesEvents version="3.0">\n<event>\n1 2 3\n'), "Les Houches"),
        (text("<!DOCTYPE html>\n<title>Log in</title>"), "a web page"),
        (text("version https://git-lfs.github.com/spec/v1\nsize 9\n"), "Git LFS"),
    ],
)
def test_it_is_named_as_events_and_as_a_model(here, make, words):
    save_model()
    save_events("in.parquet", 1)
    make()
    for command in (
        "inspect file",
        "apply model.mva file -o o.csv",
        "apply file in.parquet -o o.csv",
    ):
        message = refused(command)
        assert words in message and "damaged" not in message


def test_swapped_arguments_and_packed_files_are_named(here):
    save_model()
    write("in.fits", {"a": np.ones(1)})
    assert "a FITS file" in refused("apply in.fits model.mva -o out.csv")
    assert "a model of mvakit" in refused("apply model.mva model.mva -o out.csv")
    Path("in.root.gz").write_bytes(gzip.compress(write(here / "in.root", FRAME).read_bytes()))
    assert "a ROOT file that has been packed" in refused("inspect in.root.gz")


def test_events_that_only_mention_a_model_are_read(here):
    with h5py.File("in.h5", "w") as file:
        file["model_weights"], file.attrs["keras_version"] = [1.0], "3.3"
    assert read("in.h5") == {"model_weights": [1]}
    Path("in.csv").write_text("tree,RUNH,CDF\n1,2,3\n")
    assert read("in.csv") == {"tree": [1], "RUNH": [2], "CDF": [3]}
