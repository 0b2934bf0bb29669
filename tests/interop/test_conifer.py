"""Against conifer."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from workloads import collisions

import mvakit
from mvakit.interop.exporting import export

EXAMPLE = Path(__file__).parents[2] / "examples" / "fpga_conifer.py"


@pytest.mark.external
@pytest.mark.slow
def test_conifers_fixed_point_emulation_follows_the_onnx_export(tmp_path):
    sample = collisions(5000, 16)
    bdt = mvakit.GradientBoostingClassifier(n_estimators=30, max_depth=4, early_stopping=False)
    export(bdt.fit(sample.x, sample.y).to_model(), tmp_path / "bdt.onnx")
    np.save(tmp_path / "events.npy", collisions(1000, 16, seed=1).x)
    command = [sys.executable, EXAMPLE, "bdt.onnx", "events.npy", "project", "ap_fixed<40,12>"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    print(printed)
    assert float(re.search(r"largest (\S+)", printed)[1]) < 1e-5
