"""Plots of one recording: an alignment over its spectrogram, and a trace of the beam search."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from librosa.display import specshow
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from asr.annotations import Word
from asr.decoder.results import Result, SearchTrace
from asr.errors import InputError
from asr.features.mfcc import FRAME_RATE, MEL_BAND_COUNT, compute_mel_powers
from asr.support.arguments import check_argument_types
from asr.support.files import StrPath
from asr.support.outputs import write_output

SECONDS_PER_PANEL = 6
MAX_PANELS = 20
MAX_PLOTTED_PHONES = 70
_LABEL_HEIGHT = 14  # of the strip for words and phones under the spectrogram, in mel bands
_DYNAMIC_RANGE_DB = 65
_LABEL_STYLE: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False, "clip_on": True}


def plot_alignment(samples: np.ndarray, sample_rate: int, result: Result, path: StrPath) -> None:
    """Write a PNG of the words and phones of `result` under the mel spectrogram of up to two minutes of `samples`."""
    panel_count = min(max(math.ceil(result.seconds / SECONDS_PER_PANEL), 1), MAX_PANELS)
    panel_seconds = min(result.seconds, SECONDS_PER_PANEL)
    powers = compute_mel_powers(samples[: panel_count * SECONDS_PER_PANEL * sample_rate], sample_rate)
    levels_db = 10 * np.log10(powers + 1e-20)
    max_db = levels_db.max()
    figure = Figure(figsize=(14, 2.6 * panel_count), layout="constrained")
    for index, axes in enumerate(figure.subplots(panel_count, squeeze=False)[:, 0]):
        start = index * SECONDS_PER_PANEL
        end = start + panel_seconds
        frames = np.arange(len(levels_db))[start * FRAME_RATE : (start + SECONDS_PER_PANEL) * FRAME_RATE + 1]
        _draw_matrix(axes, frames, levels_db[frames], cmap="Greys", vmin=max_db - _DYNAMIC_RANGE_DB, vmax=max_db)
        _draw_labels(axes, (word for word in result.words if word.end > start and word.start < end))
        axes.set(xlim=(start, end), yticks=[], ylabel="mel bands")
    figure.supxlabel("seconds", fontsize=10)
    _save_figure(figure, path)


@check_argument_types
def plot_search(result: Result, path: StrPath) -> None:
    """Write a PNG of the first segment of `result`: its MFCCs, the active hypotheses over time, and the best path."""
    trace = result.plot
    if trace is None:
        raise InputError("has no search to draw; recognize speech with plot=True", path)
    times = trace.frames / FRAME_RATE
    phone_ids = _select_phones(trace)
    heights = 2.4, max(0.13 * len(phone_ids), 1.5), 1.2
    figure = Figure(figsize=(max(10, 1.5 * np.ptp(times)), sum(heights) + 0.6), layout="constrained")
    mfcc_axes, phone_axes, count_axes = figure.subplots(3, sharex=True, height_ratios=heights)

    scaled_cepstra = trace.cepstra / (trace.cepstra.std(axis=0) + 1e-6)
    _draw_matrix(mfcc_axes, trace.frames, scaled_cepstra, cmap="RdBu_r", vmin=-3, vmax=3)
    _draw_labels(mfcc_axes, trace.words)
    mfcc_axes.set(ylabel="MFCCs, each scaled", yticks=[0, 13, 26, 39])

    image = _draw_matrix(phone_axes, trace.frames, trace.score_deficits[:, phone_ids], cmap="Blues_r", vmin=0, vmax=24)
    figure.colorbar(image, ax=phone_axes, label="nats below the best hypothesis", pad=0.01, aspect=30)
    phone_rows = {trace.phones[phone_id]: row for row, phone_id in enumerate(phone_ids)}
    path_rows = _compute_path_rows(trace.words, phone_rows, times)
    phone_axes.plot(times, path_rows, color="tab:red", linewidth=1.5, label="best path")
    phone_axes.set_yticks(range(len(phone_ids)), list(phone_rows), fontsize=7, parse_math=False)
    phone_axes.set_ylabel("phones with an active hypothesis")
    phone_axes.legend(loc="upper left")

    count_axes.plot(times, trace.token_counts)
    count_axes.set(xlabel="seconds", ylabel="hypotheses", ylim=0, xlim=(times[0], times[-1]))
    _save_figure(figure, path)


def _select_phones(trace: SearchTrace) -> list[int]:
    """Return the ids of the phones to plot: silence, those of the best path in order, then the closest competitors."""
    path_phones = [trace.phones.index(phone.phone) for word in trace.words for phone in word.phones]
    min_deficits = trace.score_deficits.min(axis=0)
    competitors = [phone_id for phone_id in np.argsort(min_deficits, kind="stable") if min_deficits[phone_id] < np.inf]
    return list(dict.fromkeys([0, *path_phones, *competitors]))[:MAX_PLOTTED_PHONES]


def _compute_path_rows(words: Iterable[Word], phone_rows: dict[str, int], times: np.ndarray) -> np.ndarray:
    """Return the plot row of the phone of `words` at each of `times`. Row 0 is silence."""
    rows = np.zeros(len(times))
    for word in words:
        for phone in word.phones:
            rows[(times >= phone.start) & (times < phone.end)] = phone_rows.get(phone.phone, np.nan)
    return rows


def _draw_matrix(axes: Axes, frames: np.ndarray, matrix: np.ndarray, **color_options: Any) -> Any:
    """Draw `matrix`, of shape (frames, columns), with time on the x axis."""
    image = specshow(matrix.T, x_coords=frames / FRAME_RATE, x_axis="s", ax=axes, **color_options)
    axes.set_xlabel("")
    return image


def _draw_labels(axes: Axes, words: Iterable[Word]) -> None:
    axes.set_ylim(-_LABEL_HEIGHT, MEL_BAND_COUNT)
    for word in words:
        axes.vlines([word.start, word.end], -_LABEL_HEIGHT, MEL_BAND_COUNT, color="tab:red", linewidth=0.8)
        axes.vlines([phone.start for phone in word.phones[1:]], -6, 0, color="tab:blue", linewidth=0.6)
        axes.text(word.midpoint, -10, word.word, fontsize=11, color="black", **_LABEL_STYLE)
        for phone in word.phones:
            axes.text((phone.start + phone.end) / 2, -3.5, phone.phone, fontsize=6.5, color="tab:blue", **_LABEL_STYLE)


def _save_figure(figure: Figure, path: StrPath) -> None:
    with write_output(path) as temporary_path:
        figure.savefig(temporary_path, format="png", dpi=100)
