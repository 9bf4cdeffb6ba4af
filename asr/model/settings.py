"""The schema of `model.json`, as `docs/model-format.md` describes it.

The field names here are the file format. A default is the value for a model that was saved before its key existed.
"""

import json
import math
from typing import Annotated

import msgspec

from asr.errors import InputError
from asr.model.file_names import FORMAT_NAME
from asr.support.files import StrPath

FORMAT_VERSION = 3
_MAX_WEIGHT = 50

Weight = Annotated[float, msgspec.Meta(gt=-_MAX_WEIGHT, lt=_MAX_WEIGHT)]


class WeightSettings(msgspec.Struct, forbid_unknown_fields=True):
    acoustic_scale: Annotated[float, msgspec.Meta(gt=0, lt=_MAX_WEIGHT)] = 0.05
    word_weight: Weight = -0.6
    pause_weight: Weight = 0.0
    spelled_weight: Weight = 0.0
    letter_weight: Weight = 0.0
    second_pass: Weight = 0.0


class CalibrationSettings(msgspec.Struct, forbid_unknown_fields=True):
    free: Annotated[tuple[float, ...], msgspec.Meta(min_length=8, max_length=8)]

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, self.free)):
            raise ValueError("Expected finite numbers")


class EncoderSettings(msgspec.Struct):
    name: str
    checksum: str
    revision: str | None = None


class PassSettings(msgspec.Struct):
    stage: str
    log_likelihood: float
    gaussians: int


class ModelSettings(msgspec.Struct, kw_only=True):
    format: str = FORMAT_NAME
    version: int = FORMAT_VERSION
    sample_rate: int
    frame_shift_seconds: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.01
    letters: bool
    unspaced: bool = False
    gaussian_share: Weight
    restores_bands: bool = False
    has_pitch: bool = False
    knows_music: bool = False
    encoder: EncoderSettings | None = None
    weights: WeightSettings
    calibration: CalibrationSettings | None = None
    favoured: list[str] = []
    history: tuple[str, ...] = ()
    passes: list[PassSettings] = []
    phones: tuple[str, ...]
    letter_table: dict[str, list[str]] = {}
    shares: str | msgspec.UnsetType = msgspec.UNSET


def parse_settings(data: bytes, directory: StrPath) -> ModelSettings:
    """Parse the `model.json` of the model in `directory`, of any format version up to `FORMAT_VERSION`."""
    stored = json.loads(data)  # not msgspec's parser: this one gives the line of an error, and reads a BOM
    if stored["version"] > FORMAT_VERSION:
        problem = f"has format version {stored['version']} and this release reads up to {FORMAT_VERSION}; upgrade asr"
        raise InputError(problem, directory)
    return msgspec.convert(stored, ModelSettings, strict=False)


def format_settings(settings: ModelSettings) -> str:
    return json.dumps(msgspec.to_builtins(settings, enc_hook=float), indent=1, ensure_ascii=False) + "\n"
