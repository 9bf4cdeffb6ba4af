"""Output destinations: standard output, one file, or a directory with a file for each recording."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import cast

from asr.alignment.aligned_text import AlignedText
from asr.annotations.elan import is_unedited_eaf
from asr.audio import AUDIO_SUFFIXES, is_pipe, probe_audio
from asr.corpus import Utterance, filter_corpus_files, write_manifest
from asr.errors import InputError
from asr.formats import ALIGNED_FORMATS, FORMATS, MEDIA_FORMATS
from asr.formats.lines import LINE_WRITERS, compute_short_names
from asr.formats.subtitles import format_subtitles
from asr.formats.suffixes import choose_format, get_suffix_format
from asr.formats.timeline import UtteranceResult, collect_segments
from asr.model.file_names import ARRAYS_FILE, COMPRESSED_LM_FILE, LEXICON_FILE, LM_FILE, MODEL_FILES, SETTINGS_FILE
from asr.support.escaping import escape_control_characters
from asr.support.outputs import check_output_path, is_generated, write_text

_REQUIRED_MODEL_FILES = {SETTINGS_FILE, ARRAYS_FILE}
_PROTECTED_MODEL_FILES = _REQUIRED_MODEL_FILES | {LEXICON_FILE, LM_FILE, COMPRESSED_LM_FILE}
_STANDARD_OUTPUT = "-", "/dev/stdout"

type InputPaths = Iterable[str | Path | None]


def check_outputs(outputs: Iterable[Path], inputs: InputPaths, *, allowed_model_file: str = "") -> None:
    """Raise `InputError` if one of `outputs` cannot be written, is one of `inputs`, or is part of a corpus or a model.

    Commands call this before any work is done. `allowed_model_file` names a model's file that may be replaced.
    """
    existing_paths = []
    for path in outputs:
        if {path.suffix.lower(), Path(os.path.realpath(path)).suffix.lower()} & AUDIO_SUFFIXES:
            raise InputError("is the name of a recording; choose another name for the output", path)
        _check_not_model_file(path, allowed_model_file)
        check_output_path(path)
        if path.is_file():
            existing_paths.append(path)
    input_paths = {os.path.realpath(path) for path in inputs if path}
    for path in existing_paths:
        if os.path.realpath(path) in input_paths:
            raise InputError("is also an input, so it is left alone; choose another name for the output", path)
    for path in filter_corpus_files(list(filter(_has_user_content, existing_paths))):
        raise InputError("is part of a corpus, so it is left alone; write elsewhere, or move it away first", path)


def _has_user_content(path: Path) -> bool:
    return path.stat().st_size > 0 and not is_generated(path) and not is_unedited_eaf(path)


def _check_not_model_file(path: Path, allowed_model_file: str = "") -> None:
    real_path = Path(os.path.realpath(path))
    is_protected = real_path.name in _PROTECTED_MODEL_FILES - {allowed_model_file}
    if is_protected and all(real_path.with_name(name).is_file() for name in _REQUIRED_MODEL_FILES):
        raise InputError("is part of a model, so it is left alone; choose another name for the output", path)


def check_single_output(
    path: Path, formats: Collection[str], inputs: InputPaths, *, allowed_model_file: str = ""
) -> None:
    """Apply `check_outputs` to one file, and refuse a suffix that names a format other than `formats`."""
    check_outputs([path], inputs, allowed_model_file=allowed_model_file)
    get_suffix_format(path, formats)


def list_model_files(model: Path | None) -> list[Path]:
    """Return the paths of the files that the `-m` option `model` reads."""
    from asr.model.storage import resolve_model_directory, resolve_model_file

    return [resolve_model_file(resolve_model_directory(model), name) for name in MODEL_FILES]


class Output:
    """The destination of `asr recognize`. The constructor checks it, before any work is done."""

    _AVAILABLE_FORMATS: Collection[str] = FORMATS
    _DEFAULT_FORMAT = "text"

    def __init__(
        self, format_name: str | None, path: Path | None, utterances: Sequence[Utterance], inputs: InputPaths
    ) -> None:
        self._path = None if str(path) in _STANDARD_OUTPUT else path
        self.format_name = self.select_format(format_name, self._path)
        self._utterances = utterances
        self._output_paths: dict[Path, Path] = {}  # for a directory: the output file of each source
        sources = list(dict.fromkeys(map(self._get_source, utterances))) if self.format_name in MEDIA_FORMATS else []
        if self._path is None:
            if len(sources) > 1:
                raise InputError(
                    f"{self.format_name} makes a file for each recording; name a directory for them with -o"
                )
        elif sources and (len(sources) > 1 or self._is_directory(self._path)):
            if self._path.is_file():
                raise InputError(f"is a file, and {self.format_name} needs a directory here; choose another name", path)
            self._output_paths = _build_output_paths(sources, self._path, MEDIA_FORMATS[self.format_name][0])
            check_outputs(self._output_paths.values(), [*inputs, *sources])
        else:
            check_outputs([self._path], [*inputs, *sources])

    @classmethod
    def select_format(cls, format_name: str | None, path: Path | None) -> str:
        """Return the format that `--format` or else the suffix of the output `path` selects."""
        if path:
            _check_not_model_file(path)  # first, as another suffix would not help
        return choose_format(format_name, path, cls._AVAILABLE_FORMATS, cls._DEFAULT_FORMAT)

    def assign_plot_paths(self, inputs: InputPaths) -> dict[str, Path]:
        """Return a PNG path for each utterance's name, beside the results or else in the working directory."""
        directory = Path()
        if self._path:
            directory = self._path if self._output_paths else self._path.parent
        stems = compute_short_names([utterance.name for utterance in self._utterances])
        plot_paths = {name: directory / f"{'pipe' if stem == '-' else stem}.png" for name, stem in stems.items()}
        check_outputs(plot_paths.values(), [*inputs, self._path])
        return plot_paths

    def write(self, results: Iterable[UtteranceResult]) -> None:
        """Write `results` to standard output as they come, or to files that each appear whole."""
        if self.format_name in MEDIA_FORMATS:
            self._write_media_files(results)
        else:
            lines = LINE_WRITERS[self.format_name](self._utterances, results)
            _write_chunks((f"{escape_control_characters(line)}\n" for line in lines), self._path)

    def _is_directory(self, path: Path) -> bool:
        return path.is_dir() or not path.suffix

    def _get_source(self, utterance: Utterance) -> Path:
        """Return the input that the output file of `utterance` stands for: an ELAN file to fill, or the recording."""
        return utterance.eaf_path if self.format_name == "eaf" and utterance.eaf_path else utterance.path

    def _write_media_files(self, results: Iterable[UtteranceResult]) -> None:
        """Write each source's file as soon as its last utterance has a result."""
        last_utterances = {self._get_source(utterance): utterance for utterance in self._utterances}
        pending: dict[Path, list[UtteranceResult]] = defaultdict(list)
        for utterance, result in results:
            source = self._get_source(utterance)
            pending[source].append((utterance, result))
            if utterance is last_utterances[source]:
                self._write_media_file(source, pending.pop(source))
        for source, source_results in pending.items():  # their last utterances failed
            self._write_media_file(source, source_results)

    def _write_media_file(self, source: Path, results: list[UtteranceResult]) -> None:
        path = self._output_paths.get(source, self._path)
        directory = path.parent if path else Path()
        utterance, result = results[0]
        is_filled_copy = source != utterance.path
        if is_filled_copy:
            from asr.formats.eaf_filling import fill_eaf

            text = fill_eaf(source, results, directory)
        elif self.format_name == "eaf":
            from asr.formats.eaf import format_eaf

            media = None if is_pipe(source) else source
            text = format_eaf(collect_segments(results), media, directory, with_phones=isinstance(result, AlignedText))
        elif self.format_name == "textgrid":
            from asr.formats.textgrid import format_textgrid

            duration_seconds = probe_audio(source).duration if utterance.is_clip else result.seconds
            text = format_textgrid(collect_segments(results), duration_seconds)
        else:
            text = format_subtitles(results, self.format_name)
        _write_chunks([text], path, has_user_text=is_filled_copy)  # the copy may outlive the original


class AlignedOutput(Output):
    """The destination of `asr align`."""

    _AVAILABLE_FORMATS = ALIGNED_FORMATS
    _DEFAULT_FORMAT = "textgrid"

    def write(self, results: Iterable[UtteranceResult]) -> None:
        if self.format_name == "tsv":
            self._write_manifest(results)
        else:
            super().write(results)

    def _is_directory(self, path: Path) -> bool:
        is_file_name = path.suffix.lower() == ".textgrid" if self.format_name == "textgrid" else bool(path.suffix)
        return path.is_dir() or not is_file_name

    def _get_source(self, utterance: Utterance) -> Path:
        return utterance.path

    def _write_manifest(self, results: Iterable[UtteranceResult]) -> None:
        from asr.tasks.align import utterances_of

        sentences = []
        for utterance, result in results:
            sentences += utterances_of(cast(AlignedText, result), utterance)
        write_manifest(self._path, sentences, is_generated=True)  # the transcripts stay, so it can be made again


def _build_output_paths(sources: Sequence[Path], directory: Path, suffix: str) -> dict[Path, Path]:
    """Return a file in `directory` for each of `sources`, named after its stem or, where stems clash, its path."""
    names = compute_short_names([str(source) for source in sources])
    return {source: directory / f"{names[str(source)]}{suffix}" for source in sources}


def _write_chunks(chunks: Iterable[str], path: Path | None, *, has_user_text: bool = False) -> None:
    if path:
        write_text(path, "".join(chunks), has_user_text=has_user_text)
    else:
        for chunk in chunks:
            print(chunk, end="", flush=True)
