"""Corpora of commands only, each with in-vocabulary speech and unrelated speech to test its model on.

The `dev` conditions share no test speaker, recording or synthetic language with the `test` conditions.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import asr
from asr.corpus import Utterance, read_corpus, write_manifest
from benchmarks.inputs import run_espeak, sample_evenly
from benchmarks.measure import REPOSITORY_ROOT

SENTENCES_PER_CORPUS = 25
MIN_SENTENCE_WORDS = 3  # `everyday` also has recordings of single digits
TRAINING_VOICES = "m1", "m2", "m4", "f1", "f3", "f5"
TEST_VOICES = "m3", "m7", "f2", "f4"
COMMAND_WORDS = {
    "de": "licht radio fenster links rechts lauter leiser weiter halt öffnen schließen an aus",
    "es": "luz puerta ventana arriba abajo encender apagar sigue alto sí no",
    "ru": "свет радио окно налево направо громче тише дальше стоп открой закрой да нет",
}
UNRELATED_CORPORA = {
    "dev": ("everyday/dev.tsv", "librispeech/dev.tsv", "russian/train.tsv"),  # no model is fitted on Mboshi
    "test": ("everyday/test.tsv", "librispeech/test.tsv", "russian/test.tsv", "mboshi/test.tsv"),
}


class Condition(NamedTuple):
    name: str
    training: list[Utterance]
    in_vocabulary: list[Utterance]
    same_channel: list[Utterance]  # unrelated speech in the training corpus's own voices or channel
    options: dict[str, Any]  # of `asr.train`
    is_prose: bool = False  # if so, `words` are those of `in_vocabulary`, not of `training`

    @property
    def words(self) -> list[str]:
        utterances = self.in_vocabulary if self.is_prose else self.training
        return sorted({word for utterance in utterances for word in (utterance.text or "").split()})

    @property
    def keywords(self) -> list[str]:
        """The longer half of `words`."""
        return sorted(self.words, key=len)[len(self.words) // 2 :]

    def train_model(self, work_directory: Path) -> Path:
        """Return the model's directory. A model that is already there is reused."""
        model_directory = work_directory / self.name.replace(" ", "_")
        if not model_directory.exists():
            manifest = model_directory.with_suffix(".tsv")
            write_manifest(manifest, self.training)
            asr.train(manifest, jobs=1, **self.options).save(model_directory)
        return model_directory


def build_conditions(corpora_directory: Path, work_directory: Path, split: str) -> list[Condition]:
    sample = _build_sample_condition(split)
    languages = ("de", "es") if split == "dev" else ("ru",)
    return [
        _build_fsdd_condition(corpora_directory, split),
        _build_an4_numbers_condition(corpora_directory, split),
        sample,
        *(_build_espeak_condition(corpora_directory, work_directory, language) for language in languages),
        _build_an4_condition(corpora_directory, split),
        _build_russian_condition(corpora_directory, split),
        sample._replace(name=f"{sample.name} pretrained", options={"pretrained": True}),
        sample._replace(name=f"{sample.name} neural", options={"neural": True}),
    ]


def read_unrelated_speech(corpora_directory: Path, split: str) -> dict[str, list[Utterance]]:
    """Return sentences of other corpora, by the corpus's name."""
    corpus_sentences = {}
    for manifest in UNRELATED_CORPORA[split]:
        utterances = read_corpus(corpora_directory / manifest)
        sentences = [utterance for utterance in utterances if len((utterance.text or "").split()) >= MIN_SENTENCE_WORDS]
        corpus_sentences[Path(manifest).parent.name] = sample_evenly(sentences, SENTENCES_PER_CORPUS)
    return corpus_sentences


def _read_split(directory: Path, split: str, speaker_step: int) -> tuple[list[Utterance], list[Utterance]]:
    """Return (training, evaluation) utterances. `dev` holds out every `speaker_step`th training speaker."""
    training = read_corpus(directory / "train.tsv")
    if split == "test":
        return training, read_corpus(directory / "test.tsv")
    held_out = sorted({utterance.speaker or "" for utterance in training})[speaker_step - 1 :: speaker_step]
    return (
        [utterance for utterance in training if utterance.speaker not in held_out],
        [utterance for utterance in training if utterance.speaker in held_out],
    )


def _build_fsdd_condition(corpora_directory: Path, split: str) -> Condition:
    training, evaluation = _read_split(corpora_directory / "fsdd", split, 2)
    return Condition(f"{split} fsdd", training, sample_evenly(evaluation, 300), [], {})


def _build_sample_condition(split: str) -> Condition:
    training, evaluation = _read_split(REPOSITORY_ROOT / "data", split, 3)
    return Condition(f"{split} sample", training, evaluation, [], {})


def _build_an4_condition(corpora_directory: Path, split: str) -> Condition:
    training, evaluation = _read_split(corpora_directory / "an4", split, 3)
    return Condition(f"{split} an4", training, sample_evenly(evaluation, 130), [], {})


def _build_an4_numbers_condition(corpora_directory: Path, split: str) -> Condition:
    """AN4's numbers, dates and commands. Its spelled names are the unrelated speech."""
    training, evaluation = _read_split(corpora_directory / "an4", split, 3)
    training = [utterance for utterance in training if not _count_letters(utterance)]
    condition = Condition(f"{split} an4 numbers", training, [], [], {})
    vocabulary = set(condition.words)
    in_vocabulary = [utterance for utterance in evaluation if vocabulary.issuperset((utterance.text or "").split())]
    spelled = [utterance for utterance in evaluation if _count_letters(utterance) >= 5]
    return condition._replace(in_vocabulary=in_vocabulary, same_channel=sample_evenly(spelled, SENTENCES_PER_CORPUS))


def _build_russian_condition(corpora_directory: Path, split: str) -> Condition:
    """Real non-English speech: a model of 15 minutes of prose, and a list of the words of other sentences."""
    utterances = read_corpus(corpora_directory / "russian/train.tsv")
    candidates = utterances[100:] if split == "dev" else read_corpus(corpora_directory / "russian/test.tsv")
    shortest = sorted(candidates, key=lambda utterance: len(utterance.text or ""))
    return Condition("russian", utterances[:100], shortest[:20], [], {}, is_prose=True)


def _count_letters(utterance: Utterance) -> int:
    return sum(len(word) == 1 for word in (utterance.text or "").split())


def _build_espeak_condition(corpora_directory: Path, work_directory: Path, language: str) -> Condition:
    """Synthetic commands of one to three words. The training voices also read the unrelated sentences."""
    rng = np.random.default_rng(0)
    words = COMMAND_WORDS[language].split()
    commands = [" ".join(rng.choice(words, rng.integers(1, 4))) for _ in range(300)]
    prose = read_corpus(corpora_directory / ("russian/test.tsv" if language == "ru" else "everyday/dev.tsv"))
    prose_texts = [(utterance.text or "").lower() for utterance in prose]
    sentences = [" ".join(text.split()[:8]) for text in sample_evenly(prose_texts, 2 * SENTENCES_PER_CORPUS)]
    directory = work_directory / f"espeak-{language}"
    return Condition(
        f"espeak {language}",
        _synthesize_speech(commands[:200], language, TRAINING_VOICES, directory / "training"),
        _synthesize_speech(commands[200:], language, TEST_VOICES, directory / "in_vocabulary"),
        _synthesize_speech(sentences, language, TRAINING_VOICES, directory / "unrelated"),
        {},
    )


def _synthesize_speech(texts: Sequence[str], language: str, voices: Sequence[str], directory: Path) -> list[Utterance]:
    directory.mkdir(parents=True, exist_ok=True)
    utterances = []
    for index, text in enumerate(texts):
        voice = voices[index % len(voices)]
        path = directory / f"{index}.wav"
        if not path.exists():
            run_espeak(text, f"{language}+{voice}", 130 + index * 7 % 50, path)
        utterances.append(Utterance(path, path.stem, text, voice))
    return utterances
