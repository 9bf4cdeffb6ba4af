"""Recognize a corpus, then score it."""

import time
from collections import Counter
from dataclasses import replace

from asr.corpus import read_corpus
from asr.errors import InputError
from asr.recognizer import Recognizer
from asr.scoring.normalizer_set import NormalizerSet
from asr.scoring.score import RecognitionStats, Score, TranscriptPairs, score_pairs
from asr.support.arguments import check_argument_types
from asr.support.files import StrPath
from asr.support.progress import ProgressCallback, ignore_progress
from asr.tasks.outcomes import filter_successes
from asr.text.tokenizer import normalize_word, tokenize_transcript


@check_argument_types
def evaluate(
    corpus: StrPath,
    recognizer: Recognizer,
    *,
    exact: bool = False,
    tier: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Score:
    """Recognize `corpus`, or its test split, and count the errors as `wer` does.

    A recording that cannot be read is logged and skipped.
    """
    utterances = read_corpus(corpus, split="test", tier=tier)
    model_words = recognizer.vocabulary.words
    vocabulary = {*model_words, *tokenize_transcript(" ".join(model_words))}  # `mr.` is scored as `mr`
    start_time = time.perf_counter()
    results = list(filter_successes(utterances, recognizer.recognize_all(utterances), "Recognizing", progress))
    recognition_seconds = time.perf_counter() - start_time
    if not results:
        raise InputError("none of its recordings could be read; paths are taken from the manifest's directory", corpus)

    rows = [
        (utterance.text or "", result.text, utterance.name, utterance.speaker, utterance.audio)
        for utterance, result in results
    ]
    references, hypotheses, ids, speakers, audio = zip(*rows, strict=True)
    normalizers = NormalizerSet(references, exact=exact, vocabulary=vocabulary)
    score = score_pairs(TranscriptPairs(references, hypotheses, ids, speakers, audio), normalizers)

    reference_words = score.normalizer.decode("".join(score.reference_codes))
    oov_counts = Counter(word for word in reference_words if normalize_word(word) not in vocabulary)
    audio_seconds = sum(result.seconds for _, result in results)
    is_open_vocabulary = bool(recognizer.vocabulary.pieces)
    stats = RecognitionStats(oov_counts, audio_seconds, recognition_seconds, is_open_vocabulary)
    return replace(score, recognition=stats)
