"""`Recognizer`, the public object that turns audio into words, and `load`, which opens one."""

import logging
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import chain, repeat
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asr.acoustic.phones import SILENCE, SPECIAL_PHONES
from asr.acoustic.speech_detector import remove_non_speech
from asr.alignment.aligned_text import AlignedText
from asr.alignment.aligner import Aligner
from asr.alignment.recording import get_source_name
from asr.annotations import Word
from asr.audio import AudioSource, RawAudio, open_channels
from asr.audio.live import open_live_audio
from asr.corpus import Utterance
from asr.decoder.batching import BatchPlan, BufferedRecording, encode_short_segments
from asr.decoder.confidence import Calibration
from asr.decoder.decoder import GRAMMAR_PRUNING, Decoder
from asr.decoder.graph import CompiledVocabulary
from asr.decoder.language_check import LanguageCheck
from asr.decoder.results import Result, concatenate_results, merge_channel_results, remove_duplicate_words
from asr.errors import InputError
from asr.features.cmvn import compute_utterance_mean
from asr.features.frontend import SampleStream, SpeakerTransform, SpeechSegment
from asr.lm.grammar import Grammar
from asr.model.record import Model
from asr.model.restriction import restrict_model
from asr.model.storage import read_model, save_model
from asr.model.vocabulary_cache import load_vocabulary
from asr.streaming.background_model import BackgroundModel
from asr.streaming.commands import CommandSpotter
from asr.streaming.filler import compile_filler_vocabulary
from asr.streaming.keywords import KeywordSpotter
from asr.streaming.spotter import Spotter
from asr.streaming.stream_decoding import decode_stream, spot_stream
from asr.support.arguments import check_argument_types
from asr.support.files import StrPath
from asr.support.workers import WorkerPool
from asr.text.labelled_text import remove_speaker_labels
from asr.text.tokenizer import join_words

log = logging.getLogger(__name__)

MAX_NBEST = 100
_UNPICKLED_ATTRIBUTES = "decoder", "spotter", "aligner"

type SpeakerTransforms = dict[str | None, SpeakerTransform | None]  # by speaker name


class SpottingConfig(NamedTuple):
    """The commands or keywords to detect, for a recognizer that does not transcribe all speech."""

    spotter_class: type[Spotter]
    grammar: Grammar
    unrestricted_model: Model  # its vocabulary models all other speech


class _OutputOptions(NamedTuple):
    nbest: int = 0
    plot: bool = False


class Recognizer:
    """Turns audio into words. It is thread-safe, and can be pickled."""

    def __init__(
        self,
        model: Model,
        *,
        jobs: int | None = None,
        spotting: SpottingConfig | None = None,
        min_confidence: float | None = None,
    ) -> None:
        self.model = model
        self.jobs = jobs
        self._spotting = spotting
        self._min_confidence = min_confidence

    def __getstate__(self) -> bytes:
        # As bytes, or joblib would turn the arrays into read-only memory maps, which the kernels are not compiled for.
        return pickle.dumps({name: value for name, value in vars(self).items() if name not in _UNPICKLED_ATTRIBUTES})

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(pickle.loads(state))

    @cached_property
    def vocabulary(self) -> CompiledVocabulary:
        return load_vocabulary(self.model)

    @cached_property
    def decoder(self) -> Decoder:
        model = self.model
        model.acoustic.scorer.load()
        pruning = GRAMMAR_PRUNING if self._spotting else None
        return Decoder(model.acoustic, self.vocabulary, model.weights, model.calibration, model.hotwords, pruning)

    @cached_property
    def spotter(self) -> Spotter | None:
        if not self._spotting:
            return None
        model = self.model
        spotter_class, grammar, unrestricted_model = self._spotting
        create_decoder = partial(
            Decoder, model.acoustic, weights=replace(model.weights, second_pass_weight=0), calibration=model.calibration
        )
        filler_vocabulary = compile_filler_vocabulary(
            grammar, model.read_lexicon(), model.acoustic.phones, spotter_class.escape_cost
        )
        filler_decoder = create_decoder(filler_vocabulary)
        full_decoder = create_decoder(load_vocabulary(unrestricted_model))
        background_model = None if model.acoustic.treats_music_as_silence else _load_background_model(model, grammar)
        return spotter_class(
            grammar, self.decoder, filler_decoder, full_decoder, self._min_confidence, background_model
        )

    @cached_property
    def aligner(self) -> Aligner:
        return Aligner(self.model.acoustic, self.model.create_pronouncer())

    @check_argument_types
    def save(self, folder: StrPath) -> None:
        """Write the model to the directory `folder`, which must be new, empty or an existing model."""
        save_model(self.model, folder)

    @check_argument_types
    def recognize(self, audio: AudioSource, *, nbest: int = 0, plot: bool = False, rate: int | None = None) -> Result:
        """Recognize `audio`: a file, or a `(samples, sample_rate)` pair.

        `nbest` is the number of alternatives to return. With `plot`, the result also holds the trace that
        `asr.formats.plot.plot_search` draws. `rate` is the sample rate of a headerless file.
        """
        self._load_decoders()
        with WorkerPool(self.jobs) as workers:
            recording = self._open_recording(_apply_raw_rate(audio, rate))
            result = self._recognize_recording(recording, None, workers, _OutputOptions(nbest, plot))
        language_check = self._create_language_check()
        language_check.add_result(get_source_name(audio) or "the audio", result)
        language_check.log_warning()
        return result

    @check_argument_types
    def recognize_all(
        self, recordings: Iterable[Utterance], *, nbest: int = 0, plot: bool = False, rate: int | None = None
    ) -> Iterator[Result | InputError]:
        """Yield the result or the error for each of `recordings`, in order. The options are those of `recognize`.

        The recordings of a named speaker are pooled for speaker adaptation.
        """
        recordings = list(recordings)
        sources = [_apply_raw_rate(recording.audio, rate) for recording in recordings]
        plan = BatchPlan(recordings, self.model.acoustic.scorer, pool_speakers=True)
        self._load_decoders()
        transforms = plan.map_large_speakers(partial(self._adapt_to_sources, sources), self.jobs)
        options = _OutputOptions(nbest, plot)
        recognize_batch = partial(self._recognize_batch, sources, plan.speakers, transforms, options)
        language_check = self._create_language_check()
        for recording, outcome in zip(recordings, plan.run_batches(recognize_batch, self.jobs), strict=True):
            if isinstance(outcome, Result):
                language_check.add_result(recording.name, outcome)
            yield outcome
        language_check.log_warning()

    @check_argument_types
    def stream(
        self,
        audio: Iterable | StrPath | None = None,
        sample_rate: Any = 0,
        *,
        rate: int | None = None,
        microphone: bool = False,
        partial: bool = False,
    ) -> Iterator[Result]:
        """Yield a result at the end of each phrase and, if `partial`, whenever the partial hypothesis changes.

        `audio` is an iterable of chunks at `sample_rate`, as arrays or raw bytes, or the path of a pipe, with the
        `rate` of any headerless samples. Without `audio`, `microphone` must be set.
        """
        if (audio is None) != bool(microphone):
            raise InputError("give either audio or microphone=True")
        blocks = open_live_audio(audio, sample_rate or rate, self.model.acoustic.front_end.sample_rate)
        channels: set[int | None] = {1}  # so that the first word from any other channel is already labelled
        last_partial_text = ""
        language_check = self._create_language_check()
        with closing(blocks), WorkerPool(1) as workers:
            for raw_result in self._decode_blocks(blocks, workers, partial):
                result = replace(raw_result, is_unspaced=self.model.is_unspaced)
                if result.words and not result.partial:
                    channels.update(word.channel for word in result.words)
                    last_partial_text = ""
                    language_check.add_result("the audio", result)
                    language_check.log_warning()
                    yield replace(result, words=_clear_single_channel(result.words, channels))
                elif result.text != last_partial_text:  # an empty final result retracts the partial hypothesis
                    last_partial_text = result.text
                    yield replace(result, partial=True)

    @check_argument_types
    def align(self, audio: AudioSource, text: str, *, force: bool = False) -> AlignedText:
        """Return word and phone times for `text` in `audio`. The lines of `text` may start with speaker labels.

        Text that does not match the audio raises `InputError`, unless `force` is set.
        """
        spoken_text, line_speakers = remove_speaker_labels(text)
        aligned = self.aligner.align(audio, spoken_text, line_speakers, force=force)
        return replace(aligned, is_unspaced=self.model.is_unspaced)

    @check_argument_types
    def features(self, audio: AudioSource) -> np.ndarray:
        """Return the HMMs' observations for `audio`: MFCCs after CMVN and the model's projection, (frames, 40)."""
        front_end = self.model.acoustic.front_end
        segment = front_end.read_utterance(audio)
        transform = SpeakerTransform(compute_utterance_mean(segment.cepstra))
        return front_end.compute_observations(segment, transform).features

    @check_argument_types
    def phone_hmm(
        self, phone: str, *, left: str = SPECIAL_PHONES[SILENCE], right: str = SPECIAL_PHONES[SILENCE]
    ) -> Any:
        """Return the states of `phone` between the phones `left` and `right`, as an `asr.hmm.HMM`."""
        from asr.acoustic.phone_hmm import build_phone_hmm  # keeps the HMM library off the start-up path

        return build_phone_hmm(self.model.acoustic, phone, left, right)

    def _create_language_check(self) -> LanguageCheck:
        return LanguageCheck(is_enabled=not self._spotting and self.model.calibration != Calibration())

    def _load_decoders(self) -> None:
        """Evaluate the cached properties now, or each thread would compile a vocabulary and load an encoder."""
        _ = self.decoder, self.spotter

    def _open_recording(self, audio: AudioSource, *, quiet: bool = False) -> BufferedRecording:
        front_end = self.model.acoustic.front_end
        samples = SampleStream(open_channels(audio, front_end.sample_rate, quiet=quiet), front_end.sample_rate)
        segments = front_end.segment_audio(
            samples,
            max_seconds=self.decoder.max_segment_seconds,
            overlap_frames=self.spotter.overlap_frames if self.spotter else 0,
        )
        return BufferedRecording(samples, filter(None, map(self._select_speech, segments)))

    def _select_speech(self, channel_segments: list[SpeechSegment]) -> list[SpeechSegment]:
        """Remove music and other non-speech, unless the acoustic model was trained to score it as silence."""
        acoustic = self.model.acoustic
        if acoustic.treats_music_as_silence:
            return channel_segments
        speech_segments = (
            remove_non_speech(segment, acoustic.front_end.sample_rate, lambda: _read_bundled_model().acoustic)
            for segment in channel_segments
        )
        return [segment for segment in speech_segments if segment is not None]

    def _adapt_to_sources(
        self, sources: Sequence[AudioSource], workers: WorkerPool, indices: list[int]
    ) -> SpeakerTransform | None:
        recordings = [self._open_recording(sources[index], quiet=True) for index in indices]
        return self._adapt_to_recordings(recordings, workers)

    def _adapt_to_recordings(
        self, recordings: Sequence[BufferedRecording], workers: WorkerPool
    ) -> SpeakerTransform | None:
        decoder = self.spotter.adaptation_decoder if self.spotter else self.decoder
        return decoder.adapt_to_recordings([recording.peek_segments() for recording in recordings], workers)

    def _recognize_batch(
        self,
        sources: Sequence[AudioSource],
        speakers: Sequence[str | None],
        large_speaker_transforms: Mapping[str, SpeakerTransform | None],
        options: _OutputOptions,
        workers: WorkerPool,
        indices: list[int],
    ) -> list[Result | InputError]:
        """Recognize the `sources` at `indices`, which include all recordings of any speaker without a transform."""
        recordings = {index: self._open_recording(sources[index]) for index in indices}
        encode_short_segments(recordings.values(), self.model.acoustic)
        transforms: SpeakerTransforms = {None: None}
        for speaker in (speakers[index] for index in indices):
            if speaker and speaker in large_speaker_transforms:
                transforms[speaker] = large_speaker_transforms[speaker]
            elif speaker not in transforms:
                pooled = [recordings[index] for index in indices if speakers[index] == speaker]
                transforms[speaker] = self._adapt_to_recordings(pooled, workers)
        recognize = partial(catch_input_error, self._recognize_recording, workers=workers, options=options)
        # `pop` releases each recording's buffered segments as soon as it is recognized.
        return list(workers.map(lambda index: recognize(recordings.pop(index), transforms[speakers[index]]), indices))

    def _recognize_recording(
        self,
        recording: BufferedRecording,
        transform: SpeakerTransform | None,
        workers: WorkerPool,
        options: _OutputOptions,
    ) -> Result:
        if not 0 <= options.nbest <= MAX_NBEST:
            raise InputError(f"nbest must be from 1 to {MAX_NBEST}, got {options.nbest}")
        segment_options = chain([options], repeat(options._replace(plot=False)))  # only the first segment is plotted
        segment_results = workers.map(
            lambda job: self._decode_channels(job[0], transform, workers, job[1]),
            zip(recording.read_segments(), segment_options, strict=False),
        )
        result = concatenate_results(list(segment_results), options.nbest)
        if self.spotter and self.spotter.overlap_frames:
            result = remove_duplicate_words(result)
        words = _clear_single_channel(result.words, {word.channel for word in result.words})
        alternatives = result.alternatives
        if self.model.is_unspaced:
            alternatives = tuple(replace(entry, text=join_words([entry.text])) for entry in alternatives)
        return Result(words, recording.recording.seconds, alternatives, result.plot, self.model.is_unspaced)

    def _decode_blocks(self, blocks: Iterator[np.ndarray], workers: WorkerPool, partial: bool) -> Iterator[Result]:
        if self.spotter:
            return spot_stream(blocks, self.spotter, workers, partial=partial)
        return decode_stream(
            blocks,
            self.decoder,
            lambda segments: self._decode_channels(self._select_speech(segments), None, workers, _OutputOptions()),
            partial=partial,
        )

    def _decode_channels(
        self,
        channel_segments: list[SpeechSegment],
        transform: SpeakerTransform | None,
        workers: WorkerPool,
        options: _OutputOptions,
    ) -> Result:
        """Decode one time span, which has a segment for each channel with its own speaker."""
        if len(channel_segments) > 1:
            transform = None  # one named speaker cannot be both sides of a call
        results = [self._decode_segment(segment, transform, workers, options) for segment in channel_segments]
        return merge_channel_results(results, options.nbest)

    def _decode_segment(
        self, segment: SpeechSegment, transform: SpeakerTransform | None, workers: WorkerPool, options: _OutputOptions
    ) -> Result:
        nbest, plot = options
        if self.spotter:
            result = concatenate_results(self.spotter.spot_segment(segment, transform, workers, nbest), nbest)
            trace = self.decoder.trace_search(segment, transform, workers, result.words) if plot else None
            return replace(result, plot=trace)
        result = self.decoder.decode_segment(segment, transform, workers, nbest, plot=plot)
        if not self._min_confidence:
            return result
        words = tuple(word for word in result.words if word.confidence >= self._min_confidence)
        return replace(result, words=words, plot=result.plot and replace(result.plot, words=words))


@cache
def _read_bundled_model() -> Model:
    return read_model(None)


def _load_background_model(model: Model, grammar: Grammar) -> BackgroundModel:
    bundled = _read_bundled_model()
    decoder = Decoder(bundled.acoustic, load_vocabulary(bundled), bundled.weights, bundled.calibration)
    return BackgroundModel(decoder, model.acoustic, set(grammar.words))


def _apply_raw_rate(audio: AudioSource, rate: int | None) -> AudioSource:
    """Return `audio` as a headerless file at `rate`, if `rate` is set and `audio` is a path."""
    return RawAudio(audio, rate) if rate is not None and isinstance(audio, str | PathLike) else audio


def _clear_single_channel(words: Iterable[Word], channels: set[int | None]) -> tuple[Word, ...]:
    """Return `words` without channel numbers, unless more than one of `channels` has speech."""
    return tuple(words if len(channels - {None}) > 1 else (replace(word, channel=None) for word in words))


def catch_input_error(function: Callable[..., Result], *args: object, **kwargs: object) -> Result | InputError:
    """Return the result of calling `function`, or the `InputError` that it raises."""
    try:
        return function(*args, **kwargs)
    except InputError as error:
        return error


@check_argument_types
def load(
    model: StrPath | None = None,
    *,
    lexicon: StrPath | None = None,
    lm: StrPath | None = None,
    words: Iterable[str] | None = None,
    grammar: StrPath | None = None,
    keywords: Iterable[str] | None = None,
    add_words: Iterable[str] | StrPath | None = None,
    min_confidence: float | None = None,
    jobs: int | None = None,
) -> Recognizer:
    """Open `model`: a model directory, "english-large", or by default the bundled English model.

    `lexicon` and `lm` (an ARPA file) replace the model's own. `add_words` holds words and phrases, or names a file of
    them, to add to the vocabulary and boost.

    To restrict recognition, give one of `words` (any sequence of them), `grammar` (a JSGF file) and `keywords` (words
    or phrases inside any speech). Words with a confidence below `min_confidence` are dropped. Its default is 0.5 for
    commands and keywords, and otherwise 0.
    """
    if sum(value is not None for value in (lm, words, grammar, keywords)) > 1:
        raise InputError("a language model, words, a grammar and keywords each replace the others; give only one")
    is_restricted = any(value is not None for value in (words, grammar, keywords))
    if add_words is not None and is_restricted:
        raise InputError("words are added to a language model; put them in the words, keywords or grammar instead")
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise InputError(f"min_confidence must be in [0, 1], got {min_confidence}")

    stored_model = read_model(model)
    active_model = stored_model
    if lexicon is not None:
        active_model = replace(active_model, lexicon=Path(lexicon))
    if lm is not None:
        active_model = replace(active_model, lm=Path(lm))
    if add_words is not None:
        active_model = active_model.add_words(add_words)
    spotting = None
    if is_restricted:
        active_model, compiled_grammar = restrict_model(active_model, words, grammar, keywords)
        spotter_class = CommandSpotter if keywords is None else KeywordSpotter
        spotting = SpottingConfig(spotter_class, compiled_grammar, stored_model)
    recognizer = Recognizer(active_model, jobs=jobs, spotting=spotting, min_confidence=min_confidence)
    recognizer._load_decoders()  # so that a corrupt file is reported here, and only once
    return recognizer
