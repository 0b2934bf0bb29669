"""A model with all that formats 2 and 3 added. Run this to save it:

    python tests/model/format_3.py tests/model/fixtures/format-3.mva

Fixtures that a release has written are never replaced.
"""

import json
import sys
from pathlib import Path

import numpy as np

from mvakit.folds import FoldRule
from mvakit.model.contents import Grouping, StoredCuts
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.model.objects import Collection
from mvakit.model.shifts import Shift
from mvakit.predictors.compose import Beside, chain
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import Link
from mvakit.predictors.objects import Objects
from mvakit.predictors.transforms import Columns


def main(path):
    rng, n = np.random.default_rng(0), 24
    events = {
        "pt": rng.exponential(30, (n, 3)).round(1),
        "met": rng.exponential(30, n).round(1),
        "clean": rng.integers(0, 2, (n, 3)),
        "run": np.arange(n) // 5,
        "event": np.arange(n),
    }
    events["pt"][::7, 1] = -999
    inputs = Inputs(
        ("ht", "jets"),
        missing=(-999.0,),
        shapes={"jets": (2, 1)},
        booleans=("clean",),
        inner_shapes={"grid": (3,)},
        without_marks=("ht",),
        shifts={"ht": Shift(50.0, 0.1)},
        definitions=(
            ("good", "pt > 20 && clean"),
            ("ht", "Any(good) ? Sum(pt[good]) + pt[good][0] : 0"),
        ),
        collections={"jets": Collection(("pt / met",), "pt", None, slots=2, longest=2)},
        titles={"ht": "$H_T$ [GeV]"},
    )
    jets = chain(Columns(3, [1, 2]), Objects(Linear([[1.0]], [0.5]), 2, "sum"))
    lines = (chain(Columns(3, [0]), Linear([[k / 50]], [1.0])) for k in (1, 2))
    predictors = tuple(chain(Beside((jets, line)), Link("sort", 2)) for line in lines)
    model = Model(
        inputs,
        predictors,
        "value",
        fold_rule=FoldRule("expression", "", (0, 1, 2), 7, ("run", "event")),
        suffixes=("_low", "_high"),
        grouping=Grouping("met", True),
        cuts=StoredCuts("met", (0.0, 30.0, 90.0), (0.5, None)),
        saw_missing=np.array([False, False, True]),
    )
    model.save(path, force=True)
    expected = {
        "events": {name: column.tolist() for name, column in events.items()},
        "scores": model.score(events).tolist(),
        "scores_without_id": model.score(events, event_id=False).tolist(),
    }
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
