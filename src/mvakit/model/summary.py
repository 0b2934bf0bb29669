"""What a model stores about its training, besides its predictors."""

import json
from typing import Any

import numpy as np

from mvakit.arrays import Float32
from mvakit.runtime.threads import parallel
from mvakit.version import VERSION

_JOINED_ROWS = 64


def column_ranges(x: Float32) -> Float32:
    """The lowest and the highest value of each column, with the shape (2, n_columns)."""
    return np.stack(parallel(lambda ufunc: _reduce_columns(ufunc, x), [np.fmin, np.fmax]))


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
