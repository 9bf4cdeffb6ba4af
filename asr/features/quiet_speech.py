"""Detection of speech that is far quieter than the speech around it, such as a distant speaker's.

Normalized by the loud speech's cepstral mean, it would score as silence, so it gets a mean of its own.
"""

import numpy as np

from asr.features.envelope import MIN_SPEECH_SNR_DB, SYLLABLE_WINDOW_FRAMES, compute_loudness_db, find_runs
from asr.features.mfcc import count_feature_frames

_MIN_LEVEL_DROP_DB = 14.0  # the parts of one speaker's sentence differ by less
_PAUSE_DEPTH_DB = 12.0  # below the surrounding syllables
_MIN_LEVEL_STD_DB = 1.5  # hiss and hum vary less
_MIN_SYLLABLE_SECONDS = 0.6  # in total, near the peak level; a breath, a click or a final word has less
_MIN_SENTENCE_SECONDS = 1.3  # including pauses; a deep breath between two sentences is shorter


def detect_quiet_speech(powers: np.ndarray) -> np.ndarray:
    """Return a mask of the frames of mel `powers` that are quiet speech or the pauses around it."""
    is_quiet = np.zeros(len(powers), bool)
    min_frames = count_feature_frames(_MIN_SENTENCE_SECONDS)
    if len(powers) < min_frames:
        return is_quiet
    levels = compute_loudness_db(powers, SYLLABLE_WINDOW_FRAMES)
    is_loud = levels >= levels.max() - _MIN_LEVEL_DROP_DB
    for run in find_runs(~is_loud):
        if run.stop - run.start < min_frames:
            continue
        # Skip the decay and the onset of the adjacent loud speech.
        start = run.start + _find_first_pause(levels[run]) if run.start else 0
        stop = run.stop - _find_first_pause(levels[run][::-1]) if run.stop < len(levels) else run.stop
        if stop - start >= min_frames:
            is_quiet[start:stop] = _is_quiet_speech(levels[start:stop], levels[is_loud])
    return is_quiet


def _is_quiet_speech(levels: np.ndarray, loud_levels: np.ndarray) -> bool:
    """Return whether `levels` vary like syllables, with peaks far below those of `loud_levels`."""
    min_level = max(np.quantile(levels, 0.05) + MIN_SPEECH_SNR_DB, np.sort(levels)[-20] - _PAUSE_DEPTH_DB)
    syllable_levels = levels[levels > min_level]
    return bool(
        len(syllable_levels) >= count_feature_frames(_MIN_SYLLABLE_SECONDS)
        and syllable_levels.std() > _MIN_LEVEL_STD_DB
        and float(np.quantile(syllable_levels, 0.75)) < float(np.quantile(loud_levels, 0.75)) - _MIN_LEVEL_DROP_DB
    )


def _find_first_pause(levels: np.ndarray) -> int:
    """Return the index of the minimum of `levels` before the first onset that follows a pause."""
    floor, peak = np.quantile(levels, [0.05, 0.9])
    running_min = np.minimum.accumulate(levels)
    has_paused = running_min < max(peak - _PAUSE_DEPTH_DB, floor + MIN_SPEECH_SNR_DB / 2)
    onsets = np.flatnonzero((levels > running_min + MIN_SPEECH_SNR_DB) & has_paused)
    return int(levels[: onsets[0] if len(onsets) else len(levels)].argmin())
