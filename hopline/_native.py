"""Compiling with numba, the same way everywhere."""

import hashlib
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from pickle import UnpicklingError
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from hopline._version import __version__

F = TypeVar("F", bound=Callable[..., Any])

FAR_LEVEL = 2
"""The second level of the cache can wait for several times as many lines as the first."""
_WITH_KERNELS: set[str] = set()
"""The modules whose code may be compiled into another's."""


def native(function: F) -> F:
    """Serial machine code that releases the GIL, cached on disk. Dask supplies the threads."""
    _WITH_KERNELS.add(function.__module__)
    kernel, name = numba.njit(function, nogil=True, error_model="numpy"), function.__qualname__
    # numba watches only the kernel's own file. It names the cache's files after the function.
    function.__qualname__ = cached_as = f"{name}-{_stamp(function.__module__)}"
    with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
        kernel.enable_caching()
        kernel.compile = partial(_compile, kernel.compile, Path(kernel.stats.cache_path), cached_as)
    function.__qualname__ = name
    return cast(F, kernel)


def _compile(compile: Callable[[Any], Any], folder: Path, cached_as: str, signature: Any) -> Any:
    """numba raises where its cache is damaged, or where the disk has no room for it."""
    for _ in range(2):  # once for reading, and once for writing, after which it has the code
        try:
            return compile(signature)
        except (OSError, EOFError, UnpicklingError):
            for file in folder.glob(f"*.{cached_as}-*"):
                file.unlink(missing_ok=True)
    return compile(signature)


@cache
def _stamp(module: str) -> str:
    """Changes with a module's text, the numbers that it imports, and the kernels that it calls."""
    names = dict(vars(sys.modules[module]))
    others = {getattr(value, "__module__", None) or _module_name(value) for value in names.values()}
    parts = [
        __version__,
        Path(names["__file__"]).read_bytes(),
        [value for value in names.values() if isinstance(value, int | float)],
        [_stamp(other) for other in sorted(others & _WITH_KERNELS - {module})],
    ]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _module_name(value: object) -> str:
    return value.__name__ if isinstance(value, ModuleType) else ""


def inlined(function: F) -> F:
    """A small step of a `native` function."""
    _WITH_KERNELS.add(function.__module__)
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


def instruction(typer: Callable[..., Any]) -> Callable[..., Any]:
    """A function that is written in LLVM's own terms, for `native` code to call."""
    _WITH_KERNELS.add(typer.__module__)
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
