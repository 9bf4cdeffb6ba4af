"""Alternative paths in a lattice, and the second pass that rescores them."""

import pytest
from decoder.random_model import NO_PRUNING, RandomModel

from asr.decoder.beam_search import DecodingWeights
from asr.decoder.second_pass import SecondPassRescorer
from asr.pretrained.encoder import END_OF_SEGMENT


@pytest.mark.parametrize("seed", range(12))
def test_alternative_path_wins_once_boosted_by_its_loss(seed):
    model = RandomModel(seed)
    _, search = model.create_search(DecodingWeights(0.7, 0.4, -1.5))
    lattice = search.decode([model.draw_scores(21, 2)], NO_PRUNING)
    paths = lattice.find_alternative_paths(6)
    nbest_losses = lattice.find_nbest(10_000, tuple)
    assert paths
    assert [path.loss for path in paths] == sorted(path.loss for path in paths)
    for path in paths:
        units = [*lattice.units[: path.start], *path.units, *lattice.units[path.stop :]]
        assert units != lattice.units
        assert path.loss >= nbest_losses[tuple(units)] - 1e-3
        assert lattice.boost_arcs({path.arc: path.loss - 0.01}).units == lattice.units
        boosted = lattice.boost_arcs({path.arc: path.loss + 0.01})
        assert boosted.units == units
        assert boosted.score == pytest.approx(lattice.score + 0.01, abs=1e-3)


class UnigramScorer:
    """A `PrefixScorer` that ignores the prefix."""

    def __init__(self, **log_probs):
        self._log_probs = log_probs | {END_OF_SEGMENT: 0.0}

    def score_continuations(self, continuations):
        return [[self._log_probs[word] for word in words] for _, words in continuations]

    def compute_upper_bound(self, _, word):
        return self._log_probs[word]


@pytest.mark.parametrize(("hotwords", "expected"), [((), "cabb bac cabb"), (("cab",), "cab bac cab")])
def test_rescoring_chooses_among_homophones_but_keeps_hotwords(hotwords, expected):
    model = RandomModel(1)
    model.set_vocabulary({"cab": "cab", "cabb": "cab", "bac": "bac"})
    words, search = model.create_search(DecodingWeights(1.0, 0.0, 0.0))
    lattice = search.decode([model.build_oracle_scores(["cab", "bac", "cab"], frames_per_state=4)], NO_PRUNING)
    lattice = SecondPassRescorer(words, 1, hotwords).rescore(lattice, UnigramScorer(cab=-9, cabb=-3, bac=-1))
    assert [words[unit] for unit in lattice.units] == expected.split()
    assert [word.phone_boundaries[-1] for word in lattice.words] == [36, 72, 108]
    assert lattice.words[1].rescoring_log_prob == -1
