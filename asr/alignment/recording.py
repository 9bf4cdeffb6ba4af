"""The features of a whole recording, read in bounded chunks so that its samples are never all in memory."""

from collections.abc import Callable
from os import PathLike
from typing import NamedTuple, Self

import numpy as np

from asr.acoustic.phones import compute_offsets
from asr.audio import AudioSource, Clip, is_pipe, open_audio, probe_audio
from asr.errors import InputError
from asr.features.envelope import apply_max_filter, compute_smoothed_level_db
from asr.features.frontend import FrontEnd, SampleStream, SpeechSegment, concatenate_segments
from asr.features.mfcc import count_feature_frames

LONG_RECORDING_SECONDS = 60  # a longer recording is aligned by its anchors, and is segmented for training
MAX_RECORDING_HOURS = 24
TOO_LONG_MESSAGE = f"is over the limit of {MAX_RECORDING_HOURS} hours for one recording; cut it and its text into parts"

_NOISE_FLOOR_QUANTILE = 0.1
_NOISE_MARGIN_DB = 3.0
_PAUSE_MARGIN_SECONDS = 0.2


class RecordingFeatures(NamedTuple):
    """A recording's cepstra, which take about a megabyte a minute."""

    segment: SpeechSegment  # all its speech segments, concatenated, with no samples
    segment_bounds: np.ndarray  # the feature frame at which each of those starts, then the frame count
    seconds: float

    @classmethod
    def from_audio(
        cls,
        audio: AudioSource,
        front_end: FrontEnd,
        *,
        quiet: bool = False,
        allow_empty: bool = False,
        trim_pauses: bool = False,
        on_segment: Callable[[SpeechSegment], None] | None = None,
    ) -> Self:
        """Read `audio`. A recording with no speech raises `InputError` or, with `allow_empty`, has no frames.

        `trim_pauses` removes the middle of each long pause. `on_segment` receives each segment with its samples.
        """
        if isinstance(audio, str | PathLike | Clip) and not is_pipe(audio):
            _check_max_duration(probe_audio(audio).duration, audio)
        rate = front_end.sample_rate
        stream = SampleStream((mix[:, None] for mix in open_audio(audio, rate, quiet=quiet)), rate)
        segments = []
        for chunk_segments in front_end.segment_audio(stream):
            _check_max_duration(stream.seconds, audio)
            for segment in map(_trim_pauses, chunk_segments) if trim_pauses else chunk_segments:
                segments.append(segment._replace(samples=np.empty(0)))
                if on_segment:
                    on_segment(segment)
        if not segments and not allow_empty:
            raise InputError("holds no speech, so it does not fit its text", get_source_name(audio))
        bounds = compute_offsets([len(segment.frame_indices) for segment in segments])
        joined = concatenate_segments(segments) if segments else SpeechSegment.from_frame_indices(np.arange(0))
        return cls(joined, bounds, stream.seconds)


def get_source_name(audio: AudioSource) -> str | None:
    """Return the name of `audio` for messages, or None if it is samples in memory."""
    return None if isinstance(audio, tuple | list) else str(audio)


def _check_max_duration(seconds: float, audio: AudioSource) -> None:
    if seconds > 3600 * MAX_RECORDING_HOURS:
        raise InputError(TOO_LONG_MESSAGE, get_source_name(audio))


def _trim_pauses(segment: SpeechSegment) -> SpeechSegment:
    """Keep the frames near any that is above the noise floor, or all frames if none is.

    Noise biases the cepstral mean, and GMMs score an unfamiliar noise higher as a phone than as silence.
    """
    levels = compute_smoothed_level_db(segment.cepstra)
    is_above_floor = levels > np.quantile(levels, _NOISE_FLOOR_QUANTILE) + _NOISE_MARGIN_DB
    if not is_above_floor.any():
        return segment
    return segment.select_frames(apply_max_filter(is_above_floor, count_feature_frames(_PAUSE_MARGIN_SECONDS)))
