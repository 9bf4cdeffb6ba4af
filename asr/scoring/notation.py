"""sclite's notation for alternations, `{ a / b / @ }`, and for optional words, `(uh)`."""

import re
from collections.abc import Callable

from asr.errors import InputError

_ALTERNATION = re.compile(r"\{([^{}/]*/[^{}]*)\}")
_UNCLOSED_ALTERNATION = re.compile(r"\{ [^{}]* / .{0,20}")
_OPTIONAL_WORD = re.compile(r"(?<![^\s{/])\(([^\s(){}]+)\)(?=[,.;:!?]*(?:[\s/}]|$))")
_SPACED_SLASH = re.compile(r"(?<!\S)/|/(?!\S)")
_NULL_WORD = "@"
_MAX_NESTING_DEPTH = 50


def replace_notation(text: str, add_placeholder: Callable[[str, list[str], bool], str], *, is_reference: bool) -> str:
    """Replace each alternation and optional word in `text` by a placeholder token, innermost first.

    `add_placeholder(source_text, alternatives, is_optional)` returns the token. In a hypothesis, `(uh)` means
    `{ uh / @ }`.
    """
    if "{" not in text and "(" not in text:
        return text
    omitted = [] if is_reference else [""]
    text = _OPTIONAL_WORD.sub(
        lambda match: add_placeholder(match[0], [_remove_null_words(match[1]), *omitted], is_reference), text
    )
    for _ in range(_MAX_NESTING_DEPTH):
        text, count = _ALTERNATION.subn(
            lambda match: add_placeholder(match[0], _split_alternation(match[1]), False), text
        )
        if not count:
            break
    if unclosed := _UNCLOSED_ALTERNATION.search(text):
        side = "reference" if is_reference else "hypothesis"
        problem = f"a {side} has '{unclosed[0][:60]}' with no closing brace, or braces {_MAX_NESTING_DEPTH} deep"
        raise InputError(f"{problem}; write {{ one / other }}")
    return text


def _split_alternation(body: str) -> list[str]:
    """Split the inside of `{ a / b }`. If any slash has a space beside it, the slash of `1/2` is not a separator."""
    alternatives = _SPACED_SLASH.split(body)
    return list(map(_remove_null_words, alternatives if len(alternatives) > 1 else body.split("/")))


def _remove_null_words(text: str) -> str:
    return " ".join(word for word in text.split() if word != _NULL_WORD)
