"""Python, the integer header and the firmware give the same bits."""

import json
import runpy
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import mvakit as command
from commands import refused, save_model
from hypothesis import given, settings
from hypothesis import strategies as st
from integer_models import CORES, as_model, code_by_hand, random_integer_model
from net_helpers import blobs
from sklearn.metrics import roc_auc_score

import mvakit
from mvakit.folds import FoldRule
from mvakit.interop.firmware import hardware
from mvakit.interop.firmware.circuit import circuit_of
from mvakit.interop.firmware.cost import estimate, split_by_sign
from mvakit.predictors.compose import Beside, chain
from mvakit.predictors.fixed_point import IntegerLayer, IntegerNetwork

SEEDS = st.integers(0, 2**32)
BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "triggers.py"
TESTBENCH = """
module bench;
  reg clk = 0;
  reg [{n_in}-1:0] given [0:{n}-1], bus;
  reg [{n_out}-1:0] expected [0:{n}-1];
  wire [{n_out}-1:0] found;
  int n_same = 0;
  {top} under_test (.clk(clk), .model_inp(bus), .model_out(found));
  initial begin
    $readmemh("test_vectors/inputs.hex", given);
    $readmemh("test_vectors/outputs.hex", expected);
    for (int k = 0; k < {n} + {cycles}; k++) begin
      if (k < {n}) bus = given[k];
      #1 if (k >= {cycles} && found === expected[k - {cycles}]) n_same++;
      clk = 1;
      #1 clk = 0;
    end
    $display("same: %0d", n_same);
    $finish;
  end
endmodule
"""


def random_model(seed, kind):
    return as_model(random_integer_model(np.random.default_rng(seed), kind))


@pytest.fixture
def no_simulator(monkeypatch):
    monkeypatch.setitem(hardware._PROGRAMS, "verilog", ("absent-verilator",))


@given(st.integers(-(2**30), 2**30))
def test_weights_are_split_into_the_fewest_powers_of_two(weight):
    added, subtracted = map(int, split_by_sign(np.array(weight)))
    digits = added | subtracted
    assert added - subtracted == weight and not added & subtracted and not digits & digits >> 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", CORES)
@settings(max_examples=40)
@given(SEEDS)
def test_no_bit_of_a_random_circuit_differs(kind, seed):
    rng = np.random.default_rng(seed)
    ports, core, _ = random_integer_model(rng, kind).steps
    tops = 2**ports.bits - 1
    codes = np.vstack([rng.integers(0, tops + 1, (300, 6)), tops * rng.integers(0, 2, (64, 6))])
    assert (circuit_of(core, ports.bits).predict(1.0 * codes) == core.score(codes)).all()


def test_sums_beyond_the_digits_of_float32_stay_exact():
    weights = [[2**17 + 1, 3], [-(2**17) + 5, 2**16 - 1], [1, -(2**17) - 9]]
    layer = IntegerLayer([[1, 2, 3]], weights, [-(2**28) - 2**10, 2**20 + 1], [0, 3], None)
    network = IntegerNetwork.of([12] * 3, [layer])
    codes = np.random.default_rng(0).integers(4096, size=(500, 3))
    assert (circuit_of(network, np.full(3, 12)).predict(1.0 * codes) == network.score(codes)).all()


@pytest.mark.slow
def test_the_usual_header_and_onnx_give_the_same_bits(tmp_path):
    rng = np.random.default_rng(0)
    model = as_model(Beside(tuple(random_integer_model(rng, kind) for kind in CORES * 4)))
    assert "the largest difference is 0." in mvakit.export(model, tmp_path / "a.hpp")[-1]
    assert mvakit.export(model, tmp_path / "a.onnx")[-1].startswith("Checked")


@pytest.mark.slow
@pytest.mark.parametrize("kind", CORES)
def test_the_integer_header_has_no_floating_point(kind, tmp_path):
    said = mvakit.export(
        random_model(1, kind), tmp_path / "a.hpp", format="integer", namespace="a::b"
    )
    assert said[-1].endswith("no bit differs.")
    text = (tmp_path / "a.hpp").read_text()
    assert "float" not in text and "double" not in text and "cmath" not in text


@pytest.mark.slow
def test_the_interface_and_the_test_vectors_describe_the_model(here, no_simulator):
    model = random_model(3, "network")
    model.save("model.mva")
    said = command("export model.mva -o fw --format verilog --namespace tagger")
    assert "Could not check the firmware in Verilator" in said and "not run on an FPGA" in said
    assert {path.name.partition("_")[0] for path in Path("fw/src").glob("*_*.v")} == {"tagger"}
    interface = json.loads(Path("fw/interface.json").read_text())
    vectors = pd.read_csv("fw/test_vectors/events.csv")
    features = vectors.filter(like="feature").set_axis(interface["features"], axis=1)
    scores = model.score(features).reshape(len(vectors), -1)
    assert features.isna().any(axis=None) and np.isclose(
        vectors.filter(like="score"), scores, rtol=1e-14
    ).all(axis=None)
    words = (
        Path(f"fw/test_vectors/{bus}.hex").read_text().split() for bus in ("inputs", "outputs")
    )
    for (_, event), score, given_word, word in zip(
        features.iterrows(), scores, *words, strict=True
    ):
        used = [port for port in interface["inputs"] if port["bits"]]
        packed = sum(code_by_hand(event[p["feature"]], p) << p["first_bit"] for p in used)
        assert packed == int(given_word, 16)
        for value, output in zip(score, interface["outputs"], strict=True):
            field = (int(word, 16) >> output["first_bit"]) % 2 ** output["bits"]
            if output["signed"] and field >> output["bits"] - 1:
                field -= 2 ** output["bits"]
            assert value == output["offset"] + output["step"] * (field << output["dropped_bits"])


@pytest.mark.slow
def test_force_removes_the_stages_of_an_earlier_project_and_nothing_else(here, no_simulator):
    ports, *rest = random_model(3, "network").predictors[0].steps
    for name, clock_mhz in ("fast", 500), ("slow", 40):
        as_model(chain(replace(ports, clock_mhz=clock_mhz), *rest)).save(f"{name}.mva")
    command("export fast.mva -o fw --format verilog")
    Path("fw/src/mine.v").write_text("// mine")
    assert "exists already" in refused("export slow.mva -o fw --format verilog")
    assert len(list(Path("fw/src").glob("*logic*"))) > 1
    command("export slow.mva -o fw --format verilog --force")
    assert len(list(Path("fw/src").glob("*logic*"))) == 1 and Path("fw/src/mine.v").exists()


def test_a_differing_bit_stops_the_export(here, monkeypatch):
    random_model(1, "forest").save("model.mva")
    monkeypatch.setattr(hardware.Hardware, "simulate", lambda _, codes: 0 * codes[:, :1])
    assert "differs from the model" in refused("export model.mva -o fw --format vhdl")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("float.mva -o fw --format verilog", "fixed_point: true"),
        ("fixed.mva -o fw", "add --format verilog"),
        ("fixed.mva -o fw --format verilg", "Did you mean 'verilog'"),
        ("fixed.mva -o float.mva --format vhdl", "is a file"),
        ("fixed.mva -o fw --format verilog --namespace a::b", "such as muon_tagger"),
        ("fixed.mva -o fw --format verilog --namespace mux", "such as muon_tagger"),
        ("fixed.mva -o fw --format integer", "must end in .hpp"),
        ("fixed.mva -o a.hpp --plain", "only to ONNX"),
        ("fixed.mva -o a.onnx --plain", "--format verilog"),
        ("float.mva -o a.onnx --fold 2", "from 0 to 1"),
    ],
)
def test_mistakes_are_named(here, arguments, said):
    save_model("float.mva")
    random_model(1, "forest").save("fixed.mva")
    assert said in refused(f"export {arguments}")


@pytest.mark.slow
def test_one_fold_is_exported(tmp_path):
    folds = [random_model(seed, "forest") for seed in range(20)]
    folds = [model for model in folds if model.n_outputs == folds[0].n_outputs][:2]
    both = tuple(model.predictors[0] for model in folds)
    model = replace(folds[0], predictors=both, fold_rule=FoldRule("expression", "event"))
    for fold, alone in (None, folds[0]), (1, folds[1]):
        said = mvakit.export(model, tmp_path / "a.hpp", format="integer", fold=fold, force=True)
        mvakit.export(alone, tmp_path / "b.hpp", format="integer", force=True)
        assert (tmp_path / "a.hpp").read_text() == (tmp_path / "b.hpp").read_text()
        assert f"This is fold {fold or 0} of 2" in said[2]


@pytest.mark.external
@pytest.mark.parametrize(
    ("kind", "format"), [("forest", "verilog"), ("binarised", "verilog"), ("network", "hls")]
)
def test_the_firmware_is_simulated_without_a_differing_bit(kind, format, tmp_path):
    said = mvakit.export(random_model(5, kind), tmp_path, format=format)
    assert all(sentence.endswith("no bit differs.") for sentence in said[-3:])


@pytest.mark.external
def test_a_testbench_meets_the_test_vectors_after_the_stated_cycles(tmp_path, no_simulator):
    mlp = mvakit.MLPClassifier([6], fixed_point={"luts": 400}).fit(*blobs(n_classes=3))
    mvakit.export(mlp.to_model(), tmp_path, format="verilog")
    interface = json.loads((tmp_path / "interface.json").read_text())
    n_in, n_out = (sum(field["bits"] for field in interface[bus]) for bus in ("inputs", "outputs"))
    n = len((tmp_path / "test_vectors/inputs.hex").read_text().split())
    sizes = {"n": n, "n_in": n_in, "n_out": n_out, "cycles": mlp.cost_["cycles"]}
    (tmp_path / "bench.sv").write_text(TESTBENCH.format(top=interface["top"], **sizes))
    build = [
        "verilator",
        "--binary",
        "-Wno-fatal",
        "--top-module",
        "bench",
        "-MAKEFLAGS",
        "OPT=-O0",
    ]
    sources = [*tmp_path.glob("src/**/*.v"), "bench.sv"]
    subprocess.run([*build, *sources], cwd=tmp_path, check=True, capture_output=True)
    assert f"same: {n}\n" in subprocess.check_output("obj_dir/Vbench", cwd=tmp_path, text=True)


@pytest.mark.external
@pytest.mark.parametrize("method", [mvakit.MLPClassifier, mvakit.GradientBoostingClassifier])
def test_on_magic_yosys_counts_about_the_estimate(method, shared, tmp_path, no_simulator):
    table = pd.read_csv(shared / "data/magic/magic04.data", header=None).sample(
        frac=1, random_state=1
    )
    x, y = table.iloc[:, :10].to_numpy(), (table[10] == "g").to_numpy()
    fitted = method(fixed_point={"luts": 1500}).fit(x[:12_000], y[:12_000])
    assert roc_auc_score(y[12_000:], fitted.decision_function(x[12_000:])) > 0.915
    model = fitted.to_model()
    mvakit.export(model, tmp_path, format="verilog")
    luts, dsps = runpy.run_path(BENCHMARK)["count_cells"](
        tmp_path.glob("src/**/*.v"), "mvakit_model"
    )
    ports, core = model.predictors[0].steps[:2]
    assert luts <= 1500 and dsps == 0
    assert estimate(core, ports).luts == fitted.cost_["luts"] == pytest.approx(luts, rel=0.2)
