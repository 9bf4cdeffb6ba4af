"""Hidden semi-Markov models (explicit-duration HMMs), in which every state has a distribution over durations.

A *segment* is one visit to a state. An HSMM runs on the graph kernels, with state j expanded into D + 1 nodes: (j, d)
for step d of a segment that continues, and (j, last) for the last step of a segment. Only last steps have arcs to
other states, so there are at most 2 N² + 2 N D arcs, and every segmentation of a sequence is exactly one path.

    (j, d)    → (j, d + 1)  1             (i, last) → (j, 1)     a_ij
    (j, d)    → (j, last)   p_j(d + 1)    (i, last) → (j, last)  a_ij p_j(1)

The final segment may continue after the sequence ends (it is right-censored), so a path ends in (j, d) with the weight
P(duration ≥ d).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from asr.errors import InputError
from asr.hmm import checks
from asr.hmm.base import HiddenModel
from asr.hmm.emissions import Emissions
from asr.hmm.estimation import normalize_counts
from asr.hmm.graph_inference import GraphInference
from asr.hmm.inference import Expectations
from asr.hmm.sampling import sample_categorical, sample_state_path
from asr.hmm.trellis import FloatArray


@dataclass(frozen=True, eq=False)
class HSMM(HiddenModel):
    """`durations[j, d - 1]` is p_j(d), the probability that a segment in state j lasts d steps, for d up to D.

    `transitions` applies when a segment ends. Its diagonal, usually zero, starts a new segment in the same state.
    """

    durations: FloatArray

    def __post_init__(self) -> None:
        super().__post_init__()
        durations = checks.validate_probabilities(self.durations, "durations", "states", "maximum duration")
        if len(durations) != len(self.start):
            raise InputError(
                f"start has {len(self.start)} states but durations has {len(durations)} rows; give one row per state"
            )
        checks.set_readonly_arrays(self, durations=durations)

    @cached_property
    def _survival(self) -> FloatArray:
        """The survival function P(duration ≥ d), as [N, D]."""
        return self.durations[:, ::-1].cumsum(axis=1)[:, ::-1]

    @cached_property
    def _inference(self) -> GraphInference:
        state_count, max_duration = self.durations.shape
        nodes = np.arange(state_count * (max_duration + 1)).reshape(state_count, -1)
        step_nodes, last_nodes = nodes[:, :-1], nodes[:, -1:]
        arc_groups = [  # (sources, targets, weights) for the four kinds of arc in the module docstring
            np.broadcast_arrays(step_nodes[:, :-1], step_nodes[:, 1:], self._survival[:, 1:] > 0),
            np.broadcast_arrays(step_nodes[:, :-1], last_nodes, self.durations[:, 1:]),
            np.broadcast_arrays(last_nodes, step_nodes[:, 0], self.transitions),
            np.broadcast_arrays(last_nodes, last_nodes.T, self.transitions * self.durations[:, 0]),
        ]
        sources, targets, weights = (np.concatenate(arrays, axis=None) for arrays in zip(*arc_groups, strict=True))
        order = np.lexsort((targets, sources))
        order = order[weights[order] > 0]
        start, end = np.zeros((2, *nodes.shape))
        start[:, 0] = self.start
        start[:, -1] = self.start * self.durations[:, 0]
        end[:, :-1] = self._survival
        pdf_ids = nodes.ravel() // (max_duration + 1)
        return GraphInference(start.ravel(), end.ravel(), sources[order], targets[order], weights[order], pdf_ids)

    def _run_m_step(self, expectations: Expectations, emissions: Emissions) -> Self:
        state_count, max_duration = self.durations.shape
        arc_counts = expectations.arc_counts
        start_counts = expectations.start_counts.reshape(state_count, -1)
        end_counts = expectations.end_counts.reshape(state_count, -1)
        i, source_step = np.divmod(self._inference.sources, max_duration + 1)
        j, target_step = np.divmod(self._inference.targets, max_duration + 1)
        starts_segment = source_step == max_duration
        ends_segment = target_step == max_duration

        transition_counts = np.zeros((state_count, state_count))
        np.add.at(transition_counts, (i[starts_segment], j[starts_segment]), arc_counts[starts_segment])

        duration_counts = np.zeros((state_count, max_duration))
        duration_indices = np.where(starts_segment, 0, source_step + 1)
        np.add.at(duration_counts, (j[ends_segment], duration_indices[ends_segment]), arc_counts[ends_segment])
        duration_counts[:, 0] += start_counts[:, -1]
        # A segment censored at step d counts toward all durations from d on, in proportion to their probabilities.
        duration_counts += self.durations * (end_counts[:, :-1] / np.maximum(self._survival, 1e-300)).cumsum(axis=1)
        return replace(
            self,
            start=normalize_counts(start_counts.sum(axis=1)),
            transitions=normalize_counts(transition_counts, self.transitions),
            emissions=emissions,
            durations=normalize_counts(duration_counts, self.durations),
        )

    def _sample_path(self, length: int, rng: np.random.Generator) -> np.ndarray:
        segment_states = sample_state_path(self.start, self.transitions, length, rng)
        segment_ends = (sample_categorical(self.durations, segment_states, rng) + 1).cumsum()
        return segment_states[np.searchsorted(segment_ends, np.arange(length), side="right")]
