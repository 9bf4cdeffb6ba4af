"""One side of a comparison: the references, or the hypotheses of one system."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from asr.annotations import Segment
from asr.audio import Clip
from asr.support.files import StrPath

# "recording" is a file that holds one recording and does not name it. "id text" is plain lines that start with ids.
type SetKind = Literal["", "corpus", "ctm", "directory", "id text", "recording", "stm", "trn"]


@dataclass(frozen=True)
class TranscriptSet:
    """The utterances of a file or a directory or, if its format does not show whether it has ids, its lines."""

    path: StrPath
    segments: Sequence[Segment]
    lines: list[str] = field(default_factory=list)
    kind: SetKind = ""
    fallback_lines: list[str] = field(default_factory=list)  # of a trn file whose ids may be words in brackets
    has_ctm_files: bool = False  # whether it is a directory of CTM files only
    is_joined: bool = False  # whether plain lines became one segment, because a hypothesis is one recording
    audio: Sequence[Path | Clip] = ()  # of a corpus: one for each of `segments`
    # For each recording from an ELAN file: the clock offset of each linked media file, by its base name.
    media_offsets: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    # By segment id, in a directory: the file field of a CTM, whose recording is named after the transcript file.
    media_names: Mapping[str, str] = field(default_factory=dict)

    @property
    def texts(self) -> list[str]:
        """The text of each of `segments` or, if there are none, `lines`."""
        return [segment.text for segment in self.segments] or self.lines

    @property
    def has_notation(self) -> bool:
        """Whether the format defines sclite's `{ a / b }` and `(uh)`."""
        return self.kind in ("trn", "stm", "ctm") or self.has_ctm_files

    @property
    def has_word_times(self) -> bool:
        return self.kind == "ctm" or self.has_ctm_files
