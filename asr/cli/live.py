"""`asr recognize` on a pipe or the microphone."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from asr.audio.live import open_live_audio
from asr.audio.pipes import STANDARD_INPUT
from asr.cli.output import Output
from asr.corpus import Utterance
from asr.decoder.results import Result, concatenate_results
from asr.errors import InputError
from asr.features.frontend import SampleStream
from asr.formats import LINE_FORMATS

MICROPHONE = Utterance(Path(STANDARD_INPUT), "microphone")  # like a pipe, it leaves no file to link to


def check_live_options(
    format_name: str, *, is_live: bool, partial: bool, needs_whole_recording: bool, has_output_file: bool
) -> None:
    """Raise `InputError` if `--partial` or `--microphone` conflicts with another option."""
    if needs_whole_recording and (is_live or partial):
        raise InputError("--nbest and --plot need a whole recording; leave out --microphone and --partial")
    if partial and format_name not in ("text", "json"):
        raise InputError(f"the {format_name} format does not support --partial; use text or json")
    if partial and has_output_file:
        raise InputError("-o is written only at the end, when --partial is of no use; leave out one of them")
    if partial and not is_live:
        raise InputError("--partial is for live audio; give --microphone, or - for a pipe")


class _InterruptibleReader:
    """Reads audio blocks until the first SIGINT. The second SIGINT raises `KeyboardInterrupt`."""

    def __init__(self, blocks: Iterator[np.ndarray]) -> None:
        self._blocks = blocks
        self._is_reading = False
        self.is_interrupted = False

    def handle_signal(self, *_: object) -> None:
        was_interrupted = self.is_interrupted
        self.is_interrupted = True
        if was_interrupted or self._is_reading:  # a blocking read ends only with an exception
            raise KeyboardInterrupt

    def __iter__(self) -> Iterator[np.ndarray]:
        while (block := self._read_block()) is not None:
            yield block

    def _read_block(self) -> np.ndarray | None:
        try:
            self._is_reading = True
            return None if self.is_interrupted else next(self._blocks, None)
        except KeyboardInterrupt:
            return None
        finally:
            self._is_reading = False


@contextmanager
def open_interruptible_audio(source: Utterance, raw_rate: int | None, sample_rate: int) -> Iterator[SampleStream]:
    """Yield the audio of `source` at `sample_rate`. The first Ctrl+C ends it, so that its results are still written.

    That is the normal way to stop the microphone. For a pipe, `KeyboardInterrupt` is raised afterwards. `raw_rate` is
    the sample rate of headerless input. Only WAV and raw samples are decoded before a pipe closes.
    """
    blocks = open_live_audio(None if source is MICROPHONE else source.path, raw_rate, sample_rate)
    reader = _InterruptibleReader(blocks)
    previous_handler = signal.signal(signal.SIGINT, reader.handle_signal)
    try:
        yield SampleStream(iter(reader), sample_rate)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
        blocks.close()
    if reader.is_interrupted and source is not MICROPHONE:
        raise KeyboardInterrupt


def write_live_results(results: Iterator[Result], audio: SampleStream, source: Utterance, destination: Output) -> None:
    """Write `results` as they come in a line format, or as one result when `audio` ends in a media format."""
    if destination.format_name in LINE_FORMATS:
        destination.write((source, result) for result in results)
    else:
        phrases = [Result((), 0), *results]
        combined = replace(phrases[-1], words=concatenate_results(phrases, 0).words, seconds=audio.seconds)
        destination.write([(source, combined)])
