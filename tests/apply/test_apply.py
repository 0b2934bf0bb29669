import os
import tracemalloc

import awkward as ak
import h5py
import numpy as np
import pandas as pd
import pytest
import uproot
from commands import mvakit, refused, save_events, save_model
from numpy.testing import assert_allclose, assert_array_equal

from mvakit import load
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.predictors.linear import Linear

FORMATS = ["root", "parquet", "h5", "csv"]


@pytest.fixture(autouse=True)
def events(here):
    save_model()
    return save_events("one.parquet")


def read(path):
    """Through each format's own library."""
    if path.endswith(".root"):
        with uproot.open(path) as file:
            assert file.classname_of("Events") == "TTree"
            return pd.DataFrame(file["Events"].arrays(library="np"))
    if path.endswith(".h5"):
        with h5py.File(path) as file:
            return pd.DataFrame({name: column[:] for name, column in file["events"].items()})
    if path.endswith(".csv"):
        return pd.read_csv(path, engine="pyarrow")
    return pd.read_parquet(path)


@pytest.mark.parametrize("ending", FORMATS)
@pytest.mark.slow
def test_all_events_of_all_files_are_scored_in_order(events, ending):
    save_events("none.parquet", 0)
    expected = pd.concat([save_events("two.parquet", 70_000, seed=1), events, events])
    inputs = "two.parquet none.parquet one.parquet one.parquet"
    printed = mvakit(f"apply model.mva {inputs} -o out.{ending} --keep event")
    found = read(f"out.{ending}")
    assert sorted(found) == ["event", "score"]
    assert_array_equal(found.event, expected.event)
    assert_array_equal(found.score, load("model.mva").score(expected))
    assert_allclose(found.score, expected.score, 1e-14)
    assert printed.startswith("Scored 72,000 events") and "training range" not in printed


@pytest.mark.parametrize("ending", FORMATS)
@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.slow
def test_no_events_give_an_empty_table_with_its_columns(ending, copies):
    save_events("none.parquet", 0)
    mvakit(f"apply model.mva {'none.parquet ' * copies} -o out.{ending} --keep event")
    found = read(f"out.{ending}")
    assert (len(found), sorted(found)) == (0, ["event", "score"])
    assert ending == "csv" or found.event.dtype == np.int64


@pytest.mark.slow
def test_a_folder_gets_one_output_for_each_input(events):
    events.to_csv("run.2.csv.gz", index=False)
    mvakit("apply model.mva 'o*.parquet' run.2.csv.gz -o scores --format root --name bdt")
    assert sorted(n for n in os.listdir("scores") if n[0] != ".") == ["one.root", "run.2.root"]
    assert_array_equal(read("scores/one.root").bdt, read("scores/run.2.root").bdt)


def test_each_class_gets_a_column(events):
    three = Linear([[1, 2, 3], [0, 0, 0]], [0, 0, 0])
    Model(Inputs(("a", "b")), (three,), "rank", ("e", "mu", "tau")).save("three.mva")
    mvakit("apply three.mva one.parquet -o out.parquet")
    found = read("out.parquet")
    assert list(found) == ["score_e", "score_mu", "score_tau"]
    assert_array_equal(found.score_mu, 2 * events.a)


def test_definitions_rename_and_vary_the_original_columns(events):
    events.rename(columns={"event": "id"}).to_parquet("renamed.parquet")
    defined = "--define a=b --define 'b = 2*a' --define event=id+1"
    mvakit(f"apply model.mva renamed.parquet -o out.parquet {defined} --keep event")
    found = read("out.parquet")
    assert_array_equal(found.event, events.event + 1)
    assert_allclose(found.score, 100 * (found.event % 2) + events.b + 20 * events.a, 1e-6)


def test_lists_can_be_varied_and_kept():
    save_model("jets.mva", ("Sum$(pt)", "Length$(pt)"))
    jets = ak.Array({"pt": [[], [50.0], [80.0, 30.0]], "event": [0, 0, 0], "kind": list("xyz")})
    ak.to_parquet(jets, "jets.parquet")
    inputs = "jets.mva jets.parquet jets.parquet"
    mvakit(f"apply {inputs} -o out.parquet --define pt=2*pt --keep pt --keep kind")
    assert ak.to_list(ak.from_parquet("out.parquet")[3:]) == [
        {"pt": [], "kind": "x", "score": 0},
        {"pt": [100], "kind": "y", "score": 110},
        {"pt": [160, 60], "kind": "z", "score": 240},
    ]


def test_each_input_has_its_own_friend(events):
    expected = [events, save_events("two.parquet", 10, seed=1)]
    for k, table in enumerate(expected):
        table[["a", "event"]].to_parquet(f"main{k}.parquet")
        table[["b"]].to_parquet(f"extra{k}.parquet")
    mvakit("apply model.mva 'main?.parquet' --friend 'extra?.parquet' -o out.parquet")
    assert_allclose(read("out.parquet").score, pd.concat(expected).score, 1e-14)
    assert "names 1" in refused("apply model.mva 'main?.parquet' --friend extra0.parquet -o x.csv")


def test_text_is_read_as_the_flags_say(here):
    (here / "bare.txt").write_text("0,5;1,0;1\n")
    printed = mvakit("apply model.mva bare.txt --columns a,b,event --layout decimal=, -o out.csv")
    assert read("out.csv").score.tolist() == [110.5]
    assert "semicolon" in printed


def test_events_without_the_id_are_scored_only_on_request(events):
    events[["a", "b"]].to_parquet("new.parquet")
    assert "--no-event-id" in refused("apply model.mva new.parquet -o out.parquet")
    mvakit("apply model.mva new.parquet -o out.parquet --no-event-id")
    assert_array_equal(read("out.parquet").score, load("model.mva").score(events, event_id=False))


def test_inputs_outside_the_training_range_and_invalid_arithmetic_are_reported():
    save_model("root.mva", ("a", "sqrt(b)"))
    odd = {"a": [-1, 2, np.nan, 1, 0], "b": [4, 0, 0, -1, 1], "event": range(5)}
    pd.DataFrame(odd).to_parquet("odd.parquet")
    assert mvakit("apply root.mva odd.parquet odd.parquet -o out.csv").splitlines()[1:] == [
        "40% of the events have an input outside the training range: a (40%), sqrt(b) (20%).",
        "Arithmetic was invalid in sqrt(b) (20%) of the events.",
        "The score of 4 of the events is NaN.",
    ]


def test_a_damaged_file_is_named_and_skipped_only_on_request(here, events):
    (here / "cut.parquet").write_bytes((here / "one.parquet").read_bytes()[:-100])
    command = "apply model.mva one.parquet cut.parquet -o out.parquet"
    assert "cut.parquet is damaged" in refused(command)
    assert "Skipped: cut.parquet" in mvakit(f"{command} --skip-damaged")
    assert len(read("out.parquet")) == len(events)
    assert "Every input" in refused("apply model.mva cut.parquet -o none.csv --skip-damaged")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("absent.mva one.parquet -o out.csv", "absent.mva: Cannot read it"),
        ("cut.mva one.parquet -o out.csv", "cut.mva: This is not a whole mvakit model"),
        ("one.parquet one.parquet -o out.csv", "This is a Parquet file"),
        ("model.mva on.parquet -o out.csv", "no file on.parquet. Did you mean 'one.parquet'"),
        ("model.mva one.parquet narrow.csv -o out.csv", "narrow.csv has no column 'b'"),
        ("model.mva wordy.csv -o out.root", "'many'"),
        ("model.mva one.parquet -o out.txt", "give --format"),
        ("model.mva one.parquet -o out --format xls", "cannot be 'xls'"),
        ("model.mva one.parquet -o out.csv --format root", "Drop one"),
        ("model.mva one.parquet -o narrow.csv", "--force"),
        ("model.mva one.parquet -o narrow.csv --resume", "--force"),
        ("model.mva one.parquet -o narrow.csv/out.csv", "Cannot write narrow.csv/out.csv"),
        ("model.mva one.parquet -o ./one.parquet --force", "one of the inputs"),
        ("model.mva one.parquet -o link.parquet --force", "one of the inputs"),
        ("model.mva one.parquet -o . --format parquet --force", "one of the inputs"),
        ("model.mva narrow.csv --friend one.parquet -o one.parquet --force", "one of the inputs"),
        ("model.mva one.parquet ./one.parquet -o out --format csv", "would both be written"),
        ("model.mva one.parquet -o out.csv --keep evnt", "Did you mean 'event'"),
        ("model.mva one.parquet -o out.csv --keep a --name a", "two columns called 'a'"),
        ("model.mva one.parquet -o out.csv --define A=b", "neither used"),
        ("model.mva one.parquet -o out.csv --define a", "NAME=EXPR"),
        ("model.mva one.parquet -o out.csv --define a=1+", "Cannot read the expression"),
        ("model.mva one.parquet -o out.csv --threads 0", "number of threads"),
        ("model.mva one.parquet -o out.csv --efficiency 0.5", "only to TMVA's Cuts"),
    ],
)
@pytest.mark.slow
def test_a_mistake_gives_one_message_and_no_output(here, arguments, words):
    (here / "cut.mva").write_bytes((here / "model.mva").read_bytes()[:200])
    (here / "narrow.csv").write_text("a,event\n1,2\n")
    (here / "wordy.csv").write_text("a,b,event\n1,2,3\n1,many,4\n")
    (here / "link.parquet").symlink_to("one.parquet")
    assert words in refused(f"apply {arguments}")


@pytest.mark.slow
def test_memory_does_not_grow_with_the_events_or_the_files():
    def peak(inputs):
        tracemalloc.start()
        mvakit(f"apply model.mva {inputs} -o out.parquet --force --threads 1")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    save_events("short.parquet", 200_000)
    save_events("long.parquet", 2_000_000)
    peak("short.parquet")
    assert max(peak("long.parquet"), peak("short.parquet " * 20)) < 1.2 * peak("short.parquet")


@pytest.mark.parametrize(
    ("ending", "name"), [("root", "Z_g _ee_"), ("h5", "Z_g [ee]"), ("parquet", "Z/g [ee]")]
)
def test_a_class_of_any_name_gets_a_column(ending, name):
    scores = Linear([[1, 2, 3]], [0, 0, 0])
    Model(Inputs(("a",)), (scores,), "probability", ("top", "Z/g [ee]", "W")).save("three.mva")
    events = save_events("in.parquet", 5)
    assert f"'score_{name}'" in mvakit(f"apply three.mva in.parquet in.parquet -o out.{ending}")
    assert read(f"out.{ending}")[f"score_{name}"].tolist() == 2 * (2 * events.a).tolist()


def test_a_folder_of_parts_is_one_input_and_is_left_alone(here, events):
    (here / "parts").mkdir()
    for k in range(2):
        events.to_parquet(f"parts/{k}.parquet")
    assert "2,000 events" in mvakit("inspect parts")
    mvakit("apply model.mva parts -o out.parquet")
    assert_allclose(read("out.parquet").score, np.tile(events.score, 2))
    assert "folder that is read" in refused("apply model.mva parts -o parts/0.parquet --force")
    assert "by a glob" in refused("apply model.mva parts -o copy.parquet --copy")
