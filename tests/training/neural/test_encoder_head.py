"""Models on a pretrained encoder: training, the embedding cache, and every command."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from conftest import DATA, HELLO_TEXT, WHISPER_TINY, read_sample_rows, run_cli, use_empty_cache, write_manifest
from scipy.special import log_softmax

import asr
from asr.acoustic.alignment import find_path_from_scores
from asr.acoustic.encoder_head import EncoderHeadScorer
from asr.acoustic.graph import build_alignment_graph
from asr.acoustic.transcripts import IndexedTranscripts
from asr.audio import read_audio
from asr.corpus import read_corpus
from asr.features.mfcc import compute_mel_powers
from asr.pretrained.encoder import EncoderIdentity
from asr.pretrained.weights import WEIGHTS_FILENAME, fetch_file
from asr.training.neural import embedding_cache, encoder_training

HELLO_PATH = DATA / "hello.wav"


@pytest.fixture(scope="module")
def model_directory(whisper_tiny, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pretrained")
    with pytest.MonkeyPatch.context() as patch:
        use_empty_cache(patch, directory / "cache")
        asr.train(DATA / "train.tsv", encoder="tiny").save(directory / "model")
    return directory / "model"


def copy_with_encoder_settings(model_directory, destination, encoder_settings):
    settings_path = shutil.copytree(model_directory, destination) / "model.json"
    settings_path.write_text(json.dumps(json.loads(settings_path.read_text()) | {"encoder": encoder_settings}))
    return destination


def test_test_set_wer_is_low(model_directory):
    assert asr.evaluate(DATA / "test.tsv", asr.load(model_directory)).rate < 0.05


def test_model_stores_encoder_identity_but_not_weights(model_directory, whisper_tiny):
    expected = {
        "name": WHISPER_TINY,
        "checksum": whisper_tiny.checksum,
        "revision": fetch_file(WHISPER_TINY).parent.name,
    }
    assert json.loads((model_directory / "model.json").read_text())["encoder"] == expected
    assert asr.load(model_directory).model.acoustic.net.encoder.identity == EncoderIdentity(**expected)
    assert sum(path.stat().st_size for path in model_directory.iterdir()) < 10e6
    assert asr.info(model_directory).facts["encoder"] == WHISPER_TINY


def test_recognition_imports_no_pytorch_or_hub_client(model_directory):
    asr.load(model_directory)  # puts the graph in the cache
    recognition = f"asr.load({str(model_directory)!r}).recognize({str(HELLO_PATH)!r})"
    script = f"import asr, sys; print({recognition}.text, *sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.startswith(HELLO_TEXT)
    assert not {"torch", "huggingface_hub", "onnx", "autograd", "librosa"}.intersection(output.split())


@pytest.mark.parametrize(
    ("encoder_settings", "expected"),
    [
        ({"name": WHISPER_TINY, "checksum": "0" * 64}, "not the encoder"),
        (None, "damaged"),
        ({"name": WHISPER_TINY}, "damaged"),
    ],
)
def test_wrong_encoder_settings_are_rejected(model_directory, tmp_path, encoder_settings, expected):
    copy = copy_with_encoder_settings(model_directory, tmp_path / "model", encoder_settings)
    with pytest.raises(asr.InputError, match=expected):
        asr.load(copy)


def test_missing_local_encoder_is_reported_until_restored(model_directory, whisper_tiny, tmp_path):
    encoder_settings = {"name": str(tmp_path / WEIGHTS_FILENAME), "checksum": whisper_tiny.checksum}
    copy = copy_with_encoder_settings(model_directory, tmp_path / "model", encoder_settings)
    assert "no such file" in asr.info(copy).problems[0]
    (tmp_path / WEIGHTS_FILENAME).symlink_to(fetch_file(WHISPER_TINY))
    assert not asr.info(copy).problems
    assert asr.load(copy).recognize(HELLO_PATH).text == HELLO_TEXT


def test_batched_short_files_match_single_files(model_directory, tmp_path):
    recognizer = asr.load(model_directory)
    clips = [utterance.crop(0, 1.2) for utterance in read_corpus(DATA / "test.tsv")[:9]]
    soundfile.write(tmp_path / "nan.wav", np.full(999, np.nan), 16000, "FLOAT")
    soundfile.write(tmp_path / "silent.wav", np.zeros(9999), 16000)
    edge_cases = [
        replace(clips[0], path=tmp_path / f"{name}.wav", start=None, end=None) for name in ("nan", "silent", "missing")
    ]
    results = list(recognizer.recognize_all([*clips[:4], *edge_cases, *clips[4:]]))
    assert "NaN" in str(results[4])
    assert results[5].text == ""
    assert type(results[6]) is asr.InputError
    assert results[:4] + results[7:] == [recognizer.recognize(clip.audio) for clip in clips]
    assert all(result.words for result in results[:4])


def test_long_recording_and_stream_are_recognized(model_directory):
    recognizer = asr.load(model_directory)
    samples = np.tile(np.pad(read_audio(HELLO_PATH, 16000), (0, 16000)), 15)
    samples += np.random.default_rng(0).normal(0, 1e-3, len(samples)).astype(np.float32)
    streamed_text = " ".join(result.text for result in recognizer.stream(np.array_split(samples, 30), 16000))
    for text in streamed_text, recognizer.recognize((samples, 16000)).text:
        assert asr.wer(" ".join([HELLO_TEXT] * 15), text).rate < 0.15


def test_head_aligns_short_and_long_recordings(model_directory, recognizer):
    aligner = asr.load(model_directory)
    head_starts = [word.start for word in aligner.align(HELLO_PATH, HELLO_TEXT).words]
    gmm_starts = [word.start for word in recognizer.align(HELLO_PATH, HELLO_TEXT).words]
    np.testing.assert_allclose(head_starts, gmm_starts, atol=0.08)
    with pytest.raises(asr.InputError, match="does not fit"):
        aligner.align(HELLO_PATH, "what is the weather tomorrow")

    rows = read_sample_rows("test") + read_sample_rows()[:12]
    waveforms = [read_audio(path, 16000) for path, _, _ in rows]
    text_with_gap = " ".join(text for _, _, text in rows[:15] + rows[20:])
    result = aligner.align((np.concatenate(waveforms), 16000), text_with_gap)
    (gap,) = result.notable_gaps
    assert result.seconds > 60
    expected_gap = [sum(map(len, waveforms[:count])) / 16000 for count in (15, 20)]
    assert (gap.start, gap.end) == pytest.approx(expected_gap, abs=1.5)


def test_adaptation_excludes_wrong_transcript(model_directory, tmp_path, caplog):
    rows = [*read_sample_rows("test")[:3], (HELLO_PATH, "someone", "what is the weather tomorrow")]
    adapted = asr.adapt(write_manifest(tmp_path / "corpus.tsv", rows), model_directory)
    assert "to 3 recordings" in adapted.model.history[-1]
    assert "hello.wav: left out" in caplog.text


def test_every_command_accepts_pretrained_model(model_directory, tmp_path):
    rows = read_sample_rows("test")[:5]
    manifest = write_manifest(tmp_path / "corpus.tsv", rows)
    adapted_directory = tmp_path / "adapted"
    assert run_cli("adapt", manifest, "-m", model_directory, "-o", adapted_directory).returncode == 0
    assert run_cli("recognize", HELLO_PATH, "-m", adapted_directory).stdout.strip() == HELLO_TEXT
    head = asr.load(model_directory).model.acoustic.net
    adapted_head = asr.load(adapted_directory).model.acoustic.net
    assert head.encoder == adapted_head.encoder
    assert 0 < np.abs(head.input_weights - adapted_head.input_weights).max() < 0.05
    assert run_cli("align", manifest, "-m", model_directory, "-o", tmp_path / "times").returncode == 0
    assert len(list((tmp_path / "times").rglob("*.TextGrid"))) == len(rows)
    (tmp_path / "audio").mkdir()
    for path, _, _ in read_sample_rows("test"):
        shutil.copy(path, tmp_path / "audio")
    assert len(run_cli("select", tmp_path / "audio", "-m", model_directory, "--minutes", 0.2).stdout.splitlines()) > 2
    assert WHISPER_TINY in run_cli("info", model_directory, "--html", tmp_path / "model.html").stdout


class MelEncoder:
    """A `PretrainedEncoder` unlike Whisper: 25 frames a second, and three layers of different sizes."""

    identity = EncoderIdentity("mel", "0" * 64)
    cache_key = "mel"
    frame_rate = 25
    context_seconds = 0.5
    is_batched = False
    layer_dims = 40, 40, 80

    def __init__(self):
        self.encoded_waveforms = []

    def load(self):
        return self

    def encode(self, waveforms, sample_rate):
        self.encoded_waveforms.extend(waveforms)
        return [self._encode_waveform(samples, sample_rate) for samples in waveforms]

    def _encode_waveform(self, samples, sample_rate):
        """The first layer is noise, and the others are log mel levels."""
        levels = np.log(compute_mel_powers(np.pad(samples, (0, sample_rate // 10)), sample_rate) + 1e-6)
        levels -= levels.mean(axis=0)
        stacked = levels[: len(levels) // 4 * 4].reshape(-1, 4, 40)
        noise = np.random.default_rng(len(samples)).standard_normal((len(stacked), 40))
        return np.hstack([noise, stacked[:, 1], stacked[:, 0], stacked[:, 3]], dtype=np.float32)


@pytest.fixture
def mel_encoder(tmp_path, monkeypatch):
    """The encoder that `asr.train` opens, with an empty cache."""
    encoder = MelEncoder()
    monkeypatch.setattr("asr.training.recipe.open_encoder", lambda _: encoder)
    use_empty_cache(monkeypatch, tmp_path)
    return encoder


def test_head_trains_on_encoder_with_other_frame_rate_and_layers(mel_encoder, tmp_path):
    rows = read_sample_rows()[::4]
    manifest = write_manifest(tmp_path / "corpus.tsv", rows)
    trained = asr.train(manifest, pretrained=True)
    assert len(mel_encoder.encoded_waveforms) == len(rows)  # held-out speech is encoded only once too
    head = trained.model.acoustic.net
    assert head.frame_rate == 25
    assert head.input_scale[:40].max() < 0.01  # the noise has unit variance, so this is its layer's weight
    assert asr.evaluate(manifest, trained).rate < 0.05  # this subset lacks much of the test set's vocabulary


def test_interrupted_run_resumes_from_cache_and_replaces_corrupt_entries(mel_encoder, tmp_path, monkeypatch):
    manifest = write_manifest(tmp_path / "corpus.tsv", read_sample_rows()[:12])

    def interrupt_encoding(description, _):
        if description == "Running the encoder":
            raise KeyboardInterrupt

    def train_output_weights(jobs):
        return asr.train(manifest, pretrained=True, jobs=jobs).model.acoustic.net.output_weights

    monkeypatch.setattr(embedding_cache, "_TASK_FRAMES", 500)
    with pytest.raises(KeyboardInterrupt):
        asr.train(manifest, pretrained=True, jobs=1, progress=interrupt_encoding)
    assert 0 < len(mel_encoder.encoded_waveforms) < 12
    resumed_weights = train_output_weights(jobs=2)
    assert len(mel_encoder.encoded_waveforms) == 12
    entry_path = next(tmp_path.glob("encoded/*"))
    entry_path.write_bytes(entry_path.read_bytes()[:-2] + b"\xff\xff")
    np.testing.assert_array_equal(train_output_weights(jobs=1), resumed_weights)
    assert len(mel_encoder.encoded_waveforms) == 13


def test_eviction_spares_recent_entries_of_other_runs(mel_encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(embedding_cache, "_MAX_CACHE_BYTES", 0)
    (tmp_path / "encoded").mkdir()
    for name in ("old", "recent"):
        (tmp_path / "encoded" / name).write_text("x")
    os.utime(tmp_path / "encoded/old", (0, 0))
    asr.train(write_manifest(tmp_path / "corpus.tsv", read_sample_rows()[:3]), pretrained=True)
    assert [path.name for path in tmp_path.glob("encoded/*")] == ["recent"]


@pytest.mark.parametrize("options", [{"neural": True}, {"until": "monophones"}])
def test_conflicting_options_are_rejected(options):
    with pytest.raises(asr.InputError, match="only one of them"):
        asr.train(DATA / "train.tsv", pretrained=True, **options)


def test_pretrained_is_suggested_only_for_high_estimated_wer(recognizer, tmp_path):
    assert "--pretrained" not in recognizer.model.history[-1]
    undertrained = asr.train(write_manifest(tmp_path / "corpus.tsv", read_sample_rows()[::11]))
    assert "train with --pretrained" in undertrained.model.history[-1]


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    shapes = (6,), (6,), (6, 4), (2, 12, 4), (2, 4), (4, 5), (5,)
    head = EncoderHeadScorer(None, *(rng.normal(0, 0.5, shape) for shape in shapes))
    embeddings = rng.normal(size=(64, 6))
    labels = rng.integers(5, size=(64, 2))
    log_priors = rng.normal(size=5)
    smoothing = encoder_training.LABEL_SMOOTHING

    def compute_loss(name, step):
        perturbed = replace(head, **{name: getattr(head, name) + step})
        log_posteriors = log_softmax(perturbed.score_embeddings(embeddings) + log_priors, axis=1)
        label_log_posteriors = np.take_along_axis(log_posteriors, labels, axis=1).mean(axis=1)
        return -((1 - smoothing) * label_log_posteriors + smoothing * log_posteriors.mean(axis=1)).sum()

    gradients = encoder_training.compute_gradients(head, (embeddings, labels), log_priors, None, 0.0, rng)
    for name, gradient in zip(encoder_training.TRAINABLE_ARRAYS, gradients, strict=True):
        step = 1e-7 * rng.normal(size=gradient.shape)
        difference = (compute_loss(name, step) - compute_loss(name, -step)) / 2
        assert difference == pytest.approx((gradient * step).sum(), rel=1e-4)


def test_realignment_follows_scores(recognizer):
    acoustic = recognizer.model.acoustic
    transcripts = IndexedTranscripts.from_sentences([["turn", "on"]], recognizer.model.read_lexicon(), acoustic.phones)
    graph = build_alignment_graph(
        transcripts.sentences[0], transcripts.pronunciations, acoustic.tree, acoustic.self_loops
    )
    scores = np.zeros((24, acoustic.tree.state_count), np.float32)
    expected_states = graph.states[find_path_from_scores(graph, scores).nodes]
    scores[np.arange(24), expected_states] = 50
    path = find_path_from_scores(graph, scores.repeat(2, axis=0))
    np.testing.assert_array_equal(graph.states[path.nodes], expected_states.repeat(2))
    assert path.is_acceptable(graph)
    assert not find_path_from_scores(graph, scores[::-1].copy()).is_acceptable(graph)
    assert find_path_from_scores(graph, scores[:5]) is None
