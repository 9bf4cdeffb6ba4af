"""A model that was trained on commands only rejects unrelated speech and finds no words in music."""

import numpy as np
import pytest
import soxr
from conftest import DATA, HELLO_TEXT, ROOT, read_sample_rows
from recognition_modes import RATE, join_words, recognize_file, recognize_stream

import asr
from asr.acoustic import speech_detector
from asr.audio import read_audio
from asr.features.frontend import FrontEnd
from asr.model.storage import read_model

SPEECH = read_audio(DATA / "hello.wav", RATE)
COMMANDS = [(read_audio(path, RATE), text) for path, _, text in read_sample_rows("test")[::3]]
REAL_SPEECH = ROOT.parent / "shared/corpora"


def synthesize_music(seconds, seed):
    """Return decaying chords of five harmonics, at about the level of `SPEECH`."""
    random = np.random.default_rng(seed)
    times = np.arange(round(RATE * random.uniform(0.2, 0.5))) / RATE
    chords = []
    while len(chords) * len(times) < seconds * RATE:
        pitches = 130 * 2 ** (random.integers(0, 24, random.integers(1, 4)) / 12)
        partials = [np.sin(2 * np.pi * pitch * n * times) / n for pitch in pitches for n in range(1, 6)]
        chords.append(np.sum(partials, axis=0) * np.exp(-5 * times))
    samples = np.concatenate(chords)[: seconds * RATE]
    return samples * SPEECH.std() / samples.std()


@pytest.fixture(params=[recognize_file, recognize_stream])
def recognize(request):
    return request.param


@pytest.fixture(scope="module")
def word_list_recognizer(recognizer, model_directory):
    return asr.load(model_directory, words=recognizer.vocabulary.words)


def test_full_word_list_rejects_out_of_vocabulary_speech(word_list_recognizer, recognize):
    """Time-reversed commands have the training corpus's voices and channel, and none of its words."""
    assert [text for samples, text in COMMANDS if recognize(word_list_recognizer, samples[::-1].copy())] == []
    assert join_words(recognize(word_list_recognizer, SPEECH)) == HELLO_TEXT


def test_min_confidence_zero_disables_the_background_model(recognizer, model_directory):
    unfiltered_recognizer = asr.load(model_directory, words=recognizer.vocabulary.words, min_confidence=0)
    assert recognize_file(unfiltered_recognizer, SPEECH[::-1].copy())


@pytest.mark.skipif(not REAL_SPEECH.exists(), reason="needs real speech")
def test_real_unrelated_sentences_are_rejected(word_list_recognizer, recognize):
    paths = sorted((REAL_SPEECH / "orders").rglob("*.opus"))[:10]
    assert len(paths) == 10
    assert sum(bool(recognize(word_list_recognizer, read_audio(path, RATE))) for path in paths) <= 1


@pytest.mark.parametrize("options", [{}, {"words": ["one", "no", "on", "nine"]}, {"keywords": ["nine", "radio"]}])
def test_music_has_no_words(model_directory, recognize, options):
    music = np.concatenate([synthesize_music(4, seed) for seed in range(3)])
    assert recognize(asr.load(model_directory, **options), music) == ()


def test_speech_between_music_keeps_its_words_and_times(recognizer, recognize):
    music = synthesize_music(4, 3)
    words = recognize(recognizer, np.concatenate([music, SPEECH, music, SPEECH, music]))
    assert join_words(words) == f"{HELLO_TEXT} {HELLO_TEXT}"
    starts = np.array([word.start for word in recognize_file(recognizer, SPEECH)])
    expected = np.concatenate([starts + 4, starts + 8 + len(SPEECH) / RATE])
    assert [word.start for word in words] == pytest.approx(expected, abs=0.15)


def test_speech_over_music_is_not_removed(recognizer):
    music = synthesize_music(4, 4)[: len(SPEECH)]
    assert HELLO_TEXT in join_words(recognize_file(recognizer, SPEECH + music / 8))


@pytest.mark.parametrize("version", ["version-1/neural", "version-2/gaussian", "version-2/neural"])
def test_models_of_earlier_releases_find_no_words_in_music(version):
    assert recognize_file(asr.load(ROOT / "tests/model/released" / version), synthesize_music(6, 5)) == ()


@pytest.mark.parametrize("has_pitch", [False, True])
@pytest.mark.parametrize("rate", [8000, 11025, 16000])
def test_speech_detector_works_on_every_front_end(rate, has_pitch):
    def remove_non_speech(samples):
        segment = FrontEnd(rate, has_pitch=has_pitch).read_utterance((soxr.resample(samples, RATE, rate), rate))
        return speech_detector.remove_non_speech(segment, rate, lambda: read_model(None).acoustic)

    assert remove_non_speech(synthesize_music(4, 6)) is None
    assert len(remove_non_speech(SPEECH).frame_indices) == 1 + len(SPEECH) * 100 // RATE
    assert remove_non_speech(SPEECH[round(0.2 * RATE) : RATE]) is not None


@pytest.mark.parametrize(("seconds", "log_odds"), [(1, -2.0), (5, 0.5)])
def test_an_isolated_word_is_kept_on_weak_evidence(monkeypatch, seconds, log_odds):
    samples = np.random.default_rng(0).normal(0, 3e-4, seconds * RATE).astype(np.float32)
    start = len(samples) // 2
    samples[start : start + RATE // 3] += SPEECH[RATE // 5 : RATE // 5 + RATE // 3]
    segment = FrontEnd(RATE).read_utterance((samples, RATE))
    is_word = np.isin(segment.frame_indices, np.arange(33) + 100 * start // RATE)
    step_log_odds = np.where(is_word, log_odds, -9.0)[:: speech_detector.FRAMES_PER_STEP]
    monkeypatch.setattr(speech_detector, "compute_log_odds", lambda *_: step_log_odds)
    speech = speech_detector.remove_non_speech(segment, RATE, lambda: pytest.fail("the bundled net is not needed"))
    assert set(segment.frame_indices[is_word]) <= set(speech.frame_indices)
