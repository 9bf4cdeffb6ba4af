"""Supervised adaptation of a model to one speaker, microphone or room: fMLLR, MAP and fine-tuning of any net."""

import logging
from contextlib import closing
from dataclasses import replace

import numpy as np

from asr.acoustic.alignment import MAX_MEAN_DEFICIT, WIDE_BEAMS
from asr.acoustic.fmllr import align_and_estimate_fmllr
from asr.acoustic.model import AcousticModel
from asr.acoustic.transcripts import IndexedTranscripts
from asr.corpus import Paths, read_corpora
from asr.errors import InputError, format_truncated_list
from asr.model.storage import read_model
from asr.recognizer import Recognizer
from asr.support.arguments import check_argument_types
from asr.support.files import StrPath
from asr.support.progress import ProgressCallback, ignore_progress
from asr.support.workers import WorkerPool
from asr.text.tokenizer import is_tag
from asr.training.data.dataset import TrainingSet, count_minutes, sample_utterances
from asr.training.data.screening import screen_utterances
from asr.training.data.spoken_numbers import spell_numbers
from asr.training.data.vocabulary import get_texts
from asr.training.gmm.baum_welch import run_e_step
from asr.training.gmm.segmentation import segment_with_model
from asr.training.gmm.statistics import accumulate_stats, gather_frames, group_posteriors_by_state
from asr.training.gmm.transcript_check import check_transcripts
from asr.training.gmm.transcript_offsets import check_transcript_offsets
from asr.training.gmm.updates import map_adapt_means
from asr.training.neural.adaptation import adapt_net
from asr.training.state import TrainingState

log = logging.getLogger(__name__)

# The range of the threshold for rejecting a transcript. It rises for an unusual speaker, but is capped so that many
# wrong transcripts cannot raise it for each other.
_DEFICIT_THRESHOLD_RANGE = MAX_MEAN_DEFICIT, 12.0
_MAX_FMLLR_FRAMES = 60_000
_FMLLR_ITERATIONS = 3


@check_argument_types
def adapt(
    corpus: Paths,
    model: StrPath | None = None,
    *,
    tier: str | None = None,
    jobs: int | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Recognizer:
    """Adapt `model`, by default the bundled one, to the few minutes of speech in `corpus`. PyTorch is not needed."""
    source_model = read_model(model)
    acoustic = source_model.acoustic
    acoustic.scorer.load()
    progress("Reading", 0)
    pronouncer = source_model.create_pronouncer()
    utterances, _, durations = screen_utterances(read_corpora(corpus, tier))
    utterances = spell_numbers(utterances, pronouncer.lexicon, jobs)
    utterances = segment_with_model(utterances, durations, acoustic, pronouncer, jobs)
    sentences, lexicon = pronouncer.pronounce_transcripts(get_texts(utterances))
    if not lexicon:
        raise InputError("the transcripts hold no words that this model can pronounce; check -m")

    transcripts = IndexedTranscripts.from_sentences(sentences, lexicon, acoustic.phones)
    with (
        WorkerPool(jobs) as workers,
        closing(TrainingSet(utterances, transcripts, workers, acoustic.front_end)) as dataset,
    ):
        check_transcript_offsets(dataset, dataset.utterances, acoustic)
        state = TrainingState(dataset, acoustic, dataset.utterances, progress=progress)
        if acoustic.scorer.adapts_to_speaker:
            state = _adapt_gmms(state)
        net, used_utterances = adapt_net(state.model.net, state)
    summary = f"Adapted to {len(used_utterances):,} recordings ({count_minutes(used_utterances):,.1f} minutes)."
    log.info("%s", summary)

    history = (*source_model.history, summary)
    recognizer = Recognizer(replace(source_model, acoustic=replace(state.model, net=net), history=history), jobs=jobs)
    transcript_words = dict.fromkeys(word for sentence in sentences for word in sentence if not is_tag(word))
    vocabulary = set(recognizer.vocabulary.words)
    if oov_words := [word for word in transcript_words if word not in vocabulary]:
        log.info("Adapting adds no words, so these need --add-words: %s", format_truncated_list(oov_words))
    return recognizer


def _adapt_gmms(state: TrainingState) -> TrainingState:
    """Fold an fMLLR into the front end, align, drop wrong transcripts, and adapt the GMMs' means by MAP."""
    state.progress("Adapting the Gaussians", 0.1)
    state = replace(state, model=_absorb_fmllr(state.model, _estimate_global_fmllr(state)))
    state = run_e_step(state, state.compute_features(state.utterances), state.utterances, beams=WIDE_BEAMS)
    state = check_transcripts(state, _DEFICIT_THRESHOLD_RANGE, is_training_data=False)
    features = state.compute_unadapted_features()
    posteriors = group_posteriors_by_state(state.alignments, features, state.model.tree)
    stats = accumulate_stats(state.model.gmms.tables, gather_frames(features.quantized, posteriors))
    return replace(state, model=replace(state.model, gmms=map_adapt_means(state.model.gmms, stats)))


def _estimate_global_fmllr(state: TrainingState) -> np.ndarray:
    """Return one fMLLR [A b] for all utterances of `state`, estimated from a sample of them."""
    utterances = sample_utterances(state.utterances, _MAX_FMLLR_FRAMES)
    features = state.project_cepstra(utterances)
    sentences = [utterance.word_ids for utterance in utterances]
    pronunciations = state.dataset.transcripts.pronunciations
    fmllr = None
    for _ in range(_FMLLR_ITERATIONS):
        fmllr, _alignments = align_and_estimate_fmllr(
            state.model, pronunciations, sentences, features, fmllr, beams=WIDE_BEAMS, workers=state.dataset.workers
        )
    assert fmllr is not None
    return fmllr


def _absorb_fmllr(model: AcousticModel, fmllr: np.ndarray) -> AcousticModel:
    """Return `model` with `fmllr`, [A b], built in. The projection absorbs A, and the scorers absorb the offset b."""
    projection = np.ascontiguousarray(model.front_end.projection @ fmllr[:, :-1].T)
    offset = fmllr[:, -1]
    gmms = model.get_gmms(fmllr)
    return replace(
        model,
        front_end=replace(model.front_end, projection=projection),
        gmms=replace(gmms, means=gmms.means - offset),
        sat_gmms=None,
        net=model.net and model.net.absorb_feature_shift(offset),
    )
