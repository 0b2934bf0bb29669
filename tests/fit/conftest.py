import numpy as np
import pyhf
import pytest
from threadpoolctl import threadpool_limits

from mvakit.analysis.output import folder


@pytest.fixture
def fit_files(tmp_path, monkeypatch):
    """A folder that gets the checks' files of a run without an output, and so without a report."""
    run_record = folder.run_record

    def saving(settings, task, events, findings, provenance):
        for name, content in findings.files.items():
            (tmp_path / name).write_bytes(content)
        return run_record(settings, task, events, findings, provenance)

    monkeypatch.setattr(folder, "run_record", saving)
    return tmp_path


@pytest.fixture
def quiet_numpy():
    """As `Fit` expects it."""
    with np.errstate(all="ignore"), threadpool_limits(1):
        yield


@pytest.fixture(autouse=True)
def _pyhf_as_it_was():
    """cabinetry changes pyhf's minimiser for everyone."""
    before = pyhf.get_backend()
    yield
    if pyhf.get_backend()[1] is not before[1]:
        pyhf.set_backend(*before)
