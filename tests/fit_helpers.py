"""A small search, and readers of a run's fit inputs that share no code with mvakit."""

import json

import numpy as np
import pandas as pd
import uproot

import mvakit


def events(size, shift, seed, negative=0.0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "a": rng.normal(shift, 1, size),
            "b": rng.normal(shift / 2, 1, size),
            "mass": rng.normal(125, 4, size) if shift > 1 else rng.uniform(100, 150, size),
            "jets": rng.integers(0, 3, size),
            "w": np.where(rng.random(size) < negative, -1, 1) * rng.lognormal(0, 0.2, size),
            "event": np.arange(size),
        }
    )


TABLES = {
    "sig": events(2000, 1.5, 1),
    "top": events(3000, 0.4, 2, negative=0.1),
    "jets": events(4000, -0.2, 3, negative=0.1),
}
TOTALS = {"sig": 40, "top": 600, "jets": 1500}
SYSTEMATICS = {
    "scale": {"up": {"a": "a + 0.05"}, "down": {"a": "a - 0.04"}},
    "slope": {"up": {"w": "w * (1 + 0.03 * b)"}, "samples": ["top", "sig"]},
    "top_rate": {"rate": 0.1, "samples": ["top"]},
    "efficiency": {"rate": 0.08, "samples": ["sig"]},
}


def search(output=None, recorded=None, several_classes=False, totals=TOTALS, **keys):
    samples = [
        {
            "name": name,
            "files": table,
            "label": name if several_classes else "signal" if name == "sig" else "background",
            "weight": "w",
            "total": totals[name],
        }
        for name, table in TABLES.items()
    ]
    if recorded is not None:
        samples.append({"name": "recorded", "files": recorded, "data": True})
    defaults = {"features": ["a", "b"], "methods": ["fisher"], "folds": 2, "event_id": "event"}
    return mvakit.train({"samples": samples, **defaults, **keys}, output)


def card_yields(path, systematic=None, side="Up"):
    """For each channel of a datacard, its total expected yields and its observation."""
    lines = [line.split() for line in path.read_text().splitlines() if not line.startswith("--")]
    rows = {}
    for words in lines:
        rows.setdefault(words[0], []).append(words[1:])
    shapes = {(process, channel): rest for process, channel, *rest in rows["shapes"]}

    def histogram(process, channel, variation=""):
        file, *patterns = shapes.get((process, channel)) or shapes["*", channel]
        key = patterns[bool(variation)].replace("$PROCESS", process)
        with uproot.open(path.parent / file) as opened:
            return opened[key.replace("$SYSTEMATIC", variation)].values()

    channels, processes, rates = rows["bin"][1], rows["process"][0], rows["rate"][0]
    kind, *effects = rows[systematic][0] if systematic else [None] + ["-"] * len(rates)
    factors = {(w[2], w[3]): float(w[4]) for w in lines if w[1] == "rateParam" and w[4] != "1"}
    totals = dict.fromkeys(channels, 0.0)
    for channel, process, rate, effect in zip(channels, processes, rates, effects, strict=True):
        yields = histogram(process, channel)
        np.testing.assert_allclose(yields.sum(), float(rate), rtol=1e-9)
        if effect == "1" and kind in ("shape", "shape?"):
            yields = histogram(process, channel, systematic + side)
        elif effect != "-":
            assert kind in ("lnN", "shape?")
            *down, up = map(float, effect.split("/"))
            yields = yields * (up if side == "Up" else down[0] if down else 1 / up)
        totals[channel] = totals[channel] + yields * factors.get((channel, process), 1)
    observed = {channel: histogram("data_obs", channel) for channel in rows["bin"][0]}
    stated = np.array(rows["observation"][0], float)
    np.testing.assert_allclose([counts.sum() for counts in observed.values()], stated, rtol=1e-9)
    assert int(rows["imax"][0][0]) == len(observed)
    assert int(rows["jmax"][0][0]) == len(set(processes)) - 1
    assert int(rows["kmax"][0][0]) == sum(words[1] in ("shape", "shape?", "lnN") for words in lines)
    return totals, observed


def assert_card_matches_workspace(card, workspace_path, systematics):
    import pyhf

    workspace = pyhf.Workspace(json.loads(workspace_path.read_text()))
    model = workspace.model()
    shifted = [(name, side) for name in systematics for side in ("Up", "Down")]
    for name, side in [(None, "Up"), *shifted]:
        parameters = np.array(model.config.suggested_init())
        if name:
            parameters[model.config.par_slice(name)] = 1 if side == "Up" else -1
        expected = model.expected_actualdata(parameters)
        totals, observed = card_yields(card, name, side)
        assert set(totals) == set(model.config.channels)
        for channel, bins in model.config.channel_slices.items():
            np.testing.assert_allclose(totals[channel], expected[bins], rtol=1e-9)
            np.testing.assert_allclose(observed[channel], workspace.observations[channel])


def pyhf_cls(workspace_path, mu):
    """What the command `pyhf cls` prints."""
    from click.testing import CliRunner
    from pyhf.cli import cli

    ran = CliRunner().invoke(cli, ["cls", str(workspace_path), "--test-poi", str(mu)])
    assert ran.exit_code == 0, ran.output
    return json.loads(ran.stdout)


def binned(name, yields, label=None, n=400, **other_weights):
    """A sample whose column m is the bin, and whose weights w add up to these yields."""
    rng = np.random.default_rng(len(name))
    columns = {"w": yields, **other_weights}
    table = {key: np.repeat(np.array(sums, float) / n, n) for key, sums in columns.items()}
    table["m"] = np.repeat(np.arange(len(yields)) + 0.5, n)
    label = label or ("signal" if name == "signal" else "background")
    table["x"] = rng.normal(label == "signal", 1, len(table["m"]))
    return {"files": table, "name": name, "label": label, "weight": "w"}


def binned_fit(samples, counts=None, output=None, fit=(), **keys):
    """A fit of m in samples from `binned`, to these counts or blind."""
    n_bins = len(set(samples[0]["files"]["m"]))
    if counts is not None:
        m = np.r_[np.repeat(np.arange(n_bins) + 0.5, counts), -5.0]  # one lies outside
        samples = [*samples, {"files": {"m": m, "x": np.sin(np.arange(len(m)))}, "data": True}]
        keys.setdefault("blind", False)
    fit = {"variable": "m", "edges": list(range(n_bins + 1)), **dict(fit)}
    defaults = {"features": ["x"], "methods": ["fisher"], "folds": 2, "cut": False}
    return mvakit.train({"samples": samples, "fit": fit, **defaults, **keys}, output)


def counting_experiment(signal, background, count=None, error=1e-5, modifiers=()):
    """A workspace of one channel. `modifiers` are the signal's, and `error` is relative."""
    signal, background = np.atleast_1d(signal, background)
    mu = {"name": "mu", "type": "normfactor", "data": None}
    gammas = {"name": "staterror_c", "type": "staterror", "data": error * background}
    samples = [
        {"name": "s", "data": signal, "modifiers": [mu, *modifiers]},
        {"name": "b", "data": background, "modifiers": [gammas]},
    ]
    return {
        "version": "1.0.0",
        "channels": [{"name": "c", "samples": samples}],
        "observations": [{"name": "c", "data": background if count is None else count}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
    }


def rate(name, up):
    return {"name": name, "type": "normsys", "data": {"hi": up, "lo": 1 / up}}


def assert_cabinetry_agrees(spec, fit, tolerance=0.02):
    """In μ, its interval, the pulls and the free factors, to this share of their errors."""
    import cabinetry

    model, data = cabinetry.model_utils.model_and_data(spec)
    theirs = cabinetry.fit.fit(model, data, minos=["mu"], goodness_of_fit=True)
    values, errors = (dict(zip(theirs.labels, a, strict=True)) for a in theirs[:2])
    strength = fit["signal_strength"]
    ends = values["mu"] + np.array([0, *theirs.minos_uncertainty["mu"]])
    ours = [strength[key] for key in ("value", "low", "high")]
    np.testing.assert_allclose(ours, ends, rtol=0, atol=tolerance * errors["mu"])
    for name, found in (fit["pulls"] | fit["normalisations"]).items():
        pair = values[name], errors[name]
        np.testing.assert_allclose(list(found.values()), pair, rtol=0, atol=tolerance * pair[1])
    return model, data, theirs
