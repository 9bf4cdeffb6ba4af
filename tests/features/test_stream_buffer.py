"""The buffer of recent live audio."""

import numpy as np
import pytest

from asr.features.mfcc import compute_mel_powers
from asr.features.stream_buffer import StreamBuffer


@pytest.mark.parametrize("rate", [8000, 16000, 22050])
@pytest.mark.parametrize("seed", range(4))
def test_buffered_frames_match_those_of_the_whole_recording(rate, seed):
    random = np.random.default_rng(seed)
    samples = random.normal(size=(random.integers(1, 9 * rate), 1)).astype(np.float32)
    expected_powers = compute_mel_powers(samples[:, 0], rate)
    buffer = StreamBuffer(rate, max_frames=100)
    blocks = np.split(samples, np.sort(random.integers(len(samples), size=20)))
    for _ in buffer.consume_blocks(blocks, step_frames=12):
        chunk = buffer.get_chunk(buffer.stop - 100, buffer.stop)
        assert len(chunk.powers) == min(buffer.stop, 100)
        if rate % 100 == 0:  # otherwise a frame may be off by a sample
            np.testing.assert_allclose(chunk.powers, expected_powers[chunk.start_frame : buffer.stop], rtol=1e-3)
        assert (chunk.mix == samples[chunk.start_frame * rate // 100 :, 0][: len(chunk.mix)]).all()
    assert buffer.stop == len(expected_powers)
    assert buffer.seconds == len(samples) / rate
