"""Neural voice activity detection (VAD): a small TDNN that separates speech from music, ringing and noise.

It serves models that were trained on speech alone, and reads the front end's cepstra at any sample rate.
`scripts/train_speech_detector.py` trains it. Where it is uncertain, the bundled English TDNN decides, which is far
slower.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from asr.acoustic.model import AcousticModel
from asr.acoustic.tdnn import apply_residual_layers, apply_tdnn_layer, group_frames
from asr.features.cmvn import compute_utterance_mean
from asr.features.envelope import find_runs
from asr.features.frontend import SpeakerTransform, SpeechSegment
from asr.features.mfcc import FRAME_RATE, MEL_BAND_COUNT, MIN_FREQUENCY_HZ, get_dct_matrix
from asr.features.pitch import PITCH_FEATURE_COUNT
from asr.support.files import BUNDLED_MODEL_DIRECTORY

WEIGHTS_PATH = BUNDLED_MODEL_DIRECTORY.with_name("speech-detector.npz")
DILATIONS = 1, 1, 2, 4, 8, 16  # of the input layer, and then of each residual layer
REFERENCE_SAMPLE_RATE = 16_000  # the inputs are interpolated to this rate's mel bands
FRAMES_PER_STEP = 4  # the subsampling factor
INPUT_DIM = 2 * MEL_BAND_COUNT  # a step holds the means of two pairs of frames
_INPUT_UNIT_DB = 10
_MEAN_RADIUS_FRAME_PAIRS = 50

MIN_LOG_ODDS = -1.0  # a run of frames above this may be speech
CERTAIN_LOG_ODDS = 8.0  # a run with this peak is speech; for a lower peak the bundled model is consulted
MIN_ISOLATED_LOG_ODDS = 0.0  # the same for an isolated sound, as one word gives both nets little evidence
MIN_SHORT_SEGMENT_LOG_ODDS = -3.0
MIN_COMBINED_SCORE = 7.0  # of half the log odds plus the bundled model's speech margin
_MIN_LOUD_RMS_RATIO = 0.1  # of a run's context to the run

# These count feature frames, whatever the frame shift of the model that uses the detector.
MIN_SEGMENT_FRAMES = 60  # a shorter segment, such as one trimmed word, has too little context to be classified
LONG_SEGMENT_FRAMES = 400  # false detections are likelier from here, so both nets must find speech in the same frame
MAX_PAUSE_FRAMES = 60  # non-speech up to this length is kept inside a run, and beside it if it is quiet
MAX_ISOLATED_RUN_FRAMES = 150
MAX_KEPT_EDGE_FRAMES = 120  # so little between a run and the segment's edge is more often missed speech than music
_MIN_CONTEXT_FRAMES = 20  # less non-speech than this beside a run is kept even if it is loud
_EDGE_PADDING_FRAMES = 6
_WINDOW_RADIUS_FRAMES = 80  # of the window that the bundled model scores around a run's peak or edge
_MARGIN_SMOOTHING_FRAMES = 15


class DetectorWeights(NamedTuple):
    input_weights: np.ndarray  # (3 · INPUT_DIM, hidden_dim)
    hidden_weights: np.ndarray  # (layers, 3 · hidden_dim, hidden_dim)
    biases: np.ndarray  # (1 + layers, hidden_dim)
    output_weights: np.ndarray  # (hidden_dim,)
    output_bias: np.ndarray  # (1,)


# The schema of `WEIGHTS_PATH`: {stored name: field name}.
FIELDS_BY_STORED_NAME = {
    "entry": "input_weights",
    "layers": "hidden_weights",
    "biases": "biases",
    "output": "output_weights",
    "output_bias": "output_bias",
}


def remove_non_speech(
    segment: SpeechSegment, sample_rate: int, load_bundled: Callable[[], AcousticModel]
) -> SpeechSegment | None:
    """Return `segment` without its non-speech frames, or None if it has no speech.

    `load_bundled` returns a model with `treats_music_as_silence`. Clear speech and most music never need it.
    """
    if len(segment.frame_indices) < MIN_SEGMENT_FRAMES:
        return segment
    is_speech = _Segmenter(segment, sample_rate, load_bundled).find_speech()
    if is_speech.all():
        return segment
    if not is_speech.any():
        return None
    speech = segment.select_frames(is_speech)
    # If all the speech is marked as quiet, it was quiet only relative to the music.
    return speech._replace(is_quiet=speech.is_quiet & ~speech.is_quiet.all())


class _Segmenter:
    def __init__(self, segment: SpeechSegment, sample_rate: int, load_bundled: Callable[[], AcousticModel]) -> None:
        self._segment = segment
        self._sample_rate = sample_rate
        self._load_bundled = load_bundled
        self._frame_count = len(segment.frame_indices)
        self._log_odds = compute_log_odds(segment.cepstra, sample_rate).repeat(FRAMES_PER_STEP)[: self._frame_count]

    def find_speech(self) -> np.ndarray:
        """Return a mask of the frames to keep."""
        if self._frame_count <= MAX_ISOLATED_RUN_FRAMES:  # one word at most, so it is kept or dropped whole
            return np.full(self._frame_count, self._log_odds.max() > MIN_SHORT_SEGMENT_LOG_ODDS)
        is_candidate = self._log_odds > MIN_LOG_ODDS
        if is_candidate.all() and self._log_odds.max() >= CERTAIN_LOG_ODDS:
            return is_candidate
        for pause in find_runs(~is_candidate):
            is_internal = pause.start > 0 and pause.stop < self._frame_count
            is_candidate[pause] = is_internal and pause.stop - pause.start < MAX_PAUSE_FRAMES
        is_speech = np.zeros(self._frame_count, bool)
        for run in filter(self._is_speech, find_runs(is_candidate)):
            is_speech[self._find_start(run) : self._find_stop(run)] = True
        return is_speech

    def _is_speech(self, run: slice) -> bool:
        peak = run.start + int(self._log_odds[run].argmax())
        if self._log_odds[peak] >= CERTAIN_LOG_ODDS:
            return True
        if self._log_odds[peak] >= MIN_ISOLATED_LOG_ODDS and self._is_isolated(run):
            return True
        if self._frame_count >= LONG_SEGMENT_FRAMES:
            return any(run.start <= frame < run.stop for frame in self._find_speech_frames(peak))
        _, margins = self._compute_margins(peak)
        return self._log_odds[peak] / 2 + margins.max() > MIN_COMBINED_SCORE

    def _is_isolated(self, run: slice) -> bool:
        """Return whether `run` is a short sound with quiet on both sides, as a single word is and music is not."""
        is_short = run.stop - run.start <= MAX_ISOLATED_RUN_FRAMES
        return is_short and not any(self._is_loud(context, run) for context in self._get_contexts(run))

    def _get_contexts(self, run: slice) -> tuple[slice, slice]:
        """Return the frames just before and just after `run`."""
        before = slice(max(run.start - MAX_PAUSE_FRAMES, 0), run.start)
        after = slice(run.stop, min(run.stop + MAX_PAUSE_FRAMES, self._frame_count))
        return before, after

    def _find_start(self, run: slice) -> int:
        if run.start <= MAX_KEPT_EDGE_FRAMES:
            return 0
        context, _ = self._get_contexts(run)
        if not self._is_loud(context, run):
            return context.start
        speech_frames = self._find_speech_frames(run.start + _WINDOW_RADIUS_FRAMES // 2)
        return max(speech_frames[0] - _EDGE_PADDING_FRAMES, 0) if len(speech_frames) else run.start

    def _find_stop(self, run: slice) -> int:
        if self._frame_count - run.stop <= MAX_KEPT_EDGE_FRAMES:
            return self._frame_count
        _, context = self._get_contexts(run)
        if not self._is_loud(context, run):
            return context.stop
        speech_frames = self._find_speech_frames(run.stop - _WINDOW_RADIUS_FRAMES // 2)
        return speech_frames[-1] + 1 + _EDGE_PADDING_FRAMES if len(speech_frames) else run.stop

    def _is_loud(self, context: slice, run: slice) -> bool:
        if context.stop - context.start < _MIN_CONTEXT_FRAMES:
            return False
        return bool(self._compute_rms(context) > _MIN_LOUD_RMS_RATIO * self._compute_rms(run))

    def _compute_rms(self, frames: slice) -> np.floating:
        return self._segment.crop_frames(frames.start, frames.stop).samples.std()

    def _find_speech_frames(self, center: int) -> np.ndarray:
        """Return the frames around `center` whose combined score is above `MIN_COMBINED_SCORE`."""
        frames, margins = self._compute_margins(center)
        return frames[self._log_odds[frames] / 2 + margins > MIN_COMBINED_SCORE]

    def _compute_margins(self, center: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the frames around `center`, and by how many nats the bundled net prefers speech to silence in each."""
        start = max(center - _WINDOW_RADIUS_FRAMES, 0)
        stop = min(center + _WINDOW_RADIUS_FRAMES, self._frame_count)
        bundled = self._load_bundled()
        scores = np.concatenate(
            list(score_with_bundled_model(bundled, self._segment.crop_frames(start, stop), self._sample_rate))
        )
        silence_scores = scores[:, bundled.silence_states].max(axis=1)
        scores[:, bundled.silence_states] = -np.inf
        margins = np.pad(scores.max(axis=1) - silence_scores, _MARGIN_SMOOTHING_FRAMES // 2, "edge")
        smoothed_margins = np.convolve(margins, np.ones(_MARGIN_SMOOTHING_FRAMES), "valid") / _MARGIN_SMOOTHING_FRAMES
        return np.arange(start, stop), smoothed_margins


def score_with_bundled_model(bundled: AcousticModel, segment: SpeechSegment, sample_rate: int) -> Iterator[np.ndarray]:
    """Return the scores of `bundled`, in blocks, for the frames of a `segment` from another model's front end."""
    reanalyzed = bundled.front_end.read_utterance((segment.samples, sample_rate), quiet=True)
    frames = np.rint(segment.center_samples * FRAME_RATE / sample_rate)
    matching_indices = reanalyzed.frame_indices.searchsorted(frames).clip(max=len(reanalyzed.frame_indices) - 1)
    aligned = reanalyzed.select_frames(matching_indices)
    speaker = SpeakerTransform(compute_utterance_mean(aligned.cepstra))
    return bundled.score_observations(bundled.front_end.compute_observations(aligned, speaker))


def compute_log_odds(cepstra: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return the log odds of speech for each step of `FRAMES_PER_STEP` frames."""
    weights = _read_weights()
    x = apply_tdnn_layer(compute_inputs(cepstra, sample_rate), weights.input_weights, weights.biases[0], DILATIONS[0])
    x = apply_residual_layers(x, weights.hidden_weights, weights.biases[1:], DILATIONS[1:])
    return x @ weights.output_weights + weights.output_bias


def compute_inputs(cepstra: np.ndarray, sample_rate: int) -> np.ndarray:
    """Return log mel levels minus their moving mean, which removes gain and channel: (steps, INPUT_DIM)."""
    padded = group_frames(cepstra, FRAMES_PER_STEP).reshape(-1, MEL_BAND_COUNT)
    levels = (padded[::2] + padded[1::2]) @ _build_band_projection(sample_rate)
    sums = np.zeros((len(levels) + 1, MEL_BAND_COUNT), np.float32)
    np.cumsum(levels, axis=0, out=sums[1:])
    indices = np.arange(len(levels))
    starts = np.maximum(indices - _MEAN_RADIUS_FRAME_PAIRS, 0)
    stops = np.minimum(indices + _MEAN_RADIUS_FRAME_PAIRS + 1, len(levels))
    levels -= (sums[stops] - sums[starts]) / (stops - starts).astype(np.float32)[:, None]
    return levels.reshape(-1, INPUT_DIM)


@cache
def _build_band_projection(sample_rate: int) -> np.ndarray:
    """Return the matrix from a sum of two frames' cepstra to their mean levels in `REFERENCE_SAMPLE_RATE`'s bands."""
    centers, reference_centers = (
        np.geomspace(700 + MIN_FREQUENCY_HZ, 700 + rate / 2, MEL_BAND_COUNT + 2)[1:-1]
        for rate in (sample_rate, REFERENCE_SAMPLE_RATE)
    )
    projection = np.array([np.interp(reference_centers, centers, levels) for levels in get_dct_matrix().T], np.float32)
    projection[-PITCH_FEATURE_COUNT:] = 0  # a tonal model's front end stores pitch there
    return projection / (2 * _INPUT_UNIT_DB)


@cache
def _read_weights() -> DetectorWeights:
    with np.load(WEIGHTS_PATH) as arrays:
        fields = {field: arrays[stored_name].astype(np.float32) for stored_name, field in FIELDS_BY_STORED_NAME.items()}
    return DetectorWeights(**fields)
