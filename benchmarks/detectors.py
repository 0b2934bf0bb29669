"""Networks on a detector's raw data, beside `bdt` on the usual summary features.

python benchmarks/detectors.py [camera | pulses]

The showers and the pulses are toy simulations. The pulses lie on IceCube's sensors, whose places
come from ../shared/data/neutrinos. Each analysis uses one split, and all options are the defaults.
"""

import os
import sys
import tempfile
from pathlib import Path

import awkward as ak
import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

import mvakit

SHARED = Path(os.environ.get("MVAKIT_SHARED", Path(__file__).parents[2] / "shared"))
SPLIT = [0.6, 0.1, 0.3]
LIGHT_IN_VACUUM, LIGHT_IN_ICE = 0.2998, 0.2210  # m/ns
MOST_PULSES = 48


def hexagonal_camera(n_rings):
    """The places of the pixels, in units of their distance, in rings around the middle."""
    a, b = np.mgrid[-n_rings : n_rings + 1, -n_rings : n_rings + 1].reshape(2, -1)
    ring = np.max(np.abs([a, b, a + b]), axis=0)
    x, y = a + b / 2, b * np.sqrt(3) / 2
    order = np.lexsort((np.arctan2(y, x), ring))[: np.sum(ring <= n_rings)]
    return pd.DataFrame({"x": x[order], "y": y[order]})


def showers(pixels, n_events, rng):
    """A gamma ray is one skewed ellipse. A proton is several, and a fifth have a muon's arc."""
    place = pixels.x.to_numpy() + 1j * pixels.y.to_numpy()
    radius, is_gamma = np.abs(place).max(), rng.random(n_events) < 0.5
    images = np.zeros((n_events, len(place)), np.float32)
    for image, gamma in zip(images, is_gamma, strict=True):
        size = 120 * rng.uniform(0.03, 1) ** -0.8
        centre = 0.6 * radius * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
        axis = np.exp(2j * np.pi * rng.random())
        for share in rng.dirichlet(np.ones(1 if gamma else 2 + rng.poisson(1.5))):
            offset = 0 if gamma else rng.normal(0, 1.3) + 1j * rng.normal(0, 0.8)
            turn = 1 if gamma else np.exp(1j * rng.normal(0, 0.4))
            local = ((place - centre) / axis - offset) / turn
            growth = (size * share / 200) ** 0.12
            length, width = growth * np.array([1.7, 0.75]) * rng.lognormal(0, 0.2, 2)
            along = local.real / length
            light = np.exp(-0.5 * (along**2 + (local.imag / width) ** 2)) * (1 + np.tanh(along))
            image += size * share * light / max(light.sum(), 1e-9)
        if not gamma and rng.random() < 0.2:
            middle = centre + rng.normal(0, 3) + 1j * rng.normal(0, 3)
            bright = np.exp(2 * np.cos(np.angle(place - middle) - rng.uniform(0, 2 * np.pi)))
            light = np.exp(-2 * (np.abs(place - middle) - 6) ** 2) * bright
            image += rng.uniform(20, 80) * light / light.sum()
    images = rng.poisson(images) + rng.normal(0, 1.2, images.shape)
    return images.astype(np.float32), is_gamma


def image_parameters(pixels, images):
    """Hillas's moments after a cleaning at two levels, with concentrations, leakage and islands."""
    place = pixels.x.to_numpy() + 1j * pixels.y.to_numpy()
    touches = csr_array(np.abs(np.abs(place[:, None] - place) - 1) < 0.1, dtype=np.float32)
    core = (images > 5) & ((images > 2.5) @ touches > 0)
    kept = core | ((images > 2.5) & (core @ touches > 0))
    size = (images * kept).sum(1) + 1e-6
    share = images * kept / size[:, None]
    centre = share @ place
    offset = place - centre[:, None]
    local = offset * np.exp(-0.5j * np.angle((share * offset**2).sum(1)))[:, None]
    features = {"size": size, "distance": np.abs(centre), "n_pixels": kept.sum(1)}
    for name, values in {"length": local.real, "width": local.imag}.items():
        spread = features[name] = np.sqrt((share * values**2).sum(1)) + 1e-6
        features[f"{name}_skewness"] = np.abs((share * values**3).sum(1)) / spread**3
        features[f"{name}_kurtosis"] = (share * values**4).sum(1) / spread**4
    return features | {
        "brightest": share.max(1),
        "concentration": (share * (np.abs(offset) < 1.5)).sum(1),
        "leakage": share @ (touches.sum(0) < 6),
        "outside": (images * ~kept).sum(1),
        "islands": np.array([connected_components(touches[k][:, k])[0] for k in kept]),
    }


def neutrinos(sensors, n_events, rng):
    """A cascade is a flash of light. A track is a weaker one, from which a muon leaves."""
    is_track, events = rng.random(n_events) < 0.5, []
    for track in is_track:
        hit = []
        while len(hit) < 10:
            vertex, direction = rng.uniform(-400, 400, 3), rng.normal(size=3)
            direction /= np.linalg.norm(direction)
            light = 25 * rng.lognormal(0, 0.6)
            steps = np.arange(0, rng.uniform(60, 300) if track else 1, 20.0)
            shares = rng.exponential(size=len(steps)) * np.where(steps == 0, 6, 1)
            paths = sensors - (vertex + steps[:, None] * direction)[:, None]
            r = np.linalg.norm(paths, axis=2) + 5
            forwards = 1 + 0.6 * (paths @ direction) / r
            mean = light * (shares / shares.sum())[:, None] * forwards * np.exp(-r / 45) * 8 / r
            source, sensor = np.unravel_index(
                rng.choice(mean.size, rng.poisson(mean.sum()), p=mean.ravel() / mean.sum()), r.shape
            )
            way = r[source, sensor]
            t = steps[source] / LIGHT_IN_VACUUM + way / LIGHT_IN_ICE + rng.gamma(way / 35, 60)
            hit, n_noise = np.unique(sensor), rng.poisson(3)
        sensor = np.append(sensor, rng.integers(len(sensors), size=n_noise))
        t = np.append(t, rng.uniform(-500, 3000, n_noise)) + rng.normal(10_000, 300)
        order = np.argsort(t)
        hit, first, count = np.unique(sensor[order], return_index=True, return_counts=True)
        charge = rng.normal(count, 0.3 * np.sqrt(count)).clip(0.1)
        events.append(np.column_stack([sensors[hit], t[order][first], charge]))
    return events, is_track


def pulse_summary(pulses):
    """Charges, the tensor of inertia, the spread in time and a line fit, with and without noise."""
    summary = {}
    near = np.linalg.norm(pulses[:, :3] - np.median(pulses[:, :3], axis=0), axis=1) < 250
    for name, part in {"all": pulses, "near": pulses[near] if near.sum() > 3 else pulses}.items():
        place, t, q = part[:, :3], part[:, 3], part[:, 4]
        centre = np.average(place, 0, q)
        moments = np.cov(part[:, :4].T, aweights=q, ddof=0)
        low, middle, high = np.sqrt(np.abs(np.linalg.eigvalsh(moments[:3, :3])))
        first, median, last = np.quantile(t, [0.1, 0.5, 0.9])
        values = {
            "sensors": len(q),
            "strings": len(np.unique(place[:, 0])),
            "charge": q.sum(),
            "brightest": q.max() / q.sum(),
            "depth": centre[2],
            "radius": np.hypot(*centre[:2]),
            "low": low,
            "middle": middle,
            "high": high,
            "duration": np.sqrt(moments[3, 3]),
            "rise": median - first,
            "fall": last - median,
            "speed": np.linalg.norm(moments[3, :3]) / moments[3, 3],
            "drift": np.linalg.norm(place[t <= median].mean(0) - place[t >= median].mean(0)),
        }
        summary |= {f"{key}_{name}": value for key, value in values.items()}
    return summary


def show(title, events, **keys):
    sample = {"files": events, "label_from": "is_signal"}
    results = mvakit.train({"samples": [sample], "signal": "true", "split": SPLIT, **keys})
    for name, method in results["methods"].items():
        print(
            f"| {title} | `{name}` | {method['auc']:.4f} ± {method['auc_error']:.4f} |", flush=True
        )


def camera(n_events):
    pixels = hexagonal_camera(13)
    images, is_gamma = showers(pixels, n_events, np.random.default_rng(0))
    summary = image_parameters(pixels, images)
    events = summary | {"image": images, "is_signal": is_gamma, "event": np.arange(n_events)}
    keys = {"event_id": "event"}
    show("Image parameters", events, features=list(summary), methods=["bdt"], **keys)
    with tempfile.TemporaryDirectory() as folder:
        pixels.to_csv(path := Path(folder, "pixels.csv"), index=False)
        show("Pixels", events, features=["image"], define={"image": {"pixels": path}}, **keys)


def pulses(n_events=10_000):
    table = pd.read_parquet(SHARED / "data/neutrinos/icecube86.parquet")
    sensors = table[table.dom_z < 600][["dom_x", "dom_y", "dom_z"]].to_numpy(float)
    lists, is_track = neutrinos(sensors, n_events, np.random.default_rng(0))
    summary = pd.DataFrame(map(pulse_summary, lists))
    flat, counts = np.concatenate(lists), list(map(len, lists))
    events = {name: ak.unflatten(flat[:, k].copy(), counts) for k, name in enumerate("xyztq")}
    events |= dict(summary) | {"is_signal": is_track, "event": np.arange(n_events)}
    print(f"{np.mean(counts):.0f} pulses an event")
    keys = {"event_id": "event"}
    show("Summaries", events, features=list(summary), methods=["bdt"], **keys)
    relative = [f"{name} - Sum(q * {name}) / Sum(q)" for name in "xyzt"]
    hits = {"features": [*relative, "log(q)"], "sort": "q", "max": MOST_PULSES}
    keys |= {"features": [], "collections": {"pulses": hits}}
    show("Pulses", events, methods=["deepsets", "transformer"], **keys)
    keys["collections"] = {"pulses": hits | {"pairs": {name: name for name in "xyzt"}}}
    show("Pulses with `pairs`", events, **keys)


if __name__ == "__main__":
    if "pulses" not in sys.argv:
        camera(10_000)
        camera(30_000)
    if "camera" not in sys.argv:
        pulses()
