"""Decoding of audio files and of clips from them. The decoder is chosen by a file's content, never by its name."""

import io
import logging
import math
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import soundfile

from asr.audio.containers import TRUNCATION_TOLERANCE_SECONDS, find_concatenated_parts
from asr.audio.formats import describe_read_failure, format_ffmpeg_command
from asr.audio.pcm import PcmDecoder
from asr.audio.samples import NO_SAMPLES_MESSAGE, AudioBlock, validate_sample_rate
from asr.errors import InputError
from asr.support.files import StrPath

if TYPE_CHECKING:
    from asr.audio.media import MediaDecoder

log = logging.getLogger(__name__)

_MAX_CLIP_OVERRUN_SECONDS = 0.5  # rounding often puts a clip's end slightly after the end of its file
_MAX_CACHED_FILES = 16_384  # a file is probed once, instead of once per clip or per training stage


@dataclass(frozen=True)
class Clip:
    """The interval of an audio file from `start` to `end`, in seconds. If `end` is None, it is the end of the file."""

    path: StrPath
    start: float = 0.0
    end: float | None = None
    channel: int | None = None  # counted from 1; None selects all channels

    def __post_init__(self) -> None:
        if not 0 <= self.start < math.inf or not (self.end is None or self.start < self.end < math.inf):
            raise InputError("is not a span of time; it must start at 0 or later, and end after that", str(self))
        if self.channel is not None and self.channel < 1:
            raise InputError("is not a channel; they are counted from 1", str(self))

    def __str__(self) -> str:
        """Format the clip as `PATH@START-END#CHANNEL`. The times are omitted for a whole channel."""
        times = (f"{time:.3f}".rstrip("0").rstrip(".") if time is not None else "" for time in (self.start, self.end))
        interval = f"@{'-'.join(times)}" if self.start or self.end is not None or self.channel is None else ""
        return os.fspath(self.path) + interval + ("" if self.channel is None else f"#{self.channel}")


@dataclass(frozen=True)
class AudioInfo:
    sample_rate: int
    duration: float  # seconds


class _FilePart(NamedTuple):
    """A whole file, or one of the files that were concatenated to make it."""

    path: str
    stat_key: tuple[int, ...]  # inode, size and modification time, which invalidate the caches when the file changes
    byte_range: range | None = None  # None for a whole file


class _PartInfo(NamedTuple):
    sample_rate: int
    channel_count: int
    duration: float  # seconds


def has_audio_track(path: StrPath) -> bool:
    """Return whether `path` is a file whose start decodes as audio, whatever its suffix."""
    with suppress(InputError, OSError):
        if Path(path).is_file():
            with _open_decoder(_FilePart(os.fspath(path), ())) as decoder:
                return any(decoder.read_blocks(0, 0.1))
    return False


def probe_audio(source: StrPath | Clip) -> AudioInfo:
    """Return the sample rate and duration of a file or a clip, with little or no decoding."""
    clip = source if isinstance(source, Clip) else Clip(source)
    part_infos = list(map(_probe_part, _get_parts(clip.path)))
    _check_channel(clip, part_infos[0].channel_count)
    sample_rate = part_infos[0].sample_rate
    end = min(sum(info.duration for info in part_infos), clip.end or math.inf)
    frame_count = round(end * sample_rate) - round(clip.start * sample_rate)
    if frame_count <= 0:
        raise InputError(_describe_empty_clip(clip), str(source))
    return AudioInfo(sample_rate, frame_count / sample_rate)


def read_file_blocks(source: StrPath | Clip, name: str, *, quiet: bool = False) -> Iterator[AudioBlock]:
    """Decode a file or a clip at its native sample rate. `name` identifies it in messages.

    A truncated file is read as far as possible, with a warning unless `quiet` is true.
    """
    clip = source if isinstance(source, Clip) else Clip(source)
    start, end = clip.start, clip.end or math.inf  # relative to the current part
    remaining_seconds = end - start
    is_empty = True
    is_truncated = False
    for part in _get_parts(clip.path):
        duration = math.inf if part.byte_range is None else _probe_part(part).duration
        is_truncated |= not duration and start <= 0 < end  # an unreadable part lies inside the clip
        if max(start, 0) < duration and end > 0:
            with _open_decoder(part) as decoder:
                for samples, sample_rate in decoder.read_blocks(max(start, 0), end):
                    _check_channel(clip, samples.shape[1])
                    yield AudioBlock(samples if clip.channel is None else samples[:, [clip.channel - 1]], sample_rate)
                    remaining_seconds -= len(samples) / sample_rate
                    is_empty = False
                is_truncated |= remaining_seconds > TRUNCATION_TOLERANCE_SECONDS and decoder.is_truncated()
                if not quiet and not clip.start:  # once per recording instead of once per segment
                    _log_decoder_choices(decoder, name)
        start, end = start - duration, end - duration
    if is_empty and is_truncated:
        raise InputError("is cut short before its first sample; copy it again", name)
    if is_empty:
        raise InputError(_describe_empty_clip(clip), name)
    if is_truncated and not quiet:
        log.warning("%s: is cut short, so its last words may be missing; copy it again", name)
    elif _MAX_CLIP_OVERRUN_SECONDS < remaining_seconds < math.inf and not quiet:
        log.warning("%s: ends after the recording does; check that its times are in seconds", name)


def _describe_empty_clip(clip: Clip) -> str:
    if clip.start:
        return "starts after the end of the recording; give times in seconds from the start of this file"
    return NO_SAMPLES_MESSAGE


def _log_decoder_choices(decoder: PcmDecoder | MediaDecoder, name: str) -> None:
    """Report the audio tracks and the timestamp jump that `decoder` ignored."""
    if decoder.track_count > 1:
        message = "%s: using audio track %d of %d; to use another, extract it with ffmpeg -map 0:a:N (N counts from 0)"
        log.info(message, name, decoder.track_number, decoder.track_count)
    if decoder.ignored_jump_time is not None:
        message = "%s: ignored an implausible timestamp jump at %.1f s, so later times may differ from a player's"
        log.warning(message, name, decoder.ignored_jump_time)


def _check_channel(clip: Clip, channel_count: int) -> None:
    if clip.channel is not None and clip.channel > channel_count:
        raise InputError(f"has no channel {clip.channel}, as it has only {channel_count}; count them from 1", clip.path)


def _get_parts(path: StrPath) -> list[_FilePart]:
    try:
        stat = Path(path).stat()
        return _split_into_parts(_FilePart(os.fspath(path), (stat.st_ino, stat.st_size, stat.st_mtime_ns)))
    except OSError, ValueError:
        raise InputError(describe_read_failure(Path(path)), path) from None


@lru_cache(_MAX_CACHED_FILES)
def _split_into_parts(whole_file: _FilePart) -> list[_FilePart]:
    with Path(whole_file.path).open("rb") as file:
        byte_ranges = find_concatenated_parts(file)
    if len(byte_ranges) == 1:
        return [whole_file]
    return [whole_file._replace(byte_range=byte_range) for byte_range in byte_ranges]


@lru_cache(_MAX_CACHED_FILES)
def _probe_part(part: _FilePart) -> _PartInfo:
    try:
        with _open_decoder(part) as decoder:
            return _PartInfo(decoder.sample_rate, decoder.channel_count, decoder.measure_duration())
    except InputError:
        if part.byte_range and part.byte_range.start:  # a corrupt later part counts as empty, so the others are read
            return _PartInfo(0, 0, 0.0)
        raise


@contextmanager
def _open_decoder(part: _FilePart) -> Iterator[PcmDecoder | MediaDecoder]:
    """Yield a decoder for `part`. A failure to open or read it raises `InputError`."""
    path = Path(part.path)
    try:
        # Reopening by descriptor hides the file name, which a library might interpret as a format or a URL.
        with path.open("rb") as named_file, open(named_file.fileno(), "rb", buffering=0, closefd=False) as raw_file:
            file: BinaryIO = raw_file
            if part.byte_range is not None:
                raw_file.seek(part.byte_range.start)
                file = io.BytesIO(raw_file.read(len(part.byte_range)))
            with closing(PcmDecoder.try_open(file) or _open_media_decoder(file, part.path)) as decoder:
                validate_sample_rate(decoder.sample_rate, part.path)
                yield decoder
    except soundfile.SoundFileError:
        problem = f"is damaged or cut short; to save what is left, run: {format_ffmpeg_command(path)}"
        raise InputError(problem, part.path) from None
    except OSError:
        raise InputError(describe_read_failure(path), part.path) from None


def _open_media_decoder(file: BinaryIO, path: str) -> MediaDecoder:
    from av import FFmpegError  # imported here so that reading WAV does not load FFmpeg

    from asr.audio.media import MediaDecoder

    try:
        return MediaDecoder(file)
    except FFmpegError:
        raise InputError(describe_read_failure(Path(path)), path) from None
    except LookupError:
        raise InputError("has no sound track that can be read; check that it was recorded with sound", path) from None
