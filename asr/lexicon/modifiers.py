"""Phonetic modifier letters and tie bars, which make one phone of `tʰ`, `ⁿd` and `t͡ʃ`."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from itertools import pairwise

_TIE_BARS = "\u035c\u0361"
_EJECTIVE_MARK = "ʼ"  # after a vowel it is a separate letter, the glottal stop
_OTHER_MODIFIERS = "ːˑ˞ˀˁ" + _EJECTIVE_MARK  # Unicode lists the rest as superscripts
_PRENASALS = "ⁿᵐᵑᶬᶮᶯᶰ"
_LARYNGEALS = "ʰʱˀ"  # between a vowel and a consonant, these belong to the consonant
_VOWELS = "aeiouyæøœɐɑɒɔɘəɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏıεαιυωаеиоуыэюя"


def group_modifiers(symbols: Sequence[str]) -> list[slice]:
    """Return the slices of `symbols` that are one phone each. A symbol is a letter with its combining marks.

    >>> ["kʷaⁿdaː"[group] for group in group_modifiers("kʷaⁿdaː")]
    ['kʷ', 'a', 'ⁿd', 'aː']
    """
    starts = [index for index in range(len(symbols)) if index == 0 or not _joins_previous(symbols, index)]
    return [slice(start, stop) for start, stop in pairwise([*starts, len(symbols)])]


def remove_modifiers(phone: str) -> str:
    """Return `phone` without modifier letters and tie bars."""
    return "".join(character for character in phone if not is_modifier(character))


@cache
def is_modifier(character: str) -> bool:
    """Return whether `character` is a tie bar or a modifier letter. Stress marks and tone letters are neither."""
    is_superscript = unicodedata.category(character) == "Lm" and "<super>" in unicodedata.decomposition(character)
    return is_superscript or character in _OTHER_MODIFIERS + _TIE_BARS


def _joins_previous(symbols: Sequence[str], index: int) -> bool:
    previous, symbol = symbols[index - 1], symbols[index]
    if not previous or not symbol:
        return False
    if previous[-1] in _TIE_BARS or _is_prefix(symbols, index - 1):
        return True
    if symbol[0] == _EJECTIVE_MARK:
        return _follows_consonant(symbols, index)
    return is_modifier(symbol[0]) and not _is_prefix(symbols, index)


def _is_prefix(symbols: Sequence[str], index: int) -> bool:
    """Return whether `symbols[index]` is a modifier of the consonant after it."""
    symbol = symbols[index]
    if symbol[0] not in _PRENASALS + _LARYNGEALS or index + 1 == len(symbols) or not _is_consonant(symbols[index + 1]):
        return False
    return symbol[0] in _PRENASALS or not _follows_consonant(symbols, index)


def _follows_consonant(symbols: Sequence[str], index: int) -> bool:
    """Return whether the last letter before `symbols[index]`, apart from modifiers, is a consonant."""
    letters = (symbol for symbol in reversed(symbols[:index]) if symbol and not is_modifier(symbol[0]))
    return _is_consonant(next(letters, ""))


def _is_consonant(symbol: str) -> bool:
    letter = unicodedata.normalize("NFD", symbol)[:1].lower()
    return letter.isalpha() and letter not in _VOWELS and unicodedata.category(letter) != "Lm"
