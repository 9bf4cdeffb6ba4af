"""Confidence intervals, significance tests and rankings."""

import numpy as np
import pytest
from scipy import stats
from scoring.synthetic_text import add_errors, generate_sentences

import asr
from asr.formats.report import text_report
from asr.scoring import compare, rank, wer


def test_bootstrap_interval_matches_scipy_and_is_seeded():
    references = generate_sentences(150)
    hypotheses = add_errors(references, 0.2)
    score = wer(references, hypotheses)
    utterance_scores = [wer(*pair) for pair in zip(references, hypotheses, strict=True)]
    error_counts = np.array([utterance.errors for utterance in utterance_scores])
    word_counts = np.array([utterance.words for utterance in utterance_scores])
    options = {"paired": True, "method": "percentile", "random_state": 0}
    expected = stats.bootstrap(
        (error_counts, word_counts), lambda errors, words, axis: errors.sum(axis) / words.sum(axis), **options
    )
    assert score.interval == pytest.approx(tuple(expected.confidence_interval), abs=0.002)
    assert score.interval == wer(references, hypotheses).interval
    assert score.sentence_rate == np.mean(error_counts > 0)


@pytest.mark.parametrize("error_rate", [0.2, 0.3, 0.4, 0.6])
def test_p_value_matches_scipy_exact_permutation_test(error_rate):
    references = generate_sentences(13)
    first = wer(references, add_errors(references, 0.2))
    second = wer(references, add_errors(references, error_rate, seed=2))
    samples = first.utterance_errors, second.utterance_errors
    expected = stats.permutation_test(samples, lambda a, b, axis: (a - b).sum(axis), permutation_type="samples").pvalue
    comparison = compare(first, second)
    assert comparison.p_value == pytest.approx(expected, abs=0.005)
    assert comparison.significant == (expected < 0.05)


@pytest.mark.parametrize(
    ("error_count", "expected"),
    [(0, "No difference"), (5, "Too few utterances"), (6, "significant: the second is better")],
)
def test_summary_reports_an_underpowered_comparison(error_count, expected):
    references = ["a"] * 20
    assert (
        expected
        in compare(
            wer(references, ["b"] * error_count + references[error_count:]), wer(references, references)
        ).summary()
    )


def compare_with_perfect_system(error_indices):
    words = [f"w{index}" for index in range(120)]
    reference = " ".join(words)
    hypothesis = " ".join("x" if index in error_indices else word for index, word in enumerate(words))
    return compare(wer(reference, reference), wer(reference, hypothesis))


def test_blocks_of_a_long_utterance_never_split_an_error_run():
    scattered = compare_with_perfect_system(range(5, 120, 10))
    assert (scattered.first_wins, scattered.p_value) == (12, pytest.approx(2 / 2**12, abs=3e-4))
    assert "Stretches won: 12" in scattered.summary()
    contiguous = compare_with_perfect_system(range(5, 105))
    assert contiguous.first_wins == 1 and contiguous.is_underpowered


def score_bursty_system(words, rng):
    """Score a system whose error rate changes at random every 50 words."""
    error_rates = rng.choice([0.05, 0.4], len(words) // 50).repeat(50)
    hypothesis = np.where(rng.random(len(words)) < error_rates, "x", words)
    return wer(" ".join(words), " ".join(hypothesis), exact=True)


def test_false_positive_rate_is_low_with_autocorrelated_errors(monkeypatch):
    monkeypatch.setattr("asr.scoring.statistics.PERMUTATION_COUNT", 1000)
    rng = np.random.default_rng(0)
    words = np.array([f"w{index}" for index in range(3000)])
    comparisons = [compare(score_bursty_system(words, rng), score_bursty_system(words, rng)) for _ in range(40)]
    assert sum(comparison.significant for comparison in comparisons) <= 4


def test_ranking_applies_holm_correction():
    references = generate_sentences(40)
    scores = {
        str(error_rate): wer(references, add_errors(references, error_rate, seed))
        for seed, error_rate in enumerate([0.3, 0.1, 0.35, 0.2])
    }
    ranking = rank(scores)
    assert list(ranking.scores) == sorted(scores, key=lambda name: scores[name].rate)
    p_values = {names: compare(*map(scores.get, names)).p_value for names in ranking.comparisons}
    for names, comparison in ranking.comparisons.items():
        adjusted = (p * (6 - index) for index, p in enumerate(sorted(p_values.values())) if p <= p_values[names])
        assert comparison.p_value == pytest.approx(min(1, max(adjusted)))
    assert "significantly better than every other" in ranking.summary()
    assert [line.split()[1] for line in str(text_report(scores)).splitlines()[1:5]] == list(ranking.scores)


def test_correction_can_make_a_difference_insignificant():
    references = ["a"] * 6
    scores = {name: wer(references, [name] * 6) for name in "abcd"}
    assert compare(scores["a"], scores["b"]).significant
    assert "too few utterances" in rank(scores).summary()


def test_ranking_reports_an_order_that_depends_on_normalization():
    references = ["it costs twenty five dollars today"] * 8
    scores = {
        "misspelled": wer(references, ["it cost twenty five dollars today"] * 8),
        "digits": wer(references, ["It costs $25 today."] * 8),
    }
    text = str(text_report(scores))
    assert "digits is better" in text
    assert "if style differences count as errors, the order is misspelled, digits" in text
    assert rank(scores | {"digits": wer(references, references)}).describe_style_effect() is None


def test_compare_rejects_different_references():
    with pytest.raises(asr.InputError, match="same utterances"):
        compare(wer("a b", "a"), wer("c d", "c"))
