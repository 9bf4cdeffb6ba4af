"""Seeded references and hypotheses in a made-up language."""

import random

WORDS = [consonant + vowel for consonant in "bcdfg" for vowel in "aeiou"]


def generate_sentences(count):
    rng = random.Random(0)
    return [" ".join(rng.choices(WORDS, k=rng.randint(3, 20))) for _ in range(count)]


def add_errors(texts, error_rate, seed=1):
    """Return `texts` with a deletion, a substitution or an insertion at each word with probability `error_rate`."""
    rng = random.Random(seed)
    return [" ".join(_corrupt_word(word, error_rate, rng) for word in text.split()) for text in texts]


def _corrupt_word(word, error_rate, rng):
    return word if rng.random() > error_rate else rng.choice(["", "xa", "xe", f"{word} xi"])
