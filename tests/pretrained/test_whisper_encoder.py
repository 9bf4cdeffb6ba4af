"""Whisper's encoder: its arithmetic, its windows and batches, model names, and local weights."""

import hashlib
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import DATA, WHISPER_TINY, require_pretrained_files, use_empty_cache
from pretrained.toy_whisper import create_toy_weights
from safetensors.numpy import load_file, save, save_file

from asr.audio import read_audio
from asr.errors import InputError
from asr.pretrained.encoder import EncoderIdentity, convert_samples_to_frames
from asr.pretrained.families import open_encoder, restore_encoder
from asr.pretrained.runtime import create_session
from asr.pretrained.weights import WEIGHTS_FILENAME, fetch_file
from asr.pretrained.whisper import encoder_graph
from asr.pretrained.whisper.catalog import resolve_model_name

HELLO_SAMPLES = read_audio(DATA / "hello.wav", 16000)


@pytest.fixture
def model_directory(tmp_path, monkeypatch):
    """A local toy model, and an empty cache beside it."""
    require_pretrained_files(WHISPER_TINY)
    use_empty_cache(monkeypatch, tmp_path / "cache")
    (tmp_path / "local").mkdir()
    save_file(create_toy_weights(), tmp_path / "local" / WEIGHTS_FILENAME)
    return tmp_path / "local"


def compute_relative_error(actual, expected):
    return np.sqrt(np.square(actual - expected).mean() / expected.var(axis=-2).mean())


def encode_hello(name):
    return open_encoder(name).encode([HELLO_SAMPLES], 16000)[0]


def test_graph_matches_transformers(whisper_tiny):
    torch = pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    samples = np.resize(HELLO_SAMPLES, 30 * 16000)  # the only length that transformers accepts
    mel = transformers.WhisperFeatureExtractor()(samples, sampling_rate=16000, return_tensors="pt").input_features
    with torch.no_grad():
        reference = transformers.WhisperModel.from_pretrained(WHISPER_TINY).encoder(mel, output_hidden_states=True)
    middle_layer = torch.nn.functional.layer_norm(reference.hidden_states[2], (384,))
    expected = torch.cat([middle_layer, reference.last_hidden_state], dim=2).numpy()
    for int8, max_error in (False, 0.001), (True, 0.25):
        session = create_session(encoder_graph.build_encoder_graph(fetch_file(WHISPER_TINY), int8=int8))
        (actual,) = session.run(None, {"samples": samples[None]})
        assert actual.shape == expected.shape
        assert compute_relative_error(actual, expected) < max_error


@pytest.mark.parametrize("band_count", [80, 128])
def test_mel_filter_bank_matches_librosa(band_count):
    import librosa

    expected = librosa.filters.mel(sr=16000, n_fft=400, n_mels=band_count)
    np.testing.assert_allclose(encoder_graph._build_slaney_filter_bank(band_count), expected, atol=1e-7)


def test_batched_output_equals_single_output(whisper_tiny):
    rng = np.random.default_rng(0)
    lengths = [0, 1, 319, 320, *rng.integers(8000, 11000, 12), 170_000, 170_000]
    waveforms = [
        np.resize(np.roll(HELLO_SAMPLES, rng.integers(9999)), length) * np.float32(rng.random()) for length in lengths
    ]
    waveforms.append(np.zeros(9000, np.float32))
    for samples, batched_output in zip(waveforms, whisper_tiny.encode(waveforms, 16000), strict=True):
        np.testing.assert_array_equal(batched_output, whisper_tiny.encode([samples], 16000)[0])
        assert np.isfinite(batched_output).all()
        assert convert_samples_to_frames(whisper_tiny, np.array(len(samples)), 16000) < len(batched_output)


def test_windows_stay_time_aligned_beyond_30_seconds(whisper_tiny):
    period = HELLO_SAMPLES[: 2 * 16000]
    (embeddings,) = whisper_tiny.encode([np.tile(period, 20)], 16000)
    repeats = (embeddings - embeddings.mean(axis=0))[:2000, :384].reshape(20, 100, -1)
    for repeat in repeats[1:]:
        assert np.argmax([(np.roll(repeat, shift, axis=0) * repeats[0]).sum() for shift in range(100)]) == 0


@pytest.mark.parametrize(("gain", "offset"), [(1e-3, 0), (32768, 0), (0.5, 0.2)])
def test_output_is_invariant_to_gain_and_dc_offset(whisper_tiny, gain, offset):
    expected, actual = whisper_tiny.encode(
        [HELLO_SAMPLES, HELLO_SAMPLES * np.float32(gain) + np.float32(offset)], 16000
    )
    assert compute_relative_error(actual, expected) < 0.15  # int8 quantization noise


def test_loaded_encoder_can_be_pickled(whisper_tiny):
    assert pickle.loads(pickle.dumps(whisper_tiny)).layer_dims == whisper_tiny.layer_dims == (384, 384)


@pytest.mark.parametrize("name", ["small", "Small", "whisper-small", "OpenAI/Whisper-Small"])
def test_size_resolves_to_openai_repository(name):
    assert resolve_model_name(name) == "openai/whisper-small"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("large", "large-v3"),
        ("turbo", "large-v3-turbo"),
        ("large-v3-turbo", "large-v3-turbo"),
        ("large-v2", "large-v2"),
        ("large-v1", "large"),
        ("openai/whisper-large", "large"),
        ("medium.en", "medium.en"),
    ],
)
def test_names_match_openai_package(name, expected):
    assert resolve_model_name(name) == f"openai/whisper-{expected}"


@pytest.mark.parametrize(
    "name",
    ["", "smal", "./nowhere/whisper", "/nowhere", "a b/c", "~no-one/x", "models/whisper", "models", "whisper-tiny"],
)
def test_invalid_local_path_is_not_resolved_to_hub(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    (tmp_path / "whisper-tiny").mkdir()
    (tmp_path / "whisper-tiny/config.json").write_text("{}")
    with pytest.raises(InputError, match="directory"):
        resolve_model_name(name)


def test_replaced_local_weights_are_rejected_despite_cached_graph(model_directory):
    encoder = open_encoder(model_directory / WEIGHTS_FILENAME)
    assert (encoder.identity.name, encoder.layer_dims) == (str(model_directory.resolve()), (64, 64))
    save_file(create_toy_weights(1), model_directory / WEIGHTS_FILENAME)
    with pytest.raises(InputError, match="not the encoder that the model was trained with"):
        restore_encoder(encoder.identity).load()
    shutil.rmtree(model_directory)
    with pytest.raises(InputError, match="no such file"):
        restore_encoder(encoder.identity).load()


def test_weights_are_hashed_once(model_directory, monkeypatch):
    hashed_paths = []
    file_digest = hashlib.file_digest

    def record_digest(file, algorithm):
        hashed_paths.append(file.name)
        return file_digest(file, algorithm)

    monkeypatch.setattr(hashlib, "file_digest", record_digest)
    open_encoder(model_directory)
    assert hashed_paths == [str(model_directory.resolve() / WEIGHTS_FILENAME)]


def test_graph_cache_is_keyed_by_version(model_directory, monkeypatch):
    old_key = open_encoder(model_directory).cache_key
    assert open_encoder(model_directory).cache_key == old_key
    monkeypatch.setattr("asr.pretrained.whisper.encoder.CACHE_VERSION", -1)
    assert open_encoder(model_directory).cache_key != old_key
    assert len(list(model_directory.parent.glob("cache/encoders/*"))) == 2


def test_manual_copy_replaces_download_and_moved_directory(model_directory, monkeypatch):
    monkeypatch.setattr("asr.pretrained.hub.download_file", lambda *_: pytest.fail("downloaded"))
    local_name, checksum, _ = open_encoder(model_directory).identity
    for subdirectory in ("mock/toy", model_directory.name):
        shutil.copytree(model_directory, model_directory.parent / "cache/weights" / subdirectory)
    shutil.rmtree(model_directory)
    for name in ("mock/toy", local_name):
        assert restore_encoder(EncoderIdentity(name, checksum)).layer_dims == (64, 64)
    assert open_encoder("mock/toy").identity.checksum == checksum


def test_bfloat16_weights_are_read(model_directory):
    import ml_dtypes

    expected = encode_hello(model_directory)
    weights = {name: array.astype(ml_dtypes.bfloat16) for name, array in create_toy_weights().items()}
    save_file(weights, model_directory / WEIGHTS_FILENAME)
    assert compute_relative_error(encode_hello(model_directory), expected) < 0.2


def test_encoder_with_128_mel_bands_runs(model_directory):
    kernel = np.random.default_rng(0).normal(0, 0.1, (64, 128, 3)).astype(np.float16)
    save_file(create_toy_weights() | {"model.encoder.conv1.weight": kernel}, model_directory / WEIGHTS_FILENAME)
    embeddings = encode_hello(model_directory)
    assert embeddings.shape[1] == 128
    assert np.isfinite(embeddings).all()


def test_corrupt_cached_graph_is_rebuilt(model_directory):
    expected = encode_hello(model_directory)
    (path,) = model_directory.parent.glob("cache/encoders/*")
    path.write_bytes(path.read_bytes()[:9000] + bytes(9000) + path.read_bytes()[18000:])
    np.testing.assert_array_equal(encode_hello(model_directory), expected)


@pytest.mark.parametrize("fault", ["truncated", "empty", "other architecture", "missing tensor"])
def test_unusable_weights_are_reported(model_directory, fault):
    path = model_directory / WEIGHTS_FILENAME
    contents = {
        "truncated": path.read_bytes()[:-99],
        "empty": b"",
        "other architecture": save({"wav2vec2.weight": np.zeros(3)}),
        "missing tensor": save({name: array for name, array in load_file(path).items() if "1.fc2" not in name}),
    }
    path.write_bytes(contents[fault])
    with pytest.raises(InputError, match=r"is damaged|not a Whisper"):
        open_encoder(model_directory)


def test_bit_flip_in_hub_blob_is_detected(tmp_path):
    require_pretrained_files(WHISPER_TINY)
    data = save(create_toy_weights())
    blob = tmp_path / "blobs" / hashlib.sha256(data).hexdigest()
    blob.parent.mkdir()
    blob.write_bytes(data)
    (tmp_path / WEIGHTS_FILENAME).symlink_to(blob)
    assert open_encoder(tmp_path).identity.checksum == blob.name
    blob.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    with pytest.raises(InputError, match=f"{blob.name}: is damaged"):
        open_encoder(tmp_path)


def test_telemetry_is_disabled_before_onnx_runtime_import(model_directory):
    script = f"""
import os, sys
sys.addaudithook(lambda event, args: event == "import" and args[0] == "onnxruntime"
    and print(os.environ.get("ORT_DISABLE_TELEMETRY")))
from asr.pretrained.families import open_encoder
open_encoder({str(model_directory)!r})
"""
    env = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split() == ["1"]
