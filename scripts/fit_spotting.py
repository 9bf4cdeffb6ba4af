"""Fit the `CONFIDENCE_WEIGHTS` of `asr/streaming/commands.py` or `keywords.py` by logistic regression, and print them.

All models use the same weights. They are fitted with the bundled model on development speech, whose transcripts supply
the grammars and the keywords.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple, cast
from unittest.mock import patch

import numpy as np

import asr
from asr.corpus import read_corpus
from asr.streaming.commands import CommandSpotter
from asr.streaming.keywords import KeywordSpotter
from asr.streaming.spotter import EMPTY_RESULT, VerificationRequest
from asr.support.workers import WorkerPool
from asr.text.tokenizer import tokenize_transcript
from benchmarks.inputs import DIGITS, SAMPLE_RATE, read_samples
from english.calibration import fit_logistic_regression

DISTRACTOR_RULE = """[please | can you]
    ((turn | switch) (on | off | up | down) [the | my] (kitchen | hall)* (light | fan | radio)
    | set [a] (timer | alarm) [for (one | two | ten) (minutes | hours)] | play [some] music | stop | what time is it)"""
SUBSTITUTE_WORDS = "kitchen", "window", "coffee", "medium", "twenty", "music", "garage", "tomorrow"
MAX_COMMAND_WORDS = 15
SENTENCES_PER_GRAMMAR = 20
NEGATIVES_PER_GRAMMAR = 14

KEYWORD_COUNT = 200
KEYWORDS_PER_RECOGNIZER = 50
MIN_KEYWORD_SECONDS = 0.42
MAX_KEYWORD_SECONDS = 1.0
FALSE_ALARMS_PER_HOUR = 1  # of one keyword, at a confidence of 0.5

# Sample weights in the regression for commands:
POSITIVE_WEIGHT = 2.0
NEGATIVE_WEIGHT = 1.0
NEAR_MISS_WEIGHT = 0.5  # the speech differs from a sentence of the grammar by one word
UNRELATED_SENTENCE_WEIGHT = 3.0  # a sentence under a grammar of single words


class Example(NamedTuple):
    features: np.ndarray
    is_correct: bool
    weight: float


class Clip(NamedTuple):
    samples: np.ndarray
    text: str
    words: Sequence[asr.Word] = ()  # from forced alignment


def join_words(words: Sequence[asr.Word]) -> str:
    return " ".join(word.word for word in words)


def align_corpus(manifest: Path) -> list[Clip]:
    """Return the utterances that have no out-of-vocabulary word and that the aligner accepts."""
    recognizer = asr.load()
    vocabulary = set(recognizer.vocabulary.words)
    clips = []
    for utterance in read_corpus(manifest):
        if vocabulary.issuperset(tokenize_transcript(utterance.text or "")):
            with suppress(asr.InputError):
                words = recognizer.align(utterance.audio, utterance.text or "").words
                clips.append(Clip(read_samples(utterance), join_words(words), words))
    return clips


def crop_last_words(clip: Clip, word_count: int) -> Clip:
    """Return the last `word_count` words of `clip`, between its leading and trailing silence. Word times are lost."""
    words = clip.words[-word_count:]
    start = max(int(words[0].start * SAMPLE_RATE) - SAMPLE_RATE // 100, 0)
    stop = int((words[-1].end + 0.3) * SAMPLE_RATE)
    leading_silence = clip.samples[: SAMPLE_RATE // 10] / 2
    return Clip(np.concatenate([leading_silence, clip.samples[start:stop]]), join_words(words))


def add_background_speech(clip: Clip, background: np.ndarray, rng: np.random.Generator) -> Clip:
    """Add a random part of `background`, which has unit power, at 12 dB below `clip`."""
    samples = clip.samples
    start = rng.integers(len(background) - len(samples))
    return clip._replace(samples=samples + samples.std() / 4 * background[start : start + len(samples)])


def collect_grammar_examples(rules: Sequence[str], clips: Sequence[Clip], negative_weight: float) -> Iterator[Example]:
    """Decode `clips` with the union of `rules`. A misrecognized sentence of the grammar gives no example."""
    with tempfile.TemporaryDirectory() as directory, WorkerPool(1) as workers:
        grammar_path = Path(directory, "commands.gram")
        grammar_path.write_text(f"public <command> = {' | '.join(rules)};")
        recognizer = asr.load(grammar=grammar_path)
        spotter = cast(CommandSpotter, recognizer.spotter)
        for clip in clips:
            segment = recognizer.model.acoustic.front_end.read_utterance((clip.samples, SAMPLE_RATE))
            lattice, features = spotter.compute_confidence_features(segment, None, workers)
            is_correct = recognizer.vocabulary.format_units(lattice.units) == clip.text
            if features is not None and (is_correct or clip.text not in rules):
                yield Example(features, is_correct, POSITIVE_WEIGHT if is_correct else negative_weight)


def collect_command_examples(clips: Sequence[Clip], digit_clips: Sequence[Clip]) -> Iterator[Example]:
    rng = np.random.default_rng(0)
    background = np.concatenate([clip.samples / clip.samples.std() for clip in clips])
    for digits in DIGITS[:5], DIGITS[5:]:
        yield from collect_grammar_examples(digits, digit_clips, NEGATIVE_WEIGHT)

    sentences = [clip for clip in clips if len(clip.words) <= MAX_COMMAND_WORDS]
    for word_count in (1, 3, MAX_COMMAND_WORDS):
        commands = [crop_last_words(clip, word_count) for clip in sentences]
        for start in range(0, len(commands), SENTENCES_PER_GRAMMAR):
            stop = start + SENTENCES_PER_GRAMMAR
            positives = commands[start:stop]
            positives[1::2] = [add_background_speech(clip, background, rng) for clip in positives[1::2]]
            negatives = (commands[stop:] + commands)[:NEGATIVES_PER_GRAMMAR]
            rules = [clip.text for clip in positives]
            if word_count > 1:
                rules.append(DISTRACTOR_RULE)
            yield from collect_grammar_examples(rules, positives + negatives, NEGATIVE_WEIGHT)

    near_misses = []
    for clip in sentences[::2]:
        longest_word = max(clip.text.split(), key=len)
        text = clip.text.replace(longest_word, rng.choice(SUBSTITUTE_WORDS))
        if all(map(str.isalpha, text.split())):
            near_misses.append(text)
    yield from collect_grammar_examples(near_misses, sentences[::2], NEAR_MISS_WEIGHT)
    yield from collect_grammar_examples(["on", "off", "up", "down", "play"], sentences, UNRELATED_SENTENCE_WEIGHT)


def find_keyword_candidates(clip: Clip) -> list[asr.Word]:
    """Return the long words of `clip`, and its pairs of short words, each as one `Word`."""
    long_words = [word for word in clip.words if len(word.phones) >= 5]
    pairs = [pair for pair in pairwise(clip.words) if all(len(word.phones) in (3, 4) for word in pair)]
    return long_words + [asr.Word(join_words(pair), pair[0].start, pair[1].end) for pair in pairs]


def choose_keywords(clips: Sequence[Clip]) -> list[str]:
    keywords = {
        candidate.word
        for clip in clips
        for candidate in find_keyword_candidates(clip)
        if MIN_KEYWORD_SECONDS < candidate.end - candidate.start < MAX_KEYWORD_SECONDS
    }
    return np.random.default_rng(0).permutation(sorted(keywords))[:KEYWORD_COUNT].tolist()


def record_verification_requests(recognizer: asr.Recognizer, clip: Clip) -> list[VerificationRequest]:
    """Recognize `clip`, and return the candidates that the spotter would verify."""
    with patch.object(recognizer.spotter, "verify_segment", return_value=EMPTY_RESULT) as verify_segment:
        recognizer.recognize((clip.samples, SAMPLE_RATE))
    return [call.args[0] for call in verify_segment.call_args_list]


def label_keyword_candidate(spotter: KeywordSpotter, request: VerificationRequest, clip: Clip) -> Iterator[Example]:
    """Yield at most one example. A keyword that is detected inside a longer word is neither correct nor wrong."""
    start, end = request.span_frames / 100
    for span, features in islice(spotter.compute_confidence_features(request), 1):
        keyword = " ".join(spotter.grammar.words[word.units[0]] for word in span.words)
        is_correct = any(
            candidate.word == keyword and candidate.start - 0.1 < (start + end) / 2 < candidate.end + 0.1
            for candidate in find_keyword_candidates(clip)
        )
        overlapping_words = [word for word in clip.words if word.end > start + 0.05 and word.start < end - 0.05]
        if is_correct or keyword not in join_words(overlapping_words):
            yield Example(features, is_correct, 1.0)


def collect_keyword_examples(clips: Sequence[Clip], keywords: Sequence[str]) -> Iterator[Example]:
    for start in range(0, len(keywords), KEYWORDS_PER_RECOGNIZER):
        recognizer = asr.load(keywords=keywords[start : start + KEYWORDS_PER_RECOGNIZER], jobs=1)
        for clip in clips:
            for request in record_verification_requests(recognizer, clip):
                yield from label_keyword_candidate(cast(KeywordSpotter, recognizer.spotter), request, clip)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the output directory of prepare.py")
    parser.add_argument("kind", choices=("commands", "keywords"))
    args = parser.parse_args()
    clips = align_corpus(args.corpora / "everyday/dev.tsv") + align_corpus(args.corpora / "librispeech/dev.tsv")[::2]
    keyword_hours = 0.0  # of audio, summed over the keywords
    if args.kind == "commands":
        digit_utterances = read_corpus(args.corpora / "fsdd/train.tsv")[::7]
        digit_clips = [Clip(read_samples(utterance), utterance.text or "") for utterance in digit_utterances]
        examples = collect_command_examples(clips, digit_clips)
    else:
        keywords = choose_keywords(clips)
        examples = collect_keyword_examples(clips, keywords)
        keyword_hours = len(keywords) * sum(len(clip.samples) for clip in clips) / SAMPLE_RATE / 3600

    features, is_correct, sample_weights = map(np.array, zip(*examples, strict=True))
    weights = np.array(fit_logistic_regression(features, is_correct, sample_weights))
    if keyword_hours:  # shift the intercept to give `FALSE_ALARMS_PER_HOUR`
        negative_log_odds = np.sort(features[~is_correct] @ weights)
        weights[0] -= negative_log_odds[-round(FALSE_ALARMS_PER_HOUR * keyword_hours)]
    print("CONFIDENCE_WEIGHTS =", ", ".join(f"{weight:.2f}" for weight in weights))
    for label, mask in ("correct", is_correct), ("wrong", ~is_correct):
        print(f"Of {mask.sum()} {label} candidates, {np.mean(features[mask] @ weights > 0):.1%} are accepted.")


if __name__ == "__main__":
    main()
