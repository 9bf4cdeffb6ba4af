"""The symbol table that encodes each word as one character, its *code*.

RapidFuzz aligns strings faster than lists, and it would compare the words of a list only by their hashes.
"""

import sys

from asr.errors import InputError
from asr.scoring.alternatives import Slot

INTERNAL_PREFIX = "\0"  # marks a generated symbol or token, which cannot collide with a word of a transcript


class SymbolTable:
    def __init__(self) -> None:
        self.words: list[str] = []  # indexed by code point
        self.codes: dict[str, str] = {}  # by word
        self.slots: dict[str, Slot] = {}  # by code
        # These are complete lists, because `str.translate` raises and catches a LookupError for each missing code.
        self._first_readings: list[str] = []
        self._shortest_readings: list[str] = []

    def add_word(self, word: str) -> str:
        """Return the code of `word`, assigning the next code point if the word is new."""
        if word in self.codes:
            return self.codes[word]
        if len(self.words) > sys.maxunicode:
            raise InputError(f"there are over {sys.maxunicode:,} different words; score the text in parts")
        self.codes[word] = code = chr(len(self.words))
        self.words.append(word)
        self._first_readings.append(code)
        self._shortest_readings.append(code)
        return code

    def add_slot(self, name: str, slot: Slot) -> str:
        """Give the symbol `name` the readings of `slot`, and return its code."""
        code = self.add_word(name)
        self.slots[code] = slot
        self._first_readings[ord(code)] = self.get_first_reading(slot.readings[0])
        self._shortest_readings[ord(code)] = min(map(self.get_shortest_reading, slot.readings), key=len)
        return code

    def get_first_reading(self, codes: str) -> str:
        """Return `codes` with each slot replaced by its first reading."""
        return codes.translate(self._first_readings)

    def get_shortest_reading(self, codes: str) -> str:
        """Return `codes` with each slot replaced by its shortest reading."""
        return codes.translate(self._shortest_readings)
