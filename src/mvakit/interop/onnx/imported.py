"""Put an imported graph into an exported one."""

import numpy as np
from onnx import helper, version_converter

from mvakit.errors import Error
from mvakit.interop.onnx.builder import GraphBuilder
from mvakit.predictors.imported_graph import ImportedGraph, contents


def add_imported_graph(part: ImportedGraph, x: str, g: GraphBuilder) -> str:
    model = part.proto()
    versions = {opset.domain: opset.version for opset in model.opset_import}
    if versions.get("", 0) < g.opsets[""]:
        try:
            model = version_converter.convert_version(model, g.opsets[""])
        except (RuntimeError, version_converter.ConvertError) as error:
            raise Error(f"Its operators are too old ({error}). Deploy its own file.") from None
    g.opsets = {domain: max(own, versions.get(domain, 0)) for domain, own in g.opsets.items()}
    g.ir_version = max(g.ir_version, model.ir_version)

    # `onnx.compose.add_prefix` misses the constants that branches and loops use.
    prefix, inner = g.name("network") + "_", model.graph
    for node in contents(inner, "NodeProto"):
        node.ClearField("name")
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
    for value in (*contents(inner, "ValueInfoProto"), *contents(inner, "TensorProto")):
        value.name = prefix + value.name

    x, n_events = g.cast(x, np.float32), g("Gather", g("Shape", x), 0)
    if part.fixed_batch > 1:  # fill the last group with the first events
        n_padded = g("Add", n_events, g("Mod", g("Neg", n_events), part.fixed_batch))
        x = g("Gather", x, g("Mod", g("Range", 0, n_padded, 1), n_events))
    g.nodes.append(helper.make_node("Identity", [x], [inner.input[0].name]))
    g.nodes += inner.node
    g.constants += inner.initializer
    return g("Gather", inner.output[0].name, g("Range", 0, n_events, 1))
