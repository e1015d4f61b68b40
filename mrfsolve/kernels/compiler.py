"""Handing kernels to numba, and keeping its cache truthful. Importing this imports numba."""

import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import FunctionType
from typing import Any

import numba
from numba.core import event
from numba.extending import overload

from mrfsolve.kernels.decorators import Array, compilation
from mrfsolve.kernels.intrinsics import NATIVE

_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_STEP_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True}


def compile_kernel(function: Any) -> Any:
    """A numba dispatcher for the function, which compiles or loads each signature when first called."""
    twin = _with_compiled_callees(function)
    # Numba watches only the kernel's own file, so the other sources go into the cache entry's name.
    twin.__qualname__ += f"_{_fingerprint(function):08x}"
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(twin)
    with suppress(RuntimeError):  # no folder is writable: compile in every process
        dispatcher.enable_caching()
    # Before each load, numba imports all that it would need to compile, scipy included. Kernels never allocate,
    # so their cached code needs none of it, and a real compilation imports it anyway.
    if sys.platform != "win32" and (load := getattr(dispatcher._cache, "_load_overload", None)):
        dispatcher._cache.load_overload = load
    compile_signature = dispatcher.compile

    def compile_once(signature: Any) -> Any:
        with compilation.timed(), _locked(dispatcher.stats.cache_path, function.__name__):
            try:
                return compile_signature(signature)
            except OSError:  # the code is compiled, but a full disk could not cache it
                return dispatcher.get_overload(signature)

    dispatcher.compile = compile_once
    return dispatcher


def _callees(function: Any) -> dict[str, Any]:
    named = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    return {name: value for name, value in named.items() if isinstance(value, FunctionType) and value is not function}


def _with_compiled_callees(function: Any) -> FunctionType:
    compiled = {name: _compiled_step(callee) for name, callee in _callees(function).items()}
    return FunctionType(function.__code__, {**function.__globals__, **compiled}, function.__name__)


@cache
def _compiled_step(function: Any) -> Any:
    if function in NATIVE:
        return NATIVE[function]
    if hasattr(function, "variants"):
        return _chosen_by_type(function)
    # Without reference counts, numba lets a view be returned only by a step that it pastes into its caller.
    inline = "always" if function.__annotations__.get("return") is Array else "never"
    return numba.njit(inline=inline, forceinline=function.inlined, **_STEP_OPTIONS)(_with_compiled_callees(function))


def _chosen_by_type(function: Any) -> Any:
    @overload(function, strict=False, jit_options={"forceinline": True, **_STEP_OPTIONS})
    def choose(*args: Any) -> Callable[..., Any]:
        variant = _compiled_step(function.variants[args[0].instance_class])
        return lambda *args: variant(*args)

    return function


def _fingerprint(function: Any) -> int:
    modules = sorted(_modules_behind(function) | {__name__, "mrfsolve.kernels.intrinsics"})
    return zlib.crc32(repr([_checksum(name) for name in modules] + [numba.config.BOUNDSCHECK]).encode())


@cache
def _modules_behind(function: Any) -> set[str]:
    """The package's modules that hold the function's steps, or the tuples that they name."""
    names = {str(getattr(value, "__module__", "")) for value in function.__globals__.values()}
    modules = {name for name in names if name.startswith("mrfsolve.")} | {function.__module__}
    for callee in getattr(function, "variants", _callees(function)).values():
        modules |= _modules_behind(callee)
    return modules


@cache
def _checksum(module: str) -> int:
    with open(str(sys.modules[module].__file__), "rb") as source:
        return zlib.crc32(source.read())


@contextmanager
def _locked(folder: str | None, name: str) -> Iterator[None]:
    """Let one process compile while the others wait for its result: numba's cache index can race."""
    if folder is None or sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = None
    try:
        with suppress(OSError):
            descriptor = os.open(os.path.join(folder, f"{name}.lock"), os.O_CREAT | os.O_RDWR, 0o666)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)


class _Announcer(event.Listener):
    def on_start(self, _: Any) -> None:
        compilation.has_compiled = True
        compilation.announce()

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
