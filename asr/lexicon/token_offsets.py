"""Mapping a transcript's normalized words back to character offsets in its raw text."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from asr.lexicon.dictionary import Lexicon
from asr.lexicon.pronouncer import verbalize_transcripts
from asr.text.tokenizer import UNSPACED_SCRIPT

# A token starts after a space or, in an unspaced script, at each letter. It includes any opening punctuation.
_TOKEN_START = re.compile(rf"(?:(?<!\S)[«‹—–-][^\S\n]+)?(?:[「『（(《〈“‘]*{UNSPACED_SCRIPT.pattern}|(?<!\S)\S)")


def find_token_offsets(text: str, words: Sequence[str], lexicon: Lexicon) -> list[int]:
    """Return the offset in `text` of the token of each of its verbalized `words`. The first token's offset is 0.

    The words of one token, such as `21st` or `well-known`, have the same offset. As `words` depend on the whole text,
    each token is also verbalized alone, and the two results are aligned by character edit distance.
    """
    from rapidfuzz.distance import Levenshtein  # imported here to keep recognition's start-up quick

    token_offsets = [match.start() for match in _TOKEN_START.finditer(text)]
    tokens = [text[start:stop] for start, stop in pairwise([*token_offsets, len(text)])]
    verbalized_tokens = ["".join(token_words) for token_words in verbalize_transcripts(tokens, lexicon)]
    offsets_by_character = np.repeat(token_offsets, list(map(len, verbalized_tokens)))
    if not (len(offsets_by_character) and words):
        return [0] * len(words)
    characters = "".join(words)
    aligned_indices = np.zeros(len(characters), np.int64)  # into the characters of `verbalized_tokens`
    for opcode in Levenshtein.opcodes(characters, "".join(verbalized_tokens), score_hint=64):
        length = opcode.src_end - opcode.src_start
        indices = np.linspace(opcode.dest_start, opcode.dest_end, length, endpoint=False)
        aligned_indices[opcode.src_start : opcode.src_end] = indices
    word_starts = np.cumsum([0, *map(len, words[:-1])])
    offsets = offsets_by_character[aligned_indices[word_starts].clip(max=len(offsets_by_character) - 1)]
    return np.where(offsets == offsets[0], 0, offsets).tolist()
