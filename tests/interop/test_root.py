"""Against real ROOT, where `root` is on the PATH."""

import re
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import uproot
from interop.examples import CUTS, WIDTH, boosted, forest, model_of
from interop.weight_files import max_difference
from predictors.forests import edge_events

from mvakit.apply.loading import load
from mvakit.interop.cpp.source import text_literal
from mvakit.interop.exporting import export
from mvakit.predictors.compose import chain
from mvakit.predictors.links import Link
from mvakit.predictors.trees.assemble import TreeArrays, assemble

pytestmark = [
    pytest.mark.slow,
    pytest.mark.external,
]

READ = """
void read(std::string path, std::string task, std::vector<std::string> names) {
  std::vector<float> x(names.size());
  TMVA::Reader reader("Silent");
  for (size_t j = 0; j < x.size(); ++j) reader.AddVariable(names[j].c_str(), &x[j]);
  reader.BookMVA("m", path.c_str());
  std::ifstream events("events.bin", std::ios::binary);
  std::ofstream out(path + ".scores");
  out.precision(17);
  while (events.read(reinterpret_cast<char*>(x.data()), 4 * x.size())) {
    if (task == "Classification") out << reader.EvaluateMVA("m", 0.5);
    else if (task == "Multiclass") for (float p : reader.EvaluateMulticlass("m")) out << p << " ";
    else for (float value : reader.EvaluateRegression("m")) out << value << " ";
    out << "\\n";
  }
}
"""
TRAIN = """
void train(std::string task, int targets, std::vector<std::array<std::string, 3>> methods) {
  TFile file("events.root");
  auto* tree = file.Get<TTree>("Events");
  gROOT->cd();
  TMVA::Factory factory("job", ("Silent:!DrawProgressBar:AnalysisType=" + task).c_str());
  TMVA::DataLoader loader(".");
  for (auto name : {"a", "b", "c", "d"}) loader.AddVariable(name);
  if (targets) loader.AddRegressionTree(tree), loader.AddTarget("t");
  if (targets > 1) loader.AddTarget("u");
  if (!targets) {
    loader.AddTree(tree, "Signal", 1, "y == 1");
    loader.AddTree(tree, "Background", 1, "y == 0");
    loader.SetWeightExpression("w", "Signal");
  }
  if (task == "Multiclass") loader.AddTree(tree, "Other", 1, "y == 2");
  loader.PrepareTrainingAndTestTree("", "SplitMode=Random:!V");
  for (auto& [type, name, options] : methods) factory.BookMethod(&loader, type, name, options);
  factory.TrainAllMethods();
}
"""
DEEP = (
    "VarTransform=N:Layout=DENSE|4|TANH,DENSE|{}|LINEAR:Architecture=CPU:ErrorStrategy={}:"
    "TrainingStrategy=LearningRate=1e-2,BatchSize=50,MaxEpochs=2"
)
# Options that the reference files do not cover.
VARIANTS = {
    ("Classification", 0): [
        ("Likelihood", "steps", "PDFInterpol=Spline0:NSmooth=0"),
        ("Likelihood", "lines", "PDFInterpol=Spline1:NSmooth=3:VarTransform=N,D:TransformOutput"),
        ("Likelihood", "cubic", "PDFInterpol=Spline3:NAvEvtPerBin=20:VarTransform=G"),
        ("KNN", "unscaled", "ScaleFrac=0:nkNN=7"),
        ("KNN", "unweighted", "ScaleFrac=0.95:!UseWeight:VarTransform=D"),
        ("KNN", "whole", "ScaleFrac=1"),
        ("BDT", "preselected", "NTrees=5:DoPreselection:VarTransform=N"),
        ("BDT", "real", "NTrees=5:BoostType=RealAdaBoost:VarTransform=U(b,d),P(c,a)"),
        ("MLP", "radial", "NCycles=3:HiddenLayers=3:NeuronType=radial:VarTransform=N"),
        ("MLP", "relu", "NCycles=3:HiddenLayers=3:NeuronType=ReLU:VarTransform=N"),
        ("Fisher", "mahalanobis", "Method=Mahalanobis:VarTransform=G,D"),
        ("Cuts", "cuts", "FitMethod=MC:SampleSize=500:VarProp=FSmart:VarTransform=D"),
    ],
    ("Multiclass", 0): [("DL", "classes", DEEP.format(3, "MUTUALEXCLUSIVE"))],
    ("Regression", 1): [("LD", "linear", "VarTransform=N"), ("LD", "mixed", "VarTransform=N,D")],
    ("Regression", 2): [
        ("MLP", "network", "NCycles=3:HiddenLayers=3:VarTransform=N"),
        ("DL", "deep", DEEP.format(2, "SUMOFSQUARES")),
    ],
}


def run_root(folder, body, before=""):
    (folder / "job.C").write_text(f"{before}\nvoid job() {{\n{body}\n}}\n")
    done = subprocess.run(["root", "-l", "-b", "-q", "job.C"], cwd=folder, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()[-3000:]


def listed(texts):
    return "{" + ", ".join(map(text_literal, texts)) + "}"


def reader_scores(folder, paths, x):
    np.asarray(x, np.float32).tofile(folder / "events.bin")
    calls = []
    for path in paths:
        document = ElementTree.parse(path)
        task = document.find("GeneralInfo/Info[@name='AnalysisType']").get("value")
        names = [item.get("Label") for item in document.iterfind("Variables/Variable")]
        names = [name.replace("\n", "&#10;") for name in names]  # which ROOT does not decode
        calls.append(f'read({text_literal(str(path))}, "{task}", {listed(names)});')
    run_root(folder, "\n".join(calls), READ)
    return [np.loadtxt(f"{path}.scores") for path in paths]


def write_tree(path, columns):
    with uproot.recreate(path) as file:
        file.mktree("Events", {name: values.dtype for name, values in columns.items()})
        file["Events"].extend(columns)


def without_offset(text):
    return text.replace('"UseOffset"', '"NoOffset"')


def as_in_tmva_4_0(text):
    """Transformations had no selection, and listed variables and targets apart."""
    text = re.sub("(?s)<Selection>.*?</Selection>", "", text).replace("Ranges>", "Variables>")
    text = text.replace('<Range Index="4"', '</Variables><Targets><Target TargetIndex="0"')
    text = re.sub(r"</Variables>(\s*</Class>)", r"</Targets>\1", text)
    text = text.replace("<Range Index", "<Variable VarIndex")
    return text.replace('UseOffsetOrNot="UseOffset"', 'NVariables="4" NTargets="1"')


def test_the_reader_scores_exported_xml_like_the_model(tmp_path):
    rng = np.random.default_rng(0)
    log_odds_1 = chain(assemble([TreeArrays([-1], 0, 0, 0, [1.0])], WIDTH, [0.0]), Link("sigmoid"))
    kinds = log_odds_1, boosted(rng), boosted(rng, n_outputs=3), forest(rng)
    models = [model_of(predictor) for predictor in kinds]
    paths = [tmp_path / f"model{k}.xml" for k in range(len(models))]
    for model, path in zip(models, paths, strict=True):
        export(model, path)
    x = edge_events(rng, CUTS, 2000)
    constant, two, three, value = reader_scores(tmp_path, paths, np.where(np.isnan(x), -999, x))
    np.testing.assert_allclose(constant, 0.462117, atol=1e-6)
    assert max_difference(two, 2 * models[1].score(x) - 1) < 1e-6
    assert max_difference(three, models[2].score(x)) < 1e-6
    assert max_difference(value, models[3].score(x)) < 1e-6


def test_the_header_in_a_define_matches_the_output_of_apply_as_a_friend(tmp_path):
    rng = np.random.default_rng(0)
    model = model_of(*(boosted(rng) for _ in range(3)), features=("a", "b", "c", "abs(d)"))
    columns = dict(zip("abcd", edge_events(rng, CUTS, 2000).T.copy(), strict=True))
    columns["event"] = rng.integers(2**64, size=2000, dtype=np.uint64)
    write_tree(tmp_path / "events.root", columns)
    model.save(tmp_path / "model.mva")
    for command in (
        "export model.mva -o model.hpp",
        "apply model.mva events.root -o s.root --name p",
    ):
        subprocess.run([sys.executable, "-m", "mvakit", *command.split()], cwd=tmp_path, check=True)
    run_root(
        tmp_path,
        """
        TFile file("events.root");
        auto* tree = file.Get<TTree>("Events");
        tree->AddFriend("mva=Events", "s.root");
        std::ofstream out("both.txt");
        out.precision(17);
        ROOT::RDataFrame(*tree)
            .Define("mine", "const float x[] = {a, b, c, std::abs(d)};"
                            "return mvakit_model::score(x, event);")
            .Define("applied", "double(mva.p)")
            .Foreach([&](double a, double b) { out << a << " " << b << "\\n"; },
                     {"mine", "applied"});
        """,
        '#include "model.hpp"',
    )
    defined, applied = np.loadtxt(tmp_path / "both.txt").T
    assert max_difference(defined, model.score(columns)) < 1e-12
    assert max_difference(applied, defined) < 1e-7


def test_methods_trained_by_this_root_import_with_its_readers_scores(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=2400)
    x = rng.normal(size=(len(y), 4)) @ (np.eye(4) + 0.2) + y[:, None] * [2, 0.5, -0.5, 0]
    table = pd.DataFrame(x, columns=[*"abcd"]).assign(y=y, w=rng.random(len(y)) + 0.5)
    table = table.assign(t=5 * table.a + table.b**2, u=table.c - 20).astype(np.float32)
    write_tree(tmp_path / "events.root", {name: table[name].to_numpy() for name in table})
    calls = [
        f'train("{task}", {targets}, {{{", ".join(f"{{{listed(m)}}}" for m in methods)}}});'
        for (task, targets), methods in VARIANTS.items()
    ]
    run_root(tmp_path, "\n".join(calls), TRAIN)
    methods = [method for group in VARIANTS.values() for method in group]
    paths = [tmp_path / f"weights/job_{name}.weights.xml" for _, name, _ in methods]
    newer = (tmp_path / "weights/job_linear.weights.xml").read_text()
    for name, text in ("older", as_in_tmva_4_0(newer)), ("no_offset", without_offset(newer)):
        methods.append(("LD", name, ""))
        paths.append(tmp_path / f"{name}.xml")
        paths[-1].write_text(text)
    x = (1.5 * rng.normal(size=(500, 4)) + [1, 0, 0, 0]).astype(np.float32)
    faults = {}
    for (kind, name, _), path, expected in zip(
        methods, paths, reader_scores(tmp_path, paths, x), strict=True
    ):
        size = max_difference(
            load(path, efficiency=0.5 if kind == "Cuts" else None).score(x), expected
        )
        if size > (1e-5 if kind in ("Likelihood", "DL") else 1e-6):
            faults[name] = size
    assert faults == {}
