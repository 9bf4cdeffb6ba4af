"""Reading and writing a model directory. `settings.py` and `arrays.py` hold the schemas of its files."""

import json
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from asr.acoustic.encoder_head import EncoderHeadScorer
from asr.acoustic.gmm import GmmScorer
from asr.acoustic.model import AcousticModel
from asr.acoustic.scorer import AcousticScorer
from asr.acoustic.tdnn import TdnnScorer
from asr.acoustic.tree import DecisionTree
from asr.decoder.beam_search import DecodingWeights
from asr.decoder.confidence import Calibration
from asr.errors import InputError
from asr.features.frontend import FrontEnd
from asr.lexicon.dictionary import Pronunciation, write_lexicon
from asr.lm.arpa import write_arpa
from asr.lm.grammar import Grammar
from asr.lm.ngram import NgramModel
from asr.model.arrays import (
    CORRUPT_FILE_ERRORS,
    GMM_PREFIX,
    NET_PREFIXES,
    PROJECTION_KEY,
    SAT_GMM_PREFIX,
    SELF_LOOPS_KEY,
    TREE_PREFIX,
    has_prefix,
    pack_arrays,
    read_arrays,
    unpack_arrays,
)
from asr.model.file_names import (
    ARRAYS_FILE,
    COMPRESSED_LM_FILE,
    GUESSED_LEXICON_FILE,
    LEXICON_FILE,
    LM_FILE,
    MODEL_FILES,
    SETTINGS_FILE,
)
from asr.model.record import Model, TrainingPass
from asr.model.saving import read_without_overlapping_save, stage_model_files
from asr.model.settings import (
    CalibrationSettings,
    EncoderSettings,
    ModelSettings,
    PassSettings,
    WeightSettings,
    format_settings,
    parse_settings,
)
from asr.model.validation import validate_acoustic_model
from asr.pretrained.encoder import EncoderIdentity
from asr.pretrained.families import restore_encoder
from asr.support.files import BUNDLED_MODEL_DIRECTORY, StrPath, read_text
from asr.support.outputs import write_text

LARGE_MODEL_NAME = "english-large"
BUNDLED_MODEL_NAMES = BUNDLED_MODEL_DIRECTORY.name, LARGE_MODEL_NAME


def resolve_model_directory(model: StrPath | None) -> Path:
    """Return the directory for `model`: a path, the name of a bundled model, or None for the default model.

    A model in the working directory takes precedence over a bundled model of the same name.
    """
    if model is None:
        return BUNDLED_MODEL_DIRECTORY
    name = str(model).lower()
    if name in BUNDLED_MODEL_NAMES and not any(Path(model, file_name).exists() for file_name in MODEL_FILES):
        return BUNDLED_MODEL_DIRECTORY.with_name(name)
    return Path(model)


def resolve_model_file(directory: Path, name: str) -> Path:
    """Return the path of the model file `name`, which may be compressed or shared with the bundled model."""
    directories = [directory]
    with suppress(*CORRUPT_FILE_ERRORS):
        if json.loads((directory / SETTINGS_FILE).read_bytes())["shares"] == BUNDLED_MODEL_DIRECTORY.name:
            directories.append(BUNDLED_MODEL_DIRECTORY)
    file_names = [name, COMPRESSED_LM_FILE] if name == LM_FILE else [name]
    candidates = (parent / file_name for parent in directories for file_name in file_names)
    return next(filter(Path.is_file, candidates), directory / name)


def read_model(model: StrPath | None) -> Model:
    """Read `model`, which is given as for `resolve_model_directory`."""
    directory = resolve_model_directory(model)
    return read_without_overlapping_save(directory, partial(_read_model_files, directory))


def _read_model_files(directory: Path) -> Model:
    settings = _read_settings(directory)
    lexicon_path = resolve_model_file(directory.absolute(), LEXICON_FILE)
    lm_path = resolve_model_file(directory.absolute(), LM_FILE)
    for path in (directory / ARRAYS_FILE, lexicon_path, lm_path):
        if not path.is_file():
            raise InputError("is missing from the model; restore it or train again", directory / path.name)
    guessed_path = directory.absolute() / GUESSED_LEXICON_FILE
    weights = settings.weights
    return Model(
        acoustic=_read_acoustic_model(directory, settings),
        weights=DecodingWeights(
            acoustic_scale=weights.acoustic_scale,
            word_weight=weights.word_weight,
            pause_weight=weights.pause_weight,
            spelled_weight=weights.spelled_weight,
            letter_weight=weights.letter_weight,
            second_pass_weight=weights.second_pass,
        ),
        lexicon=lexicon_path,
        lm=lm_path,
        is_grapheme_based=settings.letters,
        guessed_lexicon=guessed_path if guessed_path.is_file() else None,
        history=settings.history,
        passes=tuple(TrainingPass(entry.stage, entry.log_likelihood, entry.gaussians) for entry in settings.passes),
        grapheme_table={
            grapheme: [Pronunciation(tuple(phones.split())) for phones in variants]
            for grapheme, variants in settings.letter_table.items()
        },
        is_unspaced=settings.unspaced,
        calibration=Calibration(settings.calibration.free) if settings.calibration else Calibration(),
        hotwords=frozenset(settings.favoured),
    )


def _read_settings(directory: Path) -> ModelSettings:
    path = directory / SETTINGS_FILE
    if not path.is_file():
        problem = f"is not a model, as it has no {SETTINGS_FILE}" if directory.exists() else "no such model"
        raise InputError(f"{problem}; name a directory that `asr train` made, or {LARGE_MODEL_NAME}", directory)
    try:
        return parse_settings(path.read_bytes(), directory)
    except InputError:
        raise
    except json.JSONDecodeError as error:
        problem = f"is damaged, or was edited into something that is not JSON ({error.msg}); correct or restore it"
        raise InputError(problem, path, error.lineno) from None
    except msgspec.ValidationError as error:
        raise InputError(f"is damaged ({error}); restore it or train again", path) from None
    except CORRUPT_FILE_ERRORS:
        raise InputError("is damaged; restore it or train again", path) from None


def _read_acoustic_model(directory: Path, settings: ModelSettings) -> AcousticModel:
    path = directory / ARRAYS_FILE
    try:
        arrays = read_arrays(path)
        if settings.shares == BUNDLED_MODEL_DIRECTORY.name:
            arrays = _add_shared_arrays(arrays, directory)
        acoustic = _build_acoustic_model(settings, arrays)
        validate_acoustic_model(acoustic)
    except InputError:
        raise
    except CORRUPT_FILE_ERRORS as error:
        detail = f" ({error})" if isinstance(error, ValueError) else ""
        raise InputError(f"is damaged{detail}; restore it or train again", path) from None
    return acoustic


def _add_shared_arrays(arrays: dict[str, np.ndarray], directory: Path) -> dict[str, np.ndarray]:
    """Return `arrays` plus those of the bundled model, except its TDNN."""
    shared = read_arrays(BUNDLED_MODEL_DIRECTORY / ARRAYS_FILE, excluded_prefix=NET_PREFIXES[TdnnScorer])
    if not np.array_equal(arrays[SELF_LOOPS_KEY], shared[SELF_LOOPS_KEY]):
        raise InputError(f"was copied from another release, whose states differ; use {LARGE_MODEL_NAME}", directory)
    return shared | arrays


def _build_acoustic_model(settings: ModelSettings, arrays: dict[str, np.ndarray]) -> AcousticModel:
    has_sat_gmms = has_prefix(arrays, SAT_GMM_PREFIX)
    return AcousticModel(
        front_end=FrontEnd(settings.sample_rate, settings.restores_bands, arrays[PROJECTION_KEY], settings.has_pitch),
        phones=settings.phones,
        tree=unpack_arrays(DecisionTree, TREE_PREFIX, arrays),
        self_loops=arrays[SELF_LOOPS_KEY],
        gmms=unpack_arrays(GmmScorer, GMM_PREFIX, arrays),
        sat_gmms=unpack_arrays(GmmScorer, SAT_GMM_PREFIX, arrays) if has_sat_gmms else None,
        net=_build_net(settings.encoder, arrays),
        gmm_weight=settings.gaussian_share,
        treats_music_as_silence=settings.knows_music,
        frame_shift_seconds=settings.frame_shift_seconds,
    )


def _build_net(encoder_settings: EncoderSettings | None, arrays: dict[str, np.ndarray]) -> AcousticScorer | None:
    for net_class, prefix in NET_PREFIXES.items():
        if encoder_settings and net_class is EncoderHeadScorer:
            identity = EncoderIdentity(encoder_settings.name, encoder_settings.checksum, encoder_settings.revision)
            return unpack_arrays(net_class, prefix, arrays, encoder=restore_encoder(identity))
        if has_prefix(arrays, prefix):
            return unpack_arrays(net_class, prefix, arrays)
    return None


def save_model(model: Model, directory: StrPath) -> None:
    """Write `model` to `directory`. After a failure, a model that was there is intact."""
    with stage_model_files(directory) as staging:
        model = model.apply_additions()
        np.savez(staging / ARRAYS_FILE, **_collect_arrays(model.acoustic))
        _write_text_files(model, staging)
        write_text(staging / SETTINGS_FILE, format_settings(_collect_settings(model)))


def _collect_arrays(acoustic: AcousticModel) -> dict:
    arrays = {SELF_LOOPS_KEY: acoustic.self_loops, PROJECTION_KEY: acoustic.front_end.projection}
    arrays |= pack_arrays(acoustic.tree, TREE_PREFIX)
    arrays |= pack_arrays(acoustic.gmms, GMM_PREFIX)
    if acoustic.sat_gmms:
        arrays |= pack_arrays(acoustic.sat_gmms, SAT_GMM_PREFIX)
    if acoustic.net:
        arrays |= pack_arrays(acoustic.net, NET_PREFIXES[type(acoustic.net)])
    return arrays


def _write_text_files(model: Model, directory: Path) -> None:
    contents = {LEXICON_FILE: model.lexicon, GUESSED_LEXICON_FILE: model.guessed_lexicon or None, LM_FILE: model.lm}
    for name, content in contents.items():
        if isinstance(content, Grammar):
            raise InputError("a grammar is not saved with a model; load the model without it to save it")
        if isinstance(content, NgramModel):
            write_arpa(content, directory / name)
        elif isinstance(content, dict):
            write_lexicon(content, directory / name)
        elif content:
            write_text(directory / name, read_text(content), has_user_text=True)


def _collect_settings(model: Model) -> ModelSettings:
    acoustic = model.acoustic
    identity = acoustic.net.encoder.identity if isinstance(acoustic.net, EncoderHeadScorer) else None
    weights = model.weights
    return ModelSettings(
        sample_rate=acoustic.front_end.sample_rate,
        frame_shift_seconds=acoustic.frame_shift_seconds,
        letters=model.is_grapheme_based,
        unspaced=model.is_unspaced,
        gaussian_share=acoustic.gmm_weight,
        restores_bands=acoustic.front_end.extends_bandwidth,
        has_pitch=acoustic.front_end.has_pitch,
        knows_music=acoustic.treats_music_as_silence,
        encoder=EncoderSettings(identity.name, identity.checksum, identity.revision) if identity else None,
        weights=WeightSettings(
            acoustic_scale=weights.acoustic_scale,
            word_weight=weights.word_weight,
            pause_weight=weights.pause_weight,
            spelled_weight=weights.spelled_weight,
            letter_weight=weights.letter_weight,
            second_pass=weights.second_pass_weight,
        ),
        calibration=CalibrationSettings(model.calibration.coefficients),
        favoured=sorted(model.hotwords),
        history=model.history,
        passes=[PassSettings(entry.stage, entry.log_likelihood, entry.gaussians) for entry in model.passes],
        phones=acoustic.phones,
        letter_table={
            grapheme: [" ".join(variant.phones) for variant in variants]
            for grapheme, variants in (model.grapheme_table or {}).items()
        },
    )
