"""The normalizer for English, which encodes a word with several written forms as a slot with one reading for each."""

import re
from collections.abc import Iterable, Sequence
from itertools import compress, count

from rapidfuzz.distance import Postfix, Prefix

from asr.scoring.alternatives import Slot, align_readings, collect_codes, collect_secondary_codes, join_alignment
from asr.scoring.basic_normalizer import BasicNormalizer, split_tokens
from asr.scoring.english import compounds, context, tables, written_forms
from asr.scoring.english.detection import is_unambiguously_english
from asr.scoring.english.numerals import find_conflicts
from asr.scoring.normalizer import MemoDict
from asr.scoring.signs import split_signs
from asr.scoring.symbol_table import INTERNAL_PREFIX
from asr.text.tokenizer import is_numeric

_RANGE_DASH = re.compile(r"(?<=\d)–(?=[$€£]?\d)")
_ADDRESS_SIGN = re.compile(r"((?<=\w)@(?=\w)|(?<=www)\.|(?<=\w)\.(?=(?:com?|org|net|edu|gov|io|uk)\b))")
_PREFIXED_NUMBER = re.compile(r"\W*?([#+])(\d.*)")
_HYPHENATED_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)+(?:'s)?")


class EnglishNormalizer(BasicNormalizer):
    """Also equates the written forms of numbers, abbreviations, contractions and spellings, and removes fillers."""

    def __init__(self, references: Sequence[str] = (), *, case: bool = False, punctuation: bool = False) -> None:
        super().__init__(references, case=case, punctuation=punctuation)
        self._is_unambiguously_english = is_unambiguously_english(references)
        # The next three are keyed by the code of a slot.
        self._categories: dict[str, str] = {}  # as `examples` reports them
        self._numerals: dict[str, str] = {}  # the source text of a number in digits
        self._hyphenated_parts: dict[str, str] = {}  # the codes of a hyphenated word's parts
        self._contextual_tokens: set[str] = set()
        # A temporary code that precedes the codes of each of `_contextual_tokens`.
        self._context_marker = self.symbols.add_slot(INTERNAL_PREFIX, Slot(("",)))
        self._word_codes = MemoDict(self._encode_word_parts)
        self._window_codes = MemoDict(self._encode_window)
        self._number_context_codes = MemoDict(self._encode_number_in_context)
        self._secondary_codes = MemoDict(self._collect_secondary_codes)
        self._selected_readings = MemoDict(self._search_readings)

    def describe_rules(self) -> str:
        return f"{super().describe_rules()} English style is no error."

    # Encoding: texts to tokens, tokens to words, and words to slots.

    def _encode_tokens(self, texts: Iterable[str]) -> list[str]:
        if self._keeps_case:
            texts = list(texts)
        else:
            texts = [self._convert_to_lowercase(text) if text.isupper() else text for text in texts]
        marker = self._context_marker
        encoded = [
            self._encode_in_context(text) if marker in codes else codes
            for text, codes in zip(texts, super()._encode_tokens(texts), strict=True)
        ]
        number_codes = "".join(code for code, category in self._categories.items() if category == "numbers")
        if not number_codes:
            return encoded
        # The groups are a number, the word after it, and a second number after that word.
        number_pattern = re.compile("([{0}])([^{0}]?)(?=([{0}]?))".format(re.escape(number_codes)))
        return [number_pattern.sub(self._replace_number, codes) for codes in encoded]

    def _convert_to_lowercase(self, text: str) -> str:
        """Lower the case of an all-capitals `text`, in which capitals mark no acronym or name."""
        if "case" not in self._recorded_examples:
            token = next(filter(str.isupper, text.split()))
            self._recorded_examples["case"] = token, token.lower()
        return text.lower()

    def _encode_token(self, token: str) -> str:
        may_have_prefix = not self._keeps_punctuation and ("#" in token or "+" in token)
        if may_have_prefix and (match := _PREFIXED_NUMBER.fullmatch(token)):
            prefix_code = self._add_forms("signs", ["", tables.NUMBER_PREFIXES[match[1]]])
            codes = prefix_code + self._encode_without_context(match[2])
        else:
            codes = super()._encode_token(token)
        if context.needs_context(token):
            self._contextual_tokens.add(token)
            return self._context_marker + codes
        if len(codes) == 1 and token.isupper():
            word = self.symbols.words[ord(codes)]
            if len(word) > 1 and word.isalpha() and compounds.is_pronounceable_word(word):
                return self._add_forms("abbreviations", [word, " ".join(word)])  # WHO may be spoken letter by letter
        return codes

    def _encode_without_context(self, token: str) -> str:
        return self._token_codes[token].removeprefix(self._context_marker)

    def _encode_in_context(self, text: str) -> str:
        """Encode `text`, selecting the readings of each contextual token by its two neighbors."""
        tokens = ["", *split_tokens(text), ""]
        encoded = list(map(self._token_codes.__getitem__, tokens))
        for index in compress(count(), map(self._contextual_tokens.__contains__, tokens)):
            encoded[index] = self._window_codes[tuple(tokens[index - 1 : index + 2])]
        return "".join(encoded)

    def _encode_window(self, tokens: tuple[str, ...]) -> str:
        """Encode the middle one of three `tokens`."""
        window = context.Window(*tokens)
        category, forms = context.find_forms(window)
        target_word = context.strip_token(window.token)
        if not forms or ("" in forms and not self._may_be_filler(target_word)):
            return self._encode_without_context(window.token)
        codes = ""
        for word in self._normalize_token(window.token):  # the token may also hold punctuation marks that are scored
            is_target = word.lower().strip("'") == target_word
            codes += self._add_forms(category, _match_case(word, forms)) if is_target else self._encode_word(word)
        return codes

    def _replace_number(self, match: re.Match[str]) -> str:
        previous_code = match.string[max(match.start() - 1, 0) : match.start()]
        return self._number_context_codes[previous_code, *match.groups()]

    def _encode_number_in_context(self, codes: tuple[str, ...]) -> str:
        """Return new codes for a number and the word after it, which may make it a date, a time or an amount.

        `codes` holds the previous word, the number, the following word and a second number. A missing one is "".
        """
        _, number_code, following_code, _ = codes
        previous, number, following, second_number = (code and self._get_word(code).lower() for code in codes)
        forms, includes_following = written_forms.find_number_forms(previous, number, following, second_number)
        if not forms:
            return number_code + following_code
        code = self._add_slot(INTERNAL_PREFIX + "/".join([number, *forms]), "", forms)
        self._numerals[code] = f"{number} {following}" if includes_following else number
        return code if includes_following else code + following_code

    def _normalize_token(self, token: str) -> list[str]:
        if self._keeps_punctuation or token.rstrip(",.?").isalpha():
            return super()._normalize_token(token)
        return split_signs(token, self._normalize_address_part, _ADDRESS_SIGN)

    def _normalize_address_part(self, text: str) -> list[str]:
        return super()._normalize_token(_RANGE_DASH.sub("-", text))

    def _may_be_filler(self, word: str) -> bool:
        """Return False for `um`, `er` and `eh` if the references could be in another language."""
        return self._is_unambiguously_english or word.lower() not in tables.FOREIGN_WORD_FILLERS

    def _encode_word(self, word: str) -> str:
        return self._word_codes[word]

    def _encode_word_parts(self, word: str) -> str:
        """Split `word` at hyphens and dots and encode the parts. A hyphenated word becomes a slot of its parts."""
        parts = written_forms.split_word(word) if self._may_be_filler(word) else [word]
        codes = "".join(map(self._add_word, parts))
        if len(parts) < 2 or not _HYPHENATED_WORD.fullmatch(word):
            return codes
        code = self.symbols.add_slot(INTERNAL_PREFIX + word, Slot((codes,)))
        self._hyphenated_parts[code] = codes
        return code

    def _add_word(self, word: str) -> str:
        """Return the code of `word`. A new word with several written forms becomes a slot."""
        if word in self.symbols.codes or INTERNAL_PREFIX in word or (self._keeps_punctuation and word in tables.SIGNS):
            return self.symbols.add_word(word)
        code = self.symbols.add_word(word)
        lowercase = word.lower()
        category, forms = written_forms.find_forms(lowercase)
        if self._is_unambiguously_english and not (forms or word.isascii()):
            forms = list(dict.fromkeys([lowercase, written_forms.remove_accents(lowercase)]))
        if category == "numbers" and any(map(str.isnumeric, word)):
            self._numerals[code] = lowercase
        return self._add_slot(word, category, _match_case(word, forms)) if forms else code

    def _add_forms(self, category: str, forms: list[str]) -> str:
        """Return the code of a slot with `forms` as its readings, or of the word itself if there is one form."""
        if len(forms) == 1:
            return self._add_word(forms[0])
        name = INTERNAL_PREFIX + "/".join(forms)
        return self.symbols.codes.get(name) or self._add_slot(name, category, forms)

    def _add_slot(self, name: str, category: str, forms: list[str]) -> str:
        self._categories[self.symbols.add_word(name)] = category
        readings = tuple("".join(map(self._add_word, form.split())) for form in forms)
        return self.symbols.add_slot(name, Slot(readings))

    def _get_word(self, code: str) -> str:
        """Return the word of `code`. For a slot that was created in context, that is its first form."""
        word = self.symbols.words[ord(code)]
        return word[1:].partition("/")[0] if word.startswith(INTERNAL_PREFIX) else word

    def _classify_change(self, token: str, normalized: str) -> list[str]:
        words = self._normalize_token(token)
        if " ".join(words) == normalized:
            return super()._classify_change(token, normalized)
        if not normalized:
            return ["fillers"]
        return ["numbers" if any(map(is_numeric, words)) else "hyphens and dots"]

    # Selecting readings.

    def _find_pairs_with_slots(self, references: list[str], hypotheses: list[str]) -> Iterable[int]:
        return range(len(references))  # any word may match a compound on the other side

    def _select_readings(self, reference: str, hypothesis: str) -> tuple[str, str]:
        return self._selected_readings[reference, hypothesis]

    def _search_readings(self, pair: tuple[str, str]) -> tuple[str, str]:
        """Return the closest readings of an encoded `pair`. Two numerals match only if they have the same meaning."""
        reference, hypothesis = pair
        reference_words = self.symbols.get_first_reading(reference)
        hypothesis_words = self.symbols.get_first_reading(hypothesis)
        reference_mismatch, hypothesis_mismatch = _strip_common_affixes(reference, hypothesis)
        has_numerals = self._may_have_numeral(reference_mismatch) and self._may_have_numeral(hypothesis_mismatch)
        if reference_words == hypothesis_words and not has_numerals:
            return reference_words, hypothesis_words
        compound_slots = self._find_compounds(reference_words, hypothesis_words, hypothesis)
        compound_slots |= self._find_compounds(hypothesis_words, reference_words, reference)
        if not (
            compound_slots
            or has_numerals
            or self._has_useful_reading(reference_mismatch, hypothesis)
            or self._has_useful_reading(hypothesis_mismatch, reference)
        ):
            return reference_words, hypothesis_words

        slots = self.symbols.slots | compound_slots if compound_slots else self.symbols.slots
        alignment = align_readings(reference, hypothesis, slots)
        while has_numerals and (conflicts := find_conflicts(alignment, self._numerals, self.symbols.words)):
            # An unranked slot gives its word no origin, so each numeral conflicts at most once.
            slots = slots | {code: Slot((self._add_literal(code),), is_ranked=False) for code in conflicts}
            alignment = align_readings(reference, hypothesis, slots)
        readings = join_alignment(alignment)
        for code in dict.fromkeys(reference + hypothesis + reference_words + hypothesis_words):
            category = "compounds" if code in compound_slots else self._categories.get(code)
            if category and category not in self._recorded_examples:
                self._record_example(category, code, slots[code], readings)
        return readings

    def _may_have_numeral(self, codes: str) -> bool:
        return not self._numerals.keys().isdisjoint(codes) or self._has_notation_slot(codes)

    def _has_useful_reading(self, codes: str, other_codes: str) -> bool:
        """Return whether a slot in `codes` has a reading shorter than its first, or with a word of `other_codes`."""
        symbols = self.symbols
        for code in filter(symbols.slots.__contains__, codes):
            has_shorter_reading = len(symbols.get_shortest_reading(code)) < len(symbols.get_first_reading(code))
            if has_shorter_reading or code in self._notation_slots:
                return True
            secondary_codes = self._secondary_codes[code]
            if secondary_codes and not secondary_codes.isdisjoint(collect_codes(other_codes, symbols.slots)):
                return True
        return False

    def _collect_secondary_codes(self, code: str) -> set[str]:
        return collect_secondary_codes(code, self.symbols.slots)

    def _find_compounds(self, words: str, other_words: str, other_codes: str) -> dict[str, Slot]:
        """Return a slot for each of the encoded `words` that the other transcript writes as several words.

        `other_words` is the first reading of `other_codes`.
        """
        slots: dict[str, Slot] = {}
        concatenated = other_words.translate(self.symbols.words) if len(other_words) > 1 else ""
        for code in words:
            word = self.symbols.words[ord(code)]
            if code in other_words or word not in concatenated or len(word) < 2:
                continue
            hyphenations = filter(None, map(self._hyphenated_parts.get, other_codes))
            spellings = [parts for parts in hyphenations if compounds.is_hyphenation_of(word, self.decode(parts))]
            spellings += [other_words[span] for span in compounds.find_open_forms(word, self.decode(other_words))]
            if spellings:
                readings = self.symbols.slots[code].readings if code in self.symbols.slots else (code,)
                slots[code] = Slot((*readings, spellings[0]))
        return slots

    def _add_literal(self, numeral_code: str) -> str:
        """Return a code that is displayed as the numeral's source text and has no readings."""
        numeral = self._numerals[numeral_code]
        code = self.symbols.add_word(f"{INTERNAL_PREFIX}literal {numeral}")
        self.symbols.words[ord(code)] = numeral
        return code

    def _record_example(self, category: str, code: str, slot: Slot, selected_readings: tuple[str, str]) -> None:
        """Record a secondary reading of `slot` that both `selected_readings` have instead of the word of `code`."""
        word = self._get_word(code)
        if word and self._add_word(word) not in "".join(selected_readings):
            for reading in slot.readings[1:]:
                if reading and reading in selected_readings[0] and reading in selected_readings[1]:
                    self._recorded_examples.setdefault(category, (word, " ".join(self.decode(reading))))


def _strip_common_affixes(reference: str, hypothesis: str) -> tuple[str, str]:
    """Return `reference` and `hypothesis` without their common prefix and suffix."""
    prefix_length = Prefix.similarity(reference, hypothesis)
    reference = reference[prefix_length:]
    hypothesis = hypothesis[prefix_length:]
    suffix_length = Postfix.similarity(reference, hypothesis)
    return reference[: len(reference) - suffix_length], hypothesis[: len(hypothesis) - suffix_length]


def _match_case(word: str, forms: list[str]) -> list[str]:
    """Capitalize `forms` if `word` is capitalized, which it can be only where case is scored."""
    if not word[0].isupper():
        return forms
    return [word if form == word.lower() else form[:1].upper() + form[1:] for form in forms]
