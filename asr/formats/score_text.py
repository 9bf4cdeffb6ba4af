"""The text that the terminal report and the HTML report have in common."""

from asr.scoring import Ranking, Score
from asr.scoring.counts import format_count

MAX_LISTED_UNKNOWN_WORDS = 8


def format_interval(score: Score) -> str:
    if score.has_interval:
        return "95% confidence interval {:.2%} to {:.2%}".format(*score.interval)
    return f"No confidence interval: too few {'utterances' if score.errors else 'errors'}"


def format_details(score: Score) -> dict[str, str]:
    """Return, by heading, the WER under stricter normalization and any unknown words and recognition speed."""
    details = {}
    if score.exact is not score:
        text = f"WER {score.exact.rate:.2%}"
        if score.plain is not score:
            text += f"; without the allowance for English style, {score.plain.rate:.2%}"
        details["As typed (--exact)"] = text
    if score.recognition:
        unknown_words, audio_seconds, recognition_seconds, _ = score.recognition
        examples = [word for word, _ in unknown_words.most_common(MAX_LISTED_UNKNOWN_WORDS)]
        if len(unknown_words) > len(examples):
            examples.append("…")
        amount = f"{score.unknown_rate:.2%} ({format_count(unknown_words.total(), 'word')})"
        details["Unknown words"] = f"{amount}: {', '.join(examples)}" if unknown_words else "none"
        durations = f"{_format_duration(audio_seconds)} of audio in {_format_duration(recognition_seconds)}"
        details["Speed"] = f"{durations}, {audio_seconds / recognition_seconds:,.1f} times real time"
    return details


def format_normalization(score: Score) -> str:
    """Return the categories of normalization that were applied, with an example of each."""
    changes = [
        f"{category} ({truncate_text(original)} → {truncate_text(normalized) or 'dropped'})"
        for category, (original, normalized) in score.normalizer.examples.items()
    ]
    return ", ".join(changes) or "nothing needed it"


def build_ranking_table(ranking: Ranking) -> list[list[str]]:
    """Return a header row and a row for each system, with its p-value against every system ranked below it."""
    rows = [["", "system", "WER", "as typed", "against those below (* significant)"]]
    ranks = {name: rank for rank, name in enumerate(ranking.scores, 1)}
    for name, score in ranking.scores.items():
        tests = [
            f"{ranks[second]}: {comparison.format_p_value()}{'*' if comparison.significant else ''}"
            for (first, second), comparison in ranking.comparisons.items()
            if first == name
        ]
        rows.append([f"{ranks[name]}.", name, f"{score.rate:.2%}", f"{score.exact.rate:.2%}", ", ".join(tests)])
    return rows


def format_confusion(reference: str, hypothesis: str) -> str:
    return " → ".join(truncate_text(word) for word in (reference, hypothesis) if word)


def truncate_text(text: str, max_length: int = 30) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def _format_duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:,.0f} min"
