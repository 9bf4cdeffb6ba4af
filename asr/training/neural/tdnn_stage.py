"""The recipe's `--neural` stage: train a hybrid TDNN, and keep it if it helps on held-out speech."""

import logging
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec

from asr.acoustic.tdnn import TdnnScorer
from asr.decoder.beam_search import DecodingWeights
from asr.errors import InputError
from asr.model.record import Model
from asr.scoring import Score
from asr.training.neural.tdnn_examples import TdnnExamples
from asr.training.state import TrainingState
from asr.training.validation import MIN_UTTERANCES_FOR_VALIDATION, Validator

log = logging.getLogger(__name__)

# The weight of the GMM scores relative to the TDNN's, with its decoding weights. Best on the development sets first.
SCORE_COMBINATIONS = (0.35, DecodingWeights(0.068, -0.8)), (1.5, DecodingWeights(0.028, -0.6))


def require_pytorch() -> None:
    if find_spec("torch") is None:
        raise InputError("neural training needs PyTorch; run: pip install torch")


def add_tdnn(state: TrainingState) -> TrainingState:
    """Train a TDNN on `state.alignments`, and validate it on `state.held_out`."""
    if not state.held_out:
        raise InputError(f"a neural net needs {MIN_UTTERANCES_FOR_VALIDATION} good recordings; train without --neural")
    from asr.training.neural.tdnn_training import train_tdnn  # imports PyTorch

    tdnn = train_tdnn(TdnnExamples(state), state.dataset.workers, state.progress)
    validator = Validator(state)
    model, score = select_combination(state.build_model(), tdnn, validator.tune_model, log_wer=validator.is_unbiased)
    summary = validator.format_summary(score)
    return replace(state, model=model.acoustic, decoding_weights=model.weights, validation_summary=summary)


def select_combination(
    gmm_model: Model, tdnn: TdnnScorer, tune_model: Callable[[Model], tuple[Model, Score]], *, log_wer: bool = True
) -> tuple[Model, Score]:
    """Return the first of `SCORE_COMBINATIONS` with no more errors than `gmm_model`, or else `gmm_model` itself.

    `log_wer` is False where the error rates can be compared with each other, but are biased.
    """
    gmm_model, baseline = tune_model(gmm_model)
    for gmm_weight, weights in SCORE_COMBINATIONS:
        acoustic = replace(gmm_model.acoustic, net=tdnn, gmm_weight=gmm_weight)
        model, score = tune_model(replace(gmm_model, acoustic=acoustic, weights=weights))
        if score.errors <= baseline.errors:
            if log_wer:
                log.info(f"On held-out speech, the net takes the WER from {baseline.rate:.1%} to {score.rate:.1%}.")
            return model, score
    log.warning("The net does no better than the Gaussians on held-out speech, so the model has only those.")
    return gmm_model, baseline
