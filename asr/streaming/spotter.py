"""Spotting of commands and keywords in other speech, in two stages.

A search with a filler model proposes candidate spans, many of them false. Each is then decoded again by itself and
*verified*: it must score well against the best path through the model's full vocabulary on the same frames. For a model
that a user trained, the `BackgroundModel` must accept it too.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from asr.decoder.decoder import Decoder
from asr.decoder.lattice import Lattice
from asr.decoder.results import Result
from asr.features.cmvn import compute_utterance_mean
from asr.features.frontend import SpeakerTransform, SpeechSegment
from asr.lm.grammar import Grammar
from asr.streaming.background_model import BackgroundModel
from asr.streaming.filler import CandidateSpan, FillerModel, find_candidate_spans
from asr.streaming.foreground import SpeechLevels, compute_levels_db, detect_low_energy_frames
from asr.support.workers import WorkerPool

DEFAULT_MIN_CONFIDENCE = 0.5
EMPTY_RESULT = Result((), 0)

# The bundled model's, with which the regression weights were fitted. A larger scale would inflate the features.
_FITTED_ACOUSTIC_SCALE = 0.075


class VerificationWindow(NamedTuple):
    """The search frames to decode again for `span`, counted from the same origin as its own."""

    start: int
    stop: int
    span: CandidateSpan


type WindowVerifier = Callable[[VerificationWindow], Result]


class VerificationRequest(NamedTuple):
    """The audio of a verification window, with the options for decoding it."""

    segment: SpeechSegment
    span_frames: np.ndarray  # the recording's feature frames at which the candidate starts and ends
    speaker: SpeakerTransform | None
    workers: WorkerPool
    nbest: int = 0


class Spotter(ABC):
    """The logic that commands and keywords share. It is thread-safe."""

    escape_cost: ClassVar[float]  # as in `compile_filler_vocabulary`
    step_seconds: ClassVar[float]  # of a stream, between two updates of the search
    lookahead_seconds: ClassVar[float]  # the right context that a frame of a stream needs before it is scored
    overlap_frames: ClassVar[int] = 0  # as in `FrontEnd.segment_audio`

    def __init__(
        self,
        grammar: Grammar,
        grammar_decoder: Decoder,
        proposal_decoder: Decoder,
        full_decoder: Decoder,
        min_confidence: float | None,
        background_model: BackgroundModel | None,
    ) -> None:
        """`proposal_decoder` has `grammar` with the filler, and `full_decoder` has the model's full vocabulary."""
        self.grammar = grammar
        self.proposal_decoder = proposal_decoder
        self.background_model = background_model
        self._grammar_decoder = grammar_decoder
        self._full_decoder = full_decoder
        self._acoustic = grammar_decoder.acoustic
        self._filler = FillerModel(self._acoustic, grammar_decoder.weights.acoustic_scale)
        self._feature_scale = min(_FITTED_ACOUSTIC_SCALE / grammar_decoder.weights.acoustic_scale, 1.0)
        self._min_confidence = DEFAULT_MIN_CONFIDENCE if min_confidence is None else min_confidence

    @property
    def adaptation_decoder(self) -> Decoder:
        """The decoder whose hypotheses supervise the fMLLR of a named speaker."""
        return self._grammar_decoder

    def spot_segment(
        self, segment: SpeechSegment, speaker: SpeakerTransform | None, workers: WorkerPool, nbest: int
    ) -> list[Result]:
        """Return a result for each detection in `segment`."""
        acoustic = self._acoustic
        # Adapting to the grammar's words would make any speech sound more like them.
        normalization = speaker or SpeakerTransform(compute_utterance_mean(segment.cepstra))
        scores = self._grammar_decoder.compute_score_matrix(segment, normalization, workers)
        levels_db = acoustic.subsample(compute_levels_db(segment.cepstra))
        speech_levels = SpeechLevels(acoustic.frame_rate)
        speech_levels.append_frames(levels_db, self._filler.compute_silence_deficits(scores))
        is_low_energy = detect_low_energy_frames(levels_db, frame_rate=acoustic.frame_rate)
        self._filler.add_filler_scores(scores, is_low_energy | acoustic.subsample(segment.is_quiet))
        spans = find_candidate_spans(self.proposal_decoder.search_scores([scores]), self.grammar)
        return self.verify_spans(spans, speech_levels, partial(self._verify_window, segment, speaker, workers, nbest))

    @abstractmethod
    def verify_spans(
        self, spans: Sequence[CandidateSpan], speech_levels: SpeechLevels, verify_window: WindowVerifier
    ) -> list[Result]:
        """Choose the windows to verify for `spans`, and return the accepted results in order of time."""

    @abstractmethod
    def has_endpoint(self, span: CandidateSpan, speech_levels: SpeechLevels) -> bool:
        """Return whether enough of a stream has followed `span` to verify it."""

    @abstractmethod
    def verify_segment(self, request: VerificationRequest) -> Result:
        """Decode the audio of one window, and return its detection or `EMPTY_RESULT`."""

    def _verify_window(
        self,
        segment: SpeechSegment,
        speaker: SpeakerTransform | None,
        workers: WorkerPool,
        nbest: int,
        window: VerificationWindow,
    ) -> Result:
        search_frames = np.array([window.start, window.stop, window.span.start, window.span.stop])
        feature_frames = (search_frames * self._acoustic.subsampling_factor).clip(0, len(segment.frame_indices))
        start, stop, span_start, span_stop = feature_frames.tolist()
        span_frames = segment.frame_indices[[span_start, span_stop - 1]]
        cropped = segment.crop_frames(start, stop)
        return self.verify_segment(VerificationRequest(cropped, span_frames, speaker, workers, nbest))

    def _compare_paths(self, lattice: Lattice, full_lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
        """Return the cumulative deficit of `lattice`'s best path, and its log-likelihood ratio to `full_lattice`'s.

        Both have shape (frames + 1,), and are on the scale of the regression weights.
        """
        deficits = self._feature_scale * lattice.compute_cumulative_deficits()
        return deficits, self._feature_scale * full_lattice.compute_cumulative_deficits() - deficits
