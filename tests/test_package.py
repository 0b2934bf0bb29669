import ast
import inspect
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import mvakit
from mvakit.methods.table import ESTIMATORS

ROOT = Path(__file__).parents[1]
PUBLIC = """
    Error Model __version__ compare export load open_run stats train watch
    AdaBoostClassifier DecisionTreeClassifier DecisionTreeRegressor HoeffdingTreeClassifier
    GradientBoostingClassifier GradientBoostingRegressor RandomForestClassifier
    RandomForestRegressor XGBoostClassifier XGBoostRegressor
    BinarizedClassifier CNNClassifier CNNRegressor MLPClassifier MLPRegressor
    DeepSetsClassifier DeepSetsRegressor RNNClassifier RNNRegressor TransformerClassifier
    TransformerRegressor Autoencoder PrototypeClassifier
    FisherDiscriminant LinearRegression LogisticRegression Perceptron SupportVectorClassifier
    HistogramRatio KNeighborsClassifier KNeighborsRegressor ProjectedLikelihood RectangularCuts
    GaussianMixture IsolationForest KMeans MahalanobisDistance
    MixtureGenerator NormalisingFlow
    CFSSelector EmbeddedSelector FilterSelector MRMRSelector WrapperSelector
""".split()  # noqa: SIM905


def test_the_public_names_are_these():
    assert dir(mvakit) == sorted(PUBLIC)


def own_docstring(item):
    """Unlike `inspect.getdoc`, this never falls back on a base class's docstring."""
    return inspect.cleandoc(item.__doc__ or "")


def sections(docstring):
    """The text under each heading of a numpydoc docstring."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def described_names(section):
    """The names that start the entries of a section, where `a, b : float` gives two."""
    entries = re.findall(r"^(\w+(?:, \w+)*)(?: :|$)", section, re.MULTILINE)
    return {name for entry in entries for name in entry.split(", ")}


def test_every_public_name_has_a_docstring_of_its_own():
    public = [getattr(mvakit, name) for name in PUBLIC if name != "__version__"]
    public += [getattr(mvakit.stats, name) for name in mvakit.stats.__all__]
    assert [item for item in public if not own_docstring(item)] == []


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_describes_its_parameters_and_attributes_and_has_an_example(name):
    estimator = getattr(mvakit, name)
    found = sections(own_docstring(estimator))
    assert described_names(found.get("Parameters", "")) == set(estimator().get_params(deep=False))
    assert described_names(found.get("Attributes", ""))
    assert re.search(rf">>> .*\b{name}\(", found.get("Examples", ""))


def test_editors_see_each_public_name_as_what_it_is():
    source = ast.parse(Path(mvakit.__file__).read_text())
    (branch,) = (node for node in source.body if isinstance(node, ast.If))
    seen = {}
    exec(compile(ast.Module(branch.body, []), "TYPE_CHECKING", "exec"), {}, seen)
    lazy = set(mvakit.__all__) - {"Error", "__version__"}
    assert lazy >= ESTIMATORS.keys()
    assert seen == {name: getattr(mvakit, name) for name in lazy}
    # Type checkers take only `import name as name` for an export.
    assert all(alias.asname == alias.name for line in branch.body for alias in line.names)


def test_the_constraints_pin_every_requirement_within_its_range():
    pins = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text().split())
    pins = {canonicalize_name(name.removesuffix("-cpu")): pin for name, pin in pins.items()}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for group in [project["dependencies"], *project["optional-dependencies"].values()]:
        for wanted in map(Requirement, group):
            if (name := canonicalize_name(wanted.name.removesuffix("-cpu"))) != "mvakit":
                assert pins[name] in wanted.specifier, wanted
    assert not [pin for pin in pins.values() if "+" in pin]


@pytest.mark.slow
def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    source = shutil.copytree(
        ROOT / "src/mvakit", tmp_path / "src/mvakit", ignore=lambda *_: ["__pycache__"]
    )
    for name in ["pyproject.toml", "README.md"]:
        shutil.copy(ROOT / name, tmp_path)
    files = {f"mvakit/{path.relative_to(source)}" for path in source.rglob("*") if path.is_file()}
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("dist/*-py3-none-any.whl")
    assert files - set(zipfile.ZipFile(wheel).namelist()) == set()
