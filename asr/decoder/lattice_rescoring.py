"""Re-weighting of a lattice for weight tuning: its best path under other `DecodingWeights`, without decoding again.

For rescoring with another model, see `second_pass.py`. A *unit* is an index into the vocabulary: a word or, in an open
vocabulary, a *piece* of a word that is being spelled.
"""

from collections.abc import Sequence

import numpy as np

from asr.acoustic.phones import ENDS_WORD
from asr.decoder.beam_search import DecodingWeights
from asr.decoder.graph import CompiledVocabulary
from asr.decoder.lattice import NO_UNIT, START_NODE, Lattice, run_viterbi
from asr.support.compiled import kernel

_MIN_POSTERIOR = 1e-5


def rescore_with_weights(
    lattice: Lattice,
    vocabulary: CompiledVocabulary,
    original_weights: DecodingWeights,
    candidate_weights: Sequence[DecodingWeights],
) -> list[str]:
    """Return the best text under each of `candidate_weights`, for a `lattice` decoded with `original_weights`."""
    arcs = lattice.select_likely_arcs(_MIN_POSTERIOR)
    is_piece = arcs.units >= len(vocabulary.words)
    # A word is spelled if its last unit is a piece, so both of its weights are counted on that arc.
    ends_word = arcs.symbols & ENDS_WORD > 0
    terms = np.column_stack([arcs.graph_scores, arcs.acoustic_scores, ends_word, ends_word & is_piece, is_piece])
    term_weights = [
        [1 for _ in candidate_weights],
        [weights.acoustic_scale / original_weights.acoustic_scale for weights in candidate_weights],
        [weights.word_weight - original_weights.word_weight for weights in candidate_weights],
        [weights.spelled_weight - original_weights.spelled_weight for weights in candidate_weights],
        [weights.letter_weight - original_weights.letter_weight for weights in candidate_weights],
    ]
    sources, targets = np.unique(np.append(arcs.sources, arcs.targets), return_inverse=True)[1].reshape(2, -1)
    _, best_arcs = run_viterbi(sources, targets, terms.astype(np.float32), np.array(term_weights, np.float32))
    paths = _backtrack_units(best_arcs, sources, arcs.units)
    distinct_paths = {path.tobytes(): path for path in paths}
    texts = {key: vocabulary.format_units(path[path != NO_UNIT].tolist()) for key, path in distinct_paths.items()}
    return [texts[path.tobytes()] for path in paths]


@kernel
def _backtrack_units(best_arcs: np.ndarray, sources: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return a row of units for each column of `best_arcs`, (nodes, candidates), padded on the left with NO_UNIT."""
    node_count, candidate_count = best_arcs.shape
    paths = np.full((candidate_count, node_count), NO_UNIT, np.int32)
    max_length = 0
    for candidate in range(candidate_count):
        node = node_count - 1
        length = 0
        while node != START_NODE:
            arc = best_arcs[node, candidate]
            if units[arc] != NO_UNIT:
                length += 1
                paths[candidate, node_count - length] = units[arc]
            node = sources[arc]
        max_length = max(max_length, length)
    return paths[:, node_count - max_length :]
