"""Synthesize the sample corpus in data/ with Piper's voices.

    pip install piper-tts huggingface_hub soundfile soxr
    python scripts/make_sample_corpus.py data

The sentences and the noise are seeded. Piper's own randomness is not, so the audio differs between runs.
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice, SynthesisConfig

SAMPLE_RATE = 16_000
VOICE_REPOSITORY = "rhasspy/piper-voices"
VOICE_PATHS = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "john": "en/en_US/john/medium/en_US-john-medium",
    "cori": "en/en_GB/cori/high/en_GB-cori-high",
}
SENTENCES_PER_VOICE = {"train": 48, "test": 8}
HELLO_TEXT = "hello please turn on the kitchen light"

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
# A template is a list of slots, and each slot is a list of alternatives.
PREFIXES = ["", "", "", "please", "hello", "hello please", "yes", "no"]
SUFFIXES = ["", "", "", "thank you"]
LOCATIONS = ["", "kitchen", "bedroom", "garden"]
TEMPLATES = [
    [["turn on the", "turn off the"], LOCATIONS, ["light", "light", "radio"]],
    [["turn the"], LOCATIONS, ["light on", "light off", "radio on", "radio off"]],
    [["open the", "close the"], LOCATIONS, ["door", "window"]],
    [["set a timer for"], DIGITS[2:], ["minutes"]],
    [["play the", "stop the"], ["music", "music", "radio"]],
    [["turn the"], ["volume", "music"], ["up", "down"]],
    [["call", "call number"], DIGITS, DIGITS, DIGITS, DIGITS],
    [DIGITS, DIGITS, DIGITS, DIGITS, DIGITS],
]


def sample_new_sentence(template: list[list[str]], used_sentences: set[str], rng: random.Random) -> str:
    """Sample a sentence from `template` that is not in `used_sentences`, and add it to that set."""
    while True:
        sentence = " ".join(filter(None, (rng.choice(slot) for slot in [PREFIXES, *template, SUFFIXES])))
        if sentence not in used_sentences:
            used_sentences.add(sentence)
            return sentence


def load_voice(name: str) -> PiperVoice:
    model_path = hf_hub_download(VOICE_REPOSITORY, f"{VOICE_PATHS[name]}.onnx")
    config_path = hf_hub_download(VOICE_REPOSITORY, f"{VOICE_PATHS[name]}.onnx.json")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    config = PiperConfig.from_dict(json.loads(Path(config_path).read_bytes()))
    return PiperVoice(onnxruntime.InferenceSession(model_path, options), config)


def synthesize_speech(voice: PiperVoice, sentence: str, rng: np.random.Generator) -> np.ndarray:
    """Return `sentence` at a random speed and gain, padded with silence and mixed with faint white noise."""
    chunks = voice.synthesize(sentence.capitalize() + ".", SynthesisConfig(length_scale=rng.uniform(0.9, 1.25)))
    speech = np.concatenate([chunk.audio_float_array for chunk in chunks])
    speech = soxr.resample(speech, voice.config.sample_rate, SAMPLE_RATE) * rng.uniform(0.3, 0.8)
    padded = np.pad(speech, rng.integers(int(0.15 * SAMPLE_RATE), int(0.4 * SAMPLE_RATE), size=2))
    return padded + rng.normal(scale=rng.uniform(3e-4, 1.5e-3), size=len(padded))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output_directory", type=Path)
    output_directory = parser.parse_args().output_directory
    (output_directory / "audio").mkdir(parents=True, exist_ok=True)
    text_rng = random.Random(0)
    audio_rng = np.random.default_rng(0)
    used_sentences = {HELLO_TEXT}
    voices = {name: load_voice(name) for name in VOICE_PATHS}

    samples = synthesize_speech(voices["ljspeech"], HELLO_TEXT, audio_rng)
    soundfile.write(output_directory / "hello.wav", samples, SAMPLE_RATE, "PCM_16")
    for split, count in SENTENCES_PER_VOICE.items():
        lines = ["path\tspeaker\ttext\n"]
        for speaker, voice in voices.items():
            for index in range(count):
                sentence = sample_new_sentence(TEMPLATES[index % len(TEMPLATES)], used_sentences, text_rng)
                name = f"audio/{split}-{speaker}-{index + 1:02}.ogg"
                samples = synthesize_speech(voice, sentence, audio_rng)
                soundfile.write(output_directory / name, samples, SAMPLE_RATE, "VORBIS")
                lines.append(f"{name}\t{speaker}\t{sentence}\n")
        (output_directory / f"{split}.tsv").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
