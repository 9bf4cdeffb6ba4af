"""Opening an encoder where ONNX Runtime is missing."""

import sys
from types import SimpleNamespace

import pytest

from asr.errors import InputError
from asr.pretrained import runtime
from asr.pretrained.encoder import EncoderIdentity
from asr.pretrained.families import open_encoder, restore_encoder
from asr.pretrained.whisper import encoder


@pytest.fixture(autouse=True)
def missing_runtime(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for function_name in ("fetch_file", "fetch_by_checksum"):
        monkeypatch.setattr(encoder, function_name, lambda *_, **__: pytest.fail("unexpected download"))


@pytest.mark.parametrize(("minor_version", "expected"), [(14, "pip install onnxruntime"), (15, "needs Python 3.14")])
def test_error_depends_on_python_version_and_precedes_download(monkeypatch, minor_version, expected):
    monkeypatch.setattr(runtime, "sys", SimpleNamespace(version_info=(3, minor_version), platform="linux"))
    with pytest.raises(InputError, match=expected):
        open_encoder()
    with pytest.raises(InputError, match=expected):
        restore_encoder(EncoderIdentity(encoder.DEFAULT_MODEL, "0")).load()


@pytest.mark.parametrize(
    ("machine", "version", "expected"),
    [("arm64", "13.7", "needs macOS 14"), ("x86_64", "15.1", "Apple silicon"), ("arm64", "14.0", "pip install")],
)
def test_error_depends_on_mac_version_and_architecture(monkeypatch, machine, version, expected):
    monkeypatch.setattr(runtime, "sys", SimpleNamespace(version_info=(3, 14), platform="darwin"))
    monkeypatch.setattr(runtime, "platform", SimpleNamespace(machine=lambda: machine, mac_ver=lambda: (version,)))
    with pytest.raises(InputError, match=expected):
        open_encoder()
