"""Frame labels for the original recordings: aligned tied states, and the teacher net's posteriors for distillation."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from asr.acoustic.alignment import find_path_from_scores
from asr.acoustic.encoder_head import EncoderHeadScorer
from asr.acoustic.graph import build_alignment_graph
from asr.acoustic.phones import BEGINS_WORD, HMM_STATE_COLUMN, SILENCE, SYMBOL_COLUMN, WORD_POSITION_COUNT
from asr.features.mfcc import FRAME_RATE
from asr.support.workers import WorkerPool
from english.clips import Clip
from english.gmm_training import GmmSystem

_TOP_STATE_COUNT = 8


class RecordingLabels(NamedTuple):
    states: np.ndarray  # (frames,)
    word_bounds: np.ndarray = np.empty(0)  # the first frame of each word or pause, and then the frame count
    top_states: np.ndarray = np.empty(0)  # (frames, _TOP_STATE_COUNT) those with the teacher's highest posteriors
    cumulative_posteriors: np.ndarray = np.empty(0)  # of `top_states`


class CorpusLabels(NamedTuple):
    by_recording: dict[int, RecordingLabels]  # only for the recordings that match their transcripts
    is_silence: np.ndarray  # (states,)
    non_speech_state: int  # the state of a long pause, which also labels music

    def get_states(self, clip: Clip) -> np.ndarray:
        states = self.by_recording[clip.recording_index].states[clip.source_frames]
        return np.where(clip.source_frames < 0, self.non_speech_state, states)

    def sample_teacher_states(self, clip: Clip, count: int, rng: np.random.Generator) -> np.ndarray:
        """Sample the teacher's posteriors, (frames, count). The expected cross entropy is the distillation loss."""
        labels = self.by_recording[clip.recording_index]
        frames = clip.source_frames
        cumulative = labels.cumulative_posteriors[frames]
        quantiles = (rng.random((len(frames), 1)) + np.arange(count)) / count * cumulative[:, -1:]
        indices = (cumulative[:, None, :-1] < quantiles[:, :, None]).sum(axis=2)
        states = np.take_along_axis(labels.top_states[frames], indices, 1)
        return np.where(frames[:, None] < 0, self.non_speech_state, states)


def label_with_gmms(gmm_system: GmmSystem, originals: Sequence[Clip], workers: WorkerPool) -> CorpusLabels:
    acoustic = gmm_system.model.acoustic
    is_silence = acoustic.state_phones == SILENCE
    state_frame_counts = np.bincount(np.concatenate([*gmm_system.labels.values()]), minlength=len(is_silence))
    non_speech_state = int((state_frame_counts * is_silence).argmax())

    def label_recording(index: int) -> tuple[int, RecordingLabels]:
        clip = originals[index]
        states = np.full(len(clip.source_frames), non_speech_state, np.int16)  # digital silence has no feature frames
        states[acoustic.front_end.read_utterance(clip.audio, quiet=True).frame_indices] = gmm_system.labels[index]
        return index, RecordingLabels(states)

    return CorpusLabels(dict(workers.map(label_recording, gmm_system.labels)), is_silence, non_speech_state)


def label_with_teacher(
    teacher: EncoderHeadScorer,
    log_priors: np.ndarray,
    gmm_system: GmmSystem,
    examples: Sequence[tuple[Clip, np.ndarray]],
    workers: WorkerPool,
) -> dict[int, RecordingLabels]:
    """`examples` are the original recordings with their embeddings. Those that fail to align are left out."""
    results = workers.map(partial(_align_recording, teacher, log_priors, gmm_system), examples)
    return {clip.recording_index: labels for (clip, _), labels in zip(examples, results, strict=True) if labels}


def _align_recording(
    teacher: EncoderHeadScorer, log_priors: np.ndarray, gmm_system: GmmSystem, example: tuple[Clip, np.ndarray]
) -> RecordingLabels | None:
    clip, embeddings = example
    acoustic = gmm_system.model.acoustic
    scores = teacher.score_embeddings(embeddings)
    encoder_frames = clip.source_frames // round(FRAME_RATE / teacher.frame_rate)
    word_ids = gmm_system.transcripts.sentences[clip.recording_index]
    graph = build_alignment_graph(word_ids, gmm_system.transcripts.pronunciations, acoustic.tree, acoustic.self_loops)
    path = find_path_from_scores(graph, scores[encoder_frames])
    if not path or not path.is_acceptable(graph):
        return None

    symbols, hmm_states = graph.contexts[path.nodes][:, [SYMBOL_COLUMN, HMM_STATE_COLUMN]].T
    is_first_phone = (symbols // WORD_POSITION_COUNT == SILENCE) | (symbols & BEGINS_WORD > 0)
    word_starts = np.flatnonzero(is_first_phone & (hmm_states == 0) & (np.diff(path.nodes, prepend=-1) != 0))
    logits = scores + log_priors
    top_states = np.argpartition(logits, -_TOP_STATE_COUNT)[:, -_TOP_STATE_COUNT:]
    posteriors = softmax(np.take_along_axis(logits, top_states, 1), axis=1)
    return RecordingLabels(
        states=graph.states[path.nodes].astype(np.int16),
        word_bounds=np.append(word_starts, len(encoder_frames)),
        top_states=top_states.astype(np.int16)[encoder_frames],
        cumulative_posteriors=posteriors.cumsum(axis=1).astype(np.float16)[encoder_frames],
    )
