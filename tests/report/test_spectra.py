"""Stacked plots: their numbers against NumPy's histograms, and what they show."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose
from toys import analyse, gaussians

import mvakit
from mvakit.analysis.checks.bins import rounded_edges
from mvakit.report import drawing, style
from mvakit.report.stacks import stacked_figure

EDGES = np.linspace(0, 200, 11)

pytestmark = pytest.mark.slow


def simulate(seed, size, is_signal=False):
    rng = np.random.default_rng(seed)
    mass = rng.normal(110, 5, size) if is_signal else rng.exponential(70, size)
    weight = rng.choice([0.6, -0.2], size, p=[0.875, 0.125])
    return pd.DataFrame({"x": rng.normal(2 * is_signal, 1, size), "mass": mass, "w": weight})


TABLES = {"higgs": simulate(0, 600, True), "top": simulate(1, 1500), "dy": simulate(2, 2500)}
DATA = simulate(3, 2000).drop(columns="w")


def search(data=DATA, output=None, **keys):
    samples = [
        {"name": name, "files": table, "label": int(name == "higgs"), "weight": "w"}
        for name, table in TABLES.items()
    ]
    analysis = {
        "samples": [*samples, {"files": data, "data": True}],
        "define": {"mass": {"title": r"$m_{\mu\mu}$", "unit": "GeV", "bins": [10, 0, 200]}},
        "features": ["x"],
        "spectators": ["mass"],
        "methods": ["fisher"],
        "folds": 2,
        "blind": "abs(mass - 110) < 15",
        "plots": {"experiment": "CMS", "label": "Preliminary", "luminosity": 138, "energy": 13},
    }
    return mvakit.train(analysis | keys, output)


def counted(values, weights=None):
    return np.histogram(np.clip(values, 0, 199), EDGES, weights=weights)[0]


def texts(figure):
    return {text.get_text(): text for text in figure.findobj(Text)}


@pytest.fixture(scope="module")
def results():
    return search()


def test_each_sample_has_its_signed_yields_before_and_after_the_cut(results):
    spectra, scores = results["spectra"]["mass"], results.scores
    passing = scores[scores.fisher >= results["cut"]["threshold"]]
    for region, events in (("all", scores), ("after_cut", passing)):
        assert_allclose(spectra[region]["edges"], EDGES)
        for name, rows in events.groupby("sample"):
            sums = spectra[region]["samples"][name]
            assert sums["signal"] == (name == "higgs")
            assert_allclose(sums["yields"], counted(rows.mass, rows.weight), atol=1e-9)
            assert_allclose(sums["variances"], counted(rows.mass, rows.weight**2), atol=1e-9)


def test_data_are_hidden_in_each_bin_that_the_blinded_window_touches(results):
    expected = counted(DATA.mass).tolist()
    expected[4:7] = [None] * 3
    assert results["spectra"]["mass"]["all"]["recorded"]["yields"] == expected


def test_in_other_variables_data_and_simulation_both_leave_the_window_out(results):
    spectra, top = results["spectra"]["x"], TABLES["top"]
    assert spectra["all"]["recorded"] is None
    shown = spectra["unblinded"]
    assert sum(shown["recorded"]["yields"]) == (abs(DATA.mass - 110) >= 15).sum()
    assert_allclose(sum(shown["samples"]["top"]["yields"]), top.w[abs(top.mass - 110) >= 15].sum())


def test_the_band_adds_shapes_and_rates_in_quadrature():
    systematics = {"scale": {"up": {"mass": "1.1 * mass"}}, "rate": {"rate": 0.2, "samples": "top"}}
    down, up = search(systematics=systematics)["spectra"]["mass"]["all"]["systematic"]
    background = pd.concat([TABLES["top"], TABLES["dy"]])
    shape = counted(1.1 * background.mass, background.w) - counted(background.mass, background.w)
    top = counted(TABLES["top"].mass, TABLES["top"].w)
    assert_allclose(up, np.hypot(shape, 0.2 * top))
    assert_allclose(down, np.hypot(shape, top - top / 1.2))


def test_the_ratio_panel_divides_data_by_the_sum_of_the_backgrounds(results):
    figure = results.plot("spectrum_mass")
    main, ratio = figure.axes
    background = sum(counted(TABLES[name].mass, TABLES[name].w) for name in ("top", "dy"))
    assert_allclose(np.max([step.get_data().values for step in main.patches[:2]], 0), background)
    expected = counted(DATA.mass) / background
    expected[4:7] = np.nan
    assert_allclose(ratio.containers[0][0].get_ydata().astype(float), expected)
    assert main.get_ylabel() == "Events / 20 GeV"
    assert ratio.get_xlabel() == r"$m_{\mu\mu}$ [GeV]"
    assert ratio.xaxis.label.get_parse_math()
    assert {"CMS", "Preliminary", "138 fb⁻¹ (13 TeV)", "Blinded"} <= texts(figure).keys()


def test_every_plot_has_the_label_and_a_file_in_each_format(tmp_path):
    plots = {"experiment": "FACT", "label": "$broken_$", "formats": ["svg", "PNG"]}
    results = analyse(gaussians(400), tmp_path / "run", features=["a"], plots=plots)
    files = {path.name for path in (tmp_path / "run/plots").iterdir()}
    assert files == {f"{name}.{kind}" for name in results.plots for kind in ("svg", "png")}
    assert "spectrum_a" in results.plots
    for path in (tmp_path / "run/plots").glob("*.svg"):
        assert "FACT" in path.read_text(encoding="utf-8")


def test_a_run_without_the_keys_draws_no_spectra():
    assert not {"spectra", "score_spectrum", "plot_style"} & analyse(gaussians(400)).keys()


def test_an_unknown_format_is_refused_before_training():
    with pytest.raises(mvakit.Error, match="formats"):
        analyse(gaussians(400), plots={"formats": ["eps"]})


@pytest.mark.parametrize(
    ("title", "typeset"),
    [("$H_T$", True), ("$H_$", False), (r"$\nonsense$", False), (r"$\hspace{9999}x$", False)],
)
def test_a_title_is_typeset_if_it_can_be_and_an_expression_never(title, typeset):
    with style.using({"columns": {"ht": {"title": title, "unit": None}}}):
        figure, axes = drawing.new_figure()
        axes.set(xlabel=drawing.axis_title("ht"), ylabel=drawing.axis_title("Sum$(a) + Sum$(b)"))
        drawing.finish(figure)
    assert axes.get_xlabel() == title
    assert axes.xaxis.label.get_parse_math() == typeset
    assert not axes.yaxis.label.get_parse_math()


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("yields", [[0, 0], [-1, -2], [3, -1]])
def test_empty_and_negative_bins_can_be_drawn(yields, log):
    sums = {"yields": yields, "variances": [1, 1]}
    samples = {f"b{k}": {**sums, "signal": k == 0} for k in range(10)}
    data = {"yields": [0, None], "variances": [0, None]}
    histograms = {"edges": [0, 1, 2], "samples": samples, "recorded": data}
    figure = stacked_figure(histograms, "x", log=log)
    assert "3 others" in texts(figure)
    assert np.isfinite([axes.get_ylim() for axes in figure.axes]).all()


def test_rows_of_one_event_fluctuate_as_one():
    table = gaussians(600).assign(id=range(600))
    once, twice = (
        analyse(rows, features=["a"], event_id="id", plots=True)["spectra"]["a"]["all"]["samples"]
        for rows in (table, pd.concat([table, table]))
    )
    assert sum(twice["1"]["variances"]) == 4 * sum(once["1"]["variances"])


def test_rounded_bins_cover_the_range():
    rng = np.random.default_rng(0)
    for low, width in rng.normal(size=(100, 2)) * 10.0 ** rng.integers(-3, 4, (100, 2)):
        edges = rounded_edges(np.linspace(low, low + abs(width), 26))
        assert edges[0] <= low < low + abs(width) <= edges[-1]
        assert 17 <= len(edges) <= 39


def test_the_logarithmic_roc_curve_reaches_a_well_simulated_tail():
    table = gaussians(3000)
    table["w"] = np.where((table.label == 0) & (table.a + table.b > 1.5), 1e-4, 1)
    axes = analyse(table, sample={"weight": "w"}).plot("roc_log").axes[0]
    assert axes.get_xlim()[0] < 1e-6


def test_an_end_bin_that_is_mostly_overflow_says_so(results):
    shown = texts(results.plot("spectrum_mass"))
    assert "with overflow" in shown
    assert "with underflow" not in shown


def test_a_title_for_an_unknown_sample_gets_a_warning():
    (warning,) = analyse(gaussians(), plots={"legend": {"evnts": "Simulation"}}).warnings
    assert warning["code"] == "unused_key"
    assert "'events'" in warning["message"]
