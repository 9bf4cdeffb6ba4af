"""With NUMBA_DISABLE_JIT=1, `asr.hmm` gives the same results. Run as a script, this file saves them to a path."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from asr.hmm import HMM, HSMM, Categorical, Gaussian, GaussianMixture

LEFT_TO_RIGHT = [[0.5, 0.5], [0, 1]]


def compute_results():
    distant_gaussians = Gaussian([0, 30], [1, 1])
    mixture = GaussianMixture([[1, 0], [0.4, 0.6]], np.arange(8).reshape(2, 2, 2), np.tile(np.eye(2), (2, 2, 1, 1)))
    distributions = np.random.default_rng(0).dirichlet(np.ones(24), 25)
    cases = [
        (HMM([1, 0], LEFT_TO_RIGHT, Categorical([[0.5, 0.5, 0], [0, 1, 0]])), [[0, 1, 1], [1, 2, 0], [1]]),
        (
            HMM([1, 0], LEFT_TO_RIGHT, distant_gaussians),
            [[0, 30, 31, 30, 0, 1, 0, -1, 0, 0]],
        ),  # a state recovers from far below
        (
            HSMM([1, 0], LEFT_TO_RIGHT, distant_gaussians, [[0.5, 0, 0.5], [0, 1, 0]]),
            [[0, 30, 31, 30, 0, 1, 0, -1, 0, 0]],
        ),
        (HSMM([1, 0], LEFT_TO_RIGHT, Categorical([[1, 0], [1, 0]]), LEFT_TO_RIGHT), [[0, 0], [0, 1, 0]]),
        (HMM([0.5, 0.5], LEFT_TO_RIGHT, mixture), []),
        (HMM(distributions[0], distributions[1:], Gaussian(np.arange(24), np.ones(24))), []),
    ]
    for model, sequences in cases:
        sample, path = model.sample(12, seed=0)
        yield from (sample, path, model.fit([sample], 2).history.log_likelihoods)
        for x in (*sequences, sample):
            yield from (model.log_likelihood(x), model.posteriors(x), *model.viterbi(x))
            if isinstance(model, HMM):
                yield from (model.log_alpha(x), model.log_beta(x), model.log_delta(x), model.psi(x))
                yield model.transition_posteriors(x)


def test_interpreted_kernels_match_compiled_kernels_without_warnings(tmp_path):
    environment = {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-W", "error::RuntimeWarning", __file__, tmp_path / "interpreted.npz"]
    subprocess.run(command, env=os.environ | environment, check=True)
    with np.load(tmp_path / "interpreted.npz") as archive:
        for compiled_result, interpreted_result in zip(compute_results(), archive.values(), strict=True):
            assert_allclose(compiled_result, interpreted_result, rtol=1e-9, atol=1e-12)


if __name__ == "__main__":
    np.savez(sys.argv[1], *compute_results())
