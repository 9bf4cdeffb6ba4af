"""Speaker attribution: aligned tokens get the speakers that the labels in their transcript name."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from asr.alignment.aligned_text import AlignedText


def attach_speakers(aligned: AlignedText, text: str, line_speakers: Sequence[str | None]) -> AlignedText:
    """Set the speaker of each token of `aligned`. `line_speakers` has one for each line of `text`, or is empty."""
    if not line_speakers:
        return aligned
    line_ends = list(accumulate(len(line) + 1 for line in text.split("\n")))
    passages = tuple(
        tuple(token._replace(speaker=line_speakers[bisect_right(line_ends, token.offset)]) for token in passage)
        for passage in aligned.passages
    )
    return replace(aligned, passages=passages)
