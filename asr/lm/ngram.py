"""Back-off n-gram language models, and their conversion to the weighted automaton (G) that the decoder reads."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from asr.errors import InputError
from asr.lm.trie import ROOT, Trie
from asr.text.tokenizer import SENTENCE_END, SENTENCE_START, normalize_word

MAX_ORDER = 10
LOG10_ZERO = -99.0  # the ARPA convention for zero probability
BOS_ID, EOS_ID = 0, 1  # the word ids of <s> and </s> in every model
FIRST_WORD_ID = EOS_ID + 1  # the id of the first word after <s> and </s>
BOS_NODE = 1 + BOS_ID  # the trie node of the unigram <s>
OOV_ID = -1
SPELLED_TOKEN = "<spelled>"  # this unigram stands for every OOV word: see lexicon/open_vocabulary.py


class Perplexity(NamedTuple):
    perplexity: float
    word_count: int  # including OOV words
    oov_count: int


class Automaton(NamedTuple):
    """A language model as a weighted acceptor with back-off (failure) arcs. Weights are natural log probabilities.

    The arcs of state s are `arc_offsets[s]:arc_offsets[s + 1]`, sorted by word id. A word that has no arc there follows
    the back-off arc to a lower-numbered state and is looked up again. In an n-gram model, state 0 is the empty history
    and has an arc for every word.
    """

    start_state: int
    arc_offsets: np.ndarray  # (states + 1,) int32
    word_ids: np.ndarray  # (arcs,) int32: indices into the model's `words`
    weights: np.ndarray  # (arcs,) float32
    targets: np.ndarray  # (arcs,) int32
    backoff_targets: np.ndarray  # (states,) int32; -1 for a state with no back-off arc
    backoff_weights: np.ndarray  # (states,) float32
    final_weights: np.ndarray  # (states,) float32: log P(</s> | state)


@dataclass(frozen=True, eq=False)
class NgramModel:
    """P(w | h) is listed if the trie has the n-gram h w. If not, it is backoff(h) · P(w | h without its first word)."""

    words: list[str]  # <s>, </s>, then the vocabulary
    trie: Trie
    log10_probabilities: np.ndarray  # (trie nodes,)
    log10_backoffs: np.ndarray  # (trie nodes,)

    @property
    def order(self) -> int:
        return len(self.trie.counts)

    @property
    def counts(self) -> tuple[int, ...]:
        """The number of listed n-grams of each order."""
        return self.trie.counts

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: word_id for word_id, word in enumerate(self.words)}

    @cached_property
    def predicts_end(self) -> bool:
        """False if </s> has zero probability. A sentence may then end anywhere, at no cost."""
        return bool((self.log10_probabilities[1:][self.trie.last_words[1:] == EOS_ID] > LOG10_ZERO / 2).any())

    def compute_perplexity(self, sentences: Iterable[Sequence[str]]) -> Perplexity:
        """Return the perplexity of `sentences`, with their ends. An OOV word is not scored, and resets the history."""
        word_ids: list[int] = []
        for sentence in sentences:
            word_ids += [BOS_ID, *(self.word_ids.get(word, OOV_ID) for word in sentence), EOS_ID]
        text = np.array(word_ids, np.int64)
        is_scored = text >= EOS_ID if self.predicts_end else text > EOS_ID
        if not is_scored.any():
            raise InputError("the text has no words to measure perplexity on")
        perplexity = 10 ** -self.score_text(text)[is_scored].mean()
        oov_count = int((text == OOV_ID).sum())
        return Perplexity(float(perplexity), int((text > EOS_ID).sum()) + oov_count, oov_count)

    def score_words(self, histories: np.ndarray, word_ids: np.ndarray) -> np.ndarray:
        """Return log10 P(w | h) for each trie node h in `histories` and w in `word_ids`."""
        return self.score_ngrams(histories, self.trie.extend_histories(histories, word_ids))

    def score_backoff(self, nodes: slice | np.ndarray) -> np.ndarray:
        """Return the log10 probability that each of `nodes`, of order 2 or more, would have if it were not listed."""
        return self.score_ngrams(self.trie.parents[nodes], self.trie.suffixes[nodes])

    def score_ngrams(self, histories: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Return the log10 probabilities of `nodes`, plus the back-off weights from `histories` to their parents."""
        scores = self.log10_probabilities[nodes]
        parents = self.trie.parents[nodes]
        while (backs_off := histories != parents).any():
            scores += self.log10_backoffs[histories] * backs_off
            histories = np.where(backs_off, self.trie.suffixes[histories], histories)
        return scores

    def score_text(self, text: np.ndarray) -> np.ndarray:
        """Return the log10 probability of each word id in `text`, given those before it."""
        word_ids = text.clip(0)
        histories = np.full(len(text), ROOT)
        for _ in range(self.order - 1):  # each pass makes the histories one word longer
            nodes = self.trie.extend_histories(histories, word_ids)
            nodes[text == BOS_ID] = BOS_NODE
            nodes[text == OOV_ID] = ROOT
            histories[1:] = nodes[:-1]
        return self.score_words(histories, word_ids)

    def to_automaton(self) -> Automaton:
        """Return an equivalent automaton, which has a state only for each history that has successors."""
        trie = self.trie
        is_state, is_arc = self._select_states_and_arcs()
        states = np.flatnonzero(is_state)
        arcs = np.flatnonzero(is_arc)
        # Any other history always backs off, so an arc into it goes to its suffix and takes the back-off weight.
        state_ids = np.cumsum(is_state, dtype=np.int32) - 1
        skipped_backoffs = np.zeros(len(trie))
        for level in trie.levels:
            skipped = level.start + np.flatnonzero(~is_state[level])
            state_ids[skipped] = state_ids[trie.suffixes[skipped]]
            skipped_backoffs[skipped] = self.log10_backoffs[skipped] + skipped_backoffs[trie.suffixes[skipped]]
        suffixes = trie.suffixes[states]
        finals = self.score_words(states, np.full(len(states), EOS_ID)) if self.predicts_end else np.zeros(len(states))
        return Automaton(
            start_state=int(state_ids[BOS_NODE]),
            arc_offsets=np.searchsorted(trie.parents[arcs], np.append(states, len(trie))).astype(np.int32),
            word_ids=trie.last_words[arcs],
            weights=_convert_to_natural_log(self.log10_probabilities[arcs] + skipped_backoffs[arcs]),
            targets=state_ids[arcs],
            backoff_targets=np.where(states == ROOT, -1, state_ids[suffixes]).astype(np.int32),
            backoff_weights=_convert_to_natural_log(self.log10_backoffs[states] + skipped_backoffs[suffixes]),
            final_weights=_convert_to_natural_log(finals),
        )

    def _select_states_and_arcs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return two boolean masks over the trie nodes: those that become states, and those that become arcs."""
        trie = self.trie
        is_reachable = trie.last_words > EOS_ID
        is_reachable[[ROOT, BOS_NODE]] = True
        for level in trie.levels:
            is_reachable[level] &= is_reachable[trie.parents[level]]
        is_arc = is_reachable.copy()
        is_arc[[ROOT, BOS_NODE]] = False
        is_state = np.zeros(len(trie), bool)
        is_state[trie.parents[trie.last_words != BOS_ID]] = True
        # A back-off weight cannot move to an incoming arc at <s>, which has none, or if sentences end at no cost.
        unmovable = [BOS_NODE] if self.predicts_end else slice(None)
        is_state[unmovable] |= self.log10_backoffs[unmovable] != 0
        return is_state & is_reachable, is_arc


def build_uniform_model(words: Iterable[str]) -> NgramModel:
    """Return a unigram model in which each of `words` and the sentence end are equally probable."""
    vocabulary = list(dict.fromkeys([SENTENCE_START, SENTENCE_END, *map(normalize_word, words)]))
    log10_probabilities = np.full(1 + len(vocabulary), -math.log10(len(vocabulary) - 1))
    log10_probabilities[[ROOT, BOS_NODE]] = 0, LOG10_ZERO
    trie = Trie.from_levels([np.arange(len(vocabulary))])
    return NgramModel(vocabulary, trie, log10_probabilities, np.zeros(len(trie)))


def _convert_to_natural_log(log10_values: np.ndarray) -> np.ndarray:
    return (log10_values * math.log(10)).astype(np.float32)
