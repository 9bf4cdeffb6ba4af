"""Assigning a channel to each tier, where the speakers of a multi-channel recording overlap.

The mix of two simultaneous speakers fits neither transcript, so each utterance should take its speaker's channel.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from asr.annotations import Segment, Transcript
from asr.audio import Clip, open_channels
from asr.corpus.utterance import Utterance
from asr.errors import InputError

_SAMPLE_RATE = 8000
_CONTEXT_SECONDS = 60  # analyzed on each side of the first overlap
_MIN_SPEECH_FRAMES = 5  # at full speech power, for a tier to claim a channel
_MIN_POWER_RATIO = 4.0  # of that channel over any other


def assign_tier_channels(utterances: list[Utterance], transcript: Transcript) -> list[Utterance]:
    """Give each of `utterances` its tier's channel, if tiers overlap and the channels hold different speakers.

    `utterances` has one item for each segment of `transcript`. A tier takes the channel that is loud while only that
    tier is labelled. Tiers that never speak alone take the remaining channels in order, which is Montreal Forced
    Aligner's convention.
    """
    overlap_time = _find_first_overlap(utterances)
    if overlap_time is None or any(utterance.channel for utterance in utterances):
        return utterances
    start = max(overlap_time - _CONTEXT_SECONDS, 0.0)
    powers = _compute_speaker_powers(utterances[0].path, start, overlap_time + _CONTEXT_SECONDS)
    if len(powers) < 2:
        return utterances
    channels = _match_channels(transcript.segments, powers, start)
    return [
        replace(utterance, channel=channels.get(segment.tier_index))
        for utterance, segment in zip(utterances, transcript.segments, strict=True)
    ]


def _find_first_overlap(utterances: Sequence[Utterance]) -> float | None:
    """Return the first time at which two tiers are labelled at once. `utterances` are sorted by their starts."""
    ends: dict[str | None, float] = {}
    for utterance in utterances:
        start = utterance.start or 0.0
        if any(end > start for tier, end in ends.items() if tier != utterance.tier):
            return start
        ends[utterance.tier] = utterance.end or np.inf
    return None


def _compute_speaker_powers(path: Path, start: float, end: float) -> dict[int, np.ndarray]:
    """Return the power in each frame of each channel that has a speaker of its own, relative to its loud frames."""
    try:
        if next(open_channels(Clip(path, start, start + 0.1), _SAMPLE_RATE, quiet=True)).shape[1] == 1:
            return {}
        samples = np.concatenate(list(open_channels(Clip(path, start, end), _SAMPLE_RATE, quiet=True)))
    except InputError, StopIteration:  # an unreadable recording is reported when it is used
        return {}
    # These imports load Numba, which reading a corpus otherwise does not need.
    from asr.features.channels import separate_speaker_channels
    from asr.features.mfcc import compute_mel_powers

    separated = separate_speaker_channels(
        [compute_mel_powers(np.ascontiguousarray(channel), _SAMPLE_RATE) for channel in samples.T]
    )
    powers = {channel: bands.sum(axis=1, dtype=np.float64) for channel, bands in sorted(separated.items())}
    return {channel: np.minimum(power / _compute_speech_power(power), 1) for channel, power in powers.items()}


def _compute_speech_power(power: np.ndarray) -> float:
    """Return the mean of `power` weighted by itself, which pauses do not lower."""
    return float(power @ power / max(power.sum(), 1e-30)) + 1e-30


def _match_channels(segments: Sequence[Segment], powers: dict[int, np.ndarray], start: float) -> dict[int | None, int]:
    """Return the channel for each tier index that has one. The first frame of `powers` is at the time `start`."""
    from asr.features.mfcc import FRAME_RATE

    tier_indices = sorted({segment.tier_index for segment in segments}, key=lambda index: index or 0)
    channel_powers = np.stack(list(powers.values()))  # (channels, frames)
    times = start + np.arange(channel_powers.shape[1]) / FRAME_RATE
    is_labelled = np.zeros((len(tier_indices), len(times)), bool)
    for segment in segments:
        start_frame, stop_frame = np.searchsorted(times, [segment.start, segment.end])
        is_labelled[tier_indices.index(segment.tier_index), start_frame:stop_frame] = True
    is_alone = is_labelled & (is_labelled.sum(axis=0) == 1)

    channels = {}
    for tier_index, totals in zip(tier_indices, is_alone @ channel_powers.T, strict=True):
        second_total, best_total = np.sort(totals)[-2:]
        if best_total >= max(_MIN_SPEECH_FRAMES, _MIN_POWER_RATIO * second_total):
            channels[tier_index] = list(powers)[totals.argmax()]
    remaining_tiers = [tier_index for tier_index in tier_indices if tier_index not in channels]
    remaining_channels = [channel for channel in powers if channel not in channels.values()]
    if len(remaining_tiers) == len(remaining_channels):
        channels.update(zip(remaining_tiers, remaining_channels, strict=True))
    return channels
