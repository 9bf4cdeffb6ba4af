"""A speech segment to words: score its frames, search, and read the best path. A first pass adapts to the speaker."""

import threading
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from asr.acoustic.fmllr import MIN_FMLLR_FRAMES, align_and_estimate_fmllr, choose_fmllr_stride
from asr.acoustic.model import AcousticModel
from asr.acoustic.scorer import PruningConfig
from asr.decoder.batching import is_short_segment, select_adaptation_segments
from asr.decoder.beam_search import BeamSearch, DecodingWeights
from asr.decoder.confidence import Calibration, WordHypothesis
from asr.decoder.graph import CompiledVocabulary
from asr.decoder.lattice import Lattice
from asr.decoder.results import Alternative, Result, SearchTrace, Word, build_word
from asr.decoder.second_pass import SecondPassRescorer
from asr.features.cmvn import (
    LEVEL_TOLERANCE_DB,
    compute_cmvn_stats,
    compute_loudness_weights,
    compute_speaker_mean,
    compute_utterance_mean,
    equalize_levels,
    match_level,
)
from asr.features.frontend import SpeakerTransform, SpeechSegment
from asr.features.mfcc import count_feature_frames
from asr.features.transforms import apply_fmllr
from asr.features.vad import MAX_SEGMENT_SECONDS, find_speech_bounds
from asr.support.workers import WorkerPool

FIRST_PASS_PRUNING = PruningConfig(beam=14.0, max_active=30)
# A net that was trained on music and noise loses no accuracy with this narrower beam.
_ROBUST_FIRST_PASS_PRUNING = PruningConfig(beam=11.0, max_active=30)
# Any grapheme may follow any other, so a wider beam finds only more ties.
_OPEN_VOCABULARY_PRUNING = PruningConfig(beam=17.0, max_active=50, narrowing=4.0)
# A grammar has few paths, and no alternative if the correct one is pruned.
GRAMMAR_PRUNING = PruningConfig(beam=40.0, max_active=100, narrowing=8.0)

# For a model that treats music as silence:
_WORD_MARGIN_SECONDS = 0.3
_MAX_MUSIC_FRACTION = 0.15  # of the loud frames, that may be further than that margin from any word
_MIN_WORD_SECONDS = 6.0  # an fMLLR from less recognized speech does harm
_MIN_AUDIO_SECONDS = 7.0  # less audio is unlikely to have that much, so the first pass is skipped

_FMLLR_ROUNDS = 3  # for several segments. More than one round would overfit a single segment to its own errors.
_MIN_FMLLR_CHANGE = 0.03  # the mean squared change in the features below which no further round is needed
_FMLLR_CHANGE_STRIDE = 20  # of the frames on which that is measured


class Decoder:
    """Decodes segments with one acoustic model and one vocabulary. It is thread-safe."""

    def __init__(
        self,
        acoustic: AcousticModel,
        vocabulary: CompiledVocabulary,
        weights: DecodingWeights,
        calibration: Calibration,
        hotwords: Container[str] = (),
        pruning: PruningConfig | None = None,
    ) -> None:
        """`hotwords` are the words that the user added, which the second pass may not rule out."""
        self.acoustic = acoustic
        self.vocabulary = vocabulary
        self.weights = weights
        self.calibration = calibration
        self.pruning = pruning or (_OPEN_VOCABULARY_PRUNING if vocabulary.pieces else acoustic.scorer.pruning)
        self._rescorer = SecondPassRescorer(vocabulary.words, weights.second_pass_weight, hotwords)
        has_second_pass = weights.second_pass_weight and not vocabulary.pieces
        self._text_decoder = acoustic.scorer.create_text_decoder() if has_second_pass else None
        self.max_segment_seconds = self._text_decoder.max_segment_seconds if self._text_decoder else MAX_SEGMENT_SECONDS
        self._unspelled_words = set(vocabulary.words if vocabulary.pieces else ())
        self._thread_local = threading.local()

    def decode_segment(
        self,
        segment: SpeechSegment,
        speaker: SpeakerTransform | None,
        workers: WorkerPool,
        nbest: int = 0,
        *,
        plot: bool = False,
    ) -> Result:
        """Recognize `segment`, adapting to it alone if `speaker` is None. With `plot`, also trace the search."""
        if self.acoustic.scorer.is_batched and not is_short_segment(segment):
            segment = segment.crop_frames(*find_speech_bounds(segment.cepstra))
        segment = self.encode_segment(segment)
        score_blocks: Iterable[np.ndarray] = self._compute_score_blocks(segment, speaker, workers)
        if plot:
            score_blocks = list(score_blocks)
        lattice = self.rescore_lattice(self.search_scores(score_blocks), segment)
        result = self.build_result(lattice, self.calibration.compute_confidences(lattice.words), segment, nbest)
        return replace(result, plot=self._trace_scores(score_blocks, segment, result.words)) if plot else result

    def generate_lattice(
        self, segment: SpeechSegment, speaker: SpeakerTransform | None, workers: WorkerPool
    ) -> Lattice:
        segment = self.encode_segment(segment)
        return self.rescore_lattice(self.search_scores(self._compute_score_blocks(segment, speaker, workers)), segment)

    def encode_segment(self, segment: SpeechSegment) -> SpeechSegment:
        """Return `segment` with any `encoder_output`, which the scorer and the second pass then share."""
        if segment.encoder_output is not None:
            return segment
        return self.acoustic.scorer.encode_segments([segment], self.acoustic.front_end.sample_rate)[0]

    def compute_score_matrix(
        self, segment: SpeechSegment, speaker: SpeakerTransform | None, workers: WorkerPool
    ) -> np.ndarray:
        """Return all the scores of `segment`, (search frames, states)."""
        return np.concatenate(list(self._compute_score_blocks(segment, speaker, workers)))

    def create_search(self) -> BeamSearch:
        return BeamSearch(self.vocabulary.graph, self.acoustic, self.weights)

    def search_scores(self, score_blocks: Iterable[np.ndarray]) -> Lattice:
        return self._get_search().decode(score_blocks, self.pruning)

    def rescore_lattice(self, lattice: Lattice, segment: SpeechSegment) -> Lattice:
        """Apply the second pass, if the model has one. `segment` comes from `encode_segment`."""
        if self._text_decoder and segment.encoder_output is not None and lattice.words:
            return self._rescorer.rescore(lattice, self._text_decoder.create_prefix_scorer(segment.encoder_output))
        return lattice

    def build_result(
        self, lattice: Lattice, confidences: Sequence[float], segment: SpeechSegment, nbest: int
    ) -> Result:
        losses = lattice.find_nbest(nbest, self.vocabulary.format_units) if nbest else {}
        alternatives = tuple(Alternative(text, -loss) for text, loss in losses.items())
        return Result(self.build_timed_words(lattice.words, confidences, segment), 0, alternatives)

    def build_timed_words(
        self, hypotheses: Sequence[WordHypothesis], confidences: Sequence[float], segment: SpeechSegment
    ) -> tuple[Word, ...]:
        """Convert `hypotheses`, which are in search frames of `segment`, to words with times in its recording."""
        words = []
        for hypothesis, confidence in zip(hypotheses, confidences, strict=True):
            text = self.vocabulary.format_units(hypothesis.units)
            phones = [self.acoustic.phones[phone] for phone in hypothesis.phones]
            times = self.acoustic.get_times(segment, hypothesis.phone_boundaries)
            word = build_word(text, phones, times, confidence, segment.channel)
            is_spelled = self.vocabulary.pieces and text not in self._unspelled_words
            words.append(replace(word, spelled=True) if is_spelled else word)
        return tuple(words)

    def trace_search(
        self, segment: SpeechSegment, speaker: SpeakerTransform | None, workers: WorkerPool, words: tuple[Word, ...]
    ) -> SearchTrace:
        """Score and trace a `segment` whose `words` did not come from `decode_segment`."""
        return self._trace_scores(self._compute_score_blocks(segment, speaker, workers), segment, words)

    def adapt_to_recordings(
        self, recordings: Sequence[Iterable[SpeechSegment]], workers: WorkerPool
    ) -> SpeakerTransform | None:
        """Estimate one speaker's transform from a sample of `recordings`, or return None if they have no segment."""
        segments = select_adaptation_segments(recordings)
        return self.estimate_speaker_transform(segments, workers) if segments else None

    def estimate_speaker_transform(
        self, segments: Sequence[SpeechSegment], workers: WorkerPool, *, drops_music: bool = True
    ) -> SpeakerTransform:
        """Estimate the cepstral mean of one speaker's `segments` and, from a first pass over them, an fMLLR."""
        acoustic = self.acoustic
        cepstra = equalize_levels([segment.cepstra for segment in segments])
        speaker = SpeakerTransform(compute_speaker_mean(list(map(compute_cmvn_stats, cepstra))))
        min_frames = count_feature_frames(_MIN_AUDIO_SECONDS) if acoustic.treats_music_as_silence else MIN_FMLLR_FRAMES
        if not acoustic.scorer.adapts_to_speaker or sum(map(len, cepstra)) < min_frames:
            return speaker
        equalized = [segment._replace(cepstra=frames) for segment, frames in zip(segments, cepstra, strict=True)]
        lattices = self._run_first_pass(equalized, speaker, workers)
        if acoustic.treats_music_as_silence:
            if drops_music and (speech := self._remove_music(segments, lattices)):
                return self.estimate_speaker_transform(speech, workers, drops_music=False)
            boundaries = [word.phone_boundaries for lattice in lattices for word in lattice.words]
            if sum(frames[-1] - frames[0] for frames in boundaries) < acoustic.count_frames(_MIN_WORD_SECONDS):
                return speaker
        return self._estimate_fmllr(equalized, lattices, speaker, workers)

    def _run_first_pass(
        self, segments: Sequence[SpeechSegment], speaker: SpeakerTransform, workers: WorkerPool
    ) -> list[Lattice]:
        pruning = _ROBUST_FIRST_PASS_PRUNING if self.acoustic.treats_music_as_silence else FIRST_PASS_PRUNING

        def decode_first_pass(segment: SpeechSegment) -> Lattice:
            return self._get_search().decode(self.acoustic.compute_scores(segment, speaker), pruning)

        return list(workers.map(decode_first_pass, segments))

    def _estimate_fmllr(
        self, segments: Sequence[SpeechSegment], lattices: list[Lattice], speaker: SpeakerTransform, workers: WorkerPool
    ) -> SpeakerTransform:
        """Add to `speaker` the fMLLR for the words in `lattices`. The last of several rounds decodes them again."""
        acoustic = self.acoustic
        features = acoustic.front_end.compute_batch_features([segment.cepstra - speaker.mean for segment in segments])
        sample = np.concatenate([frames[::_FMLLR_CHANGE_STRIDE] for frames in features])
        stride = choose_fmllr_stride(len(segments))
        for round_index in range(_FMLLR_ROUNDS if len(segments) > 1 else 1):
            if round_index == _FMLLR_ROUNDS - 1:
                lattices = self._run_first_pass(segments, speaker, workers)
            sentences = [np.array(lattice.units, np.int32) for lattice in lattices]
            fmllr, _ = align_and_estimate_fmllr(
                acoustic,
                self.vocabulary.pronunciations,
                sentences,
                features,
                speaker.fmllr,
                stride=stride,
                workers=workers,
            )
            speaker = speaker._replace(fmllr=fmllr)
            if np.square(apply_fmllr(sample, fmllr) - sample).mean() < _MIN_FMLLR_CHANGE:
                break
        return speaker

    def _remove_music(self, segments: Sequence[SpeechSegment], lattices: Sequence[Lattice]) -> list[SpeechSegment]:
        """Return the frames of `segments` that are near a word if many loud frames are not, and otherwise nothing.

        Loud frames without words would bias the speaker's mean and fMLLR.
        """
        factor = self.acoustic.subsampling_factor
        margin = self.acoustic.count_frames(_WORD_MARGIN_SECONDS)
        speech = []
        total_weight = music_weight = 0.0
        for segment, lattice in zip(segments, lattices, strict=True):
            is_near_word = np.zeros(len(segment.frame_indices), bool)
            for word in lattice.words:
                start = max(word.phone_boundaries[0] - margin, 0)
                stop = word.phone_boundaries[-1] + margin
                is_near_word[start * factor : stop * factor] = True
            if lattice.words:
                speech.append(segment.select_frames(is_near_word))
            weights = compute_loudness_weights(segment.cepstra)
            total_weight += weights.sum()
            music_weight += weights[~is_near_word].sum()
        return speech if music_weight > _MAX_MUSIC_FRACTION * total_weight else []

    def _compute_score_blocks(
        self, segment: SpeechSegment, speaker: SpeakerTransform | None, workers: WorkerPool
    ) -> Iterator[np.ndarray]:
        """Return lazy score blocks. Any adaptation is done before that, as it uses this thread's search."""
        acoustic = self.acoustic
        if not acoustic.scorer.adapts_to_speaker:
            return acoustic.compute_scores(segment, SpeakerTransform(compute_utterance_mean(segment.cepstra)))
        if speaker:
            cepstra = match_level(segment.cepstra, speaker.mean, LEVEL_TOLERANCE_DB)
            return acoustic.compute_scores(segment._replace(cepstra=cepstra), speaker)
        if not segment.is_quiet.any():
            return acoustic.compute_scores(segment, self.estimate_speaker_transform([segment], workers))
        # Quiet speech is usually a second speaker's, so it gets a separate transform. Turns are whole search frames.
        is_quiet = acoustic.subsample(segment.is_quiet).repeat(acoustic.subsampling_factor)[: len(segment.is_quiet)]
        speakers = {
            value: self.estimate_speaker_transform([segment.select_frames(is_quiet == value)], workers)
            for value in np.unique(is_quiet)
        }
        turns = pairwise([0, *(np.flatnonzero(np.diff(is_quiet)) + 1), len(is_quiet)])
        return chain.from_iterable(
            acoustic.compute_scores(segment.select_frames(slice(start, stop)), speakers[is_quiet[start]])
            for start, stop in turns
        )

    def _trace_scores(
        self, score_blocks: Iterable[np.ndarray], segment: SpeechSegment, words: tuple[Word, ...]
    ) -> SearchTrace:
        """Search `score_blocks` one frame at a time, and record the active tokens for each feature frame."""
        acoustic = self.acoustic
        scores = np.concatenate(list(score_blocks))
        deficits = np.full((len(scores), len(acoustic.phones)), np.inf, np.float32)
        token_counts = np.zeros(len(scores), np.int64)
        search = self._get_search()
        search.start_utterance(self.pruning)
        for t in range(len(scores)):
            search.advance_frames(scores[t : t + acoustic.states_per_phone], frame_count=1)
            tokens = search.get_active_tokens()
            np.minimum.at(deficits[t], acoustic.state_phones[tokens.states], tokens.deficits)
            token_counts[t] = len(tokens.states)
        frames = np.arange(len(segment.frame_indices)) // acoustic.subsampling_factor
        cepstra = segment.cepstra - compute_utterance_mean(segment.cepstra)
        return SearchTrace(
            segment.frame_indices, cepstra, acoustic.phones, deficits[frames], token_counts[frames], words
        )

    def _get_search(self) -> BeamSearch:
        """Return this thread's search, which caches the graph that it has expanded."""
        if not hasattr(self._thread_local, "search"):
            self._thread_local.search = self.create_search()
        return self._thread_local.search
