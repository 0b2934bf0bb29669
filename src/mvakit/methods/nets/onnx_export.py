"""Converts a trained PyTorch module into a predictor that holds an ONNX graph."""

import logging
import warnings
from typing import Any

import numpy as np
import torch
from torch import nn

from mvakit.arrays import Float32
from mvakit.errors import Error
from mvakit.methods.nets.convolution import ConvolutionalNetwork, ImageUnpacker
from mvakit.methods.nets.object_layers import CollectionNetwork
from mvakit.methods.nets.onnx_layers import INPUT, OPSET, OUTPUT, network_to_onnx
from mvakit.methods.nets.onnx_objects import collection_network_to_onnx
from mvakit.methods.nets.training import as_tensor, outputs
from mvakit.predictors.graph import Graph

_TOLERANCE = 1e-3  # relative to the largest output; rounding errors are far smaller
_MAX_PROBE_EVENTS, _MAX_PROBE_VALUES = 64, 1 << 16


def probe_events(x: Float32) -> Float32:
    """A few events, spread evenly through the sample."""
    count = min(len(x), _MAX_PROBE_EVENTS, max(_MAX_PROBE_VALUES // x.shape[1], 1))
    return x[np.linspace(0, len(x) - 1, count).astype(int)]


def as_graph(module: nn.Module, probes: Float32) -> Graph:
    """Export the module, and check that the graph gives the same outputs on the `probes`."""
    probes = np.resize(probes, (max(len(probes), 3), probes.shape[1]))
    expected = outputs(module.eval(), probes).numpy()
    widths = probes.shape[1], expected.shape[1]
    if isinstance(module, CollectionNetwork):
        model = collection_network_to_onnx(module, *widths)
    elif isinstance(module, ImageUnpacker) and isinstance(module.body, ConvolutionalNetwork):
        model = network_to_onnx(module, module.body, *widths)
    else:
        model = _without_metadata(_export_with_pytorch(module, probes[:3]))
    graph = Graph(np.frombuffer(model.SerializeToString(), np.uint8), *widths)
    difference = np.abs(graph.score(probes) - expected).max()
    if not difference <= _TOLERANCE * max(np.abs(expected).max(), 1.0):
        raise Error(
            f"The module's ONNX graph differs from it by {difference:.3g}. In evaluation mode its "
            "output for an event must depend on neither chance nor the rest of the batch."
        )
    return graph


def _export_with_pytorch(module: nn.Module, example: Float32) -> Any:
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)  # it reports that torchvision is absent
    try:
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                module,
                (as_tensor(example),),
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_shapes=({0: torch.export.Dim("n_events")},),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise Error(
            f"The module cannot be stored as ONNX: {cause} Use standard layers, and no Python "
            "branch that depends on the events."
        ) from error
    finally:
        log.setLevel(level)
    return program.model_proto


def _without_metadata(model: Any) -> Any:
    """Remove the exporter's stack traces, which would reveal the user's file paths."""
    graph = model.graph
    values = [*graph.input, *graph.output, *graph.initializer]
    for item in (model, graph, *graph.node, *values):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")
    graph.ClearField("value_info")
    return model
