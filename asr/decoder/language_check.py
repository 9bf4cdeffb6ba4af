"""Warning when an English model is given speech in another language."""

import logging

from asr.decoder.results import Result
from asr.errors import format_truncated_list

log = logging.getLogger(__name__)

# Under english-large, English sentences have a mean confidence above 0.4, and most in other languages under 0.06.
_MAX_MEAN_CONFIDENCE = 0.1
_MIN_WORD_COUNT = 4


class LanguageCheck:
    """Collects the recordings whose words are too unlikely for English, and names them in one warning.

    `is_enabled` says that the results are free recognition with calibrated confidences, as the English models have.
    """

    def __init__(self, *, is_enabled: bool) -> None:
        self._is_enabled = is_enabled
        self._suspect_names: list[str] = []

    def add_result(self, name: str, result: Result) -> None:
        word_count = len(result.words)
        total_confidence = sum(word.confidence for word in result.words)
        if self._is_enabled and word_count >= _MIN_WORD_COUNT and total_confidence < _MAX_MEAN_CONFIDENCE * word_count:
            self._suspect_names.append(name)

    def log_warning(self) -> None:
        """Log the warning if there is a suspect recording, and at most once."""
        if self._is_enabled and self._suspect_names:
            self._is_enabled = False
            problem = "almost no word is likely to be right, so the speech may not be English"
            remedy = "for another language, make a model with asr train"
            log.warning("%s: %s; %s", format_truncated_list(self._suspect_names), problem, remedy)
