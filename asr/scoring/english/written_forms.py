"""The equivalent written forms of an English word or number. Each list of forms has the most likely one first."""

import re
import unicodedata
from collections.abc import Iterator

from asr.scoring.english import tables
from asr.text.numbers import MONTHS, SCALE_WORDS, list_day_readings, list_number_readings
from asr.text.tokenizer import is_numeric

# Interjections that mean yes or no, and so are scored as words.
_BACKCHANNEL = re.compile(r"(m+-?h+m+|um-h[um]m?)|(mm+-mm+)|(uh-?huh)|(uh-?uh)|(uh-?oh)")
_BACKCHANNEL_FORMS = ["mhm", "mm-mm", "uh-huh", "uh-uh", "uh-oh"]  # one for each group of the pattern
_WORD_WITH_CLITIC = re.compile(f"(.+?)({'|'.join(tables.CLITICS)})")
_WORD_SEPARATOR = re.compile(r"[:!?|=~^]+(?=\D)|(?<=\D)[-_.]+|[-_](?=[^\W\d])")
_DAY = re.compile(r"([12]?[0-9]|3[01])(?:st|nd|rd|th)?")
_DOTTED_TIME = re.compile(r"([01]?[0-9])\.([0-5][0-9])([ap]m?)?")
_RANGE = re.compile(r"([$€£]?)([0-9.,]+)(%?) (?:to|and|or) \1[0-9.,]+\3")
_HYPHEN_BEFORE_UNIT = re.compile(rf"(?<=\d)-(?=(?:{'|'.join(tables.UNITS)})$)")
_SMALL_FRACTION = re.compile(r"([1-9])/([2-9]|10)")
_MAX_STEM_FORMS = 4  # that are combined with a unit or a clitic


def split_word(word: str) -> list[str]:
    """Split `word` at hyphens and at the dots of `U.S.`, and strip outer apostrophes. A filler gives no parts."""
    lowercase = word.lower()
    if lowercase in tables.UNAMBIGUOUS_ABBREVIATIONS or (word.endswith("in'") and word[:-1].isalpha()):
        return [word]
    if tables.FILLER.fullmatch(lowercase):
        return []
    if backchannel := _BACKCHANNEL.fullmatch(lowercase):
        return [form for form, group in zip(_BACKCHANNEL_FORMS, backchannel.groups(), strict=True) if group]
    if word.isalpha() or word in tables.SIGNS:
        return [word]
    word = _HYPHEN_BEFORE_UNIT.sub("", word)
    if len(word) > 1 and _is_bare_number(word):
        return [word]
    parts = (part.strip("'") for part in _WORD_SEPARATOR.split(word))
    return [part for part in parts if part and not tables.FILLER.fullmatch(part.lower())] or [word]


def _is_bare_number(word: str) -> bool:
    """Return whether `word` is a number with no words attached, such as -5, .5 or 555-0134."""
    return is_numeric(word) and not re.search(r"[^\W\d][-_.]|[-_][^\W\d]", word)


def find_forms(word: str) -> tuple[str, list[str]]:
    """Return the category of the lowercase `word` and its forms, if any. A number's forms are all spelled out."""
    if word in tables.SIGNS:
        return "signs", [word, *tables.SIGNS[word]]
    if word.startswith("us$") and (readings := list_number_readings(word[2:])):
        return "numbers", readings + [reading.replace("dollar", "us dollar") for reading in readings]
    if readings := list_number_readings(word):
        return "numbers", _adjust_number_readings(word, readings)
    if word in tables.UNAMBIGUOUS_ABBREVIATIONS:
        expansions = tables.UNAMBIGUOUS_ABBREVIATIONS[word]
        return "abbreviations", expansions if "." in word else [word.strip("'"), *expansions]
    if word.endswith("'d"):
        return "contractions", []
    if word in tables.CONTRACTIONS or _WORD_WITH_CLITIC.fullmatch(word):
        return "contractions", list(dict.fromkeys(_expand_contraction(word)))
    if word.endswith("in'"):
        return "contractions", [word[:-1], f"{word[:-1]}g"]
    spellings = tables.load_american_spellings()
    return "spellings", [word, spellings[word]] if word in spellings else []


def _adjust_number_readings(word: str, readings: list[str]) -> list[str]:
    """Add the units of the numeric `word` to its `readings`, and remove the readings that have another meaning."""
    if re.fullmatch("[0-9]{5,}", word):  # an identifier, so the digit-by-digit reading wins a tie
        readings.sort(key=lambda reading: len(reading.split()) != len(word) or "thousand" in reading)
    quantity = re.fullmatch(r"(.*\d)(°?[a-z]+)", word)
    if quantity and quantity[2] in tables.NUMBER_SUFFIXES:
        numbers = list_number_readings(quantity[1])[:_MAX_STEM_FORMS]
        readings += [f"{number} {unit}" for number in numbers for unit in tables.NUMBER_SUFFIXES[quantity[2]]]
    time = _DOTTED_TIME.fullmatch(word)
    if time and time[3]:
        readings += list_number_readings(word.replace(".", ":"))
    fraction = _SMALL_FRACTION.fullmatch(word)
    if fraction and int(fraction[1]) < int(fraction[2]):  # 1/2 is not "one two"
        readings.remove(" ".join(list_number_readings(number)[0] for number in fraction.groups()))
    if re.fullmatch("[0-9]{1,3}b", word):  # a seat or an apartment, since it has no currency sign
        readings = [reading for reading in readings if "billion" not in reading]
    if re.fullmatch("[0-9]{3,}p", word):  # a video resolution
        readings = [reading for reading in readings if "pence" not in reading]
    if bounds := re.fullmatch(r"([0-9.]+)%-([0-9.]+%)", word):
        readings += list_number_readings(f"{bounds[1]}-{bounds[2]}")
    if re.fullmatch("[a-z]{1,2}&[a-z]{1,2}", word):
        readings.append(" ".join(word).replace("&", "and"))
    return readings


def find_number_forms(previous: str, number: str, following: str, second_number: str) -> tuple[list[str], bool]:
    """Return the forms of `number` between the words `previous` and `following`, and whether they include `following`.

    `second_number` is the word after `following` if that is a number. No forms means that the default ones apply.
    """
    bounds = _RANGE.fullmatch(f"{number} {following} {second_number}") if second_number else None
    if bounds and bounds[2] != number:  # the unit of a range may be spoken only once
        return [*list_number_readings(number), *list_number_readings(bounds[2])], False
    if following in SCALE_WORDS and number == "1":
        return ["one", "a"], False
    is_scaled_amount = following in SCALE_WORDS and not number[0].isdigit()  # as in `$5 million`
    if is_scaled_amount and (amounts := list_number_readings(f"{number} {following}")):
        return [*amounts, *(f"{reading} {following}" for reading in list_number_readings(number)[:1])], True
    day = _DAY.fullmatch(number)
    if day and int(day[1]) and (_is_month(previous) or _is_month(following)):
        ordinals = list_day_readings(int(day[1]))
        before_month = [f"{ordinal} of" for ordinal in ordinals] if _is_month(following) else []
        return [*list_number_readings(number), *ordinals, *before_month], False
    time = _DOTTED_TIME.fullmatch(number)
    if time and not time[3] and following in ("am", "pm", "a", "p"):
        return [*list_number_readings(f"{time[1]}:{time[2]}"), *list_number_readings(number)], False
    return [], False


def _is_month(word: str) -> bool:
    return any(word in (month, month[:3]) for month in MONTHS) or word == "sept"


def remove_accents(word: str) -> str:
    """Return `word` without accents, or unchanged if that would make it another word."""
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))
    return unaccented if unaccented.isascii() and unaccented not in tables.ACCENT_HOMOGRAPHS else word


def _expand_contraction(word: str) -> Iterator[str]:
    """Yield `word`, and then its expansions if it is a contraction."""
    yield word
    if word in tables.CONTRACTIONS:
        yield from tables.CONTRACTIONS[word]
    elif match := _WORD_WITH_CLITIC.fullmatch(word):
        yield from expand_clitic(match[1], match[2], tables.CLITICS[match[2]])


def expand_clitic(stem: str, clitic: str, expansions: list[str]) -> list[str]:
    """Return each form of `stem`, first joined to `clitic` and then followed by each of `expansions`."""
    stem_forms = list(_expand_contraction(stem))
    if american_spelling := tables.load_american_spellings().get(stem):
        stem_forms.append(american_spelling)
    suffixes = [clitic, *(f" {expansion}" for expansion in expansions)]
    return [stem_form + suffix for stem_form in stem_forms[:_MAX_STEM_FORMS] for suffix in suffixes]
