"""What invalidates a cache entry, and what invalidates a compiled kernel."""

import pytest

from asr.support import cache, compiled
from asr.support.cache import compute_cache_key


def test_cache_key_depends_on_format_version_settings_and_contents():
    arguments = [
        (1, "a", [b"xy"]),
        (2, "a", [b"xy"]),
        (1, "b", [b"xy"]),
        (1, "a", [b"xz"]),
        (1, "a", [b"x", b"y"]),
        (1, "a", []),
    ]
    keys = [compute_cache_key(*values) for values in arguments]
    assert len(set(keys)) == len(arguments)
    assert compute_cache_key(*arguments[0]) == keys[0]


def test_cache_key_depends_on_the_release_version(monkeypatch):
    key = compute_cache_key(1, "a")
    monkeypatch.setattr(cache, "__version__", "999.0")
    assert compute_cache_key(1, "a") != key


def test_kernel_hash_follows_shared_sources_and_fails_if_one_is_missing(tmp_path, monkeypatch):
    compute_hash = compiled._compute_source_hash.__wrapped__  # bypasses the memoization
    source_path = tmp_path / "shared.py"
    monkeypatch.setattr(compiled, "_SHARED_SOURCE_PATHS", [source_path])
    with pytest.raises(FileNotFoundError, match=r"shared\.py"):
        compute_hash(__name__)
    source_path.write_text("WIDTH = 8")
    original_hash = compute_hash(__name__)
    source_path.write_text("WIDTH = 16")
    assert compute_hash(__name__) != original_hash
