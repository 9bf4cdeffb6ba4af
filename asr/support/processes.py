"""A pool of forked processes, for work whose steps are so short that threads would mostly wait for the GIL."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from logging.handlers import QueueHandler
from multiprocessing.process import BaseProcess
from queue import SimpleQueue
from types import SimpleNamespace
from typing import Any

PREFETCH_PER_JOB = 4  # tasks that are submitted ahead of the consumer, per thread or process

_worker_state = SimpleNamespace(is_busy=False, is_interrupted=False)  # used only in a child process


def can_fork() -> bool:
    """Return whether forking is safe: only on Linux, and with no other thread. Other start methods are too slow."""
    return (
        sys.platform == "linux"
        and threading.active_count() == 1
        and not multiprocessing.current_process().daemon  # a daemon process cannot have children
        and os.access("/dev/shm", os.W_OK)  # for the pool's semaphores
    )


def map_in_processes(function: Callable, items: Sequence, process_count: int, chunk_size: int) -> Iterator:
    """Yield `function(item)` for `items` in order, sending `chunk_size` items at a time to forked processes.

    The parent processes the first item itself, so that the children inherit the kernels that it loads. The children's
    log records are handled in the parent, in input order.
    """
    first_result = function(items[0])
    pool = ProcessPoolExecutor(process_count, multiprocessing.get_context("fork"), _initialize_worker, (function,))
    processes = pool._processes  # the executor has no public API for a worker's exit code
    try:
        try:
            results = pool.map(_run_task, items[1:], chunksize=chunk_size, buffersize=PREFETCH_PER_JOB * process_count)
        except OSError:  # the system's process limit is reached
            pool.terminate_workers()
            results = ((function(item), []) for item in items[1:])
        yield first_result
        for result, log_records in results:
            for record in log_records:
                logging.getLogger(record.name).handle(record)
            yield result
    except BrokenProcessPool:
        pool.shutdown()  # joins the workers, which sets their exit codes
        raise ChildProcessError(_describe_worker_failure(processes.values())) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _describe_worker_failure(processes: Iterable[BaseProcess]) -> str:
    """Name the signal or exit status that broke a pool. The executor itself sends SIGTERM to the other workers."""
    exit_codes = [process.exitcode for process in processes if process.exitcode not in (None, -signal.SIGTERM)]
    exit_code = next(filter(None, exit_codes), 0) if exit_codes else -signal.SIGTERM
    if exit_code >= 0:
        return f"a worker process exited with status {exit_code}; try --jobs 1, which uses no worker processes"
    signal_names = {member.value: member.name for member in signal.Signals}
    problem = f"a worker process was killed by {signal_names.get(-exit_code, f'signal {-exit_code}')}"
    if exit_code == -signal.SIGKILL:
        return f"{problem}, probably because the system ran out of memory; try fewer --jobs or a smaller input"
    return f"{problem} ({signal.strsignal(-exit_code)}); try --jobs 1, which uses no worker processes"


def _initialize_worker(function: Callable) -> None:
    _worker_state.function = function
    _worker_state.log_queue = SimpleQueue()
    logger = logging.getLogger("asr")
    logger.handlers = [QueueHandler(_worker_state.log_queue)]
    logger.propagate = False
    is_interruptible = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    signal.signal(signal.SIGINT, _handle_interrupt if is_interruptible else signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _run_task(item: Any) -> tuple[Any, list[logging.LogRecord]]:
    _worker_state.is_busy = True
    try:
        if _worker_state.is_interrupted:
            raise KeyboardInterrupt
        result = _worker_state.function(item)
    finally:
        _worker_state.is_busy = False
    return result, [_worker_state.log_queue.get() for _ in range(_worker_state.log_queue.qsize())]


def _handle_interrupt(*_: object) -> None:
    """Abort the running task on SIGINT, but never the sending of a result: the parent would block on the rest of it."""
    _worker_state.is_interrupted = True
    if _worker_state.is_busy:
        raise KeyboardInterrupt


def _exit_with_parent() -> None:
    """Exit when the parent process does. If the parent is killed, a worker would otherwise wait for tasks forever."""
    if parent := multiprocessing.parent_process():
        parent.join()
    os._exit(1)
