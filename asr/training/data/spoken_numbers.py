"""Verbalizing the numbers in transcripts as they were spoken, so that no model is trained on the wrong reading.

Only English numbers have alternative readings, so the bundled English model selects one by forced alignment.
"""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from asr.acoustic.model import AcousticModel
from asr.alignment.aligned_text import AlignedToken
from asr.alignment.aligner import align_all_unadapted
from asr.alignment.backends import load_recording
from asr.corpus import Utterance
from asr.errors import InputError
from asr.lexicon.dictionary import Lexicon
from asr.lexicon.pronouncer import verbalize_transcripts
from asr.lexicon.transcript import TokenizedTranscript, parse_transcript, tokenize_with_readings
from asr.model.storage import read_model
from asr.support.workers import WorkerPool
from asr.text.tokenizer import is_numeric, tokenize_transcript
from asr.training.data.vocabulary import get_texts

log = logging.getLogger(__name__)

_TRAILING_PUNCTUATION = re.compile(r"""(?<![\s.,;:!?…"”)])[\s.,;:!?…"”)]*\Z""")


def spell_numbers(sources: Sequence[Utterance], lexicon: Lexicon, jobs: int | None) -> list[Utterance]:
    """Return `sources`, with the spoken words in place of each number that has several readings in `lexicon`."""
    ambiguous = [
        source for source in dict.fromkeys(sources) if _has_number(source.text or "") and _is_ambiguous(source, lexicon)
    ]
    if not ambiguous:
        return list(sources)
    model = read_model(None)
    pronouncer = model.create_pronouncer()
    words = chain.from_iterable(verbalize_transcripts(get_texts(ambiguous), lexicon))
    pronouncer.pronounce_words(words, quiet=True)  # `prepare_language` logs the G2P guesses that the model keeps
    transcripts = {source: parse_transcript(source.text or "", pronouncer, lexicon) for source in ambiguous}
    with WorkerPool(jobs) as workers:
        texts = workers.map(lambda source: _verbalize_text(model.acoustic, source, transcripts[source]), ambiguous)
        verbalized_texts = dict(zip(ambiguous, texts, strict=True))
    log.info("Chose the readings of the numbers in %s recordings from their audio.", f"{len(ambiguous):,}")
    return [replace(source, text=verbalized_texts.get(source, source.text)) for source in sources]


def _has_number(text: str) -> bool:
    return any(map(is_numeric, tokenize_transcript(text)))


def _is_ambiguous(source: Utterance, lexicon: Lexicon) -> bool:
    _, readings = tokenize_with_readings(source.text or "", lexicon)
    return any(len(slot) > 1 for slot in readings.values())


def _verbalize_text(acoustic: AcousticModel, source: Utterance, transcript: TokenizedTranscript) -> str:
    """Return the text with its numbers verbalized, or unchanged if it cannot be aligned. That is reported later."""
    try:
        backend = load_recording(source.audio, acoustic, quiet=True)
    except InputError:
        return transcript.text
    aligned_text = align_all_unadapted(backend, transcript)
    return "".join(map(_verbalize_token, chain.from_iterable(aligned_text.passages))) or transcript.text


def _verbalize_token(token: AlignedToken) -> str:
    """Return the spoken words of a numeric `token`. Trailing punctuation stays, as segmentation splits there."""
    if not _has_number(token.text):
        return token.text
    return " ".join(word.word for word in token.words) + _TRAILING_PUNCTUATION.findall(token.text)[0]
