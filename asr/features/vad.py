"""Energy-based voice activity detection (VAD): where to split long audio, and which frames have sound and speech."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from asr.audio.samples import downmix_blocks
from asr.features.envelope import compute_loudness_db, compute_smoothed_level_db
from asr.features.mfcc import DYNAMIC_RANGE_DB, FRAME_RATE, MEL_BAND_COUNT, compute_mel_powers, count_feature_frames
from asr.features.pauses import find_best_pause

MAX_SEGMENT_SECONDS = 36

_PAUSE_WINDOW_SECONDS = 0.4
_MIN_REMAINDER_SECONDS = 2  # of a full window, after its cut
# Silence is within the first of these of the noise floor, and at least the second below the peak level.
_MAX_SILENCE_SNR_DB = 10.0
_MIN_SILENCE_DEPTH_DB = 20.0
_SPEECH_MARGIN_SECONDS = 0.25
_MIN_DIGITAL_SILENCE_SECONDS = 0.2
_SMOOTHING_FRAMES = 5
_MIN_SPEECH_VARIATION_DB = 2.0  # hiss and hum vary less


class AudioChunk(NamedTuple):
    """Consecutive samples of a recording, with their mel powers."""

    start_frame: int  # in the recording
    channels: np.ndarray  # (channels, samples)
    mix: np.ndarray  # (samples,) the downmix of `channels`
    powers: np.ndarray  # (frames, bands) of `mix`


def split_audio_at_pauses(
    blocks: Iterable[np.ndarray], sample_rate: int, *, max_seconds: int = MAX_SEGMENT_SECONDS, overlap_frames: int = 0
) -> Iterator[AudioChunk]:
    """Regroup `blocks`, each (samples, channels), into chunks of up to `max_seconds`, in bounded memory.

    A shorter recording is one chunk. Each chunk starts with the last `overlap_frames` of the previous one.
    """
    max_samples = max_seconds * sample_rate
    start_frame = 0
    pending: list[np.ndarray] = []
    pending_samples = 0
    for block in blocks:
        pending.append(block.T)
        pending_samples += len(block)
        while pending_samples > max_samples:
            channels = np.concatenate(pending, axis=1)
            mix = _downmix_channels(channels[:, :max_samples])
            powers = compute_mel_powers(mix, sample_rate)
            cut_frame = _find_quietest_frame(powers)
            cut_sample = cut_frame * sample_rate // FRAME_RATE
            yield AudioChunk(start_frame, channels[:, :cut_sample], mix[:cut_sample], powers[:cut_frame])
            start_frame += cut_frame - overlap_frames
            pending = [channels[:, (cut_frame - overlap_frames) * sample_rate // FRAME_RATE :]]
            pending_samples = pending[0].shape[1]
    channels = np.ascontiguousarray(np.concatenate(pending or [np.zeros((1, 0), np.float32)], axis=1))
    mix = _downmix_channels(channels)
    yield AudioChunk(start_frame, channels, mix, compute_mel_powers(mix, sample_rate))


def find_audible_frames(powers: np.ndarray, range_db: float = DYNAMIC_RANGE_DB) -> np.ndarray:
    """Return the indices of the frames outside long runs of digital silence, which no microphone produces.

    A frame is silent if all its mel `powers` are at least `range_db` below the maximum.
    """
    peaks = powers.max(axis=1)
    is_silent = peaks <= peaks.max() * 10 ** (-range_db / 10)
    if not is_silent.any():
        return np.arange(len(powers))
    window = np.ones(count_feature_frames(_MIN_DIGITAL_SILENCE_SECONDS))
    ends_silent_window = np.convolve(is_silent, window) == len(window)
    return np.flatnonzero(np.convolve(ends_silent_window, window, mode="valid") == 0)


def find_speech_bounds(cepstra: np.ndarray) -> tuple[int, int]:
    """Return the (start, stop) frames of `cepstra` without long leading and trailing silence."""
    levels = compute_smoothed_level_db(cepstra)
    threshold = min(np.quantile(levels, 0.05) + _MAX_SILENCE_SNR_DB, np.sort(levels)[-15] - _MIN_SILENCE_DEPTH_DB)
    active_frames = np.flatnonzero(levels >= threshold)
    margin = count_feature_frames(_SPEECH_MARGIN_SECONDS)
    return max(active_frames[0] - margin, 0), min(active_frames[-1] + margin, len(levels))


def has_speech(cepstra: np.ndarray) -> bool:
    """Return whether the level or the spectral envelope of `cepstra` varies more than in stationary noise."""
    if len(cepstra) <= 2 * _SMOOTHING_FRAMES:
        return False
    sums = cepstra[1:-2, :4].T.cumsum(axis=1, dtype=np.float64)  # the outer frames' windows extend past the recording
    envelopes = (sums[:, _SMOOTHING_FRAMES:] - sums[:, :-_SMOOTHING_FRAMES]) / (_SMOOTHING_FRAMES * MEL_BAND_COUNT**0.5)
    median = np.sort(envelopes)[:, envelopes.shape[1] // 2, None]
    return bool(np.square(envelopes - median).sum(axis=0).max() > _MIN_SPEECH_VARIATION_DB**2)


def _downmix_channels(channels: np.ndarray) -> np.ndarray:
    return next(downmix_blocks([channels.T])) if channels.size else channels[0]


def _find_quietest_frame(powers: np.ndarray) -> int:
    """Return the frame at which to cut `powers`. The first third and the last frames are not candidates."""
    levels = compute_loudness_db(powers, count_feature_frames(_PAUSE_WINDOW_SECONDS))
    last_frame = len(powers) - count_feature_frames(_MIN_REMAINDER_SECONDS) - 1
    cut_frame = find_best_pause(range(len(powers)), -levels, len(powers) // 3, last_frame)
    assert cut_frame is not None
    return cut_frame
