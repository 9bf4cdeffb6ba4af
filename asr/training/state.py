"""The state that each training stage receives and returns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from asr.acoustic.alignment import Alignment
from asr.acoustic.model import AcousticModel
from asr.decoder.beam_search import DecodingWeights
from asr.features.transforms import apply_fmllr
from asr.model.record import Model, TrainingPass
from asr.support.progress import ProgressCallback, ignore_progress
from asr.training.data.dataset import FeatureTable, TrainingSet, TrainingUtterance, Utterances
from asr.training.data.language import LanguageResources
from asr.training.neural.embedding_cache import EmbeddingCache

Alignments = Mapping[TrainingUtterance, Alignment]


@dataclass(frozen=True)
class TrainingState:
    """A stage is a pure function from one `TrainingState` to another.

    Features are not stored. They are computed on demand from the front end and the fMLLRs, so they are never stale.
    """

    dataset: TrainingSet
    model: AcousticModel
    utterances: Utterances  # the training split
    held_out: Utterances = ()
    alignments: Alignments = field(default_factory=dict)  # from the latest E step
    fmllrs: Mapping[int, np.ndarray] = field(default_factory=dict)  # by speaker id
    coarse_model: AcousticModel | None = None  # the model before `refine_states`
    language: LanguageResources | None = None  # only stages that decode need it
    decoding_weights: DecodingWeights = field(default_factory=DecodingWeights)
    embedding_cache: EmbeddingCache | None = None  # a pretrained encoder's output
    stage_title: str = ""  # of the current stage
    passes: tuple[TrainingPass, ...] = ()
    validation_summary: str = ""  # the error rates on the held-out split, as a line for the user
    progress: ProgressCallback = ignore_progress

    def compute_features(self, utterances: Utterances) -> FeatureTable:
        """Compute the features of `utterances`, with per-speaker CMVN and each speaker's fMLLR, if any."""
        return FeatureTable(utterances, self._generate_adapted_features, self.dataset.workers)

    def compute_unadapted_features(self) -> FeatureTable:
        """Compute the training split's features as a first decoding pass sees them, without fMLLR.

        Every second utterance gets per-utterance CMVN, as if its speaker were unknown.
        """
        return FeatureTable(self.utterances, self._generate_unadapted_features, self.dataset.workers)

    def project_cepstra(self, utterances: Utterances) -> list[np.ndarray]:
        """Return the features of each of `utterances`, with per-speaker CMVN and without fMLLR or quantization."""
        return self.model.front_end.compute_batch_features(list(map(self.dataset.read_cepstra, utterances)))

    def build_model(self) -> Model:
        """Assemble the complete model, with pronunciation probabilities estimated from the alignments."""
        assert self.language
        vocabulary = self.language.vocabulary
        transcripts = self.dataset.transcripts
        return Model(
            self.model,
            self.decoding_weights,
            transcripts.estimate_pronunciation_probabilities(vocabulary.lexicon, self.alignments.values()),
            self.language.lm,
            vocabulary.is_graphemic,
            vocabulary.guessed,
            passes=self.passes,
            grapheme_table=vocabulary.letter_table,
            is_unspaced=self.language.is_unspaced,
        )

    def _generate_adapted_features(self, batch: Utterances) -> Iterator[np.ndarray]:
        """Yield one block for each run of utterances in `batch` that have the same fMLLR, or none."""
        runs = groupby(batch, lambda utterance: utterance.speaker_id if utterance.speaker_id in self.fmllrs else -1)
        for speaker_id, run in runs:
            yield apply_fmllr(np.concatenate(self.project_cepstra(list(run))), self.fmllrs.get(speaker_id))

    def _generate_unadapted_features(self, batch: Utterances) -> Iterator[np.ndarray]:
        cepstra = [
            self.dataset.read_cepstra(utterance, per_utterance_cmvn=utterance.corpus_index % 2 == 0)
            for utterance in batch
        ]
        yield np.concatenate(self.model.front_end.compute_batch_features(cepstra))
