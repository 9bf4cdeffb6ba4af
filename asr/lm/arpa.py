"""Reading and writing n-gram models in the ARPA text format."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import repeat
from typing import NamedTuple

import numpy as np

from asr.errors import InputError
from asr.lm.case_folding import merge_case_variants
from asr.lm.ngram import BOS_ID, EOS_ID, LOG10_ZERO, MAX_ORDER, NgramModel
from asr.lm.trie import Trie, split_into_blocks
from asr.support.files import StrPath, read_text
from asr.support.outputs import write_text
from asr.text.tokenizer import MAX_VOCABULARY_SIZE, SENTENCE_END, SENTENCE_START

# The file is handled as UTF-8 bytes, which split only at ASCII white space: a word may hold a no-break space.
_DATA_HEADING = re.compile(rb"\n[ \t]*\\data\\[ \t]*(?=\n)", re.IGNORECASE)
_SECTION_HEADING = re.compile(rb"\n[ \t]*\\(?:(\d{1,9})-grams:|end\\)[ \t]*(?=\n)", re.IGNORECASE)
_COUNT_LINE = re.compile(rb"\s*ngram\s+(\d{1,9})\s*=\s*(\d{1,18})\s*", re.IGNORECASE)
_LINE_END = b"\0"  # a sentinel that no text file contains
_CHUNK_BYTES = 1 << 18
_MAX_LOG10_PROBABILITY = 1e-3  # some tools round a probability of 1 to slightly above it
_MAX_LOG10_BACKOFF = 8  # far above any real one; the product of a few of these still fits a float32


class _Entries(NamedTuple):
    ngrams: np.ndarray  # (n-grams, order) word ids
    log10_probabilities: np.ndarray
    log10_backoffs: np.ndarray
    line_numbers: np.ndarray


def read_arpa(path: StrPath) -> NgramModel:
    """Read the ARPA file at `path`, and normalize its words.

    A missing prefix of an n-gram is added with its back-off probability, which changes no score.
    """
    word_ids = {SENTENCE_START.encode(): BOS_ID, SENTENCE_END.encode(): EOS_ID}
    data = f"\n{read_text(path)}\n".encode().replace(b"<S>", b"<s>").replace(b"</S>", b"</s>")
    sections = _parse_sections(data, word_ids, path)
    while len(sections) > 1 and not len(sections[-1].ngrams):
        sections.pop()
    if len(word_ids) == 2:
        raise InputError("lists no words under \\1-grams:; build the model again", path)
    trie, nodes_by_order = Trie.from_ngrams(len(word_ids), [section.ngrams for section in sections])
    model = NgramModel([word.decode() for word in word_ids], trie, np.zeros(len(trie)), np.zeros(len(trie)))
    for level, nodes, section in zip(trie.levels, nodes_by_order, sections, strict=True):
        entry_counts = np.bincount(nodes - level.start, minlength=level.stop - level.start)
        if (entry_counts > 1).any():
            first_line, second_line = section.line_numbers[nodes == level.start + entry_counts.argmax()][:2]
            raise InputError(f"repeats the n-gram of line {first_line}; remove one of them", path, second_line)
        model.log10_probabilities[nodes] = section.log10_probabilities
        if section is not sections[-1]:
            model.log10_backoffs[nodes] = section.log10_backoffs
        unlisted = level.start + np.flatnonzero(entry_counts == 0)
        model.log10_probabilities[unlisted] = LOG10_ZERO if section is sections[0] else model.score_backoff(unlisted)
    return merge_case_variants(model)


def write_arpa(model: NgramModel, path: StrPath, decimals: int = 5) -> None:
    """Write `model` to `path`, compressed if the name ends in .gz, .xz or .bz2."""
    words = np.array(model.words, object)
    spec = f".{decimals}f"
    parts = ["\\data\\\n", *(f"ngram {order}={count}\n" for order, count in enumerate(model.counts, 1))]
    for order, level in enumerate(model.trie.levels, 1):
        parts.append(f"\n\\{order}-grams:\n")
        ngrams = model.trie.get_ngrams(order)
        for block in split_into_blocks(slice(0, len(ngrams))):
            texts = map(" ".join, zip(*words[ngrams[block].T].tolist(), strict=True))
            probabilities = model.log10_probabilities[level][block].tolist()
            backoffs = model.log10_backoffs[level][block].round(decimals).tolist()
            lines = (
                f"{probability:{spec}}\t{text}\t{backoff:{spec}}\n" if backoff else f"{probability:{spec}}\t{text}\n"
                for probability, text, backoff in zip(probabilities, texts, backoffs, strict=True)
            )
            parts.append("".join(lines))
    write_text(path, "".join([*parts, "\n\\end\\\n"]))


def _parse_sections(data: bytes, word_ids: dict[bytes, int], path: StrPath) -> list[_Entries]:
    """Return the entries of each order in `data`, and add the unigrams to `word_ids`."""
    if not (data_heading := _DATA_HEADING.search(data)):
        raise InputError("has no \\data\\ line, so it is not an ARPA model; `asr lm` builds one from text", path)
    header_start = data_heading.end()
    headings = _find_section_headings(data, header_start, path)
    header = data[header_start : headings[0].start()]
    declared_counts = _parse_counts(header, _get_line_number(data, header_start), path)
    if len(headings) > MAX_ORDER + 1:
        line_number = _get_line_number(data, headings[MAX_ORDER].end())
        raise InputError(f"the n-gram order is above {MAX_ORDER}; use a model of a lower order", path, line_number)
    sections = []
    for order, heading in enumerate(headings[:-1], 1):
        line_number = _get_line_number(data, heading.end())
        section_end = headings[order].start()
        if int(heading[1]) != order:
            raise InputError(f"expected \\{order}-grams: here; put the sections in order", path, line_number)
        # The three extra lines are <s>, </s> and an empty one.
        if order == 1 and data.count(b"\n", heading.end(), section_end) > MAX_VOCABULARY_SIZE + 3:
            message = f"is over the limit of {MAX_VOCABULARY_SIZE:,} words; build it without the rarest"
            raise InputError(message, path, line_number)
        parts = []
        for chunk in _split_into_chunks(data, heading.end(), section_end + 1):
            parts.append(_parse_entries(chunk, order, word_ids, path, line_number))
            line_number += chunk.count(b"\n")
        sections.append(_Entries(*map(np.concatenate, zip(*parts, strict=True))))
    # More n-grams than declared are accepted, so that a user can add words without editing the header.
    for order, (declared_count, line_number) in declared_counts.items():
        count = len(sections[order - 1].ngrams) if 1 <= order <= len(sections) else 0
        if count < declared_count:
            message = f"declares {declared_count} {order}-grams but the file has {count}"
            raise InputError(f"{message}; restore them or correct this count", path, line_number)
    return sections


def _get_line_number(data: bytes, offset: int) -> int:
    """Return the 1-based line number of `offset` in `data`, which starts with one added newline."""
    return data.count(b"\n", 0, offset)


def _find_section_headings(data: bytes, start: int, path: StrPath) -> list[re.Match[bytes]]:
    """Return the headings after the offset `start`, up to and including the end marker."""
    headings = []
    for heading in _SECTION_HEADING.finditer(data, start):
        headings.append(heading)
        if not heading[1]:
            return headings
    last_line = _get_line_number(data, len(data.rstrip()))
    raise InputError("ends without \\end\\, so it is truncated; copy or build it again", path, last_line)


def _parse_counts(header: bytes, first_line: int, path: StrPath) -> dict[int, tuple[int, int]]:
    """Return (declared n-gram count, line number) for each order in `header`."""
    counts = {}
    for line_number, line in enumerate(header.split(b"\n"), first_line):
        if match := _COUNT_LINE.fullmatch(line):
            counts[int(match[1])] = int(match[2]), line_number
        elif line.strip():
            raise InputError("expected a count such as 'ngram 1=100', or \\1-grams:", path, line_number)
    return counts


def _split_into_chunks(data: bytes, start: int, stop: int) -> Iterator[bytes]:
    """Yield `data[start:stop]` in chunks of whole lines, of about `_CHUNK_BYTES`."""
    while start < stop:
        end = data.index(b"\n", min(start + _CHUNK_BYTES, stop - 1)) + 1
        yield data[start:end]
        start = end


def _parse_entries(chunk: bytes, order: int, word_ids: dict[bytes, int], path: StrPath, first_line: int) -> _Entries:
    """Parse the lines of `chunk` column by column, which is several times as fast as line by line."""
    tokens = np.array(chunk.replace(b"\n", b" " + _LINE_END + b" ").split(), object)
    line_ends = np.flatnonzero(tokens == np.array(_LINE_END, object))
    field_counts = np.diff(line_ends, prepend=-1) - 1
    nonempty_lines = np.flatnonzero(field_counts)
    field_counts = field_counts[nonempty_lines]
    starts = line_ends[nonempty_lines] - field_counts
    line_numbers = first_line + nonempty_lines

    def check_column(column: int, is_valid: np.ndarray, message: str) -> None:
        if not is_valid.all():
            index = is_valid.argmin()
            raise InputError(message.format(tokens[starts[index] + column].decode()), path, line_numbers[index])

    has_backoff = field_counts == order + 2
    expected = f"expected a log probability, {order} word{'s' * (order > 1)} and an optional back-off weight"
    check_column(0, has_backoff | (field_counts == order + 1), expected + "; correct or remove this line")
    probabilities = _parse_floats(tokens[starts])
    check_column(
        0, probabilities <= _MAX_LOG10_PROBABILITY, "'{}' is not a log probability; write a number such as -2.5"
    )
    backoffs = np.zeros(len(starts))
    backoffs[has_backoff] = _parse_floats(tokens[starts[has_backoff] + order + 1])
    check_column(order + 1, backoffs <= _MAX_LOG10_BACKOFF, "'{}' is not a back-off weight; " + expected)
    if order == 1:
        for word in tokens[starts + 1]:
            word_ids.setdefault(word, len(word_ids))
    ngrams = np.empty((len(starts), order), np.int32)
    for column in range(order):
        ngrams[:, column] = np.fromiter(map(word_ids.get, tokens[starts + 1 + column].tolist(), repeat(-1)), np.int32)
        check_column(
            1 + column, ngrams[:, column] >= 0, "'{}' is not among the 1-grams; add it there or remove this line"
        )
    return _Entries(ngrams, probabilities.clip(LOG10_ZERO, 0), backoffs.clip(LOG10_ZERO), line_numbers)


def _parse_floats(tokens: np.ndarray) -> np.ndarray:
    """Convert `tokens` to floats. The first invalid token and all after it become NaN."""
    values: list[float] = []
    with suppress(ValueError):
        values.extend(map(float, tokens.tolist()))
    return np.append(values, np.full(len(tokens) - len(values), np.nan))
