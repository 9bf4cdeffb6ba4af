"""The `asr` command. Each subcommand parses its arguments, calls the library and renders the result."""

import atexit
import gc
import os
import sys

from asr.support.escaping import PERCENT_ESCAPE

INTERRUPT_EXIT_STATUS = 130  # 128 + SIGINT, as shells report it


def main() -> None:
    # BLAS starts its threads on import. They would compete with our worker threads, and exceed `--jobs`.
    for variable in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[variable] = "1"
    # Importing Numba creates many long-lived objects, and garbage collection over them would slow start-up and exit.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    sys.stdout.reconfigure(encoding="utf-8", errors=PERCENT_ESCAPE)  # type: ignore[union-attr]
    sys.stderr.reconfigure(errors=PERCENT_ESCAPE)  # type: ignore[union-attr]

    try:
        from asr.cli.commands import app
        from asr.cli.terminal import report_messages

        with report_messages():
            app(prog_name="asr")
    except KeyboardInterrupt:  # during the imports, before Click can catch it
        sys.exit(INTERRUPT_EXIT_STATUS)


def configure_malloc() -> None:
    """Stop glibc from returning large freed blocks to the system, which slows neural training by a fifth.

    The setting applies to the whole process, so the command makes it and the library does not.
    """
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(-1, 1 << 30)  # M_TRIM_THRESHOLD
        ctypes.CDLL(None).mallopt(-3, 1 << 25)  # M_MMAP_THRESHOLD
