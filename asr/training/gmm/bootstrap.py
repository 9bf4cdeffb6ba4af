"""Bootstrapping the segmentation of long recordings, with no acoustic model of the language.

The speaking rate gives the approximate text position of each half-minute window. Vowels, which can be identified from
the text alone, are louder than consonants, and pauses fall between words. From that initialization, Baum-Welch with
one Gaussian for each half of a phone finds the true positions. The test of convergence is that two adjacent windows,
which are aligned independently, meet at the same letter.

The windows are subsampled in time, and a *step* is one of their remaining frames. A *label* is a pause or a half of a
phone. The *broad classes* are silence, consonant and vowel.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.signal import oaconvolve

from asr.alignment.recording import RecordingFeatures
from asr.corpus import Utterance
from asr.features.envelope import apply_max_filter, find_runs
from asr.features.frontend import FrontEnd
from asr.features.mfcc import FRAME_RATE, count_feature_frames, get_dct_matrix
from asr.features.pauses import split_at_pauses
from asr.lexicon.transcript import TokenizedTranscript
from asr.support.workers import WorkerPool
from asr.training.data.dataset import select_evenly_spaced
from asr.training.gmm.linear_hmm import PAUSE_LABEL, LinearHmm, compute_forward, compute_posteriors


class _Restart(NamedTuple):
    """The settings of one run of EM. It can converge to a wrong alignment, so several are tried in order."""

    radius_seconds: float  # of the search around the expected position. A large one passes over a long introduction
    class_bonus: float  # in nats, for a label whose broad class is that of the frame
    flip_probability: float = 0.0  # that a phone is moved from the vowels to the consonants, or the reverse


_NARROW_RADIUS_SECONDS = 20
_RESTARTS = (
    _Restart(_NARROW_RADIUS_SECONDS, 0.5),
    _Restart(_NARROW_RADIUS_SECONDS, 0),
    _Restart(80, 0.5),
    _Restart(_NARROW_RADIUS_SECONDS, 0.5, 1),
    _Restart(400, 0.5),
    _Restart(80, 0.5, 1),
    *[_Restart(_NARROW_RADIUS_SECONDS, 0.5, 0.1), _Restart(_NARROW_RADIUS_SECONDS, 0, 0.1), _Restart(40, 0.5, 0.1)] * 4,
)
_ACOUSTIC_SCALES = 0.15, 0.17, 0.2, 0.23, 0.26, *[0.3] * 7  # one for each iteration, annealed to avoid local optima
_PRIOR_FRAMES = 0.03  # for a label that no other window has

# The HMM:
_STATES_PER_PHONE = 2
_STEPS_PER_STATE = 1.5  # frames are subsampled so that this mean holds at any speaking rate
_PAUSE_PROB = 0.1
_PAUSE_SELF_LOOP_PROB = 0.85
_MAX_GAP_STATES = 12  # between consecutive steps; a larger gap is a jump

# The windows:
_WINDOW_FRAMES = count_feature_frames(30)
_CMN_WINDOW_FRAMES = count_feature_frames(4)
_PAUSE_MARGIN_FRAMES = 10  # the interior of a longer pause is removed
_WINDOW_PAIR_COUNT = 10
_MIN_WINDOW_PAIRS = 5  # fewer could all agree by chance
_VOWEL_BANDS = slice(4, 22)
_SILENCE, _CONSONANT, _VOWEL = range(3)

# A wrong alignment reaches neither this fraction nor this number of windows that agree with their neighbors.
_CONVERGED_FRACTION = 0.8
_CONVERGED_WINDOWS = 12
_MIN_AGREEING_WINDOWS = 8  # a model trained on fewer would only learn to confirm them

_MIN_SEGMENT_FRAMES = count_feature_frames(1.5)
_MAX_SEGMENT_FRAMES = count_feature_frames(30)

type LabeledSegment = tuple[Utterance, list[str]]  # a clip and its words


class _Text(NamedTuple):
    source: Utterance
    words: list[str]
    hmm: LinearHmm
    word_counts: np.ndarray  # (states,) the number of words that end at or before each state
    states_per_second: float


class _Window(NamedTuple):
    text: _Text
    features: np.ndarray  # (steps, dimensions)
    broad_classes: np.ndarray  # (steps,) estimated from loudness
    frame_indices: np.ndarray  # (steps,) in the recording
    expected_start: int  # the first state, according to the speaking rate
    expected_end: int


def bootstrap_segments(
    recordings: Iterable[tuple[Utterance, RecordingFeatures, TokenizedTranscript]],
    recording_count: int,
    front_end: FrontEnd,
    workers: WorkerPool,
) -> list[LabeledSegment]:
    """Return a few minutes of `recordings` as segments between pauses, most of which have the correct words.

    The windows are divided evenly among `recording_count` recordings. The result is empty if no restart converges.
    """
    phone_ids: dict[str, int] = {}
    windows: list[_Window] = []
    all_pronunciations: list[list[int]] = []
    pair_count = math.ceil(_WINDOW_PAIR_COUNT / recording_count)
    for source, recording, transcript in recordings:
        lexicon = transcript.lexicon
        word_phones = (lexicon[word][0].phones if word in lexicon else [""] * 4 for word in transcript.words)
        pronunciations = [[phone_ids.setdefault(phone, len(phone_ids)) for phone in phones] for phones in word_phones]
        all_pronunciations += pronunciations
        windows += _extract_windows(source, recording, transcript.words, pronunciations, front_end, pair_count)
    if not windows:
        return []
    detected_vowels = detect_vowels(all_pronunciations, len(phone_ids))
    best_paths: list[tuple[_Window, np.ndarray]] = []
    rng = np.random.default_rng(0)
    for restart in _RESTARTS:
        is_vowel = detected_vowels ^ (rng.random(len(detected_vowels)) < restart.flip_probability)
        label_classes = np.append(_SILENCE, np.where(is_vowel, _VOWEL, _CONSONANT).repeat(_STATES_PER_PHONE))
        best_paths = max(best_paths, _run_em(windows, label_classes, restart, workers), key=len)
        if len(best_paths) >= min(_CONVERGED_FRACTION * len(windows), _CONVERGED_WINDOWS):
            break
    if len(best_paths) < _MIN_AGREEING_WINDOWS:
        return []
    return [segment for window, path in best_paths for segment in _extract_segments(window, path)]


def detect_vowels(pronunciations: Sequence[Sequence[int]], phone_count: int) -> np.ndarray:
    """Return whether each phone id is a vowel, from the words' `pronunciations` alone (Moler and Morrison, 1983).

    Vowels and consonants tend to alternate, so the lowest eigenvector of the normalized adjacency counts separates
    them. The vowels are the group with the more frequent phones.
    """
    adjacency = np.zeros((phone_count, phone_count))
    word_types = set(map(tuple, pronunciations))  # with token counts, a few frequent words would dominate
    bigrams = [pair for phones in word_types for pair in pairwise(phones) if pair[0] != pair[1]]
    np.add.at(adjacency, tuple(np.array(bigrams, np.int64).reshape(-1, 2).T), 1)
    adjacency += adjacency.T
    degrees = adjacency.sum(axis=1) + 1
    _, eigenvectors = np.linalg.eigh(adjacency / np.sqrt(np.outer(degrees, degrees)))
    group = eigenvectors[:, 0] > 0
    counts = np.bincount(np.concatenate(pronunciations), minlength=phone_count)
    return group if counts[group] @ counts[group] > counts[~group] @ counts[~group] else ~group


def _extract_windows(
    source: Utterance,
    recording: RecordingFeatures,
    words: list[str],
    pronunciations: list[list[int]],
    front_end: FrontEnd,
    max_pairs: int,
) -> Iterator[_Window]:
    """Yield up to `max_pairs` pairs of adjacent windows, evenly spaced over `recording`."""
    segment = recording.segment
    frames = np.flatnonzero(~segment.is_quiet)  # quiet frames were amplified to speech level, but may be noise
    levels_db = segment.cepstra @ get_dct_matrix()[_VOWEL_BANDS].mean(axis=0)
    classes = _classify_frames(levels_db, recording.segment_bounds, frames)
    is_near_speech = apply_max_filter(classes != _SILENCE, _PAUSE_MARGIN_FRAMES)
    frames = frames[is_near_speech]
    classes = classes[is_near_speech]
    if len(frames) < 2 * _CMN_WINDOW_FRAMES:
        return
    hmm = _build_hmm(pronunciations)
    state_count = len(hmm.labels)
    text = _Text(source, words, hmm, np.cumsum(hmm.labels == PAUSE_LABEL), state_count / len(frames) * FRAME_RATE)
    cumulative_speech = np.cumsum(classes != _SILENCE)
    frames_per_step = np.clip(cumulative_speech[-1] / (state_count - len(words)) / _STEPS_PER_STATE, 1, 8)
    pair_count = max(math.ceil(len(frames) / (2 * _WINDOW_FRAMES)), min(max_pairs, _MIN_WINDOW_PAIRS))
    boundaries = np.linspace(0, len(frames), 2 * pair_count + 1).astype(int).tolist()
    for pair_start in select_evenly_spaced(range(0, len(boundaries) - 1, 2), max_pairs):
        for start, stop in pairwise(boundaries[pair_start : pair_start + 3]):
            cepstra = _apply_sliding_cmn(segment.cepstra[frames[start:stop]], classes[start:stop] != _SILENCE)
            steps = np.arange(0, stop - start, frames_per_step).astype(int)
            features = front_end.compute_features(cepstra)[steps]
            frame_indices = segment.frame_indices[frames[start + steps]]
            expected_states = cumulative_speech[[start, stop - 1]] * (state_count - 1) // cumulative_speech[-1]
            yield _Window(text, features, classes[start + steps], frame_indices, *expected_states)


def _apply_sliding_cmn(cepstra: np.ndarray, is_speech: np.ndarray) -> np.ndarray:
    """Subtract a sliding mean of the speech frames, as the speaker or the microphone may change at any time."""
    weights = is_speech[:, None] + 0.01
    taper = np.hanning(_CMN_WINDOW_FRAMES)[:, None]
    means = oaconvolve(cepstra * weights, taper, "same", axes=0) / oaconvolve(weights, taper, "same", axes=0)
    return (cepstra - means).astype(np.float32)


def _classify_frames(levels_db: np.ndarray, segment_bounds: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Return the broad class of each of `frames`, from `levels_db` normalized within each of the segments.

    A frame is silence if it is nearer the lowest level than the highest, and else a vowel if above its neighbors.
    """
    segments = np.split(levels_db[frames], np.searchsorted(frames, segment_bounds[1:-1]))
    relative_db = np.concatenate([levels - np.quantile(levels, 0.9) for levels in segments if len(levels)])
    smoothed_db = _compute_moving_average(relative_db, 15)
    is_speech = smoothed_db > np.quantile(smoothed_db, [0.05, 0.9]).mean()
    is_peak = _compute_moving_average(relative_db, 3) > _compute_moving_average(relative_db, 21)
    return np.where(is_speech, np.where(is_peak, _VOWEL, _CONSONANT), _SILENCE)


def _compute_moving_average(values: np.ndarray, width: int) -> np.ndarray:
    """Average `values` over `width` frames. Unlike in `compute_moving_mean`, the edges are padded with zeros."""
    return oaconvolve(values, np.ones(width) / width, "same")


def _build_hmm(pronunciations: list[list[int]]) -> LinearHmm:
    """Build the HMM of a text: the states of each word's phones, and then an optional pause."""
    label_list = []
    for phones in pronunciations:
        label_list += [1 + _STATES_PER_PHONE * phone + state for phone in phones for state in range(_STATES_PER_PHONE)]
        label_list.append(PAUSE_LABEL)
    labels = np.array(label_list, np.uint32)
    is_pause = labels == PAUSE_LABEL
    self_loop_probs = np.where(is_pause, _PAUSE_SELF_LOOP_PROB, 1 - 1 / _STEPS_PER_STATE)
    forward_probs = np.roll(1 - self_loop_probs, 1) * np.where(is_pause, _PAUSE_PROB, 1)
    skip_probs = np.roll(1 - self_loop_probs, 2) * np.roll(is_pause, 1) * (1 - _PAUSE_PROB)
    return LinearHmm(labels, *(probs.astype(np.float32) for probs in (self_loop_probs, forward_probs, skip_probs)))


class _TiedGaussians(NamedTuple):
    """The statistics of one Gaussian for each label, with one full covariance for all."""

    counts: np.ndarray  # (labels,) Σ γ
    sums: np.ndarray  # (labels, dimensions) Σ γ x
    precision: np.ndarray  # (dimensions, dimensions) Σ⁻¹


def _run_em(
    windows: Sequence[_Window], label_classes: np.ndarray, restart: _Restart, workers: WorkerPool
) -> list[tuple[_Window, np.ndarray]]:
    """Run Baum-Welch from posteriors that are uniform over the labels of each step's broad class.

    Return the windows that agree with the other window of their pair, each with the most probable state of each step.
    """
    x = np.concatenate([window.features for window in windows]).astype(np.float64)
    x -= x.mean(axis=0)
    window_features = np.split(x, np.cumsum([len(window.features) for window in windows])[:-1])
    class_masks = [window.broad_classes[:, None] == label_classes for window in windows]
    gammas: Sequence[np.ndarray] = [mask / mask.sum(axis=1, keepdims=True).clip(1) for mask in class_masks]
    was_converged = False
    for acoustic_scale in _ACOUSTIC_SCALES:
        counts = sum(gamma.sum(axis=0) for gamma in gammas) + np.full(len(label_classes), _PRIOR_FRAMES)
        sums = np.sum([gamma.T @ features for gamma, features in zip(gammas, window_features, strict=True)], axis=0)
        covariance = (x.T @ x - sums.T @ (sums / counts[:, None])) / len(x)
        gaussians = _TiedGaussians(counts, sums, np.linalg.inv(covariance + 1e-3 * np.eye(len(covariance))))
        inputs = zip(windows, window_features, class_masks, gammas, strict=True)
        results = workers.map(partial(_realign_window, gaussians, acoustic_scale, restart), inputs)
        gammas, paths = zip(*results, strict=True)
        # Windows 2k and 2k + 1 are a pair.
        agreeing = [n for n in range(len(windows)) if abs(paths[n & ~1][-1] - paths[n | 1][0]) <= _MAX_GAP_STATES]
        is_converged = len(agreeing) >= _CONVERGED_FRACTION * len(windows)
        if is_converged and was_converged and acoustic_scale == _ACOUSTIC_SCALES[-1]:
            break
        was_converged = is_converged
    return [(windows[index], paths[index]) for index in agreeing]


def _realign_window(
    gaussians: _TiedGaussians,
    acoustic_scale: float,
    restart: _Restart,
    inputs: tuple[_Window, np.ndarray, np.ndarray, np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Run the E step on one window. Return its new γ, (steps, labels), and the most probable state of each step.

    `inputs` are the window, its centered features, whether each label has each step's broad class, and its old γ.
    """
    window, x, class_mask, gamma = inputs
    # The means leave out this window's statistics, or it would only confirm its previous alignment.
    means = (gaussians.sums - gamma.T @ x) / (gaussians.counts - gamma.sum(axis=0))[:, None]
    scaled_means = means @ gaussians.precision
    log_b = x @ scaled_means.T - 0.5 * (means * scaled_means).sum(axis=1)  # x Σ⁻¹ μ − ½ μ Σ⁻¹ μ, plus a constant
    log_b = acoustic_scale * log_b + restart.class_bonus * class_mask
    b = np.exp((log_b - log_b.max(axis=1, keepdims=True)).clip(-20)).astype(np.float32)

    text = window.text
    radius = int(restart.radius_seconds * text.states_per_second) + _MAX_GAP_STATES
    states = slice(max(window.expected_start - radius, 0), min(window.expected_end + radius, len(text.hmm.labels)))
    exponent = -4 if restart.radius_seconds == _NARROW_RADIUS_SECONDS else -1
    start_probs = _compute_position_prior(text, states, window.expected_start, radius, exponent)
    end_probs = _compute_position_prior(text, states, window.expected_end, radius, exponent)
    hmm = text.hmm.slice_states(states)
    alpha = np.empty((len(b), len(hmm.labels)), np.float32)
    compute_forward(hmm, b, start_probs, alpha)
    gamma, path = compute_posteriors(hmm, b, end_probs, alpha)
    return gamma, states.start + path


def _compute_position_prior(text: _Text, states: slice, expected_state: int, radius: int, exponent: int) -> np.ndarray:
    """Return Student's t distribution over `states`, centered on `expected_state`, with tails set by `exponent`.

    Its scale is a fifth of `radius`, but less near the ends of `text`, where the speaking rate has had less time to
    drift.
    """
    seconds_from_end = min(expected_state, len(text.hmm.labels) - expected_state) / text.states_per_second
    scale = radius / 5 * min(1, 0.1 + np.sqrt(seconds_from_end / 120))
    densities = (1 + ((np.arange(states.start, states.stop) - expected_state) / scale) ** 2) ** exponent
    return (densities / densities.sum()).astype(np.float32)


def _extract_segments(window: _Window, path: np.ndarray) -> Iterator[LabeledSegment]:
    """Yield the segments between midpoints of aligned pauses, except those in which the state sequence `path` jumps."""
    text = window.text
    frames = window.frame_indices
    pauses = find_runs(text.hmm.labels[path] == PAUSE_LABEL)
    midpoints = [(pause.start + pause.stop) // 2 for pause in pauses if pause.stop > pause.start + 2]
    positions = [*frames[midpoints].tolist(), math.inf]
    # With equal pause lengths and `max_length` 0, each cut is at the first pause far enough from the last cut.
    cuts = split_at_pauses(positions, [0] * len(positions), positions[0], _MIN_SEGMENT_FRAMES, max_length=0)
    boundaries = [*midpoints[:1], *(midpoints[index] for index in cuts)]
    for start, stop in pairwise(boundaries):
        words = text.words[text.word_counts[path[start]] : text.word_counts[path[stop]]]
        has_jump = np.abs(np.diff(path[start:stop])).max(initial=0) > _MAX_GAP_STATES
        if words and frames[stop] - frames[start] <= _MAX_SEGMENT_FRAMES and not has_jump:
            yield text.source.crop(int(frames[start]) / FRAME_RATE, int(frames[stop]) / FRAME_RATE), words
