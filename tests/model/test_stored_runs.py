"""What users have stored with a release opens in every later one."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from commands import mvakit
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture(params=["run-format-1"])
def stored(request, here):
    """The run's results and scores, with a copy of it and its events in the working folder."""
    shutil.copytree(FIXTURES / request.param, here, dirs_exist_ok=True)
    return contents()


def contents():
    return json.loads(Path("run/results.json").read_text()), pd.read_parquet("run/scores.parquet")


def test_the_models_of_a_stored_run_give_its_scores(stored):
    results, scores = stored
    assert list(results["methods"]) == ["bdt", "fisher", "blend"]
    for name in results["methods"]:
        assert "log(pt)" in mvakit(f"inspect run/models/{name}.mva")
        mvakit(f"apply run/models/{name}.mva events.csv -o {name}.parquet")
        assert_allclose(pd.read_parquet(f"{name}.parquet").score, scores[name], 1e-6)


def test_a_stored_run_resumes_from_its_analysis_file_and_keeps_its_keys(stored):
    results, scores = stored
    mvakit("train run/analysis.yaml -o run --resume")
    new_results, new_scores = contents()
    assert Path("run/report.html").is_file()
    assert results.keys() <= new_results.keys()
    for name, figures in results["methods"].items():
        assert figures.keys() <= new_results["methods"][name].keys()
    assert set(scores) <= set(new_scores)
    events = ["sample", "entry", "event_id", "label", "weight", "fold", "mass"]
    assert_frame_equal(new_scores[events], scores[events])
