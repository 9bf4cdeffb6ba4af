"""Detecting a run of manifest rows whose transcripts are offset by one or two rows from their recordings.

A model that is trained on many wrong transcripts learns to fit them, so this check precedes training. Each recording
has a hidden *offset*: its transcript is that many rows below it. Offsets seldom change, so Viterbi decoding finds
them: first from cheap regression scores and then, only if those show an offset, by aligning the rows near each change.
An *offset index* is an index in `_OFFSETS`.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import collect_phone_names
from asr.acoustic.transcripts import IndexedTranscripts
from asr.corpus import Utterance
from asr.errors import InputError
from asr.features.frontend import FrontEnd
from asr.hmm.graph_viterbi import viterbi
from asr.hmm.trellis import StateGraph
from asr.lexicon.dictionary import Lexicon
from asr.support.compiled import kernel
from asr.support.workers import WorkerPool
from asr.training.data.dataset import TrainingSet, Utterances
from asr.training.gmm.monophones import train_seed_model
from asr.training.gmm.transcript_check import compute_transcript_deficit

_OFFSETS = np.array([0, 1, -1, 2, -2])
_OFFSET_DESCRIPTIONS = {1: "one row above", -1: "one row below", 2: "two rows above", -2: "two rows below"}
_MIN_ROWS = 16

# The regression:
_REGRESSION_PHONE_COUNT = 60
_REGRESSION_CEPSTRUM_COUNT = 12
_RIDGE_PENALTY = 200.0
_MAX_REGRESSION_ITERATIONS = 3
_MIN_SPEAKER_ROWS = 5  # speakers with fewer rows share one mean

# The verification by alignment:
_MIN_SUSPECT_ROWS = 5
_CHANGE_CONTEXT_ROWS = 25  # aligned on each side of a change
_MAX_DEFICIT = 30.0
_CHANGE_PENALTY = 3.0  # in log deficit, to which a wrong transcript adds 0.5 to 2
_MIN_Z_SCORE = 2.8  # of the sign test, which needs a run of at least eight rows


def describe_transcript_offset(
    utterances: Sequence[Utterance],
    sentences: Sequence[list[str]],
    lexicon: Lexicon,
    sample_rate: int,
    workers: WorkerPool,
) -> str | None:
    """Return the message with which training would reject the readable `utterances` and their `sentences`, if any."""
    if len(utterances) < _MIN_ROWS:
        return None
    try:
        transcripts = IndexedTranscripts.from_sentences(sentences, lexicon, collect_phone_names(lexicon))
        with closing(TrainingSet(utterances, transcripts, workers, FrontEnd(sample_rate))) as dataset:
            check_transcript_offsets(dataset, dataset.utterances)
    except InputError as error:
        return str(error)
    return None


def check_transcript_offsets(dataset: TrainingSet, utterances: Utterances, model: AcousticModel | None = None) -> None:
    """Raise an `InputError` that names the first row of the first run of offset transcripts in `utterances`.

    Suspect rows are verified by alignment with `model`, or else with seed models that are trained for the purpose.
    """
    if len(utterances) < _MIN_ROWS:
        return
    # For each row and offset index: the row that would hold the transcript, and whether its text is different.
    transcript_rows = (np.arange(len(utterances))[:, None] + _OFFSETS) % len(utterances)
    texts = np.array([utterance.word_ids.tobytes() for utterance in utterances], object)
    _, text_ids = np.unique(texts, return_inverse=True)
    has_different_text = text_ids[transcript_rows] != text_ids[:, None]
    offset_indices = _estimate_offsets(dataset, utterances, transcript_rows)
    if np.choose(offset_indices, has_different_text.T).sum() < _MIN_SUSPECT_ROWS:
        return

    informative_rows = np.flatnonzero(has_different_text.any(axis=1))  # sorted rows may have long runs of one text
    changes = np.flatnonzero(np.diff(offset_indices[informative_rows], prepend=0))
    near_changes = changes[:, None] + np.arange(-_CHANGE_CONTEXT_ROWS, _CHANGE_CONTEXT_ROWS)
    scored_rows = informative_rows[np.unique(near_changes.clip(0, len(informative_rows) - 1))]
    estimated_rows = np.choose(offset_indices, transcript_rows.T)
    models = (model, model) if model else _train_fold_models(dataset, utterances, estimated_rows)

    def compute_row_deficits(row: int) -> list[float]:
        row_model = models[row % 2]
        features = row_model.front_end.compute_features(dataset.read_cepstra(utterances[row]))
        transcripts = (utterances[transcript_row].word_ids for transcript_row in transcript_rows[row])
        return [compute_transcript_deficit(dataset, row_model, features, word_ids) for word_ids in transcripts]

    deficits = list(dataset.workers.map(compute_row_deficits, scored_rows))
    for offset_index, run in _find_significant_runs(-np.log1p(np.minimum(deficits, _MAX_DEFICIT))):
        names = [utterances[row].source.name for row in scored_rows[run] if has_different_text[row, offset_index]]
        end = "the end" if run[-1] == len(scored_rows) - 1 else f"about {names[-1]}"
        direction = _OFFSET_DESCRIPTIONS[_OFFSETS[offset_index]]
        problem = f"from here to {end}, each transcript belongs to the recording {direction}"
        raise InputError(f"{problem}; move the texts back to their rows", names[0])


def _train_fold_models(
    dataset: TrainingSet, utterances: Utterances, transcript_rows: np.ndarray
) -> tuple[AcousticModel, AcousticModel]:
    """Train seed models that score the even and the odd rows, with the transcripts at `transcript_rows`.

    Each is trained on the other half (two-fold cross-validation), so that a wrong estimate cannot confirm itself.
    """
    corrected = [
        replace(utterance, word_ids=utterances[row].word_ids)
        for utterance, row in zip(utterances, transcript_rows, strict=True)
    ]
    return train_seed_model(dataset, corrected[1::2]), train_seed_model(dataset, corrected[::2])


def _find_significant_runs(scores: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yield the offset index and the rows of each run that passes a sign test. `scores` is (rows, offsets)."""
    # Score each pair at the earlier of its two rows, so that a run begins at its first wrong row in either direction.
    recording_rows = (np.arange(len(scores))[:, None] - _OFFSETS.clip(max=0)).clip(max=len(scores) - 1)
    path, _ = _decode_offsets(np.take_along_axis(scores, recording_rows, axis=0), _CHANGE_PENALTY)
    for run in np.split(np.arange(len(path)), 1 + np.flatnonzero(np.diff(path))):
        offset_index = path[run[0]]
        signs = np.sign(scores[run, offset_index] - scores[run, 0])
        if signs.sum() > _MIN_Z_SCORE * np.sqrt(np.count_nonzero(signs)):
            yield offset_index, run


def _estimate_offsets(dataset: TrainingSet, utterances: Utterances, transcript_rows: np.ndarray) -> np.ndarray:
    """Return each row's offset index, by regressing a recording's length and mean cepstrum on its text's phones."""
    _, speaker_ids = np.unique([utterance.source.speaker or "" for utterance in utterances], return_inverse=True)
    speaker_ids = np.where(np.bincount(speaker_ids)[speaker_ids] < _MIN_SPEAKER_ROWS, 0, speaker_ids + 1)
    text_features = _compute_text_features(dataset, utterances)
    audio_features = _compute_audio_features(utterances, speaker_ids)
    results = []
    for initial_index in range(len(_OFFSETS)):  # any offset may be the most frequent, so start once from each
        path = np.full(len(utterances), initial_index)
        for _ in range(_MAX_REGRESSION_ITERATIONS):
            previous_path = path
            scores = _compute_regression_scores(text_features, audio_features, speaker_ids, transcript_rows, path)
            path, path_score = _decode_offsets(scores, np.log(len(utterances)))
            if (path == previous_path).all():
                break
        results.append((path, path_score))
    return max(results, key=lambda result: result[1])[0]


def _compute_text_features(dataset: TrainingSet, utterances: Utterances) -> np.ndarray:
    """Return, for each transcript, its log number of phones and the relative frequencies of the common phones."""
    phone_count = len(dataset.transcripts.phones)
    counts = np.array([np.bincount(dataset.get_phone_ids(row), minlength=phone_count) for row in utterances])
    lengths = counts.sum(axis=1, keepdims=True).clip(1)
    frequencies = counts[:, np.argsort(-counts.sum(axis=0))[:_REGRESSION_PHONE_COUNT]] / lengths
    # The length is scaled up, so that the ridge penalty does not shrink its coefficient.
    return np.hstack([100 * np.log(lengths), frequencies / np.sqrt(frequencies.var(axis=0).mean() + 1e-12)])


def _compute_audio_features(utterances: Utterances, speaker_ids: np.ndarray) -> np.ndarray:
    """Return each recording's log durations and mean cepstrum, centered by speaker and decorrelated."""
    log_durations = np.log([[utterance.frame_count, utterance.speech_frame_count] for utterance in utterances])
    cepstral_means = [utterance.cepstral_mean[1 : 1 + _REGRESSION_CEPSTRUM_COUNT] for utterance in utterances]
    features = np.hstack([log_durations, cepstral_means])
    return np.linalg.qr(features - _compute_group_means(features, speaker_ids))[0]


def _compute_regression_scores(
    text_features: np.ndarray,
    audio_features: np.ndarray,
    speaker_ids: np.ndarray,
    transcript_rows: np.ndarray,
    offset_indices: np.ndarray,
) -> np.ndarray:
    """Return the log density of each row's `audio_features` given the transcript at each offset, (rows, offsets).

    The model is a leave-one-out ridge regression on the pairs that `offset_indices` selects, with Student's t errors.
    """
    paired_features = text_features[transcript_rows[np.arange(len(transcript_rows)), offset_indices]]
    speaker_means = _compute_group_means(paired_features, speaker_ids)
    x = paired_features - speaker_means
    influence = x @ np.linalg.inv(x.T @ x + _RIDGE_PENALTY * np.eye(x.shape[1]))  # of each pair on the coefficients
    coefficients = influence.T @ audio_features
    loo_residuals = (audio_features - x @ coefficients) / (1 - (x * influence).sum(axis=1, keepdims=True))
    variances = (loo_residuals**2).mean(axis=0) + 1e-12
    scores = []
    for rows in transcript_rows.T:
        x = text_features[rows] - speaker_means
        residuals = audio_features - x @ coefficients + (x * influence).sum(axis=1, keepdims=True) * loo_residuals
        scores.append(-(3 * np.log1p(residuals**2 / variances / 3.5) + np.log(variances) / 2).sum(axis=1))
    return np.column_stack(scores)


def _compute_group_means(values: np.ndarray, group_ids: np.ndarray) -> np.ndarray:
    """Return, for each row of `values`, the mean of the rows that have its value in `group_ids`."""
    sums = np.column_stack([np.bincount(group_ids, column) for column in values.T])
    return sums[group_ids] / np.bincount(group_ids)[group_ids, None]


def _decode_offsets(scores: np.ndarray, change_penalty: float) -> tuple[np.ndarray, float]:
    """Return the Viterbi path through `scores`, (rows, offsets), and its score. The offset before row 0 is zero."""
    state_count = len(_OFFSETS)
    transitions = np.exp(-change_penalty * (1 - np.eye(state_count)))
    arc_offsets = np.arange(state_count + 1, dtype=np.int32) * state_count
    arc_targets = np.tile(np.arange(state_count, dtype=np.int32), state_count)
    graph = StateGraph(transitions[0], np.ones(state_count), arc_offsets, arc_targets, transitions.ravel())
    return _find_best_path(graph, scores)


@kernel
def _find_best_path(graph: StateGraph, scores: np.ndarray) -> tuple[np.ndarray, float]:
    return viterbi(graph, len(scores), _get_score, scores, np.inf)


@kernel(allocates=False)
def _get_score(scores: np.ndarray, row: int, offset_index: int) -> float:
    return scores[row, offset_index]
