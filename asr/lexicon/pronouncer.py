"""Pronunciations for arbitrary text under a trained model: lexicon lookup, then graphemes or G2P for OOV words."""

import logging
from collections.abc import Collection, Iterable, Sequence

from asr.errors import format_truncated_list
from asr.lexicon.dictionary import Lexicon
from asr.lexicon.g2p import guess_pronunciations
from asr.lexicon.graphemes import GraphemeConverter
from asr.text.numbers import verbalize_numbers
from asr.text.orthography import Orthography, match_by_uppercase
from asr.text.tokenizer import is_tag, segment_unspaced_words, split_hyphenated_words

log = logging.getLogger(__name__)


class Pronouncer:
    def __init__(self, lexicon: Lexicon, graphemic_phones: Collection[str] = (), table: Lexicon | None = None) -> None:
        """`graphemic_phones` is the phone set of a model whose phones are letters, or come from the letter `table`.

        It is empty for any other model, which pronounces OOV words by G2P.
        """
        self.lexicon = lexicon
        self.grapheme_converter = None
        if graphemic_phones:
            self.grapheme_converter = GraphemeConverter(
                table, apostrophe="'" in graphemic_phones, phones=graphemic_phones
            )
        self._phones = frozenset(graphemic_phones)
        self._oov_cache: Lexicon = {}  # an unpronounceable word has no variants

    def pronounce_transcripts(self, transcripts: Sequence[str]) -> tuple[list[list[str]], Lexicon]:
        """Return the words of each of `transcripts`, with numbers verbalized, and their pronunciations."""
        sentences = verbalize_transcripts(transcripts, self.lexicon)
        return sentences, self.pronounce_words(word for sentence in sentences for word in sentence)

    def pronounce_words(self, words: Iterable[str], *, quiet: bool = False) -> Lexicon:
        """Return the pronunciations of those `words` that have any. Each G2P guess is logged once, unless `quiet`."""
        unique_words = dict.fromkeys(words)
        oov_words = [word for word in unique_words if word not in self.lexicon and word not in self._oov_cache]
        entries = self._derive_from_spelling(oov_words)
        if not self.grapheme_converter:
            guesses = guess_pronunciations((word for word in oov_words if word not in entries), self.lexicon)
            if guesses and not quiet:
                log.warning("Not in the lexicon, so guessed: %s", format_guesses(guesses))
            entries |= guesses
        self._oov_cache.update({word: entries.get(word, []) for word in oov_words})
        return {
            word: variants for word in unique_words if (variants := self.lexicon.get(word) or self._oov_cache.get(word))
        }

    def extend_lexicon(self, words: Sequence[str]) -> tuple[Lexicon, list[str]]:
        """Return the lexicon extended to a language model's `words` without G2P, and the words that it still lacks."""
        lexicon = self.lexicon | self._derive_from_spelling(words)
        return lexicon, [word for word in words if word not in lexicon and not is_tag(word)]

    def _derive_from_spelling(self, words: Sequence[str]) -> Lexicon:
        """Return entries for the OOV `words` that the model's graphemes cover, or that are listed in upper case."""
        oov_words = [word for word in words if word not in self.lexicon]
        entries = look_up_by_uppercase(oov_words, self.lexicon)
        if self.grapheme_converter:
            for word, variants in self.grapheme_converter.build_lexicon(oov_words).items():
                if usable_variants := [variant for variant in variants if self._phones.issuperset(variant.phones)]:
                    entries[word] = usable_variants
        return entries


def verbalize_transcripts(transcripts: Sequence[str], lexicon: Lexicon) -> list[list[str]]:
    """Split each of `transcripts` into words as `lexicon` spells them, with numbers verbalized."""
    return [verbalize_numbers(words, lexicon) for words in tokenize_with_lexicon(transcripts, lexicon)]


def tokenize_with_lexicon(transcripts: Sequence[str], lexicon: Lexicon) -> list[list[str]]:
    """Split each of `transcripts` into words as `lexicon` spells them. Numbers keep their digits."""
    sentences = map(Orthography(transcripts, lexicon).tokenize_transcript, transcripts)
    return [split_hyphenated_words(segment_unspaced_words(words, lexicon), lexicon) for words in sentences]


def look_up_by_uppercase(words: Iterable[str], lexicon: Lexicon) -> Lexicon:
    """Return entries for the OOV `words` whose upper case is in `lexicon`, such as `straße` for `STRASSE`."""
    return {word: lexicon[entry] for word, entry in match_by_uppercase(words, lexicon).items()}


def format_guesses(guesses: Lexicon) -> str:
    return format_truncated_list([f"{word} ({' '.join(variants[0].phones)})" for word, variants in guesses.items()])
