"""The `kernel` decorator: Numba JIT compilation, with a disk cache that survives upgrades and read-only installs.

This is the only module that uses Numba's private API, so `pyproject.toml` allows only the tested versions of Numba.
With NUMBA_DISABLE_JIT=1 in the environment, kernels run as plain Python, which a debugger can step through.
"""

import hashlib
import inspect
import logging
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from numbers import Number
from pathlib import Path
from typing import Any

import numba
from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

from asr.support.files import create_cache_directory

log = logging.getLogger(__name__)

# Reassociation lets sums vectorize. The flags that assume finite values stay off, because log(0) = -inf is common.
_FAST_MATH_FLAGS = {"reassoc", "contract", "nsz", "arcp"}
# These files affect any kernel's machine code without being imported as a kernel: the options and the SIMD operators.
_SHARED_SOURCE_PATHS = Path(__file__), Path(__file__).with_name("simd.py")


def kernel(function: Callable[..., Any] | None = None, *, inline: bool = False, allocates: bool = True) -> Any:
    """Compile `function` on its first call. The compiled code releases the GIL, so threads can run it in parallel.

    `inline=True` inlines the kernel into its callers, which lets it take another kernel as an argument.
    `allocates=False` declares that it creates no arrays, which disables the reference counts that threads contend for.
    """
    if function is None:
        return partial(kernel, inline=inline, allocates=allocates)
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    dispatcher = numba.njit(  # type: ignore[call-overload]
        function,
        nogil=True,
        fastmath=_FAST_MATH_FLAGS,
        error_model="numpy",
        inline="always" if inline else "never",
        forceinline=not allocates,
        no_cfunc_wrapper=True,
        _nrt=allocates,
    )
    if cache_directory := create_cache_directory("kernels"):
        dispatcher._cache = _KernelCache(function, cache_directory / _compute_source_hash(function.__module__))
    return dispatcher


class _ChecksummedCacheFile(IndexDataCacheFile):
    """Stores a checksum with the machine code, because executing a corrupt copy would crash the process."""

    def _save_data(self, name: str, data: Any) -> None:
        payload = self._dump(data)
        super()._save_data(name, (zlib.crc32(payload), payload))

    def _load_data(self, name: str) -> Any:
        checksum, payload = super()._load_data(name)
        if checksum != zlib.crc32(payload):
            raise ValueError(f"checksum mismatch in {name}")
        return pickle.loads(payload)


class _KernelCache(FunctionCache):
    """Numba's cache, stored in `directory`. A corrupt file or a full disk only causes a recompilation."""

    def __init__(self, function: Callable[..., Any], directory: Path) -> None:
        config: Any = numba.config
        previous_directory = config.CACHE_DIR
        config.CACHE_DIR = str(directory)
        try:
            super().__init__(function)
        finally:
            config.CACHE_DIR = previous_directory
        self._cache_file.__class__ = _ChecksummedCacheFile

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base method imports the whole compiler and SciPy, which is slow. Machine code needs only the allocator.
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # a corrupt pickle can raise any exception
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


@cache
def _compute_source_hash(module_name: str) -> str:
    """Hash a module's source, its numeric constants and, recursively, the modules of the kernels that it imports.

    Numba's cache tracks only the first of these. A missing source file raises `FileNotFoundError`: skipping it would
    let stale machine code run.
    """
    module = sys.modules[module_name]
    module_values = list(vars(module).values())
    source_paths = Path(inspect.getfile(module)), *_SHARED_SOURCE_PATHS
    digest = hashlib.sha256(b"".join(map(Path.read_bytes, source_paths)))
    digest.update(repr([value for value in module_values if isinstance(value, Number)]).encode())
    numba_objects = (value for value in module_values if type(value).__module__.startswith("numba."))
    for imported_name in sorted({getattr(value, "__module__", "") for value in numba_objects} - {module_name}):
        if imported_name.startswith("asr."):
            digest.update(_compute_source_hash(imported_name).encode())
    return digest.hexdigest()[:16]


class _CompilationListener(event.Listener):
    """Logs one message at the first compilation, to explain the delay."""

    has_logged = False

    def on_start(self, event: Any) -> None:
        if not self.has_logged and event.data["dispatcher"].py_func.__module__.startswith("asr."):
            self.has_logged = True
            log.info("Compiling this step for your machine, which is needed only once.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())
