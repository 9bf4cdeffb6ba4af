"""Messages and progress on standard error, results on standard output, and the exit status."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from asr.errors import InputError
from asr.support.escaping import escape_control_characters
from asr.support.progress import ProgressCallback

log = logging.getLogger("asr")

_REDRAW_INTERVAL_SECONDS = 0.1
_LOG_INTERVAL_SECONDS = 60


class _TerminalHandler(logging.Handler):
    has_error = False

    def emit(self, record: logging.LogRecord) -> None:
        self.has_error |= record.levelno >= logging.ERROR
        prefix = {logging.ERROR: "error: ", logging.WARNING: "warning: "}.get(record.levelno, "")
        print(prefix + escape_control_characters(record.getMessage()), file=sys.stderr, flush=True)


@contextmanager
def report_messages() -> Iterator[None]:
    """Show the library's messages, one line each. After any error, the exit status is 1."""
    handler = _TerminalHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    except InputError as error:
        log.error("%s", error)
    except OSError as error:
        log.error("%s%s", f"{error.filename}: " if error.filename else "", error.strerror or error)
    except MemoryError:
        log.error("out of memory; try fewer --jobs or a smaller input")
    except SystemExit as exit_request:
        if exit_request.code:
            raise
    sys.exit(int(handler.has_error))


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that draws a progress bar on a terminal, or else logs a line each minute."""
    if not sys.stderr.isatty():
        yield _ProgressLogger()
        return
    with closing(_ProgressBar()) as progress_bar:
        yield progress_bar


class _ProgressBar:
    def __init__(self) -> None:
        import rich.console
        import rich.progress

        console = rich.console.Console(stderr=True, soft_wrap=True)
        # `auto_refresh` would start a thread, and a process with threads is never forked.
        self._bar = rich.progress.Progress(console=console, transient=True, redirect_stdout=False, auto_refresh=False)
        self._task_id = self._bar.add_task("Starting", total=1)
        self._last_redraw_time = 0.0

    def __call__(self, description: str, fraction_done: float) -> None:
        (task,) = self._bar.tasks
        if fraction_done < task.completed:
            self._bar.reset(self._task_id)
        now = time.monotonic()
        is_due = now - self._last_redraw_time > _REDRAW_INTERVAL_SECONDS or description != task.description
        self._bar.update(self._task_id, description=description, completed=fraction_done, refresh=is_due)
        if is_due:
            self._last_redraw_time = now
        self._bar.start()  # not in the constructor, as a download may first draw its own bar

    def close(self) -> None:
        self._bar.stop()


class _ProgressLogger:
    def __init__(self) -> None:
        self._last_fraction = 1.0
        self._start_fraction = 0.0
        self._start_time = 0.0
        self._last_log_time = time.monotonic()

    def __call__(self, description: str, fraction_done: float) -> None:
        now = time.monotonic()
        if fraction_done < self._last_fraction:  # a new task has begun
            self._start_time = now
            self._start_fraction = fraction_done
        self._last_fraction = fraction_done
        if self._start_fraction < fraction_done < 1 and now - self._last_log_time >= _LOG_INTERVAL_SECONDS:
            self._last_log_time = now
            seconds_left = (now - self._start_time) * (1 - fraction_done) / (fraction_done - self._start_fraction)
            estimate = f"about {seconds_left / 60:.0f} min" if seconds_left >= 60 else "under a minute"
            log.info("%s: %d%% done, %s left", description, 100 * fraction_done, estimate)
