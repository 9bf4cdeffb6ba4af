"""Tuning the language model weight, the word insertion penalty and the OOV costs by lattice rescoring.

The best of many settings on two minutes of speech would overfit. So candidates are sampled around the defaults and
averaged, with weights that fall exponentially with their error counts. With little evidence, the mean is the default.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from rapidfuzz.distance import Levenshtein

from asr.decoder.beam_search import DecodingWeights
from asr.decoder.graph import CompiledVocabulary
from asr.decoder.lattice import Lattice
from asr.decoder.lattice_rescoring import rescore_with_weights

_CANDIDATE_COUNT = 256
# The standard deviations of log `acoustic_scale`, `word_weight`, `spelled_weight` and `letter_weight`.
_PERTURBATION_STDS = 0.4, 1.3, 1.3, 0.4
_TEMPERATURE_ERRORS = 6.0  # a candidate with this many more errors has 1 / e of the weight


def tune_weights(
    initial: DecodingWeights, vocabulary: CompiledVocabulary, lattices: Sequence[Lattice], references: Sequence[str]
) -> tuple[DecodingWeights, list[str]]:
    """Tune the weights on `lattices`, which were generated with `initial`, against the texts `references`.

    Return the tuned weights, and each lattice's hypothesis under weights tuned on the others (leave-one-out).
    """
    samples = np.random.default_rng(0).normal(size=(_CANDIDATE_COUNT // 2, len(_PERTURBATION_STDS)))
    samples *= _PERTURBATION_STDS
    samples[:, 2:] *= bool(vocabulary.pieces)  # a closed vocabulary has no OOV costs
    perturbations = np.concatenate([samples, -samples])  # antithetic pairs, so that their mean is zero
    candidates = [_perturb_weights(initial, perturbation) for perturbation in perturbations]
    error_counts = [
        _count_errors(reference, rescore_with_weights(lattice, vocabulary, initial, candidates))
        for lattice, reference in zip(lattices, references, strict=True)
    ]
    word_errors, character_errors = np.array(error_counts).transpose(2, 0, 1)  # both (utterances, candidates)
    # Character errors are rescaled so that WER and CER count equally.
    errors = word_errors + character_errors * word_errors.sum() / max(character_errors.sum(), 1)
    total_errors = errors.sum(axis=0)
    hypotheses = []
    for lattice, utterance_errors in zip(lattices, errors, strict=True):
        weights = _average_candidates(initial, perturbations, total_errors - utterance_errors)
        hypotheses += rescore_with_weights(lattice, vocabulary, initial, [weights])
    tuned = _average_candidates(initial, perturbations, total_errors)
    rounded = {name: round(value, 4) + 0.0 for name, value in vars(tuned).items()}  # adding 0.0 turns -0.0 into 0.0
    return DecodingWeights(**rounded), hypotheses


def _average_candidates(initial: DecodingWeights, perturbations: np.ndarray, errors: np.ndarray) -> DecodingWeights:
    """Apply the mean of `perturbations`, (candidates, 4), weighted by a softmax of their negated `errors`."""
    candidate_weights = np.exp((errors.min() - errors) / _TEMPERATURE_ERRORS)
    return _perturb_weights(initial, np.average(perturbations, axis=0, weights=candidate_weights))


def _perturb_weights(weights: DecodingWeights, perturbation: np.ndarray) -> DecodingWeights:
    log_scale, word_offset, spelled_offset, letter_offset = perturbation.tolist()
    return replace(
        weights,
        acoustic_scale=weights.acoustic_scale * float(np.exp(log_scale)),
        word_weight=weights.word_weight + word_offset,
        spelled_weight=weights.spelled_weight + spelled_offset,
        letter_weight=weights.letter_weight + letter_offset,
    )


def _count_errors(reference: str, hypotheses: list[str]) -> list[tuple[int, int]]:
    """Return the word and character edit distances from `reference` to each of `hypotheses`."""
    distances = {
        text: (Levenshtein.distance(reference.split(), text.split()), Levenshtein.distance(reference, text))
        for text in set(hypotheses)
    }
    return [distances[text] for text in hypotheses]
