"""Word and error totals."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ErrorCounts:
    words: int  # in the references
    errors: int
    utterances: int

    @property
    def rate(self) -> float:
        """The WER, which can exceed 1. With no reference words, it is the number of errors."""
        return self.errors / max(self.words, 1)


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
