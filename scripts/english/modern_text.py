"""Text with the modern vocabulary that old novels lack, from WordNet and from a table of bigram counts."""

import random
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

from asr.text.tokenizer import tokenize_transcript

MAX_CHAIN_WORDS = 12


def read_glosses(wordnet_directory: Path) -> Iterator[list[str]]:
    """Yield WordNet's definitions and example sentences."""
    for part_of_speech in ("noun", "verb", "adj", "adv"):
        for line in (wordnet_directory / f"data.{part_of_speech}").read_text().splitlines():
            yield from (tokenize_transcript(text.replace("-", " ")) for text in line.partition(" | ")[2].split(";"))


def sample_bigram_chains(counts_path: Path, chain_count: int) -> Iterator[list[str]]:
    """Yield random walks over the bigrams in `counts_path`, whose lines are `word successor count`."""
    successor_counts: dict[str, dict[str, int]] = defaultdict(dict)
    for word, successor, bigram_count in map(str.split, counts_path.read_text().splitlines()):
        successor_counts[word][successor] = int(bigram_count)
    choices = {word: (list(counts), list(accumulate(counts.values()))) for word, counts in successor_counts.items()}
    rng = random.Random(0)
    word_counts = [cumulative_counts[-1] for _, cumulative_counts in choices.values()]
    for first_word in rng.choices(list(choices), word_counts, k=chain_count):
        chain = [first_word]
        while len(chain) < MAX_CHAIN_WORDS and chain[-1] in choices:
            words, cumulative_counts = choices[chain[-1]]
            chain += rng.choices(words, cum_weights=cumulative_counts)
        yield chain
