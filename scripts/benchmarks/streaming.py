"""Command spotting, keyword spotting and streaming recognition, compared with PocketSphinx.

Unrelated speech is from `librispeech` and `everyday`.
"""

import time
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

import asr
from asr.audio import read_audio
from asr.corpus import read_corpus
from asr.streaming.spotter import DEFAULT_MIN_CONFIDENCE
from benchmarks.english_models import compute_normalized_wer
from benchmarks.inputs import ENGLISH_MODELS, SAMPLE_RATE, read_samples
from benchmarks.measure import BenchmarkConfig, Rows, check_maximum, check_minimum, run_asr
from benchmarks.transcribers import Transcriber, build_transcriber, compute_acceptance_rate

CHUNK_SAMPLES = 320  # 20 ms
COMMAND_WORDS = "yes", "no", "stop", "left", "right"
KEYWORDS = "computer", "jarvis"
ORDERS_GRAMMAR = "corpora/orders/orders.jsgf"  # in the shared directory
BACKGROUND_SPEECH_GAIN = 10 ** (-12 / 20)
MAX_FALSE_ALARMS_PER_HOUR = 1

type KeywordIntervals = dict[str, list[tuple[float, float]]]  # each keyword's (start, end) times in seconds


class Detection(NamedTuple):
    keyword: str
    midpoint_seconds: float
    score: float


class TimedChunks:
    """The chunks of `samples`, with a clock that simulates their arrival in real time."""

    def __init__(self, samples: np.ndarray) -> None:
        self._samples = samples
        self._sent_seconds = 0.0
        self._last_send_time = 0.0

    def __iter__(self) -> Iterator[np.ndarray]:
        for index, chunk in enumerate(_split_chunks(self._samples), 1):
            self._sent_seconds = index * CHUNK_SAMPLES / SAMPLE_RATE
            self._last_send_time = time.perf_counter()
            yield chunk

    def read_clock(self) -> float:
        """Return the seconds of audio sent, plus the processing time since the last chunk."""
        return self._sent_seconds + time.perf_counter() - self._last_send_time


def measure_command_spotting(config: BenchmarkConfig) -> Rows:
    orders, slots = _read_orders(config)
    noisy_orders = _add_background_speech(orders, _read_clips(config, "librispeech/test"))
    unrelated = _read_clips(config, "everyday/test")[::2] + _read_clips(config, "librispeech/test")[::8]
    orders_grammar = config.shared_directory / ORDERS_GRAMMAR
    word_grammar = config.work_directory / "five.gram"
    word_grammar.write_text(f"#JSGF V1.0;\ngrammar five;\npublic <word> = {' | '.join(COMMAND_WORDS)};\n")
    systems = {"PocketSphinx": (_build_sphinx_transcriber(orders_grammar), _build_sphinx_transcriber(word_grammar))}
    for model in ENGLISH_MODELS:
        order_recognizer = asr.load(model, grammar=orders_grammar)
        word_recognizer = asr.load(model, words=COMMAND_WORDS)
        for mode, build in ("files", build_transcriber), ("live", _build_streaming_transcriber):
            systems[f"{model}, {mode}"] = build(order_recognizer), build(word_recognizer)
    return [
        {
            "system": name,
            "% of orders right": check_minimum(_compute_slot_accuracy(transcribe_order, orders, slots), 95, 99),
            "in talk": check_minimum(_compute_slot_accuracy(transcribe_order, noisy_orders, slots), 80, 95),
            "% of other sentences taken as orders": check_maximum(
                compute_acceptance_rate(transcribe_order, unrelated), 5, 1
            ),
            "as one of five words": check_maximum(compute_acceptance_rate(transcribe_word, unrelated), 5, 1),
        }
        for name, (transcribe_order, transcribe_word) in systems.items()
    ]


def measure_keyword_spotting(config: BenchmarkConfig) -> Rows:
    """Search one long recording of unrelated speech, into which the keywords are inserted without pauses."""
    samples, intervals = _build_keyword_recording(config)
    hours = len(samples) / SAMPLE_RATE / 3600
    occurrence_count = sum(map(len, intervals.values()))
    recall_column = "% found at one false alarm an hour"
    sphinx_recall = _compute_recall(_detect_with_sphinx(samples), intervals, hours)
    rows: Rows = [{"system": "PocketSphinx", "hours": hours, recall_column: sphinx_recall}]
    min_recall = max(90, 50 + sphinx_recall / 2)
    for model in ENGLISH_MODELS:
        recognizer = asr.load(model, keywords=KEYWORDS, min_confidence=0.01, jobs=1)
        results_by_mode = {"files": [recognizer.recognize((samples, SAMPLE_RATE))]}
        if model == "english":
            results_by_mode["live"] = list(recognizer.stream(_split_chunks(samples), SAMPLE_RATE))
        for mode, results in results_by_mode.items():
            words = [word for result in results for word in result.words]
            detections = [Detection(word.word, word.midpoint, word.confidence) for word in words]
            accepted = [detection for detection in detections if detection.score >= DEFAULT_MIN_CONFIDENCE]
            matches = [_match_detection(detection, intervals) for detection in accepted]
            rows.append(
                {
                    "system": f"{model}, {mode}",
                    recall_column: check_minimum(_compute_recall(detections, intervals, hours), min_recall, 97),
                    "% found by default": 100 * len(set().union(*matches)) / occurrence_count,
                    "false alarms by default": matches.count(set()),
                }
            )
    return rows


def measure_cpu_usage(config: BenchmarkConfig) -> Rows:
    """Time continuous speech on standard input, including start-up."""
    speech = np.concatenate(_read_clips(config, "librispeech/test"))
    keyword_options = "--keywords", ",".join(KEYWORDS)
    cases: list[tuple[str, int, Sequence[object]]] = [
        ("keywords", 180, keyword_options),
        ("keywords", 10, keyword_options),
        ("orders", 5, ("--grammar", config.shared_directory / ORDERS_GRAMMAR)),
        ("any speech", 5, ()),
        ("keywords, english-large", 3, (*keyword_options, "-m", "english-large")),
    ]
    path = config.work_directory / "listened.wav"
    rows: Rows = []
    for name, minutes, options in cases:
        soundfile.write(path, np.resize(speech, minutes * 60 * SAMPLE_RATE), SAMPLE_RATE)
        with path.open("rb") as file:
            result = run_asr("recognize", "-", *options, "--jobs=1", stdin=file)
        cpu_percent = 100 * result.seconds / 60 / minutes
        rows.append({"listening for": name, "minutes": minutes, "% of a core": cpu_percent, "peak MB": result.peak_mb})
    rows[0]["% of a core"] = check_maximum(rows[0]["% of a core"], 5, 1)
    return rows


def measure_latency(config: BenchmarkConfig) -> Rows:
    """Measure median latency: the audio that the recognizer waits for, plus the processing time of the last chunk."""
    orders, _ = _read_orders(config)
    rows = []
    for model in ENGLISH_MODELS:
        cases = {
            "sentences": (asr.load(model), _read_clips(config, "everyday/test")[::3]),
            "orders": (asr.load(model, grammar=config.shared_directory / ORDERS_GRAMMAR), orders[::3]),
            "keywords": (asr.load(model, keywords=KEYWORDS), _read_keyword_clips(config, KEYWORDS[0])[::2]),
        }
        for name, (recognizer, clips) in cases.items():
            latencies = [_measure_clip_latencies(recognizer, clip) for clip in clips]
            final_seconds, partial_seconds = map(np.concatenate, zip(*latencies, strict=True))
            rows.append(
                {
                    "case": f"{model}, {name}",
                    "final, s": check_maximum(np.median(final_seconds), 0.5, 0.3),
                    "nine in ten, s": float(np.quantile(final_seconds, 0.9)),
                    "partial, s": check_maximum(np.median(partial_seconds), 0.5, 0.3),
                }
            )
    return rows


def measure_streaming_accuracy(config: BenchmarkConfig) -> Rows:
    rows = []
    for model in ENGLISH_MODELS:
        recognizer = asr.load(model, jobs=1)
        for name, step in ("everyday/test", 1), ("librispeech/test", 3):
            utterances = read_corpus(config.get_manifest(name))[::step]
            clips = _read_clips(config, name)[::step]
            offline_wer = compute_normalized_wer(utterances, map(build_transcriber(recognizer), clips))
            streaming_wer = compute_normalized_wer(utterances, map(_build_streaming_transcriber(recognizer), clips))
            row = {"case": f"{model}, {name}", "WER from files": offline_wer, "live": streaming_wer}
            rows.append(row | {"ratio": check_maximum(streaming_wer / offline_wer, 1.1, 1)})
    return rows


def _split_chunks(samples: np.ndarray, chunk_size: int = CHUNK_SAMPLES) -> Iterator[np.ndarray]:
    return (samples[start : start + chunk_size] for start in range(0, len(samples), chunk_size))


def _build_streaming_transcriber(recognizer: asr.Recognizer) -> Transcriber:
    return lambda samples: " ".join(result.text for result in recognizer.stream(_split_chunks(samples), SAMPLE_RATE))


def _measure_clip_latencies(recognizer: asr.Recognizer, clip: np.ndarray) -> tuple[list[float], list[float]]:
    """Return the latency in seconds of the last final result, if any, and of each final word's first appearance.

    The clip is followed by two seconds of its quietest 100 ms.
    """
    quietest = min(np.array_split(clip, len(clip) // (SAMPLE_RATE // 10)), key=np.std)
    padding = np.resize([*quietest, *quietest[::-1]], 2 * SAMPLE_RATE)
    chunks = TimedChunks(np.concatenate([clip, padding]))
    results = [(result, chunks.read_clock()) for result in recognizer.stream(iter(chunks), SAMPLE_RATE, partial=True)]
    final_results = [(result, seconds) for result, seconds in results if not result.partial]
    emitted_words = [(word, seconds) for result, seconds in results for word in result.words]
    partial_latencies = []
    for result, _ in final_results:
        for word in result.words:
            first_seconds = next(
                seconds
                for emitted, seconds in emitted_words
                if emitted.word == word.word and emitted.start < word.end and word.start < emitted.end
            )
            partial_latencies.append(first_seconds - word.end)
    return [seconds - result.words[-1].end for result, seconds in final_results[-1:]], partial_latencies


def _compute_slot_accuracy(transcribe: Transcriber, orders: Sequence[np.ndarray], slots: Sequence[list[str]]) -> float:
    """Return the percentage of `orders` whose hypothesis contains all of that order's `slots`."""
    is_correct = [
        all(f" {slot} " in f" {text} " for slot in order_slots)
        for text, order_slots in zip(map(transcribe, orders), slots, strict=True)
    ]
    return 100 * float(np.mean(is_correct))


def _match_detection(detection: Detection, intervals: KeywordIntervals) -> set[tuple[float, float]]:
    """Return the intervals of the keyword that contain `detection`. A false alarm has none."""
    return {(start, end) for start, end in intervals[detection.keyword] if start <= detection.midpoint_seconds <= end}


def _compute_recall(detections: Sequence[Detection], intervals: KeywordIntervals, hours: float) -> float:
    """Return the keywords' mean recall in percent, each at the threshold that gives `MAX_FALSE_ALARMS_PER_HOUR`."""
    ranked = sorted(detections, key=lambda detection: -detection.score)
    recalls = []
    for keyword in KEYWORDS:
        detected_intervals = set()
        false_alarm_count = 0
        for detection in ranked:
            if detection.keyword != keyword:
                continue
            matches = _match_detection(detection, intervals)
            detected_intervals |= matches
            false_alarm_count += not matches
            if false_alarm_count / hours > MAX_FALSE_ALARMS_PER_HOUR:
                break
        recalls.append(100 * len(detected_intervals) / len(intervals[keyword]))
    return float(np.mean(recalls))


@cache
def _read_clips(config: BenchmarkConfig, name: str) -> list[np.ndarray]:
    return [read_samples(utterance) for utterance in read_corpus(config.get_manifest(name))]


def _read_orders(config: BenchmarkConfig) -> tuple[list[np.ndarray], list[list[str]]]:
    """Return the samples and the slot values of each recording in the `orders` corpus."""
    directory = config.shared_directory / "corpora/orders"
    rows = [line.split("\t") for line in (directory / "slots.tsv").read_text().splitlines()[1:]]
    clips = [read_audio(directory / path, SAMPLE_RATE) for path, _ in rows]
    slots = [[slot.strip() for slot in cell.split(";")] for _, cell in rows]
    return clips, slots


def _read_keyword_clips(config: BenchmarkConfig, keyword: str) -> list[np.ndarray]:
    directory = config.shared_directory / "corpora/keywords" / keyword
    return [read_audio(path, SAMPLE_RATE) for path in sorted(directory.iterdir())]


def _add_background_speech(clips: Sequence[np.ndarray], sentences: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Mix each of `clips` with a random part of `sentences`, which extends 3 seconds beyond both of its ends."""
    background = np.concatenate([sentence / sentence.std() for sentence in sentences])
    rng = np.random.default_rng(0)
    mixtures = []
    for clip in clips:
        start = rng.integers(len(background) - 30 * SAMPLE_RATE)
        padded = np.pad(clip, 3 * SAMPLE_RATE)
        mixtures.append(padded + BACKGROUND_SPEECH_GAIN * clip.std() * background[start : start + len(padded)])
    return mixtures


def _build_keyword_recording(config: BenchmarkConfig) -> tuple[np.ndarray, KeywordIntervals]:
    """Concatenate sentences at one level, with each keyword clip in the middle of a random one."""
    names = "librispeech/test", "librispeech/mp3", "everyday/test"
    sentences = [clip for name in names for clip in _read_clips(config, name)]
    keyword_clips = [(keyword, clip) for keyword in KEYWORDS for clip in _read_keyword_clips(config, keyword)]
    insertions = dict(zip(np.random.default_rng(0).permutation(len(sentences)), keyword_clips, strict=False))
    parts = []
    intervals: KeywordIntervals = {keyword: [] for keyword in KEYWORDS}
    for index, sentence in enumerate(sentences):
        first_half, second_half = np.array_split(_normalize_level(sentence), 2)
        parts.append(first_half)
        if index in insertions:
            keyword, clip = insertions[index]
            clip = _trim_silence(clip)
            start_seconds = sum(map(len, parts)) / SAMPLE_RATE
            parts.append(_normalize_level(clip))
            intervals[keyword].append((start_seconds, start_seconds + len(clip) / SAMPLE_RATE))
        parts.append(second_half)
    return np.concatenate(parts), intervals


def _normalize_level(samples: np.ndarray) -> np.ndarray:
    return 0.05 * samples / samples.std()


def _trim_silence(samples: np.ndarray) -> np.ndarray:
    """Keep the part of `samples` that is within 25 dB of the peak, with a margin of 100 ms."""
    energies = np.convolve(samples**2, np.ones(CHUNK_SAMPLES), "same")
    speech_indices = np.flatnonzero(energies > energies.max() / 300)
    margin = SAMPLE_RATE // 10
    return samples[max(speech_indices[0] - margin, 0) : speech_indices[-1] + margin]


def _encode_pcm16(samples: np.ndarray) -> bytes:
    return (samples.clip(-1, 1) * 32767).astype("<i2").tobytes()


def _build_sphinx_transcriber(grammar: Path) -> Transcriber:
    from pocketsphinx import Decoder

    decoder = Decoder(loglevel="FATAL", jsgf=str(grammar))

    def transcribe_samples(samples: np.ndarray) -> str:
        decoder.start_utt()
        decoder.process_raw(_encode_pcm16(samples), full_utt=True)
        decoder.end_utt()
        hypothesis = decoder.hyp()
        return hypothesis.hypstr if hypothesis else ""

    return transcribe_samples


def _detect_with_sphinx(samples: np.ndarray) -> list[Detection]:
    """Search with a permissive threshold, so that the scores can be thresholded afterwards."""
    from pocketsphinx import Decoder

    detections = []
    for keyword in KEYWORDS:
        decoder = Decoder(loglevel="FATAL", keyphrase=keyword, kws_threshold=1e-20)
        decoder.start_utt()
        for chunk in _split_chunks(samples, SAMPLE_RATE):
            decoder.process_raw(_encode_pcm16(chunk))
        decoder.end_utt()
        for segment in decoder.seg() or ():
            midpoint_frame = (segment.start_frame + segment.end_frame) / 2
            detections.append(Detection(keyword, midpoint_frame / 100, segment.prob))
    return detections
