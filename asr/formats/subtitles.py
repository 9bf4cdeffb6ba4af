"""SubRip and WebVTT subtitles."""

import html
from collections.abc import Iterable, Iterator, Sequence

from asr.annotations import Segment
from asr.decoder.results import Result
from asr.formats.cues import build_cues, build_recording_cues, wrap_lines
from asr.formats.timeline import UtteranceResult
from asr.support.escaping import remove_control_characters

# SubRip has no escapes, so what a player would take for markup becomes a look-alike.
_SRT_MARKUP = str.maketrans("<>{}", "‹›｛｝")


def format_subtitles(results: Sequence[UtteranceResult], format_name: str) -> str:
    """Return the `srt` or `vtt` subtitles for the utterances of one recording, on the recording's clock."""
    return (srt if format_name == "srt" else format_vtt)(build_recording_cues(results))


def srt(source: Result | Iterable[Segment]) -> str:
    """Return SubRip subtitles for a result, or with one cue for each segment."""
    return "".join(
        f"{number}\n{times.replace('.', ',')}\n{text.translate(_SRT_MARKUP)}\n\n"
        for number, (times, text) in enumerate(_format_cues(source), 1)
    )


def format_vtt(source: Result | Iterable[Segment]) -> str:
    """Return WebVTT subtitles for a result, or with one cue for each segment."""
    cues = (f"{times}\n{html.escape(text, quote=False)}\n\n" for times, text in _format_cues(source))
    return "WEBVTT\n\n" + "".join(cues)


def _format_cues(source: Result | Iterable[Segment]) -> Iterator[tuple[str, str]]:
    """Yield the timing line and the wrapped text of each cue."""
    cues = build_cues(source) if isinstance(source, Result) else source
    for cue in sorted(cues, key=lambda cue: cue.start):  # two speakers' cues may overlap, as both formats allow
        lines = wrap_lines(remove_control_characters(cue.text))
        yield f"{_format_timestamp(cue.start)} --> {_format_timestamp(cue.end)}", "\n".join(lines)


def _format_timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
