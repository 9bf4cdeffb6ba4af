"""Roll-up captions, in which each cue repeats the last lines of the cue before it."""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

_MAX_GAP_SECONDS = 0.25  # between cues that stay on the screen
_MAX_TRANSITION_SECONDS = 0.1  # a cue that only scrolls the display is too short to hold speech
_MIN_RUN_SCROLLS = 3  # consecutive ones show a roll-up passage in a file of other captions


class Caption(NamedTuple):
    start: float
    end: float
    lines: list[str]  # none is empty

    @property
    def words(self) -> list[str]:
        return " ".join(self.lines).split()

    @property
    def is_transition(self) -> bool:
        return self.end - self.start < _MAX_TRANSITION_SECONDS


class _Step(NamedTuple):
    """How a caption follows the one before it."""

    repeated_word_count: int
    is_contiguous: bool
    adds_words: bool
    has_several_lines: bool

    @property
    def continues_display(self) -> bool:
        return self.is_contiguous and self.repeated_word_count > 0

    @property
    def is_scroll(self) -> bool:
        return self.continues_display and self.adds_words


def remove_roll_up_repeats(captions: Sequence[Caption], *, has_word_times: bool) -> list[list[str]]:
    """Return each caption's new lines. Outside roll-up passages all lines are new, so a refrain is kept.

    `has_word_times` says that the file has YouTube's timestamps on words, which make roll-up likely.
    """
    steps = [_compare_captions(previous, current) for previous, current in pairwise(captions)]
    scroll_count = sum(step.is_scroll and step.has_several_lines for step in steps)
    min_scroll_count = 1 if has_word_times or any(caption.is_transition for caption in captions) else 2
    additions = [step for step in steps if step.adds_words and step.is_contiguous]
    is_roll_up_file = scroll_count >= min_scroll_count and 2 * scroll_count > len(additions)

    repeated_word_counts = [0] if captions else []
    for _, group in groupby(steps, key=lambda step: step.continues_display):
        run = list(group)
        is_roll_up = is_roll_up_file or sum(step.is_scroll for step in run) >= _MIN_RUN_SCROLLS
        repeated_word_counts += [step.repeated_word_count if is_roll_up else 0 for step in run]
    return [_drop_words(caption.lines, count) for caption, count in zip(captions, repeated_word_counts, strict=True)]


def _compare_captions(previous: Caption, current: Caption) -> _Step:
    words = current.words
    is_contiguous = current.start - previous.end <= _MAX_GAP_SECONDS
    suffixes = [previous.lines[index:] for index in range(len(previous.lines))]
    repeats = [suffix for suffix in suffixes if current.lines[: len(suffix)] == suffix]
    if not repeats:  # live captions also extend their last line word by word
        repeats = [suffix for suffix in suffixes if " ".join(words).startswith(" ".join(suffix) + " ")]
    overlaps = [len(" ".join(suffix).split()) for suffix in repeats]
    if not current.is_transition:
        if len(current.lines) == 1 and (previous.is_transition or not is_contiguous):
            overlaps = []  # the display was cleared, so this line is a spoken repetition
        elif len(overlaps) > 1 and words == previous.words:
            del overlaps[0]  # a full display of one repeated line scrolls without changing
    repeated_word_count = overlaps[0] if overlaps else 0
    return _Step(repeated_word_count, is_contiguous, repeated_word_count < len(words), len(current.lines) > 1)


def _drop_words(lines: list[str], word_count: int) -> list[str]:
    """Return `lines` without their first `word_count` words."""
    remaining_lines = []
    for line in lines:
        words = line.split()
        if word_count < len(words):
            remaining_lines.append(" ".join(words[word_count:]))
        word_count = max(word_count - len(words), 0)
    return remaining_lines
