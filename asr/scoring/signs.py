"""Non-letter characters in any language: signs that carry meaning, and invisible joiners that carry none."""

import re
from collections.abc import Callable

from asr.text.tokenizer import is_tag, tokenize_transcript

# Sequences with ZWJ that Unicode also encodes without it.
_ATOMIC_FORMS = {
    **{f"{consonant}\u0d4d\u200d": chillu for consonant, chillu in zip("ണനരലളക", "ൺൻർൽൾൿ", strict=True)},
    "ൻ\u0d4dറ": "ന\u0d4dറ",  # Malayalam nta has two encodings
    "ত\u09cd\u200d": "ৎ",  # Bengali khanda ta
    "र\u094d\u200d": "ऱ\u094d",  # Marathi eyelash ra
}
_ATOMIC_FORM = re.compile("|".join(_ATOMIC_FORMS))
# The grapheme joiner, ZWNJ, ZWJ, the word joiner, direction marks and variation selectors.
_INVISIBLE = re.compile("[\u034f\u061c\u200c-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\ufeff]")
_SIGN = re.compile(
    r"""(
      [±×÷≠≈≤≥♭♯′″]
    | ^(?:[<>]=?|[=+])(?=,?$)                        # a whole token
    | (?<![-<>=])(?:[<>]=?|=)(?=-?[$€£]?\.?\d)       # <5, x=2
    | (?<!\w)~(?=[$€£]?\d)
    | (?<=\d)[*^](?=\d)
    | (?<=\w)\+(?=\d) | (?<=[\w+%])\+(?!\w)          # 2+2, C++, 50+
    | (?<=\b[A-Ga-g])\#(?!\w)                        # C#
    | (?:(?<=\b[A-DO])|(?<=\b(?i:ab))|(?<=\b(?i:rh)))[-−](?![\w-])  # a blood type or a grade
    )""",
    re.VERBOSE,
)
_NUMBER_PREFIX = re.compile(r"[(\"“]?(?:([-−–])[$€£]?\d|(\.)\d)")


def normalize_joiners(token: str) -> str:
    """Replace joiner sequences in `token` by their atomic letters, and remove the remaining invisible characters."""
    if token.isascii():
        return token
    return _INVISIBLE.sub("", _ATOMIC_FORM.sub(lambda sequence: _ATOMIC_FORMS[sequence[0]], token))


def split_signs(token: str, split_words: Callable[[str], list[str]], pattern: re.Pattern[str] = _SIGN) -> list[str]:
    """Return the signs that `pattern` captures in `token`, and `split_words` of the text around them, in order.

    A token with a tag is passed whole to `split_words`.
    """
    parts = pattern.split(token)
    if len(parts) == 1 or any(map(is_tag, tokenize_transcript(token))) or "s>" in token.lower():  # or <s>, </s>
        return split_words(token)
    words: list[str] = []
    for index, part in enumerate(parts):
        part = "-" if part == "−" else part
        words += [part] if index % 2 else split_words(part)
    return words


def restore_number_prefix(token: str, words: list[str]) -> list[str]:
    """Give the first of `words` the minus sign or decimal point of `token`, which tokenizing drops as punctuation."""
    prefix = _NUMBER_PREFIX.match(token)
    if not (words and prefix):
        return words
    return [("-" if prefix[1] else ".") + words[0], *words[1:]]
