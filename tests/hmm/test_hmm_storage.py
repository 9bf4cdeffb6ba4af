"""Saving and loading. The files in `version-1` were written by an earlier `save`, and must never be regenerated."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

from asr.errors import InputError
from asr.hmm import HMM, HSMM, Categorical, Emissions, Gaussian, GaussianMixture, MarkovChain

FIXTURE_DIRECTORY = Path(__file__).with_name("version-1")
START = [0.25, 0.75]
TRANSITIONS = [[0.9, 0.1], [0.3, 0.7]]
STATE_NAMES = ["wet", "dry"]
CATEGORICAL = Categorical([[0.5, 0.5, 0], [0.1, 0.2, 0.7]], ["yes", "no", "maybe"])
MIXTURE = GaussianMixture([[0.2, 0.8], [0.6, 0.4]], [[0, 1], [2, 3]], [[4, 5], [6, 7]])
MODELS = {
    "chain.npz": MarkovChain(START, TRANSITIONS, state_names=STATE_NAMES),
    "categorical.npz": HMM(START, TRANSITIONS, CATEGORICAL, state_names=STATE_NAMES),
    "gaussian.npz": HMM(START, TRANSITIONS, Gaussian([0, 3], [1, 2])),
    "mixture.npz": HSMM(START, TRANSITIONS, MIXTURE, [[0.2, 0.3, 0.5], [0.1, 0.1, 0.8]], state_names=STATE_NAMES),
}


@dataclass
class FixedScores(Emissions):
    log_b: np.ndarray
    states = 2

    def log_densities(self, x):
        return self.log_b


def get_parameters(model):
    """Return the class and the fields of `model` as nested dictionaries."""
    values = {field.name: getattr(model, field.name) for field in fields(model)} | {"class": type(model)}
    return {name: get_parameters(value) if isinstance(value, Emissions) else value for name, value in values.items()}


def read_archive(path):
    with np.load(path) as archive:
        return dict(archive)


@pytest.mark.parametrize(("file_name", "expected"), MODELS.items())
def test_version_1_file_loads(file_name, expected):
    model = type(expected).load(FIXTURE_DIRECTORY / file_name)
    assert_equal(get_parameters(model), get_parameters(expected))


@pytest.mark.parametrize(("file_name", "model"), MODELS.items())
def test_save_writes_the_version_1_keys_and_values(tmp_path, file_name, model):
    model.save(tmp_path / file_name)
    assert_equal(read_archive(tmp_path / file_name), read_archive(FIXTURE_DIRECTORY / file_name))


def test_file_without_names_loads(tmp_path):
    probabilities = [[0.8, 0.2, 0], [0.1, 0.9, 0]]
    arrays = {"version": 1, "class": "HMM", "emissions.class": "Categorical", "emissions.probabilities": probabilities}
    np.savez(tmp_path / "model.npz", start=[0.5, 0.5], transitions=[[0.8, 0.2], [0.3, 0.7]], **arrays)
    assert HMM.load(tmp_path / "model.npz").viterbi([0, 0, 1, 1])[0].tolist() == [0, 0, 1, 1]


def test_chain_without_names_round_trips(tmp_path):
    MODELS["gaussian.npz"].chain.save(tmp_path / "chain.npz")
    assert_equal(MarkovChain.load(tmp_path / "chain.npz").transitions, np.array(TRANSITIONS))


def test_custom_emissions_round_trip(tmp_path):
    HMM(START, TRANSITIONS, FixedScores(np.array([[-1.0, -1.0]]))).save(tmp_path / "custom.npz")
    assert HMM.load(tmp_path / "custom.npz").log_likelihood([0]) == pytest.approx(-1)


def test_invalid_file_raises_input_error(tmp_path):
    path = tmp_path / "model.npz"
    with pytest.raises(InputError, match="cannot be read"):
        HMM.load(path)
    MODELS["mixture.npz"].save(path)
    file_bytes = path.read_bytes()
    arrays = read_archive(path)
    with pytest.raises(InputError, match=r"HSMM\.load"):
        HMM.load(path)
    for overrides, message in [
        ({"version": 2}, "newer"),
        ({"emissions.class": "Unknown"}, "define or import"),
        ({"start": np.array([None])}, "damaged"),
        ({"start": [1, 1]}, "sums to 2"),
    ]:
        np.savez(path, **arrays | overrides)
        with pytest.raises(InputError, match=message):
            HSMM.load(path)
    for size in range(0, len(file_bytes), 97):
        path.write_bytes(file_bytes[:size])
        with pytest.raises(InputError, match="damaged"):
            HSMM.load(path)
