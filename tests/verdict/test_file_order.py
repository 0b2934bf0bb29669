"""No result depends on the order in which files are listed."""

import numpy as np
import pandas as pd
import pytest

import mvakit

pytestmark = pytest.mark.slow


def events(n=1600):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"event": np.arange(n), "y": rng.integers(0, 2, n), "z": rng.random(n)})
    table["x"], table["pair"] = rng.normal(table.y), table.event // 2
    table["t"] = np.exp(rng.normal(table.x, 0.3))
    table["on"], table["off"] = rng.random((2, n // 2)).repeat(2, axis=1)
    return table


def numbers(value, place=""):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if "seconds" not in str(key) and key != "provenance":
                yield from numbers(item, f"{place}.{key}")
    elif isinstance(value, int | float):
        yield place, value


FOREST = {"forest": {"n_estimators": 5}}
REGIONS = {"theta2": "on", "theta2_off": ["off"]}


@pytest.mark.parametrize(
    ("sample", "keys"),
    [
        ({"label_from": "y"}, {"methods": FOREST | {"bdt": {"subsample": 0.5, "n_estimators": 5}}}),
        ({"label_from": "y"}, {"methods": FOREST, "event_id": None}),
        ({"label_from": "y"}, {"methods": FOREST, "event_id": "event % 2"}),
        ({}, {"target": "t", "methods": {"linear": {"interval": 0.68}}}),
        (
            {"data": True},
            {"cut": REGIONS, "blind": False, "event_id": "pair", "group": True, "methods": FOREST},
        ),
    ],
)
def test_two_files_may_be_swapped(sample, keys):
    table, keys = events(), {"features": ["x", "z"], "event_id": "event", "folds": 2} | keys
    one, other = (
        dict(numbers(dict(mvakit.train({"samples": [{"files": files, **sample}], **keys}))))
        for files in ([table[:601], table[601:]], [table[601:], table[:601]])
    )
    assert one == pytest.approx(other)
