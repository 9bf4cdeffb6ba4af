"""Training the TDNN of a `--neural` model with PyTorch: its size, its epochs, and resuming from a checkpoint."""

import logging
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from asr.acoustic.tdnn import SUBSAMPLING_FACTOR, TdnnScorer
from asr.features.mfcc import FRAME_RATE
from asr.support.cache import compute_cache_key, evict_oldest_files
from asr.support.files import create_cache_directory
from asr.support.progress import ProgressCallback
from asr.support.workers import WorkerPool
from asr.training.neural.mmi import MmiObjective
from asr.training.neural.tdnn_examples import CHUNK_FRAMES, TdnnExamples
from asr.training.neural.torch_modules import TdnnModule
from asr.training.neural.torch_trainer import AcousticTrainer, Minibatch, TrainingConfig

log = logging.getLogger(__name__)

MMI_FRACTION = 0.25  # of the updates
MIN_MMI_HOURS = 2  # with less speech, the net fits its training set too well to learn from its own errors
CHECKPOINT_VERSION = 1  # increment it after any change to the module, the augmentation or the trainer
_CHECKPOINT_INTERVAL_SECONDS = 15
_MAX_CHECKPOINTS = 4  # one for each of the latest runs


def choose_config(frame_count: int, state_count: int) -> TrainingConfig:
    """Scale the net with the speech, but also limit it by `state_count`: a small vocabulary needs only a narrow net."""
    hours = frame_count / FRAME_RATE / 3600
    hidden_dim = 64 * int(np.clip(round(min(3.7 * hours**0.3, state_count**0.5 / 6)), 2, 8))
    batch_size = hidden_dim // 8
    pass_count = min(55 * hours**-0.2, 100)
    update_count = max(1, round(pass_count * frame_count / SUBSAMPLING_FACTOR / CHUNK_FRAMES / batch_size))
    return TrainingConfig(hidden_dim, batch_size, update_count, 1 - MMI_FRACTION if hours >= MIN_MMI_HOURS else 1)


def train_tdnn(examples: TdnnExamples, workers: WorkerPool, progress: ProgressCallback) -> TdnnScorer:
    """Train with cross entropy and then LF-MMI. A run on the same `examples` resumes from its last checkpoint.

    The final checkpoint stays in the cache too, so the net is not lost if the model then cannot be saved.
    """
    torch.set_num_threads(workers.jobs)
    state_count = len(examples.log_priors)
    config = choose_config(examples.frame_count, state_count)
    mmi = MmiObjective(examples.labels.values(), examples.log_priors, workers)
    module, trainer = _create_trainer(config, state_count, mmi)
    checkpoint_path = _get_checkpoint_path(examples, config)
    if checkpoint_path and checkpoint_path.exists():
        if trainer.load_checkpoint(checkpoint_path):
            percent_done = 100 * trainer.completed_updates / config.update_count
            log.info("Resuming the neural net's training at %.0f%%.", percent_done)
        else:
            log.warning("%s: the checkpoint is damaged or does not fit, so the net is trained afresh", checkpoint_path)
            module, trainer = _create_trainer(config, state_count, mmi)

    last_save_time = time.monotonic()
    epochs = examples.iter_epochs(trainer.completed_epochs)
    while trainer.completed_updates < config.update_count:
        inputs, labels = next(epochs)
        torch.manual_seed(trainer.completed_epochs)
        losses = []
        for loss in trainer.train(_iter_minibatches(inputs, labels, config.batch_size)):
            losses.append(loss)
            progress(f"Neural net, loss {np.mean(losses):.2f}", trainer.completed_updates / config.update_count)
        trainer.completed_epochs += 1
        is_finished = trainer.completed_updates == config.update_count
        if checkpoint_path and (is_finished or time.monotonic() - last_save_time >= _CHECKPOINT_INTERVAL_SECONDS):
            trainer.save_checkpoint(checkpoint_path)
            evict_oldest_files(checkpoint_path.parent.glob("*.pt"), max_files=_MAX_CHECKPOINTS)
            last_save_time = time.monotonic()
    return module.export(examples.log_priors)


def _create_trainer(config: TrainingConfig, state_count: int, mmi: MmiObjective) -> tuple[TdnnModule, AcousticTrainer]:
    torch.manual_seed(0)
    module = TdnnModule(config.hidden_dim, state_count)
    return module, AcousticTrainer(module, config, mmi)


def _iter_minibatches(inputs: np.ndarray, labels: np.ndarray, batch_size: int) -> Iterator[Minibatch]:
    for stop in range(batch_size, len(inputs) + 1, batch_size):
        chunks = slice(stop - batch_size, stop)
        yield Minibatch(inputs[chunks], labels[chunks], labels[chunks])


def _get_checkpoint_path(examples: TdnnExamples, config: TrainingConfig) -> Path | None:
    key = compute_cache_key(CHECKPOINT_VERSION, (config, torch.__version__), examples.iter_source_bytes())
    directory = create_cache_directory("checkpoints")
    return directory and directory / f"{key}.pt"
