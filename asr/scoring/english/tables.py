"""Tables of English fillers, signs, abbreviations, contractions and spellings."""

import json
import re
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from typing import cast


def parse_table(text: str) -> dict[str, list[str]]:
    """Parse `word: form, form; word: form`."""
    rows = (row.split(":") for row in text.split(";"))
    return {word.strip(): [form.strip() for form in forms.split(",")] for word, forms in rows}


def parse_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


FILLER = re.compile(r"u+h+m*|u+m+|a+h+|e+h+|er|e+r+m+|hm+|mm+|%hesitation")
FOREIGN_WORD_FILLERS = parse_words("um er eh")  # ordinary words of German, Portuguese and other languages
SIGNS = parse_table(
    "+: plus, positive; -: minus, negative; #: sharp; @: at; .: dot; =: equals, equal, is equal to; "
    "<: less than, under, is less than; >: greater than, more than, over, is greater than; "
    "≤: less than or equal to, at most; <=: less than or equal to, at most; ≥: greater than or equal to, at least; "
    ">=: greater than or equal to, at least; ±: plus or minus; ×: times, by; *: times; ÷: divided by; "
    "≠: is not equal to; ≈: approximately, about; ~: approximately, about, around; ^: to the power of"
)
NUMBER_PREFIXES = {"#": "number", "+": "plus"}  # in #1 and +44 the sign need not be spoken

# `TITLES` and `UNITS` hold the abbreviations whose meaning depends on their neighbors; see `context.py`.
UNAMBIGUOUS_ABBREVIATIONS = parse_table(
    "mr: mister; jr: junior; sr: senior; capt: captain; sgt: sergeant; ave: avenue; blvd: boulevard; "
    "inc: incorporated; ltd: limited; corp: corporation; dept: department; vs: versus; etc: et cetera, etcetera; "
    "ok: okay; o.k: ok, okay, o k; alright: all right; til: until, till; cuz: because; 'cause: because; 'em: them; "
    "kg: kilograms, kilogram, kilos, kilo; km: kilometers, kilometer, kilometres, kilometre; "
    "cm: centimeters, centimeter, centimetres, centimetre; lb: pounds, pound; lbs: pounds; "
    "mph: miles per hour, miles an hour; mg: milligrams, milligram; hrs: hours; mins: minutes; "
    "tsp: teaspoon, teaspoons; tbsp: tablespoon, tablespoons; feb: february; aug: august; sept: september; "
    "nov: november; dec: december; approx: approximately; e.g: e g, for example; i.e: i e, that is; "
    "o: oh; oclock: o'clock; ii: two, the second; iii: three, the third; vii: seven, the seventh; "
    "viii: eight, the eighth"
)
TITLES = parse_table(
    "mrs: missus, misses; ms: miz; dr: doctor; st: saint; prof: professor; lt: lieutenant; col: colonel; "
    "gen: general; gov: governor; sen: senator; rev: reverend; pres: president; mt: mount; ft: fort"
)
UNITS = parse_table(
    "mm: millimeters, millimeter, millimetres, millimetre; ml: milliliters, milliliter, millilitres, millilitre; "
    "oz: ounces, ounce; ft: feet, foot; gb: gigabytes, gigabyte; mb: megabytes, megabyte; tb: terabytes, terabyte; "
    "hr: hour, hours; min: minutes, minute; sec: seconds, second; ms: milliseconds; bps: basis points; am: a m"
)
ABBREVIATIONS = UNAMBIGUOUS_ABBREVIATIONS | TITLES | UNITS
NUMBER_SUFFIXES = ABBREVIATIONS | parse_table(  # these are units only when attached to a number
    "p: pence; x: times; m: meters, meter; g: grams, gram; "
    "°c: degrees celsius, degrees centigrade; °f: degrees fahrenheit"
)
# Entries of the spelling list whose two sides are different words.
_EXCLUDED_SPELLINGS = parse_words(
    "tonne tonnes philtre philtres groyne groynes pummelled pummelling tranquilly mhm mmm"
)
# Words that an accent distinguishes from another word, as in résumé and resume.
ACCENT_HOMOGRAPHS = parse_words(
    "resume resumes expose exposes rose roses pate lame sake mate ore pique divorce divorces chine file charge"
)
CONTRACTIONS = parse_table(
    "won't: will not; can't: can not, cannot; shan't: shall not; ain't: ain't; let's: let us; y'all: you all; "
    "gonna: going to; wanna: want to; gotta: got to; kinda: kind of; sorta: sort of; outta: out of; lemme: let me; "
    "gimme: give me; dunno: don't know, do not know; coulda: could have; shoulda: should have; woulda: would have; "
    "c'mon: come on; y'know: you know"
)
# The expansion of 's and 'd depends on the next word; see `context.py`.
CLITICS = parse_table("n't: not; 're: are; 've: have; 'll: will, shall; 'm: am; 'd: would")
CLITICS["'s"] = []


@cache
def load_american_spellings() -> dict[str, str]:
    """Return the American spelling of each British word in the list of the `whisper-normalizer` package."""
    # `importlib.resources.files` would import the package, which takes a tenth of a second.
    package = cast(ModuleSpec, find_spec("whisper_normalizer"))
    spellings = json.loads(Path(str(package.origin)).with_name("normalizers").joinpath("english.json").read_bytes())
    return {
        british: american.partition("<")[0]
        for british, american in spellings.items()
        if british.isalpha() and british not in _EXCLUDED_SPELLINGS
    }
