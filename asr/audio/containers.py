"""Parsing of container headers without decoding: the boundaries of concatenated files, and signs of truncation."""

import math
import os
import re
import struct
from typing import BinaryIO, Literal, NamedTuple

TRUNCATION_TOLERANCE_SECONDS = 0.1  # many programs write a slightly wrong length, and no word is this short
_MIN_PLACEHOLDER_SIZE = 0x7FFF0000  # a program that writes to a pipe declares at least this size
_MAX_HEADER_CHUNK_BYTES = 1 << 24
_MAX_OGG_PAGE_BYTES = 1 << 16
_SCAN_BUFFER_BYTES = 1 << 18
_MIN_PART_BYTES = 256  # an Ogg file with several streams starts with one short page per stream
_MPEG_FORMAT_TAGS = 0x50, 0x55  # MP2 and MP3 in a WAV header

# Decoders stop at a second file's signature. MP3 and raw AAC are plain frame sequences and need no splitting.
_FILE_SIGNATURES = [
    re.compile(pattern, re.DOTALL)
    for pattern in (
        rb"OggS\0\x02\0{8}",
        rb"\x1a\x45\xdf\xa3.{1,8}\x42[\x82\x86]",  # WebM and Matroska
        rb"ftyp(?<=\0\0\0.ftyp)(?:M4|mp4|iso|3g|qt)",  # MP4, at offset 4
        rb"RIFF....WAVE",
        rb"FORM....AIF[FC]",
        rb"\.snd\0\0\0.{5}\0\0\0",  # AU
        rb"0&\xb2u\x8ef\xcf\x11\xa6\xd9\0\xaa\0b\xcel",  # WMA and WMV
        rb"fLaC[\0\x80]\0\0\x22",
    )
]
_SIZE_FIELD_PATTERNS: list[tuple[bytes, Literal["big", "little"]]] = [
    (rb"(?:FORM|RIFX|\.snd....)(....)", "big"),  # AIFF, big-endian WAV, AU
    (rb"caff.*?data(.{8})", "big"),
    (rb"(?:RF64.{16}|riff.{12})(.{8})", "little"),  # RF64 and Wave64
    (rb"RIFF(....)AVI ", "little"),
    (rb"0&\xb2u.*?\xa1\xdc\xab\x8c.{36}(.{8})", "little"),  # WMA and WMV
]


def find_concatenated_parts(file: BinaryIO) -> list[range]:
    """Return the byte ranges of the links of a chained Ogg file, or of the files that `cat` joined into `file`.

    Most files have one part.
    """
    header = file.read(24)
    file_size = file.seek(0, os.SEEK_END)
    starts = [0]
    for signature in _FILE_SIGNATURES:
        if first_match := signature.search(header):
            for offset in range(0, file_size, _SCAN_BUFFER_BYTES):
                file.seek(offset)
                for match in signature.finditer(file.read(_SCAN_BUFFER_BYTES + len(header))):
                    start = offset + match.start() - first_match.start()
                    if start >= starts[-1] + _MIN_PART_BYTES:
                        starts.append(start)
    return list(map(range, starts, [*starts[1:], file_size], strict=True))


class WavHeader(NamedTuple):
    raw_bytes: bytes  # everything that was read from the file
    frame_bytes: int = 0  # the block alignment; 0 if the file is not WAV
    data_bytes: int | None = None  # the size of the data chunk; None if the writer did not know it
    is_mpeg: bool = False


def read_wav_header(file: BinaryIO) -> WavHeader:
    """Read `file` up to its first sample. It does not seek, so `file` may be a pipe."""
    raw_bytes = file.read(12)
    is_wav = raw_bytes[:4] + raw_bytes[8:12] == b"RIFFWAVE"
    format_tag = frame_bytes = 0
    while is_wav:
        chunk_header = file.read(8)
        if len(chunk_header) < 8 or not any(chunk_header):
            break
        raw_bytes += chunk_header
        chunk_id, chunk_size = struct.unpack("<4sI", chunk_header)
        if chunk_id == b"data":
            data_bytes = chunk_size if 0 < chunk_size < _MIN_PLACEHOLDER_SIZE else None
            return WavHeader(raw_bytes, frame_bytes, data_bytes, format_tag in _MPEG_FORMAT_TAGS)
        chunk_body = file.read(min(chunk_size + chunk_size % 2, _MAX_HEADER_CHUNK_BYTES))
        raw_bytes += chunk_body
        if chunk_id == b"fmt " and len(chunk_body) >= 14:
            format_tag, frame_bytes = struct.unpack_from("<H10xH", chunk_body)
    return WavHeader(raw_bytes)


def estimate_missing_ratio(file: BinaryIO) -> float:
    """Return (declared size - actual size) / actual size for `file`, or 0 if its header declares no size."""
    file_size = file.seek(0, os.SEEK_END)
    file.seek(0)
    wav_header = read_wav_header(file)
    if wav_header.data_bytes:
        return wav_header.data_bytes / max(file_size - len(wav_header.raw_bytes), 1) - 1
    file.seek(0)
    header = file.read(8192)
    if header.startswith(b"NIST"):
        factors = re.findall(rb"(?:sample_count|channel_count|sample_n_bytes) -\w+ (\d+)", header[:1024])
        is_compressed = b"shorten" in header[:1024]
        return 0 if is_compressed else math.prod(map(int, factors)) / max(file_size - 1024, 1) - 1
    for pattern, byte_order in _SIZE_FIELD_PATTERNS:
        if match := re.match(pattern, header, re.DOTALL):
            declared_size = int.from_bytes(match[1], byte_order)
            if declared_size < _MIN_PLACEHOLDER_SIZE:
                return declared_size / file_size - 1
    return 0


def is_last_ogg_page_truncated(file: BinaryIO) -> bool:
    """Return whether `file` ends inside a page.

    That is the only sign of truncation: Ogg declares no length, and recorders often omit the end-of-stream flag.
    """
    file.seek(max(file.seek(0, os.SEEK_END) - _MAX_OGG_PAGE_BYTES, 0))
    page = file.read().rpartition(b"OggS\0")[2]
    # The remaining 22 header bytes end with the number of segments. A table of the segments' sizes follows.
    return len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]])
