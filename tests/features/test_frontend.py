"""MFCCs, CMVN, feature transforms, bandwidth extension and the splitting of long audio."""

import librosa
import numpy as np
import pytest
import scipy.fft
import soundfile
import soxr
from conftest import DATA

import asr
from asr.audio import read_audio
from asr.features.bandwidth import extend_bandwidth
from asr.features.cmvn import compute_utterance_mean
from asr.features.frontend import FrontEnd, concatenate_segments
from asr.features.mfcc import build_mel_filter_bank, get_dct_matrix
from asr.features.transforms import build_delta_projection, project_cepstra, splice_frames
from asr.features.vad import MAX_SEGMENT_SECONDS

RATES_AND_FFT_SIZES = [(8000, 256), (16000, 512), (48000, 2048)]


@pytest.mark.parametrize(("rate", "fft_size"), RATES_AND_FFT_SIZES)
def test_mfccs_match_librosa(rate, fft_size):
    samples = read_audio(DATA / "hello.wav", rate)
    powers = librosa.feature.melspectrogram(
        y=np.diff(samples, prepend=samples[0]), sr=rate, n_fft=fft_size, win_length=rate // 40, hop_length=rate // 100,
        n_mels=40, fmin=20, htk=True, norm=None,
    )  # fmt: skip
    expected = librosa.feature.mfcc(S=librosa.power_to_db(powers), n_mfcc=40).T
    np.testing.assert_allclose(asr.mfcc(samples, rate), expected, atol=0.01)


@pytest.mark.parametrize(("rate", "fft_size"), RATES_AND_FFT_SIZES)
def test_mel_filter_bank_matches_librosa(rate, fft_size):
    expected = librosa.filters.mel(sr=rate, n_fft=fft_size, n_mels=40, fmin=20, htk=True, norm=None).T
    np.testing.assert_allclose(build_mel_filter_bank(rate), expected, atol=1e-7)


def test_dct_matrix_matches_scipy():
    np.testing.assert_allclose(get_dct_matrix(), scipy.fft.dct(np.eye(40), norm="ortho"), atol=1e-7)


@pytest.mark.parametrize("sample_count", [1, 2, 159, 160, 400, 20481])
@pytest.mark.parametrize("rate", [8000, 11025, 16000, 44100])
def test_any_length_and_rate_gives_100_finite_frames_per_second(sample_count, rate):
    for samples in (np.zeros(sample_count), np.random.default_rng(0).integers(-9000, 9000, sample_count, np.int16)):
        cepstra = asr.mfcc(samples, rate)
        assert cepstra.shape == (1 + sample_count * 100 // rate, 40)
        assert np.isfinite(cepstra).all()


def test_cmvn_removes_gain_and_dc_offset():
    samples = read_audio(DATA / "hello.wav", 16000)
    original = asr.mfcc(samples, 16000)
    scaled = asr.mfcc(0.01 * samples + 0.02, 16000)
    np.testing.assert_allclose(
        original - compute_utterance_mean(original), scaled - compute_utterance_mean(scaled), atol=0.2
    )


def test_cepstral_mean_ignores_surrounding_silence():
    samples = read_audio(DATA / "hello.wav", 16000)
    means = [compute_utterance_mean(asr.mfcc(np.pad(samples, padding), 16000)) for padding in (0, 80000)]
    np.testing.assert_allclose(*means, atol=0.5)


def test_deltas_match_librosa():
    cepstra = np.random.default_rng(0).normal(size=(50, 40)).astype(np.float32)
    deltas = librosa.feature.delta(cepstra[:, :13], width=5, axis=0)
    expected = np.hstack([cepstra[:, :14], deltas, librosa.feature.delta(deltas, width=5, axis=0)])
    np.testing.assert_allclose(project_cepstra([cepstra], build_delta_projection())[0][4:-4], expected[4:-4], atol=1e-5)


def test_long_audio_is_split_at_pauses_and_keeps_every_frame():
    samples = np.random.default_rng(0).normal(size=8000 * 100).astype(np.float32)
    samples *= (1.5 + np.sin(np.arange(len(samples)) / 300)).astype(np.float32)
    pause_seconds = [20, 45, 70]
    for second in pause_seconds:
        samples[8000 * second : 8000 * second + 4000] *= 0.01
    segments = [segment for (segment,) in FrontEnd(8000).segment_audio(np.array_split(samples[:, None], 7))]
    assert [segment.frame_indices[0] // 100 for segment in segments] == [0, *pause_seconds]
    assert np.concatenate([segment.frame_indices for segment in segments]).tolist() == list(range(10001))
    assert max(len(segment.cepstra) for segment in segments) <= 100 * MAX_SEGMENT_SECONDS
    for segment in (*segments, concatenate_segments(segments[1:])):
        assert (segment.samples[segment.center_samples[:-1]] == samples[80 * segment.frame_indices[:-1]]).all()


def test_bandwidth_extension_estimates_only_missing_bands():
    samples, rate = soundfile.read(DATA / "hello.wav")
    wideband = asr.mfcc(read_audio((samples, rate), rate), rate)
    narrowband = asr.mfcc(read_audio((soxr.resample(samples, rate, 8000), 8000), rate), rate)
    assert extend_bandwidth(wideband) is wideband
    true_levels, narrowband_levels, extended_levels = (
        cepstra[: len(wideband) - 1] @ get_dct_matrix().T
        for cepstra in (wideband, narrowband, extend_bandwidth(narrowband))
    )
    # Bands 31 and up are missing. The estimate repeats the top remaining bands, so its correlation with a true band is
    # about theirs. That is above 0.7 for the nearest bands, but only about 0.5 for band 35.
    remaining_levels = true_levels[:, 27:30].mean(axis=1)
    for band in range(31, 40):
        correlation = np.corrcoef(true_levels[:, band], extended_levels[:, band])[0, 1]
        assert correlation > (0.7 if band <= 33 else 0.4)
        assert correlation > np.corrcoef(true_levels[:, band], remaining_levels)[0, 1]
    assert extended_levels[:, 35].std() > 5 * narrowband_levels[:, 35].std()
    np.testing.assert_allclose(extended_levels[:, 1:20], narrowband_levels[:, 1:20], atol=0.01)


@pytest.mark.parametrize("seed", range(10))
def test_batch_projection_splices_utterances_separately(seed):
    random = np.random.default_rng(seed)
    utterances = [random.normal(size=(length, 40)).astype(np.float32) for length in random.integers(1, 30, 1 + seed)]
    projection = random.normal(size=(360, 40)).astype(np.float32)
    for cepstra, features in zip(utterances, project_cepstra(utterances, projection), strict=True):
        np.testing.assert_allclose(features, splice_frames(cepstra) @ projection, atol=1e-3)
