"""Writing the two model directories, with float16 matrices and a rounded, compressed language model."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from asr.acoustic.encoder_head import EncoderHeadScorer
from asr.lm.arpa import write_arpa
from asr.lm.ngram import NgramModel, build_uniform_model
from asr.model.arrays import NET_PREFIXES, SELF_LOOPS_KEY, pack_arrays
from asr.model.file_names import ARRAYS_FILE, COMPRESSED_LM_FILE, LEXICON_FILE, LM_FILE, SETTINGS_FILE
from asr.model.record import Model
from asr.model.storage import BUNDLED_MODEL_NAMES, save_model

_LM_DECIMALS = 2  # of the log probabilities


def write_bundled_model(model: Model, directory: Path) -> None:
    assert isinstance(model.lm, NgramModel)
    _write_without_lm(model, directory)
    write_arpa(model.lm, directory / COMPRESSED_LM_FILE, _LM_DECIMALS)


def write_large_model(model: Model, directory: Path) -> None:
    """Write only the settings and the net. The rest is the bundled model's, which the self-loops identify."""
    _write_without_lm(model, directory)
    (directory / LEXICON_FILE).unlink()
    arrays: dict[str, Any] = {SELF_LOOPS_KEY: model.acoustic.self_loops}
    arrays |= pack_arrays(_convert_to_float16(model.acoustic.net), NET_PREFIXES[EncoderHeadScorer])
    np.savez(directory / ARRAYS_FILE, **arrays)
    settings = json.loads((directory / SETTINGS_FILE).read_bytes()) | {"shares": BUNDLED_MODEL_NAMES[0]}
    (directory / SETTINGS_FILE).write_text(json.dumps(settings, indent=1) + "\n")


def _write_without_lm(model: Model, directory: Path) -> None:
    scorers = {name: _convert_to_float16(getattr(model.acoustic, name)) for name in ("gmms", "sat_gmms", "net")}
    acoustic = replace(model.acoustic, **scorers)
    for old_path in directory.glob("*"):
        old_path.unlink()
    save_model(replace(model, acoustic=acoustic, lm=build_uniform_model(["a"]), guessed_lexicon=None), directory)
    (directory / LM_FILE).unlink()


def _convert_to_float16(scorer: Any) -> Any:
    matrices = {name: array.astype(np.float16) for name, array in scorer.get_arrays().items() if array.ndim > 1}
    return replace(scorer, **matrices)
