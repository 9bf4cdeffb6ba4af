"""Downloads by revision and by checksum, from a mock hub on loopback."""

import hashlib
import json
import logging
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import DATA, ROOT, require_pretrained_files, run_cli, use_empty_cache
from huggingface_hub import constants, hf_api
from pretrained.toy_whisper import create_toy_weights
from safetensors.numpy import save

from asr.errors import InputError
from asr.pretrained.weights import TOKENIZER_FILENAME, WEIGHTS_FILENAME
from asr.pretrained.whisper.catalog import KNOWN_SNAPSHOTS, Snapshot
from asr.pretrained.whisper.encoder import DEFAULT_MODEL, WhisperEncoder

REPOSITORY = "mock/toy"
OLD_FILES = {
    "config.json": b'{"model_type": "whisper"}',
    WEIGHTS_FILENAME: save(create_toy_weights(0)),
    TOKENIZER_FILENAME: b"old",
}
NEW_FILES = OLD_FILES | {WEIGHTS_FILENAME: save(create_toy_weights(1)), TOKENIZER_FILENAME: b"new"}
OLD_REVISION, NEW_REVISION = "a" * 40, "b" * 40
OLD_CHECKSUM = hashlib.sha256(OLD_FILES[WEIGHTS_FILENAME]).hexdigest()


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_headers()

    def do_GET(self):
        self.wfile.write(self.send_headers())

    def send_headers(self):
        self.server.requests.append((self.command, self.path))
        status, headers, body = self.server.get_response(self.path)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


class MockHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.repository = REPOSITORY
        self.commits = {OLD_REVISION: OLD_FILES}  # oldest first
        self.requests = []
        self.has_history = True
        self.is_main_only = False

    def get_response(self, path):
        if path.startswith(f"/api/models/{self.repository}/commits/main"):
            fields = {"authors": [], "date": "2024-01-01T00:00:00.000Z", "title": "", "message": ""}
            history = json.dumps([fields | {"id": revision} for revision in reversed(self.commits)]).encode()
            return (200, {}, history) if self.has_history else (403, {}, b"")
        if not path.startswith(f"/{self.repository}/resolve/"):
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        revision, filename = path.split("/")[-2:]
        if revision == "main":
            revision = list(self.commits)[-1]
        elif self.is_main_only:
            return 403, {}, b""
        if revision not in self.commits:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if (body := self.commits[revision].get(filename)) is None:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        etag = (hashlib.sha256 if filename == WEIGHTS_FILENAME else hashlib.sha1)(body).hexdigest()
        return 200, {"ETag": f'"{etag}"', "X-Repo-Commit": revision}, body

    def list_weight_downloads(self):
        return [
            path.split("/")[-2] for method, path in self.requests if method == "GET" and path.endswith(WEIGHTS_FILENAME)
        ]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The mock hub and empty caches, for this process and its children."""
    require_pretrained_files(REPOSITORY)  # only the runtime
    use_empty_cache(monkeypatch, tmp_path / "cache")
    with MockHub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(hf_api.api, "endpoint", endpoint)
        settings = {
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))
            monkeypatch.setattr(constants, name, value)
        yield server
        server.shutdown()


def clear_caches(tmp_path):
    shutil.rmtree(tmp_path / "hub", ignore_errors=True)
    shutil.rmtree(tmp_path / "cache/encoders", ignore_errors=True)


def test_trained_model_downloads_recorded_revision_after_main_moves(hub, tmp_path):
    environment = os.environ | {"HF_HUB_ETAG_TIMEOUT": "1500000000"}
    training = run_cli("train", DATA / "test.tsv", "-o", tmp_path / "model", "--encoder", REPOSITORY, env=environment)
    assert training.returncode == 0 and training.stderr.startswith("Downloading mock/toy (0 MB)")
    expected = {"name": REPOSITORY, "checksum": OLD_CHECKSUM, "revision": OLD_REVISION}
    assert json.loads((tmp_path / "model/model.json").read_text())["encoder"] == expected
    hub.commits[NEW_REVISION] = NEW_FILES
    hub.requests.clear()
    clear_caches(tmp_path)
    assert run_cli("recognize", DATA / "hello.wav", "-m", tmp_path / "model", env=environment).returncode == 0
    assert {path for _, path in hub.requests} == {f"/{REPOSITORY}/resolve/{OLD_REVISION}/{WEIGHTS_FILENAME}"}


def test_download_is_logged_and_happens_once(hub, caplog):
    caplog.set_level(logging.INFO, "asr")
    encoder = WhisperEncoder.from_name(REPOSITORY)
    hub.requests.clear()
    assert WhisperEncoder.from_name(REPOSITORY) == encoder
    assert not hub.requests
    assert sum(message.startswith("Downloading mock/toy") for message in caplog.messages) == 1


@pytest.mark.parametrize("has_symlinks", [True, False])
@pytest.mark.parametrize("revision", [None, "c" * 40])
def test_cached_file_is_found_by_checksum_under_any_revision(hub, tmp_path, revision, has_symlinks):
    WhisperEncoder.from_name(REPOSITORY)
    hub.commits[NEW_REVISION] = NEW_FILES
    hf_api.api.hf_hub_download(REPOSITORY, WEIGHTS_FILENAME)  # another program moves the cache's main
    shutil.rmtree(tmp_path / "cache/encoders")
    if not has_symlinks:
        (tmp_path / "hub").rename(tmp_path / "linked")
        shutil.copytree(tmp_path / "linked", tmp_path / "hub")
    hub.requests.clear()
    assert WhisperEncoder(REPOSITORY, OLD_CHECKSUM, revision).layer_dims == (64, 64)
    assert not hub.requests


def test_weights_without_revision_are_found_in_commit_history(hub):
    hub.commits |= {"c" * 40: {}, NEW_REVISION: NEW_FILES}
    assert WhisperEncoder(REPOSITORY, OLD_CHECKSUM).fetch_tokenizer().read_bytes() == b"old"
    assert hub.list_weight_downloads() == [OLD_REVISION]


def test_default_encoder_and_models_without_revision_use_known_snapshot(hub, tmp_path, monkeypatch):
    snapshot = Snapshot(OLD_REVISION, OLD_CHECKSUM, hashlib.sha256(b"old").hexdigest())
    monkeypatch.setitem(KNOWN_SNAPSHOTS, DEFAULT_MODEL, snapshot)
    hub.repository = DEFAULT_MODEL
    hub.has_history = False
    hub.commits[NEW_REVISION] = NEW_FILES
    assert WhisperEncoder.from_name() == WhisperEncoder(DEFAULT_MODEL, OLD_CHECKSUM, OLD_REVISION)
    clear_caches(tmp_path)
    hf_api.api.hf_hub_download(DEFAULT_MODEL, TOKENIZER_FILENAME)
    assert WhisperEncoder(DEFAULT_MODEL, OLD_CHECKSUM).load().fetch_tokenizer().read_bytes() == b"old"
    assert hub.list_weight_downloads() == [OLD_REVISION] * 2


def test_english_large_is_pinned_to_the_known_snapshot():
    snapshot = KNOWN_SNAPSHOTS[DEFAULT_MODEL]
    expected = {"name": DEFAULT_MODEL, "checksum": snapshot.weights_checksum, "revision": snapshot.revision}
    assert json.loads((ROOT / "models/english-large/model.json").read_text())["encoder"] == expected


@pytest.mark.parametrize("is_main_only", [False, True])
def test_main_branch_is_used_if_revision_is_missing_and_checksum_matches(hub, is_main_only):
    hub.commits = {NEW_REVISION: OLD_FILES}
    hub.is_main_only = is_main_only
    assert WhisperEncoder(REPOSITORY, OLD_CHECKSUM, OLD_REVISION).layer_dims == (64, 64)


@pytest.mark.parametrize("has_history", [False, True])
def test_weights_with_wrong_checksum_are_neither_downloaded_nor_used(hub, tmp_path, has_history):
    hub.commits = {NEW_REVISION: NEW_FILES}
    hub.has_history = has_history
    with pytest.raises(InputError, match=f"not the encoder.*{OLD_CHECKSUM} at {tmp_path}"):
        WhisperEncoder(REPOSITORY, OLD_CHECKSUM, OLD_REVISION).load()
    assert not hub.list_weight_downloads()


def test_manual_copy_with_wrong_checksum_is_reported_offline_and_ignored_online(hub, tmp_path, monkeypatch):
    copy_path = tmp_path / "cache/weights" / REPOSITORY / WEIGHTS_FILENAME
    copy_path.parent.mkdir(parents=True)
    copy_path.write_bytes(NEW_FILES[WEIGHTS_FILENAME])
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=f"^{copy_path}: does not have.*/resolve/{OLD_REVISION}/"):
        WhisperEncoder(REPOSITORY, OLD_CHECKSUM, OLD_REVISION).load()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    assert WhisperEncoder(REPOSITORY, OLD_CHECKSUM, OLD_REVISION).layer_dims == (64, 64)


@pytest.mark.parametrize(
    ("setting", "value", "expected"),
    [
        ("HF_HUB_OFFLINE", True, "fetch https://huggingface.co/mock/toy/resolve/main/model.safetensors"),
        ("HF_HUB_CACHE", str(DATA / "hello.wav/hub"), "set HF_HOME"),
    ],
)
def test_client_error_message_gives_remedy(hub, monkeypatch, setting, value, expected):
    monkeypatch.setattr(constants, setting, value)
    with pytest.raises(InputError, match=expected):
        WhisperEncoder.from_name(REPOSITORY)
    assert not hub.list_weight_downloads()


def test_missing_or_non_whisper_repository_is_rejected_before_weights_download(hub, tmp_path):
    with pytest.raises(InputError, match="check the name"):
        WhisperEncoder.from_name("mock/other")
    hub.commits[OLD_REVISION] = OLD_FILES | {"config.json": b'{"model_type": "wav2vec2"}'}
    with pytest.raises(InputError, match="is not a Whisper model"):
        WhisperEncoder.from_name(REPOSITORY)
    assert not any(WEIGHTS_FILENAME in path for _, path in hub.requests)
    config_path = next(tmp_path.glob("hub/*/blobs/*"))
    config_path.write_text("{")
    with pytest.raises(InputError, match=f"{config_path}: is damaged"):
        WhisperEncoder.from_name(REPOSITORY)
