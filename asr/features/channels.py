"""Channel separation: which channels have different speakers, and where one has only crosstalk from another.

Two channels carry the same source wherever their mel band magnitudes are correlated over time. That correlation does
not depend on gain, polarity, a short delay or the microphones' frequency responses.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from asr.features.envelope import (
    MIN_SPEECH_SECONDS,
    MIN_SPEECH_SNR_DB,
    SYLLABLE_WINDOW_FRAMES,
    apply_max_filter,
    compute_loudness_db,
    compute_moving_mean,
)
from asr.features.mfcc import count_feature_frames

_COMMON_BANDS = slice(5, 27)  # every microphone and telephone line passes these
_WINDOW_FRAMES = 51  # of the moving covariance
_MAX_DELAY_SECONDS = 0.25
_MAX_NOISE_FLOOR_DEPTH_DB = 50  # below the loudest frame
_MAX_UNRELATED_CORRELATION = 0.3
_MIN_CROSSTALK_CORRELATION = 0.6
_DOMINANT_POWER_RATIO = 4.0  # a channel with this many times another's power is nearer to the speaker
_MAX_ECHO_POWER_RATIO = 0.03  # to the channel's peak power; a weaker sound may be only reverberation
_CROSSTALK_MARGIN_SECONDS = 0.1
_SPEECH_MARGIN_SECONDS = 0.2
# Spectral subtraction:
_OVERSUBTRACTION_FACTOR = 1.5
_SPECTRAL_FLOOR = 0.1


def separate_speaker_channels(channel_powers: Sequence[np.ndarray]) -> dict[int, np.ndarray]:
    """Return the mel powers, without crosstalk, of each channel that has its own speaker, by 1-based channel number.

    `channel_powers` has one array, (frames, 40), for each channel. The result is empty if the channels carry one
    source and should be mixed.
    """
    channels = [_Channel(number, powers) for number, powers in enumerate(channel_powers, 1)]
    active = [channel for channel in channels if _is_long_enough(channel.is_active)]
    active.sort(key=lambda channel: -channel.power)
    selected: list[_Channel] = []
    for channel in active:
        if not selected or channel.has_distinct_speech(selected):
            selected.append(channel)
    if len(selected) == 1 and len(active) > 1 and active[0].power < _DOMINANT_POWER_RATIO * active[1].power:
        return {}
    return {
        channel.number: channel.remove_crosstalk([other for other in selected if other is not channel])
        for channel in selected
    }


class _Channel:
    def __init__(self, number: int, powers: np.ndarray) -> None:
        self.number = number
        self.powers = powers
        self.magnitudes = np.sqrt(powers[:, _COMMON_BANDS], dtype=np.float64)
        self.variance = _compute_covariance(self.magnitudes, self.magnitudes)  # the power without stationary noise
        self.power = self.variance.sum()
        levels = compute_loudness_db(powers, SYLLABLE_WINDOW_FRAMES)
        noise_floor = max(np.quantile(levels, 0.05), levels.max() - _MAX_NOISE_FLOOR_DEPTH_DB)
        self.is_active = levels > noise_floor + MIN_SPEECH_SNR_DB

    def has_distinct_speech(self, others: list[_Channel]) -> bool:
        """Return whether enough active frames are uncorrelated with, or much louder than, each of `others`."""
        is_distinct = self.is_active & (self.variance > _MAX_ECHO_POWER_RATIO * np.quantile(self.variance, 0.98))
        for other in others:
            is_unrelated = self._compute_correlation(other) < _MAX_UNRELATED_CORRELATION
            is_distinct &= is_unrelated | (self.variance > _DOMINANT_POWER_RATIO * other.variance)
        return _is_long_enough(is_distinct)

    def remove_crosstalk(self, others: list[_Channel]) -> np.ndarray:
        """Return the mel powers with the crosstalk from `others` subtracted, and zeroed where there is nothing else."""
        powers = self.powers
        has_crosstalk = np.zeros_like(self.is_active)
        for other in others:
            power_ratios = self.variance / other.variance
            max_ratio = 0.5 if self.number < other.number else 2  # an equally loud sound goes to the first channel
            is_leak = (self._compute_correlation(other) > _MIN_CROSSTALK_CORRELATION) & (power_ratios < max_ratio)
            has_crosstalk |= is_leak
            leak_ratios = power_ratios[is_leak & other.is_active]
            if len(leak_ratios) >= _WINDOW_FRAMES:
                crosstalk = float(np.median(leak_ratios)) * np.roll(other.powers, self._estimate_delay(other), axis=0)
                powers = np.maximum(powers - _OVERSUBTRACTION_FACTOR * crosstalk, _SPECTRAL_FLOOR * powers)
        is_speech = self.is_active & ~apply_max_filter(has_crosstalk, count_feature_frames(_CROSSTALK_MARGIN_SECONDS))
        is_near_speech = apply_max_filter(is_speech, count_feature_frames(_SPEECH_MARGIN_SECONDS))
        return powers * (is_near_speech | ~apply_max_filter(has_crosstalk, _WINDOW_FRAMES))[:, None]

    def _compute_correlation(self, other: _Channel) -> np.ndarray:
        """Return the correlation with `other` around each frame, whichever channel the sound reaches first."""
        lagging = self._correlate_at_delay(other, self._estimate_delay(other))
        leading = self._correlate_at_delay(other, -other._estimate_delay(self))
        return np.maximum(lagging, leading)

    def _correlate_at_delay(self, other: _Channel, delay_frames: int) -> np.ndarray:
        covariance = _compute_covariance(self.magnitudes, np.roll(other.magnitudes, delay_frames, axis=0))
        return covariance / np.sqrt(self.variance * np.roll(other.variance, delay_frames))

    def _estimate_delay(self, other: _Channel) -> int:
        """Return the lag behind `other`, in frames, that maximizes the cross-correlation of the first differences."""
        deltas = np.diff(self.magnitudes, axis=0)
        other_deltas = np.diff(other.magnitudes, axis=0)
        lags = range(count_feature_frames(_MAX_DELAY_SECONDS))
        return int(np.argmax([np.vdot(deltas[lag:], other_deltas[: len(other_deltas) - lag]) for lag in lags]))


def _is_long_enough(mask: np.ndarray) -> bool:
    return bool(mask.sum() >= count_feature_frames(MIN_SPEECH_SECONDS))


def _compute_covariance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the moving covariance of `a` and `b`, summed over the bands, and floored so that it is a safe divisor."""
    moving_mean = partial(compute_moving_mean, window_frames=_WINDOW_FRAMES, repeat_edges=True)
    return (moving_mean((a * b).sum(axis=1)) - (moving_mean(a) * moving_mean(b)).sum(axis=1)).clip(1e-12)
