"""Choosing the model family of an encoder. Only this module names the families, and Whisper is the only one."""

from asr.pretrained.encoder import EncoderIdentity, PretrainedEncoder
from asr.pretrained.whisper.encoder import WhisperEncoder
from asr.support.files import StrPath


def open_encoder(name: StrPath | None = None) -> PretrainedEncoder:
    """Download and load the encoder `name`, as given to `--encoder`, or the default encoder."""
    return WhisperEncoder.from_name(name)


def restore_encoder(identity: EncoderIdentity) -> PretrainedEncoder:
    """Return the encoder of a stored model. Its weights are not read before its first use."""
    return WhisperEncoder(*identity)
