"""The error report for a terminal. It is also readable without colors."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from asr.formats.score_text import (
    build_ranking_table,
    format_confusion,
    format_details,
    format_interval,
    format_normalization,
    truncate_text,
)
from asr.scoring import Ranking, Score, advice, rank
from asr.scoring.counts import format_count
from asr.scoring.score import WordPair, classify_error, count_errors
from asr.support.arguments import check_argument_types
from asr.support.escaping import escape_name

MAX_SPEAKERS = 5
MAX_CONFUSIONS = 5  # of each error type
MAX_ALIGNMENT_ROWS = 3  # of one utterance
_ERROR_HEADINGS = {"substitution": "Substituted", "deletion": "Deleted", "insertion": "Inserted"}
_ERROR_COLORS = {"substitution": "yellow", "deletion": "red", "insertion": "cyan"}
_ALIGNMENT_LABELS = "    said ", "    heard", "         "

# Escaped in addition to control characters: tab, line breaks and bidirectional overrides would disturb the layout.
_UNSAFE_IN_LINE = re.compile("[\t\n\u2028-\u202e\u2066-\u2069]")


@check_argument_types
def text_report(scores: Mapping[str, Score], *, worst: int = 3, width: int = 100) -> Text:
    """Return the report on one of the named `scores`, or a ranking of several. `str` of the result is plain text.

    One system's report shows the alignments of its `worst` utterances, wrapped to `width` columns.
    """
    first_score = next(iter(scores.values()))
    if len(scores) == 1:
        sections = [
            _render_rates(first_score) + _render_normalization(first_score),
            _render_speakers(first_score),
            _render_confusions(first_score),
            _render_worst_utterances(first_score, worst, width),
            _add_heading("What to do next", [_render_line(f"  - {sentence}") for sentence in advice(first_score)]),
        ]
    else:
        ranking = rank(scores)
        verdict = [_render_line(ranking.summary(), "bold")]
        if style_effect := ranking.describe_style_effect():
            verdict.append(_render_line(style_effect))
        systems = [_add_heading(name, _render_rates(score)) for name, score in ranking.scores.items()]
        sections = [_render_ranking(ranking), verdict, *systems, _render_normalization(first_score)]
    return Text("\n\n").join(Text("\n").join(lines) for lines in sections if lines)


def _render_ranking(ranking: Ranking) -> list[Text]:
    rows = build_ranking_table(ranking)
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    header, *lines = ("  ".join(map(set_cell_size, row, widths, strict=True)).rstrip() for row in rows)
    return _add_heading(header, list(map(_render_line, lines)))


def _render_rates(score: Score) -> list[Text]:
    rates = f"Character error rate {score.character_rate:.2%}. Sentence error rate {score.sentence_rate:.2%}."
    lines = [f"{format_interval(score)}. {rates}"]
    lines += [f"{heading}: {text}." for heading, text in format_details(score).items()]
    return _add_heading(score.summary(), list(map(_render_line, lines)))


def _render_normalization(score: Score) -> list[Text]:
    return [_render_line(f"Normalised: {format_normalization(score)}.")]


def _render_speakers(score: Score) -> list[Text]:
    if len(score.speakers) < 2 or not score.errors:
        return []
    rows = [(_format_cell(speaker), counts) for speaker, counts in islice(score.speakers.items(), MAX_SPEAKERS)]
    width = max(cell_len(speaker) for speaker, _ in rows)
    lines = []
    for speaker, counts in rows:
        totals = f"{counts.errors:,} of {format_count(counts.words, 'word')}"
        lines.append(_render_line(f"  {set_cell_size(speaker, width)} {counts.rate:8.2%}  {totals}"))
    heading = "Speakers" if len(rows) == len(score.speakers) else f"Worst of {len(score.speakers):,} speakers"
    return _add_heading(heading, lines)


def _render_confusions(score: Score) -> list[Text]:
    lines = []
    for error_type, heading in _ERROR_HEADINGS.items():
        items = [
            f"{format_confusion(reference, hypothesis)} ({occurrences:,})"
            for reference, hypothesis, occurrences in score.confusions(MAX_CONFUSIONS, error_type)
        ]
        if items:
            lines.append(Text.assemble((f"  {heading:12}", _ERROR_COLORS[error_type]), _render_line(", ".join(items))))
    return _add_heading("Commonest errors", lines)


def _render_worst_utterances(score: Score, max_count: int, width: int) -> list[Text]:
    lines = []
    for index in score.worst[:max_count]:
        error_count = int(score.utterance_errors[index])
        if not error_count:
            break
        totals = f"{format_count(error_count, 'error')} in {format_count(int(score.utterance_words[index]), 'word')}"
        lines.append(_render_line(f"  {score.get_utterance_name(index)}: {totals}"))
        rows = _wrap_alignment(score.alignment(index), width - len(_ALIGNMENT_LABELS[0]) - 1)
        for row in islice(rows, MAX_ALIGNMENT_ROWS):
            lines += _render_alignment(row)
            error_count -= count_errors(row)
        if error_count:
            lines.append(_render_line(f"    … and {format_count(error_count, 'more error')}; --html shows them all"))
    return _add_heading("Worst utterances", lines)


def _wrap_alignment(alignment: list[WordPair], width: int) -> Iterator[list[WordPair]]:
    """Yield `alignment` in rows of at most `width` columns. An ellipsis replaces the rows that have no error."""
    rows: list[list[WordPair]] = [[]]
    row_width = 0
    for pair in alignment:
        pair_width = _measure_width(pair)
        if rows[-1] and row_width + pair_width > width - len("… "):
            rows.append([])
            row_width = 0
        rows[-1].append(pair)
        row_width += pair_width + 1
    prefix: list[WordPair] = []
    for row in rows:
        if count_errors(row):
            yield prefix + row
            prefix = []
        else:
            prefix = [("…", "…")]


def _render_alignment(row: list[WordPair]) -> list[Text]:
    """Return three lines: the reference words, the hypothesis words, and S, D or I under each error."""
    lines = list(map(Text, _ALIGNMENT_LABELS))
    for pair in row:
        error_type = classify_error(pair) if pair[0] != pair[1] else ""
        width = _measure_width(pair)
        for line, word in zip(lines, (*pair, error_type[:1].upper() or " "), strict=True):
            cell = set_cell_size(_format_cell(word) or "*" * width, width)
            line.append(" ").append(cell, _ERROR_COLORS.get(error_type))
    for line in lines:
        line.rstrip()
    return lines


def _measure_width(pair: WordPair) -> int:
    return max(1, *(cell_len(_format_cell(word)) for word in pair))


def _format_cell(text: str) -> str:
    """Escape the control characters of `text` and truncate it, before its width is measured."""
    return truncate_text(escape_name(text, _UNSAFE_IN_LINE))


def _add_heading(heading: str, lines: list[Text]) -> list[Text]:
    """Return `lines` below a bold `heading`, or nothing if there are no lines."""
    return [_render_line(heading, "bold"), *lines] if lines else []


def _render_line(text: str, style: str = "") -> Text:
    return Text(escape_name(text, _UNSAFE_IN_LINE), style)
