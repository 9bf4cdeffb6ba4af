"""A baseline for `--pretrained`: fine-tune Whisper with `transformers` for a given time, and print its error rates."""

import argparse
import json
import time
from collections.abc import Sequence
from itertools import batched, cycle, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

import asr
from asr.audio import read_audio
from asr.corpus import Utterance, read_corpus
from asr.training.neural.schedule import compute_learning_rate
from asr.training.neural.torch_trainer import run_updates

SAMPLE_RATE = 16_000
TRAIN_BATCH_SIZE = 4
TEST_BATCH_SIZE = 16
LEARNING_RATE = 3e-4
WARMUP_FRACTION = 0.1


def compute_features(processor: Any, utterances: Sequence[Utterance]) -> torch.Tensor:
    waveforms = [read_audio(utterance.audio, SAMPLE_RATE) for utterance in utterances]
    return processor(waveforms, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features


def tokenize_labels(processor: Any, utterances: Sequence[Utterance]) -> torch.Tensor:
    tokens = processor.tokenizer([utterance.text for utterance in utterances], padding=True, return_tensors="pt")
    return tokens.input_ids.masked_fill(tokens.attention_mask == 0, -100)[:, 1:]  # the model adds the first token


def fine_tune(model: Any, processor: Any, utterances: Sequence[Utterance], seconds: float) -> float:
    """Train `model` in place for `seconds`, and return the number of passes over `utterances`."""
    optimizer = torch.optim.AdamW(model.train().parameters(), fused=True)
    shuffled = [utterances[index] for index in np.random.default_rng(0).permutation(len(utterances))]
    deadline = time.monotonic() + seconds

    def backpropagate(batch: Sequence[Utterance]) -> torch.Tensor:
        fraction_done = 1 - (deadline - time.monotonic()) / seconds
        optimizer.param_groups[0]["lr"] = compute_learning_rate(LEARNING_RATE, WARMUP_FRACTION, fraction_done)
        loss = model(input_features=compute_features(processor, batch), labels=tokenize_labels(processor, batch)).loss
        loss.backward()
        return loss

    batches = takewhile(lambda _: time.monotonic() < deadline, batched(cycle(shuffled), TRAIN_BATCH_SIZE, strict=True))
    losses = list(run_updates(model, [optimizer], batches, backpropagate, max_gradient_norm=1))
    return len(losses) * TRAIN_BATCH_SIZE / len(utterances)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a directory with train.tsv and test.tsv")
    parser.add_argument("seconds", type=float, help="the training time")
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--language", default="ln", help="the nearest that Whisper has; ln is Lingala")
    args = parser.parse_args()
    processor = WhisperProcessor.from_pretrained(args.model, language=args.language, task="transcribe")
    model = WhisperForConditionalGeneration.from_pretrained(args.model)
    train_set = read_corpus(args.corpus / "train.tsv")
    test_set = read_corpus(args.corpus / "test.tsv")
    pass_count = fine_tune(model, processor, train_set, args.seconds)

    max_tokens = tokenize_labels(processor, train_set).shape[1]  # limits the errors of a repetition loop
    hypotheses = []
    for batch in batched(test_set, TEST_BATCH_SIZE, strict=False):
        features = compute_features(processor, batch)
        tokens = model.eval().generate(features, language=args.language, task="transcribe", max_new_tokens=max_tokens)
        hypotheses += processor.batch_decode(tokens, skip_special_tokens=True)
    score = asr.wer([utterance.text or "" for utterance in test_set], hypotheses)
    print(json.dumps({"wer": score.rate, "cer": score.character_rate, "passes": pass_count}))


if __name__ == "__main__":
    main()
