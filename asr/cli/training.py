"""The commands that make models, or prepare for it: `train`, `adapt`, `select` and `info`."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from click import argument, command, option

import asr
from asr.cli import configure_malloc, options
from asr.cli.terminal import log, show_progress
from asr.errors import InputError
from asr.support.escaping import escape_control_characters, format_json

if TYPE_CHECKING:
    from asr.recognizer import Recognizer

_paths_argument = partial(argument, type=Path, nargs=-1, required=True)
_CORPORA = _paths_argument("corpora", metavar="CORPUS...", help="Directories of recordings and transcripts, or tables.")
_OUTPUT_MODEL = option("--output", "-o", type=Path, required=True, metavar="MODEL", help="The directory to make.")
_LEXICON = option(
    "--lexicon",
    type=Path,
    metavar="FILE",
    help="Pronunciations of words, or of letters.  [default: English ones, or letters]",
)


@command
@_CORPORA
@_OUTPUT_MODEL
@_LEXICON
@option("--lm", type=Path, metavar="FILE", help="An ARPA model.  [default: the transcripts' own]")
@option("--neural", is_flag=True, help="Add a neural net: fewer errors, longer training.")
@option("--pretrained", is_flag=True, help="Build on Whisper's encoder (a 290 MB download): the fewest errors.")
@option("--encoder", metavar="NAME_OR_PATH", help="Another Whisper for --pretrained.  [default: openai/whisper-base]")
@option("--until", metavar="STAGE", help="Stop at monophones, triphones, lda-mllt or sat.  [default: sat]")
@options.TIER
@options.JOBS
def train(
    corpora: tuple[Path, ...],
    output: Path,
    lexicon: Path | None,
    lm: Path | None,
    neural: bool,
    pretrained: bool,
    encoder: str | None,
    until: str | None,
    tier: str | None,
    jobs: int | None,
) -> None:
    """Train a model on recordings and their transcripts."""
    if neural or pretrained or encoder:
        configure_malloc()
    build = partial(asr.train, corpora, lexicon=lexicon, lm=lm, until=until, tier=tier, jobs=jobs)
    _build_and_save(partial(build, neural=neural, pretrained=pretrained, encoder=encoder), output)


@command
@_CORPORA
@_OUTPUT_MODEL
@options.MODEL
@options.TIER
@options.JOBS
def adapt(corpora: tuple[Path, ...], output: Path, model: Path | None, tier: str | None, jobs: int | None) -> None:
    """Fit a model to a speaker, a microphone or a room."""
    from asr.model.storage import resolve_model_directory

    if output.resolve() == resolve_model_directory(model).resolve():
        raise InputError("is the model to adapt, which would be lost; choose another name", output)
    _build_and_save(partial(asr.adapt, corpora, model, tier=tier, jobs=jobs), output)


def _build_and_save(build: Callable[..., Recognizer], output: Path) -> None:
    """Check the directory `output`, call `build` with a `progress` callback, and save its model there."""
    from asr.model.saving import check_destination

    start_time = time.monotonic()
    check_destination(output)
    with show_progress() as progress:
        recognizer = build(progress=progress)
    recognizer.save(output)
    log.info("Saved %s after %.1f s. Next: asr recognize AUDIO -m %s", output, time.monotonic() - start_time, output)


@command
@_paths_argument("inputs", metavar="INPUT...", help="Audio files, directories or corpora.")
@option("--minutes", type=float, required=True, metavar="N", help="How much audio you can transcribe.")
@options.MODEL
@option("--output", "-o", type=Path, metavar="FILE", help="[default: standard output]")
@options.JOBS
def select(inputs: tuple[Path, ...], minutes: float, model: Path | None, output: Path | None, jobs: int | None) -> None:
    """List the recordings most worth transcribing, with drafts."""
    from asr.cli.output import check_single_output, list_model_files
    from asr.corpus import write_manifest

    if output:
        check_single_output(output, ["tsv", "csv", "text"], [*inputs, *list_model_files(model)])
    with show_progress() as progress:
        drafts = asr.select(inputs, asr.load(model, jobs=jobs), minutes=minutes, progress=progress)
    extra_columns = {
        "seconds": [round(draft.segment.duration, 2) for draft in drafts],
        "confidence": [round(draft.confidence, 2) for draft in drafts],
    }
    write_manifest(output, [draft.utterance for draft in drafts], extra_columns, is_generated=True)


@command
@argument("path", type=Path, required=False, metavar="[MODEL_OR_CORPUS]", help="[default: the bundled model]")
@_LEXICON
@options.TIER
@options.JSON
@option("--html", type=Path, metavar="FILE", help="Also draw a model's training and its HMMs.")
@options.JOBS
def info(
    path: Path | None, lexicon: Path | None, tier: str | None, as_json: bool, html: Path | None, jobs: int | None
) -> None:
    """Say what a model or a corpus holds, and what is wrong."""
    if html:
        from asr.cli.output import check_single_output, list_model_files
        from asr.formats.model_page import write_model_page
        from asr.tasks.info import is_model

        if path and path.exists() and not is_model(path):
            raise InputError("is not a model, and --html draws only models; leave that out", path)
        check_single_output(html, ["html"], list_model_files(path))
    description = asr.info(path, lexicon=lexicon, tier=tier, jobs=jobs)
    if html:
        write_model_page(html, description)
    print(format_json(description.as_dict()) if as_json else escape_control_characters(description.summary()))
