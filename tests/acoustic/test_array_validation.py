"""A corrupt acoustic model is either rejected by validation, or safe to use."""

import dataclasses
import functools
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from conftest import DATA, ROOT

import asr
from asr.acoustic.tree import KEY_COLUMN, NO_CHILD_COLUMN, QUESTION_COLUMN, YES_CHILD_COLUMN
from asr.features.frontend import FrontEnd, SpeakerTransform
from asr.model.arrays import _FIELDS_BY_STORED_NAME
from asr.model.storage import read_model
from asr.model.validation import validate_acoustic_model
from asr.support.files import BUNDLED_MODEL_DIRECTORY

RELEASED_DIRECTORY = ROOT / "tests/model/released"
MODEL_DIRECTORY = RELEASED_DIRECTORY / "version-2/neural"  # it has every array
with np.load(MODEL_DIRECTORY / "acoustic.npz") as stored_arrays:
    STORED_NAMES = list(stored_arrays)


@pytest.fixture(scope="module")
def model():
    return read_model(MODEL_DIRECTORY)


def get_field_path(acoustic, stored_name):
    """Return the attribute names that lead from `acoustic` to the array `stored_name`."""
    prefix, _, suffix = stored_name.partition(".")
    if not suffix:
        return {"stay": ["self_loops"], "projection": ["front_end", "projection"]}[prefix]
    component = {"mixtures": "gmms", "adapted": "sat_gmms"}.get(prefix, prefix)
    return [component, _FIELDS_BY_STORED_NAME[type(getattr(acoustic, component))][suffix]]


def get_array(acoustic, stored_name):
    return functools.reduce(getattr, get_field_path(acoustic, stored_name), acoustic)


def get_name_pattern(acoustic, stored_name):
    """Return a regular expression for the array's stored name or field name."""
    return f"{stored_name.rpartition('.')[2]}|{get_field_path(acoustic, stored_name)[-1]}"


def replace_field(record, field_path, value):
    field, *inner_path = field_path
    change = {field: replace_field(getattr(record, field), inner_path, value) if inner_path else value}
    return replace(record, **change) if dataclasses.is_dataclass(record) else record._replace(**change)


def replace_array(acoustic, stored_name, array):
    return replace_field(acoustic, get_field_path(acoustic, stored_name), array)


def replace_item(array, index, value):
    changed = array.copy()
    changed[index] = value
    return changed


def generate_corrupt_copies(array, random):
    values_by_kind = {
        "b": [False, True],
        "i": [*range(-2, 5), 99, -999, 2**31 - 1, -(2**31), *random.choice(array.ravel(), 8)],
        "f": [0, 1, -1, 1e-40, 1e-5, 1e3, -9e5, 1e30],
    }
    for value in values_by_kind[array.dtype.kind]:
        yield replace_item(array, tuple(random.integers(array.shape)), value)
    yield from (array[1:], array[..., 1:], array[:0], array.T.copy(), np.concatenate([array, array]))
    yield from (np.zeros_like(array), np.ones_like(array), array[::-1].copy(), random.permutation(array))
    yield from (array.astype(dtype) for dtype in (bool, np.int8, np.uint32, np.float64))


@pytest.mark.parametrize(
    "directory",
    [
        BUNDLED_MODEL_DIRECTORY,
        MODEL_DIRECTORY,
        MODEL_DIRECTORY.with_name("gaussian"),
        RELEASED_DIRECTORY / "version-1/neural",
    ],
)
def test_saved_models_are_valid(directory):
    validate_acoustic_model(read_model(directory).acoustic)


def test_trained_and_adapted_models_are_valid(recognizer):
    validate_acoustic_model(recognizer.model.acoustic)
    validate_acoustic_model(asr.adapt(DATA / "test.tsv", MODEL_DIRECTORY).model.acoustic)


@pytest.mark.parametrize("stored_name", STORED_NAMES)
def test_corrupt_model_that_passes_validation_can_recognize(model, stored_name):
    samples, sample_rate = soundfile.read(DATA / "hello.wav")
    audio = np.tile(samples, 2), sample_rate  # long enough for fMLLR
    segment = model.acoustic.front_end.read_utterance(audio)
    speaker = SpeakerTransform(np.zeros(40, np.float32), np.eye(40, 41, dtype=np.float32))
    random = np.random.default_rng(STORED_NAMES.index(stored_name))
    for array in generate_corrupt_copies(get_array(model.acoustic, stored_name), random):
        acoustic = replace_array(model.acoustic, stored_name, array)
        try:
            validate_acoustic_model(acoustic)
        except ValueError:
            continue
        assert all(np.isfinite(scores).all() for scores in acoustic.compute_scores(segment, speaker))
        asr.Recognizer(replace(model, acoustic=acoustic), jobs=1).recognize(audio)


@pytest.mark.parametrize("stored_name", STORED_NAMES)
def test_wrong_dtype_wrong_rank_and_non_finite_values_are_rejected(model, stored_name):
    acoustic = model.acoustic
    array = get_array(acoustic, stored_name)
    invalid_arrays = [
        array[None],
        np.array(array.flat[0]),
        array.astype(str),
        array.astype(complex),
        array.astype(">f4"),
    ]
    invalid_arrays += [replace_item(array.astype(np.float32), -1, value) for value in (np.nan, np.inf, -np.inf)]
    for invalid_array in invalid_arrays:
        with pytest.raises(ValueError, match=get_name_pattern(acoustic, stored_name)):
            validate_acoustic_model(replace_array(acoustic, stored_name, invalid_array))


@pytest.mark.parametrize(
    ("stored_name", "index", "value"),
    [
        ("tree.roots", (5, 1), 10**6),
        ("tree.roots", (5, 1), -(10**6)),
        ("tree.forks", (0, NO_CHILD_COLUMN), 0),
        ("tree.forks", (-1, YES_CHILD_COLUMN), 0),
        ("tree.forks", (0, KEY_COLUMN), 4),
        ("tree.forks", (0, QUESTION_COLUMN), -1),
        ("tree.forks", (0, QUESTION_COLUMN), 10**6),
        ("stay", 0, 1),
        ("mixtures.first", 0, -1),
        ("adapted.weights", 0, 0),
        ("adapted.variances", 0, 0),
        ("net.reaches", 0, 0),
    ],
)
def test_out_of_range_value_is_rejected(model, stored_name, index, value):
    acoustic = model.acoustic
    array = replace_item(get_array(acoustic, stored_name), index, value)
    with pytest.raises(ValueError, match=f"tree|{get_name_pattern(acoustic, stored_name)}"):
        validate_acoustic_model(replace_array(acoustic, stored_name, array))


def test_invalid_phone_sets_and_sample_rates_are_rejected(model):
    acoustic = model.acoustic
    phones = acoustic.phones
    for invalid_phones in ((), phones[::-1], (*phones[:-1], phones[2]), (*phones[:-1], [])):
        with pytest.raises(ValueError, match="phones"):
            validate_acoustic_model(replace(acoustic, phones=invalid_phones))
    for sample_rate in (0, 10**9):
        with pytest.raises(ValueError, match="sample_rate"):
            validate_acoustic_model(replace(acoustic, front_end=FrontEnd(sample_rate)))
