"""The one-line `define` in real ROOT, where `root` is on the PATH."""

import subprocess
import sys

import awkward as ak
import numpy as np
import pytest
import uproot
from interop.test_cpp_features import model_of
from interop.test_root import run_root
from interop.weight_files import max_difference

import mvakit
from mvakit.expressions import Dialect
from mvakit.model.inputs import Inputs

pytestmark = [
    pytest.mark.slow,
    pytest.mark.external,
]

NAMED = {
    "Jet_pt": "Jet_pt * 1.01",
    "good": "Jet_pt > 20 && abs(Jet_eta) < 2.4",
    "by_tag": "Reverse(Argsort(Jet_btagDeepB))",
}
FEATURES = [
    "MET_pt",
    "Jet_pt[2]",
    "log(Jet_pt[good][1])",
    "Sum(Jet_pt[good])",
    "Take(Jet_eta, by_tag)[0]",
    "Max(Muon_pt[Muon_tightId])",
    "Min(abs(DeltaPhi(Jet_phi[good], MET_phi)))",
    "InvariantMass(Jet_pt[good], Jet_eta[good], Jet_phi[good], Jet_mass[good])",
]
JETS = {"features": ["log(Jet_pt / MET_pt)", "Jet_eta"], "sort": "Jet_btagDeepB", "max": 4}
ANALYSES = {
    "events": {"features": FEATURES, "event_id": ["run", "event"], "methods": ["logistic"]},
    "sets": {
        "features": ["MET_pt"],
        "collections": {"jets": JETS},
        "methods": {"deepsets": {"max_iter": 2}},
    },
    "jets": {
        "rows": "Jet",
        "features": ["log(Jet_pt)", "Jet_nConstituents", "Jet_pt / Sum(Jet_pt[good])", "MET_pt"],
        "methods": {"bdt": {"n_estimators": 5}},
    },
}
LABELS = {"jets": "(Jet_mass > 4) + (Jet_mass > 6)"}


def columns_of(path):
    with uproot.open(path) as file:
        return file["Events"].arrays()


def test_define_gives_the_scores_of_apply_on_nanoaod(shared, tmp_path):
    pytest.importorskip("torch")
    events = shared / "data/cms/nanoAOD_2015_CMS_Open_Data_ttbar.root"
    for name, keys in ANALYSES.items():
        sample = {"files": str(events), "label_from": LABELS.get(name, "nElectron > 0")}
        results = mvakit.train({"samples": [sample], "define": NAMED, "folds": 3, **keys})
        (model,) = results.models.values()
        model.save(tmp_path / f"{name}.mva")
        said = mvakit.export(model, tmp_path / f"{name}.hpp", namespace=name)
        assert "features agree" in said[-1]
        command = ["apply", f"{name}.mva", events, "-o", f"{name}.root", "--name", f"{name}_p"]
        subprocess.run([sys.executable, "-m", "mvakit", *command], cwd=tmp_path, check=True)
    run_root(
        tmp_path,
        f"""
        ROOT::RDataFrame df("Events", "{events}");
        auto scored = events::define(df, "events_p");
        jets::define(sets::define(scored, "sets_p"), "jets_p")
            .Define("best_p", "Sum(jets_p_2[jets_p_2 > 0.4])")
            .Snapshot("Events", "defined.root", ".*_p(_[0-2])?$");
        """,
        "".join(f'#include "{name}.hpp"\n' for name in ANALYSES),
    )
    defined = columns_of(tmp_path / "defined.root")
    for name, column in [("events", ""), ("sets", ""), ("jets", "_0"), ("jets", "_2")]:
        found, applied = (
            defined[f"{name}_p{column}"],
            columns_of(tmp_path / f"{name}.root")[f"{name}_p{column}"],
        )
        assert ak.std(applied) > 1e-3
        assert max_difference(ak.ravel(found), ak.ravel(applied)) < 1e-6
        assert name != "jets" or ak.all(ak.num(found) == ak.num(applied))


def test_define_takes_any_type_of_column_and_follows_variations(tmp_path):
    features = ("kind", "hits[1][0]", "big % 7", "x[flags][0]", "`p.T`", "size")
    model = model_of(Inputs(features, categories={"kind": ("g", "é")}))
    mvakit.export(model, tmp_path / "model.hpp", namespace="m")
    run_root(
        tmp_path,
        """
        TTree tree;
        short momentum = -3;
        tree.Branch("p", &momentum, "T/S");
        tree.Fill();
        ROOT::RDF::RNode df = ROOT::RDataFrame(tree)
            .Define("kind", [] { return std::string("é"); })
            .Define("hits", [] { return std::vector<std::vector<float>>{{}, {2.5, 1}}; })
            .Define("big", [] { return 18446744073709551615ull; })
            .Define("x", [] { return ROOT::RVecF{4, 5}; })
            .Define("flags", [] { return std::vector<bool>{false, true}; })
            .Define("size", [] { return 1.0; })
            .Vary("size", [] { return ROOT::RVecD{2.0}; }, {}, {"up"});
        auto scored = m::define(df);
        auto sums = ROOT::RDF::Experimental::VariationsFor(scored.Sum<double>("score"));
        std::ofstream out("found.txt");
        out.precision(17);
        out << sums["nominal"] << " " << sums["size:up"] << " "
            << scored.GetColumnNames().size() - df.GetColumnNames().size();
        """,
        '#include "model.hpp"',
    )
    expected = model.score([[1, 2.5, (2**64 - 1) % 7, 5, -3, size] for size in (1, 2)])
    assert max_difference(np.loadtxt(tmp_path / "found.txt"), [*expected, 1]) < 1e-12


def test_define_restores_what_root_flattens_and_follows_each_dialect(tmp_path):
    run_root(
        tmp_path,
        """
        TFile file("arrays.root", "recreate");
        TTree tree("Events", "");
        float grid[2][3], cube[2][2][2], pt[9], eta;
        int n, id[9], y;
        bool good[9];
        char kind[4];
        tree.Branch("grid", grid, "grid[2][3]/F"), tree.Branch("cube", cube, "cube[2][2][2]/F");
        tree.Branch("n", &n), tree.Branch("pt", pt, "pt[n]/F"), tree.Branch("id", id, "id[n]/I");
        tree.Branch("good", good, "good[n]/O"), tree.Branch("kind", kind, "kind/C");
        tree.Branch("eta", &eta), tree.Branch("y", &y);
        for (int entry = 0; entry < 300; ++entry) {
          y = entry % 2, n = entry % 9, eta = entry % 5 ? gRandom->Gaus(y) : -999;
          strcpy(kind, entry % 3 ? "mu" : "e");
          for (int k = 0; k < 6; ++k) grid[k / 3][k % 3] = gRandom->Gaus(y);
          for (int k = 0; k < 8; ++k) cube[k / 4][k / 2 % 2][k % 2] = gRandom->Gaus();
          for (int k = 0; k < n; ++k)
            pt[k] = gRandom->Exp(30), id[k] = gRandom->Integer(8), good[k] = gRandom->Rndm() < 0.6;
          tree.Fill();
        }
        tree.Write();
        """,
    )
    changed = ("n > 1 ? pt[1] : -1", "abs(eta)", "Sum$(pt[id & 4])", "Sum$(pt[good])", "log(eta)")
    series = ("Median(pt)", "StdDev(Diff(pt))", "Max(Smooth(pt[1:]))", "Spectrum(CumSum(pt))[1]")
    arrays = ("Sum$(grid[1])", "grid[1][2]", "cube[1][0][1]", 'kind == "mu"', "kind")
    sample = {"files": str(tmp_path / "arrays.root"), "label_from": "y"}
    keys = {"features": [*changed, *series, *arrays], "categorical": ["kind"], "missing": [-999]}
    (trained,) = mvakit.train({"samples": [sample], "methods": ["fisher"], **keys}).models.values()
    models = {"trained": trained}
    for dialect in Dialect:
        models[dialect.name] = model_of(Inputs(changed, (-999.0,), dialect=dialect))
    for name, model in models.items():
        mvakit.export(model, tmp_path / f"{name}.hpp", namespace=f"as_{name}")
    defines = "".join(f'df = as_{name}::define(df, "p_{name}");' for name in models)
    run_root(
        tmp_path,
        f"""
        ROOT::RDF::RNode df = ROOT::RDataFrame("Events", "arrays.root");
        {defines}
        auto integers = df.Redefine("good", "ROOT::RVecI(good)");
        as_trained::define(integers, "p_integers").Snapshot("Events", "defined.root", "p_.*");
        """,
        "".join(f'#include "{name}.hpp"\n' for name in models),
    )
    defined, events = columns_of(tmp_path / "defined.root"), columns_of(tmp_path / "arrays.root")
    for name, model in (models | {"integers": trained}).items():
        assert max_difference(defined[f"p_{name}"], model.score(events)) < 1e-6
    assert len({tuple(defined[f"p_{dialect.name}"]) for dialect in Dialect}) == len(Dialect)


def test_a_model_that_knows_no_shapes_gets_them_from_the_file_or_refuses(tmp_path):
    features = ("Sum$(grid[1] * w)", "cube[1][0][1]", "@cube.size()", "Sum$(pt - w[0])", "pt[0]")
    models = {d.name: model_of(Inputs(features, dialect=d)) for d in (Dialect.TMVA, Dialect.V2)}
    for name, model in models.items():
        mvakit.export(model, tmp_path / f"{name}.hpp", namespace=f"as_{name}")
    run_root(
        tmp_path,
        """
        {
          TFile file("arrays.root", "recreate");
          file.mkdir("in")->cd();
          TTree tree("Events", ""), bare("Bare", "");
          float grid[2][3], cube[2][2][2], pt[2];
          std::vector<float> w;
          tree.Branch("grid", grid, "grid[2][3]/F"), tree.Branch("cube", cube, "cube[2][2][2]/F");
          tree.Branch("pt", pt, "pt[2]/F"), tree.Branch("w", &w), bare.Branch("pt", pt, "pt[2]/F");
          for (int entry = 0; entry < 20; ++entry) {
            for (int k = 0; k < 6; ++k) grid[k / 3][k % 3] = gRandom->Gaus();
            for (int k = 0; k < 8; ++k) cube[k / 4][k / 2 % 2][k % 2] = gRandom->Gaus();
            pt[0] = entry, pt[1] = 1, w = {1, -2, pt[0]};
            tree.Fill(), bare.Fill();
          }
          tree.Write(), bare.Write();
        }
        ROOT::RDataFrame df("in/Events", {"arrays.root", "arrays.root"});
        auto both = as_V2::define(as_TMVA::define(df, "p_TMVA"), "p_V2");
        both.Snapshot("Events", "defined.root", "p_.*");

        TChain bare("in/Bare"), other("in/Events");
        bare.Add("arrays.root"), other.Add("arrays.root"), bare.AddFriend(&other);
        std::ofstream out("found.txt");
        out.precision(17);
        try {
          *as_V2::define(ROOT::RDataFrame(bare)).Sum<double>("score");
        } catch (const std::exception& error) {
          out << error.what() << "\\n";
        }
        using Rows = std::vector<ROOT::RVecF>;
        const auto rows = [](const ROOT::RVecF& x, int at, int n) {
          return Rows{ROOT::RVecF(&x[at], &x[at] + n), ROOT::RVecF(&x[at + n], &x[at + n] + n)};
        };
        auto told = ROOT::RDataFrame(bare).Redefine("w", "w")
            .Redefine("grid", [=](const ROOT::RVecF& x) { return rows(x, 0, 3); }, {"grid"})
            .Redefine("cube", [=](const ROOT::RVecF& x) {
              return std::vector<Rows>{rows(x, 0, 2), rows(x, 4, 2)}; }, {"cube"});
        out << *as_V2::define(told).Sum<double>("score");

        ROOT::EnableImplicitMT(2);
        ROOT::RDataFrame threaded("in/Events", "arrays.root");
        out << "\\n" << *as_V2::define(threaded).Sum<double>("score");
        """,
        "".join(f'#include "{name}.hpp"\n' for name in models),
    )
    events = uproot.open(tmp_path / "arrays.root")["in/Events"].arrays()
    defined = columns_of(tmp_path / "defined.root")
    for name, model in models.items():
        assert max_difference(defined[f"p_{name}"], np.tile(model.score(events), 2)) < 1e-6
    message, *totals = (tmp_path / "found.txt").read_text().splitlines()
    assert "is not in the tree's own file" in message
    assert list(map(float, totals)) == pytest.approx([models["V2"].score(events).sum()] * 2)
