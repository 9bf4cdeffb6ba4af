"""Subtitle cue layout: which timed words are shown together, on which lines, and for how long."""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise

from asr.alignment.aligned_text import AlignedText
from asr.annotations import Segment, Word
from asr.corpus import Utterance
from asr.decoder.results import Result
from asr.formats.timeline import UtteranceResult
from asr.text.breaks import Break, compute_break_costs, find_min_cost_spans
from asr.text.tokenizer import UNSPACED_SCRIPT, join_words

MAX_LINE_CHARACTERS = 42
MAX_CUE_SECONDS = 7
MIN_CUE_SECONDS = 0.7  # a shorter cue is extended into the silence after it
LONG_PAUSE_SECONDS = 1.0  # always ends a cue

# Costs, in the units of `asr.text.breaks`.
_CUE_COST = 0.5
_FRAGMENT_COST = 5.0  # for a part of a sentence; falls linearly to 0 at `_FRAGMENT_CHARACTERS`
_FRAGMENT_CHARACTERS = 24
_ORPHAN_COST = 3.0  # for a part of a sentence that is a single word
_SHORT_DISPLAY_COST = 8.0  # falls linearly to 0 when the next cue starts `_SHORT_DISPLAY_SECONDS` later
_SHORT_DISPLAY_SECONDS = 1.0
_LINE_BREAK_WEIGHT = 0.45  # scales a break's cost inside a cue, where both lines are visible at once
_IMBALANCE_COST = 2.0  # for two lines; times the square of the difference of their widths over the sum
_WRAPPED_LINE_COST = 100  # so high that wrapping uses the minimum number of lines

# A word with its spaces and any signs that stand alone after it, or a letter with its marks where there are no spaces.
_UNTIMED_TOKEN = re.compile(
    rf"\W*(?:{UNSPACED_SCRIPT.pattern}[^\w\s「『（《〈“‘]*|(?:(?!{UNSPACED_SCRIPT.pattern})\S)+)(?:\s+[^\w\s]+(?!\S))*\s*"
)

type TokenRun = list[Segment]  # consecutive tokens that may share a cue, each with its trailing whitespace


def build_cues(result: Result) -> list[Segment]:
    """Return the cues for recognized words or an aligned transcript. A cue's text contains its line break."""
    return _lay_out_cues(_split_into_runs(result), result.seconds)


def build_recording_cues(results: Iterable[UtteranceResult]) -> list[Segment]:
    """Return the cues for the `results` of one recording's utterances, on the recording's clock.

    Consecutive utterances of a speaker may share a cue, because they may be the cues of earlier subtitles.
    """
    runs: list[TokenRun] = []
    last_runs: dict[int | None, tuple[Utterance, TokenRun]] = {}  # by channel
    duration = 0.0
    for utterance, result in sorted(results, key=lambda pair: pair[0].start or 0.0):
        offset = utterance.start or 0.0
        duration = max(duration, offset + result.seconds)
        for index, tokens in enumerate(_split_into_runs(result)):
            channel = tokens[0].channel or utterance.channel
            run = [token.shift_times(offset)._replace(channel=channel) for token in tokens]
            last_utterance, last_run = last_runs.get(channel, (utterance, []))
            is_same_speaker = index == 0 and last_utterance.speaker == utterance.speaker
            if is_same_speaker and last_run and _compute_pause(last_run[-1], run[0]) >= 0:
                last_run[-1] = last_run[-1]._replace(text=last_run[-1].text + "\n")
                last_run += run
            else:
                runs.append(run)
                last_runs[channel] = utterance, run
    return _lay_out_cues(runs, duration)


def wrap_lines(text: str) -> list[str]:
    """Split `text` at its newlines, and wrap long lines. Only a script without spaces is broken inside a word."""
    return [wrapped for line in text.split("\n") if line.strip() for wrapped in _wrap_line(line)]


def _wrap_line(line: str) -> list[str]:
    if len(line) <= MAX_LINE_CHARACTERS:
        return [line]
    tokens = _UNTIMED_TOKEN.findall(line)
    breaks = compute_break_costs(tokens, [0.0] * (len(tokens) - 1))
    spans = find_min_cost_spans(len(tokens), partial(_list_line_spans, _TokenWidths(tokens), breaks))
    return [_join_tokens(tokens[start:stop]) for start, stop in spans]


def _list_line_spans(widths: _TokenWidths, breaks: Sequence[Break], stop: int) -> Iterator[tuple[int, float]]:
    """Yield the start and the cost of each line that ends before token `stop`."""
    for start in range(min(widths.find_min_start(stop), stop - 1), stop):
        slack = 1 - widths.get_width(start, stop) / MAX_LINE_CHARACTERS
        yield start, _WRAPPED_LINE_COST + _LINE_BREAK_WEIGHT * breaks[stop - 1].cost + _IMBALANCE_COST * slack**2


def _split_into_runs(result: Result) -> list[TokenRun]:
    """Return a run for each speaker turn of an aligned transcript, or for each channel of recognized words."""
    if not isinstance(result, AlignedText):
        return [list(_convert_to_tokens(words)) for words in result.group_words_by_channel().values() if words]
    return [
        [Segment(token.text, token.words[0].start, token.words[-1].end, token.words, speaker) for token in turn]
        for passage in result.passages
        for speaker, turn in groupby(passage, lambda token: token.speaker)
    ]


def _convert_to_tokens(words: Sequence[Word]) -> Iterator[Segment]:
    next_texts = [word.word for word in words[1:]] + [""]
    for word, next_text in zip(words, next_texts, strict=True):
        text = join_words([word.word, next_text]).removesuffix(next_text)
        yield Segment(text, word.start, word.end, (word,), channel=word.channel)


def _add_speaker_labels(runs: Sequence[TokenRun]) -> Iterator[TokenRun]:
    """Start each run with its speaker's name and a colon, where the transcript's labels show a change of speaker."""
    previous_speaker = None
    for first, *rest in runs:
        is_new_speaker = first.speaker is not None and first.speaker != previous_speaker
        yield [first._replace(text=f"{first.speaker}: {first.text}") if is_new_speaker else first, *rest]
        previous_speaker = first.speaker


def _lay_out_cues(runs: Sequence[TokenRun], duration: float) -> list[Segment]:
    """Split `runs` into cues, channel by channel, for a recording of `duration` seconds."""
    channel_cues: dict[int | None, list[Segment]] = defaultdict(list)
    for run in _add_speaker_labels(runs):
        layout = _CueLayout(run)
        spans = find_min_cost_spans(len(run), layout.list_cue_spans)
        channel_cues[run[0].channel] += [layout.build_cue(start, stop) for start, stop in spans]
    return [cue for cues in channel_cues.values() for cue in _extend_short_cues(cues, duration)]


def _extend_short_cues(cues: Sequence[Segment], duration: float) -> Iterator[Segment]:
    """Extend `cues` to `MIN_CUE_SECONDS`, but not past the next cue's start or the recording's `duration`."""
    cues = sorted(cues, key=lambda cue: cue.start)
    limits = [cue.start for cue in cues[1:]] + [duration]
    for cue, limit in zip(cues, limits, strict=True):
        yield cue._replace(end=max(cue.end, min(round(cue.start + MIN_CUE_SECONDS, 3), limit)))


class _TokenWidths:
    """The width in characters of any span of tokens, from cumulative sums."""

    def __init__(self, tokens: Sequence[str]) -> None:
        widths = [len(_join_tokens([token])) for token in tokens]
        spaced_widths = (width + token[-1:].isspace() for width, token in zip(widths, tokens, strict=True))
        self._starts = list(accumulate(spaced_widths, initial=0))
        self._ends = [0, *(start + width for start, width in zip(self._starts, widths, strict=False))]

    def get_width(self, start: int, stop: int) -> int:
        return self._ends[stop] - self._starts[start]

    def find_min_start(self, stop: int) -> int:
        """Return the lowest start of a span that ends at `stop` and fits on one line."""
        return bisect_left(self._starts, self._ends[stop] - MAX_LINE_CHARACTERS)

    def find_max_stop(self, start: int) -> int:
        """Return the highest stop of a span that begins at `start` and fits on one line."""
        return bisect_right(self._ends, self._starts[start] + MAX_LINE_CHARACTERS) - 1


class _CueLayout:
    """The candidate cues of a run and their costs. A cue is the span `run[start:stop]`."""

    def __init__(self, run: TokenRun) -> None:
        texts = [token.text for token in run]
        self._run = run
        self._pauses = [_compute_pause(*pair) for pair in pairwise(run)]
        self._breaks = compute_break_costs(texts, self._pauses)
        self._widths = _TokenWidths(texts)

    def list_cue_spans(self, stop: int) -> Iterator[tuple[int, float]]:
        """Yield the start and the cost of each cue that ends at `stop`. A single token is always allowed."""
        run, breaks = self._run, self._breaks
        next_cue_time = run[stop].start if stop < len(run) else math.inf
        for start in reversed(range(stop)):
            cost, _ = self._find_line_break(start, stop)
            is_too_long = cost == math.inf or round(run[stop - 1].end - run[start].start, 3) > MAX_CUE_SECONDS
            if stop - start > 1 and (is_too_long or self._pauses[start] >= LONG_PAUSE_SECONDS):
                return
            display_deficit = max(0.0, 1 - (next_cue_time - run[start].start) / _SHORT_DISPLAY_SECONDS)
            cost += _CUE_COST + breaks[stop - 1].cost + _SHORT_DISPLAY_COST * display_deficit
            # For start 0, index -1 is the run's last break, which always ends a sentence.
            if not (breaks[start - 1].ends_sentence and breaks[stop - 1].ends_sentence):
                cost += _FRAGMENT_COST * max(0.0, 1 - self._widths.get_width(start, stop) / _FRAGMENT_CHARACTERS)
                cost += _ORPHAN_COST * (stop - start == 1)
            yield start, cost

    def build_cue(self, start: int, stop: int) -> Segment:
        tokens = self._run[start:stop]
        _, line_break = self._find_line_break(start, stop)
        lines = self._run[start:line_break], self._run[line_break:stop]
        texts = (_join_tokens(token.text for token in line) for line in lines)
        words = tuple(word for token in tokens for word in token.words)
        return tokens[0]._replace(text="\n".join(filter(None, texts)), end=tokens[-1].end, words=words)

    def _find_line_break(self, start: int, stop: int) -> tuple[float, int]:
        """Return the cost and the token index of the best line break in a cue.

        The index is `stop` if one line is enough, and the cost is infinite if two lines are not.
        """
        widths = self._widths
        total_width = widths.get_width(start, stop)
        if stop - start == 1 or total_width <= MAX_LINE_CHARACTERS:
            return 0.0, stop
        best = math.inf, stop
        for index in range(widths.find_min_start(stop), widths.find_max_stop(start) + 1):
            cost = self._breaks[index - 1].cost
            imbalance = (2 * widths.get_width(start, index) - total_width) / total_width
            # A negative cost is scaled down further, so that such a break is made between cues rather than lines.
            best = min(best, (max(_LINE_BREAK_WEIGHT * cost, cost / 10) + _IMBALANCE_COST * imbalance**2, index))
        return best


def _join_tokens(tokens: Iterable[str]) -> str:
    return " ".join("".join(tokens).split())


def _compute_pause(token: Segment, next_token: Segment) -> float:
    return round(next_token.start - token.end, 3)
