"""Significance tests between systems, and their ranking by WER."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from asr.errors import InputError
from asr.scoring.blocks import MAX_UNSPLIT_WORDS, split_into_blocks
from asr.scoring.score import Score, count_errors
from asr.scoring.statistics import (
    SIGNIFICANCE_LEVEL,
    apply_holm_correction,
    compute_min_sample_size,
    compute_permutation_p_value,
)
from asr.support.arguments import check_argument_types

# Errors are autocorrelated, and a system may suit one speaker. So blocks are few and long, as in batch means.
MAX_BLOCK_COUNT = 30
MIN_BLOCK_WORDS = 10
_BLOCK_CAVEAT = " Long recordings were tested in stretches, so this holds for these recordings; others may differ."


@dataclass(frozen=True)
class Comparison:
    difference: float  # the second WER minus the first
    p_value: float  # corrected for `comparison_count` comparisons
    first_wins: int  # utterances, or blocks of long ones, on which the first system has fewer errors
    second_wins: int
    comparison_count: int = 1
    uses_blocks: bool = False

    @property
    def significant(self) -> bool:
        return self.p_value < SIGNIFICANCE_LEVEL

    @property
    def _differing_count(self) -> int:
        return self.first_wins + self.second_wins

    @property
    def is_underpowered(self) -> bool:
        """Whether so few utterances differ that winning all of them might not be significant."""
        return not self.significant and self._differing_count < compute_min_sample_size(self.comparison_count)

    @property
    def unit_name(self) -> str:
        """What the test samples, as a plural noun for reports."""
        return "stretches" if self.uses_blocks else "utterances"

    def format_p_value(self) -> str:
        return "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"

    def summary(self, first: str = "the first", second: str = "the second") -> str:
        """Describe the result of the test, calling the two systems `first` and `second`."""
        if not self._differing_count:
            unit = "stretch" if self.uses_blocks else "utterance"
            return f"No difference: the two have the same number of errors in every {unit}."
        if self.is_underpowered:
            return (
                f"Too few {self.unit_name} to tell: the errors differ in only {self._differing_count}, "
                f"and the test needs {compute_min_sample_size(self.comparison_count)}. Score more speech."
            )
        margin = f"{100 * abs(self.difference):.2f} points ({self.format_p_value()}, paired permutation test)"
        wins = f"{self.unit_name.capitalize()} won: {self.first_wins:,} by {first}, {self.second_wins:,} by {second}."
        caveat = _BLOCK_CAVEAT if self.uses_blocks else ""
        if self.significant:
            winner = second if self.difference < 0 else first
            return f"The difference is significant: {winner} is better by {margin}. {wins}{caveat}"
        return f"The difference is not significant: chance could explain {margin}. {wins}{caveat}"


@check_argument_types
def compare(first: Score, second: Score) -> Comparison:
    """Run a paired permutation test on `first` and `second`, which must have the same references in the same order."""
    if list(first.pairs.references) != list(second.pairs.references):
        raise InputError("the two systems were not scored on the same utterances; give every file the same ids")
    min_block_words = max(first.words // MAX_BLOCK_COUNT, MIN_BLOCK_WORDS)
    long_indices = np.flatnonzero(first.utterance_words > max(2 * min_block_words, MAX_UNSPLIT_WORDS))
    block_differences = []
    for index in long_indices.tolist():
        blocks = split_into_blocks([first, second], index, min_block_words, between_matches=True)
        for first_block, second_block in zip(*blocks, strict=True):
            block_differences.append(count_errors(second_block) - count_errors(first_block))
    utterance_differences = np.delete(second.utterance_errors - first.utterance_errors, long_indices)
    differences = np.append(utterance_differences, np.array(block_differences, np.int64))
    return Comparison(
        difference=second.rate - first.rate,
        p_value=compute_permutation_p_value(differences),
        first_wins=int(np.count_nonzero(differences > 0)),
        second_wins=int(np.count_nonzero(differences < 0)),
        uses_blocks=len(block_differences) > len(long_indices),
    )


@dataclass(frozen=True)
class Ranking:
    scores: dict[str, Score]  # by system name, in ascending order of WER
    comparisons: dict[tuple[str, str], Comparison]  # of every pair of systems, the better one first

    def summary(self) -> str:
        """Describe whether the system with the lowest WER is significantly better than the others."""
        best, *others = self.scores
        top_comparison = self.comparisons[best, others[0]]
        if len(others) == 1:
            return top_comparison.summary(best, others[0])
        test = f"paired permutation tests, with Holm's correction for {len(self.comparisons)} comparisons"
        if all(comparison.is_underpowered for comparison in self.comparisons.values()):
            return (
                f"{best} has the lowest WER, but too few {top_comparison.unit_name} differ to rule out chance "
                f"({test}, need {compute_min_sample_size(len(self.comparisons))}). Score more speech."
            )
        caveat = _BLOCK_CAVEAT if any(comparison.uses_blocks for comparison in self.comparisons.values()) else ""
        if tied := ", ".join(name for name in others if not self.comparisons[best, name].significant):
            return f"{best} has the lowest WER, but chance could explain its lead over {tied} ({test}).{caveat}"
        return f"{best} is significantly better than every other system ({test}).{caveat}"

    def describe_style_effect(self) -> str | None:
        """Describe how stricter normalization would change the order or a test's result, or return None."""
        conditions = {"plain": "style differences count as errors", "exact": "every token must match as typed"}
        for attribute, condition in conditions.items():
            strict_scores = {name: getattr(score, attribute) for name, score in self.scores.items()}
            if all(strict_scores[name] is score for name, score in self.scores.items()):
                continue
            prefix = f"Style alone would change the verdict: if {condition},"
            order = sorted(strict_scores, key=lambda name: strict_scores[name].rate)
            if order != list(self.scores):
                return f"{prefix} the order is {', '.join(order)}."
            for (first, second), comparison in rank(strict_scores).comparisons.items():
                if comparison.significant != self.comparisons[first, second].significant:
                    result = "significant" if comparison.significant else "not significant"
                    return f"{prefix} {first}'s lead over {second} is {result}."
        return None


@check_argument_types
def rank(scores: Mapping[str, Score]) -> Ranking:
    """Sort two or more named `scores` stably by WER, and test every pair with Holm's correction."""
    sorted_scores = dict(sorted(scores.items(), key=lambda item: item[1].rate))
    name_pairs = list(combinations(sorted_scores, 2))
    comparisons = [compare(scores[first], scores[second]) for first, second in name_pairs]
    p_values = apply_holm_correction([comparison.p_value for comparison in comparisons])
    corrected = {
        names: replace(comparison, p_value=p_value, comparison_count=len(comparisons))
        for names, comparison, p_value in zip(name_pairs, comparisons, p_values, strict=True)
    }
    return Ranking(sorted_scores, corrected)
