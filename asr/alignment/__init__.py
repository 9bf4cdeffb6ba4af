"""Forced alignment: word and phone times for a known transcript. Start at `aligner.py`."""
