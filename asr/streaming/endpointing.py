"""Endpointing of unrestricted speech in a stream: deciding from the first pass's lattice that a phrase has ended."""

from collections.abc import Sequence

from asr.acoustic.model import AcousticModel
from asr.decoder.lattice import Lattice
from asr.streaming.first_pass import IDLE_TIMEOUT_SECONDS, RESTART_OVERLAP_SECONDS

# The trailing silence that ends a phrase, in addition to the lookahead:
_SILENCE_TIMEOUT_SECONDS = 0.16
_LONG_PHRASE_SILENCE_TIMEOUT_SECONDS = 0.09
_LONG_PHRASE_SECONDS = 12


def find_endpoint(lattices: Sequence[Lattice], acoustic: AcousticModel, max_frames: int) -> int | None:
    """Return the frame at which the next phrase starts, or None unless every channel with speech has an endpoint.

    `lattices` has one for each channel. A phrase that has reached `max_frames` is cut even if it has no pause.
    """
    speech_lattices = [lattice for lattice in lattices if lattice.words or lattice.ends_in_speech]
    endpoints = [_find_channel_endpoint(lattice, acoustic, max_frames) for lattice in speech_lattices or lattices]
    return None if None in endpoints else max(filter(None, endpoints), default=0)


def _find_channel_endpoint(lattice: Lattice, acoustic: AcousticModel, max_frames: int) -> int | None:
    frame_count = lattice.frame_count
    overlap_start = frame_count - acoustic.count_frames(RESTART_OVERLAP_SECONDS)
    if frame_count >= max_frames:  # the last word may be incomplete, so cut before the previous one
        return max([overlap_start, *(word.phone_boundaries[0] for word in lattice.words[-2:-1])])
    if lattice.ends_in_speech:
        return None
    if not lattice.words:
        return overlap_start if frame_count >= acoustic.count_frames(IDLE_TIMEOUT_SECONDS) else None
    silence_frames = frame_count - lattice.words[-1].phone_boundaries[-1]
    is_long = frame_count >= acoustic.count_frames(_LONG_PHRASE_SECONDS)
    timeout_seconds = _LONG_PHRASE_SILENCE_TIMEOUT_SECONDS if is_long else _SILENCE_TIMEOUT_SECONDS
    return frame_count - silence_frames // 2 if silence_frames >= acoustic.count_frames(timeout_seconds) else None
