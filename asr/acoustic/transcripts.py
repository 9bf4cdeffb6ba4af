"""Transcripts as word indices, and the estimation of pronunciation probabilities from their alignments."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from asr.acoustic.alignment import Alignment
from asr.acoustic.phones import SPECIAL_PHONES, UNKNOWN, PronunciationTable, build_pronunciation_table
from asr.lexicon.dictionary import Lexicon, Pronunciation

_UNKNOWN_WORD = ""  # has the index 0, and stands for every out-of-vocabulary word
UNKNOWN_PRONUNCIATION = Pronunciation((SPECIAL_PHONES[UNKNOWN],))


class IndexedTranscripts(NamedTuple):
    phones: tuple[str, ...]
    words: list[str]
    pronunciations: PronunciationTable
    sentences: list[np.ndarray]  # indices into `words`

    @classmethod
    def from_sentences(cls, sentences: Sequence[list[str]], lexicon: Lexicon, phones: tuple[str, ...]) -> Self:
        words = [_UNKNOWN_WORD, *sorted({word for sentence in sentences for word in sentence if word in lexicon})]
        pronunciations = build_pronunciation_table(words, lexicon | {_UNKNOWN_WORD: [UNKNOWN_PRONUNCIATION]}, phones)
        word_indices = {word: index for index, word in enumerate(words)}
        indexed = [np.array([word_indices.get(word, 0) for word in sentence], np.int32) for sentence in sentences]
        return cls(phones, words, pronunciations, indexed)

    def estimate_pronunciation_probabilities(self, lexicon: Lexicon, alignments: Iterable[Alignment]) -> Lexicon:
        """Return `lexicon` with new probabilities, relative to each word's most frequent variant.

        A variant's count is its expected count in `alignments` plus its old probability.
        """
        counts = np.append(self.pronunciations.probabilities, 0)  # index -1 is for nodes at which no variant begins
        for alignment in alignments:
            np.add.at(counts, alignment.variants, alignment.exit_counts.astype(np.float64))
        updated = dict(lexicon)
        for word, word_counts in zip(
            self.words, np.split(counts, self.pronunciations.variant_offsets[1:]), strict=False
        ):
            if len(word_counts) > 1:
                updated[word] = [
                    variant._replace(probability=float(f"{probability:.3g}"))
                    for variant, probability in zip(lexicon[word], word_counts / word_counts.max(), strict=True)
                ]
        return updated
