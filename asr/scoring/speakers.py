"""Word and error counts per segment, for utterances that join the segments of several speakers."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, pairwise

from asr.annotations import Segment, Word
from asr.scoring.edit_distance import compute_edits, map_positions
from asr.scoring.normalizer import Normalizer

type SegmentCounts = tuple[str | None, int, int]  # the speaker, the word count and the error count


def encode_segments(normalizer: Normalizer, utterances: Sequence[Sequence[Segment]]) -> list[list[str]]:
    """Return the shortest reading of each segment of each of `utterances`."""
    texts = [segment.text for segments in utterances for segment in segments]
    encoded = iter(normalizer.encode_shortest_readings(texts))
    return [list(islice(encoded, len(segments))) for segments in utterances]


def count_by_reference_segment(
    normalizer: Normalizer, utterances: Sequence[Sequence[Segment]], references: list[str], hypotheses: list[str]
) -> Iterator[SegmentCounts]:
    """Attribute the errors between the encoded `references` and `hypotheses` to the segments of `utterances`."""
    encoded = encode_segments(normalizer, utterances)
    for segments, segment_codes, reference, hypothesis in zip(utterances, encoded, references, hypotheses, strict=True):
        starts = _find_segment_starts(segment_codes, reference)
        # An insertion belongs to the segment of the word before it.
        positions = [max(i - (operation == "insert"), 0) for operation, i, _ in compute_edits(reference, hypothesis)]
        error_counts = _count_positions(starts, positions)
        for index, segment in enumerate(segments):
            yield segment.speaker, len(segment_codes[index]), error_counts[index]


def count_by_hypothesis_segment(
    normalizer: Normalizer,
    utterances: Sequence[Sequence[Segment | Word]],
    reference_texts: Sequence[str],
    references: list[str],
    hypotheses: list[str],
) -> Iterator[SegmentCounts]:
    """Attribute reference words and errors to the hypothesis segments in `utterances` that they are aligned with."""
    shortest_readings = normalizer.encode_shortest_readings(reference_texts)
    for segments, words, reference, hypothesis in zip(
        utterances, shortest_readings, references, hypotheses, strict=True
    ):
        encoded = normalizer.encode(segment.text for segment in segments)
        starts = _find_segment_starts(list(map(normalizer.symbols.get_first_reading, encoded)), hypothesis)
        word_starts = map_positions(reference, words, map_positions(hypothesis, reference, starts))
        word_counts = [end - start for start, end in pairwise([0, *word_starts[1:], len(words)])]
        positions = [max(j - (operation == "delete"), 0) for operation, _, j in compute_edits(reference, hypothesis)]
        error_counts = _count_positions(starts, positions)
        for index, segment in enumerate(segments):
            yield segment.speaker, word_counts[index], error_counts[index]


def _find_segment_starts(segment_codes: list[str], scored_codes: str) -> list[int]:
    """Return where each segment starts in `scored_codes`, which may be another reading of the joined segments."""
    starts = list(accumulate(map(len, segment_codes[:-1]), initial=0))
    return [0, *map_positions("".join(segment_codes), scored_codes, starts[1:])]


def _count_positions(segment_starts: list[int], positions: list[int]) -> Counter[int]:
    """Count the `positions` that fall in each segment, by segment index."""
    return Counter(bisect_right(segment_starts, position) - 1 for position in positions)
