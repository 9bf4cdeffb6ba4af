"""Closed, open and hyphenated English compounds: `healthcare` equals `health care`, but `notable` is not `not able`."""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files

from asr.scoring.english.tables import parse_words
from asr.text.english import load_common_words

_MAX_PART_COUNT = 6  # the letters of the longest acronym

# These are not words by themselves, so a space after one is a missing hyphen.
_PREFIXES = parse_words(
    "anti bi bio co cyber de eco geo hyper inter intra macro micro mid mini multi neo neuro non pre pseudo re semi sub "
    "tele tri ultra un"
)
# Closed forms whose meaning differs from that of the hyphenated word.
_HYPHEN_HOMOGRAPHS = parse_words(
    "coop coops coax cop cops core coin coral decant defend delight deliver demean depress detail "
    "react reacted reacting really rebound recall recite reclaim recoil recollect recollected recollection "
    "recount recounted recover recovered recovering recovers recreation redress reform reformed "
    "reforming reforms refund refuse refused relay relayed release released releasing relieve remark remarked remember "
    "repair repaired repose repress repressed reprove research researched resent reserve reserved reside resign "
    "resigned resigning resigns resolve resolved resort resorted resorting restore restored restrain retire retired "
    "retreat retreated retreating return returned review unionized preposition pretext present "
    "preserve preserved multiply notable nowhere therapist together manslaughter inaction insignificant replace "
    "replaced remove removed represent represented report reported request require retail retain reverse reward "
    "repeal rebate rebut recess recur refine refrain regard rejoin remain remiss render repent resting retrench revise "
    "design defer define deduct defeat degree depart deserve despite detour export extension extract proverb insight "
    "prefer prefix prescribe presume pretend prevent submit subject subway interview interest interface until unless"
)
_ACRONYMS = parse_words("usa nasa nato espn ncaa nba fbi cia ceo dna hbo ibm ucla usb aol api atm suv ufo vip ios")


@cache
def load_compounds() -> dict[str, str]:
    """Return the first part of each closed compound in `compounds.txt`."""
    lines = files(__package__).joinpath("compounds.txt").read_text("utf-8").splitlines()
    entries = [entry for line in lines if not line.startswith("#") for entry in line.split()]
    return {entry.replace("-", ""): entry.partition("-")[0] for entry in entries}


def find_open_forms(word: str, words: Sequence[str]) -> Iterator[slice]:
    """Yield each slice of `words` that spells `word` as two or more separate words."""
    for start, first_part in enumerate(words):
        if word.startswith(first_part):
            ends = range(start + 2, min(start + _MAX_PART_COUNT, len(words)) + 1)
            yield from (slice(start, end) for end in ends if _is_open_form_of(word, words[start:end]))


def is_hyphenation_of(word: str, parts: Sequence[str]) -> bool:
    """Return whether `parts`, which were joined by hyphens, are a spelling of `word`."""
    if all(len(part) == 1 for part in parts):
        return _is_open_form_of(word, parts)
    return "".join(parts) == word and word.lower() not in _HYPHEN_HOMOGRAPHS


def _is_open_form_of(word: str, parts: Sequence[str]) -> bool:
    """Return whether the separate `parts` spell `word`, as a listed compound or as an acronym's letters."""
    if "".join(parts) != word:
        return False
    word = word.lower()
    if len(parts) == len(word):
        return not is_pronounceable_word(word)
    if len(parts) != 2:
        return False
    if parts[0].lower() in _PREFIXES and len(parts[1]) > 2:
        is_syllable = word in load_common_words() and parts[1].lower() not in load_common_words()  # as in `de cide`
        return word not in _HYPHEN_HOMOGRAPHS and not is_syllable
    compounds = load_compounds()
    return any(
        compounds.get(form) == parts[0].lower()
        for form in (word, word.removesuffix("s"), word.removesuffix("es"), word.removesuffix("'s"))
    )


def is_pronounceable_word(word: str) -> bool:
    """Return whether `word` is spoken as a word and not letter by letter, as `us` and `who` are."""
    if word in _ACRONYMS or set("aeiouy").isdisjoint(word):
        return False
    return word in ("am", "hi") or word in load_common_words()
