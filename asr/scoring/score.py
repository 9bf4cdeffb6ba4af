"""One system's errors on a corpus. The totals are computed at once, and every other statistic on first use."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asr.annotations import Segment, Word
from asr.audio import Clip
from asr.scoring.counts import ErrorCounts, format_count
from asr.scoring.edit_distance import compute_distances, compute_edits
from asr.scoring.english.normalizer import EnglishNormalizer
from asr.scoring.normalizer import Normalizer
from asr.scoring.normalizer_set import NormalizerSet
from asr.scoring.speakers import SegmentCounts, count_by_hypothesis_segment, count_by_reference_segment, encode_segments
from asr.scoring.statistics import compute_bootstrap_interval
from asr.support.files import StrPath

MIN_INTERVAL_UTTERANCES = 10

type WordPair = tuple[str, str]  # a reference word and the hypothesis word aligned with it; a missing word is ""


class TranscriptPairs(NamedTuple):
    """The utterances to score, as parallel sequences. The optional sequences may be empty."""

    references: Sequence[str]
    hypotheses: Sequence[str]
    ids: Sequence[str] = ()
    speakers: Sequence[str | None] = ()
    audio: Sequence[StrPath | Clip] = ()  # the files need not exist
    audio_directory: Path = Path()  # the base of relative paths in `audio`
    note: str = ""  # tells the user how two files were read and paired
    reference_segments: Sequence[Sequence[Segment]] = ()  # given if any reference joins several segments
    hypothesis_segments: Sequence[Sequence[Segment | Word]] = ()  # given if only the hypotheses name the speakers
    has_hypothesis_notation: bool = False  # whether the hypotheses may contain sclite's alternations


class Confusion(NamedTuple):
    reference: str  # "" for an insertion
    hypothesis: str  # "" for a deletion
    occurrences: int


class RecognitionStats(NamedTuple):
    """The statistics that only `evaluate` has, because it runs the recognizer."""

    unknown_words: Counter[str]  # out-of-vocabulary reference words
    audio_seconds: float
    recognition_seconds: float
    is_open_vocabulary: bool = False  # whether the model spells unknown words, so that some may be correct


@dataclass(frozen=True)
class Score(ErrorCounts):
    pairs: TranscriptPairs = field(repr=False, compare=False)
    normalizers: NormalizerSet = field(repr=False, compare=False)
    normalizer: Normalizer = field(repr=False, compare=False)  # the one of `normalizers` that gave this score
    # The next four have an item for each utterance. The codes are those of the readings that were aligned.
    reference_codes: list[str] = field(repr=False, compare=False)
    hypothesis_codes: list[str] = field(repr=False, compare=False)
    utterance_errors: np.ndarray = field(repr=False, compare=False)
    utterance_words: np.ndarray = field(repr=False, compare=False)  # in the reference's shortest reading
    recognition: RecognitionStats | None = field(default=None, repr=False, compare=False)

    @cached_property
    def exact(self) -> Score:
        """The score of the same texts with no normalization."""
        is_exact = self.normalizer is self.normalizers.exact
        return self if is_exact else score_pairs(self.pairs, self.normalizers, self.normalizers.exact)

    @cached_property
    def plain(self) -> Score:
        """The score of the same texts with differences of English style counted as errors."""
        is_english = isinstance(self.normalizer, EnglishNormalizer)
        return score_pairs(self.pairs, self.normalizers, self.normalizers.basic) if is_english else self

    @property
    def note(self) -> str:
        """How the reference and hypothesis files were read and paired."""
        return self.pairs.note

    @cached_property
    def edit_counts(self) -> Counter[tuple[str, str]]:
        """The number of occurrences of each error, by (reference code, hypothesis code)."""
        pairs = compress(zip(self.reference_codes, self.hypothesis_codes, strict=True), self.utterance_errors.tolist())
        return Counter(
            [
                _get_edit_codes(reference, hypothesis, edit)
                for reference, hypothesis in pairs
                for edit in compute_edits(reference, hypothesis)
            ]
        )

    @property
    def substitutions(self) -> int:
        return self.errors - self.deletions - self.insertions

    @cached_property
    def deletions(self) -> int:
        return sum(count for (_, hypothesis_code), count in self.edit_counts.items() if not hypothesis_code)

    @cached_property
    def insertions(self) -> int:
        return sum(map(len, self.hypothesis_codes)) - (sum(map(len, self.reference_codes)) - self.deletions)

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% bootstrap confidence interval of `rate`."""
        return compute_bootstrap_interval(self.utterance_errors, self.utterance_words)

    @property
    def has_interval(self) -> bool:
        """Whether `interval` is meaningful: there are enough utterances, and their error rates differ."""
        return self.utterances >= MIN_INTERVAL_UTTERANCES and self.interval[0] < self.interval[1]

    @cached_property
    def character_rate(self) -> float:
        """The character error rate (CER). The space between two words counts as a character."""
        has_errors = self.utterance_errors.tolist()
        references = self.normalizer.decode_texts(compress(self.reference_codes, has_errors))
        hypotheses = self.normalizer.decode_texts(compress(self.hypothesis_codes, has_errors))
        return int(compute_distances(references, hypotheses).sum()) / max(self.characters, 1)

    @cached_property
    def characters(self) -> int:
        """The reference character count, which like `words` is that of the shortest reading."""
        encoded = self.normalizer.encode_shortest_readings(self.normalizers.references)
        return sum(map(len, self.normalizer.decode_texts(encoded)))

    @property
    def sentence_rate(self) -> float:
        """The sentence error rate (SER): the fraction of utterances with any error."""
        return int(np.count_nonzero(self.utterance_errors)) / max(self.utterances, 1)

    @property
    def unknown_rate(self) -> float | None:
        """The out-of-vocabulary (OOV) rate of the references, or None if there is no `recognition`."""
        return self.recognition.unknown_words.total() / max(self.words, 1) if self.recognition else None

    @cached_property
    def speakers(self) -> dict[str, ErrorCounts]:
        """The totals of each named speaker, in descending order of WER."""
        counts_by_speaker = defaultdict(list)
        for speaker, word_count, error_count in self._count_by_segment():
            counts_by_speaker[speaker].append((word_count, error_count, 1))
        totals = {
            speaker: ErrorCounts(*map(sum, zip(*counts, strict=True)))
            for speaker, counts in counts_by_speaker.items()
            if speaker
        }
        return dict(sorted(totals.items(), key=lambda item: -item[1].rate))

    @cached_property
    def worst(self) -> list[int]:
        """The utterance indices, in descending order of error count and then in ascending order of length."""
        return np.lexsort((self.utterance_words, -self.utterance_errors)).tolist()

    def confusions(self, max_count: int | None = None, error_type: str | None = None) -> list[Confusion]:
        """Return the `max_count` most frequent errors. `error_type` is "substitution", "deletion" or "insertion"."""
        counts = self.edit_counts
        if error_type:
            counts = Counter({codes: count for codes, count in counts.items() if classify_error(codes) == error_type})
        return [Confusion(*self._decode_pair(codes), count) for codes, count in counts.most_common(max_count)]

    def get_utterance_name(self, index: int) -> str:
        return self.pairs.ids[index] if self.pairs.ids else f"utterance {index + 1}"

    def alignment(self, index: int) -> list[WordPair]:
        """Return the word alignment of the utterance at `index`."""
        reference = self.reference_codes[index]
        hypothesis = self.hypothesis_codes[index]
        alignment = [(word, word) for word in self.normalizer.decode(reference)]
        for edit in reversed(compute_edits(reference, hypothesis)):
            operation, start, _ = edit
            end = start if operation == "insert" else start + 1
            alignment[start:end] = [self._decode_pair(_get_edit_codes(reference, hypothesis, edit))]
        return alignment

    def summary(self) -> str:
        """Return one line with the WER, the totals and the normalization rules."""
        return (
            f"WER {self.rate:.2%}: {format_count(self.errors, 'error')} in {format_count(self.words, 'word')} "
            f"({format_count(self.substitutions, 'substitution')}, {format_count(self.deletions, 'deletion')}, "
            f"{format_count(self.insertions, 'insertion')}) over {format_count(self.utterances, 'utterance')}. "
            f"{self.normalizer.describe_rules()} {self.note}"
        ).strip()

    def _count_by_segment(self) -> Iterable[SegmentCounts]:
        pairs = self.pairs
        codes = self.reference_codes, self.hypothesis_codes
        if pairs.hypothesis_segments:
            return count_by_hypothesis_segment(self.normalizer, pairs.hypothesis_segments, pairs.references, *codes)
        if pairs.reference_segments:
            return count_by_reference_segment(self.normalizer, pairs.reference_segments, *codes)
        return zip(pairs.speakers, self.utterance_words.tolist(), self.utterance_errors.tolist(), strict=False)

    def _decode_pair(self, codes: tuple[str, str]) -> WordPair:
        words = self.normalizer.symbols.words
        return codes[0].translate(words), codes[1].translate(words)


def score_pairs(pairs: TranscriptPairs, normalizers: NormalizerSet, normalizer: Normalizer | None = None) -> Score:
    """Score `pairs` with `normalizer`, which defaults to `normalizers.primary`."""
    normalizer = normalizer or normalizers.primary
    word_counts = _count_words(pairs, normalizer)
    reference_codes, hypothesis_codes = normalizer.encode_pairs(
        pairs.references, pairs.hypotheses, has_hypothesis_notation=pairs.has_hypothesis_notation
    )
    error_counts = compute_distances(reference_codes, hypothesis_codes)
    totals = int(word_counts.sum()), int(error_counts.sum()), len(reference_codes)
    return Score(*totals, pairs, normalizers, normalizer, reference_codes, hypothesis_codes, error_counts, word_counts)


def classify_error(pair: WordPair) -> str:
    """Return "insertion", "deletion" or "substitution" for a `pair` of different words."""
    if not pair[0]:
        return "insertion"
    return "substitution" if pair[1] else "deletion"


def count_errors(alignment: Iterable[WordPair]) -> int:
    return sum(reference != hypothesis for reference, hypothesis in alignment)


def _count_words(pairs: TranscriptPairs, normalizer: Normalizer) -> np.ndarray:
    """Count each reference's words segment by segment, so that joining segments leaves the total unchanged."""
    if not pairs.reference_segments:
        return np.fromiter(map(len, normalizer.encode_shortest_readings(pairs.references)), np.int64)
    encoded = encode_segments(normalizer, pairs.reference_segments)
    return np.array([sum(map(len, segment_codes)) for segment_codes in encoded], np.int64)


def _get_edit_codes(reference: str, hypothesis: str, edit: tuple[str, int, int]) -> tuple[str, str]:
    operation, i, j = edit
    return "" if operation == "insert" else reference[i], "" if operation == "delete" else hypothesis[j]
