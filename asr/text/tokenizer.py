"""Tokenization and Unicode normalization: from raw transcripts to the words that lexicons and language models list."""

import re
import unicodedata
from collections.abc import Collection, Container, Iterable, Iterator
from functools import lru_cache

SENTENCE_START = "<s>"
SENTENCE_END = "</s>"
# A letter of Thai, Lao, Tibetan, Burmese, Khmer, Japanese or Chinese, which put no spaces between words.
UNSPACED_SCRIPT = re.compile(
    "[\u0e00-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af]"
)
MAX_VOCABULARY_SIZE = 3_000_000
MAX_WORD_LENGTH = 200  # characters
CLICKS = "!?|"  # the ASCII notation for clicks and the glottal stop

_MAX_UNSPACED_WORD_LENGTH = 20  # characters
_MAX_CHARACTERS_PER_SPACE = 6  # in text of an unspaced script that has been segmented into words
# One letter of an unspaced script, with any Thai, Lao, Tibetan, Burmese or Khmer mark that has no sound by itself; or
# a run of other characters. Scoring splits differently: it counts each code point.
_UNSPACED_UNIT = re.compile(
    f"{UNSPACED_SCRIPT.pattern}[\u0e3a\u0e47-\u0e4c\u0ec8-\u0ecc\u0f0b\u1037\u1039\u103a\u17d2]*|[^{UNSPACED_SCRIPT.pattern[1:]}+"
)
_SPACE_BETWEEN_CHARACTERS = re.compile(f"(?<={UNSPACED_SCRIPT.pattern}) (?={UNSPACED_SCRIPT.pattern})")
_TAG = re.compile(r"(\[[^\[\]\s]+\]|<[^<>\s]+>|\+\+[^+\s]+\+\+)")
_BRACKETED = re.compile(r"\[([^\[\]]+)\]")
_SPOKEN_SYMBOLS = "%&°"
# These are part of a word when they are inside it. After the ASCII ones: Catalan, Hebrew and Tibetan marks, joiners.
_INNER_SYMBOLS = "-._+@=~^‿·\u05be\u05f3\u05f4\u0f0b\u200c\u200d"
_PUNCTUATION_CLASSES = (
    dict.fromkeys(_INNER_SYMBOLS, "-") | dict.fromkeys(CLICKS, "!") | {",": ",", "/": ",", ":": ":", "'": "'"}
)
# The soft hyphen and the Arabic tatweel affect only typesetting, so they are deleted.
_TYPOGRAPHIC_VARIANTS = str.maketrans(
    {"\u2010": "-", "\u2011": "-", "\u00ad": None, "\u0640": None, "´": "'", "`": "'"}
)
# Ligatures, Arabic presentation forms, full-width letters and digits, and half-width kana.
_PRESENTATION_FORM = re.compile(
    "[\ufb00-\ufb06\ufb50-\ufbff\ufe80-\ufefc\uff10-\uff19\uff21-\uff3a\uff41-\uff5a\uff66-\uff9f]"
)
_CYRILLIC_VOWEL = "[аеёиоуыэюяъіїє]"
_STRESS_MARK = re.compile(rf"(?<!\+)\++(?={_CYRILLIC_VOWEL})|(?<={_CYRILLIC_VOWEL})[\u0300\u0301]+", re.IGNORECASE)

# The next three patterns match the character classes of `_classify_character`.
# A symbol whose position shows that it is a letter: ku:n, !xóõ, n!a, ana', 'ana.
_SYMBOL_AS_LETTER = re.compile(
    r"(?<=[aA]):{1,2}(?='?a)|(?<![!:-])!(?='?a)|(?<!\S)!!(?=a)|(?<!\w)!(?=A)|(?<=[aAb])'(?!')|(?<!')'(?=[aAb]|!a)"
)
_FINAL_COLON = re.compile(r"(?<=[aA]):")
# Letters and digits, joined by one inner symbol or, as in 1,000 and 9:30, by , : or /.
_WORD_SHAPE = re.compile(r"[aAb0]+(?:(?:[-']|(?<=0)[,:](?=0))[aAb0]+)*")

_APOSTROPHE = "['’‘´`]"
_QUOTE = re.compile(rf"(?<![\w\u0300-\u036f˥-˩])(?:{_APOSTROPHE}|[‚‛])(?=\S*\w)(?P<opens>)|(?<=\S){_APOSTROPHE}(?!\w)")
# Matches at the apostrophe of an elision or a plural possessive: 'em, '90s, goin', the boys' ball.
ENGLISH_APOSTROPHE = re.compile(
    rf"(?<!\w){_APOSTROPHE}(?=(?:em|tis|twas|cause|til|bout|\d\ds?)\b)"
    rf"|(?:(?<=\w\ws)|(?<=\w\win)){_APOSTROPHE}(?!\w)",
    re.IGNORECASE,
)
_EDGE_APOSTROPHE = re.compile(rf"{_APOSTROPHE}(?:(?!\w)|(?<!\w.))")


def normalize_word(word: str) -> str:
    """Return the lookup key of `word`: lower case, in NFC, with straight apostrophes."""
    if word.isascii():
        return word.lower()
    word = _normalize_characters(word).replace("İ", "i")  # `lower` would give İ a second dot
    return unicodedata.normalize("NFC", word.lower())


def _normalize_characters(text: str) -> str:
    text = _PRESENTATION_FORM.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return unicodedata.normalize("NFC", text).replace("’", "'").replace("‘", "'")


def is_tag(word: str) -> bool:
    """Return whether `word` is a non-speech tag, such as `[noise]`, `<unk>` or `++breath++`."""
    return _TAG.fullmatch(word) is not None


def tokenize_transcript(text: str) -> list[str]:
    """Return the normalized words and tags of `text`, without the punctuation around them.

    This uses `text` alone. `Orthography.tokenize_transcript` also uses the corpus and the lexicon.

    >>> tokenize_transcript("<s> “Don’t,” she said—‘twice’. [door slams] </s>")
    ["don't", 'she', 'said', 'twice', '[door_slams]']
    >>> tokenize_transcript("!Xóõ ku:n ana' ɬi˧˥!")
    ['!xóõ', 'ku:n', "ana'", 'ɬi˧˥']
    """
    words = normalize_word(text).split()
    if "".join(words).isalnum() and "\u0640" not in text:
        return words
    return [word for token in split_into_tokens(replace_single_quotes(text)) for word in extract_words(token)]


def split_into_tokens(text: str) -> list[str]:
    """Split `text` at white space. A tag such as [door slams] is one token."""
    if "[" in text:
        text = _BRACKETED.sub(lambda tag: "[" + "_".join(tag[1].split()) + "]", text)
    return text.split()


def find_single_quotes(text: str) -> tuple[list[int], list[int]]:
    """Return the offsets of the apostrophes at word edges in `text`: (paired as quotation marks, unpaired)."""
    if ("'" not in text and text.isascii()) or not _EDGE_APOSTROPHE.search(text):
        return [], []
    paired: list[int] = []
    unclosed: list[int] = []
    unpaired: list[int] = []
    for match in _QUOTE.finditer(text):
        offset = match.start()
        if match.lastgroup == "opens":
            is_quoted_elision = unclosed and ENGLISH_APOSTROPHE.match(text, offset)
            (unpaired if is_quoted_elision else unclosed).append(offset)
        elif unclosed:
            paired += unclosed.pop(), offset
        elif paired and ENGLISH_APOSTROPHE.match(text, paired[-1]) and not ENGLISH_APOSTROPHE.match(text, offset):
            unpaired.append(paired[-1])  # that was a possessive inside the quotation
            paired[-1] = offset
        else:
            unpaired.append(offset)
    return paired, unclosed + unpaired


def replace_single_quotes(text: str) -> str:
    """Replace the single quotation marks of `text`, which could be mistaken for letters, with double ones."""
    offsets, _ = find_single_quotes(text)
    if not offsets:
        return text
    characters = list(text)
    for offset in offsets:
        characters[offset] = '"'
    return "".join(characters)


def split_hyphenated_words(words: list[str], vocabulary: Container[str] = ()) -> list[str]:
    """Split each of `words` that is not in `vocabulary` at its hyphens, which writers use inconsistently.

    Tags, phone numbers and dates stay whole.
    """
    parts = []
    for word in words:
        if "-" not in word or word in vocabulary or is_tag(word) or not any(map(str.isalpha, word)):
            parts.append(word)
        else:
            parts += word.split("-")
    return parts


def is_unspaced(text: str) -> bool:
    """Return whether `text` is in a script without spaces and has not been segmented into words."""
    sample = text[:: 1 + len(text) // 100_000]
    return len(UNSPACED_SCRIPT.findall(sample)) > _MAX_CHARACTERS_PER_SPACE * sample.count(" ")


def segment_unspaced_words(words: Iterable[str], vocabulary: Container[str] = ()) -> list[str]:
    """Segment those of `words` that are in an unspaced script: by longest match in `vocabulary`, else by character."""
    segments = []
    for word in words:
        if word.isascii() or word in vocabulary or is_tag(word) or not UNSPACED_SCRIPT.search(word):
            segments.append(word)
            continue
        units = _UNSPACED_UNIT.findall(word)
        while units:
            lengths = range(min(_MAX_UNSPACED_WORD_LENGTH, len(units)), 1, -1) if vocabulary else ()
            length = next((length for length in lengths if "".join(units[:length]) in vocabulary), 1)
            segments.append("".join(units[:length]))
            del units[:length]
    return [segment for segment in segments if segment.strip("-._་")]


def join_words(words: Iterable[str]) -> str:
    """Join `words` with spaces, except between two letters of an unspaced script."""
    text = " ".join(words)
    return text if text.isascii() else _SPACE_BETWEEN_CHARACTERS.sub("", text)


def is_numeric(word: str) -> bool:
    """Return whether `word` has a digit or a symbol such as % or $, so that its spelling does not show its sound."""
    if word.isalpha() or is_tag(word):
        return False
    return any(_classify_character(character) == "0" or _is_spoken_symbol(character) for character in word)


def uses_digits_as_letters(words: Collection[str]) -> bool:
    """Return whether so many of `words` have a digit after a letter that digits are orthographic, as in `ni3`."""
    return sum(word[0].isalpha() and is_numeric(word) for word in words) > max(10, len(words) / 10)


@lru_cache(maxsize=1 << 17)
def extract_words(token: str, keep_final_colons: bool = False) -> tuple[str, ...]:
    """Return the normalized words and tags in `token`. `keep_final_colons` reads a final colon as a length mark."""
    words: list[str] = []
    for part in _TAG.split(token):
        if not is_tag(part):
            words += _extract_untagged_words(part, keep_final_colons)
        elif (tag := normalize_word(part)) not in (SENTENCE_START, SENTENCE_END):
            words.append(tag)
    return tuple(words)


def _extract_untagged_words(text: str, keep_final_colons: bool) -> Iterator[str]:
    text = _normalize_characters(text.translate(_TYPOGRAPHIC_VARIANTS))
    text = _normalize_characters(_STRESS_MARK.sub("", text))
    classes = "".join(map(_classify_character, text))
    if keep_final_colons:
        classes = _FINAL_COLON.sub("a", classes)
    classes = _SYMBOL_AS_LETTER.sub(lambda match: "a" * len(match[0]), classes)
    return (normalize_word(text[match.start() : match.end()]) for match in _WORD_SHAPE.finditer(classes))


@lru_cache(maxsize=1 << 14)
def _classify_character(character: str) -> str:
    """Return a one-character class of `character`. This is needed because `re` does not count marks as letters.

    `a` is a lowercase letter of the Latin, Greek or phonetic alphabet, `A` a capital, `b` any other letter or a spoken
    symbol, and `0` a digit. Punctuation has its class in `_PUNCTUATION_CLASSES`, or else is a space.
    """
    category = unicodedata.category(character)
    code_point = ord(character)
    if category[0] == "N":
        return "0"
    is_tone_letter = category == "Sk" and 0x2B0 <= code_point < 0xAC00 and code_point >> 8 != 0x30
    if category[0] in "LM" or is_tone_letter:
        if code_point < 0x400 or 0x1D00 <= code_point < 0x1F00 or 0xA700 <= code_point < 0xA800:
            return "A" if category == "Lu" else "a"
        return "b"
    return "b" if _is_spoken_symbol(character) else _PUNCTUATION_CLASSES.get(character, " ")


def _is_spoken_symbol(character: str) -> bool:
    return character in _SPOKEN_SYMBOLS or unicodedata.category(character) == "Sc"
