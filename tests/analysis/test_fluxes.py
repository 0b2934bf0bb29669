"""Fluxes from what was thrown, from exposures, and from a published response."""

import numpy as np
import pandas as pd
import pytest
import telescopes
import uproot
from numpy.testing import assert_allclose
from telescopes import published_crab

import mvakit

pytestmark = pytest.mark.slow

EDGES = np.geomspace(1, 32, 6)
AREA, TIME = 1e9, 1e5
THROWN = {"index": -2, "range": [0.3, 100], "events": 40_000, "area": AREA}


def throw(rng, n, index, low=0.3, high=100):
    """The detected ones of n events. Their chance rises with the energy."""
    ends = np.array([low, high]) ** (1 - index)
    energy = rng.uniform(*sorted(ends), n) ** (1 / (1 - index))
    energy = energy[rng.random(n) < 0.8 * energy / (2 + energy)]
    return pd.DataFrame({"energy": energy, "size": rng.normal(np.log(energy), 0.25)})


def observe(rng, norm=1e-10, high=100):
    """Of the flux norm·E^−2.5."""
    crossing = norm * AREA * TIME * (0.3**-1.5 - high**-1.5) / 1.5
    return throw(rng, rng.poisson(crossing), 2.5, high=high)[["size"]]


def true_flux(norm=1e-10):
    return -norm * np.diff(EDGES**-1.5) / 1.5 / np.diff(EDGES)


RNG = np.random.default_rng(0)
SIMULATION, DATA = throw(RNG, 40_000, 2), observe(RNG)


def unfold(sample=None, data=DATA, more=(), output=None, **keys):
    sample = {"files": SIMULATION, "generated": THROWN} | (sample or {})
    analysis = {"task": "unfolding", "samples": [sample, {"files": data, "data": True}, *more]}
    analysis |= {"target": "energy", "features": ["size"], "edges": list(EDGES), "livetime": TIME}
    analysis |= {"blind": False, "folds": 2, "methods": {"tikhonov": {"regressor": "linear"}}}
    return mvakit.train(analysis | keys, output)


def flux_of(*arguments, **keys):
    return unfold(*arguments, **keys).methods["tikhonov"]


def errors(record):
    return np.sqrt(np.diag(record["flux_covariance"]))


def assert_agrees(record, truth):
    assert np.abs((record["flux"] - truth) / errors(record)).max() < 2.8


@pytest.fixture(scope="module")
def plain():
    return flux_of()


def test_pulls_against_the_known_flux_are_standard():
    rng, pulls = np.random.default_rng(1), []
    for _ in range(16):
        sample = {"files": throw(rng, 15_000, 2), "generated": THROWN | {"events": 15_000}}
        record = flux_of(sample, observe(rng))
        pulls.append((record["flux"] - true_flux()) / errors(record))
    assert np.mean(pulls) == pytest.approx(0, abs=0.25)
    assert np.std(pulls) == pytest.approx(1, abs=0.2)


def test_the_effective_area_is_that_of_the_detector(plain):
    middles = np.sqrt(EDGES[1:] * EDGES[:-1])
    assert_allclose(plain["effective_area"], AREA * 0.8 * middles / (2 + middles), rtol=0.08)
    assert plain["flux_upper_limits"] == [None] * 5


def test_every_way_to_say_what_was_thrown_gives_the_same_flux(plain):
    pytest.importorskip("astropy")
    with_units = {"index": 2, "range": ["300 GeV", "0.1 PeV"], "area": "1e5 m²"}
    one_weight = f"{AREA} * (1 / 0.3 - 1 / 100) * energy^2 / 40000"
    for sample in (
        {"generated": THROWN | with_units},
        {"generated": None, "exposure": one_weight},
    ):
        record = flux_of(sample, define={"energy": {"unit": "TeV"}})
        assert_allclose(record["flux"], plain["flux"], rtol=1e-6)
        assert_allclose(errors(record), errors(plain), rtol=1e-6)
    assert_agrees(flux_of({"weight": "energy^-0.5"}), true_flux())
    diffuse = flux_of({"generated": THROWN | {"viewcone": 60}})
    assert_allclose(np.pi * np.array(diffuse["flux"]), plain["flux"])
    assert diffuse["flux_unit"] == "cm⁻² s⁻¹ (unit of E)⁻¹ sr⁻¹"


def test_productions_that_overlap_are_combined():
    high = throw(np.random.default_rng(2), 5000, 1.5, low=5)
    more = [
        {"files": high, "generated": THROWN | {"index": 1.5, "range": [5, 100], "events": 5000}}
    ]
    assert_agrees(flux_of(more=more), true_flux())


def test_a_flux_may_have_fakes_misses_and_a_background():
    def others(seed, n):
        return pd.DataFrame({"size": np.random.default_rng(seed).normal(1, 1, n)})

    lost = SIMULATION.assign(size=np.nan)[:5000]
    simulation = pd.concat([SIMULATION, lost, others(3, len(SIMULATION) // 10)])
    data = pd.concat([DATA, others(4, len(DATA) // 10), others(5, 2000)])
    off = {"files": others(6, 10_000), "label": "background", "weight": 0.2}
    systematics = {"alpha": {"rate": 0.05, "samples": ["background"]}}
    record = flux_of({"files": simulation}, data, [off], systematics=systematics)
    assert_agrees(record, true_flux())
    seen = np.dot(record["systematics"]["alpha"], record["acceptance"])
    assert seen == pytest.approx(-0.05 * 2000 * 0.83, rel=0.2)  # of which that share is inside


def test_systematics_enter_the_covariance(plain):
    systematics = {
        "area": {"rate": {"up": 1.02, "down": 0.9}},
        "mirrors": {"up": {"w": "1.05 * w"}},
        "light": {"up": {"size": "size + 0.04"}, "down": {"size": "size - 0.04"}},
    }
    record = flux_of({"files": SIMULATION.assign(w=1.0), "weight": "w"}, systematics=systematics)
    assert_allclose(record["flux"], plain["flux"])
    shifts = {k: np.divide(v, record["spectrum"]) for k, v in record["systematics"].items()}
    assert_allclose(shifts["area"], -0.1, rtol=0.01)
    assert_allclose(shifts["mirrors"], 1 / 1.05 - 1, rtol=0.01)
    # The counts fall as E^−1.5, less the rise of the area.
    assert np.mean(shifts["light"]) == pytest.approx(-0.04 * 1.2, abs=0.015)
    added = np.subtract(record["flux_covariance"], plain["flux_covariance"])
    relative = added / np.outer(plain["flux"], plain["flux"])
    assert relative[0, 1] == pytest.approx(sum(s[0] * s[1] for s in shifts.values()), rel=0.1)


def test_a_run_has_limits_where_it_sees_nothing_and_writes_the_flux(here):
    data = observe(np.random.default_rng(3), 3e-12, high=8)
    SIMULATION.to_parquet("simulation.parquet")
    data.to_parquet("data.parquet")
    run = unfold({"files": "simulation.parquet"}, "data.parquet", output="run")
    record = run.methods["tikhonov"]
    assert [limit is None for limit in record["flux_upper_limits"]] == [True] * 3 + [False] * 2
    events = record["flux_upper_limits"][-1] * record["effective_area"][-1] * TIME * 16
    assert 3 < events < 6
    assert {"flux", "effective_area", "response"} <= set(run.plots)
    assert_allclose(pd.read_csv("run/spectrum.csv").tikhonov_flux, record["flux"])
    with uproot.open("run/histograms.root") as file:
        assert_allclose(file["tikhonov/flux"].errors(), errors(record))
    assert mvakit.train("run/analysis.yaml").methods["tikhonov"]["flux"] == record["flux"]


def test_ctapipes_files_say_what_was_thrown(shared):
    file = str(shared / "data/cta/cta_gammas_diffuse.dl1.h5")
    table = pd.read_hdf(file, "simulation/event/subarray/shower")
    keys = {"target": "true_energy", "features": ["e := log(true_energy) + sin(true_x_max) / 4"]}
    keys |= {"edges": [0.1, 0.5, 2.5, 12.5], "livetime": 1}
    sample = {"files": file, "tree": "simulation/event/subarray/shower", "generated": None}
    record = flux_of(sample, table, **keys)
    # 100,000 showers, 20 times each, within 1,900 m and 10°.
    extent = np.pi * 1.9e5**2 * 2 * np.pi * (1 - np.cos(np.radians(10)))
    norm = 2e6 / extent / (1 / 0.003 - 1 / 330)
    assert_allclose(record["flux"], norm / np.array([0.1 * 0.5, 0.5 * 2.5, 2.5 * 12.5]), rtol=0.05)
    assert record["flux_unit"] == "cm⁻² s⁻¹ TeV⁻¹ sr⁻¹"


@pytest.mark.parametrize(
    ("sample", "keys", "message"),
    [
        ({}, {"livetime": 0}, "livetime: .*greater than 0"),
        ({}, {"livetime": None}, "needs livetime"),
        ({}, {"edges": [1, 10, 200]}, "outside the thrown range, which is 0.3 to 100"),
        ({"generated": None, "exposure": "energy^2"}, {"edges": [0.1, 1, 10]}, "outside the range"),
        ({"generated": None}, {}, "nothing says what the sample .* has thrown"),
        ({"generated": THROWN | {"range": ["300 GeV", 100]}}, {}, "'energy' has no unit"),
        ({"generated": THROWN | {"range": [0.5, 100]}}, {}, "events lie outside the thrown range"),
        ({"generated": THROWN | {"area": "5 TeV"}}, {}, "no number with a unit like cm2"),
        ({"generated": THROWN | {"area": 0}}, {}, "area: It must be positive"),
        ({"generated": THROWN | {"events": 4000}}, {}, "more events .* than were thrown"),
        ({"exposure": "energy"}, {}, "generated or exposure, not both"),
        ({"weight": "exp(size)"}, {}, "call it train_weight"),
    ],
)
def test_mistakes_are_named(sample, keys, message):
    with pytest.raises(mvakit.Error, match=message):
        unfold(sample, **keys)


def crab_analysis(shared, **keys):
    return telescopes.crab_analysis(shared / "data", **keys)


def test_the_crabs_flux_is_the_published_one(shared):
    pytest.importorskip("astropy")
    for record in mvakit.train(crab_analysis(shared, methods=["tikhonov", "ibu"])).methods.values():
        gap, covariance = (
            record["flux"] - published_crab(record["edges"]),
            record["flux_covariance"],
        )
        assert gap @ np.linalg.solve(covariance, gap) < 11.07  # 95% for five bins
        widths = np.diff(record["edges"]) * [0, 1, 1, 1, 1]
        assert abs(widths @ gap) < np.sqrt(widths @ covariance @ widths)


def test_a_published_response_takes_systematics(shared, here):
    pytest.importorskip("astropy")
    systematics = {"area": {"rate": 0.1}, "bias": {"up": {"ENERGY": "1.1 * ENERGY"}}}
    analysis = crab_analysis(shared, methods=["tikhonov", "ibu"], systematics=systematics)
    analysis["response"]["energy_scale"] = 0.1
    run = mvakit.train(analysis, "run")
    assert {warning["code"] for warning in run.warnings} <= {"few_events"}
    for record in run.methods.values():
        assert_allclose(np.divide(record["systematics"]["area"], record["spectrum"]), -0.1, 0.02)
        # Above the threshold, the integral flux falls about as E^−1.8.
        for name in ("bias", "energy_scale"):
            shift = sum(record["systematics"][name][1:]) / sum(record["spectrum"][1:])
            assert shift == pytest.approx(1.1**1.8 - 1, abs=0.08)
    assert mvakit.train("run/analysis.yaml").methods["ibu"]["flux"] == record["flux"]


@pytest.mark.external
def test_the_crabs_flux_is_gammapys(shared):
    record = mvakit.train(crab_analysis(shared)).methods["tikhonov"]
    model, points = telescopes.gammapy_crab(shared / "data", record["edges"])
    assert np.abs((record["flux"] - points) / errors(record)).max() < 2
    # Its points are not deconvolved, so the sharper test is the flux above 1 TeV.
    widths = np.diff(record["edges"]) * (np.array(record["edges"][:-1]) > 0.9)
    error = np.sqrt(widths @ record["flux_covariance"] @ widths)
    assert widths @ record["flux"] == pytest.approx(widths @ model, abs=error)


def test_the_crabs_flux_depends_on_no_unit_nor_on_a_cut_in_energy(shared):
    pytest.importorskip("astropy")
    plain = mvakit.train(crab_analysis(shared)).methods["tikhonov"]
    keys = {"features": ["1000 * ENERGY"], "edges": [1000 * edge for edge in plain["edges"]]}
    in_gev = mvakit.train(crab_analysis(shared, **keys)).methods["tikhonov"]
    assert_allclose(1000 * np.array(in_gev["flux"]), plain["flux"], rtol=0.01)
    assert in_gev["energy_unit"] == "GeV"
    cut = mvakit.train(crab_analysis(shared, selection="ENERGY > 0.8")).methods["tikhonov"]
    assert_agrees(cut, published_crab(cut["edges"]))


def test_a_response_that_does_not_serve_is_refused(shared, here):
    fits = pytest.importorskip("astropy.io.fits")
    with fits.open(shared / "data/fact/fact_irf.fits") as file:
        file[1].header["HDUCLAS3"] = "FULL-ENCLOSURE"
        file[2].columns["MATRIX"].name = "matrix"  # which is the same in FITS
        file.writeto("enclosing.fits")
        file[1].columns["EFFAREA"].unit = ""
        file.writeto("bare.fits")
    file, events = crab_analysis(shared)["response"]["file"], crab_analysis(shared)["samples"][0]
    for keys, message in [
        ({"response": {"file": "bare.fits", "offset": 0.6}}, "EFFAREA .* has no unit"),
        ({"response": {"file": "enclosing.fits", "offset": 0.6}}, "Add containment"),
        ({"response": {"file": events["files"], "offset": 0.6}}, "no FITS file"),
        ({"response": {"file": "absent.fits", "offset": 0.6}}, "absent.fits"),
        ({"response": {"file": file, "offset": 3}}, "outside its 0° to 2.25°"),
        ({"edges": [0.1, 1, 10]}, "outside the range of the response in TeV"),
        ({"features": ["1000 * ENERGY"]}, "Check the unit"),
        ({"features": ["ENERGY", "RA"]}, "the one feature"),
        ({"methods": ["dsea"]}, "nothing is trained"),
        ({"livetime": None}, "livetime"),
    ]:
        with pytest.raises(mvakit.Error, match=message):
            mvakit.train(crab_analysis(shared, **keys))
    half = {"file": "enclosing.fits", "offset": 0.6, "containment": 0.5}
    halved, plain = (
        mvakit.train(crab_analysis(shared, **k)).methods["tikhonov"]
        for k in ({"response": half}, {})
    )
    assert_allclose(halved["flux"], 2 * np.array(plain["flux"]))
