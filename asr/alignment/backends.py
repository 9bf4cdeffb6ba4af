"""The acoustic scores and Viterbi paths of one recording, for forced alignment.

`load_recording` chooses the backend, and no other alignment code depends on the type of scorer. Every `start` and
`stop` counts search frames of the recording's concatenated speech segments.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from asr.acoustic.alignment import (
    GMM_ACOUSTIC_SCALE,
    NET_DEFICIT_SCALE,
    WIDE_BEAMS,
    ViterbiPath,
    find_gmm_path,
    find_path_from_scores,
)
from asr.acoustic.fmllr import MIN_FMLLR_FRAMES, align_and_estimate_fmllr
from asr.acoustic.graph import AlignmentGraph
from asr.acoustic.model import AcousticModel
from asr.acoustic.recording_scorer import RecordingScorer, prepare_segment
from asr.acoustic.scorer import PreparedFrames
from asr.acoustic.word_graph import WordGraph
from asr.alignment.recording import RecordingFeatures
from asr.audio import AudioSource
from asr.decoder.beam_search import DecodingWeights
from asr.features.cmvn import compute_utterance_mean
from asr.features.frontend import SpeakerTransform, SpeechSegment
from asr.features.mfcc import FRAME_RATE
from asr.features.transforms import apply_fmllr


@dataclass(frozen=True)
class AlignmentBackend(ABC):
    acoustic: AcousticModel
    recording: RecordingFeatures

    acoustic_scale: ClassVar[float]  # of `compute_scores` in an alignment graph
    deficit_scale: ClassVar[float]  # converts differences of scaled scores to the unit of `ViterbiPath.deficits`
    decoding_weights: ClassVar[DecodingWeights]  # for the search that finds anchors

    @property
    def segment_bounds(self) -> list[int]:
        """The search frame at which each speech segment starts, then the frame count."""
        return (-(-self.recording.segment_bounds // self.acoustic.subsampling_factor)).tolist()

    def get_segment(self, start: int, stop: int) -> SpeechSegment:
        factor = self.acoustic.subsampling_factor
        return self.recording.segment.select_frames(slice(start * factor, stop * factor))

    def get_frame_time(self, frame: int) -> float:
        """Return the time in the recording at which `frame` starts."""
        return int(self.recording.segment.frame_indices[frame * self.acoustic.subsampling_factor]) / FRAME_RATE

    @abstractmethod
    def compute_scores(self, start: int, stop: int) -> np.ndarray:
        """Return unadapted scores, (frames, states), in a new array."""

    def compute_decoding_scores(self, start: int, stop: int) -> Iterable[np.ndarray]:
        """Return unadapted scores in blocks, for a beam search."""
        return [self.compute_scores(start, stop)]

    @abstractmethod
    def find_path(
        self, graph: AlignmentGraph, start: int, stop: int, *, exhaustive: bool = False, cmvn_margin: int = 0
    ) -> ViterbiPath | None:
        """Run Viterbi on unadapted scores, and return None if no path survives. `exhaustive` ends with no pruning.

        If CMVN has yet to be applied, its mean includes `cmvn_margin` more frames on each side.
        """

    @abstractmethod
    def find_final_path(self, word_graph: WordGraph, start: int, stop: int) -> tuple[ViterbiPath, np.ndarray | None]:
        """Return the most accurate path, which must exist, and the result of `compute_scores` if that was needed."""


@dataclass(frozen=True)
class GmmBackend(AlignmentBackend):
    """Evaluates the GMMs on demand, with CMVN and fMLLR for each range of frames."""

    acoustic_scale = GMM_ACOUSTIC_SCALE
    deficit_scale = 1 / GMM_ACOUSTIC_SCALE
    decoding_weights = DecodingWeights()

    def compute_scores(self, start: int, stop: int) -> np.ndarray:
        return self.acoustic.gmms.compute_scores(self._compute_features(start, stop))

    def compute_decoding_scores(self, start: int, stop: int) -> Iterable[np.ndarray]:
        segment = self.get_segment(start, stop)
        speaker = SpeakerTransform(compute_utterance_mean(segment.cepstra))
        return replace(self.acoustic, net=None).compute_scores(segment, speaker)

    def find_path(
        self, graph: AlignmentGraph, start: int, stop: int, *, exhaustive: bool = False, cmvn_margin: int = 0
    ) -> ViterbiPath | None:
        features = self._compute_features(start, stop, cmvn_margin)
        return find_gmm_path(graph, self.acoustic.gmms, features, exhaustive=exhaustive)

    def find_final_path(self, word_graph: WordGraph, start: int, stop: int) -> tuple[ViterbiPath, None]:
        features = self._compute_features(start, stop)
        fmllr = self._estimate_fmllr(word_graph, features) if len(features) >= MIN_FMLLR_FRAMES else None
        gmms = self.acoustic.get_gmms(fmllr)
        path = find_gmm_path(word_graph.graph, gmms, apply_fmllr(features, fmllr), exhaustive=True)
        assert path
        return path, None

    def _compute_features(self, start: int, stop: int, cmvn_margin: int = 0) -> np.ndarray:
        mean = compute_utterance_mean(self.get_segment(max(start - cmvn_margin, 0), stop + cmvn_margin).cepstra)
        features = self.acoustic.front_end.compute_features(self.get_segment(start, stop).cepstra - mean)
        return self.acoustic.subsample(features)

    def _estimate_fmllr(self, word_graph: WordGraph, features: np.ndarray) -> np.ndarray | None:
        """If a slot has several readings, the transform is estimated on the best unadapted one."""
        arcs = np.arange(len(word_graph.arcs), dtype=np.int32)
        if len(arcs) > word_graph.arcs[-1].slot_index + 1:
            path = find_gmm_path(word_graph.graph, self.acoustic.gmms, features, exhaustive=True)
            assert path
            arcs = word_graph.trace_arcs(path.nodes)
        pronunciations = word_graph.pronunciations
        fmllr, _ = align_and_estimate_fmllr(self.acoustic, pronunciations, [arcs], [features], beams=WIDE_BEAMS)
        return fmllr


@dataclass(frozen=True)
class PosteriorBackend(AlignmentBackend):
    """Uses the scaled posteriors of a discriminative scorer, whose prepared frames take about a megabyte a minute."""

    scorer: RecordingScorer

    acoustic_scale = 1.0
    deficit_scale = NET_DEFICIT_SCALE
    decoding_weights = DecodingWeights(acoustic_scale=0.15)

    def compute_scores(self, start: int, stop: int) -> np.ndarray:
        return self.scorer.compute_scores(start, stop)

    def find_path(
        self, graph: AlignmentGraph, start: int, stop: int, *, exhaustive: bool = False, cmvn_margin: int = 0
    ) -> ViterbiPath | None:
        return find_path_from_scores(graph, self.compute_scores(start, stop), exhaustive=exhaustive)

    def find_final_path(self, word_graph: WordGraph, start: int, stop: int) -> tuple[ViterbiPath, np.ndarray]:
        scores = self.compute_scores(start, stop)
        path = find_path_from_scores(word_graph.graph, scores, exhaustive=True)
        assert path
        return path, scores


def load_recording(
    audio: AudioSource,
    acoustic: AcousticModel,
    *,
    quiet: bool = False,
    allow_empty: bool = False,
    trim_pauses: bool = False,
) -> AlignmentBackend:
    """Read `audio`, and return the backend for `acoustic`'s scorer.

    The options are those of `RecordingFeatures.from_audio`. Only GMMs need `trim_pauses`, so only they get it.
    """
    uses_gmms = acoustic.scorer.is_generative
    prepared: list[PreparedFrames] = []
    recording = RecordingFeatures.from_audio(
        audio,
        acoustic.front_end,
        quiet=quiet,
        allow_empty=allow_empty,
        trim_pauses=trim_pauses and uses_gmms,
        on_segment=None if uses_gmms else lambda segment: prepared.append(prepare_segment(acoustic, segment)),
    )
    if not prepared:  # also if there is no speech, and so nothing to score
        return GmmBackend(acoustic, recording)
    return PosteriorBackend(acoustic, recording, RecordingScorer(acoustic, prepared))
