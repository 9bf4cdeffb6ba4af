"""Streaming recognition with endpointing, and the spotting of commands and keywords in streams and files."""
