"""English words whose meaning depends on their neighbors: `Dr.`, `St.`, `No.`, `sec`, `mm`, `ER`, `he's`."""

import re
from itertools import compress
from typing import NamedTuple

from asr.scoring.english.tables import FILLER, TITLES, UNITS, parse_table, parse_words
from asr.scoring.english.written_forms import expand_clitic
from asr.text.numbers import NUMBER_WORDS

_PUNCTUATION = "\"“”‘’'()[]{}.,;:!?…-–—"
_STREETS = parse_table("dr: drive; st: street; rd: road; ln: lane; ct: court; sq: square; hwy: highway")
_MONTHS = parse_table("jan: january; mar: march; apr: april; jun: june; jul: july; sep: september; oct: october")
_ROMAN_NUMERALS = parse_table("iv: four, the fourth; vi: six, the sixth; ix: nine, the ninth")
# Interjections that are written as two words, by their second word: (possible first words, forms of the second).
_INTERJECTIONS = {
    "hmm": (("mm", "mmm", "um"), ["mhm"]),
    "hm": (("mm", "mmm", "um"), ["mhm"]),
    "huh": (("uh",), ["uh-huh"]),
    "oh": (("uh",), ["oh", "uh-oh"]),
    "uh": (("uh",), ["", "uh-uh"]),
    "mm": (("mm",), ["", "mm-mm"]),
}
_ACRONYM_FILLERS = frozenset(["er", "erm", "eh", "ah", "hm", "mm", "um"])
_DETERMINERS = parse_words("a an the my your his her our their this that")
_FUNCTION_WORDS = _DETERMINERS | parse_words(
    "and or but so if as at by for from in into near of on to with is was are were has had will would "
    "i you he she it we they me him us them"
)
_QUANTIFIERS = NUMBER_WORDS | parse_words("a an half few several many per of")
_NUMBERED_NOUNS = parse_words("chapter part phase stage type class act book volume title section level grade")
_PRONOUNS = parse_words(
    "it he she that this there here what who where when why how one everyone everybody everything someone somebody "
    "something anyone anybody anything nobody nothing name mine"
)
_QUESTION_WORDS = parse_words("what who where when why how")
_SUBJECTS = parse_words("i you he she it we they that this there")
_ADVERBS = parse_words("not never ever already just also always still since now long all yet once")
_PREDICATE_STARTS = _ADVERBS | parse_words(
    "a an the my your his her our their in on at for about like up down out off over here there so too very gonna "
    "alive alone asleep available awake away back bad better big broken busy closed cold cool dead different difficult "
    "dirty done dry due early easy empty enough expensive fine free full fun funny good great happy hard high home hot "
    "hungry ill important late low more nice no now off ok okay old open over pretty quite ready right sad safe sick "
    "small sorry sure tired true warm well wet what where why with worse worth wrong because from to"
)
_AFTER_HAVE = parse_words("been got gotta gotten had")
_IRREGULAR_PARTICIPLES = parse_words(
    "become begun bought brought built caught come cost cut dealt done drawn drunk felt flown fought found gone grown "
    "heard held hit hurt kept known laid left let lost made meant met paid put quit read run said sat sent set shown "
    "shut slept sold spent stood stuck sung taught thought thrown told understood won worn"
)
_PARTICIPLE = re.compile(r"\w+(?:[^e]ed|greed|een|[kvtzsd]en|llen)")
_CLITIC = re.compile(r"(.+)'([sd])")
_CONTEXTUAL_WORDS = {
    *TITLES, *UNITS, *_STREETS, *_MONTHS, *_ROMAN_NUMERALS, *_INTERJECTIONS, *_ACRONYM_FILLERS,
    *("no", "us", "co"),
}  # fmt: skip


class Window(NamedTuple):
    """A token and its neighbors, not normalized. A missing neighbor is ""."""

    previous: str
    token: str
    following: str


def strip_token(token: str) -> str:
    """Return `token` in lower case, without the punctuation around it."""
    return token.replace("’", "'").strip(_PUNCTUATION).lower()


def needs_context(token: str) -> bool:
    """Return whether the forms of `token` depend on its neighbors."""
    word = strip_token(token)
    if word == "no":
        return "no." in token.lower()
    if word == "um":
        return "UM" in token
    return word in _CONTEXTUAL_WORDS or (word.endswith(("'s", "'d")) and word[0].isalpha() and word != "let's")


def find_forms(window: Window) -> tuple[str, list[str]]:
    """Return the category and the forms of `window.token`, most likely first, or no forms if the defaults apply."""
    previous, word, following = map(strip_token, window)
    if word in UNITS and (_is_number(previous) or previous in _QUANTIFIERS or previous == "o'clock"):
        return "abbreviations", [word, *UNITS[word]]
    if word in _INTERJECTIONS and window.previous.lower().lstrip(_PUNCTUATION) in _INTERJECTIONS[word][0]:
        return "fillers", _INTERJECTIONS[word][1]
    if word in _ACRONYM_FILLERS:
        is_acronym = window.token.isupper() and not (window.previous + window.following).isupper()
        is_ampere_hours = window.token.startswith("Ah") and window.previous.isdigit()
        return "fillers", [word] if is_acronym or is_ampere_hours else ["", word]
    if clitic := _CLITIC.fullmatch(word):
        auxiliaries = _find_auxiliaries(clitic[1], clitic[2], following if window.token[-1].isalpha() else "")
        return "contractions", expand_clitic(clitic[1], f"'{clitic[2]}", auxiliaries)
    expansions = _expand_abbreviation(window)
    return "abbreviations", [word, *expansions] if expansions else []


def _is_number(word: str) -> bool:
    return word[-1:].isdigit() or word[:1].isdigit() or word.rpartition("-")[2] in NUMBER_WORDS


def _expand_abbreviation(window: Window) -> list[str]:
    """Return the expansions of `window.token` that its neighbors allow."""
    previous, word, following = map(strip_token, window)
    follows_name = bool(previous) and previous not in _FUNCTION_WORDS and window.previous[-1].isalnum()
    if word == "no":
        return ["number"] if _is_number(following) else []
    if word == "us":
        is_country = window.token.isupper() or previous in ("", "the") or following.startswith("dollar")
        return ["u s"] if is_country else []
    if word == "co":
        return ["company"] if previous in ("&", "and") or "co." in window.token.lower() else []
    if word in _MONTHS:
        is_date = _is_number(previous) or _is_number(following) or previous in ("in", "since", "until", "of")
        return _MONTHS[word] if is_date else []
    if word in _ROMAN_NUMERALS:
        is_numeral = previous in _NUMBERED_NOUNS or (follows_name and window.previous.istitle())
        return _ROMAN_NUMERALS[word] if is_numeral else []
    precedes_name = len(following) > 1 and following not in _FUNCTION_WORDS and window.token[-1] not in ",;:!?"
    if not window.token.islower():  # capitals then show which neighbor is the name
        follows_name = (follows_name and not window.previous.islower()) or _is_number(previous)
        precedes_name = precedes_name and not window.following.islower()
    is_noun = previous in _DETERMINERS or (not follows_name and following in ("", "and"))
    is_title = precedes_name or (word in ("dr", "mrs", "prof") and is_noun)
    titles = TITLES.get(word, []) if is_title else []
    return titles + _STREETS.get(word, []) if follows_name else titles


def _find_auxiliaries(stem: str, clitic: str, following: str) -> list[str]:
    """Return the verbs that 's or 'd may stand for between `stem` and `following`. A possessive has none."""
    is_participle = following in _IRREGULAR_PARTICIPLES or _PARTICIPLE.fullmatch(following) is not None
    is_ambiguous = (
        following in _ADVERBS or following.endswith("ly") or not following or bool(FILLER.fullmatch(following))
    )
    is_question = stem in _QUESTION_WORDS and following in _SUBJECTS
    if following in _AFTER_HAVE:
        return ["has" if clitic == "s" else "had"]
    if clitic == "d":
        may_be_had = is_participle or is_ambiguous or is_question or following in ("better", "best")
        may_be_would = not (following == "better" or (is_participle and following.endswith("ed")))
        return list(compress(["would", "had", "did"], [may_be_would, may_be_had, stem in _QUESTION_WORDS]))
    is_predicate = is_participle or following in _PREDICATE_STARTS or following.endswith(("ing", "ly"))
    if stem not in _PRONOUNS and not is_predicate:
        return []
    may_be_has = is_participle or is_ambiguous or is_question
    return ["is", *compress(["has", "does"], [may_be_has, is_question])]
