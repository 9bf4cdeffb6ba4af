"""Language identification from the references alone, so that no hypothesis can change the normalization rules."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from asr.scoring.english import tables
from asr.scoring.english.compounds import load_compounds
from asr.scoring.english.written_forms import split_word
from asr.text.english import is_english, load_common_words
from asr.text.numbers import SCALE_WORDS, list_number_readings
from asr.text.tokenizer import is_numeric, tokenize_transcript

# Words and letters that English normalization removes, but that are significant in other languages.
_LANGUAGE_SENSITIVE = re.compile(r"\b(?:um|er|eh)\b|[^\W\d_a-z½¼¾]", re.IGNORECASE)
_MIN_ENGLISH_FRACTION = 0.49
_MIN_LOW_RISK_ENGLISH_FRACTION = 0.3  # for a short text that does not match `_LANGUAGE_SENSITIVE`
_MAX_SHORT_WORD_LENGTH = 4
_MAX_SAMPLE_TEXTS = 500
_MAX_SAMPLE_CHARACTERS = 2000  # of one text
_MIN_VOTING_WORDS = 30
_MIN_UNAMBIGUOUS_WORDS = 5  # distinct common words, if none is in `_ENGLISH_MARKERS`
# Frequent English words that German, Dutch, Portuguese and the Nordic languages lack, unlike `in`, `war` and `hotel`.
_ENGLISH_MARKERS = frozenset(
    """
    about after again and anything back because been before bring but buy call called came can could course day days did
    does doing don't eight find first five four from get give go going good got great have he hello help here him his
    home how i'll i'm i've if it it's its just kitchen know leave let's lights like little make maybe mean minutes
    morning much music my need next nine not nothing now off okay one only open our out people play please put read
    really remind right said say see send set seven she should some something sorry sure switch take tell ten than thank
    thanks that that's the their them then there these they thing think this those three today tomorrow tonight too turn
    two up very wait weather well went were what what's when where which who why window with work would yeah yes
    yesterday you your
    """.split()  # noqa: SIM905
)


def has_english_style(references: Sequence[str]) -> bool:
    """Return whether English normalization applies to `references`."""
    sample = _sample_texts(references)
    counts = _count_voting_words(sample)
    if counts.total() >= _MIN_VOTING_WORDS:
        return is_english(counts, _MIN_ENGLISH_FRACTION)
    return _is_short_text_english(counts, " ".join(sample))


def is_unambiguously_english(references: Sequence[str]) -> bool:
    """Return whether English-style `references` cannot also be another language, as `war in Berlin` can."""
    words = set[str]()
    for text in _sample_texts(references):
        words.update(tokenize_transcript(text))
        if not _ENGLISH_MARKERS.isdisjoint(words):
            return True
    return len((words - tables.FOREIGN_WORD_FILLERS) & load_common_words()) >= _MIN_UNAMBIGUOUS_WORDS


def _is_short_text_english(counts: Counter[str], text: str) -> bool:
    """Classify `text` by its word `counts`, ignoring names. The threshold is lower if a wrong result is harmless."""
    words = tokenize_transcript(text)
    counts["uh"] += words.count("uh")
    spoken_forms = [
        *tables.ABBREVIATIONS.values(),
        *map(list_number_readings, set(words)),
        [*SCALE_WORDS, "am", "pm", "oh", "dot", "uh"],
    ]
    english_words = {word for forms in spoken_forms for form in forms for word in form.split()}
    english_words.update(word for word in counts if word in load_common_words() or word in load_compounds())
    names = {word.lower() for word in re.findall("[A-Za-z]{4,}", text) if not (word.islower() or word.isupper())}
    english_count = sum(count for word, count in counts.items() if word in english_words)
    other_counts = Counter({word: counts[word] for word in counts.keys() - english_words - names})
    total_count = english_count + other_counts.total()
    if not _LANGUAGE_SENSITIVE.search(text):
        max_other_count = 1 if any(map(is_numeric, words)) else 0  # as in `5 zucchinis`
        return other_counts.total() <= max_other_count or english_count > _MIN_LOW_RISK_ENGLISH_FRACTION * total_count
    # A long unknown word may be rare English. A short one is probably foreign, so it counts twice.
    foreign_count = sum(
        count for word, count in other_counts.items() if len(word) <= _MAX_SHORT_WORD_LENGTH or not word.isascii()
    )
    return english_count > _MIN_ENGLISH_FRACTION * (total_count + foreign_count)


def _sample_texts(texts: Sequence[str]) -> list[str]:
    texts = list(filter(str.strip, texts))
    sample = texts[:: 1 + len(texts) // _MAX_SAMPLE_TEXTS]
    return [unicodedata.normalize("NFC", text[:_MAX_SAMPLE_CHARACTERS]) for text in sample]


def _count_voting_words(sample: list[str]) -> Counter[str]:
    """Count the words of `sample` in their American, unabbreviated form, leaving out fillers, letters and numbers."""
    spellings = tables.load_american_spellings()
    counts = Counter[str]()
    for word, count in Counter(word for text in sample for word in tokenize_transcript(text)).items():
        for part in split_word(word) if not is_numeric(word) else ():
            full_form = spellings.get(part) or tables.ABBREVIATIONS.get(part, [part])[0]
            first_word = full_form.split()[0]
            if len(part) > 1 and len(first_word) > 1:
                counts[first_word.removesuffix("'s")] += count
    return counts
