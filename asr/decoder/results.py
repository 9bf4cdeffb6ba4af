"""Recognition results, and how those of consecutive segments and of parallel channels are combined.

Times are seconds from the start of the recording.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import pairwise, product
from operator import itemgetter
from typing import TYPE_CHECKING

from asr.annotations import Phone, Word
from asr.text.tokenizer import join_words

if TYPE_CHECKING:
    import numpy as np

TURN_PAUSE_SECONDS = 0.7  # a pause of this length starts a new speaker turn


@dataclass(frozen=True)
class Alternative:
    """An entry of an N-best list."""

    text: str
    score: float  # log probability, relative to that of the best text


@dataclass(frozen=True)
class SearchTrace:
    """The course of the beam search through one segment, which `asr.formats.plot.plot_search` draws."""

    frames: np.ndarray  # (frames,) the index of each frame in the recording
    cepstra: np.ndarray  # (frames, 40) after CMVN
    phones: tuple[str, ...]
    score_deficits: np.ndarray  # (frames, phones) best token's score minus that of the phone's best; inf if it has none
    token_counts: np.ndarray  # (frames,) active tokens
    words: tuple[Word, ...]  # the best path


@dataclass(frozen=True)
class Result:
    """The recognized words of a recording, or of one phrase of a stream."""

    words: tuple[Word, ...]
    seconds: float  # the duration of the audio that was processed
    alternatives: tuple[Alternative, ...] = ()  # best first, if `nbest` was set
    plot: SearchTrace | None = field(default=None, compare=False, repr=False)  # of the first segment, if `plot` was set
    is_unspaced: bool = field(default=False, repr=False)  # whether the model's transcripts omit spaces between words
    partial: bool = field(default=False, kw_only=True)  # whether this is a partial hypothesis for an unfinished phrase

    @property
    def text(self) -> str:
        words = [word.word for word in self.words]
        return join_words(words) if self.is_unspaced else " ".join(words)

    def group_words_by_channel(self) -> dict[int | None, list[Word]]:
        """Return each channel's words in time order. Words of different channels may overlap."""
        channels = sorted({word.channel for word in self.words} or {None}, key=lambda channel: channel or 0)
        return {channel: [word for word in self.words if word.channel == channel] for channel in channels}


def build_word(word: str, phones: Sequence[str], times: list[float], confidence: float, channel: int | None) -> Word:
    """Return `word` with timed `phones`. `times` holds the start of each phone, followed by the end of the last."""
    timed_phones = tuple(Phone(phone, *span) for phone, span in zip(phones, pairwise(times), strict=True))
    return Word(word, times[0], times[-1], round(confidence, 3), timed_phones, channel)


def concatenate_results(results: Sequence[Result], nbest: int) -> Result:
    """Concatenate the `results` of consecutive segments, keeping the `nbest` best combinations of alternatives."""
    alternatives = [Alternative("", 0.0)][:nbest]
    for result in results:
        pairs = product(alternatives, result.alternatives or [Alternative(result.text, 0.0)])
        alternatives = [
            Alternative(f"{prefix.text} {suffix.text}".strip(), round(prefix.score + suffix.score, 3) + 0.0)  # not -0.0
            for prefix, suffix in heapq.nlargest(nbest, pairs, key=lambda pair: pair[0].score + pair[1].score)
        ]
    words = tuple(word for result in results for word in result.words)
    return Result(words, 0, tuple(alternatives), results[0].plot if results else None)


def remove_duplicate_words(result: Result) -> Result:
    """Remove the second detection of each keyword that lies where two segments overlap."""
    words = []
    last_ends: dict[int | None, float] = {}  # by channel
    for word in result.words:
        if word.midpoint > last_ends.get(word.channel, 0):
            words.append(word)
            last_ends[word.channel] = word.end
    alternatives = (Alternative(" ".join(word.word for word in words), 0.0),) if result.alternatives else ()
    return replace(result, words=tuple(words), alternatives=alternatives)


def merge_channel_results(results: Sequence[Result], nbest: int) -> Result:
    """Merge the `results` of one segment's channels. Speaker turns stay whole, and are ordered by start time."""
    if len(results) == 1:
        return results[0]
    words: list[tuple[float, Word]] = []  # each with the start of its turn
    hypotheses: list[tuple[float, list[tuple[float, str]]]] = [(0.0, [])]  # score, and words with turn starts
    for result in results:
        turn_starts = _find_turn_starts(result.words)
        words += zip(turn_starts, result.words, strict=True)
        extensions = [
            (alternative.score, _assign_turn_starts(alternative.text, result.text, turn_starts))
            for alternative in result.alternatives
        ]
        combinations = (
            (round(score + extension_score, 3), hypothesis + extension)
            for (score, hypothesis), (extension_score, extension) in product(hypotheses, extensions)
        )
        hypotheses = heapq.nlargest(nbest, combinations, key=itemgetter(0)) or hypotheses
    alternatives = tuple(Alternative(" ".join(_sort_by_turn(text)), score) for score, text in hypotheses[:nbest])
    return Result(_sort_by_turn(words), 0, alternatives, results[0].plot if results else None)


def _sort_by_turn[Item](items: list[tuple[float, Item]]) -> tuple[Item, ...]:
    return tuple(item for _, item in sorted(items, key=itemgetter(0)))


def _find_turn_starts(words: Sequence[Word]) -> list[float]:
    """Return the start time of the speaker turn that contains each of `words`."""
    turn_starts = [word.start for word in words[:1]]
    for previous, word in pairwise(words):
        turn_starts.append(turn_starts[-1] if word.start - previous.end < TURN_PAUSE_SECONDS else word.start)
    return turn_starts


def _assign_turn_starts(text: str, best_text: str, turn_starts: list[float]) -> list[tuple[float, str]]:
    """Pair each word of `text`, which has no times, with the turn start of the aligned word of `best_text`."""
    words = text.split()
    turn_starts = turn_starts or [0.0]
    matcher = SequenceMatcher(None, best_text.split(), words, autojunk=False)
    pairs = []
    for _, best_start, best_stop, start, stop in matcher.get_opcodes():
        for best_index, word in enumerate(words[start:stop], best_start):
            pairs.append((turn_starts[min(best_index, max(best_stop - 1, 0))], word))
    return pairs
