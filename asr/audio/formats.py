"""The suffixes of audio and video files, and the error messages for a file that cannot be decoded."""

import shlex
from pathlib import Path

from asr.audio.samples import NO_SAMPLES_MESSAGE
from asr.support.files import FILE_NOT_FOUND_MESSAGE

RAW_SUFFIXES = frozenset({".raw", ".pcm", ".sln"})
HEADERLESS_SUFFIXES = RAW_SUFFIXES | {".ul", ".ulaw", ".al", ".alaw"}
_AUDIO_EXTENSIONS = (
    "wav wave bwf rf64 w64 flac sph nist aif aiff aifc au snd caf voc gsm mp3 mp2 mpga mpa m4a m4b m4r aac adts "
    "ogg oga opus spx weba mka wma amr awb 3ga ac3 eac3 dts ape wv tta shn mpc ra dss qcp"
)
_VIDEO_EXTENSIONS = "mp4 m4v mov qt 3gp 3gpp 3g2 mkv webm avi wmv asf flv f4v ogv mpg mpeg vob mts m2ts mxf rm"
VIDEO_SUFFIXES = frozenset(f".{name}" for name in _VIDEO_EXTENSIONS.split())
# Headerless files are included, so that they get an error message instead of being skipped.
AUDIO_SUFFIXES = frozenset(f".{name}" for name in _AUDIO_EXTENSIONS.split()) | VIDEO_SUFFIXES | HEADERLESS_SUFFIXES


def describe_read_failure(path: Path) -> str:
    """Return the probable reason that `path` could not be decoded, with a remedy."""
    try:
        if path.is_dir():
            return "is a directory; name an audio file"
        with path.open("rb") as file:
            header = file.read(1024)
    except FileNotFoundError, ValueError:
        return FILE_NOT_FOUND_MESSAGE
    except OSError as error:
        return f"cannot be read ({error.strerror})"
    if not header:
        return f"is empty, so it {NO_SAMPLES_MESSAGE}"
    if path.suffix.lower() in HEADERLESS_SUFFIXES:
        command = f"sox -t raw -r 16000 -e signed -b 16 -c 1 {_format_conversion_paths(path)}"
        alternative = "recognize it with --rate, or " if path.suffix.lower() in RAW_SUFFIXES else ""
        return f"has no header; {alternative}with its true rate and encoding, run: {command}"
    if header[4:8] == b"ftyp":
        return "is damaged or cut short, and MP4 cannot be read without the index at its end; copy it again"
    command = format_ffmpeg_command(path)
    return f"is not audio, or is damaged or in an unknown format; if it plays elsewhere, run: {command}"


def format_ffmpeg_command(path: Path) -> str:
    """Return a shell command that converts `path` to WAV."""
    return f"ffmpeg -i {_format_conversion_paths(path)}"


def _format_conversion_paths(path: Path) -> str:
    """Return `path` and the path of its WAV conversion, quoted for a shell."""
    output_path = path.with_suffix(".converted.wav" if path.suffix.lower() == ".wav" else ".wav")
    return shlex.join([str(path), str(output_path)])
