"""The sensitivity and the response, against a toy telescope, pyirf and gammapy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mvakit
from mvakit import stats
from mvakit.stats.sensitivity import needed_excess

fits = pytest.importorskip("astropy.io.fits")
pytestmark = pytest.mark.slow

RADIUS, EDGES = 300, [0.2, 0.5, 1.25, 3.2, 8]
GAMMAS = {"index": -2, "range": [0.1, 30], "events": 60_000, "area": np.pi * (100 * RADIUS) ** 2}
PROTONS = GAMMAS | {"events": 300_000, "viewcone": 3}
CUT = {"merit": "sensitivity", "energy": "estimate", "true_energy": "energy", "edges": EDGES}
CUT |= {"theta2": "theta^2", "offset": "offset", "true_offset": "true_offset"}


def showers(seed, thrown, shift, index=2):
    """Those that a telescope detects. It resolves energies to 20%, and directions to 0.1°."""
    rng, ends = np.random.default_rng(seed), np.power(thrown["range"], 1.0 - index)
    energy = rng.uniform(*sorted(ends), thrown["events"]) ** (1 / (1 - index))
    n = len(energy := energy[rng.random(len(energy)) < energy / (1 + energy)])
    true = thrown.get("viewcone", 0) * np.sqrt(rng.random(n))
    dx, dy = rng.normal(0, 0.1, (2, n))
    table = {"energy": energy, "estimate": energy * rng.lognormal(0, 0.2, n), "true_offset": true}
    table |= {"theta": np.hypot(dx, dy), "offset": np.hypot(true + dx, dy)}
    return pd.DataFrame(table).assign(x=rng.normal(shift, 1, n))


def analysis(gammas=GAMMAS, protons=PROTONS, cut=None, output=None, seed=0, **keys):
    samples = [
        {
            "name": name,
            "files": showers(seed + k, thrown, shift),
            "label": name,
            "generated": thrown,
        }
        for k, (name, thrown, shift) in enumerate([("gamma", gammas, 2.5), ("proton", protons, 0)])
    ]
    defaults = {"signal": "gamma", "features": ["x"], "methods": ["fisher"], "folds": 2}
    defaults |= {"define": {"energy": {"unit": "TeV"}}, "cut": CUT | (cut or {})}
    return mvakit.train({"samples": samples, **defaults, **keys}, output)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sensitivity") / "run"


@pytest.fixture(scope="module")
def run(folder):
    return analysis(GAMMAS | {"events": 400_000}, output=folder)


def test_the_needed_excess_meets_the_strictest_of_three_conditions():
    few, some, many = needed_excess(np.array([0.01, 100, 1e6]), 0.2)
    assert (few, many) == (10, 5e4)
    assert stats.li_ma_significance(100 + some, 500, 0.2) == pytest.approx(5)


def test_the_cuts_leave_what_they_claim_of_a_source_and_of_the_protons(run):
    record, model = run.methods["fisher"]["sensitivity"], run.models["fisher"]
    assert model.cuts.thresholds == tuple(record["threshold"])
    # Other showers, thrown as 50 hours of the Crab, and as one minute of protons.
    integral = GAMMAS["area"] * (0.1**-1.62 - 30**-1.62) / 1.62
    source = showers(5, GAMMAS | {"events": round(2.83e-11 * integral * 180_000)}, 2.5, 2.62)
    n_protons = round(9.8e-6 * integral * np.pi * np.radians(3) ** 2 * 600)
    protons = showers(6, PROTONS | {"events": n_protons}, 0, 2.62).query("offset < 2")
    for k in range(2):
        on, off = (
            table[
                table.estimate.between(*EDGES[k : k + 2])
                & (model.score(table) >= record["threshold"][k])
            ]
            for table in (source, protons)
        )
        theta2 = record["theta2_cut"][k]
        assert np.sum(on.theta**2 < theta2) == pytest.approx(record["signal"][k], rel=0.07)
        assert len(off) * 300 * theta2 / 4 == pytest.approx(record["background"][k], rel=0.5)
    assert_allclose(record["relative"], record["plain_relative"], rtol=0.5)
    assert {"sensitivity", "effective_area", "point_spread"} <= set(run.plots)


def test_diffuse_gamma_rays_and_a_split_give_the_sensitivity_of_a_point_source(run):
    expected = run.methods["fisher"]["sensitivity"]
    for keys in ({"gammas": GAMMAS | {"viewcone": 1.5}}, {"split": [0.2, 0.1, 0.7], "folds": None}):
        found = analysis(**keys).methods["fisher"]["sensitivity"]
        error = np.hypot(found["relative_error"], expected["relative_error"])
        assert (np.abs(np.subtract(found["relative"], expected["relative"])) < 2 * error).all()


def observed(run):
    """The source's events past the cuts, and the flux that they were thrown with."""
    record = run.methods["fisher"]["sensitivity"]
    table = showers(7, GAMMAS | {"events": 400_000}, 2.5, 2.5).query("0.2 < estimate < 8")
    index = np.searchsorted(EDGES, table.estimate) - 1
    passes = run.models["fisher"].score(table) >= np.take(record["threshold"], index)
    norm = 1.5 * 400_000 / (0.1**-1.5 - 30**-1.5) / GAMMAS["area"] / 1000
    return table[passes & (table.theta**2 < np.take(record["theta2_cut"], index))], norm


def test_the_response_unfolds_the_flux_of_other_events(run, folder):
    (events, norm), edges = observed(run), np.array([0.3, 0.8, 2, 5])
    keys = {"response": {"file": str(folder / "irf.fits"), "offset": 0.5}, "livetime": 1000}
    keys |= {"features": ["estimate"], "edges": list(edges), "selection": "estimate > 0.2"}
    results = mvakit.train({"samples": [{"files": events, "data": True}], "blind": False, **keys})
    expected = -norm * np.diff(edges**-1.5) / 1.5 / np.diff(edges)
    assert_allclose(results.methods["tikhonov"]["flux"], expected, rtol=0.1)


@pytest.mark.external
def test_the_response_and_the_sensitivity_are_pyirfs(tmp_path):
    import astropy.units as u
    from astropy.table import QTable
    from pyirf import irf, sensitivity, spectral
    from pyirf.binning import create_histogram_table
    from pyirf.cuts import evaluate_binned_cut
    from pyirf.simulations import SimulatedEventsInfo

    gammas = GAMMAS | {"viewcone": 1.5}
    run = analysis(gammas, output=tmp_path / "run")
    record, bins, ring = run.methods["fisher"]["sensitivity"], EDGES * u.TeV, [0, 1] * u.deg
    cuts = QTable({"low": bins[:-1], "high": bins[1:], "center": (bins[:-1] + bins[1:]) / 2})
    tables, thrown = [], []
    for label, keys, flux in (
        (1, gammas, spectral.CRAB_HEGRA),
        (0, PROTONS, spectral.IRFDOC_PROTON_SPECTRUM),
    ):
        rows = run.scores[run.scores.label == label]
        table = QTable(
            {"true_energy": rows.energy.values * u.TeV, "reco_energy": rows.estimate.values * u.TeV}
        )
        table["theta"] = np.sqrt(rows["theta^2"].values) * u.deg
        table["true_source_fov_offset"] = rows.true_offset.values * u.deg
        table["reco_source_fov_offset"] = rows.offset.values * u.deg
        cone = [0, keys["viewcone"]] * u.deg
        thrown.append(
            SimulatedEventsInfo(keys["events"], 0.1 * u.TeV, 30 * u.TeV, RADIUS * u.m, -2, *cone)
        )
        simulated = spectral.PowerLaw.from_simulation(thrown[-1], 50 * u.h)
        simulated = simulated.integrate_cone(*ring) if label else simulated
        table["weight"] = spectral.calculate_event_weights(table["true_energy"], flux, simulated)
        cuts["cut"] = record["threshold"]
        tables.append(
            table[
                evaluate_binned_cut(
                    rows.fisher.values, table["reco_energy"], cuts, np.greater_equal
                )
            ]
        )
    cuts["cut"] = np.sqrt(record["theta2_cut"]) * (1 + 1e-12) * u.deg
    signal = tables[0][
        evaluate_binned_cut(tables[0]["theta"], tables[0]["reco_energy"], cuts, np.less)
    ]
    with fits.open(tmp_path / "run/irf.fits") as file:

        def edges(name, axis):
            row = QTable.read(file[name])[0]
            return np.append(row[f"{axis}_LO"], row[f"{axis}_HI"][-1])

        true = edges("EFFECTIVE AREA", "ENERG")
        theirs = {
            "EFFECTIVE AREA": irf.effective_area_per_energy_and_fov(signal, thrown[0], true, ring),
            "ENERGY DISPERSION": irf.energy_dispersion(
                signal, true, ring, edges("ENERGY DISPERSION", "MIGRA")
            ),
            "PSF": irf.psf_table(tables[0], true, edges("PSF", "RAD"), ring),
            "BACKGROUND": irf.background_2d(tables[1], bins, ring, 50 * u.h),
        }
        for name, values in theirs.items():
            ours = u.Quantity(QTable.read(file[name]).columns[-1][0]).T
            assert_allclose(ours.value, u.Quantity(values).to_value(ours.unit), rtol=1e-6)
    on = create_histogram_table(signal[signal["true_source_fov_offset"] < ring[1]], bins)
    off = sensitivity.estimate_background(tables[1], bins, cuts, 0.2, *ring)
    found = sensitivity.calculate_sensitivity(on, off, 0.2)["relative_sensitivity"]
    assert_allclose(record["plain_relative"], found, rtol=1e-5)


@pytest.mark.external
def test_gammapy_reads_the_response_and_predicts_other_events(run, folder):
    import astropy.units as u
    from gammapy.irf import load_irf_dict_from_file
    from gammapy.maps import MapAxis

    irfs = load_irf_dict_from_file(folder / "irf.fits")
    assert set(irfs) == {"aeff", "edisp", "psf", "bkg", "rad_max"}
    (events, norm), offset = observed(run), 0.5 * u.deg
    true = MapAxis.from_energy_bounds(0.1, 30, 200, unit="TeV", name="energy_true")
    kernel = irfs["edisp"].to_edisp_kernel(offset, true, MapAxis.from_energy_edges(EDGES * u.TeV))
    area = irfs["aeff"].evaluate(offset=offset, energy_true=true.center).to_value("cm2")
    counts = (-1000 * norm * np.diff(true.edges.value**-1.5) / 1.5 * area) @ kernel.data
    assert_allclose(counts, np.histogram(events.estimate, EDGES)[0], rtol=0.15)
    radius = irfs["psf"].containment_radius(0.68, energy_true=1 * u.TeV, offset=offset)
    assert radius.to_value("deg") == pytest.approx(0.151, rel=0.08)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"define": {}}, "'energy' has no unit"),
        ({"cut": {"livetime": 0}}, "livetime: .*greater than 0"),
        ({"cut": {"edges": [0.01, 1]}}, "outside the signal's thrown range"),
        ({"cut": {"offset": None}}, "needs 'offset'"),
        ({"cut": {"offsets": [0, 5]}}, "within the thrown cone of 0° to 3°"),
        ({"cut": {"fluxes": {"protons": "E^-3"}}}, "Did you mean 'proton'"),
        ({"cut": {"fluxes": {"proton": "energy^-3"}}}, "may use only E"),
        ({"cut": {"efficiency": 0.5}}, "no effect"),
        ({"cut": {"merit": "asimov"}}, "serves only with merit: sensitivity"),
        ({"protons": GAMMAS}, "must be diffuse"),
        ({"gammas": GAMMAS | {"viewcone": 2}, "cut": {"true_offset": None}}, "needs true_offset"),
        ({"systematics": {"norm": {"rate": 0.1}}}, "cannot be combined with 'systematics'"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(mvakit.Error, match=message):
        analysis(**{"protons": PROTONS | {"events": 5000}} | keys)
