"""Detection of structured file formats, whose markup must not be tokenized as words."""

import re

_SAMPLE_LENGTH = 10_000  # characters
_SIGNATURES = {
    "XML or HTML": r"<(?:\?xml|!doctype|!--)|<(?!s>)([a-z][\w:.-]*)(?:\s+[\w:.-]+=[\"']|>.*</\1>)",
    "JSON": r"(?:\[\s*)?\{\s*\"[^\"\n]*\"\s*:|\[\s*\"[^\"\n]*\"\s*[,\]]",
    "RTF": r"\{\\rtf",
    "PDF": r"%PDF-",
    "an ARPA language model": r"\\data\\",
    "Toolbox or LaTeX markup": r"\\(?:_sh|lx|ref|id) |\\documentclass",
    "a CHAT file": r"@(?:UTF8|Begin)\b",
    "a JSGF grammar": r"#JSGF",
    "a Praat file": r"(?:File type = )?\"ooTextFile",
    "a subtitle file": r"WEBVTT|\[Script Info\]|(?:\d+\s+)?\d+:[\d:.,]+\s*(?:-->|,\d+:\d\d:)|\{\d+\}\{\d+\}",
    "a CTM, STM or RTTM file": r"(?:;;[^\n]*\n)*(?:\S+[ \t]+){1,2}[\dAB][ \t]+(?:\S+[ \t]+)?\d+\.\d+[ \t]+\d+\.\d+\s",
}


def detect_markup(text: str) -> str | None:
    """Return the name of the format whose signature starts `text`, for an error message, or None for plain text."""
    sample = text[:_SAMPLE_LENGTH].lstrip()
    for name, signature in _SIGNATURES.items():
        if re.match(signature, sample, re.IGNORECASE | re.DOTALL):
            return name
    return None
