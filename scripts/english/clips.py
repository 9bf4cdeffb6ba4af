"""The audio that both nets are trained on: recordings, augmented copies of them, isolated words and music."""

from collections.abc import Iterator, Sequence
from itertools import batched, groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import soxr
from numpy.random import Generator

from asr.features.mfcc import FRAME_RATE
from english.channels import simulate_channel
from english.sounds import SAMPLE_RATE, SoundSampler, normalize_power

SAMPLES_PER_FRAME = SAMPLE_RATE // FRAME_RATE
NON_SPEECH_FRAME = -1  # in `Clip.source_frames`
MIN_SPEED = 0.87
MAX_SPEED = 1.15
SESSION_SIZE = 6  # recordings of one speaker that go through one channel
ADJACENT_MUSIC_PROBABILITY = 0.08
MIN_WORD_FRAMES = 22
MAX_WORD_FRAMES = 75


class Clip(NamedTuple):
    samples: np.ndarray  # int16
    recording_index: int  # of the recording that it was made from
    source_frames: np.ndarray  # for each of its frames, that recording's frame
    speaker: str  # the clips of one speaker share CMVN and fMLLR
    has_all_words: bool = True
    is_augmented: bool = False

    @property
    def float_samples(self) -> np.ndarray:
        return self.samples * np.float32(1 / 32768)

    @property
    def audio(self) -> tuple[np.ndarray, int]:
        return self.float_samples, SAMPLE_RATE


def create_original_clip(samples: np.ndarray, recording_index: int, speaker: str) -> Clip:
    return Clip(_convert_to_int16(samples), recording_index, np.arange(1 + len(samples) // SAMPLES_PER_FRAME), speaker)


def group_sessions(originals: Sequence[Clip]) -> Iterator[Sequence[Clip]]:
    for _, speaker_clips in groupby(originals, attrgetter("speaker")):
        yield from batched(speaker_clips, SESSION_SIZE, strict=False)


class ClipAugmenter:
    def __init__(self, originals: Sequence[Clip], sounds: SoundSampler) -> None:
        self._originals = originals
        self._sounds = sounds

    def augment_session(self, clips: Sequence[Clip], rng: Generator) -> list[Clip]:
        """Return copies of `clips` at one new speed and through one new channel, as a new speaker."""
        speed = _sample_speed(rng)
        speaker = _create_speaker_id(rng)
        parts = [
            self._add_adjacent_music(*_change_speed(clip.float_samples, clip.source_frames, speed), rng)
            for clip in clips
        ]
        session_samples = self._simulate_channel(np.concatenate([samples for samples, _ in parts]), rng)
        clip_samples = np.split(session_samples, np.cumsum([len(samples) for samples, _ in parts]))
        return [
            Clip(samples, clip.recording_index, source_frames, speaker, is_augmented=True)
            for clip, samples, (_, source_frames) in zip(clips, clip_samples, parts, strict=False)
        ]

    def cut_isolated_word(self, clip: Clip, bounds: np.ndarray, is_pause: np.ndarray, rng: Generator) -> Clip | None:
        """Cut out a random word that is next to a pause. `bounds` are the frames between the words and pauses."""
        padded_is_pause = np.pad(is_pause, 1, constant_values=True)
        adjacent_pause_counts = padded_is_pause[:-2].astype(int) + padded_is_pause[2:]
        durations = np.diff(bounds)
        weights = adjacent_pause_counts**3 * ~is_pause * (durations >= MIN_WORD_FRAMES) * (durations <= MAX_WORD_FRAMES)
        if not weights.any():
            return None
        index = rng.choice(len(weights), p=weights / weights.sum())
        pause_durations = np.diff(bounds, prepend=0, append=bounds[-1]) * padded_is_pause
        margins = rng.integers(-2, rng.choice([6, 50]), 2)  # some people trim into the word
        start = bounds[index] - min(margins[0], pause_durations[index])
        stop = bounds[index + 1] + min(margins[1], pause_durations[index + 2])
        samples = clip.float_samples[start * SAMPLES_PER_FRAME : stop * SAMPLES_PER_FRAME]
        samples, source_frames = _change_speed(samples, clip.source_frames[start:stop], _sample_speed(rng))
        samples = self._simulate_channel(samples, rng)
        speaker = _create_speaker_id(rng)
        return Clip(samples, clip.recording_index, source_frames, speaker, has_all_words=False, is_augmented=True)

    def create_music_clip(self, rng: Generator) -> Clip:
        length = int(rng.integers(SAMPLE_RATE, 8 * SAMPLE_RATE))
        samples = self._simulate_channel(self._sounds.sample(length, rng), rng, has_babble=False)
        source_frames = np.full(1 + length // SAMPLES_PER_FRAME, NON_SPEECH_FRAME)
        return Clip(samples, 0, source_frames, _create_speaker_id(rng), has_all_words=False, is_augmented=True)

    def _add_adjacent_music(
        self, samples: np.ndarray, source_frames: np.ndarray, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        if rng.random() > ADJACENT_MUSIC_PROBABILITY:
            return samples, source_frames
        frame_count = int(rng.integers(100, 500))
        order = rng.choice([1, -1])
        music = self._sounds.sample(frame_count * SAMPLES_PER_FRAME, rng) * samples.std() * 10 ** rng.uniform(-0.6, 0.3)
        music_frames = np.full(frame_count, NON_SPEECH_FRAME)
        return np.concatenate([music, samples][::order]), np.concatenate([music_frames, source_frames][::order])

    def _simulate_channel(self, samples: np.ndarray, rng: Generator, *, has_babble: bool = True) -> np.ndarray:
        def sample_talker(length: int) -> np.ndarray:
            speech = self._originals[int(rng.integers(len(self._originals)))].float_samples
            return has_babble * np.resize(normalize_power(np.roll(speech, rng.integers(len(speech)))), length)

        return _convert_to_int16(simulate_channel(samples, self._sounds, sample_talker, rng))


def _create_speaker_id(rng: Generator) -> str:
    return f"copy {rng.integers(1 << 60)}"


def _sample_speed(rng: Generator) -> float:
    return round(rng.triangular(MIN_SPEED, 1, MAX_SPEED), 2)


def _change_speed(samples: np.ndarray, source_frames: np.ndarray, speed: float) -> tuple[np.ndarray, np.ndarray]:
    samples = soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE)
    frames = np.rint(np.arange(1 + len(samples) // SAMPLES_PER_FRAME) * speed).astype(int)
    return samples, source_frames.take(frames, mode="clip")


def _convert_to_int16(samples: np.ndarray) -> np.ndarray:
    return np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16)
