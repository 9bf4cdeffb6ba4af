"""The stages of GMM training, and the models that the whole recipe produces."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import takewhile

import numpy as np
import pytest
import soundfile
import soxr
from conftest import DATA, HELLO_TEXT, read_sample_rows, run_cli, write_manifest

import asr
from asr.acoustic.phones import collect_phone_names
from asr.acoustic.transcripts import IndexedTranscripts
from asr.acoustic.tree import build_monophone_tree, look_up_states
from asr.corpus import read_corpus
from asr.features.frontend import FrontEnd
from asr.support.workers import WorkerPool
from asr.training import recipe
from asr.training.data.dataset import TrainingSet
from asr.training.data.language import prepare_language
from asr.training.data.vocabulary import build_vocabulary, get_texts
from asr.training.gmm import monophones, refinement
from asr.training.gmm.baum_welch import run_baum_welch, run_e_step
from asr.training.gmm.monophones import create_flat_model
from asr.training.gmm.sat import run_final_passes
from asr.training.state import TrainingState
from asr.training.validation import split_held_out


@pytest.fixture(scope="module")
def initial_state():
    """The input of the first stage, on half of the sample corpus."""
    sources = read_corpus(DATA / "train.tsv")[::2]
    vocabulary = build_vocabulary(get_texts(sources), DATA / "lexicon.txt")
    phones = collect_phone_names(vocabulary.lexicon)
    transcripts = IndexedTranscripts.from_sentences(vocabulary.sentences, vocabulary.lexicon, phones)
    with WorkerPool(2) as workers, closing(TrainingSet(sources, transcripts, workers, FrontEnd(16000))) as dataset:
        utterances, held_out = split_held_out(dataset.utterances, 0.1, 2)
        model = create_flat_model(dataset, utterances)
        yield TrainingState(dataset, model, utterances, held_out, language=prepare_language(vocabulary))


def take_snapshot(state):
    """Copy the bytes of every number in `state`, grouped by name."""
    model = state.model
    all_utterances = state.dataset.utterances
    splits = all_utterances, state.utterances, state.held_out
    groups = {
        "model": [model.front_end.projection, *model.tree, model.self_loops],
        "GMMs": [array for gmms in (model.gmms, model.sat_gmms) if gmms for array in gmms.get_arrays().values()],
        "utterances": [[utterance.corpus_index for utterance in split] for split in splits],
        "features": [state.compute_features(all_utterances).quantized],
        "alignments": [
            value for utterance, alignment in state.alignments.items() for value in (utterance.corpus_index, *alignment)
        ],
        "fMLLRs": [value for item in state.fmllrs.items() for value in item],
        "reports": [state.passes, state.validation_summary],
    }
    return {name: [np.asarray(value).tobytes() for value in values] for name, values in groups.items()}


def compute_log_likelihood(state, utterances):
    return run_e_step(state, state.compute_features(utterances), utterances).passes[-1].log_likelihood


def select_sat_gmms(state):
    return replace(state, model=replace(state.model, gmms=state.model.sat_gmms))


def test_trained_model_recognizes_unseen_sentences(recognizer):
    assert asr.evaluate(DATA / "test.tsv", recognizer).rate < 0.03
    assert recognizer.recognize(DATA / "hello.wav").text == HELLO_TEXT


def test_exact_baum_welch_increases_likelihood_monotonically(initial_state):
    state = initial_state
    utterances = state.utterances[::2]
    features = state.compute_features(utterances)
    exact_options = {"beams": (np.inf,), "min_posterior": 0.0, "acoustic_scale": 1.0}
    for mixture_size in (1, 2, 4):
        gaussian_counts = [mixture_size * state.model.tree.state_count] * 6
        state = run_baum_welch(state, features, utterances, gaussian_counts, **exact_options)
        assert np.diff([training_pass.log_likelihood for training_pass in state.passes[-6:]]).min() > 0
    assert len(state.model.gmms.weights) > 2 * state.model.tree.state_count


def test_stages_are_deterministic_and_do_not_mutate_their_input(initial_state):
    state = initial_state
    for stage in recipe.select_stages():
        input_snapshot = take_snapshot(state)
        output = stage.run(state)
        assert take_snapshot(state) == input_snapshot, stage.title
        assert take_snapshot(stage.run(state)) == take_snapshot(output), stage.title
        state = output
    assert state.fmllrs
    assert len(state.alignments) == len(state.dataset.utterances)


def test_refinement_improves_held_out_likelihood_within_its_limits(initial_state, monkeypatch):
    coarse = initial_state
    for stage in takewhile(lambda stage: stage.function is not refinement.refine_states, recipe.select_stages()):
        coarse = stage.run(coarse)
    coarse = select_sat_gmms(coarse)
    coarse_state_count = coarse.model.tree.state_count
    refined = refinement.refine_states(coarse)
    assert 2 * coarse_state_count < refined.model.tree.state_count <= 4 * coarse_state_count
    baseline = compute_log_likelihood(coarse, coarse.held_out)
    assert compute_log_likelihood(select_sat_gmms(refined), refined.held_out) > baseline + 0.5
    assert run_final_passes(refined).model.tree is coarse.model.tree

    monkeypatch.setattr(refinement, "MAX_GAUSSIANS", len(coarse.model.gmms.weights) * 3 // 2)
    assert refinement.refine_states(coarse).model.tree.state_count == pytest.approx(1.5 * coarse_state_count, abs=1)
    monkeypatch.setattr(refinement, "MAX_SPEAKERS", 1)
    assert refinement.refine_states(coarse) is coarse


def test_passes_are_stored_and_likelihood_rises_within_each_stage(recognizer, model_directory):
    passes = recognizer.model.passes
    assert asr.load(model_directory).model.passes == passes
    assert asr.adapt(DATA / "test.tsv", model_directory).model.passes == passes
    for title in ("Flat start", "Monophones", "Growing mixtures", "Final passes"):
        first, *_, last = (training_pass for training_pass in passes if training_pass.stage == title)
        assert last.log_likelihood > first.log_likelihood, title
    assert passes[0].gaussians == 3 * len(recognizer.model.acoustic.phones)


def test_pass_likelihood_includes_the_fmllr_jacobian(initial_state):
    """Scaling the features and the model by the same factor must not change the likelihood."""
    gmms = initial_state.model.gmms
    utterances = initial_state.utterances[:3]
    scaled_state = replace(
        initial_state,
        model=replace(initial_state.model, gmms=replace(gmms, means=gmms.means / 2, variances=gmms.variances / 4)),
        fmllrs={utterance.speaker_id: np.eye(40, 41, dtype=np.float32) / 2 for utterance in utterances},
    )
    expected = compute_log_likelihood(initial_state, utterances)
    assert compute_log_likelihood(scaled_state, utterances) == pytest.approx(expected, abs=0.01)


def test_stages_use_the_topology_of_the_initial_model(tmp_path, monkeypatch):
    monkeypatch.setattr(monophones, "build_monophone_tree", partial(build_monophone_tree, states_per_phone=2))
    rows = read_sample_rows()[::3]
    asr.train(write_manifest(tmp_path / "train.tsv", rows), lexicon=DATA / "lexicon.txt").save(tmp_path / "model")
    recognizer = asr.load(tmp_path / "model")
    assert recognizer.model.acoustic.states_per_phone == 2
    assert recognizer.recognize(rows[0][0]).text == rows[0][2]


@pytest.mark.parametrize(
    ("until", "is_tied", "has_lda"),
    [("Monophones", False, False), ("triphones", True, False), ("LDA+MLLT", True, True)],
)
def test_until_trains_a_simpler_model_on_the_whole_corpus(until, is_tied, has_lda, tmp_path):
    asr.train(DATA / "train.tsv", lexicon=DATA / "lexicon.txt", until=until).save(tmp_path / "model")
    recognizer = asr.load(tmp_path / "model")
    acoustic = recognizer.model.acoustic
    assert (acoustic.tree.state_count > 3 * len(acoustic.phones)) == is_tied
    assert acoustic.front_end.projection.all() == has_lda  # the delta projection is sparse
    assert acoustic.sat_gmms is None
    assert len(acoustic.gmms.weights) > acoustic.tree.state_count
    assert "144 recordings" in recognizer.model.history[0]
    assert "Estimated WER" in recognizer.model.history[1]
    assert asr.evaluate(DATA / "test.tsv", recognizer).rate < 0.05


def test_until_is_validated_before_the_corpus_is_read(tmp_path):
    assert recipe.select_stages("lda_mllt") == recipe.select_stages("lda-mllt") != recipe.select_stages("SAT")
    assert recipe.select_stages("SAT") == recipe.select_stages()
    process = run_cli("train", "missing.tsv", "-o", tmp_path / "model", "--until", "biphones")
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert "monophones, triphones, lda-mllt, sat" in process.stderr
    with pytest.raises(asr.InputError, match=r"--until.*--neural"):
        asr.train("missing.tsv", until="triphones", neural=True)


def test_model_files_do_not_depend_on_the_number_of_jobs(model_directory, tmp_path):
    for jobs in (1, 3):
        asr.train(DATA / "train.tsv", lexicon=DATA / "lexicon.txt", jobs=jobs).save(tmp_path / "model")
        for path in model_directory.iterdir():
            assert path.read_bytes() == (tmp_path / "model" / path.name).read_bytes()


def test_tree_maps_unseen_contexts_to_tied_states(recognizer):
    tree = recognizer.model.acoustic.tree
    phone_count = len(recognizer.model.acoustic.phones)
    contexts = np.indices((phone_count, 4 * phone_count, phone_count, 3), np.int16).reshape(4, -1).T.copy()
    assert tree.state_count > 3 * phone_count
    assert set(look_up_states(tree, contexts)) == set(range(tree.state_count))


def test_unused_pronunciation_gets_a_low_probability(tmp_path):
    lexicon_path = tmp_path / "lexicon.txt"
    lexicon_path.write_text((DATA / "lexicon.txt").read_text() + "KITCHEN(2) S OW F AH N\n")
    used, unused = asr.train(DATA / "train.tsv", lexicon=lexicon_path).model.lexicon["kitchen"]
    assert used.probability == 1
    assert unused.probability < 0.15


def test_graphemic_model_trains_in_greek_script_at_the_corpus_sample_rate(tmp_path):
    to_greek = str.maketrans("abcdefghijklmnopqrstuvwxyz", "αβψδεφγηιξκλμνοπϙρϲτθωϝχυζ")
    rows = []
    for path, _, text in read_sample_rows():
        samples, sample_rate = soundfile.read(path)
        soundfile.write(tmp_path / f"{path.stem}.wav", soxr.resample(samples, sample_rate, 8000), 8000)
        rows.append((f"{path.stem}.wav", "", text.translate(to_greek).capitalize() + "."))
    recognizer = asr.train(write_manifest(tmp_path / "train.tsv", rows))
    assert recognizer.model.acoustic.front_end.sample_rate == 8000
    assert recognizer.recognize(DATA / "hello.wav").text == HELLO_TEXT.translate(to_greek)


def test_training_tolerates_digital_silence(tmp_path):
    rows = [("blank.wav", "john", "")]
    soundfile.write(tmp_path / "blank.wav", np.zeros(160_000), 16000)
    for path, speaker, text in read_sample_rows():
        soundfile.write(tmp_path / f"{path.stem}.wav", np.pad(soundfile.read(path)[0], 16000), 16000)
        rows.append((f"{path.stem}.wav", speaker, text))
    assert asr.evaluate(DATA / "test.tsv", asr.train(write_manifest(tmp_path / "train.tsv", rows))).rate < 0.05


@pytest.mark.parametrize(("warp_factor", "max_error_ratio"), [(1.2, 0.25), (1.3, 0.7)])
def test_fmllr_reduces_the_errors_of_named_speakers(recognizer, tmp_path, warp_factor, max_error_ratio):
    """Raising the sample rate by `warp_factor` simulates a shorter vocal tract.

    At 1.3, the first pass gets most words of the speaker `cori` wrong, so unsupervised fMLLR cannot recover. Those
    errors, about 40 of 60, remain in both conditions and hold the ratio above 0.6 however well the other speakers
    adapt. At 1.2 all three adapt, so that case measures the gain.
    """
    rows = []
    for path, speaker, text in read_sample_rows("test"):
        samples, sample_rate = soundfile.read(path)
        soundfile.write(tmp_path / f"{path.stem}.wav", samples, int(sample_rate * warp_factor))
        rows.append((f"{path.stem}.wav", speaker, text))
    named = read_corpus(write_manifest(tmp_path / "named.tsv", rows))
    anonymous = [replace(recording, speaker=None) for recording in named]
    references = [text for _, _, text in rows]
    adapted_errors, unadapted_errors = (
        asr.wer(references, [result.text for result in recognizer.recognize_all(recordings)]).errors
        for recordings in (named, anonymous)
    )
    assert adapted_errors < max_error_ratio * unadapted_errors
