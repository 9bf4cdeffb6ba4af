"""Distinguish numerals that have a common spoken reading but not a meaning, such as `$2.50` and `250`."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction

from asr.scoring.alternatives import AlignedPair, Origin
from asr.text.numbers import MONTHS, NUMBER_WORDS

_MULTIPLIERS: dict[str, int | Fraction] = {
    **dict.fromkeys(["k", "thousand"], 10**3),
    **dict.fromkeys(["m", "mn", "million"], 10**6),
    **dict.fromkeys(["b", "bn", "billion"], 10**9),
    **dict.fromkeys(["tn", "trillion"], 10**12),
    "hundred": 100,
    "¢": Fraction(1, 100),
    "p": Fraction(1, 100),
}
_THOUSANDS_SEPARATOR = re.compile(r"(?<=\d),(?=\d{3})")
_QUANTITY = re.compile(r"\D*?(\d*\.?\d+)(?: (\d+)/([1-9]\d*))? ?([^\d\s]*)")
_CURRENCY = re.compile("[$€£¥₹]")
_DATE = re.compile(r"(\d{1,4})[-/.](\d{1,2})[-/.](\d{1,4})")
_SEPARATOR = re.compile(r"(?<=\d)\D+(?=\d)")
_PHONE_GROUPS = re.compile(r"\D*(?:\d+\D+){2,}\d+|\d{3}-\d{4}|\d{5}-\d{4}")
_MIN_PHONE_DIGITS = 7
_MIN_IDENTIFIER_DIGITS = 5
_MIN_SPACED_DIGITS = 3
_STRUCTURAL_WORDS = NUMBER_WORDS | {*MONTHS, "half", "quarter", "cent", "cents", "pence", "p"}


def find_conflicts(alignment: list[AlignedPair], numerals: Mapping[str, str], words: Sequence[str]) -> set[str]:
    """Return the codes of numerals that `alignment` matches without error to numerals of another meaning.

    `numerals` maps each numeral's code to its written form, and `words` is indexed by code point.
    """
    conflicts = set()
    for group in _group_by_numerals([_keep_numeral_origins(pair, numerals) for pair in alignment]):
        if any(pair.reference != pair.hypothesis for pair in group):
            continue
        end = len(group)
        while end and _is_spelled_out_unit(group[end - 1], words):
            end -= 1
        if not (end and all(pair.reference_origin and pair.hypothesis_origin for pair in group[:end])):
            continue  # spelled-out words give the structure, as in `5 to 10` and `April 13`
        reference_codes = _list_slot_codes(pair.reference_origin for pair in group)
        hypothesis_codes = _list_slot_codes(pair.hypothesis_origin for pair in group)
        reference = " ".join(numerals[code] for code in reference_codes)
        hypothesis = " ".join(numerals[code] for code in hypothesis_codes)
        if not _have_same_meaning(reference, hypothesis):
            conflicts.update(hypothesis_codes)
    return conflicts


def _keep_numeral_origins(pair: AlignedPair, numerals: Mapping[str, str]) -> AlignedPair:
    """Return `pair` with None in place of an origin that is not one of `numerals`."""
    origins = pair.reference_origin, pair.hypothesis_origin
    reference_origin, hypothesis_origin = [origin if origin and origin[1] in numerals else None for origin in origins]
    return AlignedPair(pair.reference, pair.hypothesis, reference_origin, hypothesis_origin)


def _group_by_numerals(alignment: list[AlignedPair]) -> Iterator[list[AlignedPair]]:
    """Split `alignment` at every position that lies inside no numeral of either side."""
    reference_ends = {pair.reference_origin: index for index, pair in enumerate(alignment)} | {None: 0}
    hypothesis_ends = {pair.hypothesis_origin: index for index, pair in enumerate(alignment)} | {None: 0}
    start = end = 0
    for index, pair in enumerate(alignment):
        end = max(end, index, reference_ends[pair.reference_origin], hypothesis_ends[pair.hypothesis_origin])
        if index == end:
            yield alignment[start : end + 1]
            start = end + 1


def _is_spelled_out_unit(pair: AlignedPair, words: Sequence[str]) -> bool:
    """Return whether `pair` is a word such as `dollars` that at least one side has outside its numeral."""
    is_in_both_numerals = pair.reference_origin and pair.hypothesis_origin
    return not is_in_both_numerals and words[ord(pair.reference)].lower() not in _STRUCTURAL_WORDS


def _list_slot_codes(origins: Iterable[Origin | None]) -> list[str]:
    return [code for _, code in dict.fromkeys(filter(None, origins))]


def _have_same_meaning(first: str, second: str) -> bool:
    """Return whether two runs of numerals with a common reading are the same quantity, time, date or identifier."""
    first, second = _normalize_digits(first), _normalize_digits(second)
    currencies = [set(_CURRENCY.findall(text)) for text in (first, second)]
    if all(currencies) and currencies[0] != currencies[1]:
        return False
    first_date, second_date = _DATE.fullmatch(first), _DATE.fullmatch(second)
    if first_date and second_date:
        first_fields = list(map(int, first_date.groups()))
        second_fields = list(map(int, second_date.groups()))
        return first_fields[0] == second_fields[0] or max(*first_fields[:2], *second_fields[:2]) > len(MONTHS)
    value = _parse_quantity(first)
    if value is not None and value == _parse_quantity(second):
        return True
    first_groups, second_groups = re.findall(r"\d+", first), re.findall(r"\d+", second)
    if "".join(first_groups) == "".join(second_groups) and _is_identifier(first) and _is_identifier(second):
        return True
    if list(map(int, first_groups)) != list(map(int, second_groups)):
        return False
    separators = zip(_SEPARATOR.findall(first), _SEPARATOR.findall(second), strict=True)
    return all(_are_compatible(left.strip("$€£%"), right.strip("$€£%"), any(currencies)) for left, right in separators)


def _normalize_digits(text: str) -> str:
    text = re.sub("(?=[½⅓⅔¼¾])", " ", text)
    text = " ".join(unicodedata.normalize("NFKC", text).replace("⁄", "/").split())
    return re.sub(r":00\b|:00(?=[ap]m)", "", _THOUSANDS_SEPARATOR.sub("", text))


def _parse_quantity(text: str) -> Fraction | None:
    """Return the value of `$1.5m`, `1 1/2` or `50¢`, or None if `text` is not one quantity."""
    if not (match := _QUANTITY.fullmatch(text)):
        return None
    value = Fraction(match[1]) + Fraction(int(match[2] or 0), int(match[3] or 1))
    return value * _MULTIPLIERS.get(match[4], 1)


def _is_identifier(text: str) -> bool:
    """Return whether the grouping of the digits in `text` is only formatting, as in a phone number."""
    groups = re.findall(r"\d+", text)
    digit_count = sum(map(len, groups))
    separators = set(_SEPARATOR.findall(text))
    if len(groups) == digit_count >= _MIN_SPACED_DIGITS and separators <= {" ", "-"}:
        return True
    if separators <= {" "}:
        return len(groups) == 1 or digit_count >= _MIN_IDENTIFIER_DIGITS
    return digit_count >= _MIN_PHONE_DIGITS and not _DATE.fullmatch(text) and _PHONE_GROUPS.fullmatch(text) is not None


def _are_compatible(first: str, second: str, is_money: bool) -> bool:
    """Return whether two separators may join the same digit groups: `9:30`, `9.30` and `9 30` do."""
    return first == second or " " in first + second or ({first, second} == {":", "."} and not is_money)
