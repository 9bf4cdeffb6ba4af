"""Sentence and clause boundary detection from punctuation. A token includes the white space that follows it."""

import re

_CLOSING = r"[\s\"'»›”’“)\]」』）]*$"
_SENTENCE_MARK = re.compile(rf"[.!?…。．！？؟۔।॥።፧။։។།]{_CLOSING}")
# Commas, colons and semicolons: Latin, Greek, Armenian, Arabic, Ethiopic, Burmese, Khmer, Mongolian and East Asian.
_CLAUSE_MARK = re.compile(rf"(?:[,;:\u037e\u0387·՝،؛፣፤፥፦၊៖᠂、，；：､—–―)\]）]|\s-|--|\.\.){_CLOSING}")
_CLAUSE_OPENING = re.compile(r"[(（¿¡—–―]|-\s")
_ABBREVIATION = re.compile(r"\W*(?:\w\.)*(\w{1,4})\.\s*")
_FIRST_LETTER = re.compile(r"\w")


def has_sentence_mark(token: str) -> bool:
    return _SENTENCE_MARK.search(token) is not None


def starts_lowercase(token: str) -> bool:
    letter = _FIRST_LETTER.search(token)
    return letter is not None and letter[0].islower()


def ends_sentence(token: str, next_token: str, *, has_pause: bool) -> bool:
    """Return whether a sentence ends between `token` and `next_token`. `has_pause` says that the speaker pauses there.

    Without a pause, a sentence mark does not count before a lowercase letter, or in what may be `Dr.`, `J.` or `U.S.`
    """
    if "\n" in token:
        return True
    if not has_sentence_mark(token):
        return False
    abbreviation = _ABBREVIATION.fullmatch(token)
    return has_pause or not (starts_lowercase(next_token) or (abbreviation and abbreviation[1].istitle()))


def ends_clause(token: str, next_token: str) -> bool:
    """Return whether a clause mark, or a sentence mark that is no abbreviation's, separates the two tokens."""
    is_sentence_end = has_sentence_mark(token) and not _ABBREVIATION.fullmatch(token)
    return is_sentence_end or bool(_CLAUSE_MARK.search(token) or _CLAUSE_OPENING.match(next_token))
