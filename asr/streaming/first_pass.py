"""The first pass over a stream: an incremental beam search that can restart at any recent frame."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from asr.acoustic.scorer import PruningConfig
from asr.decoder.confidence import WordHypothesis
from asr.decoder.decoder import Decoder
from asr.decoder.lattice import Lattice
from asr.decoder.results import Result
from asr.features.channels import separate_speaker_channels
from asr.features.cmvn import compute_utterance_mean
from asr.features.envelope import MIN_SPEECH_SECONDS
from asr.features.frontend import SpeakerTransform, SpeechSegment
from asr.features.mfcc import count_feature_frames
from asr.features.stream_buffer import StreamBuffer
from asr.features.vad import has_speech
from asr.streaming.filler import FillerModel
from asr.streaming.foreground import SpeechLevels, compute_levels_db, detect_low_energy_frames

IDLE_TIMEOUT_SECONDS = 3  # a search with no words restarts after this long
MAX_SEARCH_SECONDS = 30  # any search restarts after this long
RESTART_OVERLAP_SECONDS = 1  # a restart that is not at an endpoint searches at least this much again
SEPARATION_CONTEXT_SECONDS = 3  # over which channels are compared

_CMVN_WINDOW_SECONDS = 4
_MAX_REPLAY_SECONDS = 4  # of stored scores, which a restart can search again


class FirstPass:
    """A search that advances with a stream.

    It covers the stream's search frames `start` to `stop`. Its lattices and arguments count frames from `start`.
    """

    def __init__(
        self,
        decoder: Decoder,
        pruning: PruningConfig,
        buffer: StreamBuffer,
        *,
        has_filler: bool,
        channel: int | None = None,
        start: int = 0,
    ) -> None:
        """Search the 1-based `channel` of `buffer`, or its mix if that is None."""
        self.channel = channel
        self.start = start
        self.stop = start
        self.speech_levels = SpeechLevels(decoder.acoustic.frame_rate)
        self._buffer = buffer
        self._decoder = decoder
        self._acoustic = decoder.acoustic
        self._pruning = pruning
        self._has_filler = has_filler
        self._filler = FillerModel(decoder.acoustic, decoder.weights.acoustic_scale)
        self._recent_scores = deque[np.ndarray](maxlen=decoder.acoustic.count_frames(_MAX_REPLAY_SECONDS))
        self._search = decoder.create_search()
        self._search.start_utterance(pruning)

    def update_lattice(self, lookahead_seconds: float) -> Lattice | None:
        """Search all but the last `lookahead_seconds` of the buffer. Return the lattice, or None before any frame."""
        feature_stop = self._buffer.stop - count_feature_frames(lookahead_seconds)
        stop = -(-feature_stop // self._acoustic.subsampling_factor)
        if stop > self.stop:
            self._advance_search(stop)
        return self._search.get_partial_lattice() if self.stop > self.start else None

    def restart(self, frame: int) -> None:
        """Start a new search at `frame`, or at the earliest stored one, and replay the scores from there."""
        frame_count = self.stop - self.start
        frame = min(max(frame, frame_count - len(self._recent_scores)), frame_count)
        self.start += frame
        self.speech_levels.drop_frames_before(frame)
        self._search.start_utterance(self._pruning)
        if self.stop > self.start:
            replayed = [self._recent_scores[index] for index in range(self.start - self.stop, 0)]
            self._search.advance_frames(np.array(replayed))

    def get_feature_frames(self, start: int, stop: int) -> np.ndarray:
        """Convert the search's frames `start` and `stop` to feature frames of the stream."""
        return (self.start + np.array([start, stop])) * self._acoustic.subsampling_factor

    def extract_segments(self, start: int, stop: int) -> list[SpeechSegment]:
        """Return the audio of frames `start` to `stop`, as a segment for each channel that has a speaker."""
        chunk = self._buffer.get_chunk(*self.get_feature_frames(start, stop).tolist())
        return self._acoustic.front_end.extract_segments(chunk)

    def build_partial_result(self, words: Sequence[WordHypothesis]) -> Result:
        start, stop = self.get_feature_frames(0, self.stop - self.start)
        segment = SpeechSegment.from_frame_indices(np.arange(start, stop + 1))
        confidences = self._decoder.calibration.compute_confidences(words)
        return Result(self._decoder.build_timed_words(words, confidences, segment), self._buffer.seconds, partial=True)

    def _advance_search(self, stop: int) -> None:
        """Score and search the stream's frames from `self.stop` to `stop`."""
        acoustic = self._acoustic
        factor = acoustic.subsampling_factor
        frame_count = stop - self.stop
        window_start = self.stop * factor - count_feature_frames(_CMVN_WINDOW_SECONDS)
        chunk = self._buffer.get_chunk(window_start, self._buffer.stop, self.channel)
        recent = acoustic.front_end.extract_raw_segment(chunk)
        offset = self.stop * factor - chunk.start_frame  # of the first new feature frame in `recent`
        scores = self._compute_scores(recent, offset, frame_count)
        first_frame, remainder = divmod(offset, factor)
        levels_db = acoustic.subsample(compute_levels_db(recent.cepstra)[remainder:])
        self.speech_levels.append_frames(levels_db[first_frame:], self._filler.compute_silence_deficits(scores))
        if self._has_filler:
            is_low_energy = detect_low_energy_frames(levels_db, first_frame=first_frame, frame_rate=acoustic.frame_rate)
            self._filler.add_filler_scores(scores, is_low_energy[:frame_count])
        self._search.advance_frames(scores)
        self._recent_scores.extend(scores)
        self.stop = stop

    def _compute_scores(self, recent: SpeechSegment, offset: int, frame_count: int) -> np.ndarray:
        """Score `frame_count` search frames, from the feature frame `offset` of `recent`, with CMVN over all of it."""
        acoustic = self._acoustic
        context = min(count_feature_frames(acoustic.scorer.context_seconds), offset)
        window = recent.crop_frames(offset - context, len(recent.cepstra))
        if not has_speech(window.cepstra):
            scores = np.empty((frame_count, len(acoustic.self_loops)), np.float32)
            self._filler.force_silence(scores)
            return scores
        speaker = SpeakerTransform(compute_utterance_mean(recent.cepstra))
        observations = acoustic.front_end.compute_observations(window, speaker)
        stop = min(context + frame_count * acoustic.subsampling_factor, len(window.cepstra))
        return np.concatenate(list(acoustic.score_observations(observations, context, stop)))


def find_separate_channels(buffer: StreamBuffer) -> list[int]:
    """Return every channel's number if two or more have their own speech in the last `SEPARATION_CONTEXT_SECONDS`.

    Otherwise return an empty list, as the mix can be searched.
    """
    if buffer.channel_count == 1 or buffer.stop < count_feature_frames(MIN_SPEECH_SECONDS):
        return []
    channels = list(range(1, buffer.channel_count + 1))
    start = buffer.stop - count_feature_frames(SEPARATION_CONTEXT_SECONDS)
    channel_powers = [buffer.get_chunk(start, buffer.stop, channel).powers for channel in channels]
    return channels if len(separate_speaker_channels(channel_powers)) > 1 else []
