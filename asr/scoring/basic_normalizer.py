"""Language-independent text normalization for scoring: case, punctuation, tags and scripts without spaces."""

import re
import unicodedata
from collections.abc import Container, Iterable, Sequence
from functools import cached_property

from rapidfuzz.distance import Levenshtein

from asr.scoring.normalizer import Normalizer
from asr.scoring.signs import normalize_joiners, restore_number_prefix, split_signs
from asr.scoring.symbol_table import INTERNAL_PREFIX
from asr.text.event_tags import mark_annotations
from asr.text.numbers import verbalize_words
from asr.text.orthography import WORD_WITH_AMBIGUOUS_CAPITAL, Orthography, has_dotless_i, match_by_uppercase
from asr.text.tokenizer import (
    SENTENCE_END,
    SENTENCE_START,
    UNSPACED_SCRIPT,
    find_single_quotes,
    is_numeric,
    is_tag,
    normalize_word,
    tokenize_transcript,
)

_TOKEN = re.compile(r"(?:\[[^\[\]]+\]|\S)+")  # a tag such as [door slams] is one token
_SENTENCE_BOUNDARY = re.compile(f"{SENTENCE_START}|{SENTENCE_END}", re.IGNORECASE)
# Every code point is scored as a word, whereas `segment_unspaced_words` keeps silent marks on their letter.
_UNSPACED_CHARACTER = re.compile(f"({UNSPACED_SCRIPT.pattern})")
# The CER counts no space on either side of such a character, whereas `join_words` keeps one next to other scripts.
_SPACE_AT_UNSPACED_CHARACTER = re.compile(f" (?:(?={UNSPACED_SCRIPT.pattern})|(?<={UNSPACED_SCRIPT.pattern} ))")
_WORD_WITH_AMBIGUOUS_LOWERCASE = re.compile(r"(?<!\w)\w*?[ıß]\w*")
_ESCAPED_SEMICOLON = "\\;"  # in sclite's formats, a semicolon that is part of a word
_DESCRIPTIONS = {  # by (case, punctuation)
    (False, False): "Case and punctuation are ignored.",
    (True, False): "Case counts and punctuation is ignored.",
    (False, True): "Punctuation counts and case is ignored.",
    (True, True): "Case and punctuation count.",
}


class BasicNormalizer(Normalizer):
    """Removes tags, case unless `case`, and punctuation unless `punctuation`. Splits unspaced scripts into characters.

    The orthography is inferred from `references` alone. Numbers and hyphenated words are rewritten in the words of
    the recognizer's `vocabulary`, which does not change the word count.
    """

    def __init__(
        self,
        references: Sequence[str] = (),
        *,
        case: bool = False,
        punctuation: bool = False,
        vocabulary: Container[str] = (),
    ) -> None:
        super().__init__(has_notation=True)
        self._references = references
        self._keeps_case = case
        self._keeps_punctuation = punctuation
        self._vocabulary = vocabulary
        self._orthography = Orthography(references)
        self._recorded_examples: dict[str, tuple[str, str]] = {}  # of normalizations that depend on context

    def describe_rules(self) -> str:
        description = _DESCRIPTIONS[self._keeps_case, self._keeps_punctuation]
        return f"{description} Scripts without spaces go by character." if self._has_unspaced_script else description

    @cached_property
    def examples(self) -> dict[str, tuple[str, str]]:
        examples: dict[str, tuple[str, str]] = {}
        normalized_tokens = self.decode_texts(map(self.symbols.get_first_reading, self._token_codes.values()))
        for token, normalized in zip(self._token_codes, normalized_tokens, strict=True):
            word = token.rstrip(",.?") if "punctuation" in examples else token
            has_example = word.isalpha() and (word.lower() if "case" in examples else word) == normalized
            if token != normalized and token[0] != INTERNAL_PREFIX and not has_example:
                for category in self._classify_change(token, normalized):
                    examples.setdefault(category, (token, normalized))
        for word in self.symbols.words if self._vocabulary else ():
            verbalized = " ".join(verbalize_words([word], self._vocabulary))
            if verbalized != word:
                examples.setdefault("numbers" if is_numeric(word) else "hyphens", (word, verbalized))
        return dict(sorted((self._recorded_examples | examples).items()))

    def encode(self, texts: Iterable[str]) -> list[str]:
        texts = map(mark_annotations, texts)
        if not self._keeps_punctuation:
            texts = map(self._orthography.replace_single_quotes, texts)
        if not self._keeps_case:
            texts = map(self._orthography.resolve_ambiguous_capitals, texts)
        return self._encode_tokens(texts)

    def encode_hypotheses(self, hypotheses: Sequence[str], *, has_notation: bool = False) -> list[str]:
        """Adapt `hypotheses` to the references' quotation marks and capitals, and encode them."""
        if not self._keeps_punctuation and any(map(_has_single_quotes, hypotheses)):
            orthography = Orthography([*self._references, *hypotheses])
            hypotheses = list(map(orthography.replace_single_quotes, hypotheses))
        if not self._keeps_case:
            hypotheses = [text if text.isascii() else self._match_reference_capitals(text) for text in hypotheses]
        return super().encode_hypotheses(hypotheses, has_notation=has_notation)

    def encode_pairs(
        self, references: Sequence[str], hypotheses: Sequence[str], *, has_hypothesis_notation: bool = False
    ) -> tuple[list[str], list[str]]:
        encoded = super().encode_pairs(references, hypotheses, has_hypothesis_notation=has_hypothesis_notation)
        if not self._vocabulary:
            return encoded
        return list(map(self._map_to_vocabulary, encoded[0])), list(map(self._map_to_vocabulary, encoded[1]))

    def decode_texts(self, encoded: Iterable[str]) -> list[str]:
        texts = super().decode_texts(encoded)
        return [_SPACE_AT_UNSPACED_CHARACTER.sub("", text) for text in texts] if self._has_unspaced_script else texts

    @cached_property
    def _has_unspaced_script(self) -> bool:
        return UNSPACED_SCRIPT.search("".join(self.symbols.words)) is not None

    @cached_property
    def _ambiguous_reference_words(self) -> dict[str, str]:
        """The reference words with I or SS, by their upper case. Empty where I is known to be the capital of ı."""
        text = "\n".join(self._references)
        return {} if has_dotless_i(text) else {word.upper(): word for word in WORD_WITH_AMBIGUOUS_CAPITAL.findall(text)}

    def _match_reference_capitals(self, hypothesis: str) -> str:
        """Respell `straße` and `kapalı` in `hypothesis` if a reference has `STRASSE` or `KAPALI`."""
        if "ı" not in hypothesis and "ß" not in hypothesis:
            return hypothesis
        spellings = self._ambiguous_reference_words
        return _WORD_WITH_AMBIGUOUS_LOWERCASE.sub(lambda match: spellings.get(match[0].upper(), match[0]), hypothesis)

    def _replace_notation(self, texts: Iterable[str], *, is_reference: bool) -> list[str]:
        # Tags are marked first, so that (laughs) is not parsed as an optional word.
        return super()._replace_notation(map(mark_annotations, texts), is_reference=is_reference)

    def _encode_tokens(self, texts: Iterable[str]) -> list[str]:
        get_codes = self._token_codes.__getitem__
        return ["".join(map(get_codes, split_tokens(text) if "[" in text else text.split())) for text in texts]

    def _encode_token(self, token: str) -> str:
        return "".join(map(self._encode_word, self._normalize_token(token)))

    def _encode_word(self, word: str) -> str:
        return self.symbols.add_word(word)

    def _normalize_token(self, token: str) -> list[str]:
        """Return the words of `token` that are scored."""
        word = token if self._keeps_punctuation else token.rstrip(",.?")
        if word.isascii() and word.isalpha():
            return [word if self._keeps_case else word.lower()]
        token = normalize_joiners(token).replace(_ESCAPED_SEMICOLON, "‿")  # an undertie keeps the word whole
        return self._split_words(token) if self._keeps_punctuation else split_signs(token, self._split_words)

    def _split_words(self, token: str) -> list[str]:
        words = list(self._orthography.extract_words("_".join(token.split())))
        if self._keeps_case or self._keeps_punctuation:
            words = self._restore_case_and_punctuation(token, " ".join(words)).split()
        parts = (part for word in words if not is_tag(word) for part in _UNSPACED_CHARACTER.split(word))
        if self._keeps_punctuation:
            return list(filter(None, parts))
        return restore_number_prefix(token, [part for part in parts if part.strip("-._་·~'=")])

    def _restore_case_and_punctuation(self, token: str, normalized: str) -> str:
        """Copy the capitals or the punctuation of `token` to `normalized`. Each mark becomes a separate word."""
        original = unicodedata.normalize("NFC", _SENTENCE_BOUNDARY.sub(" ", token))
        lowercase = "".join(normalize_word(character)[0] for character in original)
        parts = []
        for block in Levenshtein.opcodes(normalized, lowercase):
            part = normalized[block.src_start : block.src_end]
            original_part = original[block.dest_start : block.dest_end]
            marks = _extract_punctuation(original_part) if self._keeps_punctuation and not part.strip() else ""
            if marks:
                part = f" {' '.join(normalize_word(marks))} "
            elif self._keeps_case and len(part) == len(original_part):
                letters = zip(original_part, part, strict=True)
                part = "".join(old if old.isupper() and new.isalpha() else new for old, new in letters)
            parts.append(part)
        return "".join(parts)

    def _map_to_vocabulary(self, codes: str) -> str:
        """Rewrite the out-of-vocabulary numbers and hyphenated words in `codes`, as the recognizer would write them."""
        words = self.decode(codes)
        if all(word in self._vocabulary for word in words):
            return codes
        spellings = match_by_uppercase(words, self._vocabulary)
        verbalized = verbalize_words(words, self._vocabulary)
        return "".join(self.symbols.add_word(spellings.get(word, word)) for word in verbalized)

    def _classify_change(self, token: str, normalized: str) -> list[str]:
        """Return the categories of normalization that turned `token` into `normalized`."""
        if _SENTENCE_BOUNDARY.search(token) or any(map(is_tag, tokenize_transcript(token))):
            return ["tags"]
        categories = []
        if token != token.lower() and normalized == normalized.lower():
            categories.append("case")
        if len(_extract_punctuation(token)) > len(_extract_punctuation(normalized)):
            categories.append("punctuation")
        if not categories and token != normalized.replace(" ", ""):
            categories.append("character forms")
        return categories


def split_tokens(text: str) -> list[str]:
    """Split `text` at whitespace outside square brackets."""
    return _TOKEN.findall(text) if "[" in text else text.split()


def _has_single_quotes(text: str) -> bool:
    """Return whether `text` has a pair of single quotation marks."""
    may_have_opening_quote = " '" in text or text.startswith("'") or not text.isascii()  # a fast filter
    return may_have_opening_quote and bool(find_single_quotes(text)[0])


def _extract_punctuation(text: str) -> str:
    """Return the characters of `text` whose Unicode category is punctuation or symbol."""
    if text.isalnum():
        return ""
    return "".join(character for character in text if unicodedata.category(character)[0] in "PS")
