"""Selects the normalizer for a set of references, and the stricter ones whose error rates are reported with it."""

from collections.abc import Container, Sequence
from functools import cached_property

from asr.scoring.basic_normalizer import BasicNormalizer
from asr.scoring.english.detection import has_english_style
from asr.scoring.english.normalizer import EnglishNormalizer
from asr.scoring.normalizer import Normalizer


class NormalizerSet:
    """The `primary`, `basic` and `exact` normalizers of `references`. The selection never depends on a hypothesis.

    Systems that are compared share one set, so that each token is normalized once. `vocabulary` holds the words that
    the recognizer can output. With `has_notation`, the exact normalizer also parses sclite's notation.
    """

    def __init__(
        self,
        references: Sequence[str],
        *,
        case: bool = False,
        punctuation: bool = False,
        exact: bool = False,
        vocabulary: Container[str] = (),
        has_notation: bool = False,
    ) -> None:
        self.references = references
        self._case = case
        self._punctuation = punctuation
        self._vocabulary = vocabulary
        self.exact = Normalizer(has_notation=has_notation)
        if exact:
            self.primary = self.exact
        elif has_english_style(references):
            self.primary = EnglishNormalizer(references, case=case, punctuation=punctuation)
        else:
            self.primary = self.basic

    @cached_property
    def basic(self) -> Normalizer:
        return BasicNormalizer(
            self.references, case=self._case, punctuation=self._punctuation, vocabulary=self._vocabulary
        )
