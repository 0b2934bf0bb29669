"""Small ONNX files, written from the text form, and what ONNX Runtime gives for them."""

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def write(path, graph, opset=18, **constants):
    header = f'<ir_version: 8, opset_import: ["": {opset}, "ai.onnx.ml": 3, "mine": 1]>'
    model = onnx.parser.parse_model(f"{header}\n{graph}")
    for name, value in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    path.write_bytes(model.SerializeToString())
    return path


def dense(path, rng, batch="N", opset=18):
    """From four features to a probability. A fixed batch size is also written into a Reshape."""
    return write(
        path,
        f"""net (float[{batch}, 4] x) => (float[{batch}, 1] y) {{
            flat = Reshape(x, shape)
            sums = MatMul(flat, first)
            hidden = Tanh(sums)
            raw = MatMul(hidden, second)
            y = Sigmoid(raw)
        }}""",
        opset,
        shape=[-1 if batch == "N" else batch, 4],
        first=rng.normal(size=(4, 30)).astype("f4"),
        second=rng.normal(0, 0.3, (30, 1)).astype("f4"),
    )


def runtime_results(path, *inputs, batch=None):
    """Each output of the file as it is, from runs of `batch` events."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(str(path), options)
    names, batch = [item.name for item in session.get_inputs()], batch or len(inputs[0])
    runs = [
        session.run(None, {name: x[k : k + batch] for name, x in zip(names, inputs, strict=True)})
        for k in range(0, len(inputs[0]), batch)
    ]
    return [np.concatenate(parts) for parts in zip(*runs, strict=True)]
