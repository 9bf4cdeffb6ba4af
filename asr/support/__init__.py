"""Utilities that are independent of speech: files, caches, worker pools, progress, JIT compilation and SIMD."""
