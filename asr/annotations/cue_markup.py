"""The markup inside a subtitle cue, parsed by the cue text rules of the WebVTT specification."""

import html
import re

_WEBVTT_ELEMENTS = ("b", "c", "i", "lang", "ruby", "u", "v")
# WebVTT reserves "<", so every tag is markup. Other formats do not, and there `<unk>` is part of the transcript.
_WEBVTT_TAG = re.compile(r"<([^\s<>][^<>]*)>")
_KNOWN_TAG = re.compile(
    r"<(/?(?:[bciuv]|br|em|font|lang|rt|ruby|span|strong)(?:[\s./][^<>]*)?|[\d:.]+)>", re.IGNORECASE
)
_TAG_PARTS = re.compile(r"(/?)([^\s./]*)\S*(.*)", re.DOTALL)  # end-tag slash, name, classes, annotation
_STYLE_OVERRIDE = re.compile(r"\{\\[^{}]*\}")  # SubStation Alpha's, as in {\an8}


def parse_cue_text(payload: str, *, is_webvtt: bool) -> tuple[list[str], set[str]]:
    """Return the non-empty lines of `payload` without markup or ruby annotations, and the names of its voices."""
    pieces = (_WEBVTT_TAG if is_webvtt else _KNOWN_TAG).split(_STYLE_OVERRIDE.sub("", payload))
    texts = [pieces[0]]
    voices = set()
    open_elements: list[str] = []
    for tag, text in zip(pieces[1::2], pieces[2::2], strict=True):
        slash, name, annotation = _TAG_PARTS.findall(tag)[0]
        name = name.lower()
        _update_open_elements(open_elements, name, is_end_tag=bool(slash))
        if name == "v" and annotation.strip():
            voices.add(" ".join(html.unescape(annotation).split()))
        if name == "br":
            texts.append("\n")
        if "rt" not in open_elements:
            texts.append(text)
    lines = "".join(map(html.unescape, texts)).split("\n")
    return [" ".join(line.split()) for line in lines if line.strip()], voices


def _update_open_elements(open_elements: list[str], name: str, *, is_end_tag: bool) -> None:
    """Apply one tag to the stack `open_elements`. A tag that does not fit the innermost element is ignored."""
    innermost = open_elements[-1] if open_elements else None
    if not is_end_tag:
        if name in _WEBVTT_ELEMENTS or (name, innermost) == ("rt", "ruby"):
            open_elements.append(name)
    elif name == innermost:
        open_elements.pop()
    elif (name, innermost) == ("ruby", "rt"):
        del open_elements[-2:]
