"""The two bundled English models: their files, modern vocabulary, music and other languages."""

import json
import logging
import shutil
import sys

import numpy as np
import pytest
import soundfile
from conftest import DATA, HELLO_TEXT, ROOT, read_sample_rows, require_pretrained_files, run_cli, write_manifest

import asr
from asr.audio import read_audio
from asr.corpus import find_recordings
from asr.lexicon.dictionary import read_lexicon
from asr.model.storage import read_model, resolve_model_directory
from asr.pretrained.weights import TOKENIZER_FILENAME, WEIGHTS_FILENAME, fetch_file
from asr.pretrained.whisper.encoder import WhisperEncoder
from asr.pretrained.whisper.text_decoder import WhisperTextDecoder
from asr.support.files import BUNDLED_MODEL_DIRECTORY

RATE = 16_000
WAV = DATA / "hello.wav"
SPEECH = read_audio(WAV, RATE)
CORPORA = ROOT.parent / "shared/corpora"


@pytest.fixture(scope="module")
def large():
    require_pretrained_files("openai/whisper-base", WEIGHTS_FILENAME, TOKENIZER_FILENAME)
    return asr.load("english-large")


@pytest.fixture(scope="module", params=["english", "english-large"])
def english(request):
    return asr.load() if request.param == "english" else request.getfixturevalue("large")


def synthesize_music(seconds):
    """Return a melody on a Karplus-Strong string, which is not how the music in the training data was synthesized."""
    rng = np.random.default_rng(0)
    notes = []
    for semitones in rng.integers(12, size=int(2.5 * seconds)):
        delay_line = rng.uniform(-1, 1, int(RATE / 196 / 2 ** (semitones / 12)))
        periods = []
        for _ in range(200):
            delay_line = 0.498 * (delay_line + np.roll(delay_line, 1))
            periods.append(delay_line)
        notes.append(np.concatenate(periods)[: int(0.4 * RATE)])
    melody = np.concatenate(notes)
    return melody * 2 * SPEECH.std() / melody.std()


def test_model_sizes_are_bounded():
    sizes = [
        sum(path.stat().st_size for path in resolve_model_directory(name).iterdir())
        for name in ("english", "English-Large")
    ]
    assert sizes[0] < 30e6 and sizes[1] < 6e6


def test_local_model_takes_precedence_over_a_bundled_name(model_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "english").mkdir()  # a corpus, say
    assert resolve_model_directory("english") == BUNDLED_MODEL_DIRECTORY
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "onnxruntime", None)
        info = asr.info("english-large")
    assert info.facts["encoder"] == "openai/whisper-base" and info.problems[-1].startswith("Whisper needs")
    shutil.copytree(model_directory, "english-large")
    assert asr.load("english-large").model.acoustic.net is None
    with pytest.raises(asr.InputError, match=r"no such model.*english-large"):
        asr.load("english-huge")


def test_modern_words_are_in_the_vocabulary():
    assert {"wifi", "iphone", "covid", "podcast", "email", "app", "usb"} <= set(asr.load().vocabulary.words)


def test_sample_corpus_is_recognized(english):
    assert english.recognize(WAV).text == english.recognize((np.pad(SPEECH, RATE), RATE)).text == HELLO_TEXT
    assert asr.evaluate(DATA / "test.tsv", english).rate < 0.15


def test_music_and_ringing_give_no_words(english):
    t = np.arange(6 * RATE) / RATE
    for sound in synthesize_music(6), 0.1 * (np.sin(2 * np.pi * 440 * t) + np.sin(2 * np.pi * 480 * t)) * (t % 3 < 2):
        assert english.recognize((sound, RATE)).text == ""


def test_speech_beside_music_is_recognized_and_aligned(english):
    audio = np.concatenate([SPEECH, synthesize_music(8), SPEECH]), RATE
    text = f"{HELLO_TEXT} {HELLO_TEXT}"
    assert english.recognize(audio).text == text
    words = english.align(audio, text).words
    music_start = len(SPEECH) / RATE
    assert words[6].end < music_start + 0.1 and words[7].start > music_start + 7.9


def test_alignment_skips_a_long_musical_break(english, caplog):
    rows = read_sample_rows("test")
    halves = [np.concatenate([read_audio(path, RATE) for path, *_ in half]) for half in (rows[:12], rows[12:])]
    text = " ".join(row[2] for row in rows)
    music_start = len(halves[0]) / RATE
    with caplog.at_level(logging.WARNING):
        words = english.align((np.concatenate([halves[0], synthesize_music(70), halves[1]]), RATE), text).words
    assert [word.word for word in words] == text.split()
    assert not any(word.end > music_start + 0.1 and word.start < music_start + 69.9 for word in words)


@pytest.mark.skipif(not CORPORA.exists(), reason="needs ../shared/corpora")
def test_another_language_gets_low_confidences(english):
    paths = sorted(path for path in (CORPORA / "mboshi").rglob("*") if path.suffix in (".opus", ".ogg"))[:20]
    confidences = [word.confidence for path in paths for word in english.recognize(path).words]
    assert len(confidences) > 20 and np.mean(np.array(confidences) > 0.9) < 0.05


def test_the_large_model_adapts_and_saves_whole(large, tmp_path):
    asr.adapt(write_manifest(tmp_path / "few.tsv", read_sample_rows()[:12]), "english-large").save(tmp_path / "mine")
    assert "shares" not in json.loads((tmp_path / "mine/model.json").read_text())
    assert {path.name for path in (tmp_path / "mine").iterdir()} >= {"lexicon.txt", "lm.arpa"}
    adapted = read_model(tmp_path / "mine")
    assert adapted.weights == large.model.weights and adapted.calibration == large.model.calibration
    assert not np.allclose(adapted.acoustic.net.input_weights, large.model.acoustic.net.input_weights)


def test_copy_of_the_large_model_is_refused_if_shared_states_differ(tmp_path):
    shutil.copytree(resolve_model_directory("english-large"), tmp_path / "copy")
    assert read_model(tmp_path / "copy").acoustic.net.encoder
    with np.load(tmp_path / "copy/acoustic.npz") as arrays:
        changed = dict(arrays) | {"stay": arrays["stay"][::-1]}
    np.savez(tmp_path / "copy/acoustic.npz", **changed)
    with pytest.raises(asr.InputError, match="another release"):
        read_model(tmp_path / "copy")


@pytest.mark.parametrize("name", ["lm.arpa", "lm.arpa.xz"])
def test_no_output_replaces_or_shadows_a_compressed_language_model(tmp_path, name):
    shutil.copytree(BUNDLED_MODEL_DIRECTORY, tmp_path / "copy")
    assert "is part of a model" in run_cli("recognize", WAV, "-o", tmp_path / "copy" / name).stderr


@pytest.mark.parametrize("text", ["{", '{"model": {"vocab": {}, "merges": []}, "added_tokens": []}'])
def test_corrupt_tokenizer_is_reported_and_not_cached(large, tmp_path, monkeypatch, text):
    monkeypatch.setenv("ASR_CACHE", str(tmp_path / "cache"))
    encoder = large.model.acoustic.net.encoder
    (tmp_path / WEIGHTS_FILENAME).symlink_to(fetch_file(encoder.name))
    (tmp_path / TOKENIZER_FILENAME).write_text(text)
    with pytest.raises(asr.InputError, match=r"tokenizer\.json: is damaged"):
        WhisperTextDecoder(WhisperEncoder(str(tmp_path), encoder.checksum))
    assert not list((tmp_path / "cache").rglob("*tokenizer"))


def test_second_pass_is_consistent_with_nbest_and_streaming(large):
    result = large.recognize(WAV, nbest=5)
    assert result.alternatives[0].text == result.text
    scores = [alternative.score for alternative in result.alternatives]
    assert scores == sorted(scores, reverse=True)
    assert " ".join(phrase.text for phrase in large.stream(np.array_split(SPEECH, 7), RATE)) == HELLO_TEXT


def test_cached_lexicon_equals_the_parsed_one():
    model = asr.load().model
    assert model.read_lexicon() == model.read_lexicon() == read_lexicon(model.lexicon)


def test_speech_that_is_not_english_gets_one_warning(large, tmp_path, caplog):
    """Reversed speech stands for another language."""
    samples, rate = soundfile.read(DATA / "hello.wav")
    reversed_samples = [*samples[::-1]] * 3
    soundfile.write(tmp_path / "other.wav", reversed_samples, rate)

    large.recognize(DATA / "hello.wav")
    assert not caplog.messages
    list(large.recognize_all(find_recordings([DATA / "hello.wav", tmp_path / "other.wav"])))
    large.recognize((reversed_samples, rate))
    list(large.stream([reversed_samples] * 2, rate))
    assert [message.partition(": ")[0] for message in caplog.messages] == [
        str(tmp_path / "other.wav"),
        *["the audio"] * 2,
    ]
    assert all("may not be English" in message for message in caplog.messages)
