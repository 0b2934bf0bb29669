"""A 512-bit vector type for kernels. LLVM splits it into whatever registers the processor has.

Vectors are stored as the rows of a C-ordered uint8 array of shape (n_rows, 64). Nothing here checks
that an index is within bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from mvakit.arrays import UInt8
from mvakit.runtime.intrinsics import broadcast, element_pointer
from mvakit.runtime.jit import intrinsic

VECTOR_BYTES = 64
_ONE_IN_EACH_BYTE = 0x0101010101010101
_LLVM_VECTOR = ir.VectorType(ir.IntType(64), VECTOR_BYTES // 8)


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("mvakit.Bits")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LLVM_VECTOR)


def empty_vectors(n_rows: int) -> UInt8:
    """An uninitialised array of shape (n_rows, 64), with each row on its own cache line."""
    buffer = np.empty((n_rows + 1) * VECTOR_BYTES, np.uint8)
    start = -buffer.ctypes.data % VECTOR_BYTES
    return buffer[start : start + n_rows * VECTOR_BYTES].reshape(n_rows, VECTOR_BYTES)


def _pointer(
    context: Any, builder: Any, signature: Any, args: Any, stride: int, pointee: Any
) -> Any:
    """Emit the address of element `stride * args[1]` of the flattened array `args[0]`."""
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    flat_index = builder.mul(index, index.type(stride))
    return element_pointer(context, builder, signature.args[0], args[0], flat_index, pointee)


def _row_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return _pointer(context, builder, signature, args, VECTOR_BYTES, _LLVM_VECTOR)


@intrinsic
def load(typing_context: Any, rows: Any, row: Any) -> Any:
    """`rows[row]` as a vector."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_row_pointer(context, builder, signature, args), align=1)

    return _VECTOR(rows, row), emit


@intrinsic
def store(typing_context: Any, rows: Any, row: Any, vector: Any) -> Any:
    """`rows[row] = vector`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _row_pointer(context, builder, signature, args), align=1)

    return types.void(rows, row, _VECTOR), emit


@intrinsic
def repeat_byte(typing_context: Any, byte: Any) -> Any:
    """A vector with this value in each of its bytes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = builder.mul(args[0], args[0].type(_ONE_IN_EACH_BYTE))
        return broadcast(builder, word, _LLVM_VECTOR)

    return _VECTOR(types.int64), emit


@intrinsic
def bitwise_or(typing_context: Any, a: Any, b: Any) -> Any:
    return _VECTOR(_VECTOR, _VECTOR), lambda context, builder, _, args: builder.or_(*args)


@intrinsic
def bitwise_xor(typing_context: Any, a: Any, b: Any) -> Any:
    return _VECTOR(_VECTOR, _VECTOR), lambda context, builder, _, args: builder.xor(*args)


def _emit_select(builder: Any, mask: Any, where_set: Any, elsewhere: Any) -> Any:
    return builder.xor(elsewhere, builder.and_(mask, builder.xor(where_set, elsewhere)))


@intrinsic
def select_bits(typing_context: Any, mask: Any, where_set: Any, elsewhere: Any) -> Any:
    """`np.where` for single bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_select(builder, *args)

    return _VECTOR(_VECTOR, _VECTOR, _VECTOR), emit


@intrinsic
def any_bit_set(typing_context: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integer = builder.bitcast(args[0], ir.IntType(8 * VECTOR_BYTES))
        return builder.icmp_unsigned("!=", integer, integer.type(0))

    return types.boolean(_VECTOR), emit


@intrinsic
def transpose_bits(typing_context: Any, rows: Any, first_row: Any) -> Any:
    """In each column of `rows[first_row : first_row + 8]`, transpose the 8 by 8 matrix of bits.

    That is, bit i of the byte in row j changes place with bit j of the byte in row i.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = _row_pointer(context, builder, signature, args)
        pointers = [builder.gep(start, [ir.IntType(64)(row)]) for row in range(8)]
        vectors = [builder.load(pointer, align=1) for pointer in pointers]
        for step, byte in ((4, 0x0F), (2, 0x33), (1, 0x55)):
            low_bits = _LLVM_VECTOR([byte * _ONE_IN_EACH_BYTE] * 8)
            shift = _LLVM_VECTOR([step] * 8)
            for row in (row for row in range(8) if not row & step):
                a, b = vectors[row], vectors[row + step]
                vectors[row] = _emit_select(builder, low_bits, a, builder.shl(b, shift))
                vectors[row + step] = _emit_select(builder, low_bits, builder.lshr(a, shift), b)
        for pointer, vector in zip(pointers, vectors, strict=True):
            builder.store(vector, pointer, align=1)

    return types.void(rows, first_row), emit
