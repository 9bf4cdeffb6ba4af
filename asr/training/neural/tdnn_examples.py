"""The TDNN's training examples: augmented chunks of speech, labelled with the GMMs' alignments."""

from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np

from asr.acoustic.tdnn import SUBSAMPLING_FACTOR, build_tdnn_inputs, group_frames
from asr.training.data.dataset import Utterances, iter_batches
from asr.training.neural.augmentation import apply_piecewise_cmvn, augment_cepstra
from asr.training.neural.labels import compute_frame_labels, count_state_frames, estimate_log_priors
from asr.training.neural.schedule import Example, concatenate_examples, cycle_shuffled, shuffle_chunks
from asr.training.state import TrainingState

CHUNK_FRAMES = 64  # subsampled frames
UNADAPTED_PROBABILITY = 0.35  # of per-utterance CMVN and no fMLLR, as for a short recording of an unknown speaker
PIECEWISE_CMVN_PROBABILITY = 0.4  # among the unadapted utterances
_EPOCH_FRAMES = 200_000  # whatever the size of the corpus
_TASKS_PER_EPOCH = 16


class TdnnExamples:
    """An endless series of epochs. Each is seeded by its index, so that training can resume at any epoch."""

    def __init__(self, state: TrainingState) -> None:
        self._dataset = state.dataset
        self._front_end = state.model.front_end
        self._fmllrs = state.fmllrs
        self.labels = compute_frame_labels(state)
        self.state_frame_counts = count_state_frames(self.labels.values(), state.model.tree.state_count)
        self.frame_count = int(self.state_frame_counts.sum())
        self.log_priors = estimate_log_priors(self.state_frame_counts)

    def iter_source_bytes(self) -> Iterator[bytes]:
        """Yield all the data from which the epochs are generated, for the key of a checkpoint."""
        yield self._front_end.projection.tobytes() + self.state_frame_counts.tobytes()
        for utterance, labels in self.labels.items():
            fmllr = self._fmllrs.get(utterance.speaker_id, np.empty(0))
            mean_offset = self._dataset.speaker_means[utterance.speaker_id] - utterance.cepstral_mean
            for array in (labels, self._dataset.read_cepstra(utterance), mean_offset, fmllr):
                yield array.tobytes()

    def iter_epochs(self, first_epoch: int = 0) -> Iterator[Example]:
        """Yield shuffled inputs, (chunks, CHUNK_FRAMES, INPUT_DIM), and labels, (chunks, CHUNK_FRAMES, 3)."""
        shuffled_utterances = cycle_shuffled(list(self.labels), np.random.default_rng(0))
        for epoch, utterances in enumerate(iter_batches(shuffled_utterances, _EPOCH_FRAMES)):
            if epoch < first_epoch:
                continue
            tasks = list(enumerate(iter_batches(utterances, _EPOCH_FRAMES // _TASKS_PER_EPOCH)))
            task_examples = self._dataset.workers.map(partial(self._generate_examples, epoch), tasks)
            inputs, labels = concatenate_examples(chain.from_iterable(task_examples))
            frames = shuffle_chunks(len(inputs), CHUNK_FRAMES, np.random.default_rng(epoch))
            yield inputs[frames], labels[frames]

    def _generate_examples(self, epoch: int, task: tuple[int, Utterances]) -> list[Example]:
        task_index, utterances = task
        rng = np.random.default_rng((epoch, task_index))
        examples = []
        for utterance in utterances:
            is_unadapted = rng.random() < UNADAPTED_PROBABILITY
            cepstra = self._dataset.read_cepstra(utterance, per_utterance_cmvn=is_unadapted)
            cepstra, labels = augment_cepstra(cepstra, self.labels[utterance], rng)
            if is_unadapted and rng.random() < PIECEWISE_CMVN_PROBABILITY:
                cepstra = apply_piecewise_cmvn(cepstra, rng)
            fmllr = None if is_unadapted else self._fmllrs.get(utterance.speaker_id)
            inputs = build_tdnn_inputs(cepstra, self._front_end.compute_features(cepstra, fmllr))
            examples.append((inputs, group_frames(labels, SUBSAMPLING_FACTOR)))
        return examples
