"""Forced alignment of a corpus, and conversion of aligned sentences to training utterances."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from asr.alignment.aligned_text import SENTENCE_MARGIN_SECONDS, AlignedText
from asr.alignment.aligner import Aligner
from asr.corpus import Utterance
from asr.decoder.batching import BatchPlan
from asr.decoder.results import Result
from asr.errors import InputError
from asr.recognizer import Recognizer, catch_input_error
from asr.support.workers import WorkerPool


def align_all(
    recordings: Sequence[Utterance], recognizer: Recognizer, *, force: bool = False
) -> Iterator[Result | InputError]:
    """Yield the alignment or the error for each of `recordings`, in order. `force` is as for `Recognizer.align`."""
    aligner = recognizer.aligner
    aligner.pronouncer.pronounce_transcripts([recording.text or "" for recording in recordings])  # G2P in one batch
    plan = BatchPlan(recordings, recognizer.model.acoustic.scorer, pool_speakers=False)
    yield from plan.run_batches(partial(_align_batch, aligner, recordings, force), recognizer.jobs)


def _align_batch(
    aligner: Aligner, recordings: Sequence[Utterance], force: bool, workers: WorkerPool, indices: list[int]
) -> list[Result | InputError]:
    align = partial(catch_input_error, _align_utterance, aligner, force=force)
    return list(workers.map(align, [recordings[index] for index in indices]))


def _align_utterance(aligner: Aligner, utterance: Utterance, force: bool) -> AlignedText:
    return aligner.align(utterance.audio, utterance.text or "", utterance.line_speakers, force=force)


def utterances_of(result: AlignedText, recording: Utterance) -> list[Utterance]:
    """Return the sentences of `result` as clips of `recording` to train on, for `asr.corpus.write_manifest`."""
    utterances = []
    for sentence in result.sentences(margin=SENTENCE_MARGIN_SECONDS):
        clip = recording.crop(sentence.start, sentence.end, sentence.text)
        utterances.append(replace(clip, speaker=sentence.speaker or recording.speaker))
    return utterances
