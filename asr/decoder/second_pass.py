"""Second-pass lattice rescoring with a pretrained model's attention decoder.

The decoder knows far more English than an n-gram model, and it is conditioned on the audio. It compares the best path
with the alternatives in the lattice, so it can choose only among the words that the first pass proposed.
"""

import math
from collections.abc import Container, Sequence
from typing import NamedTuple

from asr.decoder.lattice import AlternativePath, Lattice
from asr.pretrained.encoder import END_OF_SEGMENT, PrefixScorer, Words

MAX_ALTERNATIVE_LOSS = 11.0  # a wider limit gains nothing
MAX_ALTERNATIVES_PER_SECOND = 5
LOOKAHEAD_WORDS = 1  # words of the best path after an alternative that are scored with it
MAX_ROUNDS = 2
# The decoder can be confidently wrong, so the part of a log probability below the knee is scaled down.
KNEE_LOG_PROB = -4.0
SLOPE_BELOW_KNEE = 0.3
MIN_HOTWORD_LOG_PROB = -2.0  # the user expects a hotword, which the decoder may never have seen


class SecondPassRescorer(NamedTuple):
    vocabulary: Sequence[str]
    weight: float  # of the decoder's log probabilities
    hotwords: Container[str]

    def rescore(self, lattice: Lattice, scorer: PrefixScorer) -> Lattice:
        """Return `lattice` with its best path revised, and with `rescoring_log_prob` set for each word on that path."""
        words, log_probs = self._score_best_path(lattice, scorer)
        for _ in range(MAX_ROUNDS):
            arc_boosts = self._find_arc_boosts(lattice, scorer, words, log_probs)
            if not arc_boosts:
                break
            lattice = lattice.boost_arcs(arc_boosts)
            words, log_probs = self._score_best_path(lattice, scorer)
        lattice.words = [
            word._replace(rescoring_log_prob=log_prob) for word, log_prob in zip(lattice.words, log_probs, strict=False)
        ]
        return lattice

    def _score_best_path(self, lattice: Lattice, scorer: PrefixScorer) -> tuple[Words, list[float]]:
        words = (*(self.vocabulary[unit] for unit in lattice.units), END_OF_SEGMENT)
        (log_probs,) = scorer.score_continuations([((), words)])
        return words, self._compress_log_probs(words, log_probs)

    def _find_arc_boosts(
        self, lattice: Lattice, scorer: PrefixScorer, best_words: Words, best_log_probs: list[float]
    ) -> dict[int, float]:
        """Return the gain, by arc, of each alternative that beats the best path and does not touch a better one."""
        continuations = {}
        gain_bounds = {}
        for path in lattice.find_alternative_paths(MAX_ALTERNATIVE_LOSS):
            prefix = best_words[: path.start]
            lookahead = best_words[path.stop : path.stop + LOOKAHEAD_WORDS]
            words = (*(self.vocabulary[unit] for unit in path.units), *lookahead)
            continuations[path] = prefix, words
            # No log probability is positive, so the first token alone rules out most alternatives.
            upper_bound = scorer.compute_upper_bound(prefix, words[0])
            gain_bounds[path] = self._compute_gain(path, words, [upper_bound], best_log_probs)

        max_candidates = math.ceil(MAX_ALTERNATIVES_PER_SECOND * lattice.frame_count / lattice.frame_rate)
        candidates = _rank_by_net_gain(gain_bounds)[:max_candidates]
        candidate_log_probs = scorer.score_continuations(continuations[path] for path in candidates)
        gains = {}
        for path, log_probs in zip(candidates, candidate_log_probs, strict=True):
            _, words = continuations[path]
            gains[path] = self._compute_gain(path, words, log_probs, best_log_probs)

        accepted: list[AlternativePath] = []
        for path in _rank_by_net_gain(gains):
            if all(path.start > other.stop or other.start > path.stop for other in accepted):
                accepted.append(path)
        return {path.arc: gains[path] for path in accepted}

    def _compute_gain(
        self, path: AlternativePath, words: Words, log_probs: Sequence[float], best_log_probs: list[float]
    ) -> float:
        """Return the weighted difference between the score of `words` and that of the words that `path` replaces."""
        replaced_log_probs = best_log_probs[path.start : path.stop + LOOKAHEAD_WORDS]
        return self.weight * (sum(self._compress_log_probs(words, log_probs)) - sum(replaced_log_probs))

    def _compress_log_probs(self, words: Words, log_probs: Sequence[float]) -> list[float]:
        compressed = []
        for word, log_prob in zip(words, log_probs, strict=False):
            floor = MIN_HOTWORD_LOG_PROB if word in self.hotwords else -math.inf
            compressed.append(max(log_prob, KNEE_LOG_PROB + SLOPE_BELOW_KNEE * (log_prob - KNEE_LOG_PROB), floor))
        return compressed


def _rank_by_net_gain(gains: dict[AlternativePath, float]) -> list[AlternativePath]:
    """Return the paths whose gain exceeds their first-pass loss, best first."""
    return sorted((path for path in gains if gains[path] > path.loss), key=lambda path: path.loss - gains[path])
