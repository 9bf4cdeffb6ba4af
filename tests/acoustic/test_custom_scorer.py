"""A scorer that is defined only here, at 25 frames a second with one state for each phone, decodes and aligns.

Each phone is a pure tone, and the scorer reads the samples.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import asr
from asr.acoustic.gmm import GmmScorer
from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import collect_phone_names
from asr.acoustic.scorer import AcousticScorer, PreparedFrames
from asr.acoustic.tree import build_monophone_tree
from asr.decoder.beam_search import DecodingWeights
from asr.features.frontend import FrontEnd
from asr.lexicon.dictionary import Pronunciation
from asr.lm.ngram import build_uniform_model
from asr.model.record import Model
from asr.model.restriction import restrict_model
from asr.recognizer import SpottingConfig
from asr.streaming.keywords import KeywordSpotter

SAMPLE_RATE = 16_000
FRAME_RATE = 25
FRAME_SAMPLES = SAMPLE_RATE // FRAME_RATE
FREQUENCIES_HZ = {"a": 500, "b": 1000, "c": 2000, "d": 3000}
LEXICON = {word: [Pronunciation(tuple(word))] for word in ("bad", "cab", "dad", "ac")}
PHONES = collect_phone_names(LEXICON)

# Each word with its phones' durations in frames, or a pause with its duration.
SCRIPT = [("", [8]), ("bad", [1, 1, 1]), ("cab", [3, 1, 5]), ("", [2]), ("ac", [1, 2]), ("dad", [2, 6, 1]), ("", [10])]


@dataclass(frozen=True)
class ToneScorer(AcousticScorer):
    frame_rate = FRAME_RATE
    adapts_to_speaker = False

    def prepare_frames(self, observations):
        """Return the amplitude of each phone's tone in each 40 ms of the samples."""
        samples = np.pad(observations.samples, (0, FRAME_SAMPLES - len(observations.samples) % FRAME_SAMPLES))
        spectra = np.abs(np.fft.rfft(samples.reshape(-1, FRAME_SAMPLES))) * 2 / FRAME_SAMPLES
        amplitudes = spectra[:, [FREQUENCIES_HZ[phone] // FRAME_RATE for phone in PHONES[2:]]]
        return PreparedFrames(amplitudes, observations.center_samples // FRAME_SAMPLES)

    def compute_scores(self, frames):
        """Score silence as a tone of amplitude 0.05, and unknown speech as one of amplitude 0."""
        amplitudes = np.hstack([np.tile([0.05, 0], (len(frames), 1)), frames])
        return np.where(amplitudes == amplitudes.max(axis=1, keepdims=True), 0, -20).astype(np.float32)


@pytest.fixture(scope="module")
def tone_recognizer():
    state_count = len(PHONES)
    shape = state_count, 40
    acoustic = AcousticModel(
        FrontEnd(SAMPLE_RATE),
        PHONES,
        build_monophone_tree(len(PHONES), states_per_phone=1),
        self_loops=np.full(state_count, 0.5),
        gmms=GmmScorer(np.arange(state_count + 1), np.ones(state_count), np.zeros(shape), np.ones(shape)),  # unused
        net=ToneScorer(),
        treats_music_as_silence=True,  # or the speech detector would remove the tones
        frame_shift_seconds=1 / FRAME_RATE,
    )
    weights = DecodingWeights(acoustic_scale=0.5)
    return asr.Recognizer(Model(acoustic, weights, LEXICON, build_uniform_model(LEXICON), is_grapheme_based=False))


def synthesize_script(script):
    """Return the samples of `script`, its text, and its (phone, start, end) triples in seconds."""
    frequencies = []
    phones = []
    for word, durations in script:
        for phone, duration in zip(word or [None], durations, strict=True):
            if phone:
                phones.append((phone, len(frequencies) / FRAME_RATE, (len(frequencies) + duration) / FRAME_RATE))
            frequencies += [FREQUENCIES_HZ.get(phone, 0)] * duration
    samples = 0.3 * np.sin(2 * np.pi * np.outer(frequencies, np.arange(FRAME_SAMPLES)).ravel() / SAMPLE_RATE)
    samples += np.random.default_rng(0).normal(0, 0.003, len(samples))
    return samples, " ".join(word for word, _ in script if word), phones


def assert_phones_match(words, expected, tolerance_seconds=1e-6):
    phones = [phone for word in words for phone in word.phones]
    assert [phone.phone for phone in phones] == [name for name, *_ in expected]
    times = [(phone.start, phone.end) for phone in phones]
    np.testing.assert_allclose(times, [times for _, *times in expected], atol=tolerance_seconds)


def test_recognition_gives_exact_times_for_phones_of_one_frame(tone_recognizer):
    samples, text, phones = synthesize_script(SCRIPT)
    result = tone_recognizer.recognize((samples, SAMPLE_RATE))
    assert result.text == text
    assert_phones_match(result.words, phones)
    assert result.words[0].end - result.words[0].start == pytest.approx(3 / FRAME_RATE)


def test_forced_alignment_gives_exact_times_for_phones_of_one_frame(tone_recognizer):
    samples, text, phones = synthesize_script(SCRIPT)
    assert_phones_match(tone_recognizer.align((samples, SAMPLE_RATE), text).words, phones)


def test_forced_alignment_rejects_the_wrong_text(tone_recognizer):
    samples, _, _ = synthesize_script(SCRIPT)
    with pytest.raises(asr.InputError, match="does not fit"):
        tone_recognizer.align((samples, SAMPLE_RATE), "ac dad bad ac cab")


def test_the_search_runs_at_the_models_frame_rate_and_computes_no_gmm_features(tone_recognizer, monkeypatch):
    monkeypatch.delattr(FrontEnd, "compute_features")
    samples, _, _ = synthesize_script(SCRIPT)
    segment = tone_recognizer.model.acoustic.front_end.read_utterance((samples[:-1], SAMPLE_RATE))
    assert tone_recognizer.decoder.generate_lattice(segment, None, None).frame_count == len(samples) // FRAME_SAMPLES


def test_the_trace_has_a_row_for_each_feature_frame(tone_recognizer):
    samples, _, phones = synthesize_script(SCRIPT)
    trace = tone_recognizer.recognize((samples, SAMPLE_RATE), plot=True).plot
    assert len(trace.score_deficits) == len(trace.token_counts) == len(trace.cepstra)
    for phone, start, end in phones:
        assert (trace.score_deficits[round(100 * start) : round(100 * end), PHONES.index(phone)] == 0).all()


def test_a_stream_gives_the_same_words(tone_recognizer):
    samples, text, phones = synthesize_script(SCRIPT * 3)
    results = list(tone_recognizer.stream(np.array_split(samples, 23), SAMPLE_RATE))
    assert len(results) == 3
    assert " ".join(result.text for result in results) == text
    assert_phones_match([word for result in results for word in result.words], phones)


@pytest.mark.parametrize("is_live", [False, True])
def test_a_keyword_is_spotted_at_its_times(tone_recognizer, is_live):
    samples, _, phones = synthesize_script(SCRIPT)
    model, grammar = restrict_model(tone_recognizer.model, None, None, ["dad"])
    recognizer = asr.Recognizer(model, spotting=SpottingConfig(KeywordSpotter, grammar, tone_recognizer.model))
    if is_live:
        (result,) = recognizer.stream(np.array_split(samples, 7), SAMPLE_RATE)
    else:
        result = recognizer.recognize((samples, SAMPLE_RATE))
    assert_phones_match(result.words, phones[-3:], tolerance_seconds=1.01 / FRAME_RATE)


def test_a_long_recording_is_recognized_and_aligned(tone_recognizer):
    """A long recording is cut at any feature frame, and the scorer's frames then straddle the phones."""
    random = np.random.default_rng(0)
    script = [("", [10])]
    for word in random.choice(["bad", "cab", "dad"], 120).tolist():
        script += [(word, random.integers(2, 5, len(word)).tolist()), ("", [random.choice([3, 15])])]
    samples, text, phones = synthesize_script(script)
    assert len(samples) > 60 * SAMPLE_RATE
    audio = samples, SAMPLE_RATE
    for result in (tone_recognizer.recognize(audio), tone_recognizer.align(audio, text)):
        assert_phones_match(result.words, phones, tolerance_seconds=1.01 / FRAME_RATE)


@pytest.mark.parametrize("frame_shift_seconds", [0, -0.04, 0.015, 2, np.nan])
def test_a_frame_shift_that_is_no_multiple_of_the_features_is_rejected(tone_recognizer, frame_shift_seconds):
    with pytest.raises(ValueError, match="frame_shift_seconds must be a multiple"):
        replace(tone_recognizer.model.acoustic, frame_shift_seconds=frame_shift_seconds)
