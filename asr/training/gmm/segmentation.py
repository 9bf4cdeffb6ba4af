"""Segmenting long recordings into sentences for training, by aligning them with their transcripts.

A new language has no model to align with. A seed model is trained on the corpus's short recordings or, failing those,
on the segments from bootstrap.py. Each iteration then aligns the long recordings, and retrains on what matched.
"""

import logging
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import collect_phone_names
from asr.acoustic.transcripts import IndexedTranscripts
from asr.alignment.aligned_text import SENTENCE_MARGIN_SECONDS
from asr.alignment.aligner import align_matching_unadapted, has_enough_coverage
from asr.alignment.backends import load_recording
from asr.alignment.recording import LONG_RECORDING_SECONDS, RecordingFeatures
from asr.corpus import Utterance
from asr.errors import InputError
from asr.features.frontend import FrontEnd
from asr.lexicon.dictionary import Lexicon
from asr.lexicon.pronouncer import Pronouncer
from asr.lexicon.transcript import TokenizedTranscript
from asr.support.progress import ProgressCallback
from asr.support.workers import WorkerPool
from asr.training.data.dataset import TrainingSet, select_evenly_spaced
from asr.training.data.screening import Durations
from asr.training.data.vocabulary import CorpusVocabulary, get_texts
from asr.training.gmm.monophones import train_seed_model

log = logging.getLogger(__name__)

_PROGRESS_TITLE = "Cutting long recordings"
_IDEOGRAPHS_MESSAGE = (
    "cannot be cut by characters whose sounds are unknown; give --lexicon, or five minutes of short recordings"
)
_NOT_ALIGNED_MESSAGE = (
    "could not be aligned with its text; check that the two belong together, or add some short recordings"
)
_MIN_PAUSE_SECONDS = 0.05  # a cut in continuous speech would clip a word
_MIN_SEED_SECONDS = 300  # of short recordings, for the bootstrap to be skipped
_MAX_BOOTSTRAP_RECORDINGS = 10
_MAX_SEED_UTTERANCES = 400
_MAX_ITERATIONS = 4
_CONVERGED_COVERAGE = 0.98  # a recording with this word coverage is not aligned again
_MIN_COVERAGE_GAIN = 0.02  # in at least one recording, for another iteration to run

type _Example = tuple[Utterance, list[str]]  # a short utterance and its words
type _Transcripts = Mapping[Utterance, TokenizedTranscript]


class _Segmentation(NamedTuple):
    """The result of aligning one long recording. It omits the phone times, which would take far more memory."""

    examples: Sequence[_Example] = ()
    word_coverage: float = 0.0  # the fraction of the transcript's words that were aligned
    is_accepted: bool = False
    summary: str = ""
    has_gaps: bool = False
    error: InputError | None = None  # if the audio could not be read


def segment_with_model(
    sources: Sequence[Utterance],
    durations: Durations,
    acoustic: AcousticModel,
    pronouncer: Pronouncer,
    jobs: int | None,
) -> list[Utterance]:
    """Return `sources` with each long recording replaced by its sentences, as `acoustic` aligns them."""
    long_sources = _select_long_recordings(sources, durations)
    if not long_sources:
        return list(sources)
    sentences, lexicon = pronouncer.pronounce_transcripts(get_texts(long_sources))
    transcripts = _create_transcripts(long_sources, sentences, lexicon)
    with WorkerPool(jobs) as workers:
        return _replace_long_recordings(sources, _segment_recordings(acoustic, transcripts, workers))


def segment_from_flat_start(
    sources: Sequence[Utterance],
    durations: Durations,
    vocabulary: CorpusVocabulary,
    front_end: FrontEnd,
    jobs: int | None,
    progress: ProgressCallback,
) -> list[Utterance]:
    """Return `sources` with each long recording replaced by its sentences, with no initial model.

    `vocabulary` must have been built from the texts of `sources`.
    """
    segmentations = dict.fromkeys(_select_long_recordings(sources, durations), _Segmentation())
    if not segmentations or not vocabulary.words:  # `prepare_language` reports an empty vocabulary
        return list(sources)
    transcripts = _create_transcripts(sources, vocabulary.sentences, vocabulary.lexicon)
    pending = {source: transcripts.pop(source) for source in segmentations}
    short_examples = [(source, transcript.words) for source, transcript in transcripts.items()]
    short_seconds = sum(durations[source.audio] for source in transcripts)
    long_seconds = sum(durations[source.audio] for source in pending)
    progress(_PROGRESS_TITLE, 0)
    with WorkerPool(jobs) as workers:
        examples = short_examples
        if short_seconds < min(_MIN_SEED_SECONDS, long_seconds):
            # The bootstrap relies on vowels and consonants. On ideographs it makes wrong segments that seem to fit.
            if _is_ideographic(collect_phone_names(vocabulary.lexicon)):
                raise InputError(_IDEOGRAPHS_MESSAGE, next(iter(pending)).name)
            examples = short_examples + _bootstrap_examples(pending, front_end, workers)
        for iteration in range(_MAX_ITERATIONS):
            progress(_PROGRESS_TITLE, (iteration + 1) / (_MAX_ITERATIONS + 1))
            if not (examples and pending):
                break
            model = _train_on_examples(examples, vocabulary.lexicon, front_end, workers)
            updated = _segment_recordings(model, pending, workers, quiet=iteration > 0)
            max_gain = max(updated[source].word_coverage - segmentations[source].word_coverage for source in pending)
            segmentations |= updated
            if iteration > 0 and max_gain < _MIN_COVERAGE_GAIN:
                break
            examples = short_examples + [example for result in segmentations.values() for example in result.examples]
            pending = {
                source: transcript
                for source, transcript in pending.items()
                if updated[source].word_coverage < _CONVERGED_COVERAGE
            }
    return _replace_long_recordings(sources, segmentations)


def _select_long_recordings(sources: Sequence[Utterance], durations: Durations) -> list[Utterance]:
    return list(dict.fromkeys(source for source in sources if durations[source.audio] > LONG_RECORDING_SECONDS))


def _is_ideographic(phones: Sequence[str]) -> bool:
    return sum(unicodedata.name(phone[0], "").startswith("CJK") for phone in phones) > len(phones) / 2


def _create_transcripts(
    sources: Sequence[Utterance], sentences: Sequence[list[str]], lexicon: Lexicon
) -> dict[Utterance, TokenizedTranscript]:
    transcripts = {}
    for source, words in zip(sources, sentences, strict=True):
        entries = {word: lexicon[word] for word in words if word in lexicon}
        transcripts[source] = TokenizedTranscript(source.text or "", words, entries)
    return transcripts


def _bootstrap_examples(transcripts: _Transcripts, front_end: FrontEnd, workers: WorkerPool) -> list[_Example]:
    from asr.training.gmm.bootstrap import bootstrap_segments  # scipy.signal takes over half a second to import

    def read_recording(source: Utterance) -> tuple[Utterance, RecordingFeatures, TokenizedTranscript] | None:
        with suppress(InputError):  # it is reported when the recording is aligned
            return source, RecordingFeatures.from_audio(source.audio, front_end, quiet=True), transcripts[source]
        return None

    sources = select_evenly_spaced(list(transcripts), _MAX_BOOTSTRAP_RECORDINGS)
    return bootstrap_segments(filter(None, workers.map(read_recording, sources)), len(sources), front_end, workers)


def _train_on_examples(
    examples: Sequence[_Example], lexicon: Lexicon, front_end: FrontEnd, workers: WorkerPool
) -> AcousticModel:
    """Train monophones on a subset of `examples`. Triphones would overfit it, and align the rest no better."""
    sources, sentences = zip(*select_evenly_spaced(examples, _MAX_SEED_UTTERANCES), strict=True)
    transcripts = IndexedTranscripts.from_sentences(sentences, lexicon, collect_phone_names(lexicon))
    with closing(TrainingSet(sources, transcripts, workers, front_end)) as dataset:
        return train_seed_model(dataset, dataset.utterances)


def _segment_recordings(
    acoustic: AcousticModel, transcripts: _Transcripts, workers: WorkerPool, *, quiet: bool = False
) -> dict[Utterance, _Segmentation]:
    """Align each recording in `transcripts`. `quiet` suppresses the warnings about its audio."""
    results = workers.map(lambda item: _segment_recording(acoustic, *item, quiet=quiet), transcripts.items())
    return dict(zip(transcripts, results, strict=True))


def _segment_recording(
    acoustic: AcousticModel, source: Utterance, transcript: TokenizedTranscript, *, quiet: bool
) -> _Segmentation:
    try:
        backend = load_recording(source.audio, acoustic, quiet=quiet)
    except InputError as error:
        return _Segmentation(error=error)
    aligned_text = align_matching_unadapted(backend, transcript)
    examples = [
        (source.crop(sentence.start, sentence.end, sentence.text), [word.word for word in sentence.words])
        for sentence in aligned_text.sentences(margin=SENTENCE_MARGIN_SECONDS, min_pause=_MIN_PAUSE_SECONDS)
    ]
    word_coverage = len(aligned_text.words) / len(transcript.words)
    is_accepted = has_enough_coverage(aligned_text, word_coverage)
    return _Segmentation(examples, word_coverage, is_accepted, aligned_text.summary(), bool(aligned_text.notable_gaps))


def _replace_long_recordings(
    sources: Sequence[Utterance], segmentations: Mapping[Utterance, _Segmentation]
) -> list[Utterance]:
    """Replace each of `sources` that is in `segmentations` by its sentences, and log one line about it.

    As with short recordings, a wrong transcript is a warning and unreadable audio is an error.
    """
    utterances = []
    failures = []
    for source in sources:
        result = segmentations.get(source)
        if result is None:
            utterances.append(source)
        elif result.error:
            failures.append((logging.ERROR, result.error))
        elif result.is_accepted:
            utterances += [clip for clip, _ in result.examples]
            log.log(logging.WARNING if result.has_gaps else logging.INFO, "%s: %s", source.name, result.summary)
        else:
            failures.append((logging.WARNING, InputError(_NOT_ALIGNED_MESSAGE, source.name)))
    if not utterances:
        raise failures[0][1]
    for level, error in failures:
        log.log(level, "%s", error)
    return utterances
