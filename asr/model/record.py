"""A model in memory: the acoustic model, the lexicon, the language model and the decoding weights."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from asr.acoustic.model import AcousticModel
from asr.acoustic.phones import SPECIAL_PHONES
from asr.decoder.beam_search import DecodingWeights
from asr.decoder.confidence import Calibration
from asr.decoder.graph import CompiledVocabulary, compile_vocabulary
from asr.errors import InputError, format_truncated_list
from asr.lexicon.additions import Additions, read_additions
from asr.lexicon.dictionary import Lexicon
from asr.lexicon.pronouncer import Pronouncer
from asr.lm.arpa import read_arpa
from asr.lm.boosting import boost_phrases
from asr.lm.grammar import Grammar
from asr.lm.ngram import NgramModel
from asr.model.lexicon_cache import load_lexicon
from asr.support.files import FileSnapshot, StrPath, read_bytes
from asr.text.english import load_common_words
from asr.text.tokenizer import split_hyphenated_words, tokenize_transcript

log = logging.getLogger(__name__)


class TrainingPass(NamedTuple):
    """One iteration of Baum-Welch. Stages differ in features and data, so only passes of one stage are comparable.

    `log_likelihood` is (1/κ) log Σ_paths P(path) Π_t b(x_t)^κ at the pass's acoustic scale κ, which at κ = 1 is the
    plain log likelihood. κ is constant except in the flat start, where its increase also raises the value. Under fMLLR
    each frame adds log |det A|, so the value still refers to the unadapted features.
    """

    stage: str
    log_likelihood: float  # per frame, in nats, under the model at the start of the pass
    gaussians: int  # the number of Gaussians in that model


@dataclass(frozen=True)
class Model:
    """Everything that a model directory stores.

    A lexicon or language model that is given as a path is read into memory at once, so that later changes on disk have
    no effect. It is parsed only if its compiled form is not in the cache.
    """

    acoustic: AcousticModel
    weights: DecodingWeights
    lexicon: Lexicon | StrPath
    lm: NgramModel | Grammar | StrPath
    is_grapheme_based: bool  # whether pronunciations follow from spelling, so that any word can be pronounced
    guessed_lexicon: Lexicon | StrPath | None = None  # the pronunciations from G2P, saved for review
    history: tuple[str, ...] = ()  # the summary lines of training and adaptation
    passes: tuple[TrainingPass, ...] = ()
    grapheme_table: Lexicon | None = None  # the phones of each grapheme; if empty, each letter is its own phone
    is_unspaced: bool = False  # whether output in a script without spaces omits them
    calibration: Calibration = field(default_factory=Calibration)
    hotwords: frozenset[str] = frozenset()  # the words that the user added, except common words inside phrases
    additions: Additions | None = None  # not yet applied to `lexicon` and `lm`, which a cached vocabulary avoids

    def __post_init__(self) -> None:
        for name in ("lexicon", "lm", "guessed_lexicon"):
            path = getattr(self, name)
            if isinstance(path, str | Path):
                object.__setattr__(self, name, FileSnapshot(Path(path), read_bytes(path, decompress=False)))

    def read_lexicon(self) -> Lexicon:
        """Return the parsed lexicon, with any pronunciations from `additions` listed first."""
        lexicon = self.lexicon if isinstance(self.lexicon, dict) else load_lexicon(self.lexicon)
        if not self.additions:
            return lexicon
        return lexicon | {
            word: list(dict.fromkeys(variants + lexicon.get(word, [])))
            for word, variants in self.additions.lexicon.items()
        }

    def read_lm(self) -> NgramModel | Grammar:
        return self.lm if isinstance(self.lm, NgramModel | Grammar) else read_arpa(self.lm)

    def create_pronouncer(self) -> Pronouncer:
        grapheme_phones = self.acoustic.phones if self.is_grapheme_based else ()
        return Pronouncer(self.read_lexicon(), grapheme_phones, self.grapheme_table)

    def add_words(self, source: Iterable[str] | StrPath) -> Self:
        """Return a copy with the words and phrases of `source`, a list or a file, as `additions` and `hotwords`."""
        additions = read_additions(source, self.acoustic.phones[len(SPECIAL_PHONES) :])
        hotwords = set(self.hotwords)
        for phrase in additions.phrases:
            words = split_hyphenated_words(tokenize_transcript(phrase))
            hotwords.update(word for word in words if len(words) == 1 or word not in load_common_words())
        return replace(self.apply_additions(), additions=additions, hotwords=frozenset(hotwords))

    def apply_additions(self) -> Self:
        """Return a copy whose lexicon and language model include `additions`."""
        if not self.additions:
            return self
        pronouncer = self.create_pronouncer()
        phrases, entries = pronouncer.pronounce_transcripts(self.additions.phrases)
        phrases = list(filter(None, phrases))
        if not phrases:
            raise InputError("there are no words to add; give some, such as anna,kubernetes")
        unpronounceable = dict.fromkeys(word for phrase in phrases for word in phrase if word not in entries)
        if unpronounceable:
            words = format_truncated_list(list(unpronounceable))
            raise InputError(f"cannot be pronounced: {words}; list each in a file, followed by its phones")
        lm = self.read_lm()
        assert isinstance(lm, NgramModel)
        return replace(self, lexicon=pronouncer.lexicon | entries, lm=boost_phrases(lm, phrases), additions=None)

    def compile_vocabulary(self) -> CompiledVocabulary:
        """Compile the lexicon and the language model into the decoding graph."""
        if self.additions:
            return self.apply_additions().compile_vocabulary()
        lm = self.read_lm()
        pronouncer = self.create_pronouncer()
        lexicon, missing_words = pronouncer.extend_lexicon(lm.words)
        try:
            vocabulary = compile_vocabulary(lexicon, lm, self.acoustic.phones, pronouncer.grapheme_converter)
        except InputError as error:
            raise InputError(str(error), None if isinstance(self.lexicon, dict) else self.lexicon) from None
        if missing_words:
            log.warning("Not in the lexicon, so never recognized: %s", format_truncated_list(missing_words))
        return vocabulary
