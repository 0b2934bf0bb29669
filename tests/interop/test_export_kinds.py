"""Every kind of predictor is either exported and checked, or refused by name.

A new kind fails here until it has an example in `examples.py`, and for each format either is in
one of that file's `EXPORTED` families or is listed in `REFUSED` below.
"""

import re
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from interop import examples
from interop.weight_files import max_difference
from sklearn.dummy import DummyRegressor

import mvakit
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.predictors.base import KINDS
from mvakit.predictors.compose import chain
from mvakit.predictors.tmva import Complete
from mvakit.predictors.transforms import Columns

NEVER_EXPORTED = {"distances", "foreign", "grid", "kernel_sum", "neighbours", "tmva_likelihood"}
NEVER_EXPORTED |= {"generator", "marginal", "normal_mixture", "spline_flow", "states"}
REFUSED = {
    ".hpp": NEVER_EXPORTED | {"onnx", "imported_onnx"},
    ".onnx": NEVER_EXPORTED | {"tmva_cumulative"},
}
# TMVA XML holds boosted trees alone, and refuses every other kind.
HELD_BY_XML = {"chain", "columns", "forest", "link", "tmva_complete"}


@pytest.fixture(scope="module")
def all_kinds():
    """A kind registers itself on import, so import each module that might declare one."""
    source = Path(mvakit.__file__).parent
    for path in source.rglob("*.py"):
        if re.search(r"^class \w+\([^:]*\bkind=", path.read_text(), re.MULTILINE):
            import_module(".".join(path.relative_to(source.parent).with_suffix("").parts))
    return {kind for kind, cls in KINDS.items() if cls.__module__.startswith("mvakit.")}


@pytest.fixture(scope="module")
def example_of(all_kinds):
    families = [
        *examples.EXPORTED[".hpp"],
        examples.onnx_graphs,
        examples.imported_graphs,
        examples.never_exported,
    ]
    foreign = KINDS["foreign"](DummyRegressor(), examples.WIDTH)
    stored = (Path(__file__).parents[1] / "model/fixtures/generators").glob("*.mva")
    drawing = {
        part.kind: part for path in stored for part in mvakit.load(path).predictors[0].parts()
    }
    return drawing | by_kind(families) | {"foreign": foreign}


def by_kind(families):
    predictors = [examples.side_by_side(family).predictors[0] for family in families]
    return {part.kind: part for predictor in predictors for part in predictor.parts()}


def assert_refused_by_name(predictor, path):
    inputs = Inputs(tuple(f"x{j}" for j in range(predictor.n_inputs)))
    with pytest.raises(mvakit.Error, match=f"of the kinds? '{predictor.kind}'"):
        mvakit.export(Model(inputs, (predictor,), "value"), path)
    assert not path.exists()


@pytest.mark.parametrize("ending", REFUSED)
def test_every_kind_is_either_checked_or_listed_as_refused(all_kinds, ending):
    assert set(by_kind(examples.EXPORTED[ending])) == all_kinds - REFUSED[ending]


@pytest.mark.parametrize(
    ("ending", "kind"), [(ending, kind) for ending in REFUSED for kind in sorted(REFUSED[ending])]
)
def test_a_listed_kind_is_refused_by_name(example_of, tmp_path, ending, kind):
    assert_refused_by_name(example_of[kind], tmp_path / f"model{ending}")


def test_xml_refuses_by_name_every_kind_that_it_does_not_hold(all_kinds, example_of, tmp_path):
    for kind in sorted(all_kinds - HELD_BY_XML):
        assert_refused_by_name(example_of[kind], tmp_path / "model.xml")


def test_xml_gives_the_scores_of_the_kinds_that_it_holds(tmp_path):
    rng, width = np.random.default_rng(0), examples.WIDTH
    predictor = Complete(chain(Columns(width, [2, 0, 3, 1]), examples.boosted(rng)), width)
    assert {part.kind for part in predictor.parts()} == HELD_BY_XML
    model, x = examples.model_of(predictor, missing=()), rng.normal(size=(300, width))
    mvakit.export(model, tmp_path / "model.xml")
    found = mvakit.load(tmp_path / "model.xml").score(x)
    assert max_difference(found, 2 * model.score(x) - 1) < 1e-6
