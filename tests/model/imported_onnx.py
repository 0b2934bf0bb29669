"""An imported ONNX model that takes three events at a time. Run this from `tests` to save it:

    python -m model.imported_onnx model/fixtures/imported-onnx.mva

Fixtures that a release has written are never replaced.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from onnx_files import dense, runtime_results

import mvakit


def main(path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(21, 4)).round(2)
    with TemporaryDirectory() as folder:
        network = dense(Path(folder, "net.onnx"), rng, batch=3)
        mvakit.load(network).save(path, force=True)
        scores = runtime_results(network, x.astype("f4"), batch=3)[0].ravel()[:20].tolist()
    events = {f"x{j}": column.tolist() for j, column in enumerate(x[:20].T)}
    expected = {"events": events, "scores": scores, "scores_without_id": scores}
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
