"""Separating the results of a batch from its errors."""

import logging
from collections.abc import Iterable, Iterator, Sequence

from asr.corpus import Utterance
from asr.decoder.results import Result
from asr.errors import InputError
from asr.support.progress import ProgressCallback

log = logging.getLogger(__name__)


def filter_successes(
    recordings: Sequence[Utterance],
    outcomes: Iterable[Result | InputError],
    description: str,
    progress: ProgressCallback,
) -> Iterator[tuple[Utterance, Result]]:
    """Yield each of `recordings` whose outcome is a result, with that result. Log the other `outcomes` as errors."""
    for done_count, (recording, outcome) in enumerate(zip(recordings, outcomes, strict=True), 1):
        progress(description, done_count / len(recordings))
        if isinstance(outcome, Result):
            yield recording, outcome
        else:
            log.error("%s", outcome)
