"""The toy recognizer, whose plain search is the reference for the fast one."""

import math
import re
import runpy
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import ROOT, read_sample_rows
from rapidfuzz.distance import Levenshtein

from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import collect_phone_names
from asr.acoustic.scorer import PruningConfig
from asr.acoustic.tree import build_monophone_tree
from asr.decoder.beam_search import BeamSearch, DecodingWeights
from asr.decoder.graph import compile_vocabulary
from asr.features.frontend import FrontEnd
from asr.lexicon.dictionary import Pronunciation
from asr.lm.arpa import read_arpa

SCRIPT = ROOT / "scripts" / "toy_recognizer.py"
toy = SimpleNamespace(**runpy.run_path(str(SCRIPT)))


def write_random_bigram(words, rng, path):
    """Return a random back-off bigram, read back from the ARPA file `path` and as the toy's table of all pairs."""
    histories, next_words = ["<s>", *words], [*words, "</s>"]
    unigrams = {word: rng.uniform(-2, 0) for word in next_words}
    backoffs = {word: rng.uniform(-2, 0) for word in histories}
    listed = {(a, b): rng.uniform(-2, 0) for a in histories for b in next_words if rng.random() < 0.6}
    lines = ["\\data\\", f"ngram 1={len(words) + 2}", f"ngram 2={len(listed)}", "\\1-grams:"]
    lines += [f"{unigrams.get(word, -99)} {word} {backoffs.get(word, 0)}" for word in ["<s>", *next_words]]
    lines += ["\\2-grams:", *(f"{value} {a} {b}" for (a, b), value in listed.items()), "\\end\\"]
    path.write_text("\n".join(lines))
    table = {
        (a, b): math.log(10) * listed.get((a, b), backoffs[a] + unigrams[b]) for a in histories for b in next_words
    }
    return read_arpa(path), table


@pytest.mark.parametrize("seed", range(20))
def test_beam_search_matches_the_toy_search(seed, tmp_path):
    """Few phones make homophones, shared prefixes and words inside words common."""
    rng = np.random.default_rng(seed)
    lexicon = {}
    for word in "stuvwxyz":
        spellings = {tuple(map(str, rng.choice(list("abcd"), rng.integers(1, 5)))) for _ in range(2)}
        lexicon[word] = list(map(Pronunciation, sorted(spellings)))
    lm, bigram = write_random_bigram(list(lexicon), rng, tmp_path / "lm.arpa")
    phones = collect_phone_names(lexicon)
    tree = build_monophone_tree(len(phones))
    self_loops = rng.uniform(0.2, 0.8, tree.state_count)
    scores = rng.normal(0, 4, (80, tree.state_count)).astype(np.float32)
    scale, word_weight = rng.uniform(0.5, 1), rng.uniform(-1, 1)

    states = {toy.SILENCE: [(0, 1, 2)]}
    for word, variants in lexicon.items():
        states[word] = [tuple(3 * phones.index(p) + step for p in v.phones for step in range(3)) for v in variants]
    options = {"acoustic_scale": scale, "word_weight": word_weight, "beam": math.inf}
    words, score = toy.decode_utterance(scores, self_loops, states, bigram, **options)

    vocabulary = compile_vocabulary(lexicon, lm, phones)
    acoustic = AcousticModel(FrontEnd(16000), phones, tree, self_loops, gmms=None)
    search = BeamSearch(vocabulary.graph, acoustic, DecodingWeights(scale, word_weight, pause_weight=0.0))
    lattice = search.decode([scores], PruningConfig(math.inf, 10**9))
    assert len(words) > 1
    assert tuple(vocabulary.words[unit] for word in lattice.words for unit in word.units) == words
    assert lattice.score == pytest.approx(score, abs=1e-3)


def test_word_errors_equal_the_edit_distance():
    rng = np.random.default_rng(0)
    for _ in range(200):
        reference, hypothesis = (tuple(map(str, rng.choice(list("abc"), rng.integers(7)))) for _ in range(2))
        assert toy.count_word_errors(reference, hypothesis) == Levenshtein.distance(reference, hypothesis)


def test_script_trains_and_recognizes(tmp_path):
    process = subprocess.run([sys.executable, SCRIPT], cwd=tmp_path, capture_output=True, encoding="utf-8", check=False)
    assert process.returncode == 0, process.stderr
    rate, words = re.fullmatch(r"WER ([\d.]+)%: \d+ of (\d+) words", process.stdout.splitlines()[-1]).groups()
    assert int(words) == sum(len(text.split()) for _, _, text in read_sample_rows("test"))
    assert float(rate) < 10
