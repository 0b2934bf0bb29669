"""The records in `mvakit.records` describe what runs really write."""

import json
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints, is_typeddict

import pytest
from toys import analyse, gaussians

from mvakit.records.run import RunRecord

STORED = sorted(Path(__file__).parents[1].glob("**/results.json"))


def mismatches(value, kind, path="results"):
    """The paths at which a JSON value is not of the given type."""
    if kind in (Any, object) or (kind is float and value is None):
        return []
    if isinstance(kind, UnionType):
        return min((mismatches(value, option, path) for option in get_args(kind)), key=len)
    container = dict if is_typeddict(kind) else get_origin(kind) or kind
    if not isinstance(value, int | float if kind is float else container):
        return [path]
    if is_typeddict(kind):
        fields = get_type_hints(kind)
        wrong_keys = (value.keys() - fields.keys()) | (kind.__required_keys__ - value.keys())
        if wrong_keys:
            return [f"{path}.{key}" for key in sorted(wrong_keys)]
        children = [(key, item, fields[key]) for key, item in value.items()]
    elif container in (dict, list):
        items = value.items() if container is dict else enumerate(value)
        children = [(key, item, get_args(kind)[-1]) for key, item in items]
    else:
        children = []
    return [found for key, *child in children for found in mismatches(*child, f"{path}.{key}")]


def test_an_unknown_key_a_missing_key_and_a_wrong_type_are_noticed():
    results = {"methods": {"bdt": {"volume": 1}}, "warnings": [{"code": "x"}], "verdict": [1]}
    assert mismatches(results, RunRecord) == [
        "results.methods.bdt.volume",
        "results.warnings.0.message",
        "results.verdict.0",
    ]


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.parent.name)
def test_stored_runs_fit_the_records(path):
    assert mismatches(json.loads(path.read_text(encoding="utf-8")), RunRecord) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"spectators": ["c"], "cut": {"spectator": "c"}, "studies": {"learning_curve": True}},
        {"task": "regression", "target": "a + b", "methods": {"tree": {}}},
        {"task": "clustering", "methods": {"kmeans": {}}},
    ],
)
def test_new_runs_fit_the_records(keys):
    assert mismatches(dict(analyse(gaussians(), **keys)), RunRecord) == []
