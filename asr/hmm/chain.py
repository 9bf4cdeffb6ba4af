"""Markov chains, whose states are observed."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from asr.errors import InputError
from asr.hmm import checks
from asr.hmm.estimation import smooth_counts
from asr.hmm.names import Names, collect_names, decode_names, encode_names, validate_names
from asr.hmm.sampling import Seed, sample_state_path
from asr.hmm.sequences import build_batch
from asr.hmm.storage import Serializable
from asr.hmm.trellis import FloatArray
from asr.hmm.underflow import to_log_array


@dataclass(frozen=True, eq=False)
class MarkovChain(Serializable):
    """`start[i]` is π_i, the initial probability of state i. `transitions[i, j]` is a_ij, that of moving from i to j.

    With `state_names`, paths are accepted and returned as names.
    """

    start: FloatArray
    transitions: FloatArray
    state_names: Names = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        start = checks.validate_probabilities(self.start, "start", "states")
        transitions = checks.validate_probabilities(self.transitions, "transitions", "from state", "to state")
        if transitions.shape != (len(start), len(start)):
            raise InputError(
                f"transitions must have the shape {[len(start)] * 2} to match start, got {list(transitions.shape)}"
            )
        checks.set_readonly_arrays(self, start=start, transitions=transitions)
        object.__setattr__(self, "state_names", validate_names(self.state_names, "state", len(start)))

    @classmethod
    def estimate(
        cls, paths: Any, *, states: int | None = None, state_names: Names = None, pseudocount: float = 0.0
    ) -> Self:
        """Count the initial states and transitions in a list of `paths`, adding `pseudocount` to every count.

        `states` is the number of states, if `paths` does not contain them all. A state with no outgoing transition gets
        a uniform row. Names are sorted alphabetically, unless `state_names` gives another order.
        """
        values, offsets, _ = build_batch(paths)
        state_names = validate_names(collect_names(values) if state_names is None else state_names, "state", states)
        path = encode_names(values, "state", state_names, states)
        state_count = len(state_names) if state_names else states or int(path.max()) + 1
        arc_indices = np.delete(path[:-1] * state_count + path[1:], offsets[1:-1] - 1)  # none crosses two paths
        start_counts = np.bincount(path[offsets[:-1]], minlength=state_count)
        transition_counts = np.bincount(arc_indices, minlength=state_count**2).reshape(state_count, state_count)
        start, transitions = smooth_counts(start_counts, pseudocount), smooth_counts(transition_counts, pseudocount)
        return cls(start, transitions, state_names=state_names)

    def log_probability(self, path: Any) -> Any:
        """Return log P(path), or an array of them for a list of paths."""
        batch = build_batch(path)
        states = encode_names(batch.values, "state", self.state_names, len(self.start))
        first_steps = batch.offsets[:-1]
        step_probabilities = self.transitions[np.roll(states, 1), states]
        step_probabilities[first_steps] = self.start[states[first_steps]]
        return batch.unpack_sequence_results(np.add.reduceat(to_log_array(step_probabilities), first_steps))

    def durations(self, longest: int) -> FloatArray:
        """Return the geometric duration distributions a_ii^(d - 1) (1 - a_ii) for d = 1..`longest`, as [N, longest]."""
        checks.check_min_integer(longest, "longest", 1)
        self_loops = self.transitions.diagonal()[:, None]
        return self_loops ** np.arange(longest) * (1 - self_loops)

    def sample(self, length: int, *, seed: Seed = None) -> np.ndarray:
        """Return a random path of `length` steps."""
        checks.check_min_integer(length, "length", 1)
        path = sample_state_path(self.start, self.transitions, length, np.random.default_rng(seed))
        return decode_names(path, self.state_names)
