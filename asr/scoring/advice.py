"""Diagnostic rules that suggest how to reduce the errors. Each rule yields a sentence only on clear evidence."""

from collections.abc import Iterator

from asr.errors import format_truncated_list
from asr.scoring.counts import format_count
from asr.scoring.score import Score
from asr.support.arguments import check_argument_types
from asr.text.tokenizer import is_numeric

MIN_ERROR_COUNT = 10  # fewer errors show no pattern


@check_argument_types
def advice(score: Score) -> list[str]:
    """Return suggestions for the user about `score`, the most important first."""
    rules = [_check_unknown_words]
    if score.errors >= MIN_ERROR_COUNT:
        rules += [_check_pairing, _check_digits, _check_error_types, _check_speakers, _check_sample_size]
    return [sentence for rule in rules for sentence in rule(score)]


def _check_unknown_words(score: Score) -> Iterator[str]:
    if not (score.recognition and score.errors):
        return
    unknown_count = score.recognition.unknown_words.total()
    if 10 * unknown_count < score.errors:
        return
    if score.recognition.is_open_vocabulary:
        remedy = "If you have more text, give --lm a model of it (asr lm --open)."
        yield f"{score.unknown_rate:.0%} of the words are new, and had to be spelled. {remedy}"
    else:
        yield (
            f"Unknown words cause at least {unknown_count / score.errors:.0%} of the errors. "
            "Give --lm a model of text that has them (asr lm). A model of phones needs them in --lexicon too."
        )


def _check_pairing(score: Score) -> Iterator[str]:
    """Detect references that belong to other recordings, in the whole corpus or in single utterances."""
    if score.rate >= 0.8 and score.character_rate >= 0.55:
        yield "Nearly every word is wrong. Check that the transcripts are paired rightly and the language is the same."
    elif score.rate < 0.3:
        is_outlier = (score.utterance_words >= 8) & (score.utterance_errors >= 0.9 * score.utterance_words)
        names = [score.get_utterance_name(index) for index in is_outlier.nonzero()[0] if score.hypothesis_codes[index]]
        if names:
            listed_names = format_truncated_list(names)
            yield f"Check that these transcripts belong to their recordings, as almost nothing fits: {listed_names}."


def _check_digits(score: Score) -> Iterator[str]:
    numeric_codes = {chr(index) for index, word in enumerate(score.normalizer.symbols.words) if is_numeric(word)}
    error_count = sum(
        count
        for (reference, hypothesis), count in score.edit_counts.items()
        if (reference in numeric_codes) != (hypothesis in numeric_codes)
    )
    if 10 * error_count >= score.errors:
        fraction = error_count / score.errors
        yield f"Digits on one side only make {fraction:.0%} of the errors. Write numbers one way in both."


def _check_error_types(score: Score) -> Iterator[str]:
    """Detect empty hypotheses, or else a majority of deletions or of insertions."""
    pairs = zip(score.reference_codes, score.hypothesis_codes, strict=True)
    deleted_lengths = [len(reference) for reference, hypothesis in pairs if reference and not hypothesis]
    if 5 * sum(deleted_lengths) >= score.errors:
        yield (
            f"Nothing was heard in {format_count(len(deleted_lengths), 'utterance')}, which makes "
            f"{sum(deleted_lengths) / score.errors:.0%} of the errors. "
            "Check for silent recordings, a run that stopped early, or speech outside the grammar."
        )
    elif 2 * score.deletions > score.errors:
        yield "Most errors are missing words. Listen for quiet, fast or cut-off speech in the worst recordings."
    elif 2 * score.insertions > score.errors:
        yield "Most errors are extra words. Listen for noise, other voices, or speech that the references leave out."


def _check_speakers(score: Score) -> Iterator[str]:
    outliers = []
    for speaker, counts in score.speakers.items():
        other_word_count = score.words - counts.words
        expected_errors = counts.words * (score.errors - counts.errors) / max(other_word_count, 1)
        # The margin of 5 Poisson standard deviations is more than chance gives the worst of many speakers.
        threshold = max(MIN_ERROR_COUNT, 1.5 * expected_errors, expected_errors + 5 * expected_errors**0.5)
        if other_word_count and counts.errors >= threshold:
            outliers.append(speaker)
    if outliers:
        remedy = "adapt the model (asr adapt)" if score.recognition else "adapt the model"
        yield (
            f"Far worse than the other speakers: {format_truncated_list(outliers)}. "
            f"Listen for noise or a poor microphone, then {remedy} or train on similar speech."
        )


def _check_sample_size(score: Score) -> Iterator[str]:
    if score.has_interval and score.interval[1] - score.interval[0] > max(score.rate / 2, 0.05):
        yield "The interval is wide. Four times as many utterances would halve it."
