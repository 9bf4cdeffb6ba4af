"""Beam search, lattices and weight tuning with an open vocabulary, on synthetic acoustic scores."""

import itertools
import math

import numpy as np
import pytest
from conftest import compute_log10_probability

from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import collect_phone_names
from asr.acoustic.scorer import PruningConfig
from asr.acoustic.tree import build_monophone_tree
from asr.decoder.beam_search import BeamSearch, DecodingWeights
from asr.decoder.graph import compile_vocabulary
from asr.decoder.lattice_rescoring import rescore_with_weights
from asr.features.frontend import FrontEnd
from asr.lexicon.graphemes import GraphemeConverter
from asr.lexicon.open_vocabulary import GRAPHEME_NGRAM_ORDER
from asr.lm.kneser_ney import estimate_kneser_ney
from asr.lm.ngram import SPELLED_TOKEN
from asr.training.tuning import tune_weights

NO_PRUNING = PruningConfig(math.inf, 10**9)
SENTENCES = [text.split() for text in ("ab b", "ab aab", "b ba ab", "a b")]
WORDS = sorted({word for words in SENTENCES for word in words})
LEXICON = GraphemeConverter().build_lexicon(WORDS)
PHONES = collect_phone_names(LEXICON)


def build_search(weights, order=2):
    """Return (language model, compiled vocabulary, search) for 4 monophones with 3 states each."""
    lm = estimate_kneser_ney(SENTENCES, order, [SPELLED_TOKEN])
    vocabulary = compile_vocabulary(LEXICON, lm, PHONES, GraphemeConverter())
    acoustic = AcousticModel(FrontEnd(16000), PHONES, build_monophone_tree(4), np.full(12, 0.5), gmms=None)
    return lm, vocabulary, BeamSearch(vocabulary.graph, acoustic, weights)


def list_states(letters):
    """Return the HMM states of `letters`, in which a space is silence."""
    return np.array([3 * " ?ab".index(letter) + state for letter in letters for state in range(3)])


def make_scores(letters):
    """Return (frames, 12) scores with one frame for each state of `letters`, in which that state is 50 ahead."""
    return (50 * (np.eye(12)[list_states(letters)] - 1)).astype(np.float32)


def score_sentence(lm, tokens):
    text = ["<s>", *tokens, "</s>"]
    return math.log(10) * sum(compute_log10_probability(lm, text[index], text[:index]) for index in range(1, len(text)))


def score_best_derivation(words, lm, grapheme_lm, weights):
    """Return the best language score of `words`, over all choices of which in-vocabulary words are spelled."""
    totals = []
    for tokens in itertools.product(*([SPELLED_TOKEN, word] if word in WORDS else [SPELLED_TOKEN] for word in words)):
        total = score_sentence(lm, tokens) + weights.word_weight * len(words)
        for word, token in zip(words, tokens, strict=True):
            if token == SPELLED_TOKEN:
                total += weights.spelled_weight + weights.letter_weight * len(word) + score_sentence(grapheme_lm, word)
        totals.append(total)
    return max(totals)


def score_best_alignment(letters, scores):
    """Return the best acoustic and transition score of `letters`, over all alignments to the frames of `scores`."""
    states = list_states(letters)
    frame_count = len(scores)
    segmentations = itertools.combinations(range(1, frame_count), len(states) - 1)
    paths = (states.repeat(np.diff([0, *boundaries, frame_count])) for boundaries in segmentations)
    return max(scores[np.arange(frame_count), path].sum() for path in paths) + frame_count * math.log(0.5)


@pytest.mark.parametrize("seed", range(8))
def test_open_vocabulary_search_matches_exhaustive_search(seed):
    weights = DecodingWeights(0.5, 0.7, -1.0, 1.5, 0.3)
    lm, vocabulary, search = build_search(weights, 1 + seed % 3)
    grapheme_lm = estimate_kneser_ney(map(list, WORDS), GRAPHEME_NGRAM_ORDER)
    scores = np.random.default_rng(seed).normal(0, 3, (12, 12)).astype(np.float32)
    scores[:, :3] -= 100  # excludes silence, so at most four letters fill the frames

    spellings = ["".join(letters) for length in range(1, 5) for letters in itertools.product("ab", repeat=length)]
    acoustic_scores = {letters: weights.acoustic_scale * score_best_alignment(letters, scores) for letters in spellings}
    texts = {" ".join("".join(characters).split()) for characters in itertools.product("ab ", repeat=7)}
    totals = {
        text: score_best_derivation(text.split(), lm, grapheme_lm, weights) + acoustic_scores[text.replace(" ", "")]
        for text in texts
        if text.replace(" ", "") in acoustic_scores
    }
    lattice = search.decode([scores], NO_PRUNING)
    assert lattice.score == pytest.approx(max(totals.values()), abs=1e-3)
    assert totals[vocabulary.format_units(lattice.units)] == pytest.approx(lattice.score, abs=1e-3)


def test_silence_ends_a_spelled_word_and_alternatives_are_distinct():
    _, vocabulary, search = build_search(DecodingWeights(1.0, -20))
    lattice = search.decode([make_scores(" bbab abba ")], NO_PRUNING)
    assert vocabulary.format_units(lattice.units) == "bbab abba"
    assert [(word.phone_boundaries[0], word.phone_boundaries[-1]) for word in lattice.words] == [(3, 15), (18, 30)]
    assert len(lattice.find_nbest(5, vocabulary.format_units)) == 5


def test_word_posterior_sums_over_spelled_and_in_vocabulary_paths():
    _, _, search = build_search(DecodingWeights(1.0, -20, 0, 2))
    (unambiguous,) = search.decode([make_scores("ab")], NO_PRUNING).words
    (ambiguous,) = search.decode([np.maximum(make_scores("ab"), make_scores("bb"))], NO_PRUNING).words
    assert unambiguous.posterior == pytest.approx(1, abs=0.01)
    assert 0.5 < ambiguous.posterior < 0.95


def test_lattice_rescoring_mostly_matches_a_new_search():
    """A lattice keeps only the best start frame of each phone, so it may lack the best path under other weights."""
    utterances = np.random.default_rng(0).normal(0, 3, (30, 30, 12)).astype(np.float32)
    initial = DecodingWeights(0.3)
    candidates = [
        initial,
        DecodingWeights(0.4, 1.0),
        DecodingWeights(0.25, -1.5, 0, 2),
        DecodingWeights(0.3, 0, 0, -1, 0.6),
    ]
    _, vocabulary, initial_search = build_search(initial)
    searches = [build_search(weights)[2] for weights in candidates]
    expected = np.array(
        [
            [vocabulary.format_units(search.decode([scores], NO_PRUNING).units) for search in searches]
            for scores in utterances
        ]
    )
    lattices = (initial_search.decode([scores], NO_PRUNING) for scores in utterances)
    matches = expected == [rescore_with_weights(lattice, vocabulary, initial, candidates) for lattice in lattices]
    assert matches[:, 0].all()
    assert matches.mean() > 0.9
    assert (expected[:, 1:] == expected[:, :1]).mean() < 0.6  # the other weights do change the hypotheses


def test_tuned_weights_move_further_with_more_utterances():
    initial = DecodingWeights(1.0, 1.0)
    _, vocabulary, search = build_search(initial)
    lattice = search.decode([make_scores("abba")], NO_PRUNING)
    assert vocabulary.format_units(lattice.units) == "a b ba"
    tuned_on_40, hypotheses = tune_weights(initial, vocabulary, [lattice] * 40, ["ab ba"] * 40)
    tuned_on_1, _ = tune_weights(initial, vocabulary, [lattice], ["ab ba"])
    assert rescore_with_weights(lattice, vocabulary, initial, [tuned_on_40]) == ["ab ba"] == hypotheses[:1]
    assert tuned_on_40.word_weight < 0.6
    assert abs(tuned_on_1.word_weight - 1) < abs(tuned_on_40.word_weight - 1) / 3
