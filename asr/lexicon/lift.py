"""LIFT, the XML format in which FieldWorks (FLEx) and WeSay export dictionaries."""

import re
from collections import Counter
from typing import NamedTuple

from asr.errors import InputError
from asr.support.files import StrPath

_ROOT_ELEMENT = re.compile(r"\s*(?:<\?.*?\?>\s*|<!--.*?-->\s*)*+<lift[\s/>]", re.DOTALL)
_NOT_ORTHOGRAPHY = re.compile("-fonipa|-x-audio", re.IGNORECASE)  # in a writing system's language tag
_AFFIX_TYPE = re.compile(r"fix\b")  # prefix, suffix, infix, circumfix and the like


class LiftDictionary(NamedTuple):
    headwords: list[str]
    examples: list[str]  # sentences in the headwords' writing system


def is_lift(text: str) -> bool:
    return _ROOT_ELEMENT.match(text) is not None


def parse_lift(text: str, path: StrPath) -> LiftDictionary:
    """Return the headwords and examples of the LIFT document `text`, in its main writing system.

    A headword is an entry's citation form, or else its lexeme form. Affixes and deleted entries are skipped.
    """
    from xml.etree.ElementTree import ParseError, fromstring  # imported here to keep start-up quick

    try:
        root = fromstring(text.lstrip())
    except ParseError as error:
        raise InputError("is not a complete LIFT file; export it again", path, error.position[0]) from None
    entries = [entry for entry in root.iterfind("entry") if not entry.get("dateDeleted")]
    language_counts = Counter(form.get("lang", "") for entry in entries for form in entry.iterfind("lexical-unit/form"))
    languages = sorted(language_counts, key=lambda tag: (bool(_NOT_ORTHOGRAPHY.search(tag)), -language_counts[tag]))

    dictionary = LiftDictionary([], [])
    for entry in entries:
        texts = {
            field: [
                " ".join("".join(element.itertext()).split())
                for form in entry.iterfind(f"{field}/form")
                if not languages or form.get("lang", "") == languages[0]
                for element in form.iterfind("text")
            ]
            for field in ("citation", "lexical-unit", ".//example")
        }
        headword = next(filter(None, texts["citation"] + texts["lexical-unit"]), "")
        morph_types = " ".join(trait.get("value", "") for trait in entry.iterfind("trait[@name='morph-type']"))
        if headword and headword == headword.strip("-") and not _AFFIX_TYPE.search(morph_types):
            dictionary.headwords.append(headword)
        dictionary.examples.extend(texts[".//example"])
    if not dictionary.headwords:
        raise InputError("has no headwords; export a dictionary whose entries have lexeme forms", path)
    return dictionary
