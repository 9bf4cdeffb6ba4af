"""Plot the figures of docs/hmm.md from the examples on that page."""

import contextlib
import doctest
import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

ROOT = Path(__file__).parents[1]


def run_examples() -> dict[str, Any]:
    """Run the page's examples and return their global variables."""
    variables: dict[str, Any] = {}
    with contextlib.redirect_stdout(io.StringIO()):
        exec(doctest.script_from_examples(Path("docs/hmm.md").read_text(encoding="utf-8")), variables)
    return variables


def plot_umbrellas(figure: Figure, variables: dict[str, Any]) -> None:
    observations = variables["umbrellas"]
    days = np.arange(1, len(observations) + 1)
    axes = figure.subplots()
    axes.bar(days, variables["hmm"].posteriors(observations)[:, 1], color="lightsteelblue", label="γ(wet)")
    axes.plot(
        days, variables["hmm"].viterbi(observations)[0], "o-", drawstyle="steps-mid", color="C1", label="Viterbi path"
    )
    axes.set_xticks(
        days,
        [f"{day}\n{'☂' if umbrella else ''}" for day, umbrella in zip(days, observations, strict=True)],
        fontsize=12,
    )
    axes.set(xlabel="day, and whether an umbrella was seen", ylabel="probability of a wet day")
    axes.legend()


def plot_durations(figure: Figure, variables: dict[str, Any]) -> None:
    max_duration = variables["durations"].shape[1]
    steps = np.arange(1, max_duration + 1)
    panels = figure.subplots(1, 2, sharey=True)
    for state, axes in enumerate(panels):
        axes.bar(steps, variables["durations"][state], color="lightgrey", label="true")
        axes.plot(steps, variables["plain"].chain.durations(max_duration)[state], "s-", color="C1", label="HMM")
        axes.plot(steps, variables["timed"].durations[state], "o-", color="C0", label="HSMM")
        axes.set(title=f"state {state}", xlabel="steps in a stay", xticks=steps[1::2])
    panels[0].set_ylabel("probability")
    panels[0].legend()


def plot_word(figure: Figure, variables: dict[str, Any]) -> None:
    x = variables["openings"]("test", "hello")[0]
    feature_axes, posterior_axes = figure.subplots(2, 1, sharex=True)
    for axes, values, colormap, label in (
        (feature_axes, (x - x.mean(axis=0)) / x.std(axis=0), "RdBu_r", "cepstrum (scaled)"),
        (posterior_axes, variables["words"]["hello"].posteriors(x), "Blues", "state"),
    ):
        extent = (0, 10 * len(x), -0.5, values.shape[1] - 0.5)
        figure.colorbar(axes.imshow(values.T, cmap=colormap, origin="lower", aspect="auto", extent=extent), pad=0.01)
        axes.set_ylabel(label)
    posterior_axes.set_xlabel("milliseconds")


def main() -> None:
    variables = run_examples()
    for name, plot, height_inches in (
        ("umbrellas", plot_umbrellas, 2.8),
        ("durations", plot_durations, 2.8),
        ("word", plot_word, 3.8),
    ):
        figure = Figure(figsize=(8, height_inches), layout="constrained")
        plot(figure, variables)
        figure.savefig(ROOT / f"docs/images/hmm-{name}.png", dpi=100)


if __name__ == "__main__":
    with contextlib.chdir(ROOT):  # the examples, and the functions that they define, use relative paths
        main()
