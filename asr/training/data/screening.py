"""Selecting the usable utterances of a corpus from their transcripts and audio headers, without decoding any audio."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from asr.alignment.recording import MAX_RECORDING_HOURS, TOO_LONG_MESSAGE
from asr.audio import AudioInfo, Clip, probe_audio
from asr.corpus import Utterance
from asr.errors import InputError, format_truncated_list
from asr.text.tokenizer import tokenize_transcript

log = logging.getLogger(__name__)

MAX_SAMPLE_RATE = 16_000  # speech carries little information above 8 kHz

type Durations = Mapping[Path | Clip, float]  # in seconds, by `Utterance.audio`


class ScreenedCorpus(NamedTuple):
    utterances: list[Utterance]
    sample_rate: int  # the highest rate that 90% of the utterances reach, up to `MAX_SAMPLE_RATE`
    durations: Durations


def screen_utterances(utterances: Sequence[Utterance]) -> ScreenedCorpus:
    """Keep those of `utterances` that have words and a readable header, and log the others."""
    usable = []
    headers = {}
    empty_names = []
    errors = []
    for utterance in utterances:
        if not tokenize_transcript(utterance.text or ""):
            empty_names.append(utterance.name)
            continue
        try:
            headers[utterance.audio] = probe_utterance(utterance)
        except InputError as error:
            errors.append(error)
            continue
        usable.append(utterance)
    if not usable and errors:
        raise InputError(f"none of the {len(errors):,} recordings can be used. The first: {errors[0]}")
    if not usable:
        raise InputError(f"the transcripts hold no words; fill them in for {format_truncated_list(empty_names)}")
    for probe_error in errors:
        log.error("%s", probe_error)
    if empty_names:
        name_list = format_truncated_list(empty_names)
        log.warning("Left out %s with an empty transcript: %s", f"{len(empty_names):,}", name_list)
    sample_rates = sorted(headers[utterance.audio].sample_rate for utterance in usable)
    durations = {audio: header.duration for audio, header in headers.items()}
    return ScreenedCorpus(usable, min(MAX_SAMPLE_RATE, sample_rates[len(usable) // 10]), durations)


def probe_utterance(utterance: Utterance) -> AudioInfo:
    """Read the audio header of `utterance`. Raise `InputError` if it is unreadable or too long to align."""
    header = probe_audio(utterance.audio)
    if header.duration > 3600 * MAX_RECORDING_HOURS:
        raise InputError(TOO_LONG_MESSAGE, str(utterance.audio))
    return header
