"""Text normalization for the language model, and a lexicon extended with modern words."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import chain
from pathlib import Path

from whisper_normalizer.english import EnglishSpellingNormalizer
from wordfreq import get_frequency_dict

from asr.lexicon.dictionary import Lexicon, Pronunciation, read_lexicon
from asr.lexicon.g2p import guess_pronunciations
from asr.text.numbers import verbalize_words
from asr.text.tokenizer import tokenize_transcript

Text = list[list[str]]

NEW_WORDS_PATH = Path(__file__).with_name("new_words.txt")  # those that G2P gets wrong
SENTENCE_JOIN_PROBABILITY = 0.5  # a speech segment often continues into the next sentence
_MIN_FREQUENCY = 5e-7  # in general English, for a word to be added to the lexicon
_MIN_ATTESTED_FREQUENCY = 3e-8  # the same for a word that occurs `_MIN_ATTESTED_COUNT` times in the texts
_MIN_ATTESTED_COUNT = 3
_INITIALISMS = """api bmi cpr diy esg faq gdp gps gpu hd hdmi hq hr icu imf ipo kpi lcd lgbt mlb mvp nhl nhs nsa nyc
pbs pdf qb rpg rv sms suv ucla ufc url usb vhs vpn vr"""
_WORD_PATTERN = re.compile(r"[a-z]*[aeiouy][a-z]*(?:'s)?")
_ABBREVIATIONS = {"ok": "okay", "mr": "mister", "mrs": "missus", "dr": "doctor", "etc": "etcetera", "vs": "versus"}
_CHAT_WORDS = {"lol", "lmao", "haha", "hahaha", "hehe", "omg", "btw", "imo", "tbh", "idk"}  # written, and never spoken
_CONTRACTIONS = "i'm i've don't didn't doesn't can't won't isn't wasn't that's what's you're they're haven't"


def read_extended_cmudict(cmudict_path: Path, phones: Iterable[str]) -> Lexicon:
    has_known_phones = set(phones).issuperset
    lexicon = read_lexicon(cmudict_path)
    for word in _INITIALISMS.split():  # the name of the letter "a" is its second pronunciation
        lexicon.setdefault(word, [Pronunciation(tuple(chain(*(lexicon[letter][-1].phones for letter in word))))])
    return {
        word: variants
        for word, variants in (lexicon | read_lexicon(NEW_WORDS_PATH)).items()
        if tokenize_transcript(word) == [word] and all(has_known_phones(variant.phones) for variant in variants)
    }


def normalize_lines(lines: Iterable[str], lexicon: Lexicon) -> Text:
    """Return the spoken words of each line, in American spelling and with numbers written out."""
    american = {old: new for old, new in EnglishSpellingNormalizer().mapping.items() if new in lexicon}
    american = {old: new for old, new in american.items() if len(old) > 3}  # and not "mm" for "hmm"
    replacements = american | _ABBREVIATIONS | {word.replace("'", ""): word for word in _CONTRACTIONS.split()}

    @cache
    def normalize_token(token: str) -> list[str]:
        words = (word if word in lexicon else word.strip("'") for word in tokenize_transcript(token))
        parts = chain.from_iterable(word.split("-") if word[:1].isalpha() else [word] for word in words)
        return [
            replacements.get(word, word)
            for word in verbalize_words([*filter(None, parts)], lexicon)
            if word not in _CHAT_WORDS
        ]

    lines = (re.sub(r" ('(?:s|re|m|ll|ve|d)\b)", r"\1", line) for line in lines)
    return [words for line in lines if (words := [word for token in line.split() for word in normalize_token(token)])]


def join_random_sentences(text: Text) -> Iterator[list[str]]:
    rng = random.Random(0)
    words: list[str] = []
    for sentence in text:
        words += sentence
        if rng.random() > SENTENCE_JOIN_PROBABILITY:
            yield words
            words = []


def get_word_frequencies() -> Mapping[str, float]:
    """Return word frequencies in general English: encyclopedias, news, subtitles and the web."""
    return get_frequency_dict("en", "large")


def guess_missing_words(texts: Iterable[Text], lexicon: Lexicon) -> Lexicon:
    """Return G2P pronunciations for the frequent words that `lexicon` lacks."""
    counts = Counter(chain.from_iterable(chain.from_iterable(texts)))
    frequent_words = (
        word
        for word, frequency in get_word_frequencies().items()
        if frequency >= (_MIN_ATTESTED_FREQUENCY if counts[word] >= _MIN_ATTESTED_COUNT else _MIN_FREQUENCY)
    )
    new_words = [
        word for word in frequent_words if word not in lexicon and len(word) > 4 and _WORD_PATTERN.fullmatch(word)
    ]
    normalized_words = chain.from_iterable(normalize_lines(new_words, lexicon))
    return guess_pronunciations(sorted(set(new_words).intersection(normalized_words)), lexicon)
