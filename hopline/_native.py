"""Compiling with numba, the same way everywhere."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

F = TypeVar("F", bound=Callable[..., Any])

FAR_LEVEL = 2
"""The second level of the cache can wait for several times as many lines as the first."""


def native(function: F) -> F:
    """Serial machine code that releases the GIL, cached on disk. Dask supplies the threads."""
    jit = partial(numba.njit, function, nogil=True, error_model="numpy")
    try:
        return cast(F, jit(cache=True))
    except RuntimeError:  # no folder can be written, so each process compiles for itself
        return cast(F, jit())


def inlined(function: F) -> F:
    """A small step of a `native` function."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


def instruction(typer: Callable[..., Any]) -> Callable[..., Any]:
    """A function that is written in LLVM's own terms, for `native` code to call."""
    return cast(Callable[..., Any], intrinsic(typer))


def frozen(values: NDArray[Any]) -> NDArray[Any]:
    """A read-only view. numba compiles anew for read-only arrays, which stored ones always are."""
    view = values.view()
    view.flags.writeable = False
    return view


def emit_prefetch(builder: Any, address: Any, level: int = 1) -> None:
    """Ask for the line at `address` in a level of the cache. A prefetch never faults."""
    i32 = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, i32, i32, i32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    line, locality = builder.bitcast(address, cgutils.voidptr_t), i32(4 - level)
    builder.call(function, [line, i32(0), locality, i32(1)])


def _prefetcher(level: int) -> Callable[..., Any]:
    def typer(typing: Any, array: Any, item: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            data = context.make_array(array)(context, builder, args[0]).data
            emit_prefetch(builder, builder.gep(data, [args[1]]), level)

        return numba.void(array, numba.int64), emit

    return instruction(typer)


prefetch = _prefetcher(1)
"""`prefetch(array, item)` starts loading item number `item` of a contiguous array."""
prefetch_far = _prefetcher(FAR_LEVEL)
"""The same, for an item that is needed many cache misses later."""
