"""Reading and writing pronunciation lexicons in the CMUdict, Sphinx, Kaldi, HTK and IPA dictionary formats."""

import logging
import re
import unicodedata
from typing import NamedTuple

from asr.errors import InputError, format_truncated_list
from asr.lexicon.modifiers import group_modifiers
from asr.support.files import StrPath, read_text
from asr.support.outputs import write_text
from asr.text.orthography import find_letter_symbols, normalize_words
from asr.text.tokenizer import MAX_VOCABULARY_SIZE, MAX_WORD_LENGTH, SENTENCE_END, SENTENCE_START, tokenize_transcript

log = logging.getLogger(__name__)


class Pronunciation(NamedTuple):
    phones: tuple[str, ...]
    probability: float = 1.0


Lexicon = dict[str, list[Pronunciation]]  # each normalized word's pronunciation variants

_MAX_VARIANTS = 100  # per word
_MAX_PHONES = 3 * MAX_WORD_LENGTH  # per pronunciation; a Hangul syllable has up to three letters

_HEADER = ";;; Each line: word, probability (optional), phones."
# In a file with this line, a phone is never parsed as a stress mark, a probability or the start of a comment.
_LITERAL_DIRECTIVE = ";;; Phones are read exactly as written."
_COMMENT_MARKS = (";;", "#", "//")
_HASH_WORD = re.compile(r"#\w")
_VARIANT_NUMBER = re.compile(r"(?<=.)\(\d+\)$")
_DECIMAL = re.compile(r"[-+]?(\d*[.,]\d+(e[-+]?\d+)?|\d+e[-+]?\d+)", re.IGNORECASE | re.ASCII)
_ARPABET_VOWEL = re.compile(r"(A[AEHOWY]|AXR?|E[HRY]|I[HXY]|O[WY]|U[HWX])[012]?", re.IGNORECASE)
_COLUMN_NAMES = "words?", r"prob\w*", "phones|phonemes|pronunciations?"  # patterns, in the standard column order
_STANDARD_HEADER_ROW = re.compile("({}) ({} )?({})".format(*_COLUMN_NAMES), re.IGNORECASE)
_MAX_HEADER_LINES = 5
_MAX_TYPICAL_PHONE_LENGTH = 4  # characters
_HTK_OUTPUT_SYMBOL = re.compile(r"\[\S*\]")
_IPA_TRANSCRIPTION = re.compile(r"/([^/]+)/|\[([^\[\]]+)\]")
_IPA_LETTER = re.compile("[æðŋθɐ-ʯˈː˥-˩]")
# A letter with its combining marks, or a run of tone letters.
_IPA_SYMBOL = re.compile(r"[˥-˩]+|[^\sˈˌ.‿'-][\u0300-\u036f]*")


class _Line(NamedTuple):
    number: int
    word: str
    fields: list[str]  # after the word


def read_lexicon(path: StrPath) -> Lexicon:
    """Read lines of `word [probability] phone...` from `path`.

    Tokenization strips the punctuation around words, so `a.m.` is also entered as `a.m`, unless the file lists that.
    """
    text = unicodedata.normalize("NFC", read_text(path))
    if text.count("\n") > MAX_VOCABULARY_SIZE:
        raise InputError(f"is over the limit of {MAX_VOCABULARY_SIZE:,} lines; leave out the rarest words", path)
    is_literal = _LITERAL_DIRECTIVE in text
    lines = _parse_lines(_reorder_columns(text), is_literal, path)
    integer_lines = set() if is_literal else _find_integer_probabilities(lines)
    entries = [
        (line.word, _parse_pronunciation(line, line.number in integer_lines, is_literal, path)) for line in lines
    ]
    stress_map = {} if is_literal else _build_stress_map({phone for _, variant in entries for phone in variant.phones})
    lexicon: Lexicon = {}
    for word, variant in entries:
        if stress_map:
            variant = Pronunciation(tuple(stress_map[phone] for phone in variant.phones), variant.probability)
        variants = lexicon.setdefault(word, [])
        _add_variant(variants, variant)
        if len(variants) > _MAX_VARIANTS:
            raise InputError(f"'{word}' is over the limit of {_MAX_VARIANTS} pronunciations; keep the commonest", path)
    if not lexicon:
        raise InputError("holds no pronunciations; write one word a line, followed by its phones", path)
    return lexicon | _build_unpunctuated_entries(lexicon)


def write_lexicon(lexicon: Lexicon, path: StrPath) -> None:
    """Write `lexicon` to `path` so that `read_lexicon` restores it exactly, for any phone set."""
    phone_set = {phone for variants in lexicon.values() for variant in variants for phone in variant.phones}
    lines = [_HEADER]
    if any(phone == "#" or phone[-1].isdigit() for phone in phone_set):
        lines.append(_LITERAL_DIRECTIVE)
    for word, variants in lexicon.items():
        # The reader removes one variant number, and never parses a word that has one as a comment.
        needs_number = _VARIANT_NUMBER.search(word) or word.startswith(_COMMENT_MARKS)
        for phones, probability in variants:
            columns = [word + "(1)" if needs_number else word, " ".join(phones)]
            if probability != 1 or _DECIMAL.fullmatch(phones[0]):
                columns.insert(1, repr(float(probability)))
            lines.append("\t".join(columns))
    write_text(path, "\n".join(lines) + "\n")


def _reorder_columns(text: str) -> str:
    """If `text` has a nonstandard TSV header, keep its word, probability and phones columns, and its line numbers."""
    if text.startswith(_HEADER):
        return text
    for line_number, line in enumerate(text.split("\n", _MAX_HEADER_LINES)[:_MAX_HEADER_LINES], 1):
        columns = [_find_column(line, name) for name in _COLUMN_NAMES]
        if None not in (columns[0], columns[-1]) and not _STANDARD_HEADER_ROW.fullmatch(" ".join(line.split())):
            indices = [column for column in columns if column is not None]
            rows = (row.split("\t") for row in text.split("\n")[line_number:])
            reordered = ("\t".join(cells[index] for index in indices if index < len(cells)) for cells in rows)
            return "\n" * line_number + "\n".join(reordered)
    return text


def _find_column(header: str, pattern: str) -> int | None:
    cells = map(str.strip, header.split("\t"))
    return next((index for index, cell in enumerate(cells) if re.fullmatch(pattern, cell, re.IGNORECASE)), None)


def _parse_lines(text: str, is_literal: bool, path: StrPath) -> list[_Line]:
    """Return the entries of `text`, without comments, headers, sentence markers and words that contain a space."""
    lines: list[_Line] = []
    comment_lines: list[_Line] = []
    skipped = []
    rows = [(number, line, fields) for number, line in enumerate(text.split("\n"), 1) if (fields := line.split())]
    words = normalize_words(
        [first if first.isalpha() else _VARIANT_NUMBER.sub("", first) for _, _, (first, *_) in rows]
    )
    for (line_number, line, fields), word in zip(rows, words, strict=True):
        spelling = fields.pop(0)
        if not is_literal and "#" in fields and "#" not in word:
            del fields[fields.index("#") :]
        if word.startswith(_COMMENT_MARKS) and not _VARIANT_NUMBER.search(spelling):
            comment_lines.append(_Line(line_number, word, fields))
        elif "\t" in line and _has_space_in_word(line):
            skipped.append("{} (line {})".format(line.strip().partition("\t")[0], line_number))
        elif word not in (SENTENCE_START, SENTENCE_END):
            lines.append(_Line(line_number, word, fields))
    if skipped:
        log.warning(
            "%s: skipped words with a space; join their parts with _ or -: %s", path, format_truncated_list(skipped)
        )
    if not text.startswith(_HEADER):
        lines = _split_ipa_transcriptions(_remove_htk_symbols(_remove_header(lines, path)))
    if comment_lines:  # CMUdict's `#SHARP-SIGN` is a word; `#todo check these` is not
        phone_set = {field for line in lines for field in line.fields}
        lines += [
            line
            for line in comment_lines
            if _HASH_WORD.match(line.word) and line.fields and phone_set.issuperset(line.fields)
        ]
    return lines


def _has_space_in_word(line: str) -> bool:
    columns = line.strip().split("\t")
    fields = columns[0].split()
    return len(columns) > 1 and len(fields) > 1 and "#" not in line and not _is_number(fields[1])


def _remove_header(lines: list[_Line], path: StrPath) -> list[_Line]:
    """Return the `lines` below any header row. Raise `InputError` for CSV or a title that would parse as an entry."""
    for index, line in enumerate(lines[:_MAX_HEADER_LINES]):
        if _STANDARD_HEADER_ROW.fullmatch(" ".join([line.word, *line.fields])):
            return lines[index + 1 :]
    if sum("," in line.word or ";" in line.word for line in lines) > len(lines) / 2:
        raise InputError("has commas or semicolons after its words; use spaces or tabs", path, lines[0].number)
    if lines and all(line.word[0] == line.word[-1] == '"' for line in lines):
        raise InputError("has quotation marks around its words; save it without them", path, lines[0].number)
    if len(lines) > 2 and len(lines[0].fields) > 1 and _has_prose(lines[0]) and not any(map(_has_prose, lines[2:])):
        raise InputError("looks like a title, not a word and its phones; start it with #", path, lines[0].number)
    return lines


def _remove_htk_symbols(lines: list[_Line]) -> list[_Line]:
    """Remove HTK's output symbols (`[CAT]`) and word-final pauses from `lines`, and entries with no output (`[]`)."""
    has_pauses = 2 * sum(line.fields[-1:] in (["sp"], ["sil"]) for line in lines) > len(lines)
    for _, _, fields in lines:
        if len(fields) > 1 and fields[0] != "[]" and _HTK_OUTPUT_SYMBOL.fullmatch(fields[0]) and fields[1][0] != "[":
            del fields[0]
        if has_pauses and len(fields) > 1 and fields[-1] in ("sp", "sil"):
            del fields[-1]
    return [line for line in lines if line.fields[:1] != ["[]"]]


def _split_ipa_transcriptions(lines: list[_Line]) -> list[_Line]:
    """If most `lines` are like `/ˈðə/, /ði/` or `ˈkæt`, return one line for each variant, in phones without stress."""
    sample = [fields for _, _, fields in lines[:: 1 + len(lines) // 1000] if fields]
    is_delimited = 2 * sum(fields[0][0] + fields[-1][-1] in ("//", "[]") for fields in sample) > len(sample)
    is_unspaced = all(len(fields) == 1 for fields in sample) and any(len(fields[0]) > 3 for fields in sample)
    if not (is_delimited or (is_unspaced and _IPA_LETTER.search(str(sample)))):
        return lines
    variant_lines = []
    for line in lines:
        text = " ".join(line.fields)
        transcriptions = [match[1] or match[2] for match in _IPA_TRANSCRIPTION.finditer(text)] or [text]
        variant_lines += [line._replace(fields=_split_ipa_phones(transcription)) for transcription in transcriptions]
    return variant_lines


def _split_ipa_phones(transcription: str) -> list[str]:
    if " " in transcription.strip():
        return re.sub("[ˈˌ]", "", transcription).split()
    symbols = _IPA_SYMBOL.findall(transcription)
    return ["".join(symbols[group]) for group in group_modifiers(symbols)]


def _has_prose(line: _Line) -> bool:
    return any(len(field) > _MAX_TYPICAL_PHONE_LENGTH and field.isalpha() for field in line.fields)


def _is_number(field: str) -> bool:
    return field.isdecimal() or _DECIMAL.fullmatch(field) is not None


def _find_integer_probabilities(lines: list[_Line]) -> set[int]:
    """Return the numbers of the `lines` in which an integer after the word is a probability.

    Elsewhere it is a phone, as in X-SAMPA or in `1st 1 s t`.
    """
    candidates = [line for line in lines if len(line.fields) > 1 and line.fields[0].isdecimal()]
    if not candidates:
        return set()
    has_digit_phones = any(field.isdecimal() for line in lines for field in line.fields[1:])
    has_number_column = all(len(line.fields) > 1 and _is_number(line.fields[0]) for line in lines)
    if has_number_column and (not has_digit_phones or all(line.fields[0] == "1" for line in candidates)):
        return {line.number for line in candidates}
    if has_digit_phones:
        return set()
    return {line.number for line in candidates if line.fields[0] == "1" and "1" not in line.word}


def _parse_pronunciation(line: _Line, has_integer_probability: bool, is_literal: bool, path: StrPath) -> Pronunciation:
    phones = line.fields
    probability = 1.0
    if len(line.word) > MAX_WORD_LENGTH or len(phones) > _MAX_PHONES:
        limits = f"{MAX_WORD_LENGTH} letters and {_MAX_PHONES} phones"
        raise InputError(f"is over the limit of {limits}; write one word a line", path, line.number)
    if phones and (_is_number(phones[0]) if has_integer_probability else _DECIMAL.fullmatch(phones[0])):
        probability = float(phones[0].replace(",", "."))
        if not 0 < probability <= 1:
            raise InputError(f"the probability {phones[0]} must be above 0 and at most 1", path, line.number)
        phones = phones[1:]
        if not is_literal and len(phones) > 3 and all(map(_DECIMAL.fullmatch, phones[:3])):
            phones = phones[3:]  # the three silence columns of Kaldi's lexiconp_silprob.txt
    if not phones:
        raise InputError(f"'{line.word}' has no phones; write them after it, separated by spaces", path, line.number)
    return Pronunciation(tuple(phones), probability)


def _build_stress_map(phones: set[str]) -> dict[str, str]:
    """Map `phones` to their forms without stress. Return {} unless every digit is 0, 1 or 2 on an ARPAbet vowel."""
    stressed = {phone for phone in phones if len(phone) > 1 and phone[-1].isdigit()}
    if not stressed or not all(map(_ARPABET_VOWEL.fullmatch, stressed)):
        return {}
    return {phone: phone[:-1] if phone in stressed else phone for phone in phones}


def _add_variant(variants: list[Pronunciation], variant: Pronunciation) -> None:
    """Append `variant` to `variants`. A duplicate keeps the earlier index and the higher probability."""
    for index, existing in enumerate(variants):
        if existing.phones == variant.phones:
            variants[index] = max(existing, variant)
            return
    variants.append(variant)


def _build_unpunctuated_entries(lexicon: Lexicon) -> Lexicon:
    """Return entries for the tokenized forms of punctuated words (`a.m.` to `a.m`) that `lexicon` lacks."""
    entries: Lexicon = {}
    letter_symbols = find_letter_symbols(lexicon)
    for word, variants in lexicon.items():
        if word.isalpha() or not letter_symbols.isdisjoint(word[0] + word[-1]):
            continue
        tokens = tokenize_transcript(word.strip("'"))
        if len(tokens) == 1 and tokens[0] not in lexicon:
            for variant in variants:
                _add_variant(entries.setdefault(tokens[0], []), variant)
    return entries
