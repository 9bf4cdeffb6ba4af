"""Restricting a model to a word list, a grammar or keywords."""

from collections.abc import Iterable
from dataclasses import replace

from asr.errors import InputError, format_truncated_list
from asr.lexicon.dictionary import Lexicon
from asr.lexicon.pronouncer import verbalize_transcripts
from asr.lm.grammar import Grammar, build_phrase_grammar, read_grammar
from asr.lm.ngram import build_uniform_model
from asr.model.record import Model
from asr.support.files import StrPath


def restrict_model(
    model: Model, words: Iterable[str] | None, grammar_path: StrPath | None, keywords: Iterable[str] | None
) -> tuple[Model, Grammar]:
    """Return `model` limited to whichever of `words`, `grammar_path` and `keywords` is set, and that as a grammar."""
    pronouncer = model.create_pronouncer()
    if grammar_path is not None:
        grammar = read_grammar(grammar_path, pronouncer.lexicon)
    elif words is not None:
        phrases = _tokenize_phrases(words, pronouncer.lexicon)
        grammar = build_phrase_grammar([(word,) for phrase in phrases for word in phrase], repeated=True)
    else:
        grammar = build_phrase_grammar(_tokenize_phrases(keywords or (), pronouncer.lexicon))
    entries = pronouncer.pronounce_words(grammar.words)
    if unpronounceable := [word for word in grammar.words if word not in entries]:
        problem = f"cannot be pronounced: {format_truncated_list(unpronounceable)}"
        raise InputError(f"{problem}; spell them as said, or give a --lexicon", grammar_path)
    lm = grammar if words is None else build_uniform_model(grammar.words)
    return replace(model, lexicon=pronouncer.lexicon | entries, lm=lm), grammar


def _tokenize_phrases(phrases: Iterable[str], lexicon: Lexicon) -> list[list[str]]:
    """Return the spoken words of each of `phrases`, which may also be one comma-separated string."""
    texts = phrases.split(",") if isinstance(phrases, str) else list(phrases)
    tokenized = list(filter(None, verbalize_transcripts(texts, lexicon)))
    if not tokenized:
        raise InputError("the list of words is empty; give some, such as yes,no")
    return tokenized
