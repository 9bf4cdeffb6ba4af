"""The exception for invalid user input."""

from os import PathLike

_MAX_LISTED_ITEMS = 8


class InputError(ValueError):
    """The user's input is invalid. The message is one line that gives the location, the problem and the remedy."""

    def __init__(self, problem: str, path: str | PathLike[str] | None = None, line: int | None = None) -> None:
        location = path if line is None else f"{path}, line {line}"
        super().__init__(problem if path is None else f"{location}: {problem}")


def format_truncated_list(items: list[str]) -> str:
    """Join the first few `items` with commas and count the rest, for use in a message."""
    omitted_count = len(items) - _MAX_LISTED_ITEMS
    return ", ".join(items[:_MAX_LISTED_ITEMS]) + (f" and {omitted_count:,} more" if omitted_count > 0 else "")
