"""The steps of `build_english.py`."""
