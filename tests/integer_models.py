"""Random models that compute in integers, and their arithmetic in plain Python.

Run this to save the fixture of their kinds: python tests/integer_models.py PATH.mva
"""

import json
import math
import sys
from pathlib import Path

import numpy as np

from mvakit.model.inputs import Inputs
from mvakit.model.model import Model
from mvakit.predictors.binarised import Binarised, pack
from mvakit.predictors.compose import chain
from mvakit.predictors.fixed_point import IntegerLayer, IntegerNetwork, Ports
from mvakit.predictors.linear import Linear
from mvakit.predictors.trees.assemble import TreeArrays, assemble

CORES = ("network", "forest", "binarised")


def random_ports(rng, width):
    """One for each feature, and a flag for the first. Some have no bits."""
    highest = 2 ** np.append(rng.integers(5, 13, 2), rng.integers(0, 9, width - 2)) - 1
    lowest = np.minimum(rng.integers(0, 2, width), highest)
    steps = rng.uniform(3, 6, width) / (highest + 1)
    fields = np.arange(width), rng.uniform(-3, -1, width), steps, lowest, highest
    fields += (rng.integers(0, highest + 1),)
    flag = 0, 0.0, 1.0, 0, 0, 1
    return Ports(width, *map(np.append, fields, flag), float(rng.choice([40, 200, 500])))


def random_network(rng, bits):
    """Its layers tap any earlier values, in several positions."""
    widths, layers, n_layers = [0, *bits], [], rng.integers(1, 4)
    for k in range(n_layers):
        n_units, n_taps = rng.integers(1, 5), rng.integers(3, 8)
        n_positions = 1 if k == n_layers - 1 else rng.integers(1, 4)
        taps = rng.integers(len(widths), size=(n_positions, n_taps))
        taps[:, 0] = rng.integers(1, 3)
        weights = rng.integers(-40, 41, (n_taps, n_units)) << rng.integers(0, 4, (n_taps, n_units))
        weights[1:] *= rng.random((n_taps - 1, n_units)) < 0.7
        tops = 2.0 ** np.array(widths)[taps[0]] - 1
        spread = np.sqrt(tops**2 @ weights**2) + 1
        biases = np.rint(spread * rng.normal(0.1, 0.2, n_units) - tops @ weights / 2).astype(int)
        unit_bits = rng.integers(0, 7, n_units)
        shifts = (np.log2(spread) - unit_bits - rng.integers(0, 4, n_units)).clip(0).astype(int)
        shifts = shifts // 2 if k == n_layers - 1 else shifts
        layers.append(IntegerLayer(taps, weights, biases, shifts, unit_bits))
        widths += unit_bits.repeat(n_positions).tolist()
    return IntegerNetwork.of(bits, layers)


def random_forest(rng, bits):
    n_outputs, trees = rng.integers(1, 4), []
    for k in range(rng.integers(2, 9)):
        n_splits = 2 ** rng.integers(0 if k else 2, 5) - 1
        nodes = np.arange(2 * n_splits + 1)
        port = rng.choice(np.flatnonzero(bits), len(nodes))
        threshold = rng.integers(0, 2 ** bits[port] - 1)
        value = rng.integers(0, 6, len(nodes)) << rng.integers(0, 6)
        feature, children = np.where(nodes < n_splits, port, -1), (2 * nodes + 1, 2 * nodes + 2)
        trees.append(TreeArrays(feature, threshold, *children, value, output=k % n_outputs))
    return assemble(trees, len(bits), rng.integers(-300, 300, n_outputs))


def random_binarised(rng, bits):
    n_bits, n_units, n_outputs = rng.integers(5, 20), rng.integers(3, 15), rng.integers(1, 3)
    columns = rng.choice(np.flatnonzero(bits), n_bits)
    cuts = rng.integers(0, 2 ** bits[columns] - 1)
    weights = (
        pack(rng.random((n_units, n_bits)) < 0.5),
        pack(rng.random((n_outputs, n_units)) < 0.5),
    )
    limits = (n_bits // 2 + rng.integers(-1, 2, n_units),)
    ones, biases = np.ones(n_outputs), rng.integers(-5, 6, n_outputs)
    return Binarised(len(bits), columns, cuts, weights, limits, ones, biases)


def random_integer_model(rng, kind, width=5):
    ports = random_ports(rng, width)
    makers = dict(zip(CORES, (random_network, random_forest, random_binarised), strict=True))
    core = makers[kind](rng, ports.bits)
    units = Linear(np.eye(core.n_outputs) / 1024, rng.normal(size=core.n_outputs))
    return chain(ports, core, units)


def as_model(predictor):
    inputs = Inputs(tuple(f"x{j}" for j in range(predictor.n_inputs)), (-999.0,))
    return Model(inputs, (predictor,), "value")


def code_by_hand(value, port):
    """`port` has the keys of an input in interface.json."""
    if math.isnan(value):
        return port["missing"]
    steps = (value - port["offset"]) / port["step"]
    return math.floor(min(max(steps, port["lowest"]), port["highest"]))


def network_by_hand(network, codes):
    values = [0, *map(int, codes)]
    for taps, weights, biases, shifts, bits in network.layers:
        new = []
        for unit, bias in enumerate(biases.tolist()):
            for read in taps:
                total = sum(values[i] * int(w) for i, w in zip(read, weights[:, unit], strict=True))
                value = (total + bias) // 2 ** int(shifts[unit])
                new.append(value if bits is None else min(max(value, 0), 2 ** int(bits[unit]) - 1))
        values += new
    return new


def main(path):
    rng = np.random.default_rng(4)
    model = as_model(random_integer_model(rng, "network", 3))
    events = {name: rng.normal(size=20).round(2) for name in model.features}
    events["x0"][0] = -999
    model.save(path)
    scores = model.score(events).tolist()
    columns = {name: column.tolist() for name, column in events.items()}
    expected = {"events": columns, "scores": scores, "scores_without_id": scores}
    path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
