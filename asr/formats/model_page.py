"""A model as one web page: its training log likelihood curve, and each phone's HMM."""

from importlib.resources import files
from io import StringIO
from itertools import groupby
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from asr.acoustic.model import AcousticModel
from asr.acoustic.phone_hmm import find_tied_states
from asr.acoustic.phones import SILENCE, SPECIAL_PHONES, UNKNOWN
from asr.errors import InputError
from asr.model.record import TrainingPass
from asr.support.arguments import check_argument_types
from asr.support.files import StrPath
from asr.support.outputs import write_text
from asr.tasks.info import Info


@check_argument_types
def write_model_page(path: StrPath, info: Info) -> None:
    """Write the page to `path`. `info` is the result of `asr.info` for a model."""
    model = info.model
    if model is None:
        raise InputError("can show only a model, and this is a corpus; leave out --html", path)
    assets = files(__package__)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    page = environment.from_string(assets.joinpath("model_page.html").read_text("utf-8")).render(
        css=assets.joinpath("page.css").read_text("utf-8"),
        info=info,
        passes=model.passes,
        curve=_render_svg(plot_likelihood_curve(model.passes)) if model.passes else "",
        phones=_describe_phones(model.acoustic),
        has_context=len(model.acoustic.tree.internal_nodes) > 0,
    )
    write_text(path, page)


def plot_likelihood_curve(passes: tuple[TrainingPass, ...]) -> Figure:
    """Plot the log likelihood of `passes`, with a line for each stage."""
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    axes = figure.subplots()
    lines = {}
    for stage, group in groupby(range(len(passes)), lambda index: passes[index].stage):
        indices = list(group)
        values = [passes[index].log_likelihood for index in indices]
        (lines[stage.replace("$", r"\$")],) = axes.plot(np.add(indices, 1), values, "o-")
    axes.set(xlabel="pass of Baum-Welch", ylabel="log likelihood of a frame")
    axes.locator_params("x", integer=True)
    axes.legend(lines.values(), lines)
    axes.grid(alpha=0.3)
    return figure


def _render_svg(figure: Figure) -> str:
    buffer = StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    document = buffer.getvalue()
    return document[document.index("<svg") :]


def _describe_phones(acoustic: AcousticModel) -> list[dict[str, Any]]:
    """Return the template's values for the HMM of each phone, in the context of silence."""
    gmms = acoustic.gmms
    silence = SPECIAL_PHONES[SILENCE]
    tied_state_counts = acoustic.phone_state_mask.sum(axis=1)
    gaussian_counts = np.diff(gmms.state_offsets)
    state_means = np.add.reduceat(gmms.weights[:, None] * gmms.means, gmms.state_offsets[:-1])
    descriptions = []
    for phone_id, name in enumerate(acoustic.phones):
        if phone_id == UNKNOWN:
            continue
        states = find_tied_states(acoustic, name, silence, silence)
        self_loops = acoustic.self_loops[states]
        mean_frame_count = (1 / (1 - self_loops)).sum()  # a state's duration has a geometric distribution
        colors = np.tanh(state_means[states] / 3).round(2)
        descriptions.append(
            {
                "name": name,
                "milliseconds": mean_frame_count * 1000 / acoustic.frame_rate,
                "tied": tied_state_counts[phone_id],
                "states": list(
                    zip(self_loops.tolist(), gaussian_counts[states].tolist(), colors.tolist(), strict=True)
                ),
            }
        )
    return descriptions
