"""Writes the transformer and the recurrent network as ONNX, step for step as PyTorch runs them.

The sizes in a stored graph are fixed, so here every slot is computed and padding is masked. Each
size is noted with how it depends on the slots, so that the graph can be given more.
"""

import math
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from mvakit.methods.nets import attention, pair_features
from mvakit.methods.nets.attention import AttentionBlock, PairNetwork, Transformer
from mvakit.methods.nets.object_layers import CollectionNetwork, Recurrent, Slots
from mvakit.methods.nets.onnx_layers import INPUT, GraphWriter, Size
from mvakit.methods.nets.pair_features import Kinematics, SpaceAndTime

# PyTorch's gates, in the order in which ONNX wants them.
_GATE_ORDER = {"GRU": [1, 0, 2], "LSTM": [0, 3, 1, 2]}
_END = 2**31


def collection_network_to_onnx(
    network: CollectionNetwork, n_inputs: int, n_outputs: int
) -> onnx.ModelProto:
    g = GraphWriter()
    parts, growing = [], _growing(network)
    for encoder in network.encoders:
        assert isinstance(encoder, Transformer | Recurrent)
        summary = (
            _recurrent(g, encoder, growing[encoder.slots])
            if isinstance(encoder, Recurrent)
            else _attend(g, encoder, [growing[slots] for slots in encoder.collections])
        )
        parts.append(g.node("Flatten", summary))
    if network.first_scalar < n_inputs:
        parts.append(g.slice(INPUT, network.first_scalar - n_inputs, _END, axis=1))
    g.layer(network.head, g.node("Concat", *parts, axis=1))
    return g.model(n_inputs, n_outputs)


def _growing(network: CollectionNetwork) -> dict[Slots, Slots]:
    """Each collection's place, with sizes that know how they grow."""
    encoders: list[Any] = list(network.encoders)
    every = [
        s for e in encoders for s in ([e.slots] if isinstance(e, Recurrent) else e.collections)
    ]
    growing, start = {}, 0
    for slots in sorted(every):
        n_slots = Size(slots.n_slots, [[slots.n_slots], [1 / slots.n_values, slots.stop - 1]])
        growing[slots] = slots._replace(start=start, n_slots=n_slots)
        start = growing[slots].stop
    return growing


def _values_and_padding(g: GraphWriter, slots: Slots) -> tuple[str, str]:
    """The values (n_events, n_slots, n_values), and a mask (n_events, n_slots, 1) of padding."""
    flat = g.slice(INPUT, slots.start, slots.stop, axis=1)
    values = g.node("Reshape", flat, [-1, slots.n_slots, slots.n_values])
    return values, g.node("IsNaN", g.slice(values, 0, 1, axis=2))


def _as_float(g: GraphWriter, mask: str) -> str:
    return g.node("Cast", mask, to=onnx.TensorProto.FLOAT)


def _transposed(g: GraphWriter, x: str) -> str:
    return g.node("Transpose", x, perm=[0, 2, 1])


def _recurrent(g: GraphWriter, encoder: Recurrent, slots: Slots) -> str:
    n_slots, width = slots.n_slots, encoder.cells.hidden_size
    values, padding = _values_and_padding(g, slots)
    index = g.node("Unsqueeze", g.node("Range", 0.0, n_slots, 1.0), [1])
    rank = g.node("Where", padding, g.node("Add", index, n_slots), index)
    sorted_rank = g.node("TopK", rank, [n_slots], axis=1, largest=0)
    order = g.further_output()
    values = g.node("GatherND", g.node("Where", padding, 0.0, values), order, batch_dims=1)
    steps = g.node("Transpose", values, perm=[1, 0, 2])
    states = g.layer(encoder.embedding, g.node("Reshape", steps, [-1, encoder.slots.n_values]))
    states = g.node("Reshape", states, [n_slots, -1, width])
    for layer in range(encoder.cells.num_layers):
        states = g.node("Squeeze", _cell(g, encoder.cells, layer, states), [1])
    present = _as_float(g, g.node("Less", sorted_rank, n_slots))
    is_last = _as_float(
        g, g.node("Equal", g.node("ReduceSum", present, [1]), g.node("Add", index, 1.0))
    )
    readout = g.node("Concat", is_last, g.node("Div", present, encoder.slots.mean_count), axis=2)
    return g.node("MatMul", _transposed(g, readout), g.node("Transpose", states, perm=[1, 0, 2]))


def _cell(g: GraphWriter, cells: nn.RNNBase, layer: int, steps: str) -> str:
    def reordered(name: str) -> Tensor:
        gates = cells.get_parameter(f"{name}_l{layer}").split(cells.hidden_size)
        return torch.cat([gates[k] for k in _GATE_ORDER[cells.mode]])[None]

    weights = reordered("weight_ih"), reordered("weight_hh")
    biases = torch.cat([reordered("bias_ih"), reordered("bias_hh")], dim=1)
    options = {"linear_before_reset": 1} if cells.mode == "GRU" else {}
    return g.node(cells.mode, steps, *weights, biases, hidden_size=cells.hidden_size, **options)


def _attend(g: GraphWriter, encoder: Transformer, collections: list[Slots]) -> str:
    joined, masks = [], []
    for number, slots in enumerate(collections):
        values, padding = _values_and_padding(g, slots)
        matrix, offset = encoder.placement(number)
        placed = g.node("Add", g.node("MatMul", values, matrix), offset)
        joined.append(g.node("Where", padding, 0.0, placed))
        masks.append(g.node("Where", padding, attention.MASKED, 0.0))
    values = g.node("Concat", *joined, axis=1)
    n_slots = sum(slots.n_slots for slots in collections)
    n_features, n_inputs = encoder.sizes[0], sum(encoder.sizes[:2])
    inputs = g.node("Reshape", g.slice(values, 0, n_inputs, axis=2), [-1, n_inputs])
    objects = g.layer(encoder.embedding, inputs)
    logits = g.node("Reshape", g.node("Concat", *masks, axis=1), [-1, 1, 1, n_slots])
    if encoder.pairs:
        coordinates, known = (
            g.slice(values, n_inputs, -1, axis=2),
            g.slice(values, -1, _END, axis=2),
        )
        pair_logits, neighbours = _pairs(g, encoder.pairs, n_slots, coordinates, known)
        logits, objects = g.node("Add", logits, pair_logits), g.node("Add", objects, neighbours)
    for block in encoder.blocks:
        assert isinstance(block, AttentionBlock)
        objects = _block(g, block, n_slots, objects, logits)
    results = g.node("Reshape", g.layer(encoder.last, objects), [-1, n_slots, 2 * encoder.width])
    membership = g.node("Div", g.slice(values, n_features, n_inputs, axis=2), encoder.mean_counts)
    return g.node("MatMul", _transposed(g, membership), results)


def _block(g: GraphWriter, block: AttentionBlock, n_slots: int, objects: str, logits: str) -> str:
    width = block.merge.in_features
    shape = [-1, n_slots, 3 * block.n_heads, width // block.n_heads]
    heads = g.node("Reshape", g.layer(block.project, objects), shape)
    heads = g.node("Transpose", heads, perm=[0, 2, 1, 3])
    query, key, value = (
        g.slice(heads, k * block.n_heads, (k + 1) * block.n_heads, axis=1) for k in range(3)
    )
    key = g.node("Transpose", key, perm=[0, 1, 3, 2])
    products = g.node("MatMul", g.node("Mul", query, block.scale), key)
    mixed = g.node("MatMul", g.node("Softmax", g.node("Add", products, logits)), value)
    mixed = g.node("Reshape", g.node("Transpose", mixed, perm=[0, 2, 1, 3]), [-1, width])
    objects = g.node("Add", objects, g.layer(block.merge, mixed))
    return g.node("Add", objects, g.layer(block.dense, objects))


def _pairs(
    g: GraphWriter, pairs: PairNetwork, n_slots: int, coordinates: str, known: str
) -> tuple[str, str]:
    """The last two have the shape (n_events, n_slots, n)."""
    if isinstance(geometry := pairs.geometry, Kinematics):
        pt, eta, phi = (g.slice(coordinates, k, k + 1, axis=2) for k in range(3))
        pt = g.node("Clip", g.node("Div", pt, geometry.typical_pt), *pair_features.PT_RANGE)
        eta = g.node("Clip", eta, -pair_features.MAX_ETA, pair_features.MAX_ETA)
        parts, sizes = _kinematics(g, pt, eta, phi), g.node("Mul", pt, known)
    else:
        parts, sizes = _space_and_time(g, geometry, coordinates), known
    both = g.node(
        "Reshape", g.node("Mul", known, _transposed(g, known)), [-1, 1, n_slots * n_slots]
    )
    features = g.node("Concat", *parts, axis=1)
    features = g.node("Reshape", features, [-1, geometry.n_features, n_slots * n_slots])
    features = g.node("Concat", g.node("Mul", features, both), both, axis=1)
    hidden = g.node("Relu", g.node("MatMul", pairs.first_layer(), features))
    logits = g.node("MatMul", pairs.to_logits.weight, hidden)
    total = g.node("Max", g.node("ReduceSum", sizes, [1]), pair_features.PT_RANGE[0])
    share = g.node("Div", sizes, total)
    partners = g.node("Concat", share, g.node("Div", known, pairs.mean_count), axis=2)
    width = pairs.hidden.out_features
    sums = g.node("MatMul", g.node("Reshape", hidden, [-1, width * n_slots, n_slots]), partners)
    sums = g.node("Transpose", g.node("Reshape", sums, [-1, width, n_slots, 2]), perm=[0, 2, 1, 3])
    return (
        g.node("Reshape", logits, [-1, pairs.to_logits.out_features, n_slots, n_slots]),
        g.layer(pairs.to_objects, g.node("Reshape", sums, [-1, 2 * width])),
    )


def _space_and_time(g: GraphWriter, geometry: SpaceAndTime, coordinates: str) -> list[str]:
    most, least = pair_features.MAX_STEP, pair_features.MIN_SQUARED_STEP
    places = _transposed(g, g.node("Clip", g.node("Div", coordinates, geometry.units), -most, most))
    steps = g.node("Sub", g.node("Unsqueeze", places, [3]), g.node("Unsqueeze", places, [2]))
    in_space, in_time = g.slice(steps, 0, 3, axis=1), g.slice(steps, 3, 4, axis=1)
    r_squared = g.node("Add", g.node("ReduceSumSquare", in_space, [1]), least)
    t_squared = g.node("Add", g.node("Mul", in_time, in_time), least)
    lag = g.node("Div", in_time, g.node("Sqrt", g.node("Add", r_squared, t_squared)))
    motion = g.node("Mul", in_space, g.node("Div", lag, g.node("Sqrt", r_squared)))
    return [g.node("Log", r_squared), g.node("Log", t_squared), lag, motion]


def _kinematics(g: GraphWriter, pt: str, eta: str, phi: str) -> list[str]:
    def pairwise(operator: str, x: str) -> str:
        return g.node(operator, x, _transposed(g, x))

    def log_of_squares(a: str, b: str, factor: float) -> str:
        total = g.node("Mul", g.node("Add", g.node("Mul", a, a), g.node("Mul", b, b)), factor)
        return g.node("Log", g.node("Add", total, pair_features.MIN_SQUARED_DISTANCE))

    d_eta, d_phi = pairwise("Sub", eta), pairwise("Sub", phi)
    turns = g.node("Round", g.node("Div", d_phi, math.tau))
    d_phi = g.node("Sub", d_phi, g.node("Mul", turns, math.tau))
    log_distance = g.node("Mul", log_of_squares(d_eta, d_phi, 1.0), 0.5)
    log_pt = g.node("Log", pt)
    log_softer = pairwise("Min", log_pt)
    log_share = g.node("Sub", log_softer, g.node("Log", pairwise("Add", pt)))
    sinh, sin = g.node("Sinh", g.node("Mul", d_eta, 0.5)), g.node("Sin", g.node("Mul", d_phi, 0.5))
    log_mass = g.node("Add", pairwise("Add", log_pt), log_of_squares(sinh, sin, 4.0))
    return [log_distance, g.node("Add", log_softer, log_distance), log_share, log_mass]
