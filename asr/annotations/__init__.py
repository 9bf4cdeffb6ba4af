"""Transcript records and the readers of annotation files. `registry` detects a file's format and reads it."""

from asr.annotations.segment import Format, Phone, Segment, Transcript, Word

__all__ = ["Format", "Phone", "Segment", "Transcript", "Word"]
