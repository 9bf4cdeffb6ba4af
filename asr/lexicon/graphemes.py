"""Graphemic lexicons: each letter is its own phone, or is mapped to phones by a letter-to-sound table."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from functools import cache
from itertools import filterfalse, islice, product

from asr.lexicon.dictionary import Lexicon, Pronunciation
from asr.lexicon.modifiers import group_modifiers, is_modifier, remove_modifiers
from asr.text.tokenizer import CLICKS, MAX_WORD_LENGTH, is_tag, normalize_word

MAX_GRAPHEME_LETTERS = 4  # as in German tsch
_MAX_VARIANTS = 16  # of a word whose graphemes have several pronunciations
_HANGUL = re.compile("[가-힣]")
_SILENT_CHARACTERS = "\u110b\u0652=~"  # Hangul's empty initial, the Arabic sukun, and morpheme boundary marks
_NUKTA, _VIRAMA, _FIRST_ACCENT = 7, 9, 200  # Unicode combining classes

Grapheme = tuple[str, list[Pronunciation]]  # its text and its alternative pronunciations


class GraphemeConverter:
    """Splits words into graphemes and maps those to phones.

    A *grapheme* is the smallest part of a word that has a sound: a letter with its accents, or a table entry such as
    `ch`. Silent letters and symbols belong to the preceding grapheme, so a word is the concatenation of its graphemes.
    """

    def __init__(self, table: Lexicon | None = None, *, apostrophe: bool = False, phones: Collection[str] = ()) -> None:
        """A letter that `table` lacks is looked up without its accents, and otherwise is its own phone.

        `apostrophe` makes the apostrophe a phone. `phones` is a trained model's phone set, which decides how to
        pronounce a letter with modifiers, such as `tʰ`.
        """
        self._table = table or {}
        self._phones = frozenset(phones)
        self._letter_symbols = f":{CLICKS}'" if apostrophe else f":{CLICKS}"
        self._max_letters = MAX_GRAPHEME_LETTERS if table else 1
        self._cache: dict[str, list[Pronunciation] | None] = {}

    def build_lexicon(self, words: Iterable[str]) -> Lexicon:
        """Return the pronunciations of `words`, except for tags and words longer than `MAX_WORD_LENGTH`."""
        return {
            word: _concatenate_graphemes(self.split_graphemes(word)) or [Pronunciation(tuple(word))]
            for word in map(normalize_word, words)
            if 0 < len(word) <= MAX_WORD_LENGTH and not is_tag(word)
        }

    def split_graphemes(self, word: str) -> list[Grapheme]:
        """Split `word` into graphemes. A modifier letter that the table does not list is part of its neighbour."""
        graphemes = self._match_graphemes(word)
        if not any(map(is_modifier, word)):
            return graphemes
        # An empty symbol joins nothing, so a modifier that the table lists stays a grapheme.
        symbols = [
            "" if is_modifier(text[0]) and {text, text[0]} & self._table.keys() else text for text, _ in graphemes
        ]
        return [merged for group in group_modifiers(symbols) for merged in self._merge_graphemes(graphemes[group])]

    def _merge_graphemes(self, group: list[Grapheme]) -> list[Grapheme]:
        """Return `group` as one grapheme, such as `tʰ`. If the model lacks that phone, use `t ʰ`, or else `t`."""
        if len(group) == 1:
            return group
        text = "".join(text for text, _ in group)
        merged = [(text, [_fuse_pronunciations(parts) for parts in product(*(variants for _, variants in group))])]
        unmodified = [(text, [_remove_modifier_phones(variant) for variant in _concatenate_graphemes(group)])]
        return next(filter(self._is_pronounceable, (merged, group, unmodified)), merged)

    def _is_pronounceable(self, graphemes: list[Grapheme]) -> bool:
        return all(any(self._phones.issuperset(variant.phones) for variant in variants) for _, variants in graphemes)

    def _match_graphemes(self, word: str) -> list[Grapheme]:
        """Split `word` from left to right, by the longest match in the table."""
        letters = split_letters(word)
        graphemes: list[Grapheme] = []
        silent_prefix = ""
        start = 0
        while start < len(letters):
            stop = min(start + self._max_letters, len(letters))
            while (variants := self._look_up_letters(letters[start:stop])) is None:
                stop -= 1
            text = "".join(letters[start:stop])
            start = stop
            if variants:
                graphemes.append((silent_prefix + text, variants))
                silent_prefix = ""
            elif graphemes:
                previous_text, previous_variants = graphemes[-1]
                graphemes[-1] = previous_text + text, previous_variants
            else:
                silent_prefix += text
        return graphemes

    def _look_up_letters(self, letters: list[str]) -> list[Pronunciation] | None:
        """Return the pronunciations of `letters`: [] if they are silent, None if they are several and no grapheme."""
        text = "".join(letters)
        if text not in self._cache:
            variants = self._table.get(text, self._table.get("".join(map(strip_accents, letters))))
            if variants is None and len(letters) == 1:
                variants = [Pronunciation(self._get_default_phones(text))]
            self._cache[text] = variants and [variant for variant in variants if variant.phones]
        return self._cache[text]

    def _get_default_phones(self, letter: str) -> tuple[str, ...]:
        """Return `letter` as a phone, or a Hangul syllable's letters. Punctuation and the virama have no phone."""
        parts = split_letters(unicodedata.normalize("NFD", letter)) if _HANGUL.match(letter) else [letter]
        return tuple(
            unicodedata.normalize("NFC", part)
            for part in parts
            if unicodedata.combining(part[0]) != _VIRAMA
            and part[0] not in _SILENT_CHARACTERS
            and (unicodedata.category(part[0])[0] not in "PCZ" or part[0] in self._letter_symbols)
        )


def split_letters(word: str) -> list[str]:
    """Split `word` into letters, each with its combining accents."""
    letters: list[str] = []
    for character in word:
        if letters and _is_accent(character):
            letters[-1] += character
        else:
            letters.append(character)
    return letters


@cache
def strip_accents(letter: str) -> str:
    """Return `letter` without its accents and tone marks."""
    decomposed = unicodedata.normalize("NFD", letter)
    return unicodedata.normalize("NFC", decomposed[0] + "".join(filterfalse(_is_accent, decomposed[1:])))


def _is_accent(character: str) -> bool:
    combining_class = unicodedata.combining(character)
    return combining_class == _NUKTA or combining_class >= _FIRST_ACCENT


def _fuse_pronunciations(parts: tuple[Pronunciation, ...]) -> Pronunciation:
    """Concatenate `parts`, making one phone of the two that meet at each boundary."""
    phones = list(parts[0].phones)
    for part in parts[1:]:
        phones[-1] += part.phones[0]
        phones += part.phones[1:]
    return Pronunciation(tuple(phones), math.prod(part.probability for part in parts))


def _remove_modifier_phones(pronunciation: Pronunciation) -> Pronunciation:
    phones = tuple(filter(None, map(remove_modifiers, pronunciation.phones)))
    return pronunciation._replace(phones=phones or pronunciation.phones)


def _concatenate_graphemes(graphemes: list[Grapheme]) -> list[Pronunciation]:
    """Return the distinct pronunciations among the first `_MAX_VARIANTS` combinations of those of `graphemes`."""
    if not graphemes:
        return []
    probabilities: dict[tuple[str, ...], float] = {}
    for parts in islice(product(*(variants for _, variants in graphemes)), _MAX_VARIANTS):
        phones = tuple(phone for part in parts for phone in part.phones)
        probabilities.setdefault(phones, math.prod(part.probability for part in parts))
    return [Pronunciation(phones, probability) for phones, probability in probabilities.items()]
