"""Loading and saving a model directory, including edited and corrupt ones."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from conftest import DATA, HELLO_TEXT, read_sample_rows

import asr
from asr.corpus import find_recordings
from asr.model.arrays import CORRUPT_FILE_ERRORS, read_arrays
from asr.model.storage import read_model, save_model


@pytest.fixture
def directory(model_directory, tmp_path):
    return Path(shutil.copytree(model_directory, tmp_path / "model"))


def test_saved_model_gives_the_same_result(recognizer, model_directory):
    before, after = (instance.recognize(DATA / "hello.wav") for instance in (recognizer, asr.load(model_directory)))
    assert [word.phones for word in before.words] == [word.phones for word in after.words]


def test_word_and_phone_times_are_ordered(recognizer):
    words = recognizer.recognize(DATA / "hello.wav").words
    times = [time for word in words for phone in word.phones for time in (phone.start, phone.end)]
    assert times == sorted(times)
    assert 0 < times[0] < 1 < times[-1] <= soundfile.info(DATA / "hello.wav").duration
    assert [phone.phone for phone in words[-1].phones] == ["L", "AY", "T"]
    assert all((word.start, word.end) == (word.phones[0].start, word.phones[-1].end) for word in words)
    assert all(0.5 < word.confidence <= 1 for word in words)


def test_arrays_at_any_rate_and_long_recordings(recognizer):
    samples, rate = soundfile.read(DATA / "hello.wav")
    stereo = (soxr.resample(np.stack([samples, samples], axis=1), rate, 44100) * 20000).astype(np.int16)
    assert recognizer.recognize((stereo, 44100)).text == HELLO_TEXT
    long = recognizer.recognize((np.tile(samples, 30), rate))
    assert long.text == " ".join([HELLO_TEXT] * 30)
    assert long.words[-7].start - long.words[0].start == pytest.approx(29 * len(samples) / rate, abs=0.05)


def test_result_without_a_speaker_is_independent_of_other_files_and_threads(recognizer):
    paths = [path for path, _, _ in read_sample_rows("test")[:8]]
    expected = [recognizer.recognize(path) for path in paths]
    assert list(recognizer.recognize_all(find_recordings(paths))) == expected
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(recognizer.recognize, paths)) == expected


def test_edited_lexicon_and_language_model_take_effect_on_load(directory):
    assert asr.load(directory).recognize(DATA / "hello.wav").text == HELLO_TEXT
    for name in ("lexicon.txt", "lm.arpa"):
        (directory / name).write_text((directory / name).read_text().replace("kitchen", "GALLEY"))
    assert asr.load(directory).recognize(DATA / "hello.wav").text == HELLO_TEXT.replace("kitchen", "galley")


def test_corrupt_or_unwritable_cache_changes_no_result(directory, tmp_path, monkeypatch):
    monkeypatch.setenv("ASR_CACHE", str(tmp_path / "cache"))
    asr.load(directory)
    (cached,) = (tmp_path / "cache").rglob("*.npz")
    cached.write_bytes(cached.read_bytes()[:500])
    assert asr.load(directory).recognize(DATA / "hello.wav").text == HELLO_TEXT
    monkeypatch.setenv("ASR_CACHE", str(cached))
    assert asr.load(directory).recognize(DATA / "hello.wav").text == HELLO_TEXT


def test_word_list_restricts_the_vocabulary(model_directory):
    text = asr.load(model_directory, words=["Hello", "light"], min_confidence=0).recognize(DATA / "hello.wav").text
    assert set(text.split()) == {"hello", "light"}
    assert "tin" in asr.load(model_directory, words=["hello", "tin"]).vocabulary.words  # guessed
    with pytest.raises(asr.InputError, match="cannot be pronounced: ζέβρα"):
        asr.load(model_directory, words=["hello", "ζέβρα"])


def test_a_lexicon_with_other_phones_is_refused(model_directory, tmp_path):
    (tmp_path / "ipa.txt").write_text("hello h ə l oʊ\n", "utf-8")
    with pytest.raises(asr.InputError, match=r"ipa.txt.*'hello' with 'h'"):
        asr.load(model_directory, lexicon=tmp_path / "ipa.txt")


@pytest.mark.parametrize("name", ["model.json", "acoustic.npz", "lexicon.txt", "lm.arpa"])
@pytest.mark.parametrize("corruption", ["missing", "empty", "noise"])
def test_corrupt_model_file_is_named(directory, name, corruption):
    (directory / name).unlink()
    if corruption != "missing":
        (directory / name).write_bytes(b"" if corruption == "empty" else np.random.default_rng(0).bytes(999))
    with pytest.raises(asr.InputError, match=name):
        asr.load(directory)


@pytest.mark.parametrize("seed", range(20))
def test_flipped_byte_in_the_arrays_is_detected_or_harmless(directory, seed):
    data = bytearray((directory / "acoustic.npz").read_bytes())
    data[np.random.default_rng(seed).integers(-2000, 2000)] ^= 0x55
    (directory / "acoustic.npz").write_bytes(data)
    try:
        outcome = asr.load(directory).recognize(DATA / "hello.wav").text
    except asr.InputError as error:
        outcome = str(error)
    assert outcome == HELLO_TEXT or "acoustic.npz: is damaged" in outcome


@pytest.mark.filterwarnings("ignore")
def test_flipped_bit_in_an_array_header_is_detected(tmp_path):
    np.savez(path := tmp_path / "a.npz", a=np.arange(9999, dtype=np.int32))
    original = path.read_bytes()
    for offset, bit in product(range(original.index(b"NUMPY"), original.index(b"}") + 1), (1, 2, 16)):
        path.write_bytes(original[:offset] + bytes([original[offset] ^ bit]) + original[offset + 1 :])
        with pytest.raises(CORRUPT_FILE_ERRORS):
            read_arrays(path)


def test_json_syntax_error_names_the_line(directory):
    (directory / "model.json").write_text('{\n"version": 3,\n"encoder": {"name": "C:\\whisper"}}')
    with pytest.raises(asr.InputError, match=r"model\.json, line 3: .* not JSON"):
        asr.load(directory)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 99}, "upgrade asr"), ({"phones": ["a"]}, "damaged"), ({"sample_rate": np.inf}, "damaged")],
)
def test_newer_or_inconsistent_settings_are_refused(directory, change, message):
    (directory / "model.json").write_text(json.dumps(json.loads((directory / "model.json").read_text()) | change))
    with pytest.raises(asr.InputError, match=message):
        asr.load(directory)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": {"acoustic_scale": 0}}, r"model\.json: .*weights\.acoustic_scale"),
        ({"weights": {"acoustic_scal": 0.1}}, r"model\.json: .*acoustic_scal`"),
        ({"calibration": {"free": [1, 2]}}, r"model\.json: .*calibration\.free"),
        ({"frame_shift_seconds": 0.015}, "frame_shift_seconds"),
    ],
)
def test_invalid_setting_is_named(directory, change, message):
    (directory / "model.json").write_text(json.dumps(json.loads((directory / "model.json").read_text()) | change))
    with pytest.raises(asr.InputError, match=message):
        asr.load(directory)


def test_frame_shift_is_stored(recognizer, tmp_path):
    acoustic = replace(recognizer.model.acoustic, frame_shift_seconds=0.02)
    save_model(replace(recognizer.model, acoustic=acoustic), tmp_path)
    assert read_model(tmp_path).acoustic.frame_rate == 50
