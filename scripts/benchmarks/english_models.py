"""Both English models on real-world recordings, compared with Whisper. WER is after Whisper's English normalizer."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import compress
from pathlib import Path

import jiwer
import numpy as np
from rapidfuzz.distance import Levenshtein
from whisper_normalizer.english import EnglishTextNormalizer

import asr
from asr.audio import read_audio
from asr.corpus import Utterance, read_corpus, write_manifest
from asr.text.tokenizer import split_hyphenated_words, tokenize_transcript
from benchmarks.inputs import (
    ENGLISH_MODELS,
    SAMPLE_RATE,
    read_duration,
    read_samples,
    remove_speakers,
    write_digit_grammar,
    write_samples,
    write_speakerless_manifest,
)
from benchmarks.measure import BenchmarkConfig, Row, Rows, check_maximum, check_minimum, run_asr, run_command

# (floor, goal) for each of `ENGLISH_MODELS`.
WER_TARGETS = {
    "everyday/test": ((48, 32), (32, 20)),
    "librispeech/test": ((16.3, 13), (9, 6)),
    "librispeech/mp3": ((22, 17), (11, 8)),
    "fsdd/test": ((20, 12), (5, 2)),
}
MUSIC_ROOT = Path("/usr/share")
MUSIC_DIRECTORIES = "games/asc/music", "scummvm/drascula/audio"  # Debian's asc-music and drascula-music
MUSIC_SECONDS = 8
MUSIC_MARGIN_SECONDS = 0.3  # an aligned word may overlap the music by this much

type Hypotheses = list[list[dict]]  # the JSON words of each recording


def measure_accuracy(config: BenchmarkConfig) -> Rows:
    rows = []
    for name, model_targets in WER_TARGETS.items():
        manifest = config.get_manifest(name)
        speakerless_manifest = write_speakerless_manifest(manifest, config.work_directory)
        has_grammar = name == "fsdd/test"
        options = ("--grammar", write_digit_grammar(config.work_directory)) if has_grammar else ()
        row: Row = {"speech": name}
        for model, targets in zip(ENGLISH_MODELS, model_targets, strict=True):
            hypotheses = _recognize_corpus(speakerless_manifest, model, *options)
            row[model] = check_maximum(_score_hypotheses(read_corpus(manifest), hypotheses), *targets)
        for size in () if has_grammar else ("tiny", "base"):
            cache_path = config.work_directory / f"whisper-{size}-{name.replace('/', '-')}.json"
            if not cache_path.exists():
                cache_path.write_text(_run_whisper(config, manifest, size))
            row[f"Whisper {size}"] = json.loads(cache_path.read_text())["wer"]
        rows.append(row)
    return rows


def compare_speed_with_whisper(config: BenchmarkConfig) -> Rows:
    """Time whole processes on one core. Whisper's time excludes its imports."""
    librispeech = read_corpus(config.get_manifest("librispeech/test"))
    long_utterances = [utterance for utterance in librispeech if 10 <= read_duration(utterance) <= 30]
    cases = {
        "10 to 30 s": (long_utterances[::2], 1.5),
        "everyday's clips": (read_corpus(config.get_manifest("everyday/test")), 3),
        "single words": (read_corpus(config.get_manifest("fsdd/test"))[::10], 3),
    }
    manifest = config.work_directory / "timed.tsv"
    rows = []
    for name, (utterances, min_speedup) in cases.items():
        write_manifest(manifest, remove_speakers(utterances))
        manifest.write_text(manifest.read_text("utf-8-sig"), "utf-8")  # the Whisper script rejects a byte order mark
        small_run, large_run = (
            run_asr("recognize", manifest, "-m", model, "--jobs=1", repeat_count=3) for model in ENGLISH_MODELS
        )
        whisper_seconds = json.loads(_run_whisper(config, manifest, "tiny"))["decode_s"]
        rows.append(
            {
                "audio": name,
                "its seconds": sum(map(read_duration, utterances)),
                "english, s": small_run.seconds,
                "english-large, s": large_run.seconds,
                "peak MB": large_run.peak_mb,
                "Whisper tiny, s": whisper_seconds,
                "times as fast": check_minimum(whisper_seconds / large_run.seconds, min_speedup, 2 * min_speedup),
            }
        )
    return rows


def measure_added_words(config: BenchmarkConfig) -> Rows:
    """Pass each test set's out-of-vocabulary (OOV) words to `--add-words`, and measure recall."""
    vocabulary = set(asr.load().vocabulary.words)
    oov_path = config.work_directory / "added.txt"
    rows = []
    for name in ("everyday/test", "librispeech/test"):
        manifest = write_speakerless_manifest(config.get_manifest(name), config.work_directory)
        utterances = read_corpus(manifest)
        reference_words = [word for utterance in utterances for word in _tokenize_reference(utterance)]
        is_oov = np.array([word not in vocabulary for word in reference_words])
        oov_path.write_text("\n".join(dict.fromkeys(compress(reference_words, is_oov))))
        for model in ENGLISH_MODELS:
            is_correct_before, _ = _match_words(utterances, _recognize_corpus(manifest, model))
            is_correct_after, _ = _match_words(utterances, _recognize_corpus(manifest, model, "--add-words", oov_path))
            baseline_recall = 100 * is_correct_before[~is_oov].mean()
            rows.append(
                {
                    "speech": name,
                    "model": model,
                    "unknown words": int(is_oov.sum()),
                    "% found": check_minimum(100 * is_correct_after[is_oov].mean(), 60),
                    "% of the others right, before": baseline_recall,
                    "after": check_minimum(100 * is_correct_after[~is_oov].mean(), baseline_recall),
                }
            )
    return rows


def measure_confidence(config: BenchmarkConfig) -> Rows:
    """Count confident words in English, and in other languages and music that training and calibration did not use."""
    english_manifest = write_speakerless_manifest(config.get_manifest("everyday/test"), config.work_directory)
    english = read_corpus(english_manifest)
    non_english = {name: read_corpus(config.get_manifest(f"{name}/test"))[::2] for name in ("russian", "mboshi")}
    non_english["music"] = [_write_utterance(config, f"music{index}", clip) for index, clip in enumerate(_read_music())]
    rows = []
    for model in ENGLISH_MODELS:
        hypotheses = _recognize_corpus(english_manifest, model)
        is_confident = _mark_confident_words(hypotheses)
        _, is_correct = _match_words(english, hypotheses)
        row: Row = {
            "model": model,
            "everyday: % above 0.9": 100 * is_confident.mean(),
            "% of those right": check_minimum(100 * is_correct[is_confident].mean(), 90),
        }
        for name, utterances in non_english.items():
            manifest = config.work_directory / f"{name}.tsv"
            write_manifest(manifest, remove_speakers(utterances))
            is_confident = _mark_confident_words(_recognize_corpus(manifest, model))
            row[f"{name}: words above 0.9"] = f"{is_confident.sum()} of {len(is_confident):,}"
        rows.append(row)
    return rows


def measure_music_between_sentences(config: BenchmarkConfig) -> Rows:
    """Recognize and align pairs of one speaker's sentences, separated by music at twice their amplitude."""
    corpus = read_corpus(config.get_manifest("librispeech/test"))
    pairs = [pair for pair in zip(corpus[::8], corpus[1::8], strict=False) if pair[0].speaker == pair[1].speaker]
    manifest = config.work_directory / "beside.tsv"
    rows = []
    for model in ENGLISH_MODELS:
        row: Row = {"model": model}
        for column, music_gain in ("WER with a pause", 0), ("with music", 2):
            recordings = _join_with_music(config, pairs, music_gain)
            write_manifest(manifest, recordings)
            row[column] = _score_hypotheses(recordings, _recognize_corpus(manifest, model))
        recognizer = asr.load(model)
        correct_count = 0
        for recording, (first, _) in zip(recordings, pairs, strict=True):
            music_start = read_duration(first) + MUSIC_MARGIN_SECONDS
            music_end = read_duration(first) + MUSIC_SECONDS - MUSIC_MARGIN_SECONDS
            with suppress(asr.InputError):
                words = recognizer.align(recording.audio, recording.text or "").words
                correct_count += not any(word.end > music_start and word.start < music_end for word in words)
        row["aligned, with no word in the music"] = f"{correct_count} of {len(pairs)}"
        rows.append(row)
    return rows


def compute_normalized_wer(utterances: Sequence[Utterance], hypothesis_texts: Iterable[str]) -> float:
    """Return the WER in percent, after Whisper's English normalizer."""
    normalize = cache(EnglishTextNormalizer())
    references = [normalize(utterance.text) for utterance in utterances]
    return 100 * jiwer.wer(references, list(map(normalize, hypothesis_texts)))


def _recognize_corpus(manifest: Path, model: str, *options: object) -> Hypotheses:
    output = run_asr("recognize", manifest, "-m", model, "--format=json", *options).stdout
    return [json.loads(line)["words"] for line in output.splitlines()]


def _run_whisper(config: BenchmarkConfig, manifest: Path, size: str) -> str:
    """Return the results as JSON text."""
    script = config.shared_directory / "peers/whisper_english.py"
    return run_command(sys.executable, script, manifest, config.work_directory, "--size", size).stdout


def _score_hypotheses(utterances: Sequence[Utterance], hypotheses: Hypotheses) -> float:
    return compute_normalized_wer(utterances, (" ".join(word["word"] for word in words) for words in hypotheses))


def _mark_confident_words(hypotheses: Hypotheses) -> np.ndarray:
    return np.array([word["confidence"] > 0.9 for words in hypotheses for word in words], bool)


def _tokenize_reference(utterance: Utterance) -> list[str]:
    return split_hyphenated_words(tokenize_transcript(utterance.text or ""))


def _match_words(utterances: Sequence[Utterance], hypotheses: Hypotheses) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the correct reference words and of the correct hypothesis words, without normalization."""
    reference_mask = []
    hypothesis_mask = []
    for utterance, words in zip(utterances, hypotheses, strict=True):
        for opcode in Levenshtein.opcodes(_tokenize_reference(utterance), [word["word"] for word in words]):
            reference_mask += [opcode.tag == "equal"] * (opcode.src_end - opcode.src_start)
            hypothesis_mask += [opcode.tag == "equal"] * (opcode.dest_end - opcode.dest_start)
    return np.array(reference_mask), np.array(hypothesis_mask)


@cache
def _read_music() -> list[np.ndarray]:
    """Return `MUSIC_SECONDS` from the middle of each track."""
    paths = sorted(path for directory in MUSIC_DIRECTORIES for path in (MUSIC_ROOT / directory).iterdir())
    tracks = (read_audio(path, SAMPLE_RATE, quiet=True) for path in paths)
    sample_count = MUSIC_SECONDS * SAMPLE_RATE
    return [track[len(track) // 2 :][:sample_count] for track in tracks if len(track) > 2 * sample_count]


def _join_with_music(
    config: BenchmarkConfig, pairs: Sequence[tuple[Utterance, Utterance]], music_gain: float
) -> list[Utterance]:
    """Write each pair as one recording. `music_gain` is the music's amplitude relative to the first sentence."""
    clips = _read_music()
    recordings = []
    for index, (first, second) in enumerate(pairs):
        first_samples = read_samples(first)
        clip = clips[index % len(clips)]
        music = clip * music_gain * first_samples.std() / clip.std()
        samples = np.concatenate([first_samples, music, read_samples(second)]) / 4
        recordings.append(_write_utterance(config, f"beside{index}", samples, f"{first.text} {second.text}"))
    return recordings


def _write_utterance(config: BenchmarkConfig, name: str, samples: np.ndarray, text: str = "") -> Utterance:
    path = config.work_directory / f"{name}.wav"
    write_samples(path, samples)
    return Utterance(path, name, text)
