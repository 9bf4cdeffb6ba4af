"""The JSON schema of `asr wer --json` and `asr evaluate --json`, which `docs/scoring.md` describes.

The field names and their order are the format. A field that is `UNSET` is omitted.
"""

from collections.abc import Mapping
from typing import Any

from msgspec import UNSET, Struct, UnsetType, to_builtins

from asr.scoring import Comparison, Score, advice, compare, rank

MAX_LISTED_ITEMS = 50  # confusions, and unknown words


class SpeakerJson(Struct):
    wer: float
    words: int
    errors: int
    utterances: int


class ConfusionJson(Struct):
    said: str
    heard: str
    times: int


class ScoreJson(Struct, kw_only=True):
    name: str | UnsetType = UNSET  # only in a ranking
    wer: float
    words: int
    errors: int
    utterances: int
    substitutions: int
    deletions: int
    insertions: int
    exact_wer: float
    plain_wer: float
    cer: float
    ser: float
    interval: tuple[float, float] | None
    speakers: dict[str, SpeakerJson]
    confusions: list[ConfusionJson]
    normalised: dict[str, tuple[str, str]]
    # Only `evaluate` has the next four.
    unknown_rate: float | UnsetType | None = UNSET
    unknown_words: dict[str, int] | UnsetType = UNSET
    audio_seconds: float | UnsetType = UNSET
    recognition_seconds: float | UnsetType = UNSET
    advice: list[str]


class ComparisonJson(Struct, kw_only=True):
    first: str | UnsetType = UNSET  # the two names are given only in `RankingJson.pairs`
    second: str | UnsetType = UNSET
    difference: float
    p_value: float
    first_wins: int
    second_wins: int
    comparisons: int
    in_stretches: bool
    significant: bool
    too_few: bool


class RankingJson(Struct):
    ranking: list[str]
    pairs: list[ComparisonJson]
    style_note: str | None
    systems: list[ScoreJson]


def build_json_report(scores: Mapping[str, Score]) -> dict[str, Any]:
    """Return the report on the named `scores` as built-in types.

    One system gives a `ScoreJson`, and several a `RankingJson`. Two also get the fields of their `ComparisonJson`.
    """
    if len(scores) == 1:
        return to_builtins(_convert_score(*scores.values()))
    systems = [_convert_score(score, name=name) for name, score in scores.items()]
    report = to_builtins(_convert_comparison(compare(*scores.values()))) if len(scores) == 2 else {}
    ranking = rank(scores)
    pairs = [_convert_comparison(comparison, *names) for names, comparison in ranking.comparisons.items()]
    return report | to_builtins(RankingJson(list(ranking.scores), pairs, ranking.describe_style_effect(), systems))


def _convert_score(score: Score, *, name: str | UnsetType = UNSET) -> ScoreJson:
    record = ScoreJson(
        name=name,
        wer=score.rate,
        words=score.words,
        errors=score.errors,
        utterances=score.utterances,
        substitutions=score.substitutions,
        deletions=score.deletions,
        insertions=score.insertions,
        exact_wer=score.exact.rate,
        plain_wer=score.plain.rate,
        cer=score.character_rate,
        ser=score.sentence_rate,
        interval=score.interval if score.has_interval else None,
        speakers={
            speaker: SpeakerJson(counts.rate, counts.words, counts.errors, counts.utterances)
            for speaker, counts in score.speakers.items()
        },
        confusions=[ConfusionJson(*confusion) for confusion in score.confusions(MAX_LISTED_ITEMS)],
        normalised=score.normalizer.examples,
        advice=advice(score),
    )
    if score.recognition:
        record.unknown_rate = score.unknown_rate
        record.unknown_words = dict(score.recognition.unknown_words.most_common(MAX_LISTED_ITEMS))
        record.audio_seconds = score.recognition.audio_seconds
        record.recognition_seconds = score.recognition.recognition_seconds
    return record


def _convert_comparison(
    comparison: Comparison, first: str | UnsetType = UNSET, second: str | UnsetType = UNSET
) -> ComparisonJson:
    return ComparisonJson(
        first=first,
        second=second,
        difference=comparison.difference,
        p_value=comparison.p_value,
        first_wins=comparison.first_wins,
        second_wins=comparison.second_wins,
        comparisons=comparison.comparison_count,
        in_stretches=comparison.uses_blocks,
        significant=comparison.significant,
        too_few=comparison.is_underpowered,
    )
