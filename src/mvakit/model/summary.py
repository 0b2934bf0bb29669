"""What a model stores about its training, besides its predictors."""

import json
from typing import Any

import numpy as np

from mvakit.arrays import Float32
from mvakit.runtime.threads import parallel
from mvakit.version import VERSION

_MAX_PROBE_EVENTS = 64
_MAX_PROBE_VALUES = 1 << 16
_JOINED_ROWS = 64


def typical_inputs(x: Float32) -> tuple[Float32, Float32]:
    """The range of each column, and a few events spread evenly through the sample."""
    ranges = np.stack(parallel(lambda ufunc: _reduce_columns(ufunc, x), [np.fmin, np.fmax]))
    count = min(len(x), _MAX_PROBE_EVENTS, max(_MAX_PROBE_VALUES // x.shape[1], 1))
    return ranges, x[np.linspace(0, len(x) - 1, count).astype(int)]


def _reduce_columns(ufunc: np.ufunc, x: Float32) -> Float32:
    """Reduce over the events. NumPy does so ten times faster if many short rows are joined."""
    n_joined = len(x) - len(x) % _JOINED_ROWS
    if n_joined and x.flags.c_contiguous:
        partial = ufunc.reduce(x[:n_joined].reshape(-1, _JOINED_ROWS * x.shape[1]))
        x = np.vstack([partial.reshape(_JOINED_ROWS, -1), x[n_joined:]])
    return ufunc.reduce(x)


def provenance(**facts: Any) -> dict[str, Any]:
    """The facts as JSON data. No date is added, so the same training gives the same file."""
    return json.loads(json.dumps({"mvakit": VERSION, **facts}, default=_to_json))


def _to_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else type(value).__name__
