"""False acceptance of unrelated speech and music by user-trained models. Training and fitting used none of it."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr

import asr
from asr.corpus import Utterance
from benchmarks.command_corpora import Condition, build_conditions, read_unrelated_speech
from benchmarks.inputs import SAMPLE_RATE, read_samples, sample_evenly
from benchmarks.measure import BenchmarkConfig, Row, Rows, check_maximum
from benchmarks.transcribers import Transcriber, build_transcriber, compute_acceptance_rate
from english.sounds import normalize_power, synthesize_knocks, synthesize_ringing, synthesize_tune

MUSIC_ROOT = Path("/usr/share")
MUSIC_DIRECTORIES = "games/asc/music", "scummvm/drascula/audio", "games/wesnoth/1.16/data/core/music"
TRACK_COUNT = 60
MUSIC_SECONDS = 10
EXCLUDED_TRACK = "track31.ogg"  # it has English lyrics
SENTENCE_COUNT = 60
MAX_SENTENCE_SECONDS = 8
STREAMING_STRIDE = 3  # every third sentence is also streamed


def measure_unrelated_speech(config: BenchmarkConfig) -> Rows:
    corpora = read_unrelated_speech(config.corpora_directory, "test").values()
    unrelated = sample_evenly([utterance for corpus in corpora for utterance in corpus], SENTENCE_COUNT)
    conditions = build_conditions(config.corpora_directory, config.work_directory, "test")
    return [
        measure_word_list(condition, condition.train_model(config.work_directory), unrelated)
        for condition in conditions
    ]


def measure_music(config: BenchmarkConfig) -> Rows:
    conditions = build_conditions(config.corpora_directory, config.work_directory, "test")
    return [
        measure_free_recognition(condition, condition.train_model(config.work_directory)) for condition in conditions
    ]


def measure_word_list(condition: Condition, model_directory: Path, unrelated: Sequence[Utterance]) -> Row:
    """The word list is the model's whole vocabulary. The baseline WER is that with `min_confidence=0`."""
    recognizer = asr.load(model_directory, words=condition.words, jobs=1)
    transcribe = build_transcriber(recognizer)
    baseline_recognizer = asr.load(model_directory, words=condition.words, min_confidence=0, jobs=1)
    baseline_wer = compute_wer(build_transcriber(baseline_recognizer), condition)
    sentences = [read_samples(utterance)[: MAX_SENTENCE_SECONDS * SAMPLE_RATE] for utterance in unrelated]
    is_accepted = [any(recognizer.stream([samples], SAMPLE_RATE)) for samples in sentences[::STREAMING_STRIDE]]
    row = {
        "model": condition.name.removeprefix("test "),
        "WER, nothing rejected": baseline_wer,
        "WER": check_maximum(compute_wer(transcribe, condition), baseline_wer + 1),
        "% of other sentences accepted": check_maximum(compute_acceptance_rate(transcribe, sentences), 10),
        "% live": 100 * float(np.mean(is_accepted)),
    }
    if condition.same_channel:
        sentences = [read_samples(utterance) for utterance in condition.same_channel]
        row["% in the same channel"] = check_maximum(compute_acceptance_rate(transcribe, sentences), 10)
    return row


def measure_free_recognition(condition: Condition, model_directory: Path) -> Row:
    transcribe = build_transcriber(asr.load(model_directory, jobs=1))
    utterances = sample_evenly(condition.in_vocabulary, 40)
    references = [utterance.text or "" for utterance in utterances]
    row: Row = {"model": condition.name.removeprefix("test ")}
    for name, clips in ("words in music", read_music()), ("in tunes, ringing and knocks", synthesize_sounds()):
        row[name] = check_maximum(sum(len(transcribe(clip).split()) for clip in clips), 0)
    row["WER"] = 100 * asr.wer(references, [transcribe(read_samples(utterance)) for utterance in utterances]).rate
    hypotheses = []
    for utterance, music in zip(utterances, read_music(), strict=False):
        speech = read_samples(utterance)
        before, after = np.split(normalize_power(music[: 6 * SAMPLE_RATE]) * speech.std(), 2)
        hypotheses.append(transcribe(np.concatenate([before, speech, after])))
    row["WER between music"] = 100 * asr.wer(references, hypotheses).rate
    return row


def compute_wer(transcribe: Transcriber, condition: Condition) -> float:
    references = [utterance.text or "" for utterance in condition.in_vocabulary]
    hypotheses = [transcribe(read_samples(utterance)) for utterance in condition.in_vocabulary]
    return 100 * asr.wer(references, hypotheses).rate


@cache
def read_music() -> list[np.ndarray]:
    """Return `MUSIC_SECONDS` from the middle of each of `TRACK_COUNT` tracks but `EXCLUDED_TRACK`."""
    paths = sorted(path for directory in MUSIC_DIRECTORIES for path in (MUSIC_ROOT / directory).iterdir())
    clips = []
    for path in sample_evenly([path for path in paths if soundfile.info(path).duration > 30], TRACK_COUNT):
        if path.name == EXCLUDED_TRACK:
            continue
        header = soundfile.info(path)
        samples, rate = soundfile.read(path, MUSIC_SECONDS * header.samplerate, header.frames // 2, always_2d=True)
        clips.append(soxr.resample(samples.mean(axis=1), rate, SAMPLE_RATE))
    return clips


@cache
def synthesize_sounds() -> list[np.ndarray]:
    rng = np.random.default_rng(100)
    generators = (synthesize_tune, synthesize_ringing, synthesize_knocks) * 4
    return [0.05 * normalize_power(generate(MUSIC_SECONDS * SAMPLE_RATE, rng)) for generate in generators]
