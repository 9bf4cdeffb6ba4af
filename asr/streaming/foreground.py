"""Separating the foreground speaker from low-energy sound, such as a distant speaker, by level."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asr.features.envelope import MIN_SPEECH_SNR_DB, compute_moving_sum
from asr.features.mfcc import MEL_BAND_COUNT, get_dct_matrix

LOW_ENERGY_MARGIN_DB = 8.0  # sound that is this far below a speaker's level is another speaker's
SYLLABLE_RADIUS_SECONDS = 0.15  # on each side of a syllable's peak

_HISTORY_SECONDS = 0.6
_MASKING_SECONDS = 1.5  # for this long after a loud sound, much quieter ones count as low-energy
_MAX_SILENCE_DEFICIT = 0.15  # a frame on which silence scores further below the best state is speech
_NOISE_FLOOR_QUANTILE = 0.1
# 1 / f² at the centre of each mel band of 16 kHz audio, which is close enough for other rates.
_DE_EMPHASIS_WEIGHTS = (np.geomspace(720, 8700, MEL_BAND_COUNT + 2)[1:-1] - 700) ** -2.0


def compute_levels_db(cepstra: np.ndarray) -> np.ndarray:
    """Return each frame's level, smoothed over about 0.1 s. With de-emphasis it is set by vowels, which vary least."""
    band_powers = np.exp((cepstra @ get_dct_matrix().T).astype(np.float64) * (np.log(10) / 10))
    return 10 * np.log10(compute_moving_sum(band_powers @ _DE_EMPHASIS_WEIGHTS))


def detect_low_energy_frames(levels_db: np.ndarray, first_frame: int = 0, *, frame_rate: float) -> np.ndarray:
    """Return for each frame from `first_frame` on whether its syllable is far quieter than the preceding sound."""
    masking_frames = round(_MASKING_SECONDS * frame_rate)
    radius = round(SYLLABLE_RADIUS_SECONDS * frame_rate)
    padded = np.pad(levels_db, (masking_frames, radius), "edge")
    windows = sliding_window_view(padded, masking_frames + 1 + radius)[first_frame:]
    return windows[:, -2 * radius - 1 :].max(axis=1) < windows.max(axis=1) - LOW_ENERGY_MARGIN_DB


class SpeechLevels:
    """The level in dB of each frame that a search has processed, and of `history_frame_count` frames before its first.

    Frame indices are the search's, so the history has negative ones.
    """

    def __init__(self, frame_rate: float) -> None:
        self.history_frame_count = round(_HISTORY_SECONDS * frame_rate)
        self.lookahead_levels = np.empty(0)  # in a stream, those of the frames that the search has yet to process
        self._speech_levels = np.full(self.history_frame_count, -np.inf)  # -inf for silence
        self._sound_levels = np.full(self.history_frame_count, -np.inf)

    def __len__(self) -> int:
        return len(self._speech_levels) - self.history_frame_count

    def append_frames(self, levels_db: np.ndarray, silence_deficits: np.ndarray) -> None:
        """Append a frame for each of `silence_deficits`. The rest of `levels_db` become the `lookahead_levels`."""
        levels_db, self.lookahead_levels = np.split(levels_db, [len(silence_deficits)])
        is_speech = silence_deficits > _MAX_SILENCE_DEFICIT
        self._speech_levels = np.append(self._speech_levels, np.where(is_speech, levels_db, -np.inf))
        self._sound_levels = np.append(self._sound_levels, levels_db)

    def drop_frames_before(self, frame: int) -> None:
        """Make `frame` the new frame 0."""
        self._speech_levels = self._speech_levels[frame:]
        self._sound_levels = self._sound_levels[frame:]

    def clear_frames(self, start: int, stop: int) -> None:
        frames = self._get_slice(start, stop)
        self._speech_levels[frames] = self._sound_levels[frames] = -np.inf

    def get_foreground_threshold_db(self, start: int, stop: int) -> float:
        """Return the minimum level of foreground speech, for the speaker of the frames `start:stop`."""
        return self._speech_levels[self._get_slice(start, stop)].max(initial=-np.inf) - LOW_ENERGY_MARGIN_DB

    def extend_span(
        self, start: int, stop: int, max_gap_before: int, max_gap_after: int, *, by_level: bool
    ) -> tuple[int, int]:
        """Extend the frames `start:stop` over foreground speech, across gaps of up to these numbers of frames.

        With `by_level`, a frame well above the noise floor is speech even if the acoustic model scores it as silence.
        """
        levels = self._speech_levels
        if by_level:
            noise_floor = np.quantile(self._sound_levels[np.isfinite(self._sound_levels)], _NOISE_FLOOR_QUANTILE)
            levels = np.where(self._sound_levels > noise_floor + MIN_SPEECH_SNR_DB, self._sound_levels, levels)
        min_level = levels[self._get_slice(start, stop)].max(initial=-np.inf) - LOW_ENERGY_MARGIN_DB
        speech_frames = np.flatnonzero(levels > min_level) - self.history_frame_count
        earlier = np.append(start, speech_frames[speech_frames < start][::-1])
        later = np.append(stop - 1, speech_frames[speech_frames >= stop])
        first = np.argmax(np.append(-np.diff(earlier) > max_gap_before, True))
        last = np.argmax(np.append(np.diff(later) > max_gap_after, True))
        return int(earlier[first]), int(later[last]) + 1

    def _get_slice(self, start: int, stop: int) -> slice:
        return slice(self.history_frame_count + start, self.history_frame_count + stop)
