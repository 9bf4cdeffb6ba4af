"""Letter-to-phone alignment of a lexicon by expectation-maximization (EM), for G2P training.

A *graphone* is one letter with a sequence of zero or more phones: `box` is b:B o:AA x:K+S.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from asr.support.compiled import kernel

_EM_ITERATIONS = 8
_SAMPLED_WORDS_PER_LETTER = 150  # EM runs on a sample; only the final pass aligns every word
_MAX_PHONES_PER_LETTER = 4
_MAX_WEIGHT_COUNT = 4_000_037  # a prime. Thousands of Chinese characters need more, so keys are hashed modulo this.
_NON_SINGLE_PHONE_WEIGHT = 0.3  # the penalty factor for a letter with no phone or with several
_MIN_WORD_WEIGHT = 1e-250  # a word whose alignments sum to no more than this is unaligned, as its counts may underflow
_TIE_MARGIN = 1.01  # a longer phone sequence must win by this factor, so ties (which l of ll is silent) break uniformly
_UNALIGNED = -1


class GraphoneAlignment(NamedTuple):
    letters: list[str]  # by graphone id; the graphones of one letter have consecutive ids
    phone_sequences: list[tuple[str, ...]]  # by graphone id
    graphone_ids: np.ndarray  # (total letters,) the aligned words, concatenated
    word_lengths: np.ndarray  # (aligned words,) in letters


def align_graphones(spellings: Sequence[str], pronunciations: Sequence[tuple[str, ...]]) -> GraphoneAlignment:
    """Align each of `spellings` with its entry in `pronunciations`.

    A word that has too many phones for its letters, such as an abbreviation, is omitted.
    """
    alphabet, letter_ids, letter_offsets = _encode_symbols(spellings)
    phone_set, phone_ids, phone_offsets = _encode_symbols(pronunciations)
    letter_counts = np.diff(letter_offsets)
    phone_counts = np.diff(phone_offsets)
    max_length = int(np.clip(np.ceil(np.percentile(phone_counts / letter_counts, 95)), 2, _MAX_PHONES_PER_LETTER))
    sequences, sequence_ids = _index_phone_sequences(phone_set, phone_ids, max_length)

    letter_keys = letter_ids * len(sequences)  # a graphone's key is its letter's key plus its phone sequence's id
    graphone_weights = np.ones(min(len(alphabet) * len(sequences), _MAX_WEIGHT_COUNT))
    best_ids = np.full(len(letter_ids), _UNALIGNED)
    alpha, beta = np.zeros((2, letter_counts.max() + 1, phone_counts.max() + 1))
    sample_stride = 1 + len(spellings) // (_SAMPLED_WORDS_PER_LETTER * len(alphabet))
    for stride in [sample_stride] * _EM_ITERATIONS + [1]:
        counts = np.full(len(graphone_weights), 1e-4)  # a pseudocount for graphones that the sample lacks
        _run_e_step(
            letter_keys,
            letter_offsets,
            sequence_ids,
            phone_offsets,
            stride,
            graphone_weights,
            counts,
            best_ids,
            alpha,
            beta,
        )
        graphone_weights = counts / counts.max()

    is_aligned = best_ids != _UNALIGNED
    graphone_keys, graphone_ids = np.unique((letter_keys + best_ids)[is_aligned], return_inverse=True)
    return GraphoneAlignment(
        letters=[alphabet[index] for index in graphone_keys // len(sequences)],
        phone_sequences=[sequences[index] for index in graphone_keys % len(sequences)],
        graphone_ids=graphone_ids,
        word_lengths=letter_counts[is_aligned[letter_offsets[:-1]]],
    )


def _encode_symbols(sequences: Sequence[Sequence[str]]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the distinct symbols, the concatenated `sequences` as symbol ids, and the offset of each sequence."""
    symbol_ids: dict[str, int] = defaultdict(count().__next__)
    encoded = np.fromiter(map(symbol_ids.__getitem__, chain.from_iterable(sequences)), np.int64)
    return list(symbol_ids), encoded, np.cumsum([0, *map(len, sequences)])


def _index_phone_sequences(
    phone_set: list[str], phone_ids: np.ndarray, max_length: int
) -> tuple[list[tuple[str, ...]], np.ndarray]:
    """Return the distinct substrings of `phone_ids` up to `max_length`, and their ids indexed by [start, length]."""
    sequences: list[tuple[str, ...]] = [()]
    sequence_ids = np.zeros((len(phone_ids) + 1, max_length + 1), np.int64)
    for length in range(1, min(max_length, len(phone_ids)) + 1):
        keys = sequence_ids[: len(phone_ids) - length + 1, length - 1] * len(phone_set) + phone_ids[length - 1 :]
        is_present = np.bincount(keys) > 0
        sequence_ids[: len(keys), length] = len(sequences) + np.cumsum(is_present)[keys] - 1
        for key in np.flatnonzero(is_present).tolist():
            prefix_id, phone_id = divmod(key, len(phone_set))
            sequences.append((*sequences[prefix_id], phone_set[phone_id]))
    return sequences, sequence_ids


@kernel(allocates=False)
def _run_e_step(
    letter_keys: np.ndarray,
    letter_offsets: np.ndarray,
    sequence_ids: np.ndarray,
    phone_offsets: np.ndarray,
    stride: int,
    graphone_weights: np.ndarray,
    counts: np.ndarray,
    best_ids: np.ndarray,
    alpha: np.ndarray,
    beta: np.ndarray,
) -> None:
    """Run forward-backward on every `stride`th word, and add the expected count of each graphone to `counts`.

    `sequence_ids[start, length]` is the id of the `length` phones from index `start` of the concatenated words.
    `graphone_weights` (unnormalized probabilities) and `counts` are indexed by graphone key. `alpha[i, j]` is the total
    weight with which the first i letters give the first j phones, and `beta[i, j]` is that for the remaining ones.

    `best_ids` receives a phone sequence id for each letter from a greedy traceback: from the last letter to the first,
    it takes the largest term of the forward sum. This is not Viterbi, so the alignment may not be the most probable.
    """
    for word in range(0, len(letter_offsets) - 1, stride):
        first_letter = letter_offsets[word]
        letter_count = letter_offsets[word + 1] - first_letter
        first_phone = phone_offsets[word]
        phone_count = phone_offsets[word + 1] - first_phone
        for j in range(phone_count + 1):
            alpha[0, j] = j == 0
            beta[letter_count, j] = j == phone_count
        for i in range(letter_count):
            letter_key = letter_keys[first_letter + i]
            best_ids[first_letter + i] = _UNALIGNED
            for j in range(phone_count + 1):
                alpha[i + 1, j] = beta[i, j] = 0
                for length in range(min(j + 1, sequence_ids.shape[1])):
                    sequence_id = sequence_ids[first_phone + j - length, length]
                    key, penalty = _compute_key_and_penalty(letter_key, sequence_id, length, len(graphone_weights))
                    alpha[i + 1, j] += alpha[i, j - length] * graphone_weights[key] * penalty
        total = alpha[letter_count, phone_count]
        if total <= _MIN_WORD_WEIGHT:
            continue
        traceback_phone = phone_count
        for i in range(letter_count - 1, -1, -1):
            letter_key = letter_keys[first_letter + i]
            best_probability = 0.0
            best_length = 0
            for j in range(phone_count + 1):
                if beta[i + 1, j] == 0:
                    continue
                for length in range(min(j + 1, sequence_ids.shape[1])):
                    sequence_id = sequence_ids[first_phone + j - length, length]
                    key, penalty = _compute_key_and_penalty(letter_key, sequence_id, length, len(graphone_weights))
                    weight = graphone_weights[key] * penalty
                    probability = alpha[i, j - length] * weight
                    beta[i, j - length] += weight * beta[i + 1, j]
                    counts[key] += probability * beta[i + 1, j] / total
                    if j == traceback_phone and probability > best_probability * _TIE_MARGIN:
                        best_probability = probability
                        best_length = length
                        best_ids[first_letter + i] = sequence_id
            traceback_phone -= best_length


@kernel(inline=True)
def _compute_key_and_penalty(letter_key: int, sequence_id: int, length: int, key_count: int) -> tuple[int, float]:
    """Return a graphone's key, hashed modulo `key_count`, and the factor on its weight for having `length` phones."""
    return (letter_key + sequence_id) % key_count, 1 if length == 1 else _NON_SINGLE_PHONE_WEIGHT
