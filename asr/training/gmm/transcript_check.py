"""Finding the utterances whose transcripts do not match their audio.

The measure is the *deficit*: how far the aligned state's log likelihood is below the best state's, in nats per frame.
"""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress, islice

import numpy as np

from asr.acoustic.alignment import (
    MAX_MEAN_DEFICIT,
    WIDE_BEAMS,
    Alignment,
    align_utterances,
    compute_frame_deficits,
    compute_mean_deficit,
)
from asr.acoustic.model import AcousticModel
from asr.acoustic.tree import look_up_states
from asr.alignment.chunks import MAX_LOCAL_DEFICIT
from asr.errors import InputError
from asr.training.data.dataset import TrainingSet, TrainingUtterance
from asr.training.gmm.baum_welch import compute_alignments, run_m_step
from asr.training.state import TrainingState

log = logging.getLogger(__name__)

NO_MATCHING_TRANSCRIPT_MESSAGE = "no recording fits its transcript; check that the texts belong to the files"

# An utterance is an outlier if its deficit exceeds the median by both of these.
_MIN_OUTLIER_NATS = 4.25
_MIN_OUTLIER_DEVIATIONS = 4.5
_MIN_UTTERANCES_FOR_STATISTICS = 10
_MAX_SCORED_FRAMES = 96  # of an utterance

_COMPETITOR_COUNT = 8
_MAX_COMPETITOR_DEFICIT_RATIO = 0.45  # of a correct transcript's deficit to the median of its competitors'
_LOCAL_WINDOW_SECONDS = 1.0


def check_transcripts(
    state: TrainingState, threshold_range: tuple[float, float] = (0, np.inf), *, is_training_data: bool = True
) -> TrainingState:
    """Log and remove the utterances of both splits whose transcripts are wrong.

    The deficit threshold is estimated from the corpus, and clipped to `threshold_range`. `is_training_data` says
    that the model was trained on these utterances; it must then be too small to have memorized them.
    """
    all_utterances = [*state.utterances, *state.held_out]
    features = state.compute_features(all_utterances)
    scoring_state = state
    if state.held_out:  # held-out speech has higher deficits, so score with a model that is updated on both splits
        unaligned = [utterance for utterance in all_utterances if utterance not in state.alignments]
        all_alignments = {**state.alignments, **compute_alignments(state, features, unaligned)}
        scoring_state = run_m_step(replace(state, alignments=all_alignments), features)
    model = scoring_state.model
    alignments = scoring_state.alignments
    deficits = state.dataset.map_utterances(
        lambda utterance: _compute_deficit(model, features[utterance], alignments.get(utterance)), all_utterances
    )
    threshold = np.clip(_estimate_threshold(deficits), *threshold_range)

    # A narrow beam can lose the correct path, so the outliers are realigned with wide beams.
    outliers = list(compress(all_utterances, np.array(deficits) >= threshold))
    realigned = compute_alignments(scoring_state, features, outliers, beams=WIDE_BEAMS)
    rejected = {
        utterance: _compute_deficit(model, features[utterance], realigned.get(utterance)) for utterance in outliers
    }
    rejected = {utterance: deficit for utterance, deficit in rejected.items() if deficit >= threshold}

    # An outlier is kept after all if its transcript fits it far better than other transcripts do.
    accepted = {utterance: alignment for utterance, alignment in alignments.items() if utterance not in rejected}
    candidates = [utterance for utterance in rejected if utterance in realigned]
    if candidates and accepted:
        if is_training_data:  # a model that was trained on the candidates would favor their transcripts
            scoring_state = run_m_step(replace(scoring_state, alignments=accepted), features)
        is_correct = state.dataset.map_utterances(
            lambda utterance: _outscores_competitors(
                scoring_state, utterance, features[utterance], realigned[utterance]
            ),
            candidates,
        )
        for utterance in compress(candidates, is_correct):
            del rejected[utterance]

    log_excluded_utterances(sorted(rejected, key=rejected.__getitem__, reverse=True))
    utterances = [utterance for utterance in state.utterances if utterance not in rejected]
    held_out = [utterance for utterance in state.held_out if utterance not in rejected]
    if not utterances:
        raise InputError(NO_MATCHING_TRANSCRIPT_MESSAGE)
    latest = {**state.alignments, **realigned}
    kept_alignments = {utterance: latest[utterance] for utterance in utterances if utterance in latest}
    return replace(state, utterances=utterances, held_out=held_out, alignments=kept_alignments)


def log_excluded_utterances(utterances: Iterable[TrainingUtterance]) -> None:
    for utterance in utterances:
        log.warning("%s: left out, as it does not fit its transcript; check the text", utterance.source.name)


def compute_transcript_deficit(
    dataset: TrainingSet, model: AcousticModel, features: np.ndarray, word_ids: np.ndarray
) -> float:
    """Align one utterance's `features` with the transcript `word_ids`, and return the mean deficit."""
    [alignment] = align_utterances(model, dataset.transcripts.pronunciations, [word_ids], [features], beams=WIDE_BEAMS)
    return _compute_deficit(model, features, alignment)


def _compute_deficit(model: AcousticModel, features: np.ndarray, alignment: Alignment | None) -> float:
    """Return the mean deficit of a sample of the frames, or infinity if the alignment failed."""
    if alignment is None:
        return np.inf
    stride = 1 + len(features) // _MAX_SCORED_FRAMES
    return compute_mean_deficit(*_compute_aligned_deficits(model, features, alignment, stride))


def _compute_aligned_deficits(
    model: AcousticModel, features: np.ndarray, alignment: Alignment, stride: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return the deficit and the aligned context of every `stride`-th frame."""
    contexts = alignment.contexts[alignment.find_max_posterior_nodes(len(features))[::stride]]
    return compute_frame_deficits(model.gmms, features[::stride], look_up_states(model.tree, contexts)), contexts


def _outscores_competitors(
    state: TrainingState, utterance: TrainingUtterance, features: np.ndarray, alignment: Alignment
) -> bool:
    """Return whether `utterance` fits its transcript far better than those of other utterances of similar length.

    That distinguishes atypical speech, which fits every transcript poorly, from a wrong transcript.
    """
    frame_deficits, _ = _compute_aligned_deficits(state.model, features, alignment)
    window = state.model.count_frames(_LOCAL_WINDOW_SECONDS)
    if np.convolve(frame_deficits, np.ones(window) / window).max() > MAX_LOCAL_DEFICIT:
        return False  # a partly correct transcript would outscore its competitors too
    nearest = sorted(state.utterances, key=lambda other: abs(other.frame_count - utterance.frame_count))
    distinct_transcripts = {other.word_ids.tobytes(): other.word_ids for other in (utterance, *nearest)}.values()
    deficit, *competitor_deficits = (
        compute_transcript_deficit(state.dataset, state.model, features, word_ids)
        for word_ids in islice(distinct_transcripts, 1 + _COMPETITOR_COUNT)
    )
    finite = [value for value in competitor_deficits if value < np.inf]
    return bool(finite and deficit < min(*finite, _MAX_COMPETITOR_DEFICIT_RATIO * np.median(finite)))


def _estimate_threshold(deficits: Sequence[float]) -> float:
    """Return the outlier threshold, from the median of `deficits` and their median absolute deviation (MAD)."""
    finite = np.array(deficits)[np.isfinite(deficits)]
    if len(finite) < _MIN_UTTERANCES_FOR_STATISTICS:
        return MAX_MEAN_DEFICIT
    median = np.median(finite)
    robust_std = 1.48 * np.median(np.abs(finite - median))
    return float(median + max(_MIN_OUTLIER_NATS, _MIN_OUTLIER_DEVIATIONS * robust_std))
