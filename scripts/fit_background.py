"""Fit the `BACKGROUND_WEIGHTS` of `asr/streaming/commands.py` or `keywords.py`, and print them.

They are fitted on the `dev` conditions of `benchmarks/command_corpora.py`. Features are cached in WORK_DIRECTORY.
"""

import argparse
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import asr
from asr.corpus import Utterance
from asr.features.frontend import SpeechSegment
from asr.streaming.background_model import Hypothesis
from benchmarks.command_corpora import Condition, build_conditions, read_unrelated_speech
from benchmarks.inputs import SAMPLE_RATE, read_samples, sample_evenly
from english.calibration import fit_logistic_regression
from english.sounds import synthesize_noise

POSITIVE_COUNT = 70
NEGATIVES_PER_CORPUS = 10
MAX_NEGATIVE_SECONDS = 2, 5  # alternately, so that duration alone separates nothing
POSITIVE_WEIGHTS = {"words": 2.0, "keywords": 3.0}  # the cost of a false rejection, relative to a false acceptance


class Example(NamedTuple):
    features: np.ndarray
    is_positive: bool
    recording_index: int


class FeatureRecorder:
    """Replaces a spotter's background model, and records the features of each hypothesis."""

    def __init__(self, recognizer: Any) -> None:
        self._model = recognizer.spotter.background_model
        self._vocabulary = recognizer.spotter.grammar.words
        self.hypotheses: list[tuple[list[str], np.ndarray]] = []
        self.confidence = 0.0  # returned for every hypothesis
        recognizer.spotter.background_model = self

    def compute_confidence(self, segment: SpeechSegment, hypothesis: Hypothesis, weights: Sequence[float]) -> float:
        words = [self._vocabulary[word.units[0]] for word in hypothesis.words]
        self.hypotheses.append((words, self._model.compute_features(segment, hypothesis)))
        return self.confidence


def collect_examples(
    condition: Condition, model_directory: Path, unrelated: Sequence[Utterance], mode: str
) -> list[Example]:
    """`mode` is "words" or "keywords". Every third recording gets noise."""
    options: dict[str, Any] = {mode: condition.words if mode == "words" else condition.keywords}
    recognizer = asr.load(model_directory, jobs=1, **options)
    recorder = FeatureRecorder(recognizer)
    rng = np.random.default_rng(0)
    positives = sample_evenly(condition.in_vocabulary, POSITIVE_COUNT)
    negatives = [*sample_evenly(condition.same_channel, 2 * NEGATIVES_PER_CORPUS), *unrelated]
    examples = []
    for index, utterance in enumerate([*positives, *negatives]):
        is_positive = index < len(positives)
        samples = read_samples(utterance)
        if not is_positive:
            samples = samples[: MAX_NEGATIVE_SECONDS[index % 2] * SAMPLE_RATE]
        if index % 3 == 0:
            samples = samples + synthesize_noise(len(samples), rng) * samples.std() * 10 ** -rng.uniform(0.5, 1.2)
        recorder.hypotheses.clear()
        recorder.confidence = float(is_positive)
        recognizer.recognize((samples, SAMPLE_RATE))
        reference = set((utterance.text or "").split())
        for words, features in recorder.hypotheses:
            label = is_positive if mode == "words" else reference.issuperset(words)
            examples.append(Example(features, label, index))
    return examples


def fit_weights(example_sets: Sequence[Sequence[Example]], positive_weight: float) -> tuple[float, ...]:
    """Each condition's positives, and its negatives, have the same total weight."""
    examples = [example for example_set in example_sets for example in example_set]
    weights = []
    for example_set in example_sets:
        counts = np.bincount([example.is_positive for example in example_set], minlength=2).clip(20)
        class_weights = 50 * np.array([1, positive_weight]) / counts
        weights += [class_weights[int(example.is_positive)] for example in example_set]
    features = np.array([example.features for example in examples])
    return fit_logistic_regression(features, np.array([example.is_positive for example in examples]), np.array(weights))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the output directory of prepare.py")
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("mode", choices=POSITIVE_WEIGHTS)
    args = parser.parse_args()
    corpora = read_unrelated_speech(args.corpora, "dev").values()
    unrelated = [utterance for corpus in corpora for utterance in sample_evenly(corpus, NEGATIVES_PER_CORPUS)]
    example_sets = []
    for condition in build_conditions(args.corpora, args.work_directory, "dev"):
        if condition.options:  # the weights are fitted on GMM scores only
            continue
        cache_path = args.work_directory / f"{condition.name}.{args.mode}.pickle"
        if not cache_path.exists():
            examples = collect_examples(condition, condition.train_model(args.work_directory), unrelated, args.mode)
            cache_path.write_bytes(pickle.dumps(list(map(tuple, examples))))
        example_sets.append([Example(*example) for example in pickle.loads(cache_path.read_bytes())])
    print("BACKGROUND_WEIGHTS =", ", ".join(map(str, fit_weights(example_sets, POSITIVE_WEIGHTS[args.mode]))))


if __name__ == "__main__":
    main()
