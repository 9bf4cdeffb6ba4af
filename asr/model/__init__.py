"""A complete model: its record in memory, its directory on disk, validation, and caches of its compiled parts."""
