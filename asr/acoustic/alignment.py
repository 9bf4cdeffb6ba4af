"""Alignment of frames to a known word sequence: forward-backward for the E step of embedded Baum-Welch, and Viterbi.

A frame's *deficit* is the best state's log likelihood minus the aligned state's: the negative of the goodness of
pronunciation (GOP). It is in nats, and never negative.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asr.acoustic.gmm import MAX_COMPONENTS, GmmScorer, GmmTables, allocate_vectors, pack_blocks, score_block
from asr.acoustic.graph import AlignmentGraph, build_alignment_graph
from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import PronunciationTable, compute_offsets, is_speech
from asr.acoustic.tree import DecisionTree
from asr.hmm.graph_forward_backward import backward, extract_sparse_posteriors, forward
from asr.hmm.graph_viterbi import viterbi
from asr.support.compiled import kernel
from asr.support.simd import SIMD_WIDTH, store_vector

DEFAULT_BEAMS = 100.0, 400.0  # in nats; the retry beam is used if no path survives the first
WIDE_BEAMS = 300.0, 1500.0  # for speech that the model may fit badly
EXHAUSTIVE_BEAMS = *WIDE_BEAMS, np.inf
GMM_ACOUSTIC_SCALE = 0.4  # frames are not independent, so unscaled log densities give overconfident posteriors
MIN_POSTERIOR = 0.05
MAX_MEAN_DEFICIT = 9.0  # speech exceeds this only under a wrong transcript
NET_DEFICIT_SCALE = 2.0  # a net's scores have a smaller range than GMMs', and this factor lets the same limits apply
_DEFICIT_BLOCK_FRAMES = 256


class ViterbiPath(NamedTuple):
    nodes: np.ndarray  # (frames,) of an `AlignmentGraph`
    deficits: np.ndarray  # (frames,)

    def is_acceptable(self, graph: AlignmentGraph) -> bool:
        """Return whether the deficits are low enough for `graph` to be the correct transcript."""
        return compute_mean_deficit(self.deficits, graph.contexts[self.nodes]) <= MAX_MEAN_DEFICIT


class Alignment(NamedTuple):
    """Sparse posteriors: frame `frames[n]` is in the graph node `nodes[n]` with probability `posteriors[n]`."""

    log_likelihood: float
    frames: np.ndarray
    nodes: np.ndarray
    posteriors: np.ndarray
    contexts: np.ndarray  # (nodes, 4)
    variants: np.ndarray  # (nodes,) the variant that begins at the node, or -1
    self_loop_counts: np.ndarray  # (nodes,) the expected number of times that the node's self-loop is taken
    exit_counts: np.ndarray  # (nodes,) the same for all its other arcs

    def find_max_posterior_nodes(self, frame_count: int) -> np.ndarray:
        """Return the most probable node of each frame."""
        nodes = np.zeros(frame_count, np.int32)
        order = np.argsort(self.posteriors, kind="stable")
        nodes[self.frames[order]] = self.nodes[order]  # for a repeated index, the last assignment wins
        return nodes


def align_utterances(
    model: AcousticModel,
    pronunciations: PronunciationTable,
    sentences: Sequence[np.ndarray],
    features: Sequence[np.ndarray],
    *,
    beams: tuple[float, ...] = DEFAULT_BEAMS,
    min_posterior: float = MIN_POSTERIOR,
    acoustic_scale: float = GMM_ACOUSTIC_SCALE,
) -> list[Alignment | None]:
    """Run forward-backward under `model.gmms` for each utterance. The result is None where no path survives `beams`.

    Each of `sentences` has indices into `pronunciations`, and each of `features` is (frames, dimensions). One kernel
    call takes them all, as threads gain nothing if they return to Python after every short utterance.
    """
    results = _align_batch(
        np.concatenate(sentences),
        compute_offsets(list(map(len, sentences))),
        np.concatenate(features),
        compute_offsets(list(map(len, features))),
        pronunciations,
        model.tree,
        model.self_loops,
        model.gmms.tables,
        np.array(beams) * acoustic_scale,
        min_posterior,
        acoustic_scale,
    )
    return [alignment if alignment.log_likelihood > -np.inf else None for alignment in map(Alignment._make, results)]


def concatenate_alignments(alignments: Sequence[Alignment], frame_counts: Sequence[int]) -> Alignment:
    """Concatenate `alignments`, offsetting frame indices by the cumulative `frame_counts`, and nodes likewise."""
    log_likelihoods, frames, nodes, *other_fields = zip(*alignments, strict=True)
    entry_counts = list(map(len, frames))
    node_counts = [len(alignment.contexts) for alignment in alignments]
    frame_offsets = compute_offsets(frame_counts)[:-1].repeat(entry_counts).astype(np.int32)
    node_offsets = compute_offsets(node_counts)[:-1].repeat(entry_counts).astype(np.int32)
    return Alignment(
        sum(log_likelihoods),
        np.concatenate(frames) + frame_offsets,
        np.concatenate(nodes) + node_offsets,
        *map(np.concatenate, other_fields),
    )


def find_gmm_path(
    graph: AlignmentGraph, gmms: GmmScorer, features: np.ndarray, *, exhaustive: bool = False
) -> ViterbiPath | None:
    """Run Viterbi over `graph`, or return None if no path survives. If `exhaustive`, the last retry has no pruning."""
    blocks = pack_blocks(features)
    for beam in EXHAUSTIVE_BEAMS if exhaustive else WIDE_BEAMS:
        nodes = _run_gmm_viterbi(graph, gmms.tables, blocks, len(features), beam * GMM_ACOUSTIC_SCALE)
        if nodes[0] >= 0:
            return ViterbiPath(nodes, compute_frame_deficits(gmms, features, graph.states[nodes]))
    return None


def find_path_from_scores(graph: AlignmentGraph, scores: np.ndarray, *, exhaustive: bool = False) -> ViterbiPath | None:
    """Like `find_gmm_path`, for a net's precomputed `scores`, (frames, states)."""
    nodes = find_best_nodes(graph, scores, EXHAUSTIVE_BEAMS if exhaustive else WIDE_BEAMS[:1])
    if nodes is None:
        return None
    return ViterbiPath(nodes, NET_DEFICIT_SCALE * _compute_deficits(scores, graph.states[nodes]))


def find_best_nodes(graph: AlignmentGraph, scores: np.ndarray, beams: Sequence[float]) -> np.ndarray | None:
    """Return each frame's node on the Viterbi path, under the first of `beams` that a path survives, or None."""
    for beam in beams:
        nodes = _run_matrix_viterbi(graph, scores, beam)
        if nodes[0] >= 0:
            return nodes
    return None


def compute_frame_deficits(gmms: GmmScorer, features: np.ndarray, states: np.ndarray) -> np.ndarray:
    """Return the deficit of each frame of `features`, which is aligned to the tied state in `states`."""
    deficits = np.empty(len(states))
    for start in range(0, len(states), _DEFICIT_BLOCK_FRAMES):
        block = slice(start, start + _DEFICIT_BLOCK_FRAMES)
        deficits[block] = _compute_deficits(gmms.compute_scores(features[block]), states[block])
    return deficits


def _compute_deficits(scores: np.ndarray, states: np.ndarray) -> np.ndarray:
    return scores.max(axis=1) - scores[np.arange(len(scores)), states]


def compute_mean_deficit(deficits: np.ndarray, contexts: np.ndarray) -> float:
    """Return the higher of two means of `deficits`: over all frames, which reveals omitted words, and over speech."""
    speech_deficits = deficits[is_speech(contexts)]
    return float(max(deficits.mean(), speech_deficits.sum() / max(len(speech_deficits), 1)))


@kernel
def _run_gmm_viterbi(
    graph: AlignmentGraph, tables: GmmTables, blocks: np.ndarray, frame_count: int, beam: float
) -> np.ndarray:
    cache = _create_score_cache(graph, tables, blocks, GMM_ACOUSTIC_SCALE)
    return viterbi(graph.topology, frame_count, _get_cached_score, cache, beam)[0]


@kernel
def _run_matrix_viterbi(graph: AlignmentGraph, scores: np.ndarray, beam: float) -> np.ndarray:
    return viterbi(graph.topology, len(scores), _get_matrix_score, (scores, graph.states), beam)[0]


@kernel(allocates=False)
def _get_matrix_score(source: tuple, t: int, node: int) -> float:
    scores, states = source
    return scores[t, states[node]]


@kernel
def _create_score_cache(graph: AlignmentGraph, tables: GmmTables, blocks: np.ndarray, acoustic_scale: float) -> tuple:
    """Return the `cache` argument of `_get_cached_score`."""
    state_count = len(tables.state_offsets) - 1
    cached_blocks = np.full(state_count, -1, np.int64)
    scores = allocate_vectors(state_count)
    posteriors = allocate_vectors(MAX_COMPONENTS)
    return tables, blocks, graph.states, cached_blocks, scores, posteriors, acoustic_scale


@kernel(allocates=False)
def _get_cached_score(cache: tuple, t: int, node: int) -> float:
    """Return the scaled log b_j(x_t) of `node`. A state is scored only when active, for a whole block of frames."""
    tables, blocks, states, cached_blocks, scores, posteriors, acoustic_scale = cache
    state = states[node]
    block = t // SIMD_WIDTH
    if cached_blocks[state] != block:
        cached_blocks[state] = block
        store_vector(scores, state, score_block(tables, state, blocks[block], posteriors)[0])
    return scores[state, t % SIMD_WIDTH] * acoustic_scale


@kernel
def _align_batch(
    words: np.ndarray,
    word_offsets: np.ndarray,
    features: np.ndarray,
    frame_offsets: np.ndarray,
    pronunciations: PronunciationTable,
    tree: DecisionTree,
    self_loops: np.ndarray,
    tables: GmmTables,
    beams: np.ndarray,
    min_posterior: float,
    acoustic_scale: float,
) -> list:
    """Return the fields of each utterance's `Alignment`, under the first of `beams` that a path survives."""
    results = []
    for index in range(len(word_offsets) - 1):
        sentence = words[word_offsets[index] : word_offsets[index + 1]]
        graph = build_alignment_graph(sentence, pronunciations, tree, self_loops)
        blocks = pack_blocks(features[frame_offsets[index] : frame_offsets[index + 1]])
        frame_count = frame_offsets[index + 1] - frame_offsets[index]
        for attempt in range(len(beams)):
            fields = _align_utterance(graph, tables, blocks, frame_count, beams[attempt], min_posterior, acoustic_scale)
            if fields[0] > -np.inf or attempt == len(beams) - 1:
                results.append(fields)
                break
    return results


@kernel(inline=True)
def _align_utterance(
    graph: AlignmentGraph,
    tables: GmmTables,
    blocks: np.ndarray,
    frame_count: int,
    beam: float,
    min_posterior: float,
    acoustic_scale: float,
) -> tuple:
    topology = graph.topology
    cache = _create_score_cache(graph, tables, blocks, acoustic_scale)
    trellis = forward(topology, frame_count, _get_cached_score, cache, beam)
    arc_counts = np.zeros(len(topology.targets))
    backward(topology, trellis, arc_counts)
    self_loop_counts = np.empty(len(graph.states), np.float32)
    exit_counts = np.zeros(len(graph.states), np.float32)
    for node in range(len(graph.states)):
        self_loop_counts[node] = arc_counts[topology.offsets[node]]
        for arc in range(topology.offsets[node] + 1, topology.offsets[node + 1]):
            exit_counts[node] += arc_counts[arc]
    for cell in range(trellis.offsets[frame_count - 1], trellis.offsets[frame_count]):
        exit_counts[trellis.states[cell]] += trellis.occupancy[cell]
    frames, nodes, posteriors = extract_sparse_posteriors(trellis, min_posterior)
    return (
        trellis.log_likelihood,
        frames,
        nodes,
        posteriors,
        graph.contexts,
        graph.variants,
        self_loop_counts,
        exit_counts,
    )
