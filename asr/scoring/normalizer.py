"""The base class of the text normalizers, which convert transcripts to the strings of codes that are scored."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from asr.scoring.alternatives import Slot, align_readings, join_alignment
from asr.scoring.edit_distance import find_mismatch_regions
from asr.scoring.notation import replace_notation
from asr.scoring.symbol_table import INTERNAL_PREFIX, SymbolTable

_MAX_FULL_SEARCH_CELLS = 40_000  # reference words times hypothesis words; larger pairs are searched by mismatch region


class MemoDict[Key, Value](dict[Key, Value]):
    """A dict that computes and stores the value of a missing key. A hit runs no Python code."""

    def __init__(self, compute_value: Callable[[Key], Value]) -> None:
        self._compute_value = compute_value

    def __missing__(self, key: Key) -> Value:
        self[key] = value = self._compute_value(key)
        return value


class Normalizer:
    """Encodes whitespace-separated tokens unchanged, as `--exact` requires. Subclasses normalize them.

    With `has_notation`, references may contain sclite's `{ a / b / @ }` and `(uh)`.
    """

    def __init__(self, *, has_notation: bool = False) -> None:
        self.symbols = SymbolTable()
        self._has_notation = has_notation
        self._token_codes = MemoDict(self._encode_token)  # so each distinct token is normalized once
        self._placeholders: dict[tuple[str, bool], str] = {}  # by the notation's source text and `is_optional`
        self._notation_slots: set[str] = set()  # the codes of the placeholders
        # The last references are cached, because all systems of a comparison share them.
        self._cached_references: Sequence[str] = ()
        self._reference_codes: list[str] = []
        self._shortest_reference_codes: list[str] | None = None

    def describe_rules(self) -> str:
        return "Tokens are scored as typed."

    @cached_property
    def examples(self) -> dict[str, tuple[str, str]]:
        """For each category of normalization that was applied, its first example as (original, normalized)."""
        return {}

    def encode(self, texts: Iterable[str]) -> list[str]:
        """Return the codes of each of `texts`. Notation is not parsed."""
        get_codes = self._token_codes.__getitem__
        return ["".join(map(get_codes, text.split())) for text in texts]

    def encode_references(self, references: Sequence[str]) -> list[str]:
        if references != self._cached_references:
            texts = self._replace_notation(references, is_reference=True) if self._has_notation else references
            self._reference_codes = self.encode(texts)
            self._cached_references = references
            self._shortest_reference_codes = None
        return self._reference_codes

    def encode_hypotheses(self, hypotheses: Sequence[str], *, has_notation: bool = False) -> list[str]:
        return self.encode(self._replace_notation(hypotheses, is_reference=False) if has_notation else hypotheses)

    def encode_shortest_readings(self, references: Sequence[str]) -> list[str]:
        """Return the shortest reading of each reference. Its length is the word count, whatever the hypothesis."""
        encoded = self.encode_references(references)
        if not self.symbols.slots:
            return encoded
        if self._shortest_reference_codes is None:
            self._shortest_reference_codes = list(map(self.symbols.get_shortest_reading, encoded))
        return self._shortest_reference_codes

    def encode_pairs(
        self, references: Sequence[str], hypotheses: Sequence[str], *, has_hypothesis_notation: bool = False
    ) -> tuple[list[str], list[str]]:
        """Encode `references` and `hypotheses`, resolving slots to the readings that minimize the errors."""
        reference_codes = self.encode_references(references).copy()
        hypothesis_codes = self.encode_hypotheses(hypotheses, has_notation=has_hypothesis_notation)
        for index in self._find_pairs_with_slots(reference_codes, hypothesis_codes):
            reference, hypothesis = self._resolve_slots(reference_codes[index], hypothesis_codes[index])
            reference_codes[index] = self.symbols.get_first_reading(reference)
            hypothesis_codes[index] = self.symbols.get_first_reading(hypothesis)
        return reference_codes, hypothesis_codes

    def decode(self, codes: str) -> list[str]:
        """Return the words of `codes`."""
        return [self.symbols.words[ord(code)] for code in codes]

    def decode_texts(self, encoded: Iterable[str]) -> list[str]:
        """Return each `encoded` transcript as text, with one space between words."""
        spaced_words = [f"{word} " for word in self.symbols.words]
        return [codes.translate(spaced_words)[:-1] for codes in encoded]

    def _encode_token(self, token: str) -> str:
        return self.symbols.add_word(token)

    def _replace_notation(self, texts: Iterable[str], *, is_reference: bool) -> list[str]:
        return [replace_notation(text, self._add_placeholder, is_reference=is_reference) for text in texts]

    def _add_placeholder(self, source_text: str, alternatives: list[str], is_optional: bool) -> str:
        """Return a token, padded with spaces, that encodes to a slot with `alternatives` as its readings."""
        key = source_text, is_optional
        if key not in self._placeholders:
            self._placeholders[key] = token = f"{INTERNAL_PREFIX}{len(self._placeholders)}"
            slot = Slot(tuple(self.encode(alternatives)), is_ranked=False, is_optional=is_optional)
            self._token_codes[token] = code = self.symbols.add_slot(f"[{token}]", slot)
            self._notation_slots.add(code)
        return f" {self._placeholders[key]} "

    def _has_notation_slot(self, codes: str) -> bool:
        return not self._notation_slots.isdisjoint(codes)

    def _find_pairs_with_slots(self, references: list[str], hypotheses: list[str]) -> Iterable[int]:
        """Return the indices of the encoded pairs that may contain a slot."""
        if not self._notation_slots:
            return ()
        return [index for index, codes in enumerate(references) if self._has_notation_slot(codes + hypotheses[index])]

    def _resolve_slots(self, reference: str, hypothesis: str) -> tuple[str, str]:
        """Select readings where `reference` and `hypothesis` differ. Slots remain where the two match."""
        if reference == hypothesis:
            return reference, hypothesis
        is_small = len(reference) * len(hypothesis) <= _MAX_FULL_SEARCH_CELLS
        if self._notation_slots and is_small and self._has_notation_slot(reference + hypothesis):
            return self._select_readings(reference, hypothesis)
        reference_parts: list[str] = []
        hypothesis_parts: list[str] = []
        reference_end = hypothesis_end = 0
        for reference_region, hypothesis_region in find_mismatch_regions(reference, hypothesis):
            readings = self._select_readings(reference[reference_region], hypothesis[hypothesis_region])
            reference_parts += reference[reference_end : reference_region.start], readings[0]
            hypothesis_parts += hypothesis[hypothesis_end : hypothesis_region.start], readings[1]
            reference_end = reference_region.stop
            hypothesis_end = hypothesis_region.stop
        reference_parts.append(reference[reference_end:])
        hypothesis_parts.append(hypothesis[hypothesis_end:])
        return "".join(reference_parts), "".join(hypothesis_parts)

    def _select_readings(self, reference: str, hypothesis: str) -> tuple[str, str]:
        """Return the readings of `reference` and `hypothesis` that have the smallest edit distance."""
        return join_alignment(align_readings(reference, hypothesis, self.symbols.slots))
