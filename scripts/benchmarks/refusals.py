"""How often `align` rejects correct transcripts of unseen speakers, and how often it rejects wrong ones."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import NamedTuple

import numpy as np

import asr
from asr.audio import AudioSource
from asr.corpus import Utterance, read_corpus, write_manifest
from benchmarks.inputs import DIGITS, SAMPLE_RATE, read_samples, run_espeak, shuffle_utterances
from benchmarks.measure import REPOSITORY_ROOT, BenchmarkConfig, Row, Rows, check_maximum, check_minimum

UTTERANCE_COUNT = 30  # in each condition
LONG_RECORDING_SECONDS = 65


class Condition(NamedTuple):
    model_name: str
    speech_name: str
    utterances: list[Utterance]


def measure_refusals(config: BenchmarkConfig) -> Rows:
    training_sets = _list_training_sets(config)
    rows = []
    for model_name, speech_name, utterances in _list_conditions(config):
        recognizer = _load_model(model_name, training_sets, config.work_directory)
        shuffled = shuffle_utterances(utterances, seed=0)
        row = {"model and speech": f"{model_name}: {speech_name}"}
        rows.append(row | _measure_utterances(recognizer, shuffled) | _measure_long_recording(recognizer, shuffled))
    return rows


def _list_training_sets(config: BenchmarkConfig) -> dict[str, list[Utterance]]:
    def read_speaker(corpus: str, speaker: str) -> list[Utterance]:
        return [
            utterance
            for utterance in read_corpus(config.get_manifest(f"{corpus}/train"))
            if utterance.speaker == speaker
        ]

    return {
        "sample": read_corpus(REPOSITORY_ROOT / "data/train.tsv"),
        "librispeech-3": [
            utterance for name in ("118", "1737", "1867") for utterance in read_speaker("librispeech", name)[:15]
        ],
        "fsdd-4": read_corpus(config.get_manifest("fsdd/train"))[::2],
        "mboshi-1": read_speaker("mboshi", "abiayi")[::5],
        "russian-1": read_speaker("russian", "nsh")[:60],
    }


def _list_conditions(config: BenchmarkConfig) -> Iterator[Condition]:
    names = "an4", "fsdd", "librispeech", "everyday", "mboshi", "russian"
    test_sets = {name: read_corpus(config.get_manifest(f"{name}/test")) for name in names}
    sample = read_corpus(REPOSITORY_ROOT / "data/test.tsv")
    digits = [
        utterance
        for utterance in test_sets["an4"]
        if set((utterance.text or "").split()) <= {*DIGITS, "yes", "no", "stop"}
    ]
    synthetic_commands = _synthesize_speech(sample, "en-gb+m2", config.work_directory)
    other_mboshi = [utterance for utterance in test_sets["mboshi"] if utterance.speaker != "abiayi"]
    for model_name in "sample", "sample-pretrained":
        yield Condition(model_name, "eSpeak, synthetic", synthetic_commands)
        yield Condition(model_name, "an4 digits", digits)
    yield Condition("sample", "its own voices", sample)
    yield Condition("fsdd-4", "fsdd", test_sets["fsdd"])
    for model_name in "mboshi-1", "mboshi-1-pretrained":
        yield Condition(model_name, "two other speakers", other_mboshi)
    yield Condition(
        "russian-1", "eSpeak, synthetic", _synthesize_speech(test_sets["russian"][:30], "ru", config.work_directory)
    )
    for model_name in "librispeech-3", "english":
        for name in "an4", "everyday":
            yield Condition(model_name, name, test_sets[name])


def _synthesize_speech(utterances: Sequence[Utterance], voice: str, directory: Path) -> list[Utterance]:
    synthesized = []
    for index, utterance in enumerate(utterances):
        path = directory / f"espeak-{voice}-{index}.wav"
        run_espeak(utterance.text or "", voice, 150, path)
        synthesized.append(replace(utterance, path=path))
    return synthesized


def _load_model(name: str, training_sets: dict[str, list[Utterance]], directory: Path) -> asr.Recognizer:
    """Load the bundled model, or one from `directory`, which is trained on first use."""
    if name == "english":
        return asr.load()
    model_directory = directory / f"refusals-{name}"
    if not model_directory.exists():
        manifest = directory / f"refusals-{name}.tsv"
        write_manifest(manifest, training_sets[name.removesuffix("-pretrained")])
        asr.train(manifest, encoder="tiny" if name.endswith("-pretrained") else None).save(model_directory)
    return asr.load(model_directory)


def _measure_utterances(recognizer: asr.Recognizer, utterances: Sequence[Utterance]) -> Row:
    """Align each recording with its text, with a random other text, and with the other text nearest in length."""
    texts = [utterance.text or "" for utterance in utterances]
    rng = np.random.default_rng(0)
    outcomes = []
    for utterance, text in zip(utterances[:UTTERANCE_COUNT], texts, strict=False):
        other_texts = [other for other in texts if other != text]
        nearest_text = other_texts[np.argmin([abs(len(other) - len(text)) for other in other_texts])]
        random_text = other_texts[rng.integers(len(other_texts))]
        outcomes.append(
            [_try_alignment(recognizer, utterance.audio, candidate) for candidate in (text, random_text, nearest_text)]
        )
    correct_rate, random_rate, nearest_rate = 100 * (np.array(outcomes) == "refused").mean(axis=0)
    return {
        "recordings": len(outcomes),
        "% of correct refused": check_maximum(correct_rate, 10),
        "% of correct warned": 100 * float(np.mean([outcome[0] == "warned" for outcome in outcomes])),
        "% of wrong caught": check_minimum(random_rate, 50),
        "% of similar length caught": check_minimum(nearest_rate, 50),
    }


def _measure_long_recording(recognizer: asr.Recognizer, utterances: Sequence[Utterance]) -> Row:
    """Concatenate recordings, and align them with their own texts and with the texts of other recordings."""
    parts: list[np.ndarray] = []
    for utterance in utterances:
        parts.append(read_samples(utterance))
        if sum(map(len, parts)) > LONG_RECORDING_SECONDS * SAMPLE_RATE:
            break
    else:
        return {}
    audio = np.concatenate(parts), SAMPLE_RATE
    texts = [utterance.text or "" for utterance in utterances]
    return {
        "long, correct": _try_alignment(recognizer, audio, " ".join(texts[: len(parts)])),
        "long, wrong": _try_alignment(recognizer, audio, " ".join(texts[::-1][: len(parts)])),
    }


def _try_alignment(recognizer: asr.Recognizer, audio: AudioSource, text: str) -> str:
    """Return "refused", "gaps" if words got no times, "warned" if a second fits badly, or "accepted"."""
    handler = BufferingHandler(capacity=100)
    logger = logging.getLogger("asr")
    logger.addHandler(handler)
    try:
        result = recognizer.align(audio, text)
    except asr.InputError:
        return "refused"
    finally:
        logger.removeHandler(handler)
    if any(gap.text for gap in result.gaps):
        return "gaps"
    return "warned" if any("fits badly" in record.getMessage() for record in handler.buffer) else "accepted"
