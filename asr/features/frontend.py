"""The front end, which training and recognition share. It converts audio to a scorer's input in two stages:

samples ─► VAD ─► MFCCs                    a `SpeechSegment`, which is speaker-independent
CMVN ─► splicing and projection ─► fMLLR   its `Observations`, which are speaker-dependent
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np

from asr.audio import AudioSource, read_audio
from asr.features.bandwidth import extend_bandwidth
from asr.features.channels import separate_speaker_channels
from asr.features.cmvn import compute_utterance_mean, equalize_levels, match_level
from asr.features.mfcc import DYNAMIC_RANGE_DB, FRAME_RATE, compute_cepstra, compute_mel_powers
from asr.features.pitch import PITCH_FEATURE_COUNT, compute_pitch_features
from asr.features.quiet_speech import detect_quiet_speech
from asr.features.transforms import apply_fmllr, build_delta_projection, project_cepstra
from asr.features.vad import MAX_SEGMENT_SECONDS, AudioChunk, find_audible_frames, has_speech, split_audio_at_pauses

_MAX_QUIET_SPEECH_DROP_DB = 30.0  # below the loudest speech
_MAX_ISOLATED_FRAMES = 6  # at either end of a span, separated from the rest by digital silence


class SpeechSegment(NamedTuple):
    """The MFCCs of speech between two pauses. Digital silence is removed, so `frame_indices` may skip values."""

    samples: np.ndarray  # mono, at the front end's sample rate
    center_samples: np.ndarray  # (frames,) the index in `samples` of each frame's center
    frame_indices: np.ndarray  # (frames,) each frame's index in the recording
    cepstra: np.ndarray  # (frames, 40)
    is_quiet: np.ndarray  # (frames,) whether the frame was far quieter than the rest, and was raised to their level
    channel: int | None = None  # 1-based; None for the mix of all channels
    encoder_output: np.ndarray | None = None  # of a pretrained encoder for `samples`, if it has been computed

    @classmethod
    def from_frame_indices(cls, frame_indices: np.ndarray) -> Self:
        """Return a segment with no audio, which can only convert frames to times."""
        empty = np.empty(0, np.int64)
        return cls(empty, empty, frame_indices, empty, empty)

    def select_frames(self, selection: slice | np.ndarray) -> Self:
        """Return the frames in `selection`, a slice, a mask or indices. All the samples are kept."""
        return self._replace(
            center_samples=self.center_samples[selection],
            frame_indices=self.frame_indices[selection],
            cepstra=self.cepstra[selection],
            is_quiet=self.is_quiet[selection],
        )

    def crop_frames(self, start: int, stop: int) -> Self:
        """Return frames `start` to `stop`, with only their own samples."""
        cropped = self.select_frames(slice(start, stop))
        start_sample = cropped.center_samples[0]
        stop_sample = self.center_samples[stop] if stop < len(self.center_samples) else None
        return cropped._replace(
            samples=self.samples[start_sample:stop_sample],
            center_samples=cropped.center_samples - start_sample,
            encoder_output=None,
        )

    def convert_bounds_to_seconds(self, bounds: Sequence[int]) -> list[float]:
        """Return the recording's times for `bounds`: the start frames of consecutive units, then their stop frame."""
        starts = self.frame_indices[bounds[:-1]]
        last = self.frame_indices[bounds[-1] - 1]
        frame_count = bounds[-1] - bounds[0]
        if last - starts[0] >= frame_count > 0:
            # The units span digital silence. A few frames on its far side are timed as if adjacent to the rest.
            indices = self.frame_indices[bounds[0] : bounds[-1]].copy()
            isolated_count = min(_MAX_ISOLATED_FRAMES, (frame_count - 1) // 2)
            inner_stop = frame_count - isolated_count
            indices[:isolated_count] = indices[isolated_count] - np.arange(isolated_count, 0, -1)
            indices[inner_stop:] = indices[inner_stop - 1] + np.arange(1, isolated_count + 1)
            starts = indices.take(np.subtract(bounds[:-1], bounds[0]), mode="clip")
            last = indices[-1]
        # Frames are centered on their times, so the segment ends at the time of its last frame.
        return (np.append(starts, min(last + 1, self.frame_indices[-1])) / FRAME_RATE).tolist()


class SpeakerTransform(NamedTuple):
    """The normalization of one speaker and microphone."""

    mean: np.ndarray  # the cepstral mean that CMVN subtracts
    fmllr: np.ndarray | None = None  # [A b], if there was enough speech to estimate it


@dataclass(frozen=True)
class Observations:
    """A segment at each stage of the front end, as different scorers read different stages."""

    samples: np.ndarray
    center_samples: np.ndarray  # (frames,) as in `SpeechSegment`
    cepstra: np.ndarray  # (frames, 40) after CMVN
    encoder_output: np.ndarray | None
    front_end: FrontEnd
    fmllr: np.ndarray | None

    @property
    def sample_rate(self) -> int:
        return self.front_end.sample_rate

    @cached_property
    def features(self) -> np.ndarray:
        """`cepstra` after the projection and any fMLLR, (frames, 40). They are computed only if a scorer reads them."""
        return self.front_end.compute_features(self.cepstra, self.fmllr)


@dataclass(frozen=True)
class FrontEnd:
    """The feature settings that a model was trained with, which recognition must repeat."""

    sample_rate: int
    extends_bandwidth: bool = True  # whether bands that a telephone or a codec removed are estimated
    projection: np.ndarray = field(default_factory=build_delta_projection)  # LDA+MLLT, once training has estimated it
    has_pitch: bool = False  # whether pitch features replace the last cepstra, which carry little information

    def segment_audio(
        self, blocks: Iterable[np.ndarray], *, max_seconds: int = MAX_SEGMENT_SECONDS, overlap_frames: int = 0
    ) -> Iterator[list[SpeechSegment]]:
        """Split `blocks` as `split_audio_at_pauses` does, and yield the speech segments of each chunk."""
        chunks = split_audio_at_pauses(blocks, self.sample_rate, max_seconds=max_seconds, overlap_frames=overlap_frames)
        return map(self.extract_segments, chunks)

    def extract_segments(self, chunk: AudioChunk) -> list[SpeechSegment]:
        """Return a segment for each channel of `chunk` with its own speaker, or for the mix, if it has speech."""
        analyzed = (self._analyze_chunk(source, channel) for channel, source in self._separate_channels(chunk))
        return [segment for segment, is_speech in analyzed if is_speech]

    def extract_raw_segment(self, chunk: AudioChunk) -> SpeechSegment:
        """Return every frame of `chunk`'s mix, with no VAD or level correction. This is fast enough for live audio."""
        cepstra = self._extend_bandwidth(compute_cepstra(chunk.powers))
        return self._build_segment(chunk, np.arange(len(cepstra)), cepstra, np.zeros(len(cepstra), bool), None)

    def read_utterance(self, audio: AudioSource, *, quiet: bool = False) -> SpeechSegment:
        """Read the mix of `audio` as one segment, whether or not it has speech. `quiet` is as for `read_audio`."""
        mix = read_audio(audio, self.sample_rate, quiet=quiet)
        chunk = AudioChunk(0, mix[None], mix, compute_mel_powers(mix, self.sample_rate))
        segment, _ = self._analyze_chunk(chunk, None, use_vad=False)
        return segment

    def compute_observations(self, segment: SpeechSegment, speaker: SpeakerTransform) -> Observations:
        """Return the x_t of b_j(x_t): `segment` normalized by `speaker`."""
        cepstra = segment.cepstra - speaker.mean
        return Observations(
            segment.samples, segment.center_samples, cepstra, segment.encoder_output, self, speaker.fmllr
        )

    def compute_features(self, normalized_cepstra: np.ndarray, fmllr: np.ndarray | None = None) -> np.ndarray:
        """Splice and project one utterance's cepstra after CMVN, and apply any `fmllr`."""
        return apply_fmllr(self.compute_batch_features([normalized_cepstra])[0], fmllr)

    def compute_batch_features(self, normalized_cepstra: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Splice and project the cepstra of several utterances at once, with no fMLLR."""
        return project_cepstra(normalized_cepstra, self.projection)

    def _separate_channels(self, chunk: AudioChunk) -> list[tuple[int | None, AudioChunk]]:
        """Return the number and audio of each channel that has its own speaker, or else None and the mix."""
        channels = chunk.channels if len(chunk.channels) > 1 else ()
        channel_powers = [compute_mel_powers(samples, self.sample_rate)[: len(chunk.powers)] for samples in channels]
        return [
            (channel, chunk._replace(mix=chunk.channels[channel - 1], powers=powers))
            for channel, powers in separate_speaker_channels(channel_powers).items()
        ] or [(None, chunk)]

    def _analyze_chunk(
        self, chunk: AudioChunk, channel: int | None, *, use_vad: bool = True
    ) -> tuple[SpeechSegment, bool]:
        """Return the segment of `chunk`'s mix, and whether it has speech, which is assumed without `use_vad`."""
        powers, is_quiet = _amplify_quiet_speech(chunk.powers)
        frames = find_audible_frames(powers)
        if not len(frames):
            frames = np.arange(1)  # one frame is too short for any word
        cepstra = compute_cepstra(powers[frames])
        is_quiet = is_quiet[frames]
        is_speech = not use_vad or has_speech(cepstra)
        cepstra[~is_quiet] = self._extend_bandwidth(cepstra[~is_quiet])
        if is_quiet.any():
            loud_mean = compute_utterance_mean(cepstra[~is_quiet])
            cepstra[is_quiet] = match_level(self._extend_bandwidth(cepstra[is_quiet]), loud_mean)
        return self._build_segment(chunk, frames, cepstra, is_quiet, channel), is_speech

    def _extend_bandwidth(self, cepstra: np.ndarray) -> np.ndarray:
        return extend_bandwidth(cepstra) if self.extends_bandwidth else cepstra

    def _build_segment(
        self, chunk: AudioChunk, frames: np.ndarray, cepstra: np.ndarray, is_quiet: np.ndarray, channel: int | None
    ) -> SpeechSegment:
        """`frames` are the indices in `chunk` of the frames of `cepstra`."""
        if self.has_pitch:
            cepstra[:, -PITCH_FEATURE_COUNT:] = compute_pitch_features(chunk.mix, self.sample_rate, frames)
        center_samples = frames * self.sample_rate // FRAME_RATE
        return SpeechSegment(chunk.mix, center_samples, chunk.start_frame + frames, cepstra, is_quiet, channel)


def _amplify_quiet_speech(powers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return mel `powers` with any quiet speech raised to the peak level, and a mask of its frames.

    Without the gain, the pauses and weak bands of that speech would fall outside the MFCCs' dynamic range.
    """
    is_quiet = np.zeros(len(powers), bool)
    frames = find_audible_frames(powers, DYNAMIC_RANGE_DB + _MAX_QUIET_SPEECH_DROP_DB)
    is_quiet[frames] = detect_quiet_speech(powers[frames])
    if is_quiet.any():
        powers = np.where(is_quiet[:, None], powers * (powers.max() / powers[is_quiet].max()), powers)
    return powers, is_quiet


@dataclass(eq=False)
class SampleStream:
    """An iterable of sample blocks that counts the seconds that have been read from it."""

    blocks: Iterable[np.ndarray]
    sample_rate: int
    _sample_count: int = field(default=0, init=False)

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self.blocks:
            self._sample_count += len(block)
            yield block

    @property
    def seconds(self) -> float:
        return self._sample_count / self.sample_rate


def concatenate_segments(segments: Sequence[SpeechSegment]) -> SpeechSegment:
    """Join consecutive `segments` into one, with their levels equalized."""
    samples, center_samples, frame_indices, cepstra, is_quiet, channels, _ = zip(*segments, strict=True)
    offsets = accumulate(map(len, samples), initial=0)
    shifted_centers = [centers + offset for centers, offset in zip(center_samples, offsets, strict=False)]
    return SpeechSegment(
        np.concatenate(samples),
        np.concatenate(shifted_centers),
        np.concatenate(frame_indices),
        np.concatenate(equalize_levels(cepstra)),
        np.concatenate(is_quiet),
        channels[-1],
    )
