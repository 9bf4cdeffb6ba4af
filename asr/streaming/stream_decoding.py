"""Streaming (online) recognition, in two passes.

The first pass keeps up with the audio. It gives the partial results, and finds the endpoint of each phrase. The phrase
is then decoded again as a whole, as a file would be.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from asr.decoder.decoder import FIRST_PASS_PRUNING, Decoder
from asr.decoder.results import TURN_PAUSE_SECONDS, Result
from asr.features.frontend import SpeechSegment
from asr.features.mfcc import count_feature_frames
from asr.features.stream_buffer import StreamBuffer
from asr.streaming.endpointing import find_endpoint
from asr.streaming.first_pass import MAX_SEARCH_SECONDS, FirstPass, find_separate_channels
from asr.streaming.spotter import Spotter
from asr.streaming.stream_spotting import DetectionQueue, SpottingSearch
from asr.support.workers import WorkerPool

# For unrestricted speech; a `Spotter` has its own.
_STEP_SECONDS = 0.12
_LOOKAHEAD_SECONDS = 0.09

_MAX_HISTORY_SECONDS = 5  # of the same speaker turn, which is decoded again with a phrase


def decode_stream(
    blocks: Iterable[np.ndarray],
    decoder: Decoder,
    decode_segments: Callable[[list[SpeechSegment]], Result],
    *,
    partial: bool,
) -> Iterator[Result]:
    """Yield a result for each phrase in `blocks` and, with `partial`, one for each step between them.

    `decode_segments` is the final pass. It gets a phrase with the preceding part of its turn, which provides language
    model history and more data for speaker adaptation.
    """
    acoustic = decoder.acoustic
    buffer = _create_buffer(decoder)
    create_first_pass = functools.partial(FirstPass, decoder, FIRST_PASS_PRUNING, buffer, has_filler=False)
    first_passes = [create_first_pass()]
    max_segment_frames = acoustic.count_frames(min(decoder.max_segment_seconds, MAX_SEARCH_SECONDS))
    max_phrase_frames = max_segment_frames - acoustic.count_frames(_STEP_SECONDS)
    # In search frames of the stream:
    turn_start = 0
    last_word_stop = 0
    for is_last in buffer.consume_blocks(blocks, count_feature_frames(_STEP_SECONDS)):
        if first_passes[0].channel is None and (channels := find_separate_channels(buffer)):
            first_passes = [create_first_pass(channel=channel, start=first_passes[0].start) for channel in channels]
        updates = [first_pass.update_lattice(0 if is_last else _LOOKAHEAD_SECONDS) for first_pass in first_passes]
        lattices = [lattice for lattice in updates if lattice is not None]
        if not lattices:
            continue
        # All the channels' searches cover the same frames.
        start = first_passes[0].start
        frame_count = lattices[0].frame_count
        endpoint = frame_count + 1 if is_last else find_endpoint(lattices, acoustic, max_phrase_frames)
        if endpoint is None:
            if partial:
                yield first_passes[0].build_partial_result(max((lattice.words for lattice in lattices), key=len))
            continue
        if boundaries := [frame for lattice in lattices for word in lattice.words for frame in word.phone_boundaries]:
            if start + min(boundaries) - last_word_stop > acoustic.count_frames(TURN_PAUSE_SECONDS):
                turn_start = start
            last_word_stop = start + max(boundaries)
        max_history_frames = min(acoustic.count_frames(_MAX_HISTORY_SECONDS), max_segment_frames - frame_count)
        history_frames = max(min(start - turn_start, max_history_frames), 0)
        result = decode_segments(first_passes[0].extract_segments(-history_frames, frame_count + is_last))
        start_time = start / acoustic.frame_rate
        end_time = (start + endpoint) / acoustic.frame_rate
        yield Result(tuple(word for word in result.words if start_time <= word.midpoint < end_time), buffer.seconds)
        for first_pass in first_passes:
            first_pass.restart(endpoint)


def spot_stream(
    blocks: Iterable[np.ndarray], spotter: Spotter, workers: WorkerPool, *, partial: bool
) -> Iterator[Result]:
    """Yield commands or keywords. The mix is searched until two channels have separate speakers, then each channel."""
    buffer = _create_buffer(spotter.proposal_decoder)
    searches = [SpottingSearch(spotter, buffer, workers)]
    queue = DetectionQueue()
    for is_last in buffer.consume_blocks(blocks, count_feature_frames(spotter.step_seconds)):
        if searches[0].channel is None and (channels := find_separate_channels(buffer)):
            start = searches[0].first_pass.start
            searches = [SpottingSearch(spotter, buffer, workers, channel, start) for channel in channels]
        for search in searches:
            queue.add_results(search.detect_results(is_last))
        for result in queue.pop_results(min(search.open_start_time for search in searches)):
            yield replace(result, seconds=buffer.seconds)
        if partial and not queue.has_results:
            yield max((search.get_partial_result() for search in searches), key=lambda result: len(result.words))


def _create_buffer(decoder: Decoder) -> StreamBuffer:
    max_frames = count_feature_frames(MAX_SEARCH_SECONDS + 2 * _MAX_HISTORY_SECONDS)
    return StreamBuffer(decoder.acoustic.front_end.sample_rate, max_frames)
