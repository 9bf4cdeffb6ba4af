"""The beam search and its lattices, against enumeration of every path."""

import math
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from conftest import ROOT, compute_log10_probability
from decoder.random_model import NO_PRUNING, RandomModel

from asr.acoustic.scorer import PruningConfig
from asr.decoder import arena, beam_search
from asr.decoder.beam_search import DecodingWeights
from asr.decoder.phone_lookahead import PhoneStates, compute_phone_lookahead
from asr.lm.grammar import read_grammar

ACOUSTIC_WEIGHTS = DecodingWeights(acoustic_scale=1.0, word_weight=0.0)


def enumerate_hypotheses(model, scores, weights, max_phones):
    """Yield the Viterbi score of each unit sequence, and its (word, end frame) pairs."""
    for units in model.enumerate_sequences(max_phones):
        history = ["<s>", *(word for word, _ in units if word), "</s>"]
        log10_prior = sum(compute_log10_probability(model.lm, history[n], history[:n]) for n in range(1, len(history)))
        prior = math.log(10) * log10_prior
        for word, variant in units:
            prior += math.log(variant.probability) + (weights.word_weight if word else weights.pause_weight)
        _, durations, acoustic_score = max(model.enumerate_paths(units, scores), key=lambda path: path[2])
        phone_counts = np.cumsum([len(variant.phones) for _, variant in units])
        end_frames = durations.cumsum()[model.tree.states_per_phone * phone_counts - 1]
        words = [(word, end) for (word, _), end in zip(units, end_frames, strict=True) if word]
        yield prior + weights.acoustic_scale * acoustic_score, words


def get_words(vocabulary, lattice):
    return [vocabulary[word.units[0]] for word in lattice.words]


def summarize_lattice(lattice):
    return lattice.words, lattice.score, lattice.is_complete, lattice.find_nbest(5, str)


@pytest.mark.parametrize(
    ("seed", "states_per_phone"),
    [*((seed, 3) for seed in range(24)), *((seed, count) for seed in range(3) for count in (1, 2, 5))],
)
def test_beam_search_matches_exhaustive_search(seed, states_per_phone):
    model = RandomModel(seed, states_per_phone)
    weights = DecodingWeights(acoustic_scale=0.7, word_weight=0.4, pause_weight=-1.5)
    max_phones = 4 if states_per_phone < 5 else 3
    scores = model.draw_scores(max_phones * states_per_phone, deviation=3)
    hypotheses = list(enumerate_hypotheses(model, scores, weights, max_phones))
    best_score = max(score for score, _ in hypotheses)

    vocabulary, search = model.create_search(weights)
    lattice = search.decode(np.split(scores, [len(scores) // 2 - 1]), NO_PRUNING)
    assert lattice.score == pytest.approx(best_score, abs=1e-3)
    decoded = [(vocabulary[word.units[0]], word.phone_boundaries[-1]) for word in lattice.words]
    assert decoded in [words for score, words in hypotheses if score > best_score - 1e-3]
    nbest = lattice.find_nbest(4, lambda units: "".join(vocabulary[unit] for unit in units))
    assert len(nbest) == 4
    for text, loss in nbest.items():  # each has the score of a real path
        text_scores = [score for score, words in hypotheses if [word for word, _ in words] == list(text)]
        assert best_score - loss <= max(text_scores) + 1e-3


def test_audio_truncated_inside_a_word_gives_the_preceding_words():
    model = RandomModel(1)
    model.set_vocabulary({"cab": "cab", "abacab": "abacab"})
    vocabulary, search = model.create_search(ACOUSTIC_WEIGHTS)
    scores = model.build_oracle_scores(["cab", "cab", "abacab"])
    pruning = PruningConfig(10, 100)
    assert get_words(vocabulary, search.decode([scores], pruning)) == ["cab", "cab", "abacab"]
    assert get_words(vocabulary, search.decode([scores[:-15]], pruning)) == ["cab", "cab"]
    assert search.decode([scores[:1]], pruning).words == []


def test_homophones_split_the_posterior():
    model = RandomModel(1)
    model.set_vocabulary({"cab": "cab", "cabb": "cab", "bac": "bac"})
    _, search = model.create_search(ACOUSTIC_WEIGHTS)
    words = search.decode([model.build_oracle_scores(["bac", "cab"])], NO_PRUNING).words
    assert [word.posterior for word in words] == pytest.approx([1, 0.5], abs=0.01)


def test_results_do_not_depend_on_arena_capacity_or_on_earlier_utterances(monkeypatch):
    model = RandomModel(2)
    weights = DecodingWeights(acoustic_scale=1.0)
    pruning = PruningConfig(12, 80)
    utterances = [model.draw_scores(200, deviation=2) for _ in range(4)]
    expected = [model.create_search(weights)[1].decode([scores], pruning).words for scores in utterances]
    assert all(len(words) > 5 for words in expected)
    monkeypatch.setattr(arena, "_INITIAL_CAPACITY", 1)
    for max_cached_size in (0, 10**6):
        monkeypatch.setattr(beam_search, "_MAX_CACHED_SIZE", max_cached_size)
        _, search = model.create_search(weights)
        assert [search.decode([scores], pruning).words for scores in utterances] == expected


@pytest.mark.parametrize("seed", range(4))
def test_partial_lattices_do_not_change_later_results(seed, monkeypatch):
    model = RandomModel(seed)
    weights = DecodingWeights(acoustic_scale=1.0)
    pruning = PruningConfig(12, 80)
    scores = model.draw_scores(150, deviation=2)
    _, reference = model.create_search(weights)
    expected = summarize_lattice(reference.decode([scores], pruning))
    reference.start_utterance(pruning)
    reference.advance_frames(scores)
    reference_arc_count = reference._table.used["arcs"].item()

    monkeypatch.setattr(arena, "_INITIAL_CAPACITY", 1)
    _, search = model.create_search(weights)
    search.start_utterance(pruning)
    assert search.get_partial_lattice().words == []
    for t in range(len(scores)):
        search.advance_frames(scores[t:], frame_count=1)
        partial_lattice = search.get_partial_lattice()
    assert summarize_lattice(partial_lattice) == summarize_lattice(reference.get_partial_lattice())
    assert summarize_lattice(search.finish_utterance()) == expected
    assert search._table.used["arcs"].item() < reference_arc_count / 2  # dead ends were removed


def test_partial_lattices_and_active_tokens_follow_the_scores():
    model = RandomModel(1)
    model.set_vocabulary({"cab": "cab", "abacab": "abacab"})
    vocabulary, search = model.create_search(ACOUSTIC_WEIGHTS)
    search.start_utterance(PruningConfig(60, 100))
    partial_results = []
    for frame_scores in model.build_oracle_scores(["cab", "abacab"]):
        search.advance_frames(frame_scores[None])
        states, deficits = search.get_active_tokens()
        assert states[deficits.argmin()] == frame_scores.argmax()
        assert deficits.min() == 0
        partial_results.append(get_words(vocabulary, search.get_partial_lattice()))
    assert deficits.max() > 40
    # A word appears when its last phone begins.
    assert partial_results == [[]] * 12 + [["cab"]] * 36 + [["cab", "abacab"]] * 6


@pytest.mark.parametrize("seed", range(4))
def test_phone_lookahead_sums_the_deficits_of_each_phones_best_state(seed):
    model = RandomModel(seed)
    scores = model.draw_scores(9, deviation=3)
    mask = model.acoustic.phone_state_mask
    lookaheads, max_scores = compute_phone_lookahead(scores, PhoneStates.from_mask(mask), np.float32(0.5), 3)
    phone_scores = np.where(mask, scores[:, None], -np.inf).max(axis=2)
    relative_scores = phone_scores - phone_scores.max(axis=1, keepdims=True)
    expected = [relative_scores[t : t + 3].sum(axis=0).clip(-8) for t in range(9)]
    np.testing.assert_allclose(lookaheads, expected, atol=1e-4)
    np.testing.assert_allclose(max_scores, phone_scores.max(axis=1) / 2)


def test_scores_with_the_wrong_state_count_are_rejected():
    model = RandomModel(1)
    _, search = model.create_search(DecodingWeights())
    with pytest.raises(ValueError, match="must have the shape"):
        search.decode([np.zeros((5, model.tree.state_count - 1))], NO_PRUNING)


def decode_sample_lattices(grammar_path):
    """Run searches that together back off, grow their arenas, narrow the beam and meet words outside a grammar."""
    lattices = []
    for seed, pruning in [(2, PruningConfig(12, 20)), (3, NO_PRUNING), (5, PruningConfig(12, 20))]:
        model = RandomModel(seed)
        if seed == 5:
            model.lm = read_grammar(grammar_path)
        scores = model.draw_scores(30, deviation=2)
        _, search = model.create_search(DecodingWeights(acoustic_scale=1.0))
        search.start_utterance(pruning)
        search.advance_frames(scores[:20])
        lattices.append(search.get_partial_lattice())
        search.advance_frames(scores[20:])
        lattices.append(search.finish_utterance())
    return lattices


def test_search_without_jit_matches_compiled_search(tmp_path):
    grammar_path = tmp_path / "g.jsgf"
    grammar_path.write_text("#JSGF V1.0;\ngrammar g;\npublic <s> = w (x | y)* [z];\n")
    code = (
        "import pickle, sys, types, decoder.test_beam_search as tests; tests.arena._INITIAL_CAPACITY = 1;"
        "assert isinstance(tests.beam_search.process_frames, types.FunctionType);"
        "pickle.dump(tests.decode_sample_lattices(sys.argv[1]), sys.stdout.buffer)"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", code, grammar_path]
    process = subprocess.run(command, cwd=ROOT / "tests", env=environment, capture_output=True, check=False)
    assert process.stderr.decode() == ""
    for interpreted, compiled in zip(pickle.loads(process.stdout), decode_sample_lattices(grammar_path), strict=True):
        assert compiled.words
        assert [word[:3] for word in interpreted.words] == [word[:3] for word in compiled.words]
        np.testing.assert_allclose(
            [word[3:] for word in interpreted.words], [word[3:] for word in compiled.words], atol=1e-4
        )
        assert interpreted.score == pytest.approx(compiled.score, abs=1e-3)
