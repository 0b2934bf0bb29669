"""`folds.feature_hash` in ONNX, which cannot read the bits of a float and has to work them out."""

import numpy as np

from mvakit.folds import GOLDEN, NAN_BITS, FoldRule
from mvakit.interop.onnx.builder import Builder

_POWERS = 2.0 ** np.arange(-126, 128)
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))


def hashed_ids(rule: FoldRule, x: str, g: Builder) -> str:
    """Signed sums and products wrap around to the same bits as unsigned ones."""
    bits = g("Add", _bits(g.columns(x, rule.columns), g), _signed(GOLDEN))
    h = g("Expand", _signed(rule.seed), g("Shape", x, end=1))
    for column in range(len(rule.columns)):
        h = g("Add", h, g.columns(bits, column))
        for shift, factor in _ROUNDS:
            h = g("Mul", g("BitwiseXor", h, _shifted(h, shift, g)), _signed(factor))
        h = g("BitwiseXor", h, _shifted(h, 31, g))
    return _shifted(h, 1, g)


def _bits(x: str, g: Builder) -> str:
    size = g.limited(g("Abs", x), 0.0, 2.0**128)
    exponent = g.last_at_most(size, _POWERS, 0, len(_POWERS) - 1)
    leading = g("Div", size, g("Gather", _POWERS, exponent))  # its 1 completes the exponent
    unsigned = g("Mul", g("Add", g.cast(exponent), leading), 2.0**23)
    bits = g("Add", unsigned, g("Where", g("Less", x, 0.0), 2.0**31, 0.0))
    return g.cast(g("Where", g.is_nan(x), float(NAN_BITS), bits), np.int64)


def _shifted(h: str, count: int, g: Builder) -> str:
    moved = g("BitShift", g.cast(h, np.uint64), np.array(count, np.uint64), direction="RIGHT")
    return g.cast(moved, np.int64)


def _signed(value: int) -> np.ndarray:
    return np.array(value, np.uint64).view(np.int64)
