"""ONNX Runtime sessions, and the disk cache of the graphs that are built from a model's weights."""

import os
import platform
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from asr.errors import InputError
from asr.support.cache import evict_oldest_files, read_with_checksum, write_with_checksum
from asr.support.files import create_cache_directory

_MAX_CACHED_FILES = 8


def check_runtime(family_name: str) -> None:
    """Raise `InputError` if ONNX Runtime is missing. Call it before a download, which would be wasted."""
    if find_spec("onnxruntime"):
        return
    if sys.platform == "darwin" and (platform.machine() != "arm64" or int(platform.mac_ver()[0].split(".")[0]) < 14):
        problem = f"{family_name} needs ONNX Runtime, which on a Mac needs macOS 14 or later and Apple silicon"
        raise InputError(f"{problem}; use the default model, or one trained without --pretrained")
    if sys.version_info >= (3, 15):
        version = f"{sys.version_info[0]}.{sys.version_info[1]}"
        problem = f"{family_name} needs Python 3.14, as ONNX Runtime has no build for {version}"
        raise InputError(f"{problem}; install asr in a virtual environment made with python3.14")
    raise InputError(f"{family_name} needs ONNX Runtime; pip install onnxruntime")


def create_session(graph: bytes) -> Any:
    """Return a single-threaded `InferenceSession` for a serialized `graph`. The caller's workers run in parallel."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads this when it is imported
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it would keep a memory pattern for every input length
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def read_or_build(filename: str, build: Callable[[], bytes]) -> bytes:
    """Return the graph cache's entry `filename`. If that is missing or damaged, call `build` and store the result."""
    directory = create_cache_directory("encoders")
    if directory is None:
        return build()
    data = read_with_checksum(directory / filename)
    if data is None:
        data = build()
        with suppress(InputError):  # a full disk only makes the next start slower
            write_with_checksum(directory / filename, data)
        evict_oldest_files(directory.iterdir(), max_files=_MAX_CACHED_FILES)
    return data
