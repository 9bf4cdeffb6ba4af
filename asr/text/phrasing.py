"""The cost of a line break between two English words, from their word classes alone."""

import re
from collections import Counter
from collections.abc import Sequence

from asr.text.english import is_english
from asr.text.numbers import NUMBER_WORDS
from asr.text.tokenizer import normalize_word

_WORD = re.compile(r"\w+(?:'\w+)*")
_MAX_SAMPLED_TOKENS = 5000  # for language identification


def _parse_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_TITLES = _parse_word_set("mr mrs ms dr prof st mt rev capt gen col lt sgt messrs")
_DETERMINERS = _parse_word_set("a an the my your his its our their thy every mister missus saint very")
_PREPOSITIONS = _parse_word_set(
    "of to at for from with into onto upon by in on about among amongst between during without within against "
    "toward towards under through across behind beside beyond despite than as"
)
_CONJUNCTIONS = _parse_word_set("and but or nor because although unless until if whether while whereas when since")
_RELATIVES = _parse_word_set("which who whom whose where")
_AUXILIARIES = _parse_word_set(
    "am is are was were be been being have has had do does did will would shall should can could may might must "
    "isn't aren't wasn't weren't haven't hasn't hadn't don't doesn't didn't won't wouldn't shouldn't can't cannot "
    "couldn't not gonna i'm you're he's she's it's we're they're that's there's i've you've we've they've "
    "i'll you'll he'll she'll we'll they'll i'd you'd he'd she'd we'd they'd"
)
_SUBJECTS = _parse_word_set("i he she we they")
_OBJECTS = _parse_word_set("me him us them")
# These words can also end a phrase, so a break after them costs less.
_AMBIGUOUS_DETERMINERS = _parse_word_set("her this these those some any no each such another")
_AMBIGUOUS_CONJUNCTIONS = _parse_word_set("that so though before after then what how why")

_BREAK_COST_AFTER = (
    dict.fromkeys(_AMBIGUOUS_DETERMINERS | _AMBIGUOUS_CONJUNCTIONS, 0.4)
    | dict.fromkeys(_AUXILIARIES | _RELATIVES, 0.6)
    | dict.fromkeys(_PREPOSITIONS | _CONJUNCTIONS | _SUBJECTS, 0.8)
    | dict.fromkeys(_DETERMINERS | _TITLES, 1.0)
)
_BREAK_COST_BEFORE = (
    dict.fromkeys(_OBJECTS, 0.4)
    | dict.fromkeys(_PREPOSITIONS | _AMBIGUOUS_CONJUNCTIONS | _SUBJECTS, -0.2)
    | dict.fromkeys(_CONJUNCTIONS | _RELATIVES, -0.3)
    | {"of": 0.0}  # it belongs to the noun before it
)


def are_english_tokens(tokens: Sequence[str]) -> bool:
    """Return whether `tokens` are English, which the other functions assume: `a` and `to` occur in other languages."""
    sample = " ".join(tokens[:: 1 + len(tokens) // _MAX_SAMPLED_TOKENS])
    return is_english(Counter(_WORD.findall(normalize_word(sample))))


def is_title(token: str) -> bool:
    """Return whether `token` is an abbreviated title, such as `Mr.` or `Dr.`"""
    return token.strip().lstrip("\"'“‘(").removesuffix(".").lower() in _TITLES


def compute_cohesion(token: str, next_token: str) -> float:
    """Return the cost of a break between `token` and `next_token`: 1 at most, and negative where a phrase may start.

    >>> [compute_cohesion(*pair.split()) for pair in ("the kitchen", "twenty one", "kitchen light", "light which")]
    [1.0, 1.0, 0.0, -0.3]
    """
    left_word = ["", *_WORD.findall(normalize_word(token))][-1]
    right_word = [*_WORD.findall(normalize_word(next_token)), ""][0]
    if _is_number(left_word) and _is_number(right_word):
        return 1.0
    if right_word == "and" and left_word in ("hundred", "thousand"):
        return 0.6
    if left_word in _BREAK_COST_AFTER:
        cost = _BREAK_COST_AFTER[left_word]
        # The right word does not lower a high cost: `and | which` is still a bad break.
        return cost + min(_BREAK_COST_BEFORE.get(right_word, 0.0), 0.0) if cost < 0.8 else cost
    if left_word.endswith("'s"):
        return 0.6
    return _BREAK_COST_BEFORE.get(right_word, 0.3 if _is_number(left_word) else 0.0)


def _is_number(word: str) -> bool:
    return word in NUMBER_WORDS or word[:1].isdigit()
