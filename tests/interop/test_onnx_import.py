"""ONNX models of other tools, from graphs that are written here."""

import gzip
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import mvakit as run
from commands import refused, save_model
from numpy.testing import assert_allclose, assert_array_equal
from onnx_files import dense, onnx, runtime_results, write

import mvakit
from mvakit import Error, limits

RNG = np.random.default_rng(0)
X = RNG.normal(size=(1200, 4)).astype("f4")
FRAME = pd.DataFrame(X, columns=list("abcd"))
TAGGER = """net (float[N, 3, 2] tracks, float[N, 2] jet) => (float[N, 2] flavour, float[N] energy) {
    sums = ReduceSum <keepdims = 0> (tracks, axis)
    flavour = Mul(sums, jet)
    energy = ReduceMax <keepdims = 0> (jet, axis)
}"""


@pytest.fixture
def path(here):
    return Path("net.onnx")


@pytest.mark.parametrize(("batch", "opset"), [("N", 7), ("N", 21), (1, 9), (5, 13), (600, 18)])
def test_scores_are_those_of_onnx_runtime_however_events_are_grouped(path, batch, opset):
    model = mvakit.load(dense(path, RNG, batch, opset))
    assert model.features == ["x0", "x1", "x2", "x3"]
    (expected,) = runtime_results(path, X, batch=None if batch == "N" else batch)
    scores = model.score(X, n_jobs=2)
    assert_allclose(scores, expected[:, 0], atol=1e-6, rtol=0)
    for rows in (slice(0), slice(7, 8), slice(3, 1100, 7)):
        assert_array_equal(model.score(X[rows], n_jobs=1), scores[rows])
    model.save("net.mva")
    path.unlink()
    assert_array_equal(mvakit.load("net.mva").score(X), scores)


def test_it_is_inspected_applied_and_chained(path):
    Path("net.gz").write_bytes(gzip.compress(dense(path, RNG, 1).read_bytes()))
    assert "x (4)" in run("inspect net.gz")
    FRAME.assign(event=0).to_parquet("in.parquet")
    save_model("next.mva", ("a", "score"))
    flags = "--feature a --feature 2*b --feature c --feature d --model next=next.mva"
    run(f"apply net.onnx in.parquet -o out.parquet {flags}")
    run("apply net.onnx in.parquet -o x.parquet " + "".join(f" --define x{j}=a" for j in range(4)))
    (expected,) = runtime_results(path, X * np.float32([1, 2, 1, 1]), batch=1)
    found = pd.read_parquet("out.parquet")
    assert_allclose(found.score, expected[:, 0], atol=1e-6)
    assert_allclose(found.next, X[:, 0] + 10 * expected[:, 0], atol=1e-5)
    assert_allclose(pd.read_parquet("x.parquet").score, mvakit.load(path).score(X[:, [0] * 4]))
    assert "Give one for each" in refused(
        "apply next.mva in.parquet -o o.csv --feature a --feature a"
    )
    assert "Export it to .onnx" in refused("export net.onnx -o net.hpp")


def test_several_inputs_take_numbers_or_whole_arrays(path):
    write(path, TAGGER, axis=[1])
    tracks, jet = RNG.random((9, 3, 2), "f4"), RNG.random((9, 2), "f4")
    table = {"hits": tracks, "both": jet, "pt": jet[:, 0], "eta": jet[:, 1]}
    expected = np.column_stack(runtime_results(path, tracks, jet))
    elements = [f"hits[{j}][{k}]" for j in range(3) for k in range(2)]
    for features in (["hits", "both"], ["hits", "pt", "eta"], [*elements, "both"]):
        assert_array_equal(mvakit.load(path, features=features).score(table), expected)
    model = mvakit.load(path)
    assert_array_equal(model.score(np.hstack([tracks.reshape(9, 6), jet])), expected)
    assert model.output_suffixes == ("_flavour_0", "_flavour_1", "_energy")
    chosen = mvakit.load(path, features=["hits", "both"], outputs=["energy", "flavour_1"])
    assert_array_equal(chosen.score(table), expected[:, [2, 1]])
    with pytest.raises(Error, match=r"has the shape \(2, 3\)"):
        chosen.score(table | {"hits": tracks.transpose(0, 2, 1)})
    with pytest.raises(Error, match=r"tracks \(3×2\), jet \(2\), and 4 features do not fill"):
        mvakit.load(path, features=list("abcd"))
    with pytest.raises(Error, match="Did you mean 'energy'"):
        mvakit.load(path, outputs="enrgy")


def test_an_image_need_not_have_the_axis_of_its_one_channel(path):
    write(path, "net (float[N, 1, 2, 2] x) => (float[N, 4] y) { y = Flatten(x) }")
    assert_array_equal(mvakit.load(path, features=["a"]).score({"a": X.reshape(-1, 2, 2)}), X)


@pytest.mark.parametrize("shape", ["[4]", "[N, M]", "[]"])
def test_an_input_may_lack_the_axis_of_events_or_its_sizes(path, shape):
    write(path, f"net (double{shape} x) => (double[] y) {{ y = MatMul(x, w) }}", w=np.arange(4.0))
    scores = mvakit.load(path, features=FRAME.columns).score(FRAME)
    assert_allclose(scores, X @ np.arange(4.0), atol=1e-12)


def test_a_graph_that_only_claims_to_take_any_number_gets_one_event_at_a_time(path):
    graph = "net (float[N, 4] x) => (float[N, 4] y) { y = Reshape(x, shape) }"
    assert_array_equal(mvakit.load(write(path, graph, shape=[1, -1])).score(X), X)


def test_a_softmax_of_two_gives_the_probability_of_the_signal(path):
    write(path, "net (float[N, 2] x) => (float[N, 2] y) { y = Softmax(x) }")
    (expected,) = runtime_results(path, X[:, :2].copy())
    assert_array_equal(mvakit.load(path).score(X[:, :2]), expected[:, 1])
    assert_array_equal(mvakit.load(path, outputs="0").score(X[:, :2]), expected[:, 0])
    write(path, "net (float[N, 2] x) => (float[N, 2] y) { y = Sigmoid(x) }")
    assert mvakit.load(path).n_outputs == 2


def test_a_value_that_no_integer_input_can_hold_gives_nan(path):
    write(path, "net (int64[N] x) => (float[N] y) { y = Cast <to = 1> (x) }")
    scores = mvakit.load(path).score({"x0": [-211, 0, 1.5, np.nan, np.inf, 2**24 + 1]})
    assert_array_equal(scores, [-211, 0, *[np.nan] * 4])


def looping(path, count):
    graph = """net (float[N, 4] x) => (float[N, 4] y) {
        y = Loop(count, , x) <body = step (int64 k, bool on, float[] a) => (bool go, float[] b) {
            go = Identity(on)
            b = Add(a, one)
        }>
    }"""
    return write(path, graph, count=count, one=np.float32(1))


def test_a_loop_is_run_and_exported_but_must_end(path, monkeypatch):
    model = mvakit.load(looping(path, 3))
    assert_allclose(model.score(X), X + 3, atol=1e-6)
    assert "largest difference is 0." in mvakit.export(model, "again.onnx")[-1]
    monkeypatch.setattr(limits, "LOOP_SECONDS", limits.LOOP_SECONDS._replace(most=0.1))
    with pytest.raises(Error, match=r"limit of 0\.1 seconds"):
        mvakit.load(looping(path, 2**62))


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("y = mine.Fancy(x)", "may not load a library"),
        ("y = RandomNormalLike(x)", "random numbers"),
        ("y, mask = Dropout(x, half, yes)", "depends on chance"),
        ("y = Softmax <axis = 0> (x)", "on the other events"),
        ("y = CumSum <reverse = 1> (x, zero)", "on the other events"),
        ("y = ConstantOfShape(huge)", "past the limit"),
        ("y = Unheard(x)", "Unheard"),
        (
            """y = If(yes) <then_branch = a () => (float[] p) { p = Identity(x) },
                            else_branch = b () => (float[] q) { q = mine.Fancy(x) }>""",
            "may not load a library",
        ),
    ],
)
def test_a_graph_that_gives_no_fixed_score_or_needs_a_library_is_refused(path, nodes, words):
    constants = {"half": np.float32(0.5), "yes": True, "zero": 0, "huge": [10**6, 10**6]}
    write(path, f"net (float[N, 4] x) => (float[] y) {{ {nodes} }}", **constants)
    assert words in refused("inspect net.onnx")


def test_a_list_of_any_length_is_refused(path):
    write(path, "net (float[N, M, 2] x) => (float[] y) { y = Flatten(x) }")
    assert "fixed number of objects" in refused("inspect net.onnx")


def split(path, location):
    Path(location).unlink(missing_ok=True)
    options = {"save_as_external_data": True, "location": location, "size_threshold": 100}
    onnx.save(onnx.load(path), path, **options)


def test_weights_come_from_no_file_but_the_models_own(path):
    expected = mvakit.load(dense(path, RNG)).score(X)
    shutil.copy(path, "other.onnx")
    split(path, "net.onnx.data")
    mvakit.load(path).save("net.mva")
    assert_array_equal(mvakit.load("net.mva").score(X), expected)

    split("other.onnx", "weights.bin")
    advice, line = refused("inspect other.onnx").strip().split("\n")
    assert "may read no other file" in advice
    exec(line.strip(), {})
    assert_array_equal(mvakit.load("whole.onnx").score(X), expected)

    own = Path("net.onnx.data")
    own.write_bytes(own.read_bytes()[:-4])
    assert "does not hold all its weights" in refused("inspect net.onnx")
    own.unlink()
    assert "Copy that too" in refused("inspect net.onnx")
    own.symlink_to("weights.bin")
    assert "may read no other file" in refused("inspect net.onnx")


def test_a_saved_model_may_read_no_file_either(path):
    (graph,) = mvakit.load(dense(path, RNG)).predictors
    onnx.save(graph.proto(), path)
    split(path, "net.onnx.data")
    with pytest.raises(Error, match="another file"):
        type(graph)(**graph.stored() | {"graph": np.fromfile(path, np.uint8)})


def test_resume_sees_new_weights_beside_an_unchanged_graph(path):
    FRAME.set_axis([f"x{j}" for j in range(4)], axis=1).to_parquet("in.parquet")
    graphs = set()
    for _ in range(2):
        split(dense(path, RNG), "net.onnx.data")
        graphs.add(path.read_bytes())
        run("apply net.onnx in.parquet -o out --format parquet --resume")
        assert_allclose(pd.read_parquet("out/in.parquet").score, mvakit.load(path).score(X))
    assert len(graphs) == 1


@pytest.mark.slow
def test_frozen_it_goes_through_systematics_to_the_limit_of_onnx_runtimes_own_scores(path):
    rng = np.random.default_rng(1)
    dense(path, rng, batch=1)
    nominal, varied = (
        runtime_results(path, X * np.float32([k, 1, 1, 1]), batch=1)[0] for k in (1, 2)
    )
    split(path, "net.onnx.data")
    is_signal = rng.normal(nominal[:, 0], 0.1) > np.quantile(nominal, 0.7)
    FRAME.assign(y=is_signal * 1, s=nominal, s_up=varied).to_parquet("in.parquet")
    write(Path("same.onnx"), "net (float[N, 1] x) => (float[N, 1] y) { y = Identity(x) }")

    def analysis(model, features, up):
        return {
            "samples": [{"files": "in.parquet", "label_from": "y", "total": {0: 500, 1: 20}}],
            "signal": 1,
            "methods": {"net": {"model": model, "features": features}},
            "systematics": {"scale": {"up": up}},
        }

    ours = analysis("net.onnx", list("abcd"), {"a": "2 * a"})
    fit = mvakit.train(ours, "run")["fit"]
    expected = mvakit.train(analysis("same.onnx", ["s"], {"s": "s_up"}))["fit"]
    assert_allclose(fit["expected_limit"], expected["expected_limit"], rtol=1e-4)
    assert fit["expected_limit"][2] > 1.01 * fit["expected_limit_without_systematics"]
    Path("net.onnx.data").write_bytes(b"cut")
    with pytest.raises(Error, match="does not hold all its weights"):
        mvakit.train(ours, "run", resume=True)


@pytest.mark.slow
def test_a_cut_or_altered_file_is_scored_or_clearly_refused(path):
    whole = write(path, TAGGER, axis=[1]).read_bytes()
    for length in range(0, len(whole) - 50, 9):
        path.write_bytes(whole[:length])
        with pytest.raises(Error):
            mvakit.load(path)
    rng, n_refused = np.random.default_rng(0), 0
    for _ in range(400):
        altered = bytearray(whole)
        altered[rng.integers(len(whole))] = rng.integers(256)
        path.write_bytes(altered)
        try:
            model = mvakit.load(path)
            model.score(np.ones((2, model.inputs.width)))
            model.save("net.mva", force=True)
        except Error:
            n_refused += 1
    assert 200 < n_refused < 400
