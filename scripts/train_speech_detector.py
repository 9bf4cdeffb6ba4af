"""Train `models/speech-detector.npz` on mixtures of speech, music, ringing and noise. It needs PyTorch and espeak-ng.

The sounds are those that models/README.md lists for the detector. Features are cached in WORK_DIRECTORY.
"""

import argparse
import pickle
import subprocess
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import soundfile
import soxr
import torch
from numpy.random import Generator

from asr.acoustic.speech_detector import (
    DILATIONS,
    FIELDS_BY_STORED_NAME,
    FRAMES_PER_STEP,
    INPUT_DIM,
    WEIGHTS_PATH,
    DetectorWeights,
    compute_inputs,
)
from asr.audio import read_audio
from asr.corpus import read_corpus
from asr.features.envelope import apply_max_filter, compute_loudness_db
from asr.features.frontend import FrontEnd
from asr.features.mfcc import FRAME_RATE, compute_mel_powers
from asr.training.neural.torch_modules import ResidualLayers, TdnnLayer, to_numpy
from asr.training.neural.torch_trainer import run_updates
from english.channels import simulate_channel
from english.sounds import (
    SAMPLE_RATE,
    SoundSampler,
    normalize_power,
    synthesize_knocks,
    synthesize_noise,
    synthesize_ringing,
    synthesize_tune,
)

SPEECH_CORPORA = {"everyday": 0.27, "librispeech": 0.13, "an4": 0.08, "fsdd": 0.12, "russian": 0.04}  # probabilities
PROMPT_PROBABILITY = 0.24
SYNTHETIC_PROBABILITY = 0.12
SYNTHETIC_LANGUAGES = "en", "cmn", "vi", "yue", "fr", "hi", "ar", "tr", "fi", "sw", "pl", "ko"
SYNTHETIC_VOICES = "m1", "m2", "m4", "m5", "m6", "f1", "f3", "f5", "klatt", "klatt2", "croak", "whisper"
SYNTHETIC_COUNT = 400
EXCERPT_SECONDS = 100  # of each track
SHARD_COUNT = 16
EXAMPLES_PER_SHARD = 500
HIDDEN_DIM = 48
EPOCH_COUNT = 24
BATCH_SIZE = 32
LEARNING_RATE = 3e-3
SPEECH_RANGE_DB = 25  # a clean recording's frames within this of its peak are speech
SPEECH_MARGIN_FRAMES = 12  # around those, also labelled speech; the rest of the recording has no label
SAMPLES_PER_FRAME = SAMPLE_RATE // FRAME_RATE
NON_SPEECH, SPEECH, IGNORED = 0, 1, -1

Example = tuple[np.ndarray, np.ndarray]  # inputs (steps, INPUT_DIM) and labels (steps,)


class NonSpeechSampler(SoundSampler):
    """Excerpts of recorded music at random speeds, and synthetic sounds."""

    def __init__(self, directory: Path) -> None:
        self._tracks = [read_excerpt(path) for path in sorted(directory.iterdir())]
        weights = np.sqrt([len(track) for track in self._tracks])
        self._probabilities = weights / weights.sum()

    def sample(self, length: int, rng: Generator) -> np.ndarray:
        generators = (
            self._sample_track,
            synthesize_tune,
            synthesize_melody,
            synthesize_ringing,
            synthesize_knocks,
            synthesize_noise,
        )
        generate = generators[rng.choice(len(generators), p=[0.66, 0.08, 0.1, 0.06, 0.06, 0.04])]
        return normalize_power(generate(length, rng))

    def _sample_track(self, length: int, rng: Generator) -> np.ndarray:
        track = self._tracks[rng.choice(len(self._tracks), p=self._probabilities)]
        speed = round(np.exp(rng.uniform(-0.4, 0.4)), 2)
        count = int(speed * length) + 2
        start = rng.integers(max(len(track) - count, 1))
        return soxr.resample(np.resize(track[start:], count), SAMPLE_RATE * speed, SAMPLE_RATE, "LQ")[:length]


def read_excerpt(path: Path) -> np.ndarray:
    """Return `EXCERPT_SECONDS` from the middle of the file, as mono at `RATE`."""
    header = soundfile.info(path)
    count = EXCERPT_SECONDS * header.samplerate
    samples, rate = soundfile.read(path, count, max(header.frames - count, 0) // 2, dtype="float32", always_2d=True)
    return soxr.resample(samples.mean(axis=1), rate, SAMPLE_RATE)


def synthesize_melody(length: int, rng: Generator) -> np.ndarray:
    """Return a solo instrument with vibrato, glides and a note envelope, sometimes over drums."""
    times = np.arange(length) / SAMPLE_RATE
    beats = times / rng.uniform(0.12, 0.8)
    semitones = rng.integers(0, 15, int(beats[-1]) + 1)[beats.astype(int)]
    glide = int(rng.choice([1, 300, 1500]))
    sums = np.cumsum(np.pad(semitones, (glide, 0), "edge"))
    vibrato = rng.choice([0, 0.2, 0.6]) * np.sin(2 * np.pi * rng.uniform(4, 7) * times)
    frequencies_hz = np.exp(rng.uniform(4.5, 6.5)) * 2 ** (((sums[glide:] - sums[:-glide]) / glide + vibrato) / 12)
    harmonics = np.arange(1, min(int(rng.integers(2, 25)), int(SAMPLE_RATE / 2 / frequencies_hz.max()) + 1))
    amplitudes = rng.uniform(0.3, 1, len(harmonics)) * harmonics ** -rng.uniform(0.5, 2)
    cycle = amplitudes @ np.sin(np.outer(harmonics, np.linspace(0, 2 * np.pi, 4096, endpoint=False)))
    tone = cycle[(np.cumsum(frequencies_hz) * len(cycle) / SAMPLE_RATE).astype(int) % len(cycle)]
    position = np.minimum(beats % 1 / rng.uniform(0.6, 1.1), 1)
    envelope = np.sin(np.pi * position).clip(0) ** rng.uniform(0.05, 1) * np.exp(-rng.uniform(0, 4) * position)
    drums = rng.standard_normal(length) * np.exp(-(beats / rng.choice([0.5, 1, 2]) % 1) * rng.uniform(5, 30))
    return normalize_power(tone * envelope) + rng.choice([0, 0, 0.3, 1]) * drums


def list_speech(corpora: Path, prompts: Path, work_directory: Path) -> list[list[Path]]:
    """Return the recordings of each of `SPEECH_CORPORA`, then the telephone prompts, then synthetic speech."""
    utterances = {name: read_corpus(corpora / name / "train.tsv") for name in SPEECH_CORPORA}
    sources = [[utterance.path for utterance in corpus] for corpus in utterances.values()]
    non_speech_names = "silence", "beep", "tone", "monkeys"
    prompt_paths = [
        path
        for path in sorted(prompts.rglob("*.wav"))
        if not any(name in str(path.relative_to(prompts)) for name in non_speech_names) and path.stat().st_size > 3000
    ]
    rng = np.random.default_rng(0)
    synthetic_paths = [work_directory / f"synthetic-{index}.wav" for index in range(SYNTHETIC_COUNT)]
    for path, utterance in zip(synthetic_paths, utterances["everyday"], strict=False):
        words = (utterance.text or "").split()[-rng.choice([1, 2, 8]) :]
        text = str(rng.integers(10 ** rng.integers(1, 6))) if rng.random() < 0.4 else " ".join(words)
        voice = f"{rng.choice(SYNTHETIC_LANGUAGES)}+{rng.choice(SYNTHETIC_VOICES)}"
        options = "-v", voice, "-s", str(rng.integers(110, 200)), "-p", str(rng.integers(25, 80))
        if not path.exists():
            subprocess.run(["espeak-ng", *options, "-w", str(path), text], check=True)
    return [*sources, prompt_paths, synthetic_paths]


class ExampleGenerator:
    def __init__(self, speech_sources: Sequence[Sequence[Path]], sounds: NonSpeechSampler) -> None:
        self._speech_sources = speech_sources
        self._sounds = sounds

    def generate_example(self, rng: Generator) -> Example:
        """Return speech, non-speech, or both in sequence, through a random channel and front end."""
        layout = str(rng.choice(["s", "n", "sn", "ns", "nsn", "sns"], p=[0.37, 0.35, 0.08, 0.08, 0.08, 0.04]))
        parts = [self._sample_speech(rng) if kind == "s" else self._sample_sound(rng) for kind in layout]
        samples, labels = map(np.concatenate, zip(*parts, strict=True))
        if "s" in layout and rng.random() < 0.2:
            samples += self._sounds.sample(len(samples), rng) * 10 ** (-rng.uniform(2, 18) / 20)
        if rng.random() < 0.55:
            samples = simulate_channel(samples, self._sounds, lambda length: synthesize_noise(length, rng), rng)
        rate = int(rng.choice([SAMPLE_RATE, 8000, 11_025], p=[0.65, 0.3, 0.05]))
        samples = soxr.resample(samples / (np.abs(samples).max() + 1e-9), SAMPLE_RATE, rate)
        segment = FrontEnd(rate, extends_bandwidth=rng.random() < 0.9).read_utterance((samples, rate), quiet=True)
        step_labels = labels.take(segment.frame_indices[::FRAMES_PER_STEP] + FRAMES_PER_STEP // 2, mode="clip")
        return compute_inputs(segment.cepstra, rate).astype(np.float16), step_labels

    def _sample_speech(self, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        probabilities = [*SPEECH_CORPORA.values(), PROMPT_PROBABILITY, SYNTHETIC_PROBABILITY]
        paths = self._speech_sources[rng.choice(len(probabilities), p=probabilities)]
        speed = round(rng.triangular(0.8, 1, 1.35), 2)
        samples = soxr.resample(
            read_speech(paths[int(rng.integers(len(paths)))]), SAMPLE_RATE * speed, SAMPLE_RATE, "LQ"
        )
        level = compute_loudness_db(compute_mel_powers(samples, SAMPLE_RATE), 8)
        is_loud = level > max(level.max() - SPEECH_RANGE_DB, min(np.quantile(level, 0.1) + 8, level.max() - 8))
        labels = np.where(apply_max_filter(is_loud, SPEECH_MARGIN_FRAMES), SPEECH, IGNORED).astype(np.int8)
        count = min(len(samples) // SAMPLES_PER_FRAME, int(rng.choice([60, 150, 400, 600])))
        start = int(np.clip(rng.choice(np.flatnonzero(is_loud)) - count // 2, 0, len(labels) - 1 - count))
        excerpt = samples[start * SAMPLES_PER_FRAME :][: count * SAMPLES_PER_FRAME]
        return normalize_power(excerpt), labels[start : start + count]

    def _sample_sound(self, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        count = int(rng.integers(40, rng.choice([200, 700])))
        samples = self._sounds.sample(count * SAMPLES_PER_FRAME, rng) * np.float32(10 ** rng.uniform(-0.7, 0.5))
        return samples, np.full(count, NON_SPEECH, np.int8)


@cache
def read_speech(path: Path) -> np.ndarray:
    return read_audio(path, SAMPLE_RATE, quiet=True)


class DetectorModule(torch.nn.Module):
    """The trainable form of `asr.acoustic.speech_detector.compute_log_odds`, on padded batches."""

    def __init__(self) -> None:
        super().__init__()
        self.input_layer = TdnnLayer(INPUT_DIM, HIDDEN_DIM, DILATIONS[0], regularize=False)
        self.hidden_layers = ResidualLayers(HIDDEN_DIM, DILATIONS[1:], regularize=False)
        self.output = torch.nn.Linear(HIDDEN_DIM, 1)

    def forward(self, inputs: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.output(self.hidden_layers(self.input_layer(inputs, mask), mask))[..., 0]

    def export(self) -> DetectorWeights:
        input_weights, input_bias = self.input_layer.export()
        hidden_weights, hidden_biases = self.hidden_layers.export()
        biases = np.vstack([input_bias, hidden_biases])
        output_weights = to_numpy(self.output.weight[0])
        return DetectorWeights(input_weights, hidden_weights, biases, output_weights, to_numpy(self.output.bias))


def save_weights(weights: DetectorWeights, path: Path) -> None:
    arrays = {name: getattr(weights, field).astype(np.float16) for name, field in FIELDS_BY_STORED_NAME.items()}
    np.savez(path, **arrays)


def collate_batch(examples: Sequence[Example]) -> list[torch.Tensor]:
    """Return padded inputs, their mask, and labels."""
    step_count = max(len(labels) for _, labels in examples)
    inputs = np.zeros((len(examples), step_count, INPUT_DIM), np.float32)
    mask = np.zeros((len(examples), step_count, 1), np.float32)
    targets = np.full((len(examples), step_count), IGNORED, np.float32)
    for index, (features, labels) in enumerate(examples):
        inputs[index, : len(labels)] = features
        mask[index, : len(labels)] = 1
        targets[index, : len(labels)] = labels
    return [torch.from_numpy(array) for array in (inputs, mask, targets)]


def augment_inputs(inputs: torch.Tensor) -> torch.Tensor:
    """Scale each example's dynamic range, and mask a random range of its bands."""
    bands = torch.arange(INPUT_DIM) % (INPUT_DIM // 2)
    first_band = torch.randint(INPUT_DIM // 2, (len(inputs), 1, 1))
    is_masked = (bands >= first_band) & (bands < first_band + torch.randint(8, first_band.shape))
    return inputs * ~is_masked * torch.empty(first_band.shape).uniform_(0.75, 1.25)


def backpropagate(detector: DetectorModule, examples: Sequence[Example]) -> torch.Tensor:
    inputs, mask, targets = collate_batch(examples)
    log_odds = detector(augment_inputs(inputs), mask)
    is_labelled = targets != IGNORED
    loss = torch.nn.functional.binary_cross_entropy_with_logits(log_odds[is_labelled], targets[is_labelled])
    loss.backward()
    return loss


def train_detector(examples: Sequence[Example]) -> DetectorWeights:
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    detector = DetectorModule()
    lengths = np.array([len(labels) for _, labels in examples])
    batch_count = len(examples) // BATCH_SIZE
    optimizer = torch.optim.AdamW(detector.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, EPOCH_COUNT * batch_count, pct_start=0.1)
    for epoch in range(EPOCH_COUNT):
        length_buckets = np.array_split(np.argsort(lengths * rng.uniform(0.85, 1.15, len(lengths))), batch_count)
        batches = ([examples[index] for index in length_buckets[bucket]] for bucket in rng.permutation(batch_count))
        total_loss = 0.0
        for loss in run_updates(detector, [optimizer], batches, partial(backpropagate, detector), max_gradient_norm=1):
            schedule.step()
            total_loss += loss
        print(f"epoch {epoch + 1}: loss {total_loss / batch_count:.4f}", flush=True)
    return detector.export()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the directory that prepare.py filled")
    parser.add_argument("sounds", type=Path, help="a directory of music and ringtones")
    parser.add_argument("prompts", type=Path, help="Asterisk's sounds directory")
    parser.add_argument("work_directory", type=Path)
    args = parser.parse_args()
    args.work_directory.mkdir(parents=True, exist_ok=True)
    shards = [args.work_directory / f"examples-{index}.pickle" for index in range(SHARD_COUNT)]
    if missing := [(seed, path) for seed, path in enumerate(shards) if not path.exists()]:
        speech_sources = list_speech(args.corpora, args.prompts, args.work_directory)
        generator = ExampleGenerator(speech_sources, NonSpeechSampler(args.sounds))
        for seed, path in missing:
            rng = np.random.default_rng(seed)
            path.write_bytes(pickle.dumps([generator.generate_example(rng) for _ in range(EXAMPLES_PER_SHARD)]))
    examples = [example for path in shards for example in pickle.loads(path.read_bytes())]
    save_weights(train_detector(examples), WEIGHTS_PATH)


if __name__ == "__main__":
    main()
