import os
from glob import glob
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from commands import mvakit, refused, save_events, save_model, snapshot
from numpy.testing import assert_allclose

from mvakit.runtime.progress import ProgressBars

APPLY = "apply model.mva 'in?.parquet'"
EACH = f"{APPLY} -o out --format parquet"


@pytest.fixture(autouse=True)
def events(here):
    save_model()
    return [save_events(f"in{k}.parquet", seed=k) for k in range(3)]


def rewritten(command):
    before = snapshot()
    mvakit(command)
    changed = {name for name, time in snapshot().items() if time != before.get(name)}
    return sorted(os.path.basename(name) for name in changed if name.endswith(".parquet"))


def test_only_absent_outputs_and_changed_inputs_are_redone():
    mvakit(EACH)
    assert "--force" in refused(EACH)
    assert rewritten(f"{EACH} --resume") == []
    os.remove("out/in0.parquet")
    changed = save_events("in2.parquet", seed=9)
    assert rewritten(f"{EACH} --resume") == ["in0.parquet", "in2.parquet"]
    assert_allclose(pd.read_parquet("out/in2.parquet").score, changed.score)
    assert len(rewritten(f"{EACH} --force")) == 3


def test_another_model_or_option_redoes_everything():
    mvakit(EACH)
    save_model()
    assert rewritten(f"{EACH} --resume") == []
    save_model(offset=1)
    assert len(rewritten(f"{EACH} --resume")) == 3
    for option in ["--name bdt", "--keep a", "--define a=b", "--no-event-id"]:
        assert len(rewritten(f"{EACH} --resume {option}")) == 3


def test_an_output_that_somebody_changed_is_not_replaced(here):
    mvakit(EACH)
    (here / "out/in1.parquet").write_text("mine")
    assert "--force" in refused(f"{EACH} --resume")
    assert rewritten(f"{EACH} --resume --force") == ["in1.parquet"]


def test_one_output_goes_on_from_the_input_that_failed(here, events):
    events[2].assign(a="many").to_parquet("in2.parquet")
    assert "in2.parquet" in mvakit(f"{APPLY} -o all.parquet", 2)
    assert not (here / "all.parquet").exists()
    save_events("in2.parquet", seed=2)
    assert "2 of 3 input(s) were done" in mvakit(f"{APPLY} -o all.parquet --resume")
    assert_allclose(pd.read_parquet("all.parquet").score, pd.concat(events).score)
    assert not list(here.glob(".*.partial"))
    assert rewritten(f"{APPLY} -o all.parquet --resume") == []
    save_events("in3.parquet")
    assert rewritten(f"{APPLY} -o all.parquet --resume") == ["all.parquet"]


def test_warnings_about_events_are_repeated_for_finished_files():
    first = mvakit(f"{EACH} --define a=2*a").splitlines()[-1]
    assert "outside the training range" in first
    assert mvakit(f"{EACH} --define a=2*a --resume").splitlines()[-1] == first


@pytest.mark.parametrize("flags", ["", "--force", "--resume"])
def test_an_output_that_another_command_writes_meanwhile_is_not_replaced(
    monkeypatch, events, flags
):
    save_model("other.mva", offset=7)

    def step(self, stage, done, total):
        monkeypatch.setattr(ProgressBars, "step", lambda *arguments: None)
        mvakit("apply other.mva in2.parquet -o out --format parquet")

    monkeypatch.setattr(ProgressBars, "step", step)
    assert "Another command has written out/in2.parquet" in mvakit(f"{EACH} {flags}", 2)
    assert_allclose(pd.read_parquet("out/in2.parquet").score, events[2].score + 7)


def corrupt_a_page(path):
    """The file still opens, so the damage is found only while its events are read."""
    pq.write_table(pq.read_table(path), path, write_page_checksum=True)
    content = bytearray(Path(path).read_bytes())
    content[200:208] = bytes(8)
    Path(path).write_bytes(content)


def test_damage_that_is_found_while_reading_is_skipped(events):
    corrupt_a_page("in1.parquet")
    assert "--skip-damaged" in mvakit(f"{APPLY} -o all.parquet", 2)
    assert "Skipped: in1.parquet" in mvakit(f"{APPLY} -o all.parquet --skip-damaged")
    assert_allclose(pd.read_parquet("all.parquet").score, pd.concat(events[::2]).score)


@pytest.mark.parametrize("flag", ["--force", "--resume"])
@pytest.mark.parametrize("damage", [corrupt_a_page, lambda path: os.truncate(path, 100)])
@pytest.mark.slow
def test_the_earlier_output_of_a_skipped_input_is_set_aside(flag, damage):
    mvakit(EACH)
    earlier = pd.read_parquet("out/in1.parquet")
    damage("in1.parquet")
    save_model(offset=1)
    printed = mvakit(f"{EACH} {flag} --skip-damaged")
    assert "is now out/.in1.parquet.earlier-1" in printed
    assert pd.read_parquet("out/.in1.parquet.earlier-1").equals(earlier)
    assert sorted(glob("out/*")) == ["out/in0.parquet", "out/in2.parquet"]


@pytest.mark.slow
def test_each_model_and_expression_of_a_chain_counts_for_resuming():
    save_model("second.mva")
    chain = f"{EACH} --resume --model second=second.mva"
    mvakit(chain)
    assert rewritten(chain) == []
    save_model("second.mva", offset=1)
    for flags in [
        "",
        "--compute c=a",
        "--compute c=b",
        "--selection a>0",
        "--average-folds",
        "--copy",
    ]:
        assert len(rewritten(f"{chain} {flags}")) == 3
