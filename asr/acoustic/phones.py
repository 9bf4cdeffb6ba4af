"""The integer coding of phones and their contexts, and of a lexicon's pronunciations.

- A *phone* is an index into a model's phone names. The first two are silence and unknown speech.
- A *symbol* is a position-dependent phone: `phone * WORD_POSITION_COUNT + word_position`.
- A *context* is a row (left phone, symbol, right phone, HMM state), where *HMM state* is an index within the phone.
- A *state* is a tied HMM state, Kaldi's pdf-id. The decision tree maps every context to one.
- A *variant* is one pronunciation of one word.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from asr.errors import InputError
from asr.lexicon.dictionary import Lexicon, Pronunciation

SILENCE, UNKNOWN = 0, 1
SPECIAL_PHONES = ("<silence>", "<unknown>")
MAX_PHONES = 2000

WORD_POSITION_COUNT = 4
BEGINS_WORD, ENDS_WORD = 1, 2  # the bits of a word position
DEFAULT_STATES_PER_PHONE = 3  # for training. A model has its own `states_per_phone`.
MAX_STATES_PER_PHONE = 5
LEFT_PHONE_COLUMN, SYMBOL_COLUMN, RIGHT_PHONE_COLUMN, HMM_STATE_COLUMN = range(4)  # of a context


class PronunciationTable(NamedTuple):
    """The variants of a list of words, in flat arrays."""

    variant_offsets: np.ndarray  # (words + 1,) word w has the variants variant_offsets[w]:variant_offsets[w + 1]
    probabilities: np.ndarray  # (variants,), relative to the word's most probable variant
    symbol_offsets: np.ndarray  # (variants + 1,) indices into `symbols`
    symbols: np.ndarray


def is_speech(contexts: np.ndarray) -> np.ndarray:
    """Return a mask of the `contexts` whose phone is neither silence nor unknown speech."""
    return contexts[:, SYMBOL_COLUMN] // WORD_POSITION_COUNT > UNKNOWN


def collect_phone_names(lexicon: Lexicon) -> tuple[str, ...]:
    """Return the phone set of a model that is trained with `lexicon`."""
    names = {phone for variants in lexicon.values() for variant in variants for phone in variant.phones}
    if len(names) > MAX_PHONES:
        raise InputError(f"there are {len(names):,} phones or letters and the limit is {MAX_PHONES:,}; give a lexicon")
    return (*SPECIAL_PHONES, *sorted(names.difference(SPECIAL_PHONES)))


def build_pronunciation_table(
    words: Sequence[str],
    lexicon: Lexicon,
    phones: Sequence[str],
    pieces: Sequence[tuple[list[Pronunciation], int]] = (),
) -> PronunciationTable:
    """Encode the pronunciations of `words`, which must be in `lexicon`, and then those of `pieces`.

    Each of `pieces` is a subword unit's (pronunciations, word position).
    """
    entries = [lexicon[word] for word in words] + [pronunciations for pronunciations, _ in pieces]
    variants = [variant for entry in entries for variant in entry]
    symbol_by_name = {name: index * WORD_POSITION_COUNT for index, name in enumerate(phones)}
    names = chain.from_iterable(variant.phones for variant in variants)
    try:
        symbols = np.fromiter(map(symbol_by_name.__getitem__, names), np.int32)
    except KeyError as error:
        phone = error.args[0]
        word = next(word for word in words if any(phone in variant.phones for variant in lexicon[word]))
        known = " ".join(phones[len(SPECIAL_PHONES) :])
        raise InputError(f"the lexicon spells '{word}' with '{phone}', but the model's phones are: {known}") from None
    variant_offsets = compute_offsets(list(map(len, entries)))
    variant_counts = np.diff(variant_offsets)
    symbol_offsets = compute_offsets([len(variant.phones) for variant in variants])
    entry_positions = [BEGINS_WORD | ENDS_WORD] * len(words) + [word_position for _, word_position in pieces]
    word_positions = np.repeat(entry_positions, variant_counts)
    symbols[symbol_offsets[:-1]] += word_positions & BEGINS_WORD
    symbols[symbol_offsets[1:] - 1] += word_positions & ENDS_WORD
    probabilities = np.array([variant.probability for variant in variants], np.float64)
    probabilities /= np.maximum.reduceat(probabilities, variant_offsets[:-1]).repeat(variant_counts)
    return PronunciationTable(variant_offsets, probabilities, symbol_offsets, symbols)


def compute_offsets(sizes: Sequence[int] | np.ndarray) -> np.ndarray:
    """Return the start of each run in a flat array of runs with these `sizes`, followed by the total size."""
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
