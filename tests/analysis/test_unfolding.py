import numpy as np
import pandas as pd
import pytest
import uproot
from numpy.testing import assert_allclose, assert_array_equal

import mvakit

EDGES = [1, 2, 4, 8, 16]
LINEAR = {"regressor": "linear"}

pytestmark = pytest.mark.slow


def events(seed, n, index, resolution=0.25):
    rng = np.random.default_rng(seed)
    energy = 0.7 * (1 - 0.995 * rng.random(n)) ** (1 / (1 - index))
    return pd.DataFrame({"size": rng.normal(np.log(energy), resolution), "energy": energy})


SIMULATION, DATA = events(0, 12_000, 2.0), events(1, 10_000, 2.7)
TRUTH = np.histogram(DATA.energy, EDGES)[0]


def unfold(simulation=SIMULATION, data=DATA, more=(), output=None, sample=None, **keys):
    samples = [
        {"files": simulation, **(sample or {})},
        {"files": data.drop(columns="energy"), "data": True},
        *more,
    ]
    analysis = {"task": "unfolding", "samples": samples, "target": "energy", "edges": EDGES}
    analysis |= {"blind": False, "folds": 2, "methods": {"tikhonov": LINEAR}}
    return mvakit.train(analysis | keys, output)


def errors(record):
    return np.sqrt(np.diag(record["covariance"]))


def assert_agrees(record, truth=TRUTH):
    assert np.abs((record["spectrum"] - truth) / errors(record)).max() < 2.5


def codes(results):
    return {warning["code"] for warning in results.warnings}


@pytest.fixture(scope="module")
def plain():
    return unfold()


def test_the_spectrum_is_that_of_the_data_and_the_model_estimates_the_target(plain):
    record = plain.methods["tikhonov"]
    assert_agrees(record)
    assert not plain.warnings
    parts = np.square([record["data_errors"], record["simulation_errors"]])
    assert_allclose(parts.sum(axis=0), errors(record) ** 2)
    assert np.median(plain.scores.tikhonov / plain.scores.label) == pytest.approx(1, abs=0.05)


def test_the_scale_of_the_simulations_weights_changes_nothing(plain):
    scaled = unfold(sample={"weight": "1/1024"}).methods["tikhonov"]
    assert_array_equal(scaled["spectrum"], plain.methods["tikhonov"]["spectrum"])
    assert_array_equal(scaled["covariance"], plain.methods["tikhonov"]["covariance"])


def test_weights_of_the_data_scale_the_result_and_its_errors(plain):
    samples = [{"files": SIMULATION}, {"files": DATA[["size"]], "data": True, "weight": 4}]
    record, expected = unfold(samples=samples).methods["tikhonov"], plain.methods["tikhonov"]
    assert_allclose(record["spectrum"], 4 * np.array(expected["spectrum"]))
    assert_allclose(errors(record), 4 * errors(expected))


def test_negative_weights_subtract():
    wrong = events(2, 1500, 2.0, resolution=0.8)
    parts = [SIMULATION.assign(w=1.0), wrong.assign(w=1.0), wrong.assign(w=-1.0)]
    record = unfold(pd.concat(parts), sample={"weight": "w"}).methods["tikhonov"]
    assert_agrees(record)
    assert record["pvalue"] > 0.01


def test_a_background_without_the_target_is_subtracted():
    data = pd.concat([DATA, events(2, 3000, 1.8)])
    off = {"files": events(3, 12_000, 1.8)[["size"]], "label": "Background", "weight": 0.25}
    record = unfold(data=data, more=[off]).methods["tikhonov"]
    assert_agrees(record)
    assert min(record["background_errors"]) > 0
    with pytest.raises(mvakit.Error, match="must sum to its yield"):
        unfold(data=data, more=[off | {"weight": 2}])


def test_generated_counts_correct_for_the_acceptance():
    def triggered(table):
        return table[np.random.default_rng(4).random(len(table)) < table.energy / 6]

    generated = np.histogram(SIMULATION.energy, EDGES)[0].tolist()
    record = unfold(triggered(SIMULATION), triggered(DATA), generated_counts=generated)
    assert_agrees(record.methods["tikhonov"])
    assert record.methods["tikhonov"]["acceptance"][-1] == pytest.approx(1)


def fakes(seed, n):
    return pd.DataFrame({"size": np.random.default_rng(seed).normal(1, 0.6, n), "energy": np.nan})


def missed(table, mark=np.nan):
    lost = np.random.default_rng(len(table)).random(len(table)) > table.energy / 6
    return table.assign(size=table["size"].mask(lost, mark)), lost


@pytest.mark.parametrize("method", ["tikhonov", "ibu", "dsea"])
def test_fakes_are_subtracted_and_misses_are_an_inefficiency(method):
    simulation, data = missed(SIMULATION)[0], DATA[~missed(DATA)[1]]
    n_fakes = 2 * simulation["size"].count() // 10, 2 * len(data) // 10
    simulation, data = (
        pd.concat([simulation, fakes(6, n_fakes[0])]),
        pd.concat([data, fakes(7, n_fakes[1])]),
    )
    own = {"classifier": "logistic"} if method == "dsea" else {}
    results = unfold(simulation, data, methods={method: LINEAR | own})
    record = results.methods[method]
    assert_agrees(record)
    assert record["fakes"] == pytest.approx(n_fakes[1], abs=2)
    assert record["resolution"] < 0.3
    assert not results.warnings
    assert results.scores.label.isna().sum() == n_fakes[0]


def test_an_event_that_lacks_a_feature_which_all_data_have_is_a_miss():
    def with_rows(table):
        table = table.assign(id=np.arange(len(table)), pointing=np.arange(len(table)) % 7)
        return pd.concat([table, table])

    simulation = with_rows(pd.concat([missed(SIMULATION, -999)[0], fakes(6, 5)]))
    keys = {"missing": [-999], "event_id": "id", "group": True, "features": ["size", "pointing"]}
    record = unfold(simulation, with_rows(DATA[~missed(DATA)[1]]), **keys).methods["tikhonov"]
    assert_agrees(record)
    assert record["acceptance"][0] == pytest.approx(1.4 / 6, abs=0.03)


def test_rows_with_a_count_have_the_errors_of_their_single_events():
    single = DATA.assign(size=DATA["size"].round(2))
    binned = single.value_counts("size").reset_index()
    expected = unfold(data=single).methods["tikhonov"]
    sample = {"files": binned, "data": True}
    record = unfold(samples=[{"files": SIMULATION}, sample | {"count": "count"}]).methods[
        "tikhonov"
    ]
    assert_allclose(record["covariance"], expected["covariance"])
    with pytest.raises(mvakit.Error, match="write count: count"):
        unfold(samples=[{"files": SIMULATION}, sample | {"weight": "count"}])


@pytest.mark.parametrize("keys", [{"method": "ibu", "iterations": 1}, {"strength": 1e6}])
def test_the_errors_cover_the_bias_of_a_strong_regularisation(keys):
    data = pd.concat([DATA, events(2, 4000, 1.01).query("3.5 < energy < 9")])
    truth = np.histogram(data.energy, EDGES)[0]
    record = unfold(data=data, methods={"tikhonov": keys | LINEAR}).methods["tikhonov"]
    statistical = np.hypot(record["data_errors"], record["simulation_errors"])
    assert np.abs((record["spectrum"] - truth) / statistical).max() > 3
    assert_agrees(record, truth)


def test_copies_of_an_event_count_once(plain):
    def twice(table):
        return pd.concat([table.assign(id=np.arange(len(table)))] * 2)

    once = errors(plain.methods["tikhonov"])
    grouped = unfold(twice(SIMULATION), twice(DATA), event_id="id", group=True).methods["tikhonov"]
    assert_agrees(grouped)
    assert_allclose(errors(grouped), once, rtol=0.15)
    rows = unfold(twice(SIMULATION), twice(DATA), event_id="id").methods["tikhonov"]
    assert_allclose(errors(rows), 2 * once, rtol=0.15)


def test_a_target_of_either_sign_and_a_single_bin():
    edges = [-0.2, 1.0]
    record = unfold(target="log(energy)", edges=edges).methods["tikhonov"]
    assert_agrees(record, np.histogram(np.log(DATA.energy), edges)[0])


def test_a_run_of_all_methods_writes_its_files_and_can_be_resumed_from_its_analysis(tmp_path):
    def saved(name, table):
        holes = np.random.default_rng(5).random(len(table)) < 0.02
        table.assign(size=table["size"].mask(holes)).to_parquet(tmp_path / name)
        return str(tmp_path / name)

    samples = [
        {"files": saved("simulation.parquet", SIMULATION)},
        {"files": saved("data.parquet", DATA[["size"]]), "data": True},
        {"files": saved("off.parquet", DATA[["size"]][:50]), "label": "background", "total": 1},
    ]
    methods = {
        "four": {"method": "ibu", "iterations": 40, "n_estimators": 40},
        "tikhonov": LINEAR,
        "dsea": {"classifier": "logistic", **LINEAR},
    }
    run = unfold(samples=samples, methods=methods, output=tmp_path / "run")
    assert run.best == "four"
    assert (run.methods["four"]["method"], run.methods["four"]["iterations"]) == ("ibu", 40)
    table = pd.read_csv(tmp_path / "run/spectrum.csv")
    assert_array_equal(table.low, EDGES[:-1])
    with uproot.open(tmp_path / "run/histograms.root") as file:
        for name, record in run.methods.items():
            assert_agrees(record)
            assert_allclose(table[name], record["spectrum"])
            assert_allclose(table[f"{name}_error"], errors(record))
            assert_allclose(file[f"{name}/spectrum"].errors(), errors(record))
            assert_allclose(file[f"{name}/covariance"].values(), record["covariance"])
    plots = {path.stem for path in (tmp_path / "run/plots").iterdir()}
    assert {"spectrum", "refolded", "response", "spectrum_correlations", "closure"} <= plots
    again = mvakit.train(tmp_path / "run/analysis.yaml")
    for name, record in run.methods.items():
        assert again.methods[name]["spectrum"] == record["spectrum"]


@pytest.mark.parametrize("method", ["tikhonov", "dsea"])
@pytest.mark.parametrize(
    "step", [{"tune": 2}, {"construct": {"n_features": 1, "generations": 2}}, {"select": "mrmr"}]
)
def test_a_regressor_may_be_tuned_or_given_other_features(method, step):
    own = {"classifier": "logistic"} if method == "dsea" else {}
    assert_agrees(unfold(methods={method: {"n_estimators": 30, **own, **step}}).methods[method])


def test_a_cluster_gives_the_same_spectrum(cluster):
    methods = {"dsea": {"classifier": "logistic", **LINEAR}}
    samples = [{"files": SIMULATION}, {"files": DATA[["size"]], "data": True}]
    keys = {"samples": samples, "target": "energy", "edges": EDGES, "methods": methods, "folds": 2}
    keys |= {"task": "unfolding", "blind": False}
    here, there = (mvakit.train(keys, scheduler=s).methods["dsea"] for s in (None, cluster))
    assert_allclose(there["spectrum"], here["spectrum"], rtol=1e-6)


def test_edges_far_below_the_resolution_are_refused_unless_regularised_by_hand():
    narrow = np.geomspace(1, 8, 31).tolist()
    with pytest.raises(
        mvakit.Error, match=r"too narrow for a resolution of .* such as edges: \[1,"
    ):
        unfold(edges=narrow)
    forced = unfold(edges=narrow, methods={"tikhonov": {"strength": 100, **LINEAR}})
    assert "resolution" in codes(forced)


def test_a_nearly_empty_bin_and_a_wrong_simulation_get_warnings():
    assert "few_events" in codes(unfold(data=DATA[:300]))
    blurred = events(1, 10_000, 2.7, resolution=0.5)
    results = unfold(data=blurred)
    record = results.methods["tikhonov"]
    assert "refolding" in codes(results)
    scale = np.sqrt(record["chi2"] / record["degrees_of_freedom"])
    assert (errors(record) > scale * np.array(record["data_errors"])).all()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"blind": True}, "blind: false"),
        ({"edges": None}, "needs the edges"),
        ({"edges": list(range(1, 200))}, "limit of 100"),
        ({"edges": [1, 2, 500, 900]}, "too few events for a response in the bin 500 to 900"),
        ({"data": DATA[:5]}, "too few events to unfold"),
        ({"target": None}, "needs one target"),
        ({"samples": [{"files": SIMULATION}]}, "data: true"),
        ({"generated_counts": [1e6]}, "each of the 4 bins"),
        ({"generated_counts": [1e6, 1e6, 5, 1e6]}, "bin 4 to 8 more events are selected"),
        ({"methods": ["bdt"]}, "regressor: mlp"),
        ({"methods": ["tikonov"]}, "tikhonov"),
        ({"methods": {"tikhonov": {"iterations": 3}}}, "only to 'ibu', 'dsea'"),
        ({"methods": {"ibu": {"iterations": 0}}}, "iterations"),
        ({"methods": {"ibu": {"regressor": "fisher"}}}, "regressor"),
        ({"split": True, "folds": None}, "combined with 'split'"),
        ({"task": "regression", "generated_counts": [1]}, "only to 'unfolding'"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(mvakit.Error, match=message):
        unfold(**keys)
