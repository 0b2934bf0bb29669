import csv
import subprocess
import sys

import numpy as np
import pytest
from event_files import noise, read, write

from mvakit import Error
from mvakit.events import FORMATS, open_events, open_writer

every_format = pytest.mark.parametrize("ending", FORMATS)


@every_format
def test_values_come_back_bit_for_bit(tmp_path, ending):
    events = noise(500) | {"id": np.full(500, 2**64 - 1, np.uint64)}
    events["x"][:3] = np.inf, 1e-300, 0.1 + 0.2
    assert read(write(tmp_path / f"a.{ending}", events)) == {
        k: v.tolist() for k, v in events.items()
    }


@every_format
def test_a_column_is_widened_when_later_events_need_it(tmp_path, ending):
    chunks = [{"x": np.empty(0)}, {"x": [1, 2]}, {"x": [None, 3]}, {"x": [0.4]}, {"x": [5]}]
    path = write(tmp_path / f"a.{ending}", *(c | {"n": np.ones(len(c["x"]))} for c in chunks))
    assert read(path, ["x"]) == {"x": [1, 2, None, 3, 0.4, 5]}
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize("ending", ["root", "parquet", "h5"])
@pytest.mark.parametrize("later", [[0.5], ["text"]])
def test_widening_never_rounds_an_id(tmp_path, ending, later):
    with pytest.raises(Error, match="'id'"):
        write(tmp_path / f"a.{ending}", {"id": [2**53 + 1]}, {"id": later})
    assert not list(tmp_path.iterdir())


@every_format
def test_no_events_give_a_file_with_columns(tmp_path, ending):
    assert read(write(tmp_path / f"a.{ending}", noise(0))) == {"i": [], "x": []}


@every_format
def test_an_interruption_leaves_the_earlier_file(tmp_path, ending):
    path = write(tmp_path / f"a.{ending}", {"x": [1]})
    with pytest.raises(Error, match="--force"):
        write(path, {"x": [2]})
    with pytest.raises(KeyboardInterrupt), open_writer(path, force=True) as writer:
        writer.write({"x": [3]})
        raise KeyboardInterrupt
    assert read(path) == {"x": [1]} and list(tmp_path.iterdir()) == [path]


@pytest.mark.slow
def test_a_full_disk_is_one_message_and_leaves_nothing(tmp_path):
    script = """if True:
        import resource, sys, numpy
        from mvakit import Error
        from mvakit.events import FORMATS, open_writer
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        for ending in FORMATS:
            try:
                with open_writer(f"{sys.argv[1]}/a.{ending}") as writer:
                    for _ in range(20):
                        writer.write({"x": numpy.random.default_rng(0).random(2000)})
            except Error as error:
                print(error)
    """
    run = subprocess.run(
        [sys.executable, "-B", "-c", script, tmp_path], capture_output=True, text=True
    )
    assert (run.returncode, run.stderr, run.stdout.count("Cannot write")) == (0, "", len(FORMATS))
    assert not list(tmp_path.iterdir())


def test_csv_text_cannot_become_a_formula(tmp_path):
    texts = ["=1+1", "+1", "-cmd", "@SUM(A1)", "\t=1", " =1", 'a",=1', "plain"]
    path = write(tmp_path / "a.csv", {"=name": texts, "x": np.full(8, -1.5)})
    header, *rows = csv.reader(path.read_text().splitlines())
    assert header == ["'=name", "x"] and {x for _, x in rows} == {"-1.5"}
    assert [text for text, _ in rows] == ["'" + text for text in texts[:6]] + texts[6:]


@pytest.mark.parametrize(
    ("name", "columns", "says"),
    [
        ("a.txt", {"x": [1]}, "must end in"),
        ("a.csv", {"pt": [[1.0], []]}, "CSV cannot hold"),
        ("a.root", {"a/b": [1]}, "cannot be called"),
        ("a.h5", {"a/b": [1]}, "cannot be called"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, name, columns, says):
    with pytest.raises(Error, match=says):
        write(tmp_path / name, columns)


def test_a_lists_counter_does_not_replace_a_column(tmp_path):
    events = {"npt": [7, 8], "pt": [[1.0], []]}
    assert read(write(tmp_path / "a.root", events), events) == events


@pytest.mark.external
def test_root_takes_the_output_as_a_friend_and_its_own_branches_are_read(tmp_path):
    write(tmp_path / "scores.root", {"score": [0.25]}, {"score": [0.75]})
    (tmp_path / "check.C").write_text("""void check() {
        TFile file("main.root", "recreate");
        TTree tree("T", "");
        struct { float a; int b; } pair{1.5, 2};
        float wave[2]{3, 4};
        std::string tag = "s";
        tree.Branch("pair", &pair, "a/F:b/I");
        tree.Branch("wave", wave, "wave[2]/F");
        tree.Branch("tag", &tag);
        TLorentzVector p4(1, 2, 3, 9);
        tree.Branch("p4", &p4, 32000, 0);
        std::pair<float, float> split{5, 6};
        tree.Branch("split", &split);
        tree.Fill(); tree.Fill(); tree.Write();
        tree.AddFriend("Events", "scores.root");
        printf("passed %lld\\n", tree.GetEntries("score > 0.5"));
    }""")
    run = subprocess.run(
        ["root", "-l", "-b", "-q", "check.C"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "passed 1" in run.stdout, run.stderr
    event = {"pair.a": [1.5], "pair.b": [2], "wave": [[3, 4]], "tag": ["s"], "p4.fP.fZ": [3]}
    event |= {"split.second": [6], "second": [6]}
    assert read(open_events(tmp_path / "main.root"), event, stop=1) == event
