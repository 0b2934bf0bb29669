"""Processor instructions that Numba has no function for, and helpers for writing more of them.

An intrinsic is called from a kernel like a function, but its body emits LLVM instructions.
Nothing here checks that an index is within bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types

from mvakit.runtime.jit import cgutils, intrinsic

CACHE_LINE_BYTES = 64
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


def element_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, flat_index: Any, pointee: Any
) -> Any:
    """Emit the address of `array.flat[flat_index]`, as a pointer to the LLVM type `pointee`."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [flat_index]), pointee.as_pointer())


def broadcast(builder: Any, value: Any, vector_type: Any) -> Any:
    """Emit a vector that holds `value` in every element."""
    first = builder.insert_element(vector_type(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT32, vector_type.count)(None))


def _make_prefetch(locality: int) -> Any:
    @intrinsic
    def prefetch(typing_context: Any, array: Any, flat_index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            pointer = element_pointer(context, builder, array, args[0], args[1], ir.IntType(8))
            function_type = ir.FunctionType(ir.VoidType(), [pointer.type, _INT32, _INT32, _INT32])
            function = builder.module.declare_intrinsic(
                "llvm.prefetch", [pointer.type], function_type
            )
            for_reading, data_cache = _INT32(0), _INT32(1)
            builder.call(function, [pointer, for_reading, _INT32(locality), data_cache])

        return types.void(array, types.intp), emit

    return prefetch


# prefetch(array, flat_index) starts loading the cache line of `array.flat[flat_index]`, and does
# not wait for it. An index past the end does no harm.
prefetch = _make_prefetch(locality=3)
# The same, but it leaves the first-level cache to the data in use. For data needed much later.
prefetch_to_l2 = _make_prefetch(locality=2)


@intrinsic
def trailing_zeros(typing_context: Any, word: Any) -> Any:
    """The place of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.uint64(types.uint64), emit


@intrinsic
def atomic_load(typing_context: Any, array: Any, index: Any) -> Any:
    """`array[index]` as it is now. What its writer had written before can then be read too."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = element_pointer(context, builder, array, args[0], args[1], _INT64)
        return builder.load_atomic(pointer, "acquire", 8)

    return types.int64(array, types.intp), emit


def _make_atomic(operation: str) -> Any:
    @intrinsic
    def change(typing_context: Any, array: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pointer = element_pointer(context, builder, array, args[0], args[1], _INT64)
            return builder.atomic_rmw(operation, pointer, args[2], "acq_rel")

        return types.int64(array, types.intp, types.int64), emit

    return change


# (array, index, value): these change `array[index]` and return what it was, with no other thread
# coming between.
atomic_swap, atomic_add = _make_atomic("xchg"), _make_atomic("add")


@intrinsic
def yield_core(typing_context: Any) -> Any:
    """Let any other thread run that waits for this core."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        function_type = ir.FunctionType(_INT32, [])
        builder.call(
            cgutils.get_or_insert_function(builder.module, function_type, "sched_yield"), []
        )

    return types.void(), emit
