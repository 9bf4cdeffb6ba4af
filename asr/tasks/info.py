"""Statistics and problems of a model or a corpus, for `asr info`."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asr.acoustic.phones import DEFAULT_STATES_PER_PHONE, SPECIAL_PHONES
from asr.audio import open_audio
from asr.corpus import Utterance, read_corpus
from asr.errors import InputError, format_truncated_list
from asr.features.mfcc import FRAME_RATE
from asr.lm.ngram import SPELLED_TOKEN, NgramModel
from asr.model.file_names import ARRAYS_FILE, SETTINGS_FILE
from asr.model.record import Model
from asr.model.storage import read_model, resolve_model_directory
from asr.support.arguments import check_argument_types
from asr.support.files import StrPath
from asr.support.workers import WorkerPool
from asr.training.data.screening import MAX_SAMPLE_RATE, probe_utterance
from asr.training.data.vocabulary import CorpusVocabulary, build_vocabulary, count_words
from asr.training.gmm.transcript_offsets import describe_transcript_offset

MIN_PHONE_COUNT = 10  # a phone with fewer occurrences trains badly
_SILENCE_PEAK_TO_PEAK = 1e-4  # relative to full scale


@dataclass(frozen=True)
class Info:
    facts: dict[str, Any]  # numbers, text, lists, and counts by name; the keys are those of `--json`
    problems: list[str]  # each names its location and its remedy
    name: str = ""
    model: Model | None = field(default=None, repr=False, compare=False)  # None for a corpus

    def as_dict(self) -> dict[str, Any]:
        return self.facts | {"problems": self.problems}

    def format_rows(self) -> dict[str, str]:
        return {name.replace("_", " ").capitalize(): _format_value(value) for name, value in self.facts.items()}

    def summary(self) -> str:
        rows = self.format_rows()
        width = max(map(len, rows)) + 2
        lines = [name.ljust(width) + value for name, value in rows.items()]
        lines += ["", "Problems" if self.problems else "No problems found."]
        lines += [f"  {problem}" for problem in self.problems]
        return "\n".join(lines)


class _AudioStats(NamedTuple):
    sample_rate: int
    seconds: float
    peak_to_peak: float


def is_model(path: StrPath) -> bool:
    return Path(path, SETTINGS_FILE).exists() or Path(path, ARRAYS_FILE).exists()


@check_argument_types
def info(
    path: StrPath | None = None, *, lexicon: StrPath | None = None, tier: str | None = None, jobs: int | None = None
) -> Info:
    """Describe the model or the corpus at `path`, by default the bundled model.

    A corpus is described as training would read it with `lexicon` and `tier`.
    """
    path = Path(path) if path and Path(path).exists() else resolve_model_directory(path)
    if not is_model(path):
        return _describe_corpus(read_corpus(path, tier=tier), lexicon, jobs)
    if lexicon is not None:
        raise InputError("is a model, which has its own lexicon; --lexicon is valid only for a corpus", path)
    return _describe_model(path)


def _describe_model(directory: Path) -> Info:
    model = read_model(directory)
    acoustic = model.acoustic
    pronouncer = model.create_pronouncer()
    lm = model.read_lm()
    assert isinstance(lm, NgramModel)
    lexicon, missing_words = pronouncer.extend_lexicon(lm.words)
    unit_name = "letters" if model.is_grapheme_based and not model.grapheme_table else "phones"
    is_open = model.is_grapheme_based and SPELLED_TOKEN in lm.words
    facts = {
        "sample_rate": acoustic.front_end.sample_rate,
        unit_name: list(acoustic.phones[len(SPECIAL_PHONES) :]),
        "tied_states": acoustic.tree.state_count,
        "gaussians": len(acoustic.gmms.weights),
        "neural_weights": 0,  # a net's `get_info` replaces this
        "lexicon_words": len(pronouncer.lexicon),
        "recognizable_words": sum(word in lexicon for word in lm.words),
        "vocabulary": "open: new words are spelled" if is_open else "closed",
        "ngrams": {f"order {order}": int(count) for order, count in enumerate(lm.counts, 1)},
        **acoustic.scorer.get_info(),
    }
    if model.history:
        facts["history"] = " ".join(model.history)

    phones = set(acoustic.phones)
    unpronounceable_words = [
        word for word, variants in lexicon.items() if not all(phones.issuperset(variant.phones) for variant in variants)
    ]
    words_by_problem = {
        "in the language model but not the lexicon, so add pronunciations for": missing_words,
        "the lexicon uses phones that the model lacks, so respell": unpronounceable_words,
    }
    problems = [f"{problem}: {format_truncated_list(words)}" for problem, words in words_by_problem.items() if words]
    try:
        acoustic.scorer.check_installation(needs_text_decoder=bool(model.weights.second_pass_weight))
    except InputError as error:
        problems.append(str(error))
    return Info(facts, problems, directory.resolve().name, model)


def _describe_corpus(utterances: list[Utterance], lexicon: StrPath | None, jobs: int | None) -> Info:
    vocabulary = build_vocabulary([utterance.text or "" for utterance in utterances], lexicon)
    with WorkerPool(jobs) as workers:
        outcomes = list(workers.map(_measure_audio, utterances))
        problems = _find_offset_problems(utterances, outcomes, vocabulary, workers)

    phone_counts = Counter[str]()
    speaker_seconds = Counter[str | None]()
    sample_rate_counts = Counter[str]()
    for utterance, sentence, outcome in zip(utterances, vocabulary.sentences, outcomes, strict=True):
        phones = [
            phone for word in sentence if word in vocabulary.lexicon for phone in vocabulary.lexicon[word][0].phones
        ]
        phone_counts.update(phones)
        if isinstance(outcome, InputError):
            problems.append(str(outcome))
            continue
        speaker_seconds.update({utterance.speaker: outcome.seconds})
        sample_rate_counts[f"{outcome.sample_rate} Hz"] += 1
        if problem := _find_utterance_problem(len(phones), bool(sentence), outcome):
            problems.append(f"{utterance.name}: {problem}")
    for word in vocabulary.words:  # list the phones that no transcript has, with a count of 0
        phone_counts.update({phone: 0 for variant in vocabulary.lexicon[word] for phone in variant.phones})

    # The Good-Turing estimate of the out-of-vocabulary rate is the fraction of tokens that are singletons.
    word_counts = count_words(vocabulary.sentences)
    token_count = word_counts.total()
    singleton_count = sum(count == 1 for count in word_counts.values())
    is_closed = not vocabulary.is_open and len(vocabulary.words) <= len(word_counts)
    if is_closed and singleton_count > max(50, 0.1 * token_count):
        oov_rate = singleton_count / token_count
        problems.append(f"new speech will have about {oov_rate:.0%} unknown words; pass --lm to `asr train`")

    tier_counts = Counter(utterance.tier for utterance in utterances if utterance.tier)
    file_count = len({utterance.path for utterance in utterances})
    default_lexicon = "letters" if vocabulary.is_graphemic else "the bundled English one"
    facts = {
        "recordings": len(utterances),
        **({"cut_from_files": file_count} if file_count < len(utterances) else {}),
        **({"tiers": dict(tier_counts.most_common())} if tier_counts else {}),
        "hours": round(speaker_seconds.total() / 3600, 3),
        "speakers": len(speaker_seconds.keys() - {None}),
        "minutes_by_speaker": {name: round(seconds / 60, 1) for name, seconds in speaker_seconds.most_common() if name},
        "sample_rates": dict(sample_rate_counts.most_common()),
        "words": token_count,
        "different_words": len(word_counts),
        "lexicon": str(lexicon or default_lexicon),
        "unknown_words": {word: count for word, count in word_counts.most_common() if word in vocabulary.guessed},
        "unpronounceable_words": {word: word_counts[word] for word in vocabulary.unpronounced},
        "phones": len(phone_counts),
        "rare_phones": {phone: count for phone, count in phone_counts.most_common()[::-1] if count < MIN_PHONE_COUNT},
    }
    return Info(facts, problems)


def _measure_audio(utterance: Utterance) -> _AudioStats | InputError:
    """Return the statistics of `utterance` or its error. All of it is decoded, as corruption may lie anywhere."""
    try:
        sample_rate = probe_utterance(utterance).sample_rate
        blocks = open_audio(utterance.audio, sample_rate)
        lengths, ranges = zip(*((len(block), np.ptp(block)) for block in blocks), strict=True)
    except InputError as error:
        return error
    return _AudioStats(sample_rate, sum(lengths) / sample_rate, max(ranges))


def _find_offset_problems(
    utterances: list[Utterance],
    outcomes: list[_AudioStats | InputError],
    vocabulary: CorpusVocabulary,
    workers: WorkerPool,
) -> list[str]:
    """Return a message if a run of transcripts is offset from its recordings by some rows."""
    indices = [
        index
        for index, outcome in enumerate(outcomes)
        if vocabulary.sentences[index] and isinstance(outcome, _AudioStats)
    ]
    readable = [utterances[index] for index in indices]
    sentences = [vocabulary.sentences[index] for index in indices]
    problem = describe_transcript_offset(readable, sentences, vocabulary.lexicon, MAX_SAMPLE_RATE, workers)
    return [problem] if problem else []


def _find_utterance_problem(phone_count: int, has_text: bool, audio: _AudioStats) -> str | None:
    if phone_count and audio.peak_to_peak < _SILENCE_PEAK_TO_PEAK:
        return "is silent; record it again"
    if DEFAULT_STATES_PER_PHONE * phone_count > audio.seconds * FRAME_RATE:  # training needs a frame for each state
        return "is too short for its transcript; check the text"
    if not has_text:
        return "has an empty transcript; fill it in, or training leaves it out"
    return None


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        return format_truncated_list([f"{name} ({count:,})" for name, count in value.items()]) or "none"
    if isinstance(value, list):
        return " ".join(value)
    return value if isinstance(value, str) else f"{value:,}"
