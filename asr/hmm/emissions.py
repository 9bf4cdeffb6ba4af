"""Emission distributions: the interface, and categorical emissions. Gaussians are in `asr.hmm.gaussian`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from asr.errors import InputError
from asr.hmm import checks
from asr.hmm.algorithms import symbol_counts
from asr.hmm.estimation import normalize_counts, smooth_counts
from asr.hmm.names import Names, collect_names, decode_names, encode_names, validate_names
from asr.hmm.sampling import sample_categorical
from asr.hmm.sequences import iter_chunk_slices
from asr.hmm.trellis import FloatArray
from asr.hmm.underflow import to_log_array


class ScaledEmissions(NamedTuple):
    """b with every row divided by its maximum, because a density can overflow or underflow a float."""

    b: FloatArray  # [rows, N]
    log_b: FloatArray  # [rows, N]
    log_maxima: FloatArray  # [rows] the logarithms of the divisors


class EmissionTable:
    """The lazily computed b_j(x) as [rows, N], with one row per element of `x`: the steps, or all the symbols.

    The arrays are column-major, because NumPy is slow along an innermost axis of only two or three states.
    """

    def __init__(self, emissions: Emissions, x: np.ndarray) -> None:
        self._emissions = emissions
        self._x = x
        self.state_count = emissions.states

    @cached_property
    def log_b(self) -> FloatArray:
        return self._compute_log_b(self._x)

    @cached_property
    def scaled(self) -> ScaledEmissions:
        buffer = np.empty((2 * self.state_count + 1, len(self._x)))  # one allocation has fewer page faults than three
        b, log_b, log_maxima = buffer[: self.state_count].T, buffer[self.state_count : -1].T, buffer[-1]
        for chunk in iter_chunk_slices(len(b), self.state_count):
            log_densities = self._compute_log_b(self._x[chunk])
            log_densities.max(axis=1, initial=-1e308, out=log_maxima[chunk])
            np.subtract(log_densities, log_maxima[chunk, None], out=log_b[chunk])
            np.exp(log_b[chunk], out=b[chunk])
        return ScaledEmissions(b, log_b, log_maxima)

    def _compute_log_b(self, x: np.ndarray) -> FloatArray:
        """Call `log_densities`, which may be the user's code, and validate its result."""
        log_b = np.asfortranarray(self._emissions.log_densities(x), np.float64)
        method_name = f"{type(self._emissions).__name__}.log_densities"
        if log_b.shape != (len(x), self.state_count):
            raise InputError(
                f"{method_name} must return the shape [steps, states] = {[len(x), self.state_count]}, "
                f"got {list(log_b.shape)}"
            )
        if not log_b.max() < np.inf:
            raise InputError(f"{method_name} returned NaN or +inf; return -inf for an impossible observation")
        return log_b


class Emissions(ABC):
    """The states' distributions over observations, b_j(x).

    A subclass must define `states` and `log_densities`. Fitting also needs `reestimated`, sampling needs `sample`, and
    saving needs the subclass to be a dataclass of arrays.
    """

    subclasses_by_name: ClassVar[dict[str, type]] = {}  # for loading

    def __init_subclass__(cls) -> None:
        Emissions.subclasses_by_name[cls.__name__] = cls

    @property
    @abstractmethod
    def states(self) -> int:
        """The number of states, N."""

    @property
    def dimensions(self) -> int:
        """The size of one observation, D."""
        return 1

    @abstractmethod
    def log_densities(self, x: np.ndarray) -> FloatArray:
        """Return log b_j(x_t) as [T, N]. Row t must depend only on x_t, because `x` may be any slice of the data."""

    def reestimated(self, x: np.ndarray, gamma: FloatArray) -> Self:
        """Return the emissions that maximize Σ_t Σ_j γ_t(j) log b_j(x_t), for `gamma` [T, N]."""
        raise InputError(f"{type(self).__name__} cannot be fitted; give it a method reestimated(x, gamma)")

    def sample(self, path: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one random observation per step of `path`."""
        raise InputError(f"{type(self).__name__} cannot be sampled; give it a method sample(path, rng)")

    def encode_observations(self, x: np.ndarray) -> np.ndarray:
        """Validate `x` and convert symbol names to indices. `fit` calls this once, before its first update."""
        return x

    def build_table(self, x: np.ndarray) -> tuple[EmissionTable, np.ndarray]:
        """Return `log_densities` in the form that the kernels read: a table, and the steps' row indices [T] in it."""
        return EmissionTable(self, x), np.arange(len(x))


@dataclass(frozen=True, eq=False)
class Categorical(Emissions):
    """`probabilities[j, k]` is the probability that state j emits symbol k. `symbols` optionally names the symbols."""

    probabilities: FloatArray
    symbols: Names = None

    def __post_init__(self) -> None:
        probabilities = checks.validate_probabilities(self.probabilities, "probabilities", "states", "symbols")
        checks.set_readonly_arrays(self, probabilities=probabilities)
        object.__setattr__(self, "symbols", validate_names(self.symbols, "symbol", probabilities.shape[1]))

    @classmethod
    def estimate(
        cls, x: np.ndarray, gamma: FloatArray, *, symbols: int | Names = None, pseudocount: float = 0.0
    ) -> Self:
        """Count the symbols of `x` per state, weighted by `gamma` [T, N], adding `pseudocount` to every count.

        `symbols` is the number of symbols or their names, for when `x` does not contain them all or the order matters.
        """
        symbol_count, names = (int(symbols), None) if isinstance(symbols, int | np.integer) else (None, symbols)
        names = validate_names(collect_names(x) if names is None else names, "symbol", symbol_count)
        x = encode_names(x, "symbol", names, symbol_count)
        symbol_count = len(names) if names else symbol_count or int(x.max()) + 1
        counts = symbol_counts(x, checks.validate_posteriors(gamma, len(x)), symbol_count)
        return cls(smooth_counts(counts, pseudocount), names)

    @property
    def states(self) -> int:
        return len(self.probabilities)

    def encode_observations(self, x: np.ndarray) -> np.ndarray:
        return encode_names(x, "symbol", self.symbols, self.probabilities.shape[1])

    @cached_property
    def _table(self) -> EmissionTable:
        return EmissionTable(self, np.arange(self.probabilities.shape[1]))

    def build_table(self, x: np.ndarray) -> tuple[EmissionTable, np.ndarray]:
        return self._table, self.encode_observations(x)

    def log_densities(self, x: np.ndarray) -> FloatArray:
        return to_log_array(self.probabilities.T[self.encode_observations(x)])

    def reestimated(self, x: np.ndarray, gamma: FloatArray) -> Self:
        x = self.encode_observations(x)
        counts = symbol_counts(x, checks.validate_posteriors(gamma, len(x)), self.probabilities.shape[1])
        return type(self)(normalize_counts(counts, self.probabilities), self.symbols)

    def sample(self, path: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return decode_names(sample_categorical(self.probabilities, path, rng), self.symbols)
