"""A toy of dimuon events: a narrow resonance made with forward jets, Drell-Yan and top pairs."""

from pathlib import Path
from typing import Any, NamedTuple

import awkward as ak
import numpy as np
import uproot

from mvakit.arrays import Float64


class Process(NamedTuple):
    expected: float  # events at the demo's luminosity
    mass_slope: float  # GeV; 0 for the resonance
    recoil: float  # the scale of the pair's transverse momentum, as a share of its mass
    jets: float
    jet_spread: float  # in pseudorapidity
    b_share: float
    missing: float  # GeV
    negative: float  # the share of negative weights


RESONANCE = Process(50, 0, 0.3, 2.0, 2.4, 0.02, 14, 0.0)
DRELL_YAN = Process(3500, 40, 0.12, 0.9, 1.5, 0.03, 13, 0.12)
TTBAR = Process(1000, 70, 0.24, 2.8, 1.2, 0.45, 45, 0.0)


def write_samples(folder: Path) -> None:
    rng = np.random.default_rng(2012)
    simulated = {
        "resonance": _events(RESONANCE, 6000, rng),
        "drell_yan_1": _events(DRELL_YAN, 6000, rng),
        "drell_yan_2": _events(DRELL_YAN, 6000, rng),
        "ttbar": _events(TTBAR, 3000, rng),
    }
    parts = [
        _events(p._replace(negative=0), rng.poisson(p.expected), rng)
        for p in (RESONANCE, DRELL_YAN, TTBAR)
    ]
    recorded = ak.without_field(ak.concatenate(parts), "genWeight")
    recorded = recorded[rng.permutation(len(recorded))]
    for number, (name, events) in enumerate({**simulated, "recorded": recorded}.items()):
        columns = {field: events[field] for field in events.fields}
        with uproot.recreate(folder / f"{name}.root") as file:
            file.mktree("Events", {"event": 10**6 * number + np.arange(len(events)), **columns})
            if name in simulated:
                file.mktree("Runs", {"genEventSumw": np.array([ak.sum(events.genWeight)], float)})


def _events(process: Process, size: int, rng: np.random.Generator) -> Any:
    resonant = not process.mass_slope
    mass = rng.normal(150, 3, size) if resonant else 110 + rng.exponential(process.mass_slope, size)
    recoil = mass * process.recoil * rng.gamma(2.0, 0.7, size)
    cosine = rng.uniform(-1, 1, size)
    if process is not RESONANCE:  # nearer the beam, as in 1 + cos²θ
        cosine = np.where(rng.random(size) < 0.25, np.cbrt(cosine), cosine)
    counts = rng.poisson(process.jets, size)
    n_jets = counts.sum()
    from_b = rng.random(n_jets) < process.b_share
    jets = {
        "pt": 25 + rng.exponential(15 + 0.4 * np.repeat(recoil, counts)),
        "eta": rng.normal(0, process.jet_spread, n_jets).clip(-4.7, 4.7),
        "btag": np.where(from_b, rng.beta(4, 1, n_jets), rng.beta(1, 7, n_jets)),
    }
    scalars = {
        "mass": mass,
        "dimuon_pt": recoil,
        "MET_pt": rng.rayleigh(process.missing + 1.5 * counts),
        "genWeight": np.where(rng.random(size) < process.negative, -1, 1)
        * rng.lognormal(0, 0.2, size),
    }
    return ak.Array(
        {
            **{name: values.astype(np.float32) for name, values in scalars.items()},
            "Muon": _by_pt(_muons(mass, recoil, cosine, rng), np.full(size, 2)),
            "Jet": _by_pt(jets, counts),
        }
    )


def _muons(
    mass: Float64, recoil: Float64, cosine: Float64, rng: np.random.Generator
) -> dict[str, Float64]:
    """A decay at rest, boosted across the beam by the recoil and along it by a rapidity."""
    angle, rapidity = rng.uniform(-np.pi, np.pi, len(mass)), rng.normal(0, 0.9, len(mass))
    half, sine = np.outer([1, -1], mass / 2), np.sqrt(1 - cosine**2)
    along, across, forward = half * sine * np.cos(angle), half * sine * np.sin(angle), half * cosine
    pt = np.hypot(np.hypot(1, recoil / mass) * along + recoil / 2, across)
    return {"pt": pt.T.ravel(), "eta": (np.arcsinh(forward / pt) + rapidity).T.ravel()}


def _by_pt(columns: dict[str, Any], counts: Any) -> Any:
    lists = ak.unflatten(
        ak.zip({name: v.astype(np.float32) for name, v in columns.items()}), counts
    )
    return lists[ak.argsort(lists.pt, ascending=False)]
