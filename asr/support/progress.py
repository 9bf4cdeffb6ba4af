"""The progress callback of long-running tasks."""

from collections.abc import Callable

# It receives a description of the current step and the completed fraction of the task, in [0, 1]. A decrease in the
# fraction means that another task has started.
ProgressCallback = Callable[[str, float], None]


def ignore_progress(description: str, fraction_done: float) -> None:
    pass
