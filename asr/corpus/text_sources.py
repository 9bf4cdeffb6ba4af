"""Text for language models: the sentences of a plain file, an annotation file, a dictionary or a manifest."""

from pathlib import Path

from asr.annotations import Format, Transcript
from asr.annotations.parsing import ReadOptions, TextFile
from asr.annotations.registry import detect_format, read_transcript
from asr.corpus.splits import select_rows_if_mixed
from asr.corpus.utterance import Utterance, build_utterances, remove_drafts
from asr.errors import InputError
from asr.support.files import StrPath, read_text
from asr.text.speaker_labels import split_speaker_labels

_TIER_FORMATS = {Format.ELAN, Format.TEXTGRID}
_ROW_FORMATS = {Format.JSON_LINES, Format.TABLE, Format.PLAIN_TABLE}
_FORMATS = {*_TIER_FORMATS, *_ROW_FORMATS, Format.AUDACITY, Format.LIFT, Format.SUBTITLES, Format.MARKUP}
_LABEL_BLOCK_LINES = 10_000  # a long text joins many documents, so speaker labels are detected for each block


def read_text_lines(path: StrPath, tier: str | None = None, split: str = "train") -> list[str]:
    """Return the sentences of `path`, one to an item, without markup, times or speaker labels.

    `tier` names the tier of an ELAN file or a TextGrid. `split` selects the rows of a manifest that has several splits.
    """
    file = TextFile(Path(path), read_text(path))
    file_format = detect_format(file, _FORMATS)
    if file_format is Format.TEXT:  # which may have millions of lines, so no segments are built
        return _remove_speaker_labels(file)
    transcript = read_transcript(file, file_format, ReadOptions(tier))
    if file_format in _ROW_FORMATS:
        return _select_texts(transcript, split, file.path)
    if file_format in _TIER_FORMATS:
        utterances = build_utterances(Utterance(file.path, file.path.stem), transcript)
        return [utterance.text or "" for utterance in remove_drafts(utterances, path, allow_empty=True)]
    return [segment.text for segment in transcript.segments]


def _remove_speaker_labels(file: TextFile) -> list[str]:
    lines = file.lines
    if ":" in file.text or "：" in file.text:
        for start in range(0, len(lines), _LABEL_BLOCK_LINES):
            block = slice(start, start + _LABEL_BLOCK_LINES)
            lines[block] = [text for _, text in split_speaker_labels(lines[block])]
    return lines


def _select_texts(transcript: Transcript, split: str, path: Path) -> list[str]:
    """Return the text column of the rows of `transcript`, or of those in `split` if they name several splits."""
    texts = _extract_column(transcript, "text")
    if texts and all(text is None for text in texts):
        raise InputError("has no text column; name the transcripts' column or key text", path)
    labels = _extract_column(transcript, "split")
    return [text or "" for text in select_rows_if_mixed(texts, labels, split, path)]


def _extract_column(transcript: Transcript, column: str) -> list[str | None]:
    """Return each row's cell in `column`, or None where it is missing or is not a string."""
    cells = ((segment.custom or {}).get(column) for segment in transcript.segments)
    return [cell if isinstance(cell, str) else None for cell in cells]
