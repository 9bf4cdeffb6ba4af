"""Training the two nets: the encoder head of `english-large`, and the TDNN of `english`, distilled from such a head."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.ndimage import maximum_filter1d
from torch import Tensor, nn

from asr.acoustic.encoder_head import EncoderHeadScorer
from asr.acoustic.fmllr import align_and_estimate_fmllr
from asr.acoustic.tdnn import SUBSAMPLING_FACTOR, TdnnScorer, build_tdnn_inputs, group_frames
from asr.features.cmvn import compute_cmvn_stats, compute_speaker_mean, compute_utterance_mean
from asr.features.mfcc import FRAME_RATE
from asr.pretrained.encoder import PretrainedEncoder
from asr.support.progress import ProgressCallback
from asr.support.workers import WorkerPool
from asr.training.neural.augmentation import apply_piecewise_cmvn, augment_cepstra
from asr.training.neural.labels import count_state_frames, estimate_log_priors
from asr.training.neural.mmi import MmiObjective
from asr.training.neural.schedule import Example, cycle_shuffled, iter_shuffle_buffers, shuffle_chunks
from asr.training.neural.tdnn_examples import CHUNK_FRAMES, UNADAPTED_PROBABILITY
from asr.training.neural.torch_modules import ResidualLayers, TdnnModule, apply_chunk_dropout, to_numpy
from asr.training.neural.torch_trainer import AcousticTrainer, Minibatch, TrainingConfig
from english.clips import Clip
from english.gmm_training import GmmSystem
from english.labels import CorpusLabels

HEAD_LAYER_COUNT = 4
HEAD_INPUT_DROPOUT = 0.15
TEACHER_SAMPLE_COUNT = 2  # targets for each frame, besides the aligned state
PIECEWISE_CMVN_PROBABILITY = 0.15
MIN_FMLLR_FRAMES = 2000  # a transform from fewer would leak the transcript
PAUSE_TRIM_PROBABILITY = 0.7  # a long pause teaches little
MAX_PAUSE_FRAMES = 60
_PRIOR_SAMPLE_CLIPS = 5000
_BUFFER_CHUNKS = 2000


class EncoderHeadModule(nn.Module):
    """The trainable form of `EncoderHeadScorer`."""

    def __init__(self, input_dim: int, hidden_dim: int, state_count: int) -> None:
        super().__init__()
        self.input_layer = nn.Linear(input_dim, hidden_dim, bias=False)
        self.output = nn.Linear(hidden_dim, state_count)
        self.hidden_layers = ResidualLayers(hidden_dim, [1] * HEAD_LAYER_COUNT)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.output(self.hidden_layers(self.input_layer(apply_chunk_dropout(inputs, HEAD_INPUT_DROPOUT))))

    def export(
        self, encoder: PretrainedEncoder, input_mean: np.ndarray, input_scale: np.ndarray, log_priors: np.ndarray
    ) -> EncoderHeadScorer:
        hidden_weights, biases = self.hidden_layers.export()
        return EncoderHeadScorer(
            encoder,
            input_mean,
            input_scale,
            input_weights=to_numpy(self.input_layer.weight.T),
            hidden_weights=hidden_weights,
            biases=biases,
            output_weights=to_numpy(self.output.weight.T),
            output_bias=to_numpy(self.output.bias) - log_priors,
        )


class ClipFeatures(NamedTuple):
    clip: Clip  # without its samples, and with only the frames that have cepstra
    cepstra: np.ndarray
    speaker_mean: np.ndarray
    fmllr: np.ndarray | None


def train_head(
    encoder: PretrainedEncoder,
    examples: Sequence[tuple[Clip, np.ndarray]],
    labels: CorpusLabels,
    config: TrainingConfig,
    workers: WorkerPool,
    progress: ProgressCallback,
) -> tuple[EncoderHeadScorer, np.ndarray]:
    """Train on clips and their last-layer embeddings. Also return the log priors that turn scores into logits."""
    examples = [(clip, embeddings) for clip, embeddings in examples if clip.recording_index in labels.by_recording]
    sample = np.concatenate([embeddings[::20] for _, embeddings in examples[::10]]).astype(np.float32)
    mean = sample.mean(axis=0)
    scale = 1 / sample.std(axis=0)
    subsampling_factor = round(FRAME_RATE / encoder.frame_rate)

    def create_example(source: tuple[Clip, np.ndarray], rng: Generator) -> Example:
        clip, embeddings = source
        frame_count = subsampling_factor * len(embeddings)
        states = labels.get_states(clip)[:frame_count]
        states = np.pad(states, (0, frame_count - len(states)), constant_values=labels.non_speech_state)
        states = states.reshape(-1, subsampling_factor)
        frames = _trim_pauses(clip, states, labels, rng)
        return (embeddings[frames] - mean) * scale, states[frames]

    torch.manual_seed(0)
    module = EncoderHeadModule(len(mean), config.hidden_dim, len(labels.is_silence))
    log_priors = _train_module(module, examples, create_example, subsampling_factor, labels, config, workers, progress)
    return module.export(encoder, mean, scale, log_priors), log_priors


def extract_features(clips: Sequence[Clip], gmm_system: GmmSystem, workers: WorkerPool) -> list[ClipFeatures]:
    clips_by_speaker = (list(speaker_clips) for _, speaker_clips in groupby(clips, attrgetter("speaker")))
    return list(chain.from_iterable(workers.map(partial(_extract_speaker_features, gmm_system), clips_by_speaker)))


def train_tdnn(
    examples: Sequence[ClipFeatures],
    gmm_system: GmmSystem,
    labels: CorpusLabels,
    config: TrainingConfig,
    workers: WorkerPool,
    progress: ProgressCallback,
) -> TdnnScorer:
    examples = [example for example in examples if example.clip.recording_index in labels.by_recording]
    front_end = gmm_system.model.acoustic.front_end

    def create_example(source: ClipFeatures, rng: Generator) -> Example:
        clip, cepstra, mean, fmllr = source
        if rng.random() < UNADAPTED_PROBABILITY:
            mean = compute_utterance_mean(cepstra)
            fmllr = None
        targets = np.c_[labels.get_states(clip), labels.sample_teacher_states(clip, TEACHER_SAMPLE_COUNT, rng)]
        cepstra, targets = augment_cepstra(cepstra - mean, targets, rng, degrade=not clip.is_augmented)
        if fmllr is None and rng.random() < PIECEWISE_CMVN_PROBABILITY:
            cepstra = apply_piecewise_cmvn(cepstra, rng)
        inputs = build_tdnn_inputs(cepstra, front_end.compute_features(cepstra, fmllr))
        targets = group_frames(targets, SUBSAMPLING_FACTOR).transpose(0, 2, 1).reshape(len(inputs), -1)
        frames = _trim_pauses(clip, targets[:, :SUBSAMPLING_FACTOR], labels, rng)
        return inputs[frames], targets[frames]

    torch.manual_seed(0)
    module = TdnnModule(config.hidden_dim, len(labels.is_silence))
    log_priors = _train_module(module, examples, create_example, SUBSAMPLING_FACTOR, labels, config, workers, progress)
    return module.export(log_priors)


def _extract_speaker_features(gmm_system: GmmSystem, clips: list[Clip]) -> list[ClipFeatures]:
    acoustic = gmm_system.model.acoustic
    transcripts = gmm_system.transcripts
    segments = [acoustic.front_end.read_utterance(clip.audio, quiet=True) for clip in clips]
    mean = compute_speaker_mean([compute_cmvn_stats(segment.cepstra) for segment in segments])
    fmllr = None
    if clips[0].has_all_words and sum(len(segment.frame_indices) for segment in segments) >= MIN_FMLLR_FRAMES:
        features = [acoustic.front_end.compute_features(segment.cepstra - mean) for segment in segments]
        sentences = [transcripts.sentences[clip.recording_index] for clip in clips]
        for _ in range(2):
            fmllr = align_and_estimate_fmllr(acoustic, transcripts.pronunciations, sentences, features, fmllr)[0]
    results = []
    for clip, segment in zip(clips, segments, strict=True):
        stripped_clip = clip._replace(samples=np.empty(0), source_frames=clip.source_frames[segment.frame_indices])
        results.append(ClipFeatures(stripped_clip, segment.cepstra, mean, fmllr))
    return results


def _trim_pauses(clip: Clip, states: np.ndarray, labels: CorpusLabels, rng: Generator) -> np.ndarray | slice:
    """Return the subsampled frames to train on: at random, either all of them or those near speech."""
    if clip.source_frames.min() < 0 or rng.random() > PAUSE_TRIM_PROBABILITY:
        return slice(None)
    return maximum_filter1d(~labels.is_silence[states[:, 0]], MAX_PAUSE_FRAMES // states.shape[1])


def _train_module[Source](
    module: nn.Module,
    sources: Sequence[Source],
    create_example: Callable[[Source, Generator], Example],
    subsampling_factor: int,
    labels: CorpusLabels,
    config: TrainingConfig,
    workers: WorkerPool,
    progress: ProgressCallback,
) -> np.ndarray:
    """Train `module` in place, and return the states' log priors.

    The first `subsampling_factor` targets of an example's frame are the aligned states, and any others the teacher's.
    """
    rng = np.random.default_rng(0)
    state_count = len(labels.is_silence)
    prior_sample = (
        create_example(sources[index], rng) for index in rng.permutation(len(sources))[:_PRIOR_SAMPLE_CLIPS]
    )
    aligned_states = (targets[:, :subsampling_factor].ravel() for _, targets in prior_sample)
    log_priors = estimate_log_priors(count_state_frames(aligned_states, state_count))

    torch.set_num_threads(workers.jobs)
    mmi = MmiObjective((recording.states for recording in labels.by_recording.values()), log_priors, workers)
    trainer = AcousticTrainer(module, config, mmi)
    examples = (create_example(source, rng) for source in cycle_shuffled(sources, rng))
    smoothed_loss = np.log(state_count)
    for loss in trainer.train(_iter_minibatches(examples, config.batch_size, subsampling_factor, rng)):
        smoothed_loss += 0.01 * (loss - smoothed_loss)
        progress(f"Loss {smoothed_loss:.2f}", trainer.completed_updates / config.update_count)
    return log_priors


def _iter_minibatches(
    examples: Iterator[Example], batch_size: int, subsampling_factor: int, rng: Generator
) -> Iterator[Minibatch]:
    for inputs, targets in iter_shuffle_buffers(examples, _BUFFER_CHUNKS * CHUNK_FRAMES):
        chunks = shuffle_chunks(len(inputs), CHUNK_FRAMES, rng)
        for stop in range(batch_size, len(chunks) + 1, batch_size):
            frames = chunks[stop - batch_size : stop]
            aligned_states = np.ascontiguousarray(targets[frames, :subsampling_factor])
            yield Minibatch(inputs[frames], aligned_states, targets[frames])
