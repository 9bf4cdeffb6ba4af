"""Small random models, whose paths can all be enumerated."""

import itertools
import math

import numpy as np

from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import collect_phone_names
from asr.acoustic.scorer import PruningConfig
from asr.acoustic.tree import DecisionTree
from asr.decoder.beam_search import BeamSearch
from asr.decoder.graph import compile_vocabulary
from asr.features.frontend import FrontEnd
from asr.lexicon.dictionary import Pronunciation
from asr.lm.kneser_ney import estimate_kneser_ney
from asr.lm.ngram import build_uniform_model
from asr.lm.pruning import prune_model

NO_PRUNING = PruningConfig(math.inf, 10**9)
PAUSE = ("", Pronunciation(("<silence>",)))


class RandomModel:
    """A random lexicon, language model and tree. With only three phones, homophones and shared prefixes are common.

    A *unit* is a (word, pronunciation) pair, or `PAUSE`.
    """

    def __init__(self, seed, states_per_phone=3):
        self.random = random = np.random.default_rng(seed)
        self.lexicon = {}
        for word in "wxyz":
            variants = sorted({tuple(map(str, random.choice(list("abc"), random.integers(1, 4)))) for _ in range(2)})
            self.lexicon[word] = list(map(Pronunciation, variants, [1.0, random.uniform(0.1, 1)], strict=False))
        self.phones = collect_phone_names(self.lexicon)
        sentences = [list(map(str, random.choice(list("wxyz"), random.integers(1, 4)))) for _ in range(10)]
        self.lm = estimate_kneser_ney(sentences, 1 + seed % 4, self.lexicon)
        if seed % 3 == 0:
            self.lm = prune_model(self.lm, 16)
        self.tree = build_random_tree(random, len(self.phones), states_per_phone)
        self.self_loops = random.uniform(0.2, 0.8, self.tree.state_count)
        self.acoustic = AcousticModel(FrontEnd(16000), self.phones, self.tree, self.self_loops, gmms=None)

    def set_vocabulary(self, phones_by_word):
        """Replace the lexicon with one pronunciation for each word, and the language model with a uniform one."""
        self.lexicon = {word: [Pronunciation(tuple(phones))] for word, phones in phones_by_word.items()}
        self.lm = build_uniform_model(self.lexicon)

    def create_search(self, weights):
        """Return the vocabulary's words and a search over them."""
        vocabulary = compile_vocabulary(self.lexicon, self.lm, self.phones)
        return vocabulary.words, BeamSearch(vocabulary.graph, self.acoustic, weights)

    def draw_scores(self, frame_count, deviation):
        return self.random.normal(0, deviation, (frame_count, self.tree.state_count)).astype(np.float32)

    def build_oracle_scores(self, words, frames_per_state=2):
        """Return scores of 0 along the states of `words`, in their first pronunciations, and of -50 elsewhere."""
        path = self.look_up_states([(word, self.lexicon[word][0]) for word in words]).repeat(frames_per_state)
        return np.where(np.arange(self.tree.state_count) == path[:, None], 0, -50).astype(np.float32)

    def look_up_states(self, units):
        """Return the tied states of a sequence of `units`, without the code under test."""
        phones = [0]
        word_positions = []
        for word, (names, _) in units:
            phones += map(self.phones.index, names)
            word_positions += [bool(word) * ((n == 0) + 2 * (n == len(names) - 1)) for n in range(len(names))]
        phones.append(0)
        states = []
        for index, word_position in enumerate(word_positions):
            left, center, right = phones[index : index + 3]
            values = left, word_position, right, center
            for link in self.tree.roots[center]:
                while link >= 0:
                    key, question, no_child, yes_child = self.tree.internal_nodes[link]
                    link = yes_child if self.tree.questions[question, values[key]] else no_child
                states.append(~link)
        return np.array(states)

    def enumerate_paths(self, units, scores):
        """Yield each alignment of `units` to `scores`: (each frame's state, each state's duration, log probability)."""
        states = self.look_up_states(units)
        self_loops = self.self_loops[states]
        frame_count = len(scores)
        for boundaries in itertools.combinations(range(1, frame_count), len(states) - 1):
            durations = np.diff([0, *boundaries, frame_count])
            path = states.repeat(durations)
            transition_score = (durations - 1) @ np.log(self_loops) + np.log(1 - self_loops).sum()
            yield path, durations, transition_score + scores[np.arange(frame_count), path].sum()

    def enumerate_sequences(self, max_phones):
        """Yield each sequence of units that has at most `max_phones` phones."""
        units = [PAUSE, *((word, variant) for word, variants in self.lexicon.items() for variant in variants)]
        for word, variant in units:
            if len(variant.phones) <= max_phones:
                yield [(word, variant)]
                for suffix in self.enumerate_sequences(max_phones - len(variant.phones)):
                    yield [(word, variant), *suffix]


def build_random_tree(random, phone_count, states_per_phone):
    """Split 25 random leaves of the speech phones with random questions."""
    roots = ~np.arange(states_per_phone * phone_count, dtype=np.int32)
    internal_nodes = np.zeros((25, 4), np.int32)
    leaves = [(roots, index) for index in range(2 * states_per_phone, len(roots))]
    for node_index, node in enumerate(internal_nodes):
        links, index = leaves.pop(random.integers(len(leaves)))
        node[:] = random.integers(4), node_index, links[index], ~(len(roots) + node_index)
        links[index] = node_index
        leaves += [(node, 2), (node, 3)]
    questions = random.random((len(internal_nodes), 5)) < 0.5
    return DecisionTree(roots.reshape(-1, states_per_phone), internal_nodes, questions)
