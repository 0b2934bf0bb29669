"""TMVA's linear discriminants and dense networks."""

from itertools import pairwise

import numpy as np

from mvakit.arrays import Array
from mvakit.errors import Error
from mvakit.interop.tmva.setup import Setup
from mvakit.predictors.base import Predictor
from mvakit.predictors.compose import chain
from mvakit.predictors.dense import Activation, Dense
from mvakit.predictors.linear import Linear
from mvakit.predictors.links import Link
from mvakit.predictors.tmva import RoundedLinear

_NEURONS: dict[str, Activation] = {
    "sigmoid": "sigmoid",
    "tanh": "tanh",
    "ReLU": "relu",
    "linear": "identity",
    "radial": "radial",
}
_CODES: dict[str, Activation] = {"0": "identity", "1": "relu", "2": "sigmoid", "3": "tanh"}


def fisher(setup: Setup) -> Predictor:
    table = _coefficients(setup, "Index")
    return Linear(table[1:], table[0])


def linear_discriminant(setup: Setup) -> Predictor:
    if setup.task == "Multiclass":
        raise Error("A multiclass LD is not supported.")
    table = _coefficients(setup, "IndexCoeff")
    return RoundedLinear(table[1:], table[0])


def _coefficients(setup: Setup, index: str) -> Array:
    """The constant, then one row a variable."""
    found = {
        (item.integer(index), item.integer("IndexOut", 0)): item.number("Value")
        for item in setup.weights.every("Coefficient")
    }
    shape = setup.width + 1, setup.n_outputs
    if len(found) != shape[0] * shape[1] or not all(place in found for place in np.ndindex(shape)):
        raise Error(f"The {setup.method} method needs {shape[0]} coefficients for each output.")
    return np.array([found[place] for place in np.ndindex(shape)]).reshape(shape)


def perceptron(setup: Setup) -> Predictor:
    setup.options.choice("NeuronInputType", ("sum",), "sum")
    hidden = _NEURONS[setup.options.choice("NeuronType", _NEURONS, "sigmoid")]
    entropy = setup.options.choice("EstimatorType", ("MSE", "CE"), "MSE") == "CE"
    layers = [
        layer.every("Neuron")
        for layer in setup.weights.every("Layout", "Layer") or setup.weights.every("Layer")
    ]
    if len(layers) < 2 or not all(layers):
        raise Error("The MLP needs two layers of neurons or more.")
    tables: list[Array] = [
        np.array([neuron.numbers(len(after) - (after is not layers[-1])) for neuron in neurons])
        for neurons, after in pairwise(layers)  # each layer but the last ends in a bias
    ]
    last: Activation = "sigmoid" if entropy else "identity"
    network = Dense(
        tuple(table[:-1] for table in tables),
        tuple(table[-1] for table in tables),
        (*[hidden] * (len(tables) - 1), last),
    )
    return _with_softmax(setup, network)


def deep_network(setup: Setup) -> Predictor:
    weights: list[Array] = []
    biases: list[Array] = []
    activations, width = [], setup.width
    for layer in setup.weights.children:
        if layer.tag != "DenseLayer":
            raise Error(f"The layer {layer.tag[:80]} is not supported. mvakit reads: DenseLayer.")
        biases.append(layer.child("Biases").numbers())
        units = len(biases[-1])
        weights.append(layer.child("Weights").numbers(units * width).reshape(units, width).T)
        activations.append(_CODES[layer.choice("ActivationFunction", _CODES)])
        width = units
    network = Dense(tuple(weights), tuple(biases), tuple(activations))
    outputs = {"Classification": ("S", "I"), "Multiclass": ("M",), "Regression": ("I",)}
    if setup.weights.choice("OutputFunction", outputs[setup.task]) == "S":
        return chain(network, Link("sigmoid", network.n_outputs))
    return _with_softmax(setup, network)


def _with_softmax(setup: Setup, network: Dense) -> Predictor:
    if setup.task != "Multiclass":
        return network
    return chain(network, Link("softmax", network.n_outputs))
