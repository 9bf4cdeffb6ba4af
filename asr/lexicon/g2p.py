"""Grapheme-to-phoneme conversion (G2P): beam search over a joint-sequence n-gram model of a lexicon's graphones."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from asr.lexicon.dictionary import Lexicon, Pronunciation
from asr.lexicon.graphones import GraphoneAlignment, align_graphones
from asr.lm.kneser_ney import estimate_interpolated_model
from asr.lm.ngram import BOS_ID, BOS_NODE, EOS_ID, FIRST_WORD_ID
from asr.lm.trie import ROOT
from asr.support.compiled import kernel
from asr.text.tokenizer import MAX_WORD_LENGTH, SENTENCE_END, SENTENCE_START, is_numeric, is_tag, uses_digits_as_letters

_NGRAM_ORDER = 7
_BEAM_WIDTH = 12  # hypotheses that are kept after each letter
_MAX_TRAINING_WORDS = 200_000  # a larger lexicon is sampled
_WORD_PART = re.compile(r"[^-_.]+")
_OPTIONAL_MARK = re.compile("['\u0300-\u036f\u200c\u200d]")  # apostrophes, accents and joiners


def guess_pronunciations(words: Iterable[str], lexicon: Lexicon) -> Lexicon:
    """Return one pronunciation for each of the normalized `words` that `lexicon` lacks, in the order given.

    The parts of a hyphenated word are looked up first, and a G2P model is trained only if a part is missing. Tags,
    numbers, and words with a letter that never occurs in `lexicon` are omitted.
    """
    parts_by_word = {word: _WORD_PART.findall(word) for word in words if word not in lexicon and _is_regular_word(word)}
    phones_by_part = {part: _get_best_phones(part, lexicon) for parts in parts_by_word.values() for part in parts}
    oov_parts = [part for part, phones in phones_by_part.items() if not phones]
    if any(map(is_numeric, oov_parts)) and not uses_digits_as_letters(lexicon):
        oov_parts = [part for part in oov_parts if not is_numeric(part)]
    if oov_parts:
        phones_by_part.update(zip(oov_parts, _train_and_predict(oov_parts, lexicon), strict=True))
    return {
        word: [Pronunciation(tuple(chain.from_iterable(phones_by_part[part] for part in parts)))]
        for word, parts in parts_by_word.items()
        if parts and all(phones_by_part[part] for part in parts)
    }


def _is_regular_word(word: str) -> bool:
    return 0 < len(word) <= MAX_WORD_LENGTH and not is_tag(word)


def _get_best_phones(word: str, lexicon: Lexicon) -> tuple[str, ...]:
    return max(lexicon[word], key=lambda variant: variant.probability).phones if word in lexicon else ()


def _reverse_letters(word: str) -> str:
    """Return `word` reversed, as its ending best predicts its stress. NFD separates accents and Hangul's letters."""
    return unicodedata.normalize("NFD", word)[::-1]


def _train_and_predict(words: Sequence[str], lexicon: Lexicon) -> list[tuple[str, ...]]:
    """Train a model on `lexicon`, and return the most probable phones of each of `words`, or () if it has none."""
    training_words = list(filter(_is_regular_word, lexicon))[:: 1 + len(lexicon) // _MAX_TRAINING_WORDS]
    spellings = [_reverse_letters(word) for word in training_words for _ in lexicon[word]]
    alphabet = set("".join(spellings))
    # Marks that the lexicon never uses are dropped, so with an English lexicon café is cafe.
    queries = [
        _OPTIONAL_MARK.sub(lambda mark: mark[0] if mark[0] in alphabet else "", _reverse_letters(word))
        for word in words
    ]
    if not any(letters and alphabet.issuperset(letters) for letters in queries):
        return [()] * len(words)
    pronunciations = [variant.phones[::-1] for word in training_words for variant in lexicon[word]]
    alignment = align_graphones(spellings, pronunciations)
    if not alignment.letters:
        return [()] * len(words)
    model = _GraphoneModel(alignment)
    return [model.predict_phones(letters)[::-1] for letters in queries]


class _GraphoneModel:
    """A Kneser-Ney n-gram model of graphones, in which each aligned word is one sentence."""

    def __init__(self, alignment: GraphoneAlignment) -> None:
        self._phone_sequences = alignment.phone_sequences
        word_ends = alignment.word_lengths.cumsum()
        markers = np.tile([EOS_ID, BOS_ID], len(word_ends))
        text = np.roll(np.insert(alignment.graphone_ids + FIRST_WORD_ID, word_ends.repeat(2), markers), 1)
        labels = [SENTENCE_START, SENTENCE_END, *alignment.letters]
        _, trie, masses, backoffs = estimate_interpolated_model(labels, text.astype(np.int32), _NGRAM_ORDER)
        child_offsets = np.cumsum(np.bincount(trie.parents + 1, minlength=len(trie) + 1))
        child_offsets[ROOT] = 1
        self._arrays = child_offsets, trie.last_words, trie.suffixes, masses, backoffs
        self._id_ranges: dict[str, list[int]] = {}  # [start, stop] of each letter's graphone ids
        for graphone_id, label in enumerate(labels):
            self._id_ranges.setdefault(label, [graphone_id, 0])[1] = graphone_id + 1

    def predict_phones(self, letters: str) -> tuple[str, ...]:
        """Return the phones of the best graphone sequence for `letters`, or () if a letter has no graphone."""
        if not all(letter in self._id_ranges for letter in letters):
            return ()
        id_ranges = np.array([self._id_ranges[letter] for letter in (*letters, SENTENCE_END)])
        graphone_ids = _run_beam_search(id_ranges, *self._arrays)[:-1] - FIRST_WORD_ID
        return tuple(phone for graphone_id in graphone_ids for phone in self._phone_sequences[graphone_id])


@kernel
def _run_beam_search(
    id_ranges: np.ndarray,
    child_offsets: np.ndarray,
    last_words: np.ndarray,
    suffixes: np.ndarray,
    masses: np.ndarray,
    backoffs: np.ndarray,
) -> np.ndarray:
    """Return the most probable sequence of graphone ids in which the id at step i is in `range(*id_ranges[i])`.

    The other arguments are an `InterpolatedModel`. The children of trie node n start at `child_offsets[n]`.
    """
    step_count = len(id_ranges)
    scores = np.zeros((step_count + 1, _BEAM_WIDTH))  # probabilities, relative to the best one step before
    hypotheses = np.zeros((step_count + 1, _BEAM_WIDTH, 3), np.int64)  # (trie node, graphone id, backpointer)
    probabilities = np.zeros(child_offsets[1])  # by graphone id
    next_nodes = np.zeros(child_offsets[1], np.int64)
    scores[0, 0] = 1
    hypotheses[0, 0, 0] = BOS_NODE
    for step in range(step_count):
        start_id, stop_id = id_ranges[step, 0], id_ranges[step, 1]
        for source in range(_BEAM_WIDTH):
            node = hypotheses[step, source, 0]
            weight = scores[step, source] / scores[step, 0]
            while weight > 0:  # interpolate from the longest history down to the empty one
                for child in range(child_offsets[node], child_offsets[node + 1]):
                    graphone_id = last_words[child]
                    if graphone_id >= stop_id:
                        break
                    if graphone_id >= start_id:
                        if probabilities[graphone_id] == 0:
                            next_nodes[graphone_id] = child
                        probabilities[graphone_id] += weight * masses[child]
                weight = weight * backoffs[node] * (node != ROOT)
                node = suffixes[node]
            for graphone_id in range(start_id, stop_id):
                score = probabilities[graphone_id]
                probabilities[graphone_id] = 0
                rank = _BEAM_WIDTH  # insertion sort, best first
                while rank > 0 and score > scores[step + 1, rank - 1]:
                    rank -= 1
                    if rank + 1 < _BEAM_WIDTH:
                        scores[step + 1, rank + 1] = scores[step + 1, rank]
                        for column in range(3):
                            hypotheses[step + 1, rank + 1, column] = hypotheses[step + 1, rank, column]
                if rank < _BEAM_WIDTH:
                    scores[step + 1, rank] = score
                    hypotheses[step + 1, rank, 0] = next_nodes[graphone_id]
                    hypotheses[step + 1, rank, 1] = graphone_id
                    hypotheses[step + 1, rank, 2] = source
    best_path = np.zeros(step_count, np.int64)
    rank = 0
    for step in range(step_count, 0, -1):
        best_path[step - 1] = hypotheses[step, rank, 1]
        rank = hypotheses[step, rank, 2]
    return best_path
