"""Training the decision tree and the GMMs that both models share, which also gives the first alignments."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asr.acoustic.phones import collect_phone_names
from asr.acoustic.transcripts import IndexedTranscripts
from asr.corpus import Utterance
from asr.features.frontend import FrontEnd
from asr.model.record import Model
from asr.support.workers import WorkerPool
from asr.training.data.dataset import TrainingSet
from asr.training.data.language import prepare_language
from asr.training.data.vocabulary import build_vocabulary, get_texts
from asr.training.gmm.baum_welch import run_m_step
from asr.training.gmm.monophones import create_flat_model
from asr.training.neural.labels import compute_frame_labels
from asr.training.recipe import NEURAL, select_stages
from asr.training.state import TrainingState
from english.sounds import SAMPLE_RATE

GAUSSIAN_COUNT = 16_000  # a third of what the speech supports: they serve fMLLR, and n-grams use the space better


class GmmSystem(NamedTuple):
    model: Model
    transcripts: IndexedTranscripts
    labels: dict[int, np.ndarray]  # by recording index: the tied state of each feature frame


def train_gmm_system(utterances: Sequence[Utterance], cmudict_path: Path, workers: WorkerPool) -> GmmSystem:
    language = prepare_language(build_vocabulary(get_texts(utterances), cmudict_path), max_order=2)
    lexicon = language.vocabulary.lexicon
    phones = collect_phone_names(lexicon)
    transcripts = IndexedTranscripts.from_sentences(language.vocabulary.sentences, lexicon, phones)
    with closing(TrainingSet(utterances, transcripts, workers, FrontEnd(SAMPLE_RATE))) as dataset:
        flat_model = create_flat_model(dataset, dataset.utterances)
        state = TrainingState(dataset, flat_model, dataset.utterances, language=language)
        for stage in select_stages(kind=NEURAL)[:-1]:
            state = stage.run(state)
        gmms = run_m_step(state, state.compute_unadapted_features(), GAUSSIAN_COUNT, reinitialize=True).model.gmms
        sat_features = state.compute_features(state.utterances)
        sat_gmms = run_m_step(state, sat_features, GAUSSIAN_COUNT, reinitialize=True).model.gmms
        state = replace(state, model=replace(state.model, gmms=gmms, sat_gmms=sat_gmms))
        labels = {utterance.corpus_index: states for utterance, states in compute_frame_labels(state).items()}
        return GmmSystem(state.build_model(), transcripts, labels)
