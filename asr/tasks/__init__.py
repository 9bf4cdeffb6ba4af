"""The library calls behind the commands `align`, `evaluate`, `adapt`, `select` and `info`."""
