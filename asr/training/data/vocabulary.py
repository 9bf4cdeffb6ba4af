"""Building the training vocabulary: tokenized transcripts and a pronunciation lexicon that covers them."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from string import ascii_lowercase
from typing import NamedTuple

from asr.corpus import Utterance
from asr.errors import InputError, format_truncated_list
from asr.lexicon.dictionary import Lexicon, Pronunciation, read_lexicon
from asr.lexicon.g2p import guess_pronunciations
from asr.lexicon.graphemes import GraphemeConverter
from asr.lexicon.letter_table import read_letter_table
from asr.lexicon.pronouncer import look_up_by_uppercase, verbalize_transcripts
from asr.model.storage import LEXICON_FILE
from asr.support.files import BUNDLED_MODEL_DIRECTORY, StrPath
from asr.text.english import is_english
from asr.text.orthography import Orthography, find_letter_symbols
from asr.text.tokenizer import (
    is_numeric,
    is_tag,
    is_unspaced,
    segment_unspaced_words,
    split_hyphenated_words,
    uses_digits_as_letters,
)

log = logging.getLogger(__name__)

_MIN_NUMBER_OCCURRENCES = 10  # for a number to get a whole-word model
_UNITS_PER_DIGIT = 4
_WRONG_CORPUS_MESSAGE = "has none of the transcripts' {}; check that it is for this corpus"


class CorpusVocabulary(NamedTuple):
    texts: Sequence[str]  # the transcripts as written
    sentences: list[list[str]]  # the tokens of each transcript, tags included
    lexicon: Lexicon  # the model's lexicon, `guessed` included
    words: list[str]  # the vocabulary of a language model that is estimated from the transcripts
    unpronounced: list[str]  # OOV words that G2P could not pronounce, most frequent first
    guessed: Lexicon  # G2P pronunciations of OOV words, most frequent first
    is_graphemic: bool = False  # whether pronunciations are derived from spelling
    letter_table: Lexicon | None = None  # the user's grapheme-to-phone table; without one, each letter is a phone
    source_lexicon: Lexicon | None = None  # the user's or the bundled lexicon as it was read, unless `is_graphemic`

    @property
    def is_open(self) -> bool:
        """Whether the model should spell OOV words. Single characters do not count, as they cannot be spelled."""
        counts = Counter({word: count for word, count in count_words(self.sentences).items() if len(word) > 1})
        return self.is_graphemic and has_many_singletons(counts)


def build_vocabulary(
    texts: Sequence[str], lexicon_path: StrPath | None = None, *, previous: CorpusVocabulary | None = None
) -> CorpusVocabulary:
    """Tokenize the transcripts `texts`, and find pronunciations for their words.

    `lexicon_path` is a lexicon or a letter table. Without it, English gets the bundled lexicon and other languages a
    graphemic one. `previous` is an earlier result for the same `lexicon_path`. It is returned if `texts` are
    unchanged; otherwise its lexicon file is not read again, and its warnings are not repeated.
    """
    if previous and previous.texts == texts:
        return previous
    source_lexicon = previous.source_lexicon if previous else None
    sentences = list(map(split_hyphenated_words, map(Orthography(texts).tokenize_transcript, texts)))
    if is_unspaced("".join(texts)):
        sentences = list(map(segment_unspaced_words, sentences))
    counts = count_words(sentences)
    if lexicon_path is None and is_english(counts):
        source_lexicon = source_lexicon or read_lexicon(BUNDLED_MODEL_DIRECTORY / LEXICON_FILE)
        vocabulary = _build_phonemic_vocabulary(texts, source_lexicon)
        lexicon = _remove_unseen_phones(vocabulary.lexicon, vocabulary.words)
        words = list(lexicon) if has_many_singletons(counts) else vocabulary.words
        return vocabulary._replace(lexicon=lexicon, words=words)
    if lexicon_path is None:
        return _build_graphemic_vocabulary(texts, sentences, counts, None)
    if letter_table := read_letter_table(lexicon_path, counts):
        vocabulary = _build_graphemic_vocabulary(texts, sentences, counts, letter_table)
        _check_letter_table(letter_table, vocabulary.lexicon, lexicon_path, quiet=previous is not None)
        return vocabulary
    vocabulary = _build_phonemic_vocabulary(texts, source_lexicon or read_lexicon(lexicon_path))
    if counts and all(word in vocabulary.guessed for word in vocabulary.words):
        raise InputError(_WRONG_CORPUS_MESSAGE.format("words"), lexicon_path)
    return vocabulary._replace(words=list(vocabulary.lexicon))


def get_texts(utterances: Iterable[Utterance]) -> list[str]:
    return [utterance.text or "" for utterance in utterances]


def count_words(sentences: Iterable[list[str]]) -> Counter[str]:
    """Count the words of `sentences`, most frequent first. Tags are excluded."""
    counts = Counter(word for sentence in sentences for word in sentence)
    return Counter({word: count for word, count in counts.most_common() if not is_tag(word)})


def has_many_singletons(word_counts: Counter[str]) -> bool:
    """Return whether new text will have many OOV words. Their rate is that of the singletons (Good-Turing)."""
    return sum(count == 1 for count in word_counts.values()) > max(50, 0.02 * word_counts.total())


def _build_phonemic_vocabulary(texts: Sequence[str], source_lexicon: Lexicon) -> CorpusVocabulary:
    """Look up the words of `texts` in `source_lexicon`, and pronounce the others by G2P."""
    sentences = verbalize_transcripts(texts, source_lexicon)
    counts = count_words(sentences)
    lexicon = source_lexicon | look_up_by_uppercase(counts, source_lexicon)
    guessed = guess_pronunciations(counts, lexicon)
    lexicon |= guessed
    words, unpronounced = _partition_words(counts, lexicon)
    return CorpusVocabulary(texts, sentences, lexicon, words, unpronounced, guessed, source_lexicon=source_lexicon)


def _remove_unseen_phones(lexicon: Lexicon, words: list[str]) -> Lexicon:
    """Drop each pronunciation with a phone that none of `words` has. Other entries stay, for use with `--lm`."""
    seen_phones = {phone for word in words for variant in lexicon[word] for phone in variant.phones}
    filtered = {
        word: [variant for variant in variants if seen_phones.issuperset(variant.phones)]
        for word, variants in lexicon.items()
    }
    return {word: variants for word, variants in filtered.items() if variants}


def _build_graphemic_vocabulary(
    texts: Sequence[str], sentences: list[list[str]], counts: Counter[str], letter_table: Lexicon | None
) -> CorpusVocabulary:
    """Pronounce words by their spelling. Digits do not spell a sound, so a frequent number gets a whole-word model."""
    numbers = set() if uses_digits_as_letters(counts) else set(filter(is_numeric, counts))
    min_count = _MIN_NUMBER_OCCURRENCES
    if sum(counts[number] for number in numbers) > counts.total() / 2:
        # This is a digit task, so every number needs a model. Rare digit strings are read digit by digit.
        codes = {number for number in numbers if counts[number] < min_count and re.fullmatch(r"[\d-]{3,}", number)}
        sentences = [
            [token for word in words for token in (word.replace("-", "") if word in codes else [word])]
            for words in sentences
        ]
        counts = count_words(sentences)
        numbers = set(filter(is_numeric, counts))
        min_count = 1
    converter = GraphemeConverter(letter_table, apostrophe="'" in find_letter_symbols(counts))
    lexicon = converter.build_lexicon(sorted(counts.keys() - numbers))
    lexicon |= {number: [_create_word_units(number)] for number in sorted(numbers) if counts[number] >= min_count}
    words, unpronounced = _partition_words(counts, lexicon)
    return CorpusVocabulary(
        texts, sentences, lexicon, words, unpronounced, guessed={}, is_graphemic=True, letter_table=letter_table
    )


def _create_word_units(number: str) -> Pronunciation:
    """Return a pronunciation in units that only `number` uses: 7 is `7a 7b 7c 7d`."""
    unit_count = _UNITS_PER_DIGIT + 2 * (len(number) - 1)
    return Pronunciation(tuple(number + suffix for suffix in ascii_lowercase[:unit_count]))


def _partition_words(counts: Counter[str], lexicon: Lexicon) -> tuple[list[str], list[str]]:
    """Return the words of `counts` that are in `lexicon`, and those that are not."""
    return [word for word in counts if word in lexicon], [word for word in counts if word not in lexicon]


def _check_letter_table(letter_table: Lexicon, lexicon: Lexicon, path: StrPath, *, quiet: bool) -> None:
    """Raise `InputError` if `lexicon` uses no phone of `letter_table`, and log the phones that the table lacks."""
    table_phones = {phone for variants in letter_table.values() for variant in variants for phone in variant.phones}
    spelled_variants = (variant for word, variants in lexicon.items() if not is_numeric(word) for variant in variants)
    used_phones = {phone for variant in spelled_variants for phone in variant.phones}
    if used_phones.isdisjoint(table_phones):
        raise InputError(_WRONG_CORPUS_MESSAGE.format("letters"), path)
    missing = sorted(used_phones - table_phones)
    if missing and not quiet:
        log.warning("%s: lacks these letters, so each is a phone of its own: %s", path, format_truncated_list(missing))
