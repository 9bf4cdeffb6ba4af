"""The recipe's `--pretrained` stages: train the encoder head on the GMMs' alignments, and then on its own.

Speaker adaptation is a short continuation of the second stage.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import cast

import numpy as np

from asr.acoustic.alignment import WIDE_BEAMS, find_path_from_scores
from asr.acoustic.encoder_head import EncoderHeadScorer
from asr.decoder.beam_search import DecodingWeights
from asr.errors import InputError
from asr.training.data.dataset import TrainingUtterance, Utterances, count_minutes
from asr.training.gmm.baum_welch import compute_alignments
from asr.training.gmm.transcript_check import NO_MATCHING_TRANSCRIPT_MESSAGE, log_excluded_utterances
from asr.training.neural.embedding_cache import EmbeddingCache
from asr.training.neural.encoder_examples import UPDATE_FRAMES, EncoderExamples
from asr.training.neural.encoder_training import HeadTrainingConfig, train_head
from asr.training.neural.labels import (
    FrameLabels,
    compute_frame_labels,
    count_state_frames,
    estimate_adaptation_priors,
    estimate_log_priors,
)
from asr.training.neural.layer_weighting import estimate_input_scaling
from asr.training.state import TrainingState

HIDDEN_DIM = 256
LAYER_COUNT = 2
LEARNING_RATE = 2e-3
ONE_HOUR_UPDATE_COUNT = 1700
ONE_HOUR_DROPOUT = 0.3  # less speech overfits sooner, so it gets more
MAX_DROPOUT = 0.5
MMI_START_FRACTION = 0.2
MIN_MMI_WORD_TYPES = 50  # on a list of commands the head makes no errors to learn from, and MMI harms new speakers
RETRAINING_SCALE = 0.5  # of the second stage's update count and learning rate
ADAPTATION_LEARNING_RATE = 3e-4
ADAPTATION_PASS_COUNT = 8
MAX_ADAPTATION_UPDATES = 400
# Without this insertion penalty, a word outside a closed vocabulary is recognized as several short words.
CLOSED_VOCABULARY_WEIGHTS = DecodingWeights(0.18, -1.4)
OPEN_VOCABULARY_WEIGHTS = DecodingWeights(0.2, -0.1)


def add_encoder_head(state: TrainingState) -> TrainingState:
    """Train a new head on `state.alignments`, and make it the model's only scorer."""
    examples = _load_examples(state, compute_frame_labels(state))
    head = _initialize_head(state, examples)
    state = _train_encoder_head(state, head, examples, _choose_config(state, 1, MMI_START_FRACTION))
    is_open = state.language and state.language.has_open_vocabulary
    return replace(state, decoding_weights=OPEN_VOCABULARY_WEIGHTS if is_open else CLOSED_VOCABULARY_WEIGHTS)


def retrain_encoder_head(state: TrainingState) -> TrainingState:
    """Continue on the head's own alignments, which include the held-out speech. The GMMs' are the fallback."""
    alignments = compute_alignments(state, state.compute_unadapted_features(), state.utterances, beams=WIDE_BEAMS)
    state = replace(state, alignments=alignments)
    examples = _load_examples(state, compute_frame_labels(state) | _align_with_head(state, list(alignments)))
    return _train_encoder_head(state, _get_head(state), examples, _choose_config(state, RETRAINING_SCALE, 0))


def adapt_encoder_head(state: TrainingState) -> tuple[EncoderHeadScorer, Utterances]:
    """Return the fine-tuned head and the utterances that it used. Those that fail to align are logged."""
    labels = _align_with_head(state, state.utterances)
    if not labels:
        raise InputError(NO_MATCHING_TRANSCRIPT_MESSAGE)
    log_excluded_utterances(utterance for utterance in state.utterances if utterance not in labels)
    examples = _load_examples(state, labels)
    state_frame_counts = count_state_frames(labels.values(), state.model.tree.state_count)
    log_priors, state_coverage = estimate_adaptation_priors(state_frame_counts)
    update_count = math.ceil(ADAPTATION_PASS_COUNT * (1 + examples.frame_count) / UPDATE_FRAMES)
    config = HeadTrainingConfig(
        update_count=min(update_count, MAX_ADAPTATION_UPDATES),
        learning_rate=ADAPTATION_LEARNING_RATE * state_coverage,
        dropout=ONE_HOUR_DROPOUT,
        mmi_start_fraction=0,
        progress_description="Adapting the net",
    )
    return train_head(_get_head(state), examples, log_priors, config, state.dataset.workers, state.progress), [*labels]


def _initialize_head(state: TrainingState, examples: EncoderExamples) -> EncoderHeadScorer:
    input_mean, input_scale = estimate_input_scaling(examples, state.model.state_phones)
    state_count = state.model.tree.state_count
    rng = np.random.default_rng(0)
    return EncoderHeadScorer(
        encoder=examples.cache.encoder,
        input_mean=input_mean,
        input_scale=input_scale,
        input_weights=_sample_weights((len(input_mean), HIDDEN_DIM), rng),
        hidden_weights=_sample_weights((LAYER_COUNT, 3 * HIDDEN_DIM, HIDDEN_DIM), rng),
        biases=np.zeros((LAYER_COUNT, HIDDEN_DIM), np.float32),
        output_weights=_sample_weights((HIDDEN_DIM, state_count), rng),
        output_bias=np.zeros(state_count, np.float32),
    )


def _sample_weights(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    fan_in = shape[-2]
    return (rng.uniform(-1, 1, shape) / np.sqrt(fan_in)).astype(np.float32)


def _choose_config(state: TrainingState, scale: float, mmi_start_fraction: float) -> HeadTrainingConfig:
    """`scale` multiplies both the update count and the learning rate."""
    hours = count_minutes(state.utterances) / 60
    uses_mmi = len(state.dataset.transcripts.words) >= MIN_MMI_WORD_TYPES
    return HeadTrainingConfig(
        update_count=math.ceil(scale * ONE_HOUR_UPDATE_COUNT * hours**0.75),
        learning_rate=scale * LEARNING_RATE,
        dropout=min(ONE_HOUR_DROPOUT * hours**-0.25, MAX_DROPOUT),
        mmi_start_fraction=mmi_start_fraction if uses_mmi else 1,
        progress_description=state.stage_title,
    )


def _train_encoder_head(
    state: TrainingState, head: EncoderHeadScorer, examples: EncoderExamples, config: HeadTrainingConfig
) -> TrainingState:
    log_priors = estimate_log_priors(count_state_frames(examples.labels.values(), state.model.tree.state_count))
    head = train_head(head, examples, log_priors, config, state.dataset.workers, state.progress)
    return replace(state, model=replace(state.model, net=head, gmm_weight=0.0))


def _align_with_head(state: TrainingState, utterances: Utterances) -> FrameLabels:
    """Return the Viterbi alignment of each of `utterances` whose audio matches its transcript."""
    cache = _fill_cache(state, utterances)
    head = _get_head(state)

    def align_utterance(utterance: TrainingUtterance) -> np.ndarray | None:
        graph = state.dataset.build_graph(utterance.word_ids, state.model)
        scores = head.score_embeddings(cache.read(utterance))[cache.get_encoder_frames(utterance)]
        path = find_path_from_scores(graph, scores)
        return graph.states[path.nodes] if path and path.is_acceptable(graph) else None

    results = zip(utterances, state.dataset.map_utterances(align_utterance, utterances), strict=True)
    return {utterance: labels for utterance, labels in results if labels is not None}


def _load_examples(state: TrainingState, labels: FrameLabels) -> EncoderExamples:
    return EncoderExamples(_fill_cache(state, labels), labels)


def _fill_cache(state: TrainingState, utterances: Iterable[TrainingUtterance]) -> EmbeddingCache:
    assert state.embedding_cache
    state.embedding_cache.fill(utterances, state.progress)
    return state.embedding_cache


def _get_head(state: TrainingState) -> EncoderHeadScorer:
    return cast(EncoderHeadScorer, state.model.net)
