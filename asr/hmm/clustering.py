"""Seeded k-means clustering, which initializes Baum-Welch."""

import warnings

import numpy as np

from asr.hmm.trellis import FloatArray

_MAX_SAMPLE_FRAMES = 5000  # the centroids are fitted to a random subset of this size
_RESTART_COUNT = 4
_LABEL_SMOOTHING = 0.01


def cluster_frames(x: FloatArray, cluster_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return labels [T] below `cluster_count` for `x` [T, D]. The features are scaled to unit variance first."""
    from scipy.cluster.vq import kmeans2, vq  # slow to import

    x = x - x[0]
    std = x.std(axis=0)
    x /= np.where(std > 0, std, 1)
    sample = x if len(x) <= _MAX_SAMPLE_FRAMES else rng.choice(x, _MAX_SAMPLE_FRAMES, replace=False)
    cluster_count = min(cluster_count, len(np.unique(sample, axis=0)))  # k-means++ needs a distinct frame per centroid
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # `smooth_labels` handles empty clusters
        codebooks = [kmeans2(sample, cluster_count, minit="++", seed=rng)[0] for _ in range(_RESTART_COUNT)]
    best_codebook = min(codebooks, key=lambda codebook: (vq(sample, codebook)[1] ** 2).sum())
    return vq(x, best_codebook)[0]


def smooth_labels(labels: np.ndarray, class_count: int) -> FloatArray:
    """Convert `labels` [T] to posteriors [T, class_count] with no zeros, because Baum-Welch never changes a zero."""
    return (np.eye(class_count) * (1 - _LABEL_SMOOTHING) + _LABEL_SMOOTHING / class_count)[labels]
