"""A Sphinx database: etc/NAME.fileids lists the audio under wav/, and etc/NAME.transcription has its text."""

import re
from collections import defaultdict
from pathlib import Path

from asr.annotations.parsing import normalize_name, warn_skipped
from asr.corpus.line_files import read_content_lines
from asr.corpus.paths import AudioLocator, is_audio
from asr.corpus.utterance import Utterance
from asr.errors import InputError

_TRANSCRIPTION_LINE = re.compile(r"(.*)\(([^()]+)\)")
_MARKUP = re.compile(r"</?s>|(?<=\S)\(\d+\)", re.IGNORECASE)  # sentence boundaries, and variants as in AND(2)


def read_sphinx(path: Path, *, require_text: bool) -> list[Utterance]:
    """Return the utterances of the pair of files that includes `path`. A recording's directory is its speaker."""
    transcription_path = path.with_suffix(".transcription")
    names = [line.replace("\\", "/") for _, line in read_content_lines(path.with_suffix(".fileids"))]
    pending_texts = _read_transcription(transcription_path) if require_text or transcription_path.exists() else {}
    root = path.parent.parent if path.parent.name not in ("", "..") else path.parent / ".."
    locator = AudioLocator(root / "wav", path.parent / "wav", path.parent, root)
    utterances = []
    for name in names:
        texts = pending_texts.get(normalize_name(name)) or pending_texts.get(_get_utterance_id(name))
        text = texts.pop(0) if texts else None  # s1/01 and s2/01 share an id, and are paired in order
        utterances.append(Utterance(locator.find_audio(name), name, text, Path(name).parent.name or None))
    if not require_text:
        return utterances

    transcribed = [utterance for utterance in utterances if utterance.text is not None]
    untranscribed_names = [utterance.name for utterance in utterances if utterance.text is None]
    orphan_ids = [utterance_id for utterance_id, texts in pending_texts.items() if texts]
    paired_ids = {_get_utterance_id(utterance.name) for utterance in transcribed}
    if ambiguous_ids := paired_ids & {*map(_get_utterance_id, untranscribed_names), *orphan_ids}:
        problem = f"several recordings have the id {min(ambiguous_ids)}, and the .fileids file lists another number"
        raise InputError(f"{problem} of them; give both files the same lines", transcription_path)
    warn_skipped(untranscribed_names, "transcript", transcription_path)
    warn_skipped(orphan_ids, "line in the .fileids file", transcription_path)
    return transcribed


def _get_utterance_id(name: str) -> str:
    """Return `name` without its directories and its audio suffix."""
    path = Path(name)
    return normalize_name(path.stem if is_audio(path) else path.name)


def _read_transcription(path: Path) -> dict[str, list[str]]:
    """Return the texts of each utterance id, in file order."""
    texts = defaultdict(list)
    for line_number, line in read_content_lines(path):
        match = _TRANSCRIPTION_LINE.fullmatch(line)
        if not match:
            raise InputError("has no id; end the line with its recording's name in brackets: (name)", path, line_number)
        texts[normalize_name(match[2].strip())].append(" ".join(_MARKUP.sub(" ", match[1]).split()))
    return texts
