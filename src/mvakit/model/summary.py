"""What a model remembers of its training, besides its predictors."""

import json
from typing import Any

import numpy as np

from mvakit.arrays import Float32
from mvakit.version import VERSION

_PROBE_EVENTS = 64
_PROBE_VALUES = 1 << 16
_ROWS_AT_ONCE = 64


def typical_inputs(x: Float32) -> tuple[Float32, Float32]:
    """The range of each column, and a few events spread evenly through the sample."""
    ranges = np.stack([_extreme(np.fmin, x), _extreme(np.fmax, x)])
    count = min(len(x), _PROBE_EVENTS, max(_PROBE_VALUES // x.shape[1], 1))
    return ranges, x[np.linspace(0, len(x) - 1, count).astype(int)]


def _extreme(which: np.ufunc, x: Float32) -> Float32:
    """NumPy reduces short rows ten times faster when many are laid end to end."""
    whole = len(x) - len(x) % _ROWS_AT_ONCE
    if whole and x.flags.c_contiguous:
        found = which.reduce(x[:whole].reshape(-1, _ROWS_AT_ONCE * x.shape[1]))
        x = np.vstack([found.reshape(_ROWS_AT_ONCE, -1), x[whole:]])
    return which.reduce(x)


def provenance(**facts: Any) -> dict[str, Any]:
    """The facts as plain data. There is no date, so that one training always gives one file."""
    return json.loads(json.dumps({"mvakit": VERSION, **facts}, default=_plain))


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else type(value).__name__
