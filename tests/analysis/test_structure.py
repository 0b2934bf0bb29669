"""The analysis can be extended in the ways that the page on its architecture describes."""

import ast
import graphlib
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mvakit
from mvakit import analysis
from mvakit.analysis.config.combinations import NAMED_CUTS, NO_METHODS, WORKS_WITH
from mvakit.analysis.config.methods import MethodSettings
from mvakit.analysis.tasks import all_keys, find_tasks
from mvakit.methods.base import Regressor
from mvakit.methods.data import TrainingSet
from mvakit.predictors.base import Predictor
from mvakit.predictors.linear import Linear
from mvakit.report import sections

SOURCE = Path(mvakit.__file__).parent
MANUAL = Path(__file__).parents[2] / "docs/architecture.md"
TASKS = find_tasks()


def task_comparisons(code):
    """The lines that compare with the name of a task, or look something up by one."""
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Compare) and not _tests_for_a_key(node):
            compared = [node.left, *node.comparators]
        elif isinstance(node, ast.MatchValue):
            compared = [node.value]
        elif isinstance(node, ast.Dict) and len(node.keys) > 1:
            compared = list(filter(None, node.keys))
        else:
            continue
        items = [item for part in compared for item in getattr(part, "elts", [part])]
        names = [item for item in items if isinstance(item, ast.Constant) and item.value in TASKS]
        subjects = [ast.unparse(part) for part in compared]
        about_a_task = isinstance(node, ast.MatchValue) or any("task" in s for s in subjects)
        by_attribute = isinstance(node, ast.Compare) and any("task.name" in s for s in subjects)
        if len(names) > 1 or (names and about_a_task) or by_attribute:
            yield node.lineno


def _tests_for_a_key(node):
    return isinstance(node.left, ast.Constant) and isinstance(node.ops[0], ast.In | ast.NotIn)


@pytest.mark.parametrize(
    "code",
    [
        "settings.task == 'anomaly'",
        "results['task'] != 'regression'",
        "kind in ('classification', 'regression')",
        "{'anomaly': 1, 'clustering': 2}[kind]",
        "plan.task.name == other",
        "match kind:\n case 'anomaly': pass",
    ],
)
def test_the_search_finds_a_comparison(code):
    assert list(task_comparisons(code))


def test_nothing_compares_the_name_of_a_task():
    files = SOURCE.rglob("*.py")
    assert [f"{path}:{line}" for path in files for line in task_comparisons(path.read_text())] == []


def test_no_modules_import_each_other_in_a_circle():
    """Imports within functions, and those for type checkers, count too."""
    paths = {
        ".".join(p.relative_to(SOURCE.parent).with_suffix("").parts): p
        for p in SOURCE.rglob("*.py")
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    imports = {
        name: {
            module if (module := f"{node.module}.{alias.name}") in paths else node.module
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        & paths.keys() - {name}
        for name, path in paths.items()
    }
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(paths)


def test_only_keys_that_exist_are_declared():
    keys = {*all_keys(*TASKS.values()).model_fields, *MethodSettings.model_fields}
    keys |= {f"the task {name}" for name in TASKS}
    declared = [*WORKS_WITH.values(), WORKS_WITH, *(task.works_with for task in TASKS.values())]
    assert set().union(*declared) - keys == {"from_data", NAMED_CUTS, NO_METHODS}


def events(n=600):
    label = np.arange(n) % 2
    return {"x": np.random.default_rng(0).normal(label), "label": label}


def train(method, output=None, **keys):
    samples = [{"files": events(), "label_from": "label"}]
    return mvakit.train({"samples": samples, "methods": {"mine": method}, **keys}, output)


@pytest.fixture
def toy_task(monkeypatch):
    """As if its folder were in `analysis/`, and its section in `report/sections/`."""
    for package, folder in (analysis, "tasks"), (sections, "sections"):
        path = [*package.__path__, str(Path(__file__).parent / "toy" / folder)]
        monkeypatch.setattr(package, "__path__", path)


@pytest.mark.slow
def test_a_task_is_one_folder_and_a_section(toy_task, here):
    table = events() | {
        "event": np.arange(600) // 4 * 2 + np.arange(600) % 2,
        "price": np.arange(600.0),
    }
    keys = {
        "samples": [{"files": table, "label_from": "label"}],
        "event_id": "event",
        "group": True,
    }
    results = mvakit.train(keys | {"task": "ranking", "top": 5, "cost": "price"}, "run")
    assert results.methods["fisher"]["features"] == ["x"]
    rows = results.scores.assign(price=table["price"])
    cost = rows.groupby("event_id")[["fisher", "price"]].mean().nlargest(5, "fisher").price.sum()
    assert f"The best 5 cost {cost:g}." in results.report.read_text()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"task": "ranking", "cut": "punzi"}, "The task ranking cannot be combined with 'cut'"),
        ({"task": "ranking", "rows": "Jet"}, "The task ranking cannot be combined with 'rows'"),
        ({"top": 3}, "The task classification cannot be combined with 'top'"),
        ({"rows": "Jet", "parameters": ["m"]}, "'rows' cannot be combined with 'parameters'"),
    ],
)
def test_whatever_is_not_declared_is_refused(toy_task, keys, message):
    with pytest.raises(mvakit.Error, match=message):
        train("fisher", **keys)


def test_the_method_of_the_manual_works():
    (method,) = re.findall(r"```py\n(class MeanRegressor.*?)```", MANUAL.read_text(), re.DOTALL)
    names = {item.__name__: item for item in (Regressor, TrainingSet, Predictor, Linear)}
    exec(method, names := names | {"np": np})
    mean = names["MeanRegressor"]().fit(np.zeros((2, 3)), [1, 5], sample_weight=[3, 1])
    assert_allclose(mean.predict(np.ones((1, 3))), [2])


class Renamed(mvakit.FisherDiscriminant):
    pass


class SwapsTheClasses(mvakit.FisherDiscriminant):
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, 1 - y, sample_weight)


class SwapsTheScores(mvakit.FisherDiscriminant):
    def predict_proba(self, X):
        return super().predict_proba(X)[:, ::-1]


def test_a_subclass_of_an_estimator_gives_a_model_file(here):
    results = train(Renamed(), "run")
    assert_array_equal(results.scores.mine, train("fisher").scores.mine)
    assert_array_equal(mvakit.load("run/models/mine.mva").score(events()), results.scores.mine)
    assert results.methods["mine"]["method"] == "Renamed"


@pytest.mark.parametrize(("subclass", "saved"), [(SwapsTheClasses, True), (SwapsTheScores, False)])
def test_what_a_subclass_overrides_is_used(subclass, saved):
    results = train(subclass())
    assert_allclose(results.scores.mine, 1 - train("fisher").scores.mine, atol=1e-6)
    assert ("mine" in results.models) == saved


def test_a_subclass_for_another_task_is_refused():
    with pytest.raises(mvakit.Error, match="Renamed does not suit the task anomaly"):
        train(Renamed(), task="anomaly")
