"""Rewriting non-speech annotations, such as `(laughs)`, `xxx` and `<fr: parce que>`, as tags.

Parentheses can also enclose spoken words, so they are a tag only if they name a known event or one that recurs in the
corpus.
"""

import re
from collections import Counter
from collections.abc import Container, Iterable

from asr.text.tokenizer import normalize_word

_MAX_EVENT_WORDS = 4
_MIN_EVENT_TRANSCRIPTS = 3  # the number of distinct transcripts in which an unlisted event must occur

_EVENT_WORD = re.compile(
    r"""(?:laugh|cough|sigh|sniff|gasp|groan|grunt|yawn|whisper|beep|burp|sob|overlap|stutter)(?:s|[bp]?ing)?
    |(?:shout|scream|sing|cry|bark|crow|slam|knock|click|ring|cheer|mutter|swallow|spit|clap|hum)(?:s|[mpt]?ing)
    |(?:chuckl|giggl|sneez|breath|inhal|exhal|mumbl|whistl|paus|hesitat|gestur|rustl|smil)(?:e|es|ing)
    |laughter|applause|breaths?|cries|throat|noises?|music|silence|static|crosstalk|hesitation|interruption|lipsmack
    |inaudible|unintelligible|incomprehensible|indistinct|indiscernible|unclear|unintel|inaud|x{2,}
    |rires?|rit|toux|tousse|soupirs?|bruits?|musique|applaudissements|incompréhensible|hésitation
    |risas?|ríe|tos|tose|suspiros?|ru[ií]dos?|pausa|música|aplausos|ininteligible|risos?|tosse|inaudível|ride|risate?
    |lacht|lachen|gelächter|hustet|husten|seufzt|räuspern|geräusch|musik|unverständlich|unv|gelach|hoest
    |смех|сме[её]тся|смеются|кашель|кашляет|вздох|пауза|шум|музыка|аплодисменты|нрзб|неразборчиво
    |tertawa|ketawa|batuk|kicheko|ضحك|يضحك|笑[い声聲]?|咳嗽?|[掌][声聲]|拍手|音[乐樂楽]|웃음|기침""",
    re.VERBOSE,
)
# A parenthesis with one of these is a clause of the sentence, as in "(and the music)".
_PROSE_WORD = re.compile("an?|the|and|but|or|as|if|so|not?|of|to|for|with|is|was|were|had|said|i|we|you|my|his|her|it")
_LETTERS = re.compile(r"[^\W\d_]+")
_ENCLOSED = re.compile(
    r"""(?:[(（]([^()（）\n]+)[)）] | \{([^{}/\n]+)\} | (?<![\w*])\*([^\s*][^*\n]*s)\*(?![\w*]))  # (a), {a} or *laughs*
    (?![^\[\]\n]{0,200}\])                                       # unless it is inside a tag""",
    re.VERBOSE,
)
_TIMED_PAUSE = re.compile(r"\d?\.\d\d?")
_NOTATION = re.compile(
    r"""\[[^\[\]]+\]                                             # already a tag
    |\(\((?P<comment>[^()]*)\)\)                                 # conversation analysis: ((door opens))
    |(?<!<)<(?P<angle>[^\W\d_][^<>\n]{0,200})(?<!\s)>(?!>)       # <fr: parce que>
        (?!\s*\[[/<>=?!:*])                                      # but in CHAT, <these words> [/] are spoken
    |(?<!\S)&[=+](?P<event>[^\s.,;!?]+)                          # CHAT: &=laughs, and the fragment &+fr
    |(?<!\S)&-(?P<filler>\w+)                                    # CHAT: &-um
    |(?P<bullet>\x15\d+_\d+\x15)                                 # CHAT's media times
    |(?<![\w<({*+'’-])(?P<unintelligible>[xX]{3,}|yyy)(?![\w>'’-]|\.\w)""",
    re.VERBOSE,
)
_NOTATION_SYMBOL = re.compile(r"[(（{*<&\x15]")


def may_have_unintelligible_mark(text: str) -> bool:
    """Return whether `text` could contain `xxx` or `yyy`. This is quicker than a regular expression."""
    return "xx" in text or "XX" in text or "yyy" in text


def mark_annotations(text: str, corpus_events: Container[str] = (), lexicon: Container[str] = ()) -> str:
    """Return `text` with each annotation as one tag. `corpus_events` come from `find_corpus_events`.

    >>> mark_annotations("so (coughs) xxx <es: o sea> he (the elder) left")
    'so [coughs] [xxx] <es:_o_sea> he (the elder) left'
    """
    if not (_NOTATION_SYMBOL.search(text) or may_have_unintelligible_mark(text)):
        return text
    text = _NOTATION.sub(lambda match: _rewrite_notation(match, lexicon), text)
    return _ENCLOSED.sub(lambda match: _rewrite_enclosed(match, corpus_events), text)


def find_corpus_events(transcripts: Iterable[str], lexicon: Container[str] = ()) -> set[str]:
    """Return the short parentheses that recur in `transcripts`, with no word in `lexicon` or outside a parenthesis."""
    unique_transcripts = set(transcripts)
    counts = Counter(
        content
        for transcript in unique_transcripts
        for content in {_get_content(match) for match in _ENCLOSED.finditer(transcript)}
    )
    recurring = [content for content, count in counts.items() if count >= _MIN_EVENT_TRANSCRIPTS]
    if not recurring:
        return set()
    spoken_words = set(_LETTERS.findall(normalize_word(_ENCLOSED.sub(" ", "\n".join(unique_transcripts)))))
    events = set()
    for content in recurring:
        words = _LETTERS.findall(content)
        if 0 < len(words) <= _MAX_EVENT_WORDS and not any(word in spoken_words or word in lexicon for word in words):
            events.add(content)
    return events


def _rewrite_notation(match: re.Match[str], lexicon: Container[str]) -> str:
    match match.lastgroup:
        case "angle":
            return "<" + "_".join(match["angle"].split()) + ">"
        case "filler":
            return match["filler"]
        case "bullet":
            return " "
        case "comment" | "event":
            return _format_tag(match[match.lastgroup])
        case "unintelligible" if normalize_word(match[0]) not in lexicon:
            return _format_tag(match[0])
    return match[0]


def _rewrite_enclosed(match: re.Match[str], corpus_events: Container[str]) -> str:
    content = _get_content(match)
    is_braced_word = match[0].startswith("{") and " " not in content
    is_pause = match[0].startswith("(") and _TIMED_PAUSE.fullmatch(content)
    if is_braced_word or is_pause or content in corpus_events or _describes_event(content):
        return _format_tag(content)
    return match[0]


def _describes_event(content: str) -> bool:
    words = _LETTERS.findall(content)
    if len(words) > _MAX_EVENT_WORDS or any(map(_PROSE_WORD.fullmatch, words)):
        return False
    return any(map(_EVENT_WORD.fullmatch, words))


def _get_content(match: re.Match[str]) -> str:
    return " ".join(normalize_word(match[1] or match[2] or match[3]).split())


def _format_tag(content: str) -> str:
    return "[" + ("_".join(re.findall(r"[^\s\[\]]+", content)) or "xxx") + "]"
