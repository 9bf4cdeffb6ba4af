"""The worker pool. Kernels release the GIL, so threads run them in parallel. Results are always in input order."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace
from typing import Self

from threadpoolctl import threadpool_limits

from asr.errors import InputError
from asr.support.processes import PREFETCH_PER_JOB, can_fork, map_in_processes

_SUFFICIENT_PROCESS_COUNT = 8  # this many processes are faster than threads on any number of cores

# The BLAS thread limit is process-wide, so the open pools share it by reference counting.
_blas_state = SimpleNamespace(lock=threading.Lock(), pool_count=0)


class WorkerPool:
    """A pool of `jobs` workers: at most and by default one per core. Its context limits BLAS to one thread."""

    def __init__(self, jobs: int | None = None) -> None:
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs must be 1 or more, got {jobs}")
        self.jobs = min(jobs or sys.maxsize, os.process_cpu_count() or 1)
        self._thread_state = threading.local()
        self._executor = ThreadPoolExecutor(
            self.jobs, initializer=partial(setattr, self._thread_state, "is_worker", True)
        )

    def __enter__(self) -> Self:
        with _blas_state.lock:
            if not _blas_state.pool_count:
                _blas_state.limits = threadpool_limits(1)
            _blas_state.pool_count += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown(cancel_futures=True)
        with _blas_state.lock:
            _blas_state.pool_count -= 1
            if not _blas_state.pool_count:
                _blas_state.limits.restore_original_limits()

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `function(item)` for `items`, computed in threads a few items ahead. Calls may be nested."""
        if self.jobs == 1:
            yield from map(function, items)
            return
        pending: deque[tuple[Future[Result], Item]] = deque()
        for item in items:
            pending.append((self._executor.submit(function, item), item))
            if len(pending) >= PREFETCH_PER_JOB * self.jobs:
                yield self._pop_result(function, pending)
        while pending:
            yield self._pop_result(function, pending)

    def map_parallel[Item, Result](
        self,
        function: Callable[[WorkerPool, Item], Result],
        items: Sequence[Item],
        *,
        max_processes: int,
        chunk_size: int = 1,
    ) -> Iterator[Result]:
        """Yield `function(pool, item)` for `items`, computed in forked processes where possible, or else in threads.

        `max_processes` is the number of processes whose start-up cost the work justifies. Threads are used if that
        would leave cores idle, or if forking is unsafe, as it is once any pool has started a thread. A process
        receives `chunk_size` items at a time. `pool` is for nested work: this pool, or a serial one in a process.
        """
        if 1 < min(self.jobs, _SUFFICIENT_PROCESS_COUNT) <= max_processes and can_fork():
            process_count = min(max_processes, self.jobs)
            yield from map_in_processes(partial(function, WorkerPool(1)), items, process_count, chunk_size)
        else:
            yield from self.map(partial(function, self), items)

    def _pop_result[Item, Result](
        self, function: Callable[[Item], Result], pending: deque[tuple[Future[Result], Item]]
    ) -> Result:
        """Remove the first task from `pending` and return its result."""
        if hasattr(self._thread_state, "is_worker"):
            # A worker that blocks in a nested `map` could deadlock the pool, so it runs the unstarted tasks itself.
            for index, (future, item) in enumerate(list(pending)):
                if pending[0][0].done():
                    break
                if future.cancel():
                    completed_future: Future[Result] = Future()
                    completed_future.set_result(function(item))
                    pending[index] = completed_future, item
        return pending.popleft()[0].result()
