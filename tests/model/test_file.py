import io
import json
import os
import pkgutil
import random
import struct
import tracemalloc
import zipfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mvakit import Error, FisherDiscriminant, limits, predictors
from mvakit.expressions import Dialect, Table
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.model.reading import read_model
from mvakit.model.writing import HEADER
from mvakit.predictors.base import KINDS
from mvakit.predictors.compose import Chain
from mvakit.predictors.linear import Linear

FIXTURES = sorted(Path(__file__).with_name("fixtures").glob("*.mva"))
ROUNDS = int(os.environ.get("MVAKIT_FUZZ_ROUNDS", 600))
SMALL = Model(Inputs(("a", "b")), (Linear([[1.0], [2.0]], [0.5]),), "value")


def unpacked(path):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(members.pop(HEADER)), members


def packed(path, header, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr(HEADER, header if isinstance(header, str) else json.dumps(header))
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.fixture
def path(tmp_path):
    SMALL.save(tmp_path / "small.mva")
    return tmp_path / "small.mva"


def assert_refused(path, words):
    tracemalloc.start()
    try:
        with pytest.raises(Error, match=f"{path.name}: .*{words}"):
            read_model(path)
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.stem)
@pytest.mark.slow
def test_saved_models_keep_their_scores(fixture, tmp_path):
    expected = json.loads(fixture.with_suffix(".json").read_text())
    model = read_model(fixture)
    scores = model.score(expected["events"])
    assert_allclose(scores, expected["scores"], 1e-5, 1e-6)
    hashed = model.score(expected["events"], event_id=False)
    assert_allclose(hashed, expected["scores_without_id"], 1e-5, 1e-6)
    model.save(tmp_path / "again.mva")
    again = read_model(tmp_path / "again.mva")
    assert again.score(expected["events"]).tobytes() == scores.tobytes()
    again.save(tmp_path / "third.mva")
    assert (tmp_path / "third.mva").read_bytes() == (tmp_path / "again.mva").read_bytes()


def test_older_files_get_the_dialect_that_they_were_trained_with(tmp_path):
    assert [read_model(path).inputs.dialect for path in FIXTURES[:3]] == list(Dialect)[1:]
    header, members = unpacked(FIXTURES[0])
    header["inputs"]["root_guards"] = True
    assert read_model(packed(tmp_path / "m.mva", header, members)).inputs.dialect == Dialect.TMVA


def test_a_saved_model_holds_none_of_its_training_events(tmp_path):
    x = np.random.default_rng(0).normal(size=(50, 3)).astype("f4")
    FisherDiscriminant().fit(x, x[:, 0] > 0).to_model().save(tmp_path / "m.mva")
    content = b"".join(unpacked(tmp_path / "m.mva")[1].values())
    assert content and not any(event.tobytes() in content for event in x)


def test_the_fixtures_hold_every_kind_of_part():
    for module in pkgutil.iter_modules(predictors.__path__):
        import_module(f"mvakit.predictors.{module.name}")
    stored = {name for name, kind in KINDS.items() if kind.__module__.startswith("mvakit.pre")}
    generators = FIXTURES[0].parent.glob("generators/*.mva")
    tops = [top for fixture in [*FIXTURES, *generators] for top in read_model(fixture).predictors]
    assert stored - {part.kind for top in tops for part in top.parts()} == set()


def test_a_truncated_file_is_refused_at_any_length(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        assert_refused(path, "not a whole mvakit model")


def test_a_flipped_bit_is_refused_or_harmless(path):
    whole = path.read_bytes()
    for place in range(0, len(whole), 3):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << place % 8
        path.write_bytes(damaged)
        with suppress(Error):
            assert read_model(path).score({"a": [1], "b": [10]}).tolist() == [21.5]


def test_what_cannot_be_opened_is_named(tmp_path):
    assert_refused(tmp_path / "absent.mva", "No such file")
    assert_refused(tmp_path, "Is a directory")


@pytest.mark.parametrize(
    ("keys", "value", "words"),
    [
        (["format"], 4, "Upgrade"),
        (["inputs", "dialect"], "welsh", "'dialect'"),
        (["predictors", 0, "kind"], "transformer", "newer mvakit"),
        (["predictors", 0, "fields", "bias"], {"array": "0.npy"}, "used twice"),
        (["predictors", 0, "fields", "bias"], {"array": "../1.npy"}, "absent"),
        (["predictors"], [], "do not fit"),
        (["inputs", "features"], "ab", "'features'"),
        (["inputs", "features"], ["a", 1], "'features'"),
        (["inputs", "missing"], [10**400], "no number"),
        (["inputs", "shapes"], {"a": [-1, -1]}, "impossible shape"),
        (["inputs", "shapes"], {"a": [10**6, 10**6]}, "past the limit"),
        (["score_kind"], "luck", "'score_kind'"),
        (["fold_rule", "seed"], -1, "does not fit"),
        (["fold_rule", "columns"], [2], "does not fit"),
        (["provenance"], [], "'provenance'"),
        (["provenance"], json.loads('{"a":' * 200 + "1" + "}" * 200), "levels of nested"),
    ],
)
def test_a_wrong_description_is_refused(path, keys, value, words):
    header, members = unpacked(path)
    place = header
    for key in keys[:-1]:
        place = place[key]
    place[keys[-1]] = value
    assert_refused(packed(path, header, members), words)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (npy(np.array([[{}], [{}]])), "not a plain array"),  # a pickle
        (npy(np.ones((2, 1), np.int8)), "wrong type"),
        (npy(np.ones((2, 1))).replace(b"(2, 1), }" + b" " * 9, b"(2000000000, 1), }"), "size"),
        (npy(np.ones((2, 1))).replace(b"False", b"True "), "not a plain array"),
        (npy(np.ones((2, 1))) + b"more", "size"),
    ],
    ids=["objects", "narrow", "claims more", "by column", "holds more"],
)
def test_a_wrong_array_is_refused(path, content, words):
    header, members = unpacked(path)
    assert_refused(packed(path, header, members | {"0.npy": content}), words)


def test_empty_arrays_cannot_stand_for_a_vast_width(path):
    header, _ = unpacked(path)
    fields = {"centre": {"array": "0.npy"}, "matrix": {"array": "1.npy"}}
    header["predictors"] = [{"kind": "project", "fields": fields}]
    members = {"0.npy": npy(np.empty(0)), "1.npy": npy(np.empty((0, 10**9)))}
    assert_refused(packed(path, header, members), "an input and an output")


def declare_size(path, member, size):
    """Change what the zip's directory says of a member's unpacked size."""
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(member.encode()) - 22, size)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    ("member", "limit"), [(HEADER, limits.MODEL_HEADER_BYTES), ("0.npy", limits.MODEL_BYTES)]
)
def test_sizes_past_the_limits_are_refused_before_unpacking(path, member, limit):
    packed(path, *unpacked(path))
    assert_refused(declare_size(path, member, limit.most + 1), limit.of)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
@pytest.mark.slow
def test_a_bomb_that_understates_its_size_is_not_unpacked(path, method):
    packed(path, " " * 60_000_000, {}, method)
    assert_refused(declare_size(path, HEADER, 100), "not a whole")


@pytest.mark.parametrize(
    ("text", "words"),
    [("[" * 100_000, "levels of nested"), ("[" + "{}," * 3_000_000, "parts"), ("[]", "not a")],
    ids=["deep", "wide", "list"],
)
def test_json_bombs_are_refused(path, text, words):
    assert_refused(packed(path, text, {}), words)


def test_a_model_that_could_not_be_read_is_not_written(tmp_path):
    nested = SMALL.predictors[0]
    for _ in range(limits.MODEL_DEPTH.most):
        nested = Chain((nested,))
    with pytest.raises(Error, match="levels of nested"):
        Model(SMALL.inputs, (nested,), "value").save(tmp_path / "deep.mva")
    assert not list(tmp_path.iterdir())


ODD_VALUES = [None, True, -1, 0, 1, 2, 7, 2**31, 10**30, 0.5, np.nan, "", "x9", "(", [], [0], {}]


def places(value):
    """Each container within a description, with each of its keys."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def change_description(header, members, rng):
    container, key = rng.choice(list(places(header)))
    if rng.random() < 0.15:
        del container[key]
    else:
        container[key] = json.loads(json.dumps(rng.choice(ODD_VALUES)))


def change_array(header, members, rng):
    name = rng.choice(list(members))
    array = np.load(io.BytesIO(members[name]))
    if array.size and rng.random() < 0.7:
        odd = [np.nan, np.inf, -np.inf, 1e30] if array.dtype.kind == "f" else [2**31 - 1, -(2**31)]
        with np.errstate(invalid="ignore"):
            value = np.array(rng.choice([*odd, -2, -1, 0, 1, 3, 5])).astype(array.dtype)
        array.flat[rng.randrange(array.size)] = value
    else:
        longer = np.concatenate([array, array])
        forms = [array[1:], array[:0], array[..., :0], array[None], array.ravel(), longer]
        array = rng.choice([*forms, array[::-1], array.T]).copy()
    members[name] = npy(array)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.slow
def test_fuzzed_files_give_scores_or_an_error(tmp_path):
    rng, outcomes = random.Random(0), {"scored": 0, "refused": 0}
    originals = []
    for fixture in FIXTURES:
        events = json.loads(fixture.with_suffix(".json").read_text())["events"]
        events = {name: np.array(column[:20]) for name, column in events.items()}
        model = read_model(fixture)
        for part in model.predictors:
            Model(**vars(model) | {"predictors": (part, part)}).save(tmp_path / "1.mva", force=True)
            originals.append((*unpacked(tmp_path / "1.mva"), events))
    for _ in range(ROUNDS):
        header, members, events = rng.choice(originals)
        header, members = json.loads(json.dumps(header)), dict(members)
        for _ in range(rng.choice([1, 1, 2])):
            rng.choice([change_description, change_array])(header, members, rng)
        try:
            assert len(read_model(packed(tmp_path / "m.mva", header, members)).score(events)) == 20
            outcomes["scored"] += 1
        except Error:
            outcomes["refused"] += 1
    assert min(outcomes.values()) > ROUNDS / 10


def test_format_2_keeps_what_it_added():
    model = read_model(Path(__file__).with_name("fixtures") / "format-2.mva")
    assert model.output_suffixes == ("_low", "_high")
    assert (model.grouping.weight, model.grouping.logarithmic) == ("met", True)
    assert (model.cuts.edges, model.cuts.thresholds) == ((0, 30, 90), (0.5, None))
    assert model.saw_missing.tolist() == [False, False, True]
    assert (model.inputs.columns, model.id_columns) == (["pt", "met"], ["run", "event"])


def test_in_format_1_a_list_of_booleans_stays_a_list_of_indices(path):
    header, members = unpacked(FIXTURES[0])
    header["inputs"]["features"][0] = "Sum$(pt[pt > 1])"
    inputs = read_model(packed(path, header, members) or path).inputs.with_features(
        ("Sum$(pt[pt > 1])",)
    )
    # The indices are 0, 1 and 1. As a mask they would give 2 + 4.
    assert inputs.evaluate(Table.of({"pt": [[1.0, 2.0, 4.0]]})).tolist() == [[1 + 2 + 2]]
