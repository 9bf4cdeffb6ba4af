"""A transcript prepared for forced alignment: its words, their pronunciations, and the readings of its numbers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, chain

from asr.lexicon.dictionary import Lexicon
from asr.lexicon.pronouncer import Pronouncer, tokenize_with_lexicon
from asr.lexicon.token_offsets import find_token_offsets
from asr.text.numbers import Reading, list_known_readings, merge_amounts, verbalize_numbers

Slot = Sequence[Reading]  # the alternative word sequences at one index of a transcript

_NEGATIVE_NUMBER = re.compile(r"(?<!\w)[-−–]([$€£]?\d+(?:[.,]\d+)*[%°]?)")
_MINUS_READINGS = "minus", "negative"


@dataclass(frozen=True)
class TokenizedTranscript:
    text: str  # raw, before normalization
    words: list[str]  # a number that has `readings` is one entry, in digits
    lexicon: Lexicon  # for the words, and the words of the readings, that have a pronunciation
    readings: Mapping[int, Slot] = field(default_factory=dict)  # by index in `words`

    def get_slots(self, start: int, stop: int) -> list[Slot]:
        """Return the alternatives for each of `words[start:stop]`. A plain word has one: itself."""
        return [self.readings.get(index, [(self.words[index],)]) for index in range(start, stop)]

    @cached_property
    def token_offsets(self) -> list[int]:
        """For each of `words`, the character offset in `text` of the token that it comes from."""
        expansions = [verbalize_numbers(word.split(" "), self.lexicon) for word in self.words]
        offsets = find_token_offsets(self.text, list(chain.from_iterable(expansions)), self.lexicon)
        first_indices = accumulate(map(len, expansions[:-1]), initial=0)
        return [offsets[index] for index in first_indices]


def parse_transcript(text: str, pronouncer: Pronouncer, vocabulary: Lexicon | None = None) -> TokenizedTranscript:
    """Tokenize and pronounce `text`. Readings are limited to `vocabulary`, by default the pronouncer's lexicon."""
    words, readings = tokenize_with_readings(text, vocabulary or pronouncer.lexicon)
    plain_words = [word for index, word in enumerate(words) if index not in readings]
    number_words = [word for slot in readings.values() for reading in slot for word in reading]
    return TokenizedTranscript(text, words, pronouncer.pronounce_words(plain_words + number_words), readings)


def tokenize_with_readings(text: str, lexicon: Lexicon) -> tuple[list[str], dict[int, Slot]]:
    """Return the `words` and `readings` fields for `text`, with the readings whose words are all in `lexicon`."""
    words = merge_amounts(tokenize_with_lexicon([text], lexicon)[0], lexicon)
    padded = ["", *words, ""]
    negative_numbers = set(_NEGATIVE_NUMBER.findall(text))  # tokenizing drops the sign, which may also be a dash
    readings: dict[int, Slot] = {}
    for index, word in enumerate(words):
        if slot := list_known_readings(word, lexicon, previous=padded[index], following=padded[index + 2]):
            signs = _MINUS_READINGS if word in negative_numbers else ()
            readings[index] = [*slot, *((sign, *reading) for sign in signs if sign in lexicon for reading in slot)]
    return words, readings
