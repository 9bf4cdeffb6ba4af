"""English language identification from the unigram probabilities of the bundled language model.

A dictionary lookup is not enough, as an English dictionary also lists uno, nein and van.
"""

import lzma
import re
from collections import Counter
from functools import cache
from itertools import takewhile

from asr.support.files import BUNDLED_MODEL_DIRECTORY
from asr.text.tokenizer import is_numeric

# A word above this unigram probability is common. Short words need more, as most short strings are some rare word.
_MIN_LOG10_PROBABILITY = -5.5  # about the 20,000 most frequent words
_MIN_LOG10_PROBABILITY_BY_LENGTH = {2: -3.5, 3: -4.5}
_ENGLISH_SPELLING = re.compile("[a-z']+")


def is_english(word_counts: Counter[str], min_fraction: float = 0.6) -> bool:
    """Return whether over `min_fraction` of the tokens in `word_counts` are common English words.

    Numbers and single letters occur in every language, so they are not counted.
    """
    counts = {word: count for word, count in word_counts.items() if len(word) > 1 and not is_numeric(word)}
    threshold = min_fraction * sum(counts.values())
    candidates = {word: count for word, count in counts.items() if _ENGLISH_SPELLING.fullmatch(word)}
    if sum(candidates.values()) <= threshold:
        return False
    return sum(candidates[word] for word in candidates.keys() & load_common_words()) > threshold


@cache
def load_common_words() -> frozenset[str]:
    """Return the common English words, from the unigram section of the bundled ARPA file."""
    with lzma.open(BUNDLED_MODEL_DIRECTORY / "lm.arpa.xz", "rt", encoding="utf-8") as file:
        lines = takewhile("\\2-grams:\n".__ne__, file)
        unigrams = [line.rstrip().split("\t")[:2] for line in lines if line[0] == "-"]
    return frozenset(
        word
        for log10_probability, word in unigrams
        if float(log10_probability) > _MIN_LOG10_PROBABILITY_BY_LENGTH.get(len(word), _MIN_LOG10_PROBABILITY)
    )
