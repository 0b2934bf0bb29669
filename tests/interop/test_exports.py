import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from interop import examples
from interop.examples import AWKWARD_NAMES, CUTS, WIDTH, boosted, forest, model_of, side_by_side
from interop.weight_files import max_difference, reference
from predictors.forests import edge_events

from mvakit import Error
from mvakit.apply.loading import load
from mvakit.folds import FoldRule
from mvakit.interop.cpp import forests as cpp_forests
from mvakit.interop.cpp import header
from mvakit.interop.cpp.running import compiler, run_header
from mvakit.interop.exporting import export
from mvakit.interop.tmva import writing
from mvakit.predictors.compose import chain
from mvakit.predictors.linear import Constant, Linear
from mvakit.predictors.links import Link
from mvakit.predictors.objects import Objects
from mvakit.predictors.radial import KernelSum
from mvakit.predictors.transforms import Columns
from mvakit.predictors.trees.assemble import TreeArrays, assemble

needs_compiler = pytest.mark.skipif(not compiler(), reason="no C++ compiler")
SLOW_TO_COMPILE = [needs_compiler, pytest.mark.slow]
ENDINGS = [pytest.param(".hpp", marks=SLOW_TO_COMPILE), ".onnx"]
CASES = [
    pytest.param(ending, family, marks=SLOW_TO_COMPILE if ending == ".hpp" else [])
    for ending, families in examples.EXPORTED.items()
    for family in families
]

pytestmark = pytest.mark.slow


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def events(rng, count=600):
    """Edge cases without the largest floats, whose overflow depends on the order of a sum."""
    x = edge_events(rng, np.pad(CUTS, [(0, 0), (0, 1)], constant_values=-999), count)
    return np.where(np.isfinite(x) & (abs(x) > 1e30), np.float32(7), x)


def exported_scores(model, path, x, ids=None, **options):
    if path.suffix == ".onnx":
        pytest.importorskip("onnxruntime")
    assert export(model, path, **options)[-1].startswith("Checked with")
    given_ids = np.zeros(len(x), np.int64) if ids is None else ids
    if path.suffix == ".hpp":
        scores = run_header(path.read_bytes(), "mvakit_model", ids is not None, x, given_ids)
        return scores.reshape(len(x), -1).squeeze()
    import onnx

    from mvakit.interop.onnx.writing import run_graph

    onnx.checker.check_model(path, full_check=True)
    return run_graph(path.read_bytes(), x, given_ids)


@pytest.mark.parametrize(("ending", "family"), CASES)
def test_each_exported_kind_of_predictor_gives_the_models_scores(tmp_path, rng, family, ending):
    model, x = side_by_side(family), events(rng)
    expected = model.score(x)
    if ending == ".onnx":
        with np.errstate(over="ignore"):
            expected = expected.astype(np.float32)
    found = exported_scores(model, tmp_path / f"model{ending}", x)
    assert max_difference(found, expected) < (1e-12 if ending == ".hpp" else 1e-6)


@needs_compiler
def test_forests_as_branches_agree_to_the_bit(tmp_path, rng):
    model, x = side_by_side(examples.forests, seed=1), events(rng)
    found = exported_scores(model, tmp_path / "model.hpp", x, layout="branches")
    np.testing.assert_array_equal(found, model.score(x))


def test_both_layouts_put_the_likelier_branch_first(tmp_path, monkeypatch):
    monkeypatch.setattr(header, "run_header", lambda *given: model.score(given[-2]))
    shape = [0, 1, 1, -1, -1, -1, -1], 0.5, [1, 3, 5, 0, 0, 0, 0], [2, 4, 6, 0, 0, 0, 0]
    tree = assemble([TreeArrays(*shape, np.arange(7), cover=[9, 1, 8, 1, 0, 3, 5])], WIDTH, [0.0])
    place, _ = cpp_forests._node_order(tree)
    assert tree.value[np.argsort(place), 0][3:].tolist() == [5, 6, 3, 4]
    export(model := model_of(tree), tmp_path / "model.hpp", layout="branches")
    assert "\n  if (rarely(x[0] <= 5.00000000e-01f)) {" in (tmp_path / "model.hpp").read_text()


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("source", ["expression", "hash", "entry"])
def test_events_reach_their_own_fold(tmp_path, rng, source, ending):
    folds = (Constant(WIDTH, np.array([k])) for k in range(7))
    model = model_of(*folds, rule=FoldRule(source, "event", (3, 0, 1), 2**64 - 5))
    x = np.vstack([events(rng), rng.integers(2**32, size=(500, WIDTH), dtype="u4").view("f4")])
    ids = None if source == "hash" else rng.integers(-(2**63), 2**63, len(x))
    found = exported_scores(model, tmp_path / f"model{ending}", x, ids)
    np.testing.assert_array_equal(found, model.score(x, event_id=ids))
    assert len(set(found)) == 7


@pytest.mark.parametrize("count", [0, 1])
def test_onnx_takes_batches_that_leave_a_fold_empty(tmp_path, rng, count):
    model, x = model_of(boosted(rng), boosted(rng)), events(rng)[:count]
    ids = np.ones(count, np.int64)
    found = exported_scores(model, tmp_path / "model.onnx", x, ids)
    assert max_difference(found, model.score(x, event_id=ids)) < 1e-6


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        pytest.param("made_bdt_grad_gauss", ".hpp", marks=SLOW_TO_COMPILE),
        pytest.param("made_crossvalidation", ".hpp", marks=SLOW_TO_COMPILE),
        ("made_category", ".onnx"),
        ("made_bdt_grad_subset_transform", ".onnx"),
        ("made_bdt_regression_adaboostr2", ".onnx"),
    ],
)
def test_an_imported_tmva_model_exports_with_the_readers_scores(shared, tmp_path, name, ending):
    model, x, expected, _ = reference(shared, name)
    assert max_difference(exported_scores(model, tmp_path / f"model{ending}", x), expected) < 1e-6


@needs_compiler
def test_headers_share_a_program_without_warnings_and_keep_their_names(tmp_path, rng):
    one = model_of(boosted(rng), boosted(rng), boosted(rng))
    two = side_by_side(lambda rng: [part for family in examples.FAMILIES for part in family(rng)])
    export(one, tmp_path / "one.hpp", namespace="cms::tagger")
    export(two, tmp_path / "two.hpp", layout="branches")
    (tmp_path / "other.cpp").write_text('#include "one.hpp"\n#include "one.hpp"\n')
    (tmp_path / "main.cpp").write_text("""
        #include "one.hpp"
        #include "two.hpp"
        #include <cstdio>
        int main() {
          const float x[] = {1, -999, 3, 4}, y[] = {1, NAN, 3, 4};
          std::printf("%.17g %.17g %.17g %.17g", cms::tagger::score(x, 18446744073709551614u),
                      cms::tagger::score(y, -1), cms::tagger::score_without_id(x),
                      mvakit_model::score(x)[0]);
          for (const char* name : cms::tagger::feature_names) std::printf("|%s", name);
        }""")
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror", "-trigraphs"]
    subprocess.run([*compiler(), *flags, "main.cpp", "other.cpp"], cwd=tmp_path, check=True)
    scores, *names = subprocess.check_output(tmp_path / "a.out").decode().split("|")
    x = [[1, np.nan, 3, 4]]
    expected = [one.score(x, event_id=given)[0] for given in ([2], [2], False)]
    assert max_difference(scores.split(), [*expected, two.score(x)[0, 0]]) < 1e-12
    assert tuple(names) == AWKWARD_NAMES


def test_names_survive_in_onnx_and_xml(tmp_path, rng):
    onnx = pytest.importorskip("onnx")
    for ending in ("onnx", "xml"):
        export(model_of(boosted(rng)), tmp_path / f"model.{ending}")
    stored = {item.key: item.value for item in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert (
        json.loads(stored["features"]) == [*AWKWARD_NAMES] == load(tmp_path / "model.xml").features
    )


def test_log_odds_of_1_read_from_xml_as_2p_minus_1(tmp_path):
    leaf = assemble([TreeArrays([-1], 0, 0, 0, [0.75])], WIDTH, [0.25])
    said = " ".join(export(model_of(chain(leaf, Link("sigmoid"))), tmp_path / "model.xml"))
    score = load(tmp_path / "model.xml").score(np.zeros((1, WIDTH)))
    assert score == pytest.approx(0.462117, abs=1e-6)
    assert "2p − 1" in said
    assert "only the mark -999" in said


@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000),
    marks=st.sampled_from([(), (-999.0,), (0.0,), (1.0, -999.0), (np.inf,)]),
    task=st.sampled_from(["two classes", "a tree a class", "a row a leaf", "regression"]),
)
def test_xml_scores_marks_as_missing_in_each_fold(tmp_path_factory, seed, marks, task):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("xml")
    shape = {"a tree a class": {"n_outputs": 3}, "a row a leaf": {"n_outputs": 3, "width": 3}}
    grow = forest if task == "regression" else boosted
    picked = Columns(WIDTH, [2, 0, 3, 0])
    folds = [chain(picked, grow(rng, n_trees=4, **shape.get(task, {}))) for _ in range(2)]
    model, x = model_of(*folds, missing=marks), edge_events(rng, CUTS, 300)
    x[np.isnan(x)] = marks[-1] if marks else 0
    export(model, folder / "bdt.weights.xml")
    for k in range(2):
        expected = model.score(x, event_id=np.full(len(x), k))
        found = load(folder / f"bdt_fold{k}.weights.xml").score(x)
        assert max_difference(found, 2 * expected - 1 if task == "two classes" else expected) < 1e-6


def test_large_leaves_that_cancel_do_not_fail_the_check_of_float32_xml(tmp_path):
    stumps = [
        TreeArrays([j, -1, -1], 0, [1, 0, 0], [2, 0, 0], [0, 1e6 / 3, 1e6]) for j in range(WIDTH)
    ]
    model = model_of(assemble(stumps, WIDTH, [-2e6]))
    export(model, tmp_path / "model.xml")
    score = load(tmp_path / "model.xml").score([[1, -1, -1, -1]])
    assert score == pytest.approx(0, abs=0.1)


def test_xml_too_large_with_exact_marks_widens_them_or_is_refused(tmp_path, rng, monkeypatch):
    model, x = model_of(boosted(rng, most_leaves=30)), np.nan_to_num(events(rng), nan=-999)
    monkeypatch.setattr(writing, "_EXACT_MAX_NODES", 0)
    monkeypatch.setattr(writing, "_EXACT_MAX_GROWTH", 0)
    assert "past -999 and the training range" in " ".join(export(model, tmp_path / "model.xml"))
    x[x < -999] = -999
    assert max_difference(load(tmp_path / "model.xml").score(x), 2 * model.score(x) - 1) < 1e-6
    monkeypatch.setattr(writing, "NODES", writing.NODES._replace(most=10))
    with pytest.raises(Error, match="passes the limit"):
        export(model, tmp_path / "large.xml")


@needs_compiler
def test_a_cut_that_is_one_step_off_fails_and_leaves_no_file(tmp_path, rng, monkeypatch):
    keys = cpp_forests._keys
    monkeypatch.setattr(cpp_forests, "_keys", lambda cuts: keys(cuts) - 1)
    stump = TreeArrays([2, -1, -1], 0.3, [1, 0, 0], [2, 0, 0], [0, 1, 2])
    with pytest.raises(Error, match="differs from the model"):
        export(model_of(assemble([stump], WIDTH, [0.0])), tmp_path / "model.hpp")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", [None, "no-such-compiler", shutil.which("false")])
def test_without_a_working_compiler_it_says_so(tmp_path, rng, monkeypatch, command):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CXX", command or "")
    assert export(model_of(forest(rng)), tmp_path / "model.hpp")[-1].startswith("Could not check")
    assert (tmp_path / "model.hpp").exists()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("model.txt", {}, "must end in"),
        ("model.hpp", {"namespace": "a{};int b"}, "namespace"),
        ("model.hpp", {"namespace": "my::class"}, "namespace"),
        ("model.hpp", {"layout": "arrays"}, "Did you mean 'array'"),
        ("model.onnx", {"layout": "array"}, "only to a C"),
        ("model.hpp", {}, "kernel_sum"),
        ("model.xml", {}, "kernel_sum"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(tmp_path, name, options, message):
    model = model_of(KernelSum(np.ones((1, WIDTH)), 1.0, np.ones((1, 1)), np.ones(1)))
    with pytest.raises(Error, match=message):
        export(model, tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_xml_refuses_other_methods_and_needs_force_to_replace_a_fold(tmp_path, rng):
    with pytest.raises(Error, match="'linear'"):
        export(model_of(Linear(np.ones((WIDTH, 1)), np.ones(1))), tmp_path / "bdt.xml")
    (kept := tmp_path / "bdt_fold1.xml").write_text("mine")
    with pytest.raises(Error, match="--force"):
        export(model := model_of(boosted(rng), boosted(rng)), tmp_path / "bdt.xml")
    assert (list(tmp_path.iterdir()), kept.read_text()) == ([kept], "mine")
    export(model, tmp_path / "bdt.xml", force=True)
    assert kept.read_text().startswith("<?xml")


@pytest.mark.parametrize("count", [0, 2])
def test_onnx_takes_batches_without_any_object(tmp_path, rng, count):
    model = model_of(Objects(Linear(rng.normal(size=(2, 3)), np.ones(3)), 2, "sum"))
    x = np.full((count, WIDTH), np.nan, np.float32)
    np.testing.assert_array_equal(
        exported_scores(model, tmp_path / "m.onnx", x), np.zeros((count, 3))
    )


def with_named_columns(rng, features, **definitions):
    model = model_of(boosted(rng), features=features, missing=())
    inputs = replace(model.inputs, definitions=tuple(definitions.items()))
    return replace(model, inputs=inputs)


def test_xml_writes_named_columns_out(tmp_path, rng):
    features = ("ht", "1 / ratio", "pt.size()", "Alt$(pt[n - 1], 0)")
    model = with_named_columns(rng, features, pt="pt * 2", ht="Sum$(pt)", ratio="ht / met + 1")
    export(model, tmp_path / "model.xml")
    imported = load(tmp_path / "model.xml")
    assert imported.features[1] == "1 / (Sum$((pt * 2)) / met + 1)"
    raw = {"pt": [[0.5, -1.0], [], [0.1]], "met": [2.0, 3.0, -1.0], "n": [2, 0, 1]}
    assert max_difference(imported.score(raw), 2 * model.score(raw) - 1) < 1e-6


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ("Sum$(pt[btag > 0.6])", "uses a mask"),
        ("pt[good][0]", "uses a mask"),
        ("n > 1 ? second : -1", "other values for short lists"),
    ],
)
def test_xml_refuses_a_feature_that_would_change_its_meaning(tmp_path, rng, feature, message):
    model = with_named_columns(rng, ("a", "b", "c", feature), good="pt > 30", second="pt[1]")
    with pytest.raises(Error, match=message):
        export(model, tmp_path / "model.xml")


def test_onnx_lists_the_named_columns_that_it_does_not_compute(tmp_path, rng):
    onnx = pytest.importorskip("onnx")
    model = with_named_columns(rng, ("a", "b", "c", "ht"), ht="Sum(pt)")
    assert "cannot hold named columns" in " ".join(export(model, tmp_path / "model.onnx"))
    stored = {item.key: item.value for item in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert json.loads(stored["definitions"]) == [["ht", "Sum(pt)"]]
