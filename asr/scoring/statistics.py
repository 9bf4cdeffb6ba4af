"""Confidence intervals and significance tests for error rates. Utterances are the independent samples."""

import numpy as np

BOOTSTRAP_SAMPLE_COUNT = 2_000
PERMUTATION_COUNT = 100_000
SIGNIFICANCE_LEVEL = 0.05


def compute_bootstrap_interval(error_counts: np.ndarray, word_counts: np.ndarray) -> tuple[float, float]:
    """Return the seeded 95% percentile bootstrap interval of the WER. Both arguments have shape (utterances,)."""
    utterance_count = len(word_counts)
    if not utterance_count:
        return 0.0, 0.0
    # Utterances with equal counts are interchangeable, so one multinomial draw over the distinct counts is a resample.
    radix = error_counts.max() + 1
    keys, frequencies = np.unique(word_counts * radix + error_counts, return_counts=True)
    distinct_counts = np.stack(np.divmod(keys, radix), axis=1)  # columns: words, errors
    rng = np.random.default_rng(0)
    probabilities = frequencies / utterance_count
    totals = np.array(
        [rng.multinomial(utterance_count, probabilities) @ distinct_counts for _ in range(BOOTSTRAP_SAMPLE_COUNT)]
    )
    rates = totals[:, 1] / np.maximum(totals[:, 0], 1)
    low, high = np.quantile(rates, [SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2])
    return float(low), float(high)


def compute_permutation_p_value(differences: np.ndarray) -> float:
    """Return the p-value of a seeded two-sided paired permutation test on per-utterance error `differences`."""
    rng = np.random.default_rng(0)
    totals = np.zeros(PERMUTATION_COUNT, np.int64)
    magnitudes, counts = np.unique(np.abs(differences[differences != 0]), return_counts=True)
    for magnitude, count in zip(magnitudes, counts, strict=True):  # the number of positive signs is binomial
        totals += magnitude * (2 * rng.binomial(count, 0.5, PERMUTATION_COUNT) - count)
    return (int(np.sum(np.abs(totals) >= abs(differences.sum()))) + 1) / (PERMUTATION_COUNT + 1)


def apply_holm_correction(p_values: list[float]) -> list[float]:
    """Return `p_values` adjusted by the Holm-Bonferroni method, which bounds the family-wise error rate."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return adjusted[np.argsort(order)].tolist()


def compute_min_sample_size(comparison_count: int) -> int:
    """Return how many utterances must differ for a significant result to be possible after Holm's correction.

    With n of them, the smallest two-sided p-value is 2 / 2**n.
    """
    return int(np.log2(2 * comparison_count / SIGNIFICANCE_LEVEL)) + 1
