"""English number verbalization (text normalization): from digits and symbols to spoken words.

A *reading* is one verbalization of a token. Every list of readings has the most probable first.
"""

import re
import unicodedata
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from itertools import islice, pairwise, product

from asr.text.tokenizer import MAX_WORD_LENGTH, is_numeric, split_hyphenated_words

_UNDER_TWENTY = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
)
_TENS = ["", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_SCALES = {10**12: "trillion", 10**9: "billion", 10**6: "million", 1000: "thousand", 100: "hundred"}
_ORDINALS = {"one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth", "nine": "ninth"}
_DENOMINATORS = {2: ["half"], 4: ["quarter", "fourth"]}
_CURRENCIES = {"$": ("dollar", "cent"), "€": ("euro", "cent"), "£": ("pound", ""), "¥": ("yen", ""), "₹": ("rupee", "")}
_SYMBOLS = {"%": ["percent", "per cent"], "&": ["and"], "°": ["degrees", "degree"], "¢": ["cents", "cent"]}
_SHORT_SCALES = {"k": "thousand", "m": "million", "mn": "million", "b": "billion", "bn": "billion", "tn": "trillion"}
_CLOCK_FRACTIONS = {15: ["quarter", "a quarter"], 30: ["half"]}  # by minutes from the hour
SCALE_WORDS = frozenset(_SCALES.values())
NUMBER_WORDS = SCALE_WORDS.union(_UNDER_TWENTY, filter(None, _TENS), _ORDINALS.values())
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MAX_READINGS = 48

Reading = tuple[str, ...]  # the words of one reading

_CURRENCY = f"[{''.join(_CURRENCIES)}]"
# A run of over seven digits is a code, not an amount, unless it is round.
_INTEGER = r"0|[1-9][0-9]{0,2}(?:,[0-9]{3}){1,4}|[1-9][0-9]{0,6}|[1-9][0-9]{2,9}00000"
_AMOUNT = re.compile(
    rf"({_CURRENCY}?)({_INTEGER}|(?=\.))(?:\.([0-9]+))? ?({'|'.join([*SCALE_WORDS, *_SHORT_SCALES])})?({_CURRENCY}?)"
)
_ORDINAL_OR_PLURAL = re.compile(rf"({_INTEGER})(st|nd|rd|th|'?s)")
_RANGE = re.compile(rf"({_CURRENCY}?)([0-9.,:]+)-({_CURRENCY}?[0-9].*)")
_TIME = re.compile(r"([01]?[0-9]|2[0-4]):([0-5][0-9])")
_DAY = re.compile(r"(0?[1-9]|[12][0-9]|3[01])(?:st|nd|rd|th)?")
_YEAR = re.compile(r"1[1-9][0-9][0-9]|20[1-9][0-9]")
_DATES = (
    re.compile(r"(?P<year>[0-9]{4})[-/](?P<month>[0-9]{1,2})[-/](?P<day>[0-9]{1,2})"),
    re.compile(r"(?P<month>[0-9]{1,2})[-/](?P<day>[0-9]{1,2})[-/](?P<year>[0-9]{4}|[0-9]{2})"),
    re.compile(r"(?P<day>[0-9]{1,2})[-/.](?P<month>[0-9]{1,2})[-/.](?P<year>[0-9]{4}|[0-9]{2})"),
)
_PHONE_NUMBER = re.compile(r"([0-9]+-)*[0-9]{3}-[0-9]{4}|([0-9]\.)?[0-9]{3}\.[0-9]{3}\.[0-9]{4}")
_VERSION = re.compile(r"[0-9]{1,3}(\.[0-9]{1,3}){2,3}")
_REPEATED_WORD = re.compile(r"\b(\w+) \1\b")
# A part of a token: a number, a symbol, or a run of other characters.
_PART = re.compile(rf"{_CURRENCY}?[0-9](?:[0-9,.:/]*[0-9])?(?:(?:st|nd|rd|th|'?s)\b)?|[%&°¢]|[^-0-9%&°¢]+")


def verbalize_words(words: list[str], vocabulary: Container[str]) -> list[str]:
    """Rewrite the hyphenated words and the numbers in `words` that `vocabulary` lacks as words of `vocabulary`."""
    return verbalize_numbers(split_hyphenated_words(words, vocabulary), vocabulary)


def verbalize_numbers(words: list[str], vocabulary: Container[str]) -> list[str]:
    """Replace each number in `words` that `vocabulary` lacks with its first reading that `vocabulary` covers, if any.

    >>> verbalize_numbers(["the", "21st", "of", "7"], {"twenty", "first"})
    ['the', 'twenty', 'first', 'of', '7']
    """
    output: list[str] = []
    for previous, word in pairwise(["", *words]):
        if word in SCALE_WORDS and previous.startswith(tuple(_CURRENCIES)) and output[-1] != previous:
            output.insert(-1, word)  # $5 million is five million dollars
        elif word.isalpha() or word in vocabulary or "/" in word:  # 1/2 may be a date or a fraction
            output.append(word)
        else:
            readings = map(str.split, list_number_readings(word))
            output += next((reading for reading in readings if all(part in vocabulary for part in reading)), [word])
    return output


def merge_amounts(words: list[str], vocabulary: Container[str]) -> list[str]:
    """Join each amount of money in `words` with the scale word after it, as the currency is spoken after both.

    >>> merge_amounts(["$5", "million", "more"], {"five", "million", "dollars"})
    ['$5 million', 'more']
    """
    merged: list[str] = []
    for previous, word in pairwise(["", *words]):
        is_amount = word in SCALE_WORDS and previous.startswith(tuple(_CURRENCIES))
        if is_amount and list_known_readings(f"{previous} {word}", vocabulary):
            merged[-1] += f" {word}"
        else:
            merged.append(word)
    return merged


def list_known_readings(
    word: str, vocabulary: Container[str], previous: str = "", following: str = ""
) -> list[Reading]:
    """Return the readings of `word` whose words are all in `vocabulary`. There are none if `word` itself is in it.

    A number beside a month, as the `previous` or `following` word, may also be read as a day.

    >>> list_known_readings("10", {"one", "oh", "ten", "tenth"}, previous="may")
    [('ten',), ('one', 'oh'), ('tenth',)]
    """
    if word.isalpha() or word in vocabulary:
        return []
    candidates = list_number_readings(word)
    if day := _DAY.fullmatch(word):
        day_readings = list_day_readings(int(day[1]))
        if previous in MONTHS:
            candidates += day_readings
        if following in MONTHS:
            candidates += _join_product(day_readings, ["of", ""])
    readings = dict.fromkeys(tuple(candidate.split()) for candidate in candidates)
    return [reading for reading in readings if reading and all(part in vocabulary for part in reading)]


def list_number_readings(word: str) -> list[str]:
    """Return the usual readings of a `word` that has digits or symbols. `b12` and `50%` are read part by part.

    >>> list_number_readings("2005")[:3]
    ['two thousand five', 'two thousand and five', 'twenty oh five']
    """
    if len(word) > MAX_WORD_LENGTH or not is_numeric(word):
        return []
    if word in "½⅓⅔¼¾":
        word = unicodedata.normalize("NFKC", word).replace("⁄", "/")
    if word[0] == "-":
        return _join_product(["minus", "negative"], list_number_readings(word[1:])[: _MAX_READINGS // 2])
    parts = [word.replace(".", "-")] if _PHONE_NUMBER.fullmatch(word) else _PART.findall(word)
    part_by_part = _join_product(*(_verbalize_part(part) or [part] for part in parts or [word]))
    if word[0].isdigit():
        readings = [*_verbalize_date(word), *part_by_part, *_verbalize_amount(word)]
    else:
        readings = _verbalize_amount(word) or part_by_part
    if match := _RANGE.fullmatch(word):
        currency, lower_bound, upper_bound = match.groups()
        if upper_bound[0] not in _CURRENCIES:
            upper_bound = currency + upper_bound
        readings += _join_product(_verbalize_part(lower_bound)[:3], ["to"], list_number_readings(upper_bound)[:3])
    return list(dict.fromkeys(reading for reading in readings if reading != word))[:_MAX_READINGS]


def list_day_readings(day: int) -> list[str]:
    ordinal = _convert_to_ordinal(_format_cardinal(day))
    return [ordinal, f"the {ordinal}"]


def _join_product(*choices: Iterable[str]) -> list[str]:
    """Return the first `_MAX_READINGS` elements of the Cartesian product of `choices`, each joined with spaces."""
    return [" ".join(filter(None, parts)) for parts in islice(product(*choices), _MAX_READINGS)]


@lru_cache(maxsize=1 << 12)
def _verbalize_part(part: str) -> list[str]:
    """Return the readings of one match of `_PART`, or of a phone number."""
    if match := _ORDINAL_OR_PLURAL.fullmatch(part):
        digits, suffix = match.groups()
        if suffix in ("s", "'s"):
            return list(map(_convert_to_plural, _verbalize_part(digits)))
        return list(map(_convert_to_ordinal, _verbalize_cardinal(int(digits.replace(",", "")))))
    readings = [*_SYMBOLS.get(part, ()), *_verbalize_time(part), *_verbalize_amount(part), *_verbalize_fraction(part)]
    if part in _CURRENCIES:
        unit, _ = _CURRENCIES[part]
        readings += [_pluralize_unit(unit), unit]
    if re.fullmatch("[1-9][0-9]{2,3}", part) and not part.endswith("000"):
        rank = 0 if _YEAR.fullmatch(part) else 2
        readings.insert(rank, _format_digit_pairs(part[:-2], part[-2:], "hundred"))
    if re.fullmatch("[-0-9]+", part):
        readings += _verbalize_digits(part)
        if "-" in part:  # each group has its own readings: one, eight hundred, five five five
            groups = filter(None, part.split("-"))
            choices = (dict.fromkeys([_verbalize_part(group)[0], *_verbalize_digits(group)[:2]]) for group in groups)
            readings += _join_product(*choices)
    if _VERSION.fullmatch(part):
        versions = product(*(_verbalize_part(field)[: 3 if field == "0" else 1] for field in part.split(".")))
        readings += [separator.join(fields) for fields in islice(versions, 8) for separator in (" point ", " dot ")]
    return readings


def _verbalize_amount(word: str) -> list[str]:
    """Return the readings of a `word` such as `3.5`, `$5.50`, `5€`, `$2bn` or `$2 billion`."""
    match = _AMOUNT.fullmatch(word)
    if not match or not (match[2] or match[3]):
        return []
    leading_currency, digits, decimals, scale, trailing_currency = match.groups("")
    integer = int(digits.replace(",", "") or 0)
    currency = leading_currency or trailing_currency
    readings = _verbalize_decimal(integer, decimals) if decimals else _verbalize_cardinal(integer)
    if currency and not scale and not decimals and 100 < integer < 10_000 and integer % 100:
        readings.append(_format_digit_pairs(str(integer)[:-2], str(integer)[-2:], ""))
    if integer == 1 and not decimals and (currency or scale):
        readings.append("a")
    readings = _join_product(readings, [_SHORT_SCALES.get(scale, scale)])
    if not currency:
        return readings
    unit, subunit = _CURRENCIES[currency]
    price_readings = _verbalize_price(integer, decimals, unit, subunit) if len(decimals) == 2 and not scale else []
    return price_readings + _append_unit(readings, unit)


def _verbalize_decimal(integer: int, decimals: str) -> list[str]:
    integer_readings = _verbalize_cardinal(integer) if integer else ["zero", "", "oh", "nought"]
    decimal_readings = _verbalize_digits(decimals)
    if len(decimals) == 2 and decimals[0] != "0":
        decimal_readings.append(_format_cardinal(int(decimals)))
    readings = _join_product(integer_readings, ["point"], decimal_readings)
    if integer and decimals == "5":
        readings += _join_product(integer_readings, ["and a half"])
    return readings


def _verbalize_price(integer: int, decimals: str, unit: str, subunit: str) -> list[str]:
    """Return the readings of `integer` times `unit` (dollar) and `decimals`, two digits, times `subunit` (cent)."""
    units = _append_unit(_verbalize_cardinal(integer) + (["a"] if integer == 1 else []), unit)
    if decimals == "00":
        return units
    subunit_count = _format_cardinal(int(decimals))
    subunits = _append_unit([subunit_count], subunit) if subunit else _join_product([subunit_count], ["", "pence", "p"])
    if not integer:
        return subunits
    return [
        *_join_product(units[:1], ["", "and"], subunits),
        _format_digit_pairs(str(integer), decimals, ""),
        *_join_product(units, [subunit_count, subunits[0], f"and {subunits[0]}"]),
    ]


def _append_unit(numbers: list[str], unit: str) -> list[str]:
    """Append `unit` to each of `numbers`: inflected ("five dollars"), then attributive ("a five dollar bill")."""
    inflected = [f"{number} {unit if number in ('one', 'a') else _pluralize_unit(unit)}" for number in numbers]
    return inflected + [f"{number} {unit}" for number in numbers]


def _pluralize_unit(unit: str) -> str:
    return unit if unit == "yen" else f"{unit}s"


def _verbalize_time(part: str) -> Iterator[str]:
    if not (match := _TIME.fullmatch(part)):
        return
    hour, minute = map(int, match.groups())
    endings = [""] if minute else ["o'clock", "", "hundred"]
    for clock_hour in dict.fromkeys([hour, hour % 12 or 12]):
        yield from (_format_digit_pairs(str(clock_hour), match[2], ending).strip() for ending in endings)
    if not minute:
        if hour % 12 == 0:
            yield from ["noon", "midnight"] if hour == 12 else ["midnight"]
    elif minute % 5 == 0:
        is_past = minute <= 30
        distance = min(minute, 60 - minute)
        distances = _CLOCK_FRACTIONS.get(distance, [_format_cardinal(distance)])
        nearest_hour = _format_cardinal((hour - is_past) % 12 + 1)
        yield from _join_product(distances, ["past", "after"] if is_past else ["to"], [nearest_hour])


def _verbalize_date(word: str) -> Iterator[str]:
    """Yield the readings of a date. An ambiguous `word`, such as 3/4/2020, is read in both field orders."""
    for pattern in _DATES:
        match = pattern.fullmatch(word)
        if match and 1 <= int(match["month"]) <= 12 and 1 <= int(match["day"]) <= 31:
            month = MONTHS[int(match["month"]) - 1]
            days = list_day_readings(int(match["day"]))
            years = _verbalize_part(match["year"])[:3]
            yield from _join_product([month], days, years)
            yield from _join_product(days, ["of"], [month], years)


def _verbalize_fraction(part: str) -> list[str]:
    if not re.fullmatch("[0-9]{1,4}(/[0-9]{1,4})+", part):
        return []
    fields = part.split("/")
    field_by_field = " ".join(_verbalize_part(field)[0] for field in fields)
    numerator, denominator = map(int, fields[:2])
    if len(fields) > 2 or not 0 < numerator < denominator <= 16:
        return [field_by_field]
    denominators = _DENOMINATORS.get(denominator) or [_convert_to_ordinal(_format_cardinal(denominator))]
    if numerator == 1:
        return [*_join_product(["one", "a", "and a", ""], denominators), field_by_field]
    return [*(f"{_format_cardinal(numerator)} {name}s" for name in denominators), field_by_field]


def _verbalize_cardinal(number: int) -> list[str]:
    """Return the readings of `number`.

    They are with and without "and", with "a" or nothing for a leading "one", in hundreds ("fifteen hundred"), and with
    decimals ("one point five million").
    """
    readings = [_format_cardinal(number), _format_cardinal(number, "and ")]
    if 1000 < number < 10_000 and number // 100 % 10:
        hundreds, remainder = divmod(number, 100)
        endings = [_format_cardinal(remainder), f"and {_format_cardinal(remainder)}"] if remainder else [""]
        readings += _join_product([f"{_format_cardinal(hundreds)} hundred"], endings)
    after_one = [reading.removeprefix("one ") for reading in readings[:2] if reading.startswith("one ")]
    readings += _join_product(["a", ""], after_one)
    for scale, scale_word in _SCALES.items():
        if 10**6 <= scale <= number < 1000 * scale and number % scale and not number % (scale // 1000):
            decimals = f"{number % scale // (scale // 1000):03}".rstrip("0")
            readings += _join_product(_verbalize_decimal(number // scale, decimals), [scale_word])
    return list(dict.fromkeys(readings))


def _verbalize_digits(digits: str) -> list[str]:
    """Return the digit-by-digit readings of `digits`: with "zero" or "oh", and with "double" for a repeated digit."""
    reading = " ".join(_UNDER_TWENTY[int(digit)] for digit in digits if digit != "-")
    readings = [reading, reading.replace("zero", "oh")]
    readings += [_REPEATED_WORD.sub(r"double \1", reading) for reading in readings]
    return list(dict.fromkeys(readings))


def _format_cardinal(number: int, conjunction: str = "") -> str:
    """Return `number` in words, with `conjunction` between a scale word and a remainder below 100."""
    if number < 20:
        return _UNDER_TWENTY[number]
    scale = next((scale for scale in _SCALES if scale <= number), 10)
    count, remainder = divmod(number, scale)
    prefix = _TENS[count] if scale == 10 else f"{_format_cardinal(count, conjunction)} {_SCALES[scale]}"
    if not remainder:
        return prefix
    separator = f" {conjunction}" if scale > 10 and remainder < 100 else " "
    return prefix + separator + _format_cardinal(remainder, conjunction)


def _format_digit_pairs(first: str, second: str, zero_ending: str) -> str:
    """Read two digit groups as in a year or a time ("nineteen oh five"). A `second` of 00 is read as `zero_ending`."""
    if second == "00":
        return f"{_format_cardinal(int(first))} {zero_ending}"
    separator = " oh " if second[0] == "0" else " "
    return _format_cardinal(int(first)) + separator + _format_cardinal(int(second))


def _convert_to_ordinal(cardinal: str) -> str:
    *words, last_word = cardinal.split()
    ordinal = _ORDINALS.get(last_word) or re.sub("y$", "ie", last_word).replace("twelve", "twelf") + "th"
    return " ".join([*words, ordinal])


def _convert_to_plural(cardinal: str) -> str:
    return re.sub("y$", "ie", cardinal) + ("es" if cardinal.endswith("x") else "s")
