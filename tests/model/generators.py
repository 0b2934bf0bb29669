"""A small generator of each kind. Run this to save them, with the events that they draw:

    python tests/model/generators.py tests/model/fixtures/generators

Fixtures that a release has written are never replaced.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import mvakit


def main(folder):
    rng = np.random.default_rng(0)
    mass, jets = rng.choice([100.0, 200.0], 200), rng.integers(0, 3, 200)
    pt = np.where(jets, 20 + rng.exponential(mass / 4), np.nan)
    events = pd.DataFrame({"mass": mass, "jets": jets, "pt": pt, "met": rng.gamma(2, 9, 200)})
    flow = mvakit.NormalisingFlow(given=["mass"], n_units=3, n_layers=1, n_bins=3, n_steps=30)
    for name, method in ("flow", flow), ("mixture", mvakit.MixtureGenerator(given=["mass"])):
        model = method.fit(events).to_model()
        model.save(folder / f"{name}.mva", force=True)
        drawn = model.sample({"mass": np.linspace(100, 200, 12)}, seed=1)
        drawn.to_csv(folder / f"{name}.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
