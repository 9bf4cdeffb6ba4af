"""Capture from the system's default microphone, through sounddevice."""

import logging
import queue
from collections.abc import Generator, Iterator

import numpy as np

from asr.audio.samples import AudioBlock
from asr.errors import InputError

log = logging.getLogger(__name__)

BLOCK_SECONDS = 0.02
MAX_QUEUED_SECONDS = 600
SILENCE_TIMEOUT_SECONDS = 5  # for a device that delivers only zeros, or no blocks at all


def read_microphone_blocks() -> Generator[AudioBlock]:
    """Yield mono blocks at the device's sample rate until closed. Blocks are queued while the consumer is busy."""
    try:
        import sounddevice
    except ImportError:
        raise InputError('the microphone needs sounddevice; run pip install ".[microphone]" in the clone') from None
    except OSError:
        raise InputError("the microphone needs PortAudio; install it, as with: apt install libportaudio2") from None
    block_queue: queue.SimpleQueue[np.ndarray] = queue.SimpleQueue()
    try:
        device = sounddevice.query_devices(kind="input")
        sample_rate = round(device["default_samplerate"])
        with sounddevice.InputStream(
            sample_rate,
            round(BLOCK_SECONDS * sample_rate),
            channels=1,
            dtype="float32",
            latency="low",
            callback=lambda samples, *_: block_queue.put(samples.copy()),
        ):
            log.info("Listening to %s. Ctrl+C stops.", device["name"])
            yield from (AudioBlock(samples, sample_rate) for samples in _consume_queue(block_queue))
    except sounddevice.PortAudioError as error:
        raise InputError(
            f"no microphone could be opened ({error}); choose one in the system's sound settings"
        ) from None


def _consume_queue(block_queue: queue.SimpleQueue[np.ndarray]) -> Iterator[np.ndarray]:
    """Yield the blocks in `block_queue`. Raise `InputError` if the device stops or the consumer lags too far."""
    block_count = 0
    has_signal = False
    while block_queue.qsize() * BLOCK_SECONDS < MAX_QUEUED_SECONDS:
        try:
            samples = block_queue.get(timeout=SILENCE_TIMEOUT_SECONDS)
        except queue.Empty:
            raise InputError("the microphone has stopped sending sound; check that it is plugged in") from None
        block_count += 1
        has_signal = has_signal or bool(samples.any())
        if block_count == round(SILENCE_TIMEOUT_SECONDS / BLOCK_SECONDS) and not has_signal:
            log.warning("The microphone gives only zeros; check that it is not muted, and that this program may use it")
        yield samples
    raise InputError(f"{MAX_QUEUED_SECONDS} s of microphone audio are queued and unprocessed; read the results sooner")
