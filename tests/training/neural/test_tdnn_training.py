"""Training a TDNN with PyTorch: accuracy, export to NumPy, checkpoints and augmentation."""

import itertools
import logging
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import DATA, HELLO_TEXT, use_empty_cache

import asr
from asr.decoder.beam_search import DecodingWeights
from asr.support.workers import WorkerPool
from asr.training.neural import tdnn_examples
from asr.training.neural.augmentation import augment_cepstra
from asr.training.neural.tdnn_stage import select_combination

MAIN_WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from asr.cli import main; main()"


def run_cli_without_torch(*arguments):
    return subprocess.run([sys.executable, "-c", MAIN_WITHOUT_TORCH, *arguments], capture_output=True, text=True)


@pytest.fixture(scope="module")
def tdnn_training(tmp_path_factory):
    """The training module, configured for a short run that ends with MMI and saves after every epoch."""
    pytest.importorskip("torch")
    from asr.training.neural import tdnn_training

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tdnn_training, "choose_config", lambda *_: tdnn_training.TrainingConfig(64, 8, 400, 0.97))
        patch.setattr(tdnn_training, "_CHECKPOINT_INTERVAL_SECONDS", 0)
        patch.setattr(tdnn_examples, "_EPOCH_FRAMES", 40_000)
        use_empty_cache(patch, tmp_path_factory.mktemp("cache"))
        yield tdnn_training


def train_neural_model(**options):
    return asr.train(DATA / "train.tsv", lexicon=DATA / "lexicon.txt", neural=True, jobs=1, **options)


def get_output_weights(recognizer):
    return recognizer.model.acoustic.net.output_weights


@pytest.fixture(scope="module")
def trained(tdnn_training):
    return train_neural_model()


def test_tdnn_recognizes_with_and_without_gmms(trained):
    acoustic = replace(trained.model.acoustic, gmm_weight=0.0)
    tdnn_only_model = replace(trained.model, acoustic=acoustic, weights=DecodingWeights(0.2))
    assert acoustic.net is not None
    assert asr.evaluate(DATA / "test.tsv", asr.Recognizer(tdnn_only_model)).rate < 0.15
    assert asr.evaluate(DATA / "test.tsv", trained).rate < 0.03


def test_recognition_needs_no_pytorch(trained, tmp_path):
    trained.save(tmp_path / "model")
    assert asr.load(tmp_path / "model").model.acoustic.net is not None
    assert run_cli_without_torch("recognize", DATA / "hello.wav", "-m", tmp_path / "model").stdout == HELLO_TEXT + "\n"


def test_training_without_pytorch_reports_install_command(tmp_path):
    process = run_cli_without_torch("train", DATA / "train.tsv", "-o", tmp_path / "model", "--neural")
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert "pip install torch" in process.stderr


@pytest.mark.parametrize("frame_count", [1, 2, 3, 250])
def test_numpy_scores_match_pytorch(frame_count):
    torch = pytest.importorskip("torch")
    from asr.training.neural.torch_modules import TdnnModule

    torch.manual_seed(0)
    module = TdnnModule(32, 50)
    inputs = torch.randn(1, frame_count, 240)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    module(3 * torch.randn(4, 20, 240) + 1)  # moves the batch normalization statistics off their initial values
    log_priors = np.linspace(-9, -1, 50, dtype=np.float32)
    scorer = module.export(log_priors)
    actual = scorer.compute_scores(scorer.forward_hidden(inputs[0].numpy()))
    expected = module.eval()(inputs)[0].detach().numpy() - log_priors
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)


def test_interrupted_run_resumes_to_identical_weights(trained, caplog, tmp_path, monkeypatch):
    use_empty_cache(monkeypatch, tmp_path)
    fractions_done = []

    def interrupt_training(description, fraction_done):
        if "loss" in description and fraction_done > 0.6:
            raise KeyboardInterrupt

    def record_progress(description, fraction_done):
        if "loss" in description:
            fractions_done.append(fraction_done)

    with pytest.raises(KeyboardInterrupt):
        train_neural_model(progress=interrupt_training)
    with caplog.at_level(logging.INFO, "asr"):
        resumed = train_neural_model(progress=record_progress)
    assert "Resuming" in caplog.text
    assert 0.4 < fractions_done[0] < 0.62
    np.testing.assert_array_equal(get_output_weights(resumed), get_output_weights(trained))


def test_final_checkpoint_is_reused_without_updates(trained):
    descriptions = []
    retrained = train_neural_model(progress=lambda description, _: descriptions.append(description))
    assert not any("loss" in description for description in descriptions)
    np.testing.assert_array_equal(get_output_weights(retrained), get_output_weights(trained))


@pytest.fixture
def train_on_noise(tdnn_training, tmp_path, monkeypatch):
    """A function that runs a three-update training, and returns the number of updates made and the output weights."""
    use_empty_cache(monkeypatch, tmp_path)
    monkeypatch.setattr(tdnn_training, "choose_config", lambda *_: tdnn_training.TrainingConfig(8, 2, 3, 1))
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(6, 4, 240)).astype(np.float32)
    labels = rng.integers(5, size=(6, 4, 3))

    def train(corpus_name="noise"):
        examples = SimpleNamespace(
            frame_count=72,
            labels={0: labels.ravel()},
            log_priors=np.zeros(5, np.float32),
            iter_source_bytes=lambda: [corpus_name.encode()],
            iter_epochs=lambda _: itertools.repeat((inputs, labels)),
        )
        updates = []
        tdnn = tdnn_training.train_tdnn(examples, WorkerPool(1), lambda *update: updates.append(update))
        return len(updates), tdnn.output_weights.tolist()

    return train


# A checkpoint is [epochs, updates, module state, AdamW state, Muon state].
CHECKPOINT_EDITS = {
    "wrong weight shape": lambda checkpoint: checkpoint[2].update({"output.bias": checkpoint[2]["output.bias"][:2]}),
    "missing layer": lambda checkpoint: checkpoint[2].pop("output.weight"),
    "missing optimizer": lambda checkpoint: checkpoint.pop(),
    "wrong moment shape": lambda checkpoint: checkpoint[4]["state"][0]["momentum"].resize_(2),
    "NaN weights": lambda checkpoint: checkpoint[2]["output.weight"].fill_(np.nan),
    "NaN moments": lambda checkpoint: checkpoint[3]["state"][0]["exp_avg"].fill_(np.nan),
    "too many updates": lambda checkpoint: checkpoint.__setitem__(1, 99),
    "empty list": lambda checkpoint: checkpoint.clear(),
}


@pytest.mark.parametrize("fault", [*CHECKPOINT_EDITS, "truncated", "changed bytes"])
def test_invalid_checkpoint_restarts_training(train_on_noise, tmp_path, caplog, fault):
    import torch

    update_count, weights = train_on_noise()
    (path,) = tmp_path.glob("checkpoints/*")
    checkpoint = torch.load(path)
    if fault in CHECKPOINT_EDITS:
        CHECKPOINT_EDITS[fault](checkpoint)
        torch.save(checkpoint, path)
    elif fault == "truncated":
        path.write_bytes(path.read_bytes()[:-99])
    else:
        bias = checkpoint[2]["output.bias"].numpy().tobytes()
        path.write_bytes(path.read_bytes().replace(bias, bytes(len(bias))))
    assert train_on_noise() == (update_count, weights)
    assert "trained afresh" in caplog.text
    assert train_on_noise() == (0, weights)


def test_only_latest_checkpoints_are_kept(train_on_noise, tmp_path):
    assert [train_on_noise(corpus_name)[0] for corpus_name in "abcdeff"] == [3, 3, 3, 3, 3, 3, 0]
    assert len(list(tmp_path.glob("checkpoints/*"))) == 4


def test_checkpoint_of_another_version_is_ignored(train_on_noise, tdnn_training, monkeypatch):
    train_on_noise()
    monkeypatch.setattr(tdnn_training, "CHECKPOINT_VERSION", -1)
    assert train_on_noise()[0] == 3


def score_hello(model):
    return model, asr.wer(HELLO_TEXT, asr.Recognizer(model).recognize(DATA / "hello.wav").text)


def test_tdnn_that_increases_errors_is_dropped(trained, recognizer, caplog):
    tdnn = trained.model.acoustic.net
    shape = len(tdnn.output_weights), recognizer.model.acoustic.tree.state_count
    noise = np.random.default_rng(0).normal(0, 100, shape).astype(np.float32)
    random_tdnn = replace(tdnn, output_weights=noise, output_bias=noise[0])
    selected_model, _ = select_combination(recognizer.model, random_tdnn, score_hello)
    assert selected_model is recognizer.model
    assert "no better" in caplog.text


@pytest.mark.parametrize("frame_count", [1, 2, 3, 300])
def test_augmented_frames_keep_their_labels(frame_count):
    labels = np.arange(frame_count) // 100 % 2
    cepstra = np.zeros((frame_count, 40), np.float32)
    cepstra[:, 0] = 100 * labels
    for seed in range(40):
        augmented_cepstra, augmented_labels = augment_cepstra(cepstra, labels, np.random.default_rng(seed))
        assert augmented_cepstra.shape == (len(augmented_labels), 40)
        assert np.isfinite(augmented_cepstra).all()
        if frame_count == 300:
            assert np.corrcoef(augmented_cepstra[:, 0], augmented_labels)[0, 1] > 0.8
