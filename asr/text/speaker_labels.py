"""Speaker labels such as `Tess Arden:` at the start of transcript lines and subtitle cues.

One line cannot show whether `Mira:` is a label or speech, so the decision is made for the whole document.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from asr.text.tokenizer import UNSPACED_SCRIPT

_MAX_NAME_WORDS = 5
_MAX_UNSPACED_NAME_LENGTH = 10  # characters
_MIN_FREE_FORM_FRACTION = 0.9  # a lowercase prefix is a label only if this fraction of the lines have a prefix

_PREFIX = re.compile(
    r"""\s*(?:[\[(]?\d+:\d\d[\d:.,]*[\])]?\s+)?          # a timestamp
    (?:(?P<chevrons>>>+)\s*|[-–—]\s*)?\*{0,2}            # a caption's speaker change; CHAT's or Markdown's asterisks
    (?:[\[【](?P<bracketed>[^\[\]【】:]{1,60})[\]】]|(?P<name>\w[^:：()\[\]（*!?;"“”«»。，、！？]{0,60}))
    (?:[(\[（][^()\[\]（）]{1,40}[)\]）]\s*)?               # an affiliation, a stage direction or a timestamp
    \*{0,2}(?P<colon>[:：])(?:\*\*)?""",
    re.VERBOSE,
)
_GENERIC_SPEAKER = re.compile(r"(?:speaker|spk)[ _-]?(?:\d+|[a-z])|interviewe[er]|narrator|moderator", re.IGNORECASE)
_COLON_AFTER_WORD = re.compile(r"(?<!\d)[:：](?!/)|[:：](?!\S)")
_NAME_PARTICLES = frozenset(
    "al and bin binti da das de del della den der di do dos du el la le of ten ter van von y".split()  # noqa: SIM905
)
# Spoken words that introduce a sentence, and that a capital or a script without case makes look like a name.
_SPOKEN_INTRODUCTION = re.compile(
    r"""(?:note|nb|ps|warning|caution|attention|important|remember|reminder|notice|tip|hint|example|update|summary
        |conclusion|result|problem|solution|reason|fact|error|subject|title|topic|date|time|ingredients|translation
        |first|second|third|next|then|now|finally|again|also|look|listen|yes|no|okay|ok|well|so|and|but|one|two|three
        |step|chapter|part|section|lesson|rule|number|item|figure|table|option|day|act|scene|exercise
        |achtung|hinweis|beispiel|remarque|exemple|nota|ejemplo|atención|внимание|примечание|например
        |注意|例如|比如|ملاحظة)(?:\ (?:[\d.]+|[ivx]+|[a-z]|one|two|three|four|five|six|seven|eight|nine|ten))?
    |(?:.*\ )?(?:said|says?|asked|asks|replied|answered|wrote|writes|thought|note|is|are|was|this|कहा|말했다)
    |dear\ .+|.+(?:[说說]|[说說问問答]道)|[他她我][问問]|.*言った|و?(?:قال|قالت|يقول)(?:\ .+)?""",
    re.VERBOSE | re.IGNORECASE,
)


class _PrefixKind(Enum):
    EXPLICIT = auto()  # never speech: `SPEAKER_00:`, `[Anna]:`, `>> Anna:`, `GUARD:` before a capitalized sentence
    NAME = auto()  # capitalized words, or a few words in a script without case
    FREE_FORM = auto()  # any other few words, as in the display name `tess's phone:`


class _Prefix(NamedTuple):
    label: str
    text: str  # the rest of the line
    kind: _PrefixKind


def split_speaker_labels(lines: Sequence[str]) -> list[tuple[str | None, str]]:
    """Return (label, text) for each of one document's `lines`, or (None, line) where a line starts with no label.

    >>> split_speaker_labels(["Ines: Ready?", "Paul Roy: Yes, at 10:30.", "She said: go."])
    [('Ines', 'Ready?'), ('Paul Roy', 'Yes, at 10:30.'), (None, 'She said: go.')]
    >>> split_speaker_labels(["The door opened.", "Silence: nobody was there."])
    [(None, 'The door opened.'), (None, 'Silence: nobody was there.')]
    """
    prefixes = [_parse_prefix(line) if ":" in line or "：" in line else None for line in lines]
    label_kinds = _select_label_kinds(lines, prefixes) if any(prefixes) else set()
    return [
        (prefix.label, prefix.text) if prefix and prefix.kind in label_kinds else (None, line)
        for line, prefix in zip(lines, prefixes, strict=True)
    ]


def _select_label_kinds(lines: Sequence[str], prefixes: Sequence[_Prefix | None]) -> set[_PrefixKind]:
    """Return the kinds of `prefixes` that are labels in `lines`. A more ambiguous kind must occur on more lines."""
    line_prefixes = [prefix for line, prefix in zip(lines, prefixes, strict=True) if line.strip()]
    label_counts = Counter(prefix.label for prefix in line_prefixes if prefix)
    if label_counts.total() >= max(_MIN_FREE_FORM_FRACTION * len(line_prefixes), 2 * len(label_counts) - 1, 2):
        return set(_PrefixKind)

    names = [prefix.label if prefix and prefix.kind != _PrefixKind.FREE_FORM else None for prefix in line_prefixes]
    name_counts = Counter(filter(None, names))
    has_majority = name_counts.total() >= 2 and 2 * name_counts.total() > len(names)
    # Where only changes of speaker are labelled, labels still account for most colons. In prose they do not.
    colon_count = sum(len(_COLON_AFTER_WORD.findall(line)) for line in lines)
    has_turns = len(name_counts) >= 2 and (names[0] is not None or name_counts.total() > len(name_counts))
    if has_majority or (has_turns and 2 * name_counts.total() > colon_count):
        return {_PrefixKind.EXPLICIT, _PrefixKind.NAME}
    return {_PrefixKind.EXPLICIT}


def _parse_prefix(line: str) -> _Prefix | None:
    """Split `line` at its first colon, if what precedes that could name a speaker."""
    if not (match := _PREFIX.match(line)):
        return None
    label = " ".join((match["bracketed"] or match["name"]).split())
    text = line[match.end() :]
    if _GENERIC_SPEAKER.fullmatch(label):
        return _Prefix(label, text.strip(), _PrefixKind.EXPLICIT)
    if match["colon"] == ":" and (text[:1].islower() or text[:1].isdigit() or text[:1] in ("/", ":")):
        return None  # a length mark, a clock time or a URL
    if not _has_name_length(label) or not any(map(str.isalpha, label)):
        return None
    is_name = _is_capitalized(label)
    if match["bracketed"] or (match["chevrons"] and is_name):
        return _Prefix(label, text.strip(), _PrefixKind.EXPLICIT)
    if _SPOKEN_INTRODUCTION.fullmatch(label):
        return None
    if label.isupper() and len(label) > 1 and not text.isupper() and not text.lstrip()[:1].islower():
        return _Prefix(label, text.strip(), _PrefixKind.EXPLICIT)
    return _Prefix(label, text.strip(), _PrefixKind.NAME if is_name else _PrefixKind.FREE_FORM)


def _has_name_length(label: str) -> bool:
    letter_count = sum(unicodedata.category(letter) == "Lo" for letter in UNSPACED_SCRIPT.findall(label))
    return len(label.split()) <= _MAX_NAME_WORDS and letter_count <= _MAX_UNSPACED_NAME_LENGTH


def _is_capitalized(label: str) -> bool:
    """Return whether no word of `label` is all lowercase, except for particles such as `van`."""
    words = label.split()
    # Georgian letters are lowercase in Unicode, but have no title case.
    lowercase_words = {word for word in words if word.islower() and word != word.title()}
    return lowercase_words <= _NAME_PARTICLES and words[-1] not in lowercase_words
