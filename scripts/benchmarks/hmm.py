"""Benchmark asr.hmm against the faster of hmmlearn's two implementations: CPU time, one thread, after compilation."""

import logging
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from asr.hmm import HMM, Categorical, Emissions, Gaussian, GaussianMixture
from benchmarks.measure import check_minimum

EMISSION_TYPES = ("categorical", "diagonal", "full", "mixture")
SYMBOL_COUNT = 20
COMPONENT_COUNT = 3
FIT_ITERATIONS = 5
MIN_SPEEDUP, TARGET_SPEEDUP = 2, 10  # for every operation of every case
MIN_MEDIAN_SPEEDUP = 5


class BenchmarkCase(NamedTuple):
    emission_type: str
    state_count: int
    sequence_count: int
    step_count: int
    feature_count: int = 4
    cycle_count: int = 0  # if positive, the model is left-to-right and the data traverses its states this many times


# Large models get fewer steps, as hmmlearn would need many minutes.
CASES = (
    BenchmarkCase("categorical", 2, 1, 1_000_000),
    BenchmarkCase("categorical", 10, 1000, 20),
    BenchmarkCase("categorical", 200, 1, 3000),
    BenchmarkCase("diagonal", 2, 1, 1_000_000, feature_count=1),
    BenchmarkCase("diagonal", 3, 1, 1_000_000),
    BenchmarkCase("diagonal", 50, 1, 30_000),
    BenchmarkCase("diagonal", 200, 100, 20),
    BenchmarkCase("full", 4, 1, 1_000_000),
    BenchmarkCase("full", 10, 300, 20),
    BenchmarkCase("mixture", 2, 1, 1_000_000),
    BenchmarkCase("mixture", 10, 100, 20),
    BenchmarkCase("categorical", 2, 1, 1_000_000, cycle_count=1),
    BenchmarkCase("diagonal", 3, 1, 1_000_000, cycle_count=1),
    BenchmarkCase("diagonal", 10, 1, 200_000, cycle_count=1),
    BenchmarkCase("diagonal", 3, 1, 300_000, cycle_count=2),  # a state recovers from far below, so scaling underflows
)


def create_random_model(emission_type: str, state_count: int, rng: np.random.Generator, feature_count: int = 4) -> HMM:
    """Return a fully connected (ergodic) HMM with random parameters."""
    shape = (
        (state_count, COMPONENT_COUNT, feature_count) if emission_type == "mixture" else (state_count, feature_count)
    )
    means, variances = rng.normal(0, 2, shape), rng.uniform(0.5, 1.5, shape)
    emissions: Emissions
    if emission_type == "categorical":
        emissions = Categorical(rng.dirichlet(np.ones(SYMBOL_COUNT), state_count))
    elif emission_type == "diagonal":
        emissions = Gaussian(means, variances)
    elif emission_type == "full":
        factors = rng.normal(0, 0.5, (state_count, feature_count, feature_count))
        emissions = Gaussian(means, factors @ factors.mT + np.eye(feature_count) / 2)
    else:
        emissions = GaussianMixture(rng.dirichlet(np.full(COMPONENT_COUNT, 5), state_count), means, variances)
    return HMM(rng.dirichlet(np.ones(state_count)), rng.dirichlet(np.ones(state_count), state_count), emissions)


def convert_to_hmmlearn(model: HMM, implementation: str = "log", iterations: int = FIT_ITERATIONS) -> Any:
    """Return `model` in hmmlearn, configured to run `iterations` maximum-likelihood updates from its parameters."""
    from hmmlearn import hmm

    emissions = model.emissions
    state_count = len(model.start)
    settings = {"implementation": implementation, "init_params": "", "n_iter": iterations, "tol": -np.inf}
    if isinstance(emissions, Categorical):
        reference = hmm.CategoricalHMM(state_count, n_features=emissions.probabilities.shape[1], **settings)
        reference.emissionprob_ = emissions.probabilities.copy()
    else:
        assert isinstance(emissions, Gaussian | GaussianMixture)
        settings["covariance_type"] = "full" if emissions.variances.ndim > emissions.means.ndim else "diag"
        if isinstance(emissions, Gaussian):
            reference = hmm.GaussianHMM(state_count, covars_prior=0, **settings)
        else:
            reference = hmm.GMMHMM(state_count, emissions.weights.shape[1], **settings)
            reference.weights_ = emissions.weights.copy()
            reference.n_features = emissions.dimensions
            # Its fit runs k-means even when told to keep the parameters. That is no part of Baum-Welch.
            reference._init = lambda *_: (reference._init_covar_priors(), reference._fix_priors_shape())
        reference.means_, reference.covars_ = emissions.means.copy(), emissions.variances.copy()
    reference.startprob_, reference.transmat_ = model.start.copy(), model.transitions.copy()
    return reference


def create_workload(case: BenchmarkCase) -> tuple[HMM, list[np.ndarray]]:
    """Return a model and sampled sequences. For a left-to-right model, all states have equal durations."""
    rng = np.random.default_rng(case.state_count)
    state_count = case.state_count
    model = create_random_model(case.emission_type, state_count, rng, case.feature_count)
    if case.cycle_count:
        exit_probabilities = np.eye(state_count, k=1) * state_count / case.step_count
        model = HMM(
            np.eye(state_count)[0], np.diag(1 - exit_probabilities.sum(axis=1)) + exit_probabilities, model.emissions
        )
        path = np.arange(case.step_count) * state_count * case.cycle_count // case.step_count % state_count
        return model, [model.emissions.sample(path, rng) for _ in range(case.sequence_count)]
    return model, np.split(model.sample(case.sequence_count * case.step_count, seed=rng)[0], case.sequence_count)


def time_call(call: Callable[[], Any]) -> tuple[float, Any]:
    """Return the minimum CPU seconds of up to five calls, stopping after half a second in total, and the result."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 0.5:
        start_time = time.process_time()
        result = call()
        times.append(time.process_time() - start_time)
    return min(times), result


def get_asr_operations(model: HMM, sequences: list[np.ndarray]) -> dict[str, Callable[[], Any]]:
    return {
        "log_likelihood": lambda: model.log_likelihood(sequences).sum(),
        "viterbi": lambda: model.viterbi(sequences)[1].sum(),
        "posteriors": lambda: model.posteriors(sequences)[0],
        "fit": lambda: model.fit(sequences, FIT_ITERATIONS, tolerance=0),
    }


def get_hmmlearn_operations(
    model: HMM, sequences: list[np.ndarray], implementation: str
) -> dict[str, Callable[[], Any]]:
    reference = convert_to_hmmlearn(model, implementation)
    lengths = [len(sequence) for sequence in sequences]
    x = np.concatenate(sequences).reshape(sum(lengths), -1)
    return {
        "log_likelihood": lambda: reference.score(x, lengths),
        "viterbi": lambda: reference.decode(x, lengths)[0],
        "posteriors": lambda: reference.predict_proba(x, lengths)[: lengths[0]],
        "fit": lambda: convert_to_hmmlearn(model, implementation).fit(x, lengths),
    }


def measure_speedups(case: BenchmarkCase) -> dict[str, Any]:
    """Return a table row with every operation's speedup over the faster hmmlearn implementation that is correct."""
    model, sequences = create_workload(case)
    prefixes = [sequence[: max(case.step_count // 20, 20)] for sequence in sequences[:10]]
    implementations = ["scaling", "log"]
    speedups = {}
    for name, call in get_asr_operations(model, sequences).items():
        get_asr_operations(model, prefixes)[name]()  # compiles
        seconds, result = time_call(call)
        # Timing on the prefixes avoids running the slower implementation in full.
        prefix_operation = "posteriors" if name == "fit" else name
        prefix_seconds = {
            implementation: time_call(get_hmmlearn_operations(model, prefixes, implementation)[prefix_operation])[0]
            for implementation in implementations
        }
        for implementation in sorted(implementations, key=prefix_seconds.__getitem__):
            reference_seconds, reference_result = time_call(
                get_hmmlearn_operations(model, sequences, implementation)[name]
            )
            if name == "fit" or np.allclose(reference_result, result, rtol=1e-9, atol=1e-5):
                speedups[name] = reference_seconds / seconds
                break
            implementations.remove(implementation)  # so `fit` is timed only where the posteriors were correct
        else:
            raise SystemExit(f"hmmlearn disagrees on {name} for {case}")
    feature_label = "" if case.emission_type == "categorical" else f", {case.feature_count}-D"
    topology = ("", ", left to right", ", left to right, states twice over")[case.cycle_count]
    return {
        "model": f"{case.emission_type}{feature_label}{topology}",
        "states": case.state_count,
        "sequences × steps": f"{case.sequence_count:,} × {case.step_count:,}",
        **speedups,
        "against": "the quicker" if len(implementations) == 2 else f"`{implementations[0]}`: the other is wrong",
        "least gain over hmmlearn": check_minimum(min(speedups.values()), MIN_SPEEDUP, TARGET_SPEEDUP),
    }


def compare_with_hmmlearn() -> list[dict[str, Any]]:
    """Return one row per case, and one with the median speedup. This takes about a minute."""
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    convert_to_hmmlearn(
        create_random_model("diagonal", 2, np.random.default_rng(0))
    )  # loads its BLAS, so that the limit holds
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        rows = [measure_speedups(case) for case in CASES]
    median = np.median([cell for row in rows for cell in row.values() if isinstance(cell, float)])
    return [*rows, {"model": "all", "median gain over hmmlearn": check_minimum(float(median), MIN_MEDIAN_SPEEDUP)}]
