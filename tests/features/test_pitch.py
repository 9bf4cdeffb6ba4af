"""Pitch tracking, and training with pitch features for a language whose spelling marks tones."""

import numpy as np
import pytest
import soundfile
from conftest import write_manifest

import asr
from asr.acoustic.phones import collect_phone_names
from asr.acoustic.transcripts import IndexedTranscripts
from asr.features.frontend import FrontEnd
from asr.features.pitch import compute_pitch_features, track_pitch
from asr.lexicon.graphemes import GraphemeConverter
from asr.training.data.phone_families import may_mark_tones

RATE = 8000
FORMANTS = {"m": (250, 2800), "l": (400, 1500), "a": (800, 1200), "i": (300, 2200)}


def synthesize_voice(pitch_hz, formants=FORMANTS["a"], rate=RATE):
    """Return the harmonics of `pitch_hz`, which has a value for each sample, shaped by a vowel's `formants`."""
    harmonics = np.arange(1, 30)[:, None]
    phase = 2 * np.pi * np.cumsum(pitch_hz) / rate
    levels = sum(1 / (1 + ((harmonics * pitch_hz - formant) / 150) ** 2) for formant in formants)
    return (0.05 * (levels * (harmonics * pitch_hz < rate / 2) * np.sin(harmonics * phase)).sum(axis=0)).astype(
        np.float32
    )


@pytest.mark.parametrize("rate", [8000, 11025, 16000])
@pytest.mark.parametrize(("start_hz", "end_hz"), [(80, 160), (330, 180)])
def test_pitch_glide_is_tracked_and_noise_is_unvoiced(start_hz, end_hz, rate):
    pitch_hz = np.geomspace(start_hz, end_hz, rate)
    samples = np.append(synthesize_voice(pitch_hz, rate=rate), np.zeros(rate // 2, np.float32))
    samples += np.random.default_rng(0).normal(0, 0.003, len(samples))
    tracked_hz, voicing = track_pitch(samples, rate, np.arange(150))
    np.testing.assert_allclose(tracked_hz[5:95], pitch_hz[np.arange(5, 95) * rate // 100], rtol=0.03)
    assert voicing[5:95].min() > 2 * voicing[105:].max()


@pytest.mark.parametrize("base_hz", [100, 220])
def test_relative_pitch_is_independent_of_the_base_frequency(base_hz):
    semitones = np.tile(np.repeat([0, 4], RATE // 4), 8)
    features = compute_pitch_features(synthesize_voice(base_hz * 2 ** (semitones / 12)), RATE, np.arange(400))
    np.testing.assert_allclose(features[112:300:25, 0], [-2, 2] * 4, atol=0.5)


@pytest.mark.parametrize("sample_count", [1, 79, 81, 4000])
@pytest.mark.parametrize("level", [0, 1])
def test_silence_and_very_short_audio_have_finite_pitch_features(sample_count, level):
    samples = level * np.random.default_rng(0).uniform(-1, 1, sample_count)
    assert np.isfinite(FrontEnd(RATE, has_pitch=True).read_utterance((samples, RATE)).cepstra).all()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("wa ámibílá ikangá", True),
        ("утомительное занятие прости меня сказал я убедившись что приступ зевоты прошёл", False),
        ("ñú çé", False),  # these diacritics distinguish no letters
    ],
)
def test_tones_are_assumed_when_many_letters_have_contrastive_diacritics(text, expected):
    lexicon = GraphemeConverter().build_lexicon(text.split())
    transcripts = IndexedTranscripts.from_sentences([text.split()], lexicon, collect_phone_names(lexicon))
    assert may_mark_tones(transcripts) == expected


def write_tonal_utterance(path, base_hz, random):
    """Synthesize six words in which an acute accent marks a high tone, and return the manifest row."""
    words = random.choice(["malá", "mála", "limí", "lími"], 6)
    silence = np.zeros(RATE // 4)
    phones = []
    for letter in "".join(words):
        sample_count = random.integers(RATE // 12, RATE // 6)
        tone_ratio = 1.3 if letter in "áí" else 1
        pitch_hz = base_hz * tone_ratio * np.geomspace(*random.uniform(0.96, 1.04, 2), sample_count)
        phones.append(synthesize_voice(pitch_hz, FORMANTS[letter.replace("á", "a").replace("í", "i")]))
    samples = np.concatenate([silence, *phones, silence])
    soundfile.write(path, samples + random.normal(0, 0.002, len(samples)), RATE)
    return path, "", " ".join(words)


def test_tonal_minimal_pairs_are_recognized_in_a_higher_voice(tmp_path):
    random = np.random.default_rng(0)
    train_rows = [write_tonal_utterance(tmp_path / f"{n}.wav", random.uniform(90, 170), random) for n in range(50)]
    test_rows = [write_tonal_utterance(tmp_path / f"test{n}.wav", 200, random) for n in range(8)]
    asr.train(write_manifest(tmp_path / "train.tsv", train_rows)).save(tmp_path / "model")
    recognizer = asr.load(tmp_path / "model")
    assert recognizer.model.acoustic.front_end.has_pitch
    assert asr.evaluate(write_manifest(tmp_path / "test.tsv", test_rows), recognizer).rate < 0.05
