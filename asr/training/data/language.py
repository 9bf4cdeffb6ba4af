"""The language resources of a training run: the vocabulary and the n-gram language model."""

import logging
import math
from collections.abc import Iterable
from typing import NamedTuple

from asr.errors import InputError, format_truncated_list
from asr.lexicon.pronouncer import format_guesses
from asr.lm.arpa import read_arpa
from asr.lm.kneser_ney import estimate_kneser_ney
from asr.lm.ngram import SPELLED_TOKEN, NgramModel
from asr.model.storage import GUESSED_LEXICON_FILE
from asr.support.files import StrPath
from asr.text.orthography import Orthography
from asr.text.tokenizer import is_tag, is_unspaced
from asr.training.data.leakage import contains_transcripts
from asr.training.data.vocabulary import CorpusVocabulary

log = logging.getLogger(__name__)

MIN_NGRAM_ORDER = 2
MAX_NGRAM_ORDER = 5
_MAX_PERPLEXITY_RATIO = 0.98  # of an order to the one below it, for the higher order to be worth its size
_MIN_SENTENCES_FOR_ORDER_SELECTION = 50


class LanguageResources(NamedTuple):
    vocabulary: CorpusVocabulary
    lm: NgramModel
    is_user_lm: bool  # False if `lm` was estimated from the transcripts
    lm_contains_transcripts: bool  # whether the user's `lm` appears to have been trained on the transcripts
    is_unspaced: bool  # whether the transcripts are in a script without spaces

    @property
    def has_open_vocabulary(self) -> bool:
        return self.vocabulary.is_graphemic and SPELLED_TOKEN in self.lm.words

    def build_subset_lm(self, corpus_indices: Iterable[int]) -> NgramModel:
        """Estimate the language model from only the transcripts at `corpus_indices`. A user's model is unchanged."""
        if self.is_user_lm:
            return self.lm
        vocabulary = self.vocabulary
        sentences = [vocabulary.sentences[index] for index in corpus_indices]
        known_words = {word for sentence in sentences for word in sentence} | {SPELLED_TOKEN}
        if not vocabulary.is_graphemic and len(vocabulary.words) == len(vocabulary.lexicon):
            # The model covers the whole lexicon, so only guessed words depend on the transcripts.
            known_words |= vocabulary.lexicon.keys() - vocabulary.guessed.keys()
        return _estimate_lm(sentences, [word for word in self.lm.words if word in known_words], self.lm.order)


def prepare_language(
    vocabulary: CorpusVocabulary, lm_path: StrPath | None = None, max_order: int = MAX_NGRAM_ORDER
) -> LanguageResources:
    """Read the ARPA file `lm_path`, or else estimate a model of up to `max_order` from `vocabulary`'s sentences.

    Out-of-vocabulary (OOV) words are logged.
    """
    if not vocabulary.words:
        raise InputError("the transcripts hold only tags and numbers; write out the words")
    if lm_path is None:
        words = [*vocabulary.words, SPELLED_TOKEN] if vocabulary.is_open else vocabulary.words
        lm = _estimate_lm(vocabulary.sentences, words, _select_order(vocabulary.sentences, words, max_order))
    else:
        lm = read_arpa(lm_path)
    if not any(word in vocabulary.lexicon for word in lm.words):
        raise InputError("has none of the lexicon's words; check that it is for this corpus", lm_path)
    if vocabulary.guessed:
        guesses = format_guesses(vocabulary.guessed)
        log.warning("Not in the lexicon, so guessed: %s. Review the model's %s.", guesses, GUESSED_LEXICON_FILE)
    if vocabulary.unpronounced:
        word_list = format_truncated_list(vocabulary.unpronounced)
        log.warning("Trained as unknown sounds, so write out or add to a lexicon: %s", word_list)
    texts = vocabulary.texts
    is_user_lm = lm_path is not None
    has_leakage = is_user_lm and contains_transcripts(lm, list(map(Orthography(texts).tokenize_transcript, texts)))
    return LanguageResources(vocabulary, lm, is_user_lm, has_leakage, is_unspaced("".join(texts)))


def _select_order(sentences: list[list[str]], words: list[str], max_order: int) -> int:
    """Raise the order, up to `max_order`, while that lowers the perplexity of a held-out tenth of `sentences`."""
    if max_order <= MIN_NGRAM_ORDER:
        return MIN_NGRAM_ORDER
    distinct_sentences = list(map(list, dict.fromkeys(map(tuple, sentences))))
    held_out = distinct_sentences[::10]
    training = [sentence for index, sentence in enumerate(distinct_sentences) if index % 10]
    training_words = list({word for sentence in training for word in sentence}.intersection(words))
    if len(distinct_sentences) < _MIN_SENTENCES_FOR_ORDER_SELECTION or not training_words:
        return MIN_NGRAM_ORDER
    previous_perplexity = math.inf
    for order in range(MIN_NGRAM_ORDER, max_order + 1):
        perplexity = _estimate_lm(training, training_words, order).compute_perplexity(held_out).perplexity
        if order > MIN_NGRAM_ORDER and perplexity >= _MAX_PERPLEXITY_RATIO * previous_perplexity:
            return order - 1
        previous_perplexity = perplexity
    return max_order


def _estimate_lm(sentences: list[list[str]], words: list[str], order: int) -> NgramModel:
    """Estimate a Kneser-Ney model over `words`. Tags and all other words are removed from `sentences`."""
    known_words = set(words)
    filtered = ([word for word in sentence if word in known_words and not is_tag(word)] for sentence in sentences)
    return estimate_kneser_ney(filter(None, filtered), order, words)
