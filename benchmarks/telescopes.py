"""The telescope chain on public events, and pseudo-experiments for fluxes and significances.

python benchmarks/telescopes.py DATA [examples] [directions] [crab] [fluxes] [sensitivity]
    [magic] [no-source]
"""

import shutil
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.integrate import quad
from scipy.special import ndtr
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import KFold, cross_val_predict

import mvakit
from mvakit import stats
from mvakit.stats.cut import PARTS
from mvakit.stats.sensitivity import BackgroundEvents, SourceEvents, best_cuts, needed_excess

EXAMPLES = Path(__file__).parents[1] / "examples"
ALPHA = 0.2
REGIONS = {"on_region": "on", "off_region": "!on", "alpha": ALPHA}
CRAB_TIME = 36459.7
OFF = [f"off{k}" for k in range(1, 6)]


def example(data, name, analysis):
    with tempfile.TemporaryDirectory() as folder:
        for source in (EXAMPLES, data):
            shutil.copytree(source / name, folder, dirs_exist_ok=True)
            Path(folder).chmod(0o700)
        return mvakit.train(Path(folder, analysis))


def examples(data):
    for name in ("fact", "cta"):
        methods = example(data, name, "energy.yaml").methods
        found = methods["bdt"]
        print(f"{name}: coverage {found['coverage']:.1%} ± {found['coverage_error']:.1%}")
    for method, found in methods.items():
        events, rows = found["log_resolution"], found["rows"]["log_resolution"]
        print(
            f"cta, {method}: resolution in ln E {rows:.3f} a row, {events:.3f} ± "
            f"{found['log_resolution_error']:.3f} an event, {1 - events / rows:.1%} better"
        )


def directions(data):
    sample = {"files": str(data / "neutrinos/km3net_numu.h5"), "tree": "reco/gandalf"}
    sample["friends"] = [{"tree": "mc_tracks", "by": ["event_id"], "as": "list", "name": "mc"}]
    start = [f"dir_{c}" for c in "xyz"]
    target = {"direction": [f"mc.dir_{c}[0]" for c in "xyz"], "start": start}
    run = mvakit.train({"samples": [sample], "target": target, "event_id": "event_id"})
    scores = run.scores
    fit = pd.read_hdf(sample["files"], sample["tree"]).loc[scores.entry, start].to_numpy().T

    def vector(name):
        zenith, azimuth = scores[f"{name}_zenith"], scores[f"{name}_azimuth"]
        return np.sin(zenith) * np.cos(azimuth), np.sin(zenith) * np.sin(azimuth), np.cos(zenith)

    sector = scores.label_azimuth % (2 * np.pi) // (np.pi / 3)
    for name, found in {"track fit": fit, **{name: vector(name) for name in run.methods}}.items():
        cosine = np.sum(np.multiply(found, vector("label")), axis=0)
        errors = pd.Series(np.degrees(np.arccos(cosine.clip(-1, 1))))
        coverage = run.methods[name]["coverage"] if name in run.methods else np.nan
        print(
            f"km3net, {name}: median {errors.median():.2f}°, in sectors of azimuth "
            f"{errors.groupby(sector).median().round(1).tolist()}, coverage {coverage:.1%}"
        )
    for name in ("fact", "cta"):
        found = example(data, name, "direction.yaml").methods["bdt"]
        for rows, own in (("an event", found), ("an image", found.get("rows"))):
            if own:
                print(f"{name}, {rows}: 68% {own['angle_68']:.3f} ± {own['angle_68_error']:.3f}")


def crab_analysis(data, **keys):
    folder = data / "fact"
    file = {"files": str(folder / "crab.parquet")}
    off = " || ".join(f"theta_deg_off_{k}^2 < 0.03" for k in range(1, 6))
    samples = [
        file | {"data": True, "selection": "theta_deg^2 < 0.03"},
        file | {"label": "background", "selection": off, "weight": ALPHA},
    ]
    analysis = {"task": "unfolding", "samples": samples, "features": ["ENERGY"], "blind": False}
    analysis |= {"response": {"file": str(folder / "fact_irf.fits"), "offset": 0.6}}
    return analysis | {"livetime": CRAB_TIME, "edges": [0.5, 1, 2, 4, 8, 16]} | keys


def published_crab(edges):
    """The mean in each bin of FACT's spectrum in the joint-crab paper."""

    def flux(energy):
        return 3.49e-11 * energy ** (-2.54 - 0.42 * np.log10(energy))

    return np.array([quad(flux, a, b)[0] / (b - a) for a, b in pairwise(edges)])


def gammapy_crab(data, edges):
    """The mean flux in each bin: of gammapy's fitted log-parabola, and of its flux points."""
    import astropy.units as u
    from gammapy import datasets, estimators, irf, maps, modeling
    from gammapy.modeling.models import LogParabolaSpectralModel, SkyModel

    events, file = pd.read_parquet(data / "fact/crab.parquet"), data / "fact/fact_irf.fits"
    estimated = maps.MapAxis.from_energy_bounds(0.25, 32, 28, unit="TeV")
    true = maps.MapAxis.from_energy_bounds(0.217, 49, 200, unit="TeV", name="energy_true")
    region = maps.RegionGeom.create("icrs;circle(83.63,22.01,0.173)")
    bins, offset = region.to_cube([estimated]), 0.6 * u.deg

    def counts(*angles):
        energies = np.concatenate([events.ENERGY[events[name] ** 2 < 0.03] for name in angles])
        found = np.histogram(energies, estimated.edges.value)[0]
        return maps.RegionNDMap.from_geom(bins, data=found.reshape(-1, 1, 1).astype(float))

    dispersion = irf.EnergyDispersion2D.read(file, hdu="ENERGY DISPERSION")
    dispersion.normalize()  # the file has probabilities, where gammapy expects densities
    area = irf.EffectiveAreaTable2D.read(file, hdu="EFFECTIVE AREA")
    exposure = area.evaluate(offset=offset, energy_true=true.center).to_value("m2") * CRAB_TIME
    dataset = datasets.SpectrumDatasetOnOff(
        counts=counts("theta_deg"),
        counts_off=counts(*(f"theta_deg_off_{k}" for k in range(1, 6))),
        acceptance=maps.RegionNDMap.from_geom(bins, data=1.0),
        acceptance_off=maps.RegionNDMap.from_geom(bins, data=1 / ALPHA),
        exposure=maps.RegionNDMap.from_geom(
            region.to_cube([true]), data=exposure.reshape(-1, 1, 1), unit="m2 s"
        ),
        edisp=irf.EDispKernelMap.from_edisp_kernel(
            dispersion.to_edisp_kernel(offset, true, estimated), geom=region
        ),
        mask_safe=bins.energy_mask(0.4 * u.TeV, 30 * u.TeV),
    )
    model = LogParabolaSpectralModel(amplitude="3e-11 cm-2 s-1 TeV-1", reference="1 TeV", beta=0.1)
    dataset.models = [SkyModel(spectral_model=model, name="crab")]
    modeling.Fit().run([dataset])
    ends = edges * u.TeV
    fitted = model.integral(ends[:-1], ends[1:]).to_value("cm-2 s-1")
    points = estimators.FluxPointsEstimator(ends, source="crab", selection_optional=[]).run(
        [dataset]
    )
    return fitted / np.diff(edges), points.flux.quantity.to_value("cm-2 s-1").ravel() / np.diff(
        edges
    )


def crab(data):
    """Needs gammapy. Each time is that of a second call, after all imports."""
    analysis, seconds = crab_analysis(data), []
    edges = np.array(analysis["edges"])
    calls = [lambda: mvakit.train(analysis).methods["tikhonov"], lambda: gammapy_crab(data, edges)]
    record, (fitted, points) = (call() for call in calls)
    for call in calls:
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    table = {"mvakit": record["flux"], "error": np.sqrt(np.diag(record["flux_covariance"]))}
    table |= {"gammapy's fit": fitted, "gammapy's points": points}
    print(pd.DataFrame(table, edges[:-1]).div(published_crab(edges), axis=0).round(2))
    gap = record["flux"] - published_crab(edges)
    print(f"χ² = {gap @ np.linalg.solve(record['flux_covariance'], gap):.1f}")
    widths = np.diff(edges) * (edges[:-1] >= 1)
    print(
        f"1 to 16 TeV: {widths @ record['flux']:.3g} ± "
        f"{np.sqrt(widths @ record['flux_covariance'] @ widths):.2g}, published "
        f"{widths @ published_crab(edges):.3g}, gammapy {widths @ fitted:.3g}. "
        f"{seconds[0]:.2f} s, and gammapy {seconds[1]:.2f} s"
    )


def detected(rng, n, index):
    """Of n events from 0.3 to 100 TeV. Their chance rises with the energy."""
    energy = rng.uniform(100 ** (1 - index), 0.3 ** (1 - index), n) ** (1 / (1 - index))
    energy = energy[rng.random(n) < 0.8 * energy / (2 + energy)]
    return pd.DataFrame({"energy": energy, "size": rng.normal(np.log(energy), 0.25)})


def fluxes(data, runs=60, n=20_000, area=1e9, seconds=1e5, norm=1e-10):
    """Each run has a new simulation, and new events of the flux norm·E^−2.5."""
    edges = np.geomspace(1, 32, 6)
    truth = -norm * np.diff(edges**-1.5) / 1.5 / np.diff(edges)
    crossing = norm * area * seconds * (0.3**-1.5 - 100**-1.5) / 1.5
    methods = {name: {"regressor": "linear"} for name in ("tikhonov", "ibu")}
    keys = {"task": "unfolding", "target": "energy", "features": ["size"], "edges": list(edges)}
    keys |= {"livetime": seconds, "blind": False, "folds": 2, "methods": methods}

    def thrown(rng):
        generated = {"index": 2, "range": [0.3, 100], "events": n, "area": area}
        return {"files": detected(rng, n, 2), "generated": generated}

    def uneven(rng):
        table = detected(rng, n, 1.5)
        table["w"] = area * 2 * (0.3**-0.5 - 100**-0.5) * table.energy**1.5 / n
        table["w"] *= rng.lognormal(-0.5, 1, len(table))
        return {"files": table, "exposure": "w"}

    for simulation in (thrown, uneven):
        pulls = {name: [] for name in methods}
        for rng in map(np.random.default_rng, range(runs)):
            recorded = {"files": detected(rng, rng.poisson(crossing), 2.5)[["size"]], "data": True}
            run = mvakit.train({"samples": [simulation(rng), recorded], **keys})
            for name, found in run.methods.items():
                errors = np.sqrt(np.diag(found["flux_covariance"]))
                pulls[name].append((found["flux"] - truth) / errors)
        for name, own in pulls.items():
            print(
                f"{simulation.__name__}, {name}: mean {np.mean(own):.2f}, width {np.std(own):.2f}, "
                f"in each bin {np.std(own, axis=0).round(2)}",
                flush=True,
            )


def sensitivity(data, runs=500, n=5000):
    """Normal scores, a normal point spread and uneven weights: any cuts' true yields are known."""
    for expected in (1e3, 1e5):  # background events in a deg² of θ²
        pulls, ratios = [], []
        for rng in map(np.random.default_rng, range(runs)):
            weight, part = rng.lognormal(-0.32, 0.8, (2, n)) / n, rng.integers(PARTS, size=(2, n))
            theta2 = rng.exponential(0.02, n)
            source = SourceEvents(rng.normal(2.5, 1, n), 1000 * weight[0], part[0], theta2)
            background = BackgroundEvents(rng.normal(size=n), expected * weight[1], part[1])
            cuts = best_cuts(source, background, ALPHA, 10)
            signal = 1000 * ndtr(2.5 - cuts.threshold) * (1 - np.exp(-cuts.theta2_cut / 0.02))
            true = needed_excess(expected * ndtr(-cuts.threshold) * cuts.theta2_cut, ALPHA) / signal
            pulls.append((cuts.factor - true) / cuts.error)
            ratios.append(np.array([cuts.factor, cuts.plain]) / true)
        print(
            f"background {expected:g}: pulls {np.mean(pulls):.2f} ± {np.std(pulls):.2f}; "
            f"quoted and plain over true: {np.mean(ratios, axis=0).round(3)}"
        )


def magic_events(data):
    table = pd.read_csv(data / "magic/magic04.data", header=None).add_prefix("x")
    kind = table.pop("x10")
    return table[kind == "g"], table[kind == "h"]


def on_off(events, cut=REGIONS, **keys):
    analysis = {"task": "on_off", "samples": [{"files": events, "data": True}], "blind": False}
    return mvakit.train({**analysis, "cut": cut, **keys})["cut"]


def magic(data, draws=6):
    """250 gammas in the on region, among all 6,688 hadrons."""
    gammas, hadrons = magic_events(data)
    found = []
    for seed in range(100, 100 + draws):
        rng = np.random.default_rng(seed)
        background = hadrons.assign(on=rng.random(len(hadrons)) < ALPHA / (1 + ALPHA))
        events = pd.concat([background, gammas.sample(250, random_state=seed).assign(on=True)])
        forest = RandomForestClassifier(min_samples_leaf=30, random_state=seed)
        folds = KFold(5, shuffle=True, random_state=seed)
        x, on = events.drop(columns="on"), events["on"]
        score = cross_val_predict(forest, x, on, cv=folds, method="predict_proba")[:, 1]
        peer, ours = stats.best_cut(on, score, merit="on_off", alpha=ALPHA), on_off(events)
        found.append(
            {
                "no cut": ours["without_cut"],
                "scikit-learn, plain": peer.plain_significance,
                "scikit-learn, best_cut": peer.significance,
                "on_off, plain": ours["plain_significance"],
                "on_off": ours["significance"],
            }
        )
    table = pd.DataFrame(found)
    print(pd.concat([table, table.mean().to_frame("mean").T]).round(2).to_string())


def no_source(data, size=1500):
    hadrons = magic_events(data)[1]

    def with_regions(rng):
        events = hadrons.sample(size, random_state=rng)
        return events.assign(on=rng.random(size) < ALPHA / (1 + ALPHA))

    def with_angles(rng):
        place = rng.normal(0, 0.7, (size, 2)) @ [1, 1j]
        angles = np.abs(place - 0.6 * np.exp(2j * np.pi * np.arange(6) / 6)[:, None]) ** 2
        events = hadrons.sample(size, random_state=rng)
        return events.assign(**dict(zip(["theta2", *OFF], angles, strict=True)))

    def random_score(rng):
        on = rng.random(size) < ALPHA / (1 + ALPHA)
        return vars(stats.best_cut(on, rng.random(size), merit="on_off", alpha=ALPHA))

    angles = {"theta2": "theta2", "theta2_off": OFF}
    cases = {
        "best_cut, random scores": (1000, random_score),
        "on_off, defaults": (250, lambda rng: on_off(with_regions(rng))),
        "on_off, fisher": (250, lambda rng: on_off(with_regions(rng), methods=["fisher"])),
        "on_off, fisher, θ²": (
            150,
            lambda rng: on_off(with_angles(rng), angles, methods=["fisher"]),
        ),
    }
    for name, (runs, experiment) in cases.items():
        cuts = [experiment(np.random.default_rng(seed)) for seed in range(runs)]
        z, plain = (np.array([c[k] for c in cuts]) for k in ("significance", "plain_significance"))
        print(
            f"{name}: {runs} runs, mean {z.mean():.2f} ± {z.std() / runs**0.5:.2f}, width "
            f"{z.std():.2f}, above 2σ {np.mean(z > 2):.1%} (plain: {np.mean(plain > 2):.0%})",
            flush=True,
        )


if __name__ == "__main__":
    parts = {"examples": examples, "directions": directions, "crab": crab, "fluxes": fluxes}
    parts |= {"sensitivity": sensitivity, "magic": magic, "no-source": no_source}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
