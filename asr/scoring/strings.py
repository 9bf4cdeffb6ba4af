"""Scoring of transcripts that are given as strings."""

from collections.abc import Iterable, Mapping

from asr.errors import InputError
from asr.scoring.ids import describe_id_mismatch, match_ids
from asr.scoring.normalizer_set import NormalizerSet
from asr.scoring.score import Score, TranscriptPairs, score_pairs

type Texts = str | Iterable[str] | Mapping[str, str]


def wer(
    references: Texts, hypotheses: Texts, *, case: bool = False, punctuation: bool = False, exact: bool = False
) -> Score:
    """Score `hypotheses` against `references`: two strings, two parallel sequences, or two dicts from id to string.

    With `case` or `punctuation`, those differences count as errors. With `exact`, nothing is normalized.

    >>> wer(["a b c"], ["A, c."]).deletions
    1
    >>> wer("Mr. Ng paid $5", "uh mister ng paid five dollars").errors
    0
    """
    pairs = _pair_texts(references, hypotheses)
    for reference, hypothesis in zip(pairs.references, pairs.hypotheses, strict=True):
        if not (isinstance(reference, str) and isinstance(hypothesis, str)):
            raise InputError(f"each transcript must be one string, but got {reference!r:.40} and {hypothesis!r:.40}")
    return score_pairs(pairs, NormalizerSet(pairs.references, case=case, punctuation=punctuation, exact=exact))


def _pair_texts(references: Texts, hypotheses: Texts) -> TranscriptPairs:
    if isinstance(references, Mapping) and isinstance(hypotheses, Mapping):
        ids = list(map(str, references))
        match = match_ids(ids, list(map(str, hypotheses)))
        if match.missing_ids or match.extra_ids:
            raise InputError(describe_id_mismatch(match.missing_ids, match.extra_ids))
        texts = list(hypotheses.values())
        return TranscriptPairs(list(references.values()), [texts[index] for index in match.indices.values()], ids)
    if any(isinstance(texts, Mapping) or not isinstance(texts, Iterable) for texts in (references, hypotheses)):
        raise InputError("give references and hypotheses alike: two strings, two lists of strings or two dicts by id")
    references = [references] if isinstance(references, str) else list(references)
    hypotheses = [hypotheses] if isinstance(hypotheses, str) else list(hypotheses)
    if len(references) != len(hypotheses):
        counts = f"{len(references)}, {len(hypotheses)}"
        raise InputError(f"references and hypotheses differ in number ({counts}); give one for each")
    return TranscriptPairs(references, hypotheses)
