"""Splits the alignments of a long utterance into blocks that start at the same reference words for every system.

Reports call these blocks "stretches".
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from asr.scoring.edit_distance import map_positions
from asr.scoring.score import Score, WordPair

MAX_UNSPLIT_WORDS = 80


def split_into_blocks(
    scores: Sequence[Score], utterance_index: int, min_words: int, *, between_matches: bool
) -> list[list[list[WordPair]]]:
    """Return, for each of `scores`, the utterance's alignment in blocks of at least `min_words` reference words.

    The last block may be shorter. An utterance of up to `MAX_UNSPLIT_WORDS` reference words is never split.
    With `between_matches`, each boundary lies between two words that all systems recognized correctly, as in NIST's
    matched-pairs test (MAPSSWE).
    """
    alignments = [score.alignment(utterance_index) for score in scores]
    reference_codes = scores[0].reference_codes[utterance_index]
    if len(reference_codes) <= MAX_UNSPLIT_WORDS:
        return [[alignment] for alignment in alignments]
    words = scores[0].normalizer.decode(reference_codes)
    alignment_indices = [_find_alignment_indices(words, alignment) for alignment in alignments]
    is_candidate = np.ones(len(words), bool)
    if between_matches:
        for alignment, indices in zip(alignments, alignment_indices, strict=True):
            # The appended False is read at both index -1 and index len(alignment), so neither end is a boundary.
            is_match = np.array([*(reference == hypothesis for reference, hypothesis in alignment), False])
            is_candidate &= is_match[indices - 1] & is_match[indices]
    starts = [0]
    for position in np.flatnonzero(is_candidate).tolist():
        if position >= starts[-1] + min_words:
            starts.append(position)
    return [
        [alignment[start:end] for start, end in pairwise([0, *indices[starts[1:]], len(alignment)])]
        for alignment, indices in zip(alignments, alignment_indices, strict=True)
    ]


def _find_alignment_indices(words: list[str], alignment: list[WordPair]) -> np.ndarray:
    """Return the index in `alignment` of each of the reference `words`, or `len(alignment)` for one past its end.

    `alignment` may have another reading of the reference, such as `two oh` for `twenty`.
    """
    indices = [index for index, (reference, _) in enumerate(alignment) if reference]
    positions = map_positions(words, [alignment[index][0] for index in indices], range(len(words)))
    return np.array([*indices, len(alignment)])[positions]
