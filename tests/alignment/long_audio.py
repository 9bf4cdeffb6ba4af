"""Long recordings for tests, concatenated from the sample corpus."""

from itertools import pairwise

import numpy as np
import soundfile
from conftest import read_sample_rows

from asr.annotations import Segment
from asr.audio import read_audio

RATE = 16_000
UNSPOKEN_SENTENCE = "Whales sing under the frozen ocean while sailors count every passing ship."
TALK_UTTERANCE_COUNT = 36  # a minute and a half


def write_long_recording(path, utterance_count=None):
    """Write the first `utterance_count` training utterances to `path`. Return it, and each one's text and times."""
    rows = read_sample_rows()[:utterance_count]
    parts = [read_audio(audio, RATE) for audio, _, _ in rows]
    soundfile.write(path, np.concatenate(parts), RATE)
    intervals = pairwise(np.cumsum([0, *map(len, parts)]) / RATE)
    return path, [Segment(text, *interval) for interval, (_, _, text) in zip(intervals, rows, strict=True)]


def format_sentences(references):
    return [f"{reference.text.capitalize()}." for reference in references]


def get_reference_text(references, clip):
    """Return the text of the `references` that overlap `clip` by more than 0.35 s."""
    return " ".join(
        reference.text
        for reference in references
        if min(reference.end, clip.end) - max(reference.start, clip.start) > 0.35
    )
