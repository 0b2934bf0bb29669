"""Imported ONNX networks beside ONNX Runtime called directly, on one thread.

python benchmarks/imported_onnx.py
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import nn

import mvakit

N_EVENTS, N_FEATURES = 100_000, 28


def exported(folder: Path, width: int, batch: int | None) -> Path:
    torch.manual_seed(0)
    hidden = nn.Linear(N_FEATURES, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    network = nn.Sequential(*hidden, nn.Linear(width, 1), nn.Sigmoid()).eval()
    shapes = None if batch else [{0: "events"}]
    example, path = torch.zeros(batch or 2, N_FEATURES), folder / f"{width}-{batch}.onnx"
    torch.onnx.export(network, (example,), path, dynamic_shapes=shapes, verbose=False)
    return path


def run_directly(session: onnxruntime.InferenceSession, batch: int, x: np.ndarray) -> np.ndarray:
    name = session.get_inputs()[0].name
    parts = [session.run(None, {name: x[k : k + batch]})[0] for k in range(0, len(x), batch)]
    return np.concatenate(parts).ravel()


def best_time(score, x: np.ndarray) -> tuple[float, np.ndarray]:
    """In µs of CPU time per event."""
    times = []
    for _ in range(3):
        start = time.process_time()
        scores = score(x)
        times.append(time.process_time() - start)
    return 1e6 * min(times) / len(x), scores


def main() -> None:
    x = np.random.default_rng(0).normal(size=(N_EVENTS, N_FEATURES)).astype(np.float32)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    print("| Units | Batch size | mvakit, µs | ONNX Runtime, µs | Ratio | Largest difference |")
    print("|---:|---|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for width, batch in [(32, None), (256, None), (32, 1), (256, 1)]:
            path = exported(Path(folder), width, batch)
            session = onnxruntime.InferenceSession(path, options)
            ours, scores = best_time(partial(mvakit.load(path).score, n_jobs=1), x)
            theirs, expected = best_time(partial(run_directly, session, batch or len(x)), x)
            print(
                f"| {width} | {batch or 'free'} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} "
                f"| {abs(scores - expected).max():.0e} |"
            )


if __name__ == "__main__":
    main()
