"""Feature transforms after CMVN: frame splicing, a linear projection, and fMLLR.

Delta features and LDA+MLLT are both projections of spliced frames, so a model stores one matrix for either.
"""

from collections.abc import Sequence

import numpy as np

from asr.features.mfcc import MEL_BAND_COUNT

SPLICE_RADIUS_FRAMES = 4
SPLICED_DIM = (2 * SPLICE_RADIUS_FRAMES + 1) * MEL_BAND_COUNT
FEATURE_DIM = 40
_DELTA_CEPSTRUM_COUNT = 13


def splice_frames(cepstra: np.ndarray) -> np.ndarray:
    """Return a view, (frames, SPLICED_DIM), of each frame of `cepstra` with its neighbours. The edges are repeated."""
    padded = cepstra.take(np.arange(-SPLICE_RADIUS_FRAMES, len(cepstra) + SPLICE_RADIUS_FRAMES), axis=0, mode="clip")
    return np.ndarray((len(cepstra), SPLICED_DIM), padded.dtype, padded, strides=padded.strides)


def project_cepstra(utterances: Sequence[np.ndarray], projection: np.ndarray) -> list[np.ndarray]:
    """Return `splice_frames(cepstra) @ projection`, (frames, FEATURE_DIM), for the cepstra of each of `utterances`.

    Spliced frames that are nine apart are contiguous in memory, so nine matrix products cover them all without a copy.
    """
    radius = SPLICE_RADIUS_FRAMES
    width = 2 * radius + 1
    stops = np.cumsum([len(cepstra) + 2 * radius for cepstra in utterances]).tolist()
    starts = [0, *stops[:-1]]
    group_count = -(-stops[-1] // width)
    padded = np.zeros(((group_count + 1) * width, MEL_BAND_COUNT), np.float32)
    for cepstra, start, stop in zip(utterances, starts, stops, strict=True):
        padded[start : start + radius] = cepstra[0]
        padded[start + radius : stop - radius] = cepstra
        padded[stop - radius : stop] = cepstra[-1]
    frame_stride, item_stride = padded.strides
    strides = frame_stride, width * frame_stride, item_stride
    spliced = np.ndarray((width, group_count, SPLICED_DIM), np.float32, padded, strides=strides)
    features = (spliced @ projection).swapaxes(0, 1).reshape(group_count * width, -1)
    return [features[start : stop - 2 * radius] for start, stop in zip(starts, stops, strict=True)]


def apply_fmllr(features: np.ndarray, fmllr: np.ndarray | None) -> np.ndarray:
    """Return `A x + b` for each frame `x` of `features`, where `fmllr` is `[A b]`. None is the identity."""
    return features if fmllr is None else features @ fmllr[:, :-1].T + fmllr[:, -1]


def build_delta_projection() -> np.ndarray:
    """Return the projection to the first 14 cepstra, and the deltas and delta-deltas of the first 13."""
    delta_filter = np.arange(-2, 3) / 10
    filters = np.ones(1), delta_filter, np.convolve(delta_filter, delta_filter)
    cepstrum_counts = _DELTA_CEPSTRUM_COUNT + 1, _DELTA_CEPSTRUM_COUNT, _DELTA_CEPSTRUM_COUNT
    blocks = [
        np.kron(np.pad(taps, SPLICE_RADIUS_FRAMES - len(taps) // 2)[:, None], np.eye(MEL_BAND_COUNT, count))
        for taps, count in zip(filters, cepstrum_counts, strict=True)
    ]
    return np.hstack(blocks).astype(np.float32)
