"""Checksums of cache files, and eviction."""

import os

import pytest

from asr.support.cache import evict_oldest_files, read_with_checksum, write_with_checksum


def test_checksum_detects_any_truncation_or_bit_flip(tmp_path):
    path = tmp_path / "file"
    write_with_checksum(path, b"some bytes")
    assert read_with_checksum(path) == b"some bytes"
    assert read_with_checksum(tmp_path / "missing") is None
    intact = path.read_bytes()
    for index in range(len(intact)):
        for corrupt in intact[:index], intact[:index] + bytes([intact[index] ^ 1]) + intact[index + 1 :]:
            path.write_bytes(corrupt)
            assert read_with_checksum(path) is None


@pytest.mark.parametrize(("limit", "expected"), [({"max_files": 3}, "cde"), ({"max_bytes": 25}, "de"), ({}, "abcde")])
def test_oldest_files_are_evicted_first(tmp_path, limit, expected):
    for timestamp, name in enumerate("abcde"):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (timestamp, timestamp))
    evict_oldest_files(tmp_path.iterdir(), **limit)
    assert "".join(sorted(path.name for path in tmp_path.iterdir())) == expected
