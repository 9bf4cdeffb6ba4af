"""Inspecting a model and its search: phone HMMs, search traces and the model page. Also a scorer with stored arrays."""

import json
import re
from dataclasses import dataclass, replace

import numpy as np
import pytest
import soundfile
from conftest import DATA, HELLO_TEXT, run_cli

import asr
from asr.acoustic.model import AcousticModel
from asr.acoustic.phone_hmm import find_tied_states
from asr.acoustic.phones import SILENCE
from asr.acoustic.scorer import AcousticScorer, PreparedFrames
from asr.formats.model_page import write_model_page
from asr.formats.plot import plot_search
from asr.hmm import HMM
from asr.model import arrays
from asr.model.record import TrainingPass
from asr.model.storage import save_model

HELLO_PATH = DATA / "hello.wav"


def get_frame_slice(phone):
    return slice(round(100 * phone.start), round(100 * phone.end))


def test_phone_hmm_has_the_models_densities_and_self_loops(recognizer):
    acoustic = recognizer.model.acoustic
    features = recognizer.features(HELLO_PATH)
    hmm = recognizer.phone_hmm("IY", left="L", right="Z")
    states = find_tied_states(acoustic, "IY", "L", "Z")
    assert isinstance(hmm, HMM)
    exact_scores = acoustic.gmms.compute_scores(features, beam=np.inf)
    np.testing.assert_allclose(hmm.emissions.log_densities(features), exact_scores[:, states], 1e-4)
    np.testing.assert_allclose(hmm.transitions.diagonal(), [*acoustic.self_loops[states[:2]], 1], 1e-6)
    assert (acoustic.state_phones[states] == acoustic.phones.index("IY")).all()
    with pytest.raises(asr.InputError, match="no phone 'iy'"):
        recognizer.phone_hmm("iy")


def test_the_spoken_vowels_hmm_has_the_highest_likelihood(recognizer):
    please = recognizer.align(HELLO_PATH, HELLO_TEXT).words[1]
    frames = recognizer.features(HELLO_PATH)[get_frame_slice(please.phones[2])]
    vowels = {name: recognizer.phone_hmm(name, left="L", right="Z") for name in ("IY", "OW", "AA", "ER")}
    assert max(vowels, key=lambda name: vowels[name].log_likelihood(frames)) == "IY"


def test_trace_contains_the_best_path_and_does_not_change_the_result(recognizer, tmp_path):
    result = recognizer.recognize(HELLO_PATH, plot=True)
    trace = result.plot
    assert result == recognizer.recognize(HELLO_PATH)
    assert (trace.score_deficits.min(axis=1) == 0).all()
    assert (trace.token_counts >= np.isfinite(trace.score_deficits).sum(axis=1)).all()
    for phone in (phone for word in result.words for phone in word.phones):
        assert np.isfinite(trace.score_deficits[get_frame_slice(phone), trace.phones.index(phone.phone)]).all()
    with pytest.raises(asr.InputError, match="plot=True"):
        plot_search(recognizer.recognize(HELLO_PATH), tmp_path / "none.png")


def test_trace_reuses_the_scores_of_the_search(recognizer, monkeypatch):
    calls = []
    compute_scores = AcousticModel.compute_scores
    monkeypatch.setattr(AcousticModel, "compute_scores", lambda *args: calls.append(args) or compute_scores(*args))
    recognizer.recognize(HELLO_PATH, plot=True)
    assert len(calls) == 1


def test_plots_are_written_beside_the_output(model_directory, tmp_path):
    silent_path = tmp_path / "silent.wav"
    soundfile.write(silent_path, np.zeros(8000), 8000)
    process = run_cli(
        "recognize", HELLO_PATH, silent_path, "-m", model_directory, "-o", tmp_path / "out/a.txt", "--plot"
    )
    assert process.returncode == 0
    assert "no search to draw" in process.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a.txt", "hello.png"]
    assert (tmp_path / "out/hello.png").read_bytes().startswith(b"\x89PNG")


def test_model_page_lists_every_pass_and_phone_with_html_escaped(recognizer, tmp_path):
    acoustic = recognizer.model.acoustic
    passes = TrainingPass("<b>$x", -61.5, 99), TrainingPass("<b>$x", -58.25, 200)
    model = replace(recognizer.model, passes=passes, acoustic=replace(acoustic, phones=(*acoustic.phones[:-1], "<i>")))
    save_model(model, tmp_path / "model")
    assert json.loads((tmp_path / "model/model.json").read_text())["passes"][1]["log_likelihood"] == -58.25
    write_model_page(tmp_path / "model.html", asr.info(tmp_path / "model"))
    page = (tmp_path / "model.html").read_text("utf-8")
    assert len(re.findall("<figure>", page)) == len(acoustic.phones) - 1
    assert "-58.250" in page and "&lt;i&gt;" in page
    assert "<i>" not in page and "<td><b>" not in page
    assert run_cli("info", DATA / "train.tsv", "--html", tmp_path / "corpus.html").returncode == 1


@dataclass(frozen=True)
class NoiseGateScorer(AcousticScorer):
    """Reads the samples 50 times a second, and allows only silence where their peak is below `threshold`."""

    frame_rate = 50
    threshold: np.ndarray
    is_silence: np.ndarray

    def prepare_frames(self, observations):
        samples = observations.samples
        peaks = [abs(samples[max(center - 160, 0) : center + 160]).max() for center in observations.center_samples]
        indices = np.arange(len(peaks))
        return PreparedFrames(np.column_stack([indices, peaks]), indices)

    def compute_scores(self, frames):
        indices, peaks = frames.T
        assert (indices[:-1] % 2 == 1).all()  # only every second feature frame is scored
        return np.where((peaks < self.threshold)[:, None] & ~self.is_silence, -1000, 0).astype(np.float32)


@pytest.mark.parametrize(("threshold", "text"), [(0, HELLO_TEXT), (2, "")])
def test_registered_scorer_is_saved_and_mixed_with_the_gmms(recognizer, tmp_path, monkeypatch, threshold, text):
    monkeypatch.setitem(arrays.NET_PREFIXES, NoiseGateScorer, "gate")
    stored_names = {"threshold": "threshold", "is_silence": "is_silence"}
    monkeypatch.setitem(arrays._FIELDS_BY_STORED_NAME, NoiseGateScorer, stored_names)
    acoustic = recognizer.model.acoustic
    gate = NoiseGateScorer(np.array(threshold), acoustic.state_phones == SILENCE)
    save_model(replace(recognizer.model, acoustic=replace(acoustic, net=gate)), tmp_path / "model")
    assert asr.load(tmp_path / "model").recognize(HELLO_PATH).text == text
