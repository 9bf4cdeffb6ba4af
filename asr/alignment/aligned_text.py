"""The result of forced alignment: timed words, the gaps that were skipped, and the transcript's sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from asr.annotations import Segment, Word
from asr.decoder.results import Result
from asr.errors import format_truncated_list
from asr.text.breaks import BREATH_SECONDS, PHRASE_PAUSE_SECONDS, compute_break_costs, find_min_cost_spans
from asr.text.punctuation import ends_sentence

MAX_SENTENCE_SECONDS = 20
SENTENCE_MARGIN_SECONDS = 0.3  # of silence on each side of a sentence that will be trained on

_MIN_PHRASE_SECONDS = 1.0
_MIN_NOTABLE_GAP_SECONDS = 3  # for a gap with no text
_MAX_LISTED_GAPS = 8
_MAX_EXCERPT_CHARACTERS = 24
_CHARACTERS_PER_SECOND = 14

# In the unit of `compute_break_costs`:
_CUT_COST = 12.0
_NO_PAUSE_COST = 6.0  # added for a cut that may clip a word
_LENGTH_COST = 4.0  # of a piece of the maximum length


class Gap(NamedTuple):
    """An interval, in seconds, in which a long recording does not match its transcript."""

    start: float
    end: float
    text: str  # the part of the transcript that was skipped, if any

    @property
    def size_seconds(self) -> float:
        """The gap's duration, or the time that its text would take to say if that is longer."""
        return max(self.end - self.start, len(self.text) / _CHARACTERS_PER_SECOND)

    def __str__(self) -> str:
        times = "-".join(dict.fromkeys(map(_format_time, (self.start, self.end))))
        excerpt = self.text
        if len(excerpt) > _MAX_EXCERPT_CHARACTERS:
            excerpt = excerpt[:_MAX_EXCERPT_CHARACTERS].rsplit(" ", 1)[0] + " ..."
        return f'{times} (text "{excerpt}")' if excerpt else f"{times} (no text)"


class AlignedToken(NamedTuple):
    """A token of the transcript, with the words that were spoken for it."""

    text: str  # as typed, with the punctuation and spaces after it
    words: tuple[Word, ...]
    offset: int = 0  # of `text` in the transcript, in characters
    speaker: str | None = None  # from a speaker label in the transcript


@dataclass(frozen=True)
class AlignedText(Result):
    passages: tuple[tuple[AlignedToken, ...], ...] = ()  # the runs of tokens between `gaps`
    gaps: tuple[Gap, ...] = ()

    @property
    def matched_seconds(self) -> float:
        return self.seconds - sum(gap.end - gap.start for gap in self.gaps)

    @property
    def notable_gaps(self) -> list[Gap]:
        """The gaps to report. A short one with no text is usually a cough or a false start."""
        return [gap for gap in self.gaps if gap.text or gap.end - gap.start >= _MIN_NOTABLE_GAP_SECONDS]

    def summary(self) -> str:
        """Return one line that says how much of the recording matches its text, and lists the largest gaps."""
        matched_minutes = self.matched_seconds / 60
        minutes = self.seconds / 60
        coverage = f"{matched_minutes:.1f} of {minutes:.1f} minutes ({matched_minutes / minutes:.0%}) match the text"
        gaps = sorted(self.notable_gaps, key=lambda gap: -gap.size_seconds)
        gaps[:_MAX_LISTED_GAPS] = sorted(gaps[:_MAX_LISTED_GAPS])  # the listed ones go in order of time
        return f"{coverage}; left out {format_truncated_list(list(map(str, gaps)))}" if gaps else coverage

    def sentences(self, *, margin: float = 0.0, min_pause: float = 0.0) -> list[Segment]:
        """Return the transcript as typed, split at its sentence marks and line breaks or, if it has none, at pauses.

        A sentence of over 20 seconds is split at its best pauses and clause boundaries. Each sentence includes up to
        `margin` seconds of silence on each side. A mark counts only if a pause of `min_pause` seconds follows it.
        """
        has_marks = any(ends_sentence(token.text, "", has_pause=True) for tokens in self.passages for token in tokens)
        sentences: list[Segment] = []
        for tokens in self.passages:
            start = 0
            for stop in range(1, len(tokens) + 1):
                if stop == len(tokens) or _is_sentence_end(tokens, start, stop, has_marks, min_pause):
                    sentences += _split_long_sentence(tokens[start:stop])
                    start = stop
        return list(self._add_margins(sentences, margin)) if margin else sentences

    def _add_margins(self, sentences: Sequence[Segment], margin: float) -> Iterator[Segment]:
        """Extend `sentences` by `margin` seconds, but not into a gap or past the midpoint between two sentences."""
        limits = [0.0, *((before.end + after.start) / 2 for before, after in pairwise(sentences)), self.seconds]
        for sentence, (min_start, max_end) in zip(sentences, pairwise(limits), strict=False):
            earlier_gap_ends = (gap.end for gap in self.gaps if gap.end <= sentence.start)
            later_gap_starts = (gap.start for gap in self.gaps if gap.start >= sentence.end)
            start = max(min_start, sentence.start - margin, *earlier_gap_ends)
            end = min(max_end, sentence.end + margin, *later_gap_starts)
            yield sentence._replace(start=round(start, 3), end=round(end, 3))


def _is_sentence_end(tokens: Sequence[AlignedToken], start: int, stop: int, has_marks: bool, min_pause: float) -> bool:
    """Return whether `tokens[start:stop]` is a whole sentence. `has_marks` is whether the transcript is punctuated."""
    last, following = tokens[stop - 1 : stop + 1]
    if last.speaker != following.speaker:
        return True
    pause = _compute_pause(last, following)
    if has_marks:
        return pause >= min_pause and ends_sentence(last.text, following.text, has_pause=pause >= BREATH_SECONDS)
    return pause >= PHRASE_PAUSE_SECONDS and _compute_duration(tokens[start], last) >= _MIN_PHRASE_SECONDS


def _split_long_sentence(tokens: Sequence[AlignedToken]) -> list[Segment]:
    """Return `tokens` as one segment or, if that exceeds `MAX_SENTENCE_SECONDS`, as the pieces of minimum cost."""
    if _compute_duration(tokens[0], tokens[-1]) <= MAX_SENTENCE_SECONDS:
        return [_build_segment(tokens)]
    pauses = [_compute_pause(token, following) for token, following in pairwise(tokens)]
    breaks = compute_break_costs([token.text for token in tokens], pauses)
    cut_costs = [
        _CUT_COST + token_break.cost + _NO_PAUSE_COST * (pause <= 0)
        for token_break, pause in zip(breaks, [*pauses, 1], strict=True)
    ]
    spans = find_min_cost_spans(len(tokens), partial(_generate_piece_costs, tokens, cut_costs))
    return [_build_segment(tokens[start:stop]) for start, stop in spans]


def _generate_piece_costs(
    tokens: Sequence[AlignedToken], cut_costs: Sequence[float], stop: int
) -> Iterator[tuple[int, float]]:
    """Yield the start and the cost of each allowed piece `tokens[start:stop]`."""
    for start in reversed(range(stop)):
        relative_length = _compute_duration(tokens[start], tokens[stop - 1]) / MAX_SENTENCE_SECONDS
        if relative_length > 1 and stop - start > 1:
            return
        yield start, cut_costs[stop - 1] + _LENGTH_COST * relative_length**2  # the square favours equal lengths


def _build_segment(tokens: Sequence[AlignedToken]) -> Segment:
    """Join `tokens`. The first word of each token gets the token's text as its display form."""
    words = tuple(
        replace(word, display="" if index else token.text.strip())
        for token in tokens
        for index, word in enumerate(token.words)
    )
    text = " ".join("".join(token.text for token in tokens).split())
    return Segment(text, words[0].start, words[-1].end, words, tokens[0].speaker)


def _compute_duration(first: AlignedToken, last: AlignedToken) -> float:
    return last.words[-1].end - first.words[0].start


def _compute_pause(token: AlignedToken, following: AlignedToken) -> float:
    return round(following.words[0].start - token.words[-1].end, 3)


def _format_time(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"
