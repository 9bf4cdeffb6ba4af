"""Corpus-level tokenization: orthographic conventions that are inferred from the transcripts and the lexicon.

One word alone is ambiguous. The colon of `ka:` may mark length or end a clause, `'ana ka'` may be two words or a
quotation, and `I` may be the capital of `i` or of `ı`.
"""

import re
from collections.abc import Collection, Container, Iterable, Sequence
from functools import cached_property
from itertools import islice, product

from asr.text.event_tags import find_corpus_events, mark_annotations, may_have_unintelligible_mark
from asr.text.tokenizer import (
    CLICKS,
    ENGLISH_APOSTROPHE,
    extract_words,
    find_single_quotes,
    is_numeric,
    is_tag,
    normalize_word,
    replace_single_quotes,
    split_into_tokens,
    tokenize_transcript,
)

WORD_WITH_AMBIGUOUS_CAPITAL = re.compile(r"(?<!\w)\w*?(?:I|SS)\w*")  # its lower case may have ı or ß
_INNER_COLON = re.compile(r"[a-zß-ʯ]:[a-zß-ʯ]")
_FINAL_COLON = re.compile(r"[a-zß-ʯ]:(?!\S)")
_SYMBOLS = re.compile(rf"^'+|'+$|[:{CLICKS}=~^]+")  # these are letters in some orthographies
# An English elision or possessive, or the end of a quotation that began on another line.
_NON_LETTER_APOSTROPHE = re.compile(rf"{ENGLISH_APOSTROPHE.pattern}|(?<=[.,;!?…]).(?!\w)", re.IGNORECASE)
_EDGE_PUNCTUATION = '"“”„«»‹›()[]{}…—–,.;'  # never a word's first or last letter
_MAX_SAMPLED_LINES = 5_000
_MAX_SAMPLED_LINE_LENGTH = 5_000  # characters
# The fraction of ı and İ among i, I, ı and İ. Turkish is above it; other text with a few Turkish names is below.
_MIN_DOTLESS_FRACTION = 0.15
# The fraction of word types that have a symbol if it is a letter. English words such as boys' are below it.
_MIN_LETTER_SYMBOL_FRACTION = 0.02
_MAX_SPELLING_CANDIDATES = 64


class Orthography:
    """A tokenizer that is adapted to the transcripts `texts` and to the words of `lexicon`."""

    def __init__(self, texts: Sequence[str] = (), lexicon: Collection[str] = ()) -> None:
        self._texts = texts
        self._lexicon = lexicon
        stride = 1 + len(texts) // _MAX_SAMPLED_LINES
        self._sampled_lines = [line[:_MAX_SAMPLED_LINE_LENGTH] for line in texts[::stride]]
        sample = "\n".join(self._sampled_lines)
        self._has_dotless_i = has_dotless_i(sample)
        self._has_ambiguous_capitals = bool(lexicon) or any(
            letter in text for text in texts if not text.isascii() for letter in "ıİß"
        )
        self._keep_final_colons = 4 * len(_INNER_COLON.findall(sample)) > len(_FINAL_COLON.findall(sample))
        self._uses_single_quotes = _uses_single_quotes(self._sampled_lines)

    def tokenize_transcript(self, text: str) -> list[str]:
        """Return the normalized words of `text`. Annotations become tags, and a lexicon word keeps its symbols."""
        if text.replace(" ", "").isalnum() and not may_have_unintelligible_mark(text):
            return tokenize_transcript(self.resolve_ambiguous_capitals(text))
        text = self.resolve_ambiguous_capitals(mark_annotations(text, self._corpus_events, self._lexicon))
        tokens = split_into_tokens(self.replace_single_quotes(text))
        if not self._lexicon:
            return [word for token in tokens for word in extract_words(token, self._keep_final_colons)]
        tokens = self._restore_apostrophes(split_into_tokens(text), tokens)
        return [word for token in tokens for word in self._look_up_with_symbols(token) or self.extract_words(token)]

    def replace_single_quotes(self, text: str) -> str:
        """Replace paired apostrophes in `text` with double quotation marks, unless the corpus uses them as letters."""
        return replace_single_quotes(text) if self._uses_single_quotes else text

    def extract_words(self, token: str) -> Sequence[str]:
        """Return the normalized words and tags in `token`, without symbols that the lexicon never spells with."""
        words = extract_words(token, self._keep_final_colons)
        return [part for word in words for part in self._remove_non_letter_symbols(word)] if self._lexicon else words

    def resolve_ambiguous_capitals(self, text: str) -> str:
        """Rewrite each I in `text` as i or ı, and each SS as ss or ß, as the same word is spelled elsewhere."""
        return WORD_WITH_AMBIGUOUS_CAPITAL.sub(self._select_spelling, text) if self._has_ambiguous_capitals else text

    @cached_property
    def _corpus_events(self) -> set[str]:
        return find_corpus_events(self._sampled_lines, self._lexicon)

    @cached_property
    def _letter_symbols(self) -> set[str]:
        return find_letter_symbols(self._lexicon)

    @cached_property
    def _unambiguous_words(self) -> set[str]:
        """The normalized words that occur in the corpus without I or SS."""
        words = {word for text in self._texts for word in re.findall(r"\w+", text)}
        return {normalize_word(word) for word in words if "I" not in word and "SS" not in word}

    def _restore_apostrophes(self, raw_tokens: list[str], unquoted_tokens: list[str]) -> list[str]:
        """Return `unquoted_tokens`, with the raw token wherever the lexicon shows its quotation mark to be a letter.

        An entry such as `minutes'` does not show that if `minutes` is listed too, unless the lexicon often spells with
        apostrophes and no quoted word of this text is listed only without one.
        """
        pairs = enumerate(zip(raw_tokens, unquoted_tokens, strict=True))
        quoted_indices = [index for index, (raw_token, token) in pairs if raw_token != token]
        listed_with = {index for index in quoted_indices if self._look_up_with_symbols(raw_tokens[index])}
        listed_without = {index for index in quoted_indices if self._is_in_lexicon(unquoted_tokens[index])}
        are_letters = bool(listed_with) and listed_without <= listed_with and "'" in self._letter_symbols
        restored = listed_with if are_letters else listed_with - listed_without
        return [raw_tokens[index] if index in restored else token for index, token in enumerate(unquoted_tokens)]

    def _is_in_lexicon(self, token: str) -> bool:
        return all(word in self._lexicon for word in extract_words(token, self._keep_final_colons))

    def _select_spelling(self, match: re.Match[str]) -> str:
        """Return the first spelling of the matched word that is in the lexicon or the corpus, or else the default."""
        lowercase_forms = {"I": "ıi" if self._has_dotless_i else "iı", "SS": ("ss", "ß")}
        choices = (lowercase_forms.get(part, [part]) for part in re.split("(I|SS)", match[0]))
        candidates = ["".join(parts) for parts in islice(product(*choices), _MAX_SPELLING_CANDIDATES)]
        vocabularies = [self._lexicon] if self._has_dotless_i else [self._lexicon, self._unambiguous_words]
        attested = (word for vocabulary in vocabularies for word in candidates if normalize_word(word) in vocabulary)
        return next(attested, candidates[0])

    def _look_up_with_symbols(self, token: str) -> list[str]:
        """Return [`token` without edge punctuation] if that has letters and symbols and is in the lexicon, else []."""
        word = normalize_word(token).strip(_EDGE_PUNCTUATION)
        for spelling in (word.rstrip("!"), word.rstrip("!?"), word.rstrip("!?:")):
            if not spelling.isalnum() and spelling in self._lexicon and any(map(str.isalpha, spelling)):
                return [spelling]
        return []

    def _remove_non_letter_symbols(self, word: str) -> list[str]:
        """Split a `word` such as `'tis` or `stop!go` at its symbols, if the lexicon does not use them as letters."""
        if word in self._lexicon or is_tag(word):
            return [word]
        symbols = set("".join(_SYMBOLS.findall(word)))
        if not symbols or not symbols.isdisjoint(self._letter_symbols):
            return [word]
        parts = [part for part in _SYMBOLS.split(word) if part]
        return parts if len(parts) == 1 or all(map(str.isalpha, parts)) else [word]


def _uses_single_quotes(lines: Sequence[str]) -> bool:
    """Return whether paired apostrophes in `lines` are quotation marks: unpaired ones would show them to be letters."""
    pair_count = letter_count = 0
    for line in lines:
        paired, unpaired = find_single_quotes(line)
        pair_count += len(paired) // 2
        letter_count += sum(not _NON_LETTER_APOSTROPHE.match(line, offset) for offset in unpaired)
    return letter_count == 0 or pair_count > letter_count


def find_letter_symbols(words: Collection[str]) -> set[str]:
    """Return the symbols that are frequent enough in `words` to be letters. An inner apostrophe (l'eau) is ignored."""
    symbols_by_word = ["".join(_SYMBOLS.findall(word)) for word in words if not word.isalpha() and not is_numeric(word)]
    threshold = _MIN_LETTER_SYMBOL_FRACTION * len(words)
    candidates = set("".join(symbols_by_word))
    return {symbol for symbol in candidates if sum(symbol in symbols for symbols in symbols_by_word) > threshold}


def has_dotless_i(text: str) -> bool:
    """Return whether I is the capital of ı in `text`, as in Turkish and Azerbaijani."""
    count = text.count("ı") + text.count("İ")
    return count > 1 and count > _MIN_DOTLESS_FRACTION * (count + text.count("i") + text.count("I"))


def match_by_uppercase(words: Iterable[str], lexicon: Container[str]) -> dict[str, str]:
    """Map each of `words` that `lexicon` lacks to the entry with the same upper case: `straße` to `strasse`."""
    entries = {word: normalize_word(word.upper()) for word in words if word not in lexicon and not word.isascii()}
    return {word: entry for word, entry in entries.items() if entry in lexicon}


def normalize_words(words: Sequence[str]) -> list[str]:
    """Normalize the `words` of a lexicon or a language model, which may all be in upper case."""
    if has_dotless_i("".join(words)):
        words = [word.replace("I", "ı") for word in words]
    return list(map(normalize_word, words))
