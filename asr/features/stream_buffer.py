"""A buffer of the most recent live audio. It advances in fixed steps, so no result depends on the input block size."""

from collections.abc import Iterable, Iterator
from itertools import tee

import numpy as np

from asr.audio.samples import downmix_blocks
from asr.features.mfcc import FRAME_RATE, MEL_BAND_COUNT, compute_mel_powers
from asr.features.vad import AudioChunk

_WINDOW_RADIUS_FRAMES = 2  # a frame's analysis window overlaps this many frames on each side


class StreamBuffer:
    """Holds the samples and mel powers of feature frames `start` to `stop`, counted from the start of the stream."""

    def __init__(self, sample_rate: int, max_frames: int) -> None:
        """At least the last `max_frames` frames stay available."""
        self.start = 0
        self.stop = 0
        self._sample_rate = sample_rate
        self._max_frames = max_frames
        self._capacity_frames = 2 * max_frames
        self._sample_count = 0  # since the start of the stream
        self._tracks = np.empty((0, 0), np.float32)  # the samples of each channel, then those of their mix
        self._powers = np.empty((1, self._capacity_frames, MEL_BAND_COUNT), np.float32)  # of each track; mono has one

    @property
    def seconds(self) -> float:
        return self._sample_count / self._sample_rate

    @property
    def channel_count(self) -> int:
        return max(len(self._tracks) - 1, 0)

    def consume_blocks(self, blocks: Iterable[np.ndarray], step_frames: int) -> Iterator[bool]:
        """Append `blocks`, each (samples, channels), in steps of `step_frames`. Yield whether each step is the last."""
        steps, steps_to_mix = tee(_resize_blocks(blocks, self._convert_to_samples(step_frames)))
        for step, mix in zip(steps, downmix_blocks(steps_to_mix), strict=True):
            self._append_samples(np.vstack([step.T, mix]))
            self._compute_powers(self._sample_count * FRAME_RATE // self._sample_rate - _WINDOW_RADIUS_FRAMES + 1)
            yield False
        if self._sample_count:
            self._compute_powers(self._sample_count * FRAME_RATE // self._sample_rate + 1)
            yield True

    def get_chunk(self, start: int, stop: int, channel: int | None = None) -> AudioChunk:
        """Return the buffered part of frames `start` to `stop`. The 1-based `channel`, if given, replaces the mix."""
        start = max(start, self.start)
        stop = min(stop, self.stop)
        tracks = self._tracks[:, self._get_sample_offset(start) : self._get_sample_offset(stop)]
        track_index = -1 if channel is None else channel - 1
        powers = self._powers[track_index, start - self.start : stop - self.start]
        return AudioChunk(start, tracks[:-1], tracks[track_index], powers)

    def _append_samples(self, tracks: np.ndarray) -> None:
        """Append `tracks`, (channels + 1, samples). If the buffer is full, first drop all but its last frames."""
        if not self._tracks.size:
            self._tracks = np.empty((len(tracks), self._convert_to_samples(self._capacity_frames)), np.float32)
            if self.channel_count > 1:
                self._powers = np.empty((len(tracks), self._capacity_frames, MEL_BAND_COUNT), np.float32)
        if self._sample_count + tracks.shape[1] >= self._convert_to_samples(self.start + self._capacity_frames - 1):
            start = max(self.stop - self._max_frames, self.start)
            retained = self._tracks[:, self._get_sample_offset(start) :]
            self._tracks[:, : retained.shape[1]] = retained
            self._powers[:, : self.stop - start] = self._powers[:, start - self.start : self.stop - self.start]
            self.start = start
        offset = self._sample_count - self._convert_to_samples(self.start)
        self._tracks[:, offset : offset + tracks.shape[1]] = tracks
        self._sample_count += tracks.shape[1]

    def _compute_powers(self, stop: int) -> None:
        """Compute the mel powers of the frames from `self.stop` to `stop`."""
        context_start = max(self.stop - _WINDOW_RADIUS_FRAMES, 0)
        samples = slice(self._get_sample_offset(context_start), self._get_sample_offset(stop + _WINDOW_RADIUS_FRAMES))
        new_frames = slice(self.stop - context_start, stop - context_start)
        tracks = self._tracks[-len(self._powers) :, samples]
        powers = np.stack([compute_mel_powers(track, self._sample_rate)[new_frames] for track in tracks])
        self._powers[:, self.stop - self.start :][:, : powers.shape[1]] = powers
        self.stop += powers.shape[1]

    def _convert_to_samples(self, frames: int) -> int:
        return frames * self._sample_rate // FRAME_RATE

    def _get_sample_offset(self, frame: int) -> int:
        """Return the index of `frame`'s center in the buffered samples, limited to their end."""
        return min(self._convert_to_samples(frame), self._sample_count) - self._convert_to_samples(self.start)


def _resize_blocks(blocks: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Regroup `blocks` so that all but the last have `size` samples."""
    pending = []
    pending_samples = 0
    for block in blocks:
        pending.append(block)
        pending_samples += len(block)
        if pending_samples >= size:
            *full_blocks, remainder = np.split(np.concatenate(pending), range(size, pending_samples + 1, size))
            yield from full_blocks
            pending = [remainder]
            pending_samples = len(remainder)
    if pending_samples:
        yield np.concatenate(pending)
