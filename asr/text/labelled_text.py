"""A plain transcript whose lines may start with speaker labels."""

from itertools import accumulate

from asr.text.speaker_labels import split_speaker_labels


def remove_speaker_labels(text: str) -> tuple[str, tuple[str | None, ...]]:
    """Return `text` without its labels, and the speaker of each line. With no labels, that tuple is empty.

    A label applies to every line until the next label.
    """
    labels, lines = zip(*split_speaker_labels(text.split("\n")), strict=True)
    if not any(labels):
        return text, ()
    return "\n".join(lines), tuple(accumulate(labels, lambda previous, label: label or previous))
