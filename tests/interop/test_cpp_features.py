"""The header computes from raw columns what mvakit computes."""

import random
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
from interop.weight_files import max_difference

from mvakit import Error
from mvakit.expressions import Dialect, Table, parse
from mvakit.expressions.evaluator import ARITIES
from mvakit.folds import FoldRule, combined_id
from mvakit.interop.column_probes import of_unknown_shape, probe_columns
from mvakit.interop.cpp import expressions
from mvakit.interop.cpp.feature_check import compare_features
from mvakit.interop.cpp.features import write_features
from mvakit.interop.cpp.header import draft_header
from mvakit.interop.cpp.running import compiler, run_features
from mvakit.interop.cpp.source import CppSource
from mvakit.interop.exporting import export
from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.model.objects import Collection
from mvakit.predictors.compose import chain
from mvakit.predictors.linear import Constant, Linear
from mvakit.predictors.transforms import Fill

compiles = pytest.mark.skipif(not compiler(), reason="no C++ compiler")
STRICT = ["-std=c++17", "-Wall", "-Wextra", "-Wshadow", "-pedantic", "-Werror"]


def model_of(inputs, n_folds=1, n_outputs=1, **fields):
    rng, width = np.random.default_rng(0), inputs.width
    lines = (
        Linear(rng.normal(size=(width, n_outputs)), np.ones(n_outputs)) for _ in range(n_folds)
    )
    folds = tuple(chain(Fill(np.full(width, 0.25), []), line) for line in lines)
    return Model(inputs, folds, "value", **fields)


def edge_table(n=150):
    rng = np.random.default_rng(1)
    jets, muons = rng.integers(0, 6, n), rng.integers(0, 3, n)

    def floats(count):
        special = rng.choice([np.nan, np.inf, 0, 1, -1, 2, 0.5, 2.5, -999], count)
        return np.where(rng.random(count) < 0.3, special, rng.normal(0, 2, count)).astype("f4")

    hits = rng.integers(0, 3, jets.sum())
    columns = {
        **{name: floats(n) for name in "ab"},
        **{name: ak.unflatten(floats(jets.sum()), jets) for name in "vw"},
        "i": rng.integers(-3, 7, n),
        "big": rng.integers(2**64, size=n, dtype="u8"),
        "flag": rng.random(n) < 0.5,
        "kind": rng.choice(["g", "h", "", "é"], n),
        "tight": ak.unflatten(rng.random(jets.sum()) < 0.6, jets),
        "bits": ak.unflatten(rng.integers(0, 8, jets.sum()), jets),
        "owner": ak.unflatten(rng.integers(-1, 5, muons.sum()), muons),
        "hits": ak.unflatten(ak.unflatten(floats(hits.sum()), hits), jets),
    }
    return Table.of(columns)


def as_features(text, table, parsed):
    """Features that show all of an expression's value, or none if mvakit refuses it."""
    try:
        depth = parsed(text).values(table).ndim
    except Error:
        return []
    if depth > 2:
        return [f"({text}).size()", f"Length$({text})", f"Sum$(({text})[1][0])", f"Max$({text})"]
    if depth == 2:
        return [f"({text}).size()", f"Sum$({text})", f"({text})[0]", f"({text})[2]"]
    return [text, f"1 || ({text})"]


ATOMS = "a b v w v w i flag tight owner good hits 0 2 -1 0.5 true Entry$"
SIGNS = "+ - * / % == != < >= && || & | << >>"


def random_expression(rng, depth):
    if not depth:
        return rng.choice(ATOMS.split())
    a, b, c = (random_expression(rng, rng.randrange(depth)) for _ in range(3))
    sign = rng.choice(SIGNS.split())
    name = rng.choice([name for name in ARITIES if name[0].isupper() and "::" not in name])
    call = f"{name}({', '.join(([a, b, c] * 3)[: rng.choice(ARITIES[name])])})"
    return rng.choice([f"({a}) {sign} ({b})", f"({a})[{b}]", f"({a}) ? ({b}) : ({c})", call, call])


WRITTEN = """
    a^b; i^3; 2^i; -i; -flag; !a; big % 7; big * 99 % 2; (big*1000 + i) % 9; big >> 60; big & 255
    (i << 62) % 11; big == big - 1; big > big - 1; 18446744073709551615 - big < 1e19; a % i; 1.5f
    kind == "g"; kind != "é"; kind == ""; (a > 0 ? kind : "h") == "h"; kind == kind; "2" + a
    v[tight]; v[good]; v[owner]; v[tight & (w > 0)]; v[tight * good]; v[Where(tight, w > 0, false)]
    v[tight ? true : good]; hits[tight]; hits[owner]; hits[i]; hits * a; v[v > w[3]]
    Sum$(v * (Iteration$ < 2)); MaxIf$(v, Iteration$ != i); Sum$(Iteration$ * Max$(v * Iteration$))
    Take(v, -2); Take(v, i, a); Take(v, owner); Take(v, Reverse(Argsort(w))); Sort(owner)
    Sum(v[owner]); Mean(owner); Mean(good); ArgMax(owner); ArgMin(v); i > 0 ? Max(v) : -1
    InvariantMass(v, w, w, v); InvariantMasses(v, w, v, a, w, v, b, 1); DeltaR(v, v[0], w, w[0])
    DeltaPhi(v * 100, a, 180); Concatenate(v, owner); Alt$(v[owner], 7); Alt$(log(a), 3); second
    i < 2 || v[i] > 0; v.size() > 1 ? v[1] : -1; v[bits & 2]; v[tested]; v[i & 1]; abs(b); b < -500
    v.size() == owner.size() && Sum(v * owner) > 0; v.size() != owner.size() ? 0 : Sum(v[owner > 0])
    abs(Alt$(v[3], -999)); a > 0 ? -999 : a; Median(v); Median(bits); StdDev(v); CumSum(v); Diff(v)
    Diff(bits); Diff(tight); Smooth(v); Smooth(v, 4); Spectrum(v); Spectrum(Concatenate(bits, bits))
    v[1:]; v[-2:]; v[:-i]; v[i - 2 : i + 1]; v[::2]; v[a:]; hits[1:3]; v[1:][tight[1:]]
"""


@compiles
@pytest.mark.slow
@pytest.mark.parametrize("dialect", [Dialect.V3, Dialect.TMVA])
def test_every_operator_and_function_gives_mvakits_values(dialect, seed=0, n_random=100):
    rng, table = random.Random(seed), edge_table()
    definitions = (("good", "v > 0"), ("second", "v[1]"), ("b", "b * 2"), ("tested", "bits & 4"))
    inputs = Inputs((), (-999.0,), dialect=dialect, definitions=definitions)
    defined = inputs.define(table, ["good + second + b + tested"])
    written = [text.strip() for text in WRITTEN.strip().replace("\n", ";").split(";")]
    texts = [*written, "v * owner", *(random_expression(rng, 2) for _ in range(n_random))]
    features = [shown for text in texts for shown in as_features(text, defined, inputs.parse)]
    assert dialect.follows_draw or all(as_features(text, defined, inputs.parse) for text in written)
    for name, (arity, *_) in ARITIES.items():
        if name[0].islower() or "::" in name:
            features += [f"{name}({', '.join(pair[:arity])})" for pair in (["a", "b"], ["i", "2"])]
    inputs = replace(inputs, features=tuple(dict.fromkeys(features)))
    model = Model(inputs, (Constant(inputs.width, np.zeros(1)),), "value")
    (header,) = draft_header(model, Path("model.hpp"), "m", None).files.values()
    code = write_features(model, CppSource("array"))
    compare_features(model, code, partial(run_features, header, "m", False), table)


JETS = Collection(("log(pt[good] / met)", "eta[good]", "met"), "abs(eta[good])", 3)
EVENT_INPUTS = Inputs(
    ("pt[good][0]", "Sum(good)", "`E (GeV)`", "class", "met > 50", "charge", "image", "jets"),
    missing=(-999.0,),
    shapes={"image": (2, 2), "jets": JETS.shape},
    categories={"class": ("g", "h"), "met > 50": ("false", "true"), "charge": ("-1", "0.1")},
    definitions=(("pt", "pt * 1.1"), ("good", "pt > 30 && abs(eta) < 2.4")),
    collections={"jets": JETS},
)
JET_INPUTS = Inputs(("log(pt)", "eta", "met", "pt / Max(pt)"), rows="Jet")
PROGRAM = r"""
#include "event.hpp"
#include "jet.hpp"
int main() {
  const float pt[] = {20, 80, 40, 99}, image[2][2] = {{1, -999}, {3, 4}};
  event::Columns e;
  e.pt = {pt, 3}, e.eta = std::vector<double>{0, 1, -2}, e.met = 60, e.E_GeV = 7.5;
  e.class_ = "h", e.charge = 0.1f, e.image = image, e.run = 3u;
  try { event::score(e); } catch (const std::invalid_argument& error) { std::puts(error.what()); }
  e.number = 18446744073709551615u;
  const event::Features x = event::features_of(e);
  const std::vector<float> same(x.begin(), x.end()), wrong(3);
  const auto id = event::combined_id(3u, 18446744073709551615u);
  try { event::score(wrong, id); } catch (const std::exception& error) { std::puts(error.what()); }
  std::printf("%lld\n%.17g %.17g %.17g %.17g\n", static_cast<long long>(id), event::score(e),
              event::score(x, id), event::score(same, id), event::score_without_id(e));
  jet::Columns j;
  j.pt = {pt, 3}, j.eta = std::array{0, 1, -2}, j.met = 60, j.entry = 1;
  for (const auto& scores : jet::score(j)) std::printf("%.17g %.17g ", scores[0], scores[1]);
}
"""


@compiles
@pytest.mark.slow
def test_a_program_scores_raw_columns_by_name(tmp_path):
    event = model_of(
        EVENT_INPUTS, 5, fold_rule=FoldRule("expression", "", (0,), 1, ("run", "number"))
    )
    jet = model_of(JET_INPUTS, 2, 2, fold_rule=FoldRule("entry"))
    for name, model in {"event": event, "jet": jet}.items():
        said = export(model, tmp_path / f"{name}.hpp", namespace=name)
        assert said[-1].endswith("Its features agree on 128 made-up events.")
    (tmp_path / "main.cpp").write_text(PROGRAM)
    subprocess.run([*compiler(), *STRICT, "main.cpp"], cwd=tmp_path, check=True)
    unset, size, id_, scores, jets = subprocess.check_output(tmp_path / "a.out", text=True).split(
        "\n"
    )
    assert unset == "mvakit: the column number was not set"
    assert size == "mvakit: the model takes 19 values, but is given 3"
    columns = {"pt": [[20.0, 80, 40]], "eta": [[0.0, 1, -2]], "met": [60], "E (GeV)": [7.5]}
    columns |= {"class": ["h"], "charge": np.array([0.1], "f4"), "run": np.array([3])}
    columns |= {"image": np.array([[[1, -999], [3, 4]]]), "number": np.array([2**64 - 1], "u8")}
    assert int(id_) == combined_id([columns["run"], columns["number"]])[0]
    expected = [*event.score(columns).repeat(3), *event.score(columns, event_id=False)]
    assert max_difference(scores.split(), expected) < 1e-12
    assert max_difference(jets.split(), ak.ravel(jet.score(columns, event_id=[1]))) < 1e-12


@compiles
@pytest.mark.slow
def test_too_few_features_do_not_compile(tmp_path):
    model = model_of(Inputs(("a", "NAN", "M_PI")))
    (header,) = draft_header(model, Path("m.hpp"), "m", None).files.values()
    (tmp_path / "m.hpp").write_bytes(header)

    def is_accepted(*bodies):
        program = '#include "m.hpp"\nint main() {' + "".join(
            f"{{{b}; m::score(x);}}" for b in bodies
        )
        (tmp_path / "main.cpp").write_text(program + "}")
        command = [*compiler(), "-std=c++17", "-fno-exceptions", "-fsyntax-only", "main.cpp"]
        return not subprocess.run(command, cwd=tmp_path, capture_output=True).returncode

    pointer = "double (*f)(const float*) = m::score; const float* x = nullptr"
    assert is_accepted("const float x[3] = {}", "float x[9]", "std::array<float, 3> x", pointer)
    assert not is_accepted("const float x[2] = {}")
    assert not is_accepted("std::array<float, 4> x")


@compiles
@pytest.mark.slow
def test_wrong_code_for_a_feature_fails_the_check(tmp_path, monkeypatch):
    monkeypatch.setitem(expressions._ARITHMETIC, "abs", expressions._Arithmetic("a"))
    with pytest.raises(Error, match=r"For the feature .* instead of"):
        export(model_of(EVENT_INPUTS), tmp_path / "model.hpp")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "text",
    [
        "pt[isGood][0] + Sum(pt)",
        "image[1][2] + x",
        "Sum$(met / pt) + met",
        "Min(DeltaR(eta[pt > 1], mu_eta, phi[pt > 1], mu_phi))",
        "Take(pt, Argsort(btag))[n - 1]",
        "(x > 0 ? kind : 'g') == 'h'",
        "InvariantMass(Take(pt, 2), Take(eta, 2), Take(phi, 2), Take(m, 2))",
    ],
)
def test_made_up_columns_give_a_feature_several_values(text):
    table = probe_columns(model_of(Inputs((text,))))
    values = parse(text).numbers(table)
    assert len(np.unique(values[np.isfinite(values)])) > 1


def test_the_file_is_asked_only_for_shapes_that_matter():
    features = ("pt[0]", "Sum$(eta[pt > 2] - pt[1])", "Sum$(twice[1])", "cube[1][2]", "@a.size()")
    old = Inputs(features, definitions=(("twice", "2 * grid"),), dialect=Dialect.V2)
    assert of_unknown_shape(model_of(old)) == {"grid", "cube", "a"}
    assert not of_unknown_shape(model_of(Inputs(features)))
