"""Scores for each object of an event, and lists that share their counter."""

import awkward as ak
import h5py
import numpy as np
import pytest
import uproot
from commands import mvakit, refused, save_model

from mvakit.folds import FoldRule
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.predictors.linear import Linear

PT = [[50.0, 20.0], [], [40.0], [10.0, 60.0, 70.0]]
MET = [1.0, 2.0, 3.0, 4.0]
SCORES = [[51, 21], [], [43], [114, 164, 174]]  # pt + met, and 100 more in odd events
TAG = "apply tagger.mva in.root --name Jet_tag"


@pytest.fixture(autouse=True)
def files(here, monkeypatch):
    monkeypatch.setattr("mvakit.events.source.CHUNK_EVENTS", 2)
    jets = ak.zip({"pt": ak.Array(PT), "eta": ak.Array(PT) / 100})
    columns = {"Jet": jets, "Muon": ak.zip({"pt": [[1.0], [2.0], [], []]})}
    columns |= {"met": ak.Array(MET), "event": ak.Array([0, 1, 2, 3])}
    with uproot.recreate("in.root") as file:
        file.mktree("Events", {name: v.type.content for name, v in columns.items()}).extend(columns)
    ak.to_parquet(uproot.open("in.root:Events").arrays(), "in.parquet")
    save_tagger("tagger.mva", "Jet_pt")


def save_tagger(path, feature):
    folds = tuple(Linear([[1], [1]], [100 * k]) for k in range(2))
    inputs = Inputs((feature, "met"), rows="Jet")
    Model(inputs, folds, "value", fold_rule=FoldRule("expression", "event", (0, 1))).save(path)


def counters(path="out.root"):
    with uproot.open(path) as file:
        lists = [branch for branch in file["Events"].branches if branch.count_branch is not None]
        return {branch.name: branch.count_branch.name for branch in lists}


def values(name, path="out.root"):
    with uproot.open(path) as file:
        return ak.to_list(ak.nan_to_num(file["Events"][name].array(), nan=-1))


@pytest.mark.parametrize("inputs", ["in.root", "in.parquet", "in.root in.root"])
@pytest.mark.slow
def test_the_scores_of_objects_share_the_counter_of_their_collection(inputs):
    computed = "--compute 'best=Max(Jet_tag)' --compute Jet_half=Jet_tag/2 --compute twice=2*met"
    mvakit(f"apply tagger.mva {inputs} --name Jet_tag -o out.root --keep '*Jet*' {computed}")
    assert counters() == dict.fromkeys(["Jet_pt", "Jet_eta", "Jet_tag", "Jet_half"], "nJet")
    assert values("Jet_tag")[-4:] == SCORES
    assert values("nJet")[-4:] == [2, 0, 1, 3]
    assert values("best")[-4:] == [51, -1, 43, 174]
    assert values("twice")[-4:] == [2, 4, 6, 8]


def test_other_formats_hold_the_lists_or_refuse_them():
    mvakit(f"{TAG} -o out.parquet")
    assert ak.from_parquet("out.parquet").Jet_tag.to_list() == SCORES
    mvakit(f"{TAG} -o out.h5")
    with h5py.File("out.h5") as file:
        assert [list(row) for row in file["events/Jet_tag"]] == SCORES
    assert "CSV cannot hold" in refused(f"{TAG} -o out.csv")


def test_a_copy_of_a_file_from_awkward_opens_in_awkward():
    mvakit("apply tagger.mva in.parquet --name Jet_tag --compute twice=2*met --copy -o out.parquet")
    original, copy = ak.from_parquet("in.parquet"), ak.from_parquet("out.parquet")
    assert copy[original.fields].to_list() == original.to_list()
    assert copy.Jet_pt.type == original.Jet_pt.type
    assert (copy.Jet_tag.to_list(), copy.twice.to_list()) == (SCORES, [2, 4, 6, 8])


@pytest.mark.parametrize(
    ("selection", "scores", "twice"),
    [
        ("met > 2", [[-1, -1], [], [43], [114, 164, 174]], [-1, -1, 6, 8]),
        ("Jet_pt > 30", [[51, -1], [], [43], [-1, 164, 174]], [2, 4, 6, 8]),
        ("Jet_tag > 50", [[51, -1], [], [-1], [114, 164, 174]], [2, 4, 6, 8]),
    ],
)
def test_a_selection_of_events_or_objects_keeps_the_lengths(selection, scores, twice):
    mvakit(f"{TAG} -o out.root --selection '{selection}' --compute twice=2*met")
    assert (values("Jet_tag"), values("twice")) == (scores, twice)
    assert counters() == {"Jet_tag": "nJet"}


def test_a_selection_of_objects_cannot_pick_events():
    save_model("model.mva", ("met", "nJet"))
    assert "Reduce the list" in refused("apply model.mva in.root -o x.root --selection 'Jet_pt>30'")


@pytest.mark.parametrize("inputs", ["in.root", "in.root in.root"])
@pytest.mark.slow
def test_a_list_that_turns_out_shorter_gets_its_own_counter(inputs):
    save_tagger("hard.mva", "Jet_pt[Jet_pt > 15]")  # only the last event loses a jet
    mvakit(f"apply hard.mva {inputs} -o out.root --keep 'Jet_*' --keep nJet --keep 'Muon_*'")
    assert counters() == {
        "Jet_pt": "nJet",
        "Jet_eta": "nJet",
        "Muon_pt": "nMuon",
        "score": "nscore",
    }
    assert values("score")[-4:] == [[51, 21], [], [43], [164, 174]]
    assert values("Jet_pt")[-4:] == PT


def test_a_list_that_is_kept_alone_by_name_has_its_own_counter():
    save_model("model.mva", ("met", "nJet"))
    mvakit("apply model.mva in.root -o out.root --keep Jet_pt --keep Jet_eta --keep Muon_pt")
    assert counters() == {"Jet_pt": "nJet", "Jet_eta": "nJet", "Muon_pt": "nMuon_pt"}


def test_a_counter_that_was_redefined_counts_no_list():
    mvakit(f"{TAG} -o out.root --define nJet=nJet+1 --keep nJet")
    assert (values("nJet"), values("Jet_tag")) == ([3, 1, 2, 4], SCORES)


def test_a_file_without_events_gives_an_empty_list():
    ak.to_parquet(ak.from_parquet("in.parquet")[:0], "none.parquet")
    mvakit("apply tagger.mva none.parquet -o out.root")
    assert counters() == {"score": "nJet"}
    mvakit("apply tagger.mva none.parquet in.parquet -o both.root")
    assert values("score", "both.root") == SCORES


@pytest.mark.slow
def test_all_of_a_nanoaod_collection_keeps_its_counter(shared, monkeypatch):
    monkeypatch.setattr("mvakit.events.source.CHUNK_EVENTS", 150)
    path = shared / "data/cms/nanoAOD_2015_CMS_Open_Data_ttbar.root"
    mvakit(f"apply tagger.mva {path} -o out.root --define met=MET_pt --keep 'Jet_*' --keep 'LHEP*'")
    original = counters(path)
    assert counters() == {n: c for n, c in original.items() if n[:4] in ("Jet_", "LHEP")} | {
        "score": "nJet"
    }
    events = uproot.open(f"{path}:Events").arrays(["Jet_pt", "MET_pt", "event"])
    expected = events.Jet_pt + events.MET_pt + 100.0 * (events.event % 2)
    assert np.allclose(ak.flatten(values("score")), ak.flatten(expected))
