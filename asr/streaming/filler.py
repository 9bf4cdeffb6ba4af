"""The filler (garbage) model, which matches any speech: on each frame it scores a fixed amount below the best state.

As an extra word in a grammar, it lets the search skip other speech and still find candidate sentences. A state's
*deficit* is the best state's log likelihood minus its own: the negative of the goodness of pronunciation (GOP).
"""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from asr.acoustic.model import AcousticModel
from asr.acoustic.transcripts import UNKNOWN_PRONUNCIATION
from asr.decoder.confidence import WordHypothesis
from asr.decoder.graph import CompiledVocabulary, compile_vocabulary
from asr.decoder.lattice import Lattice
from asr.lexicon.dictionary import Lexicon
from asr.lm.grammar import Grammar

_FILLER_WORD = ""  # no word of a grammar is empty

# In nats on the language model's scale:
_FILLER_DEFICIT = 0.55  # per frame; correct words mostly have less than half of this
_LOW_ENERGY_FILLER_DEFICIT = 0.3  # per frame that is far quieter than the foreground speaker
_SENTENCE_ENTRY_COST = 2.0
_PROHIBITIVE_DEFICIT = 1000


class CandidateSpan(NamedTuple):
    """Consecutive words of the grammar, with no filler between them. Its times are in search frames."""

    words: Sequence[WordHypothesis]
    is_complete: bool  # whether the words form a sentence
    can_continue: bool  # whether the grammar allows another word
    is_last: bool  # whether no filler follows

    @property
    def start(self) -> int:
        return self.words[0].phone_boundaries[0]

    @property
    def stop(self) -> int:
        return self.words[-1].phone_boundaries[-1]

    @property
    def pause_lengths(self) -> list[int]:
        """The number of frames between each word and the next."""
        return [after.phone_boundaries[0] - before.phone_boundaries[-1] for before, after in pairwise(self.words)]

    def slice_words(self, start: int, stop: int | None = None) -> CandidateSpan:
        return self._replace(words=self.words[start:stop])


class FillerModel:
    """Edits score matrices, (frames, states). The filler uses the tied states of the unknown phone."""

    def __init__(self, acoustic: AcousticModel, acoustic_scale: float) -> None:
        self._silence_states = acoustic.silence_states
        self._filler_states = acoustic.unknown_states
        self._acoustic_scale = acoustic_scale

    def compute_silence_deficits(self, scores: np.ndarray) -> np.ndarray:
        """Return how far silence scores below the best state on each frame, on the language model's scale."""
        return self._acoustic_scale * (scores.max(axis=1) - scores[:, self._silence_states].max(axis=1))

    def add_filler_scores(self, scores: np.ndarray, is_low_energy: np.ndarray) -> None:
        """Set the filler's `scores` in place. Where `is_low_energy`, they are also a floor for the silence scores."""
        deficits = np.where(is_low_energy, _LOW_ENERGY_FILLER_DEFICIT, _FILLER_DEFICIT)
        filler_scores = scores.max(axis=1) - deficits / self._acoustic_scale
        silence_floors = np.where(is_low_energy, filler_scores, -np.inf)
        silence_scores = np.maximum(scores[:, self._silence_states], silence_floors[:, None])
        scores[:, self._filler_states] = filler_scores[:, None]
        scores[:, self._silence_states] = silence_scores

    def force_silence(self, scores: np.ndarray) -> None:
        """Overwrite `scores` so that only silence survives, at no cost."""
        scores[:] = -_PROHIBITIVE_DEFICIT / self._acoustic_scale
        scores[:, self._silence_states] = 0


def compile_filler_vocabulary(
    grammar: Grammar, lexicon: Lexicon, phones: Sequence[str], escape_cost: float
) -> CompiledVocabulary:
    """Compile a loop over `grammar`'s sentences and the filler. The words keep their ids, and the filler's is last.

    A sentence may be left unfinished at `escape_cost`. State 0 is the filler's, so `grammar`'s states move up one.
    """
    filler_id = len(grammar.words)
    arcs = [{word: target + 1 for word, target in state_arcs.items()} | {filler_id: 0} for state_arcs in grammar.arcs]
    exit_costs = [min(cost, escape_cost) for cost in grammar.final_costs]
    costs = [state_costs | {filler_id: cost} for state_costs, cost in zip(grammar.costs, exit_costs, strict=True)]
    entry_costs = {word: cost + _SENTENCE_ENTRY_COST for word, cost in grammar.costs[0].items()} | {filler_id: 0.0}
    loop = Grammar([*grammar.words, _FILLER_WORD], [arcs[0], *arcs], [entry_costs, *costs], [0.0, *exit_costs])
    pronunciations = {word: lexicon[word] for word in grammar.words} | {_FILLER_WORD: [UNKNOWN_PRONUNCIATION]}
    return compile_vocabulary(pronunciations, loop, phones)


def find_candidate_spans(lattice: Lattice, grammar: Grammar) -> list[CandidateSpan]:
    """Return the runs of `grammar`'s words on the best path of a search with the filler."""
    spans = []
    for is_in_grammar, run in groupby(lattice.words, lambda word: word.units[0] < len(grammar.words)):
        if is_in_grammar:
            words = list(run)
            match = grammar.match_prefix(word.units[0] for word in words)
            spans.append(CandidateSpan(words, match.is_complete, match.can_continue, words[-1] is lattice.words[-1]))
    return spans
