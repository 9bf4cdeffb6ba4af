"""The `recognize` and `align` commands."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from click import argument, command, option

import asr
from asr.cli import options
from asr.cli.options import split_list
from asr.cli.terminal import log, show_progress
from asr.decoder.results import Result
from asr.errors import InputError
from asr.formats import ALIGNED_FORMATS, FORMATS
from asr.support.progress import ProgressCallback, ignore_progress

if TYPE_CHECKING:
    from asr.corpus import Utterance
    from asr.formats.timeline import UtteranceResult

# `english-large` is suggested after at least this many words, if their mean confidence is below the threshold.
_MIN_WORDS_FOR_ADVICE = 10
_LOW_CONFIDENCE_THRESHOLD = 0.75


@command
@argument("inputs", nargs=-1, metavar="[INPUT]...", help="Audio files, directories, corpora, or - for a pipe.")
@options.MODEL
@option("--format", "-f", metavar="F", help=", ".join(FORMATS))
@option("--output", "-o", type=Path, help="[default: standard output]")
@option("--nbest", default=0, metavar="N", help="Give the N best texts, in the text and json formats.")
@option("--plot", is_flag=True, help="Also draw the MFCCs and the search, as NAME.png.")
@options.LEXICON_OVERRIDE
@options.LM_OVERRIDE
@options.WORDS
@options.GRAMMAR
@option("--keywords", metavar="A,B C", help="Find only these words or phrases, in any speech.")
@options.ADD_WORDS
@options.MIN_CONFIDENCE
@option("--microphone", is_flag=True, help="Listen to the microphone, until Ctrl+C.")
@option("--rate", type=int, metavar="N", help="Read raw 16-bit mono samples, N to the second.")
@option("--partial", is_flag=True, help="In live audio, also give the words so far.")
@options.TIER
@options.JOBS
def recognize(
    inputs: tuple[str, ...],
    model: Path | None,
    format: str | None,
    output: Path | None,
    nbest: int,
    plot: bool,
    lexicon: Path | None,
    lm: Path | None,
    words: str | None,
    grammar: Path | None,
    keywords: str | None,
    add_words: str | None,
    min_confidence: float | None,
    microphone: bool,
    rate: int | None,
    partial: bool,
    tier: str | None,
    jobs: int | None,
) -> None:
    """Turn recordings into words."""
    from asr.audio import is_pipe
    from asr.cli.live import MICROPHONE, check_live_options, open_interruptible_audio, write_live_results
    from asr.cli.output import Output, list_model_files
    from asr.corpus import find_recordings

    if bool(inputs) == microphone:
        raise InputError("name a recording, a directory or - for a pipe, or else give --microphone")
    recordings = find_recordings(inputs, tier) if inputs else [MICROPHONE]
    input_paths = [*inputs, lexicon, lm, grammar, add_words, *list_model_files(model)]
    destination = Output(format, output, recordings, input_paths)
    plot_paths = destination.assign_plot_paths(input_paths) if plot else {}
    if nbest and destination.format_name not in ("text", "json"):
        raise InputError(f"the {destination.format_name} format does not support --nbest; use text or json")
    is_one_pipe = len(recordings) == 1 and is_pipe(recordings[0].path)
    is_live = microphone or (is_one_pipe and not (nbest or plot))
    check_live_options(
        destination.format_name,
        is_live=is_live,
        partial=partial,
        needs_whole_recording=bool(nbest or plot),
        has_output_file=str(output or "-") != "-",
    )
    recognizer = asr.load(
        model,
        lexicon=lexicon,
        lm=lm,
        words=split_list(words),
        grammar=grammar,
        keywords=split_list(keywords),
        add_words=add_words,
        min_confidence=min_confidence,
        jobs=jobs,
    )
    if microphone or is_one_pipe:
        source = recordings[0]
        sample_rate = recognizer.model.acoustic.front_end.sample_rate
        with open_interruptible_audio(source, rate, sample_rate) as audio:
            if is_live:
                write_live_results(recognizer.stream(audio, sample_rate, partial=partial), audio, source, destination)
            else:
                result = recognizer.recognize((iter(audio), sample_rate), nbest=nbest, plot=plot)
                destination.write(_plot_searches([(source, result)], plot_paths) if plot else [(source, result)])
        return
    are_results_on_terminal = output is None and sys.stdout.isatty()
    with nullcontext(ignore_progress) if are_results_on_terminal else show_progress() as progress:
        outcomes = recognizer.recognize_all(recordings, nbest=nbest, plot=plot, rate=rate)
        results = _report_outcomes(recordings, outcomes, "Recognizing", progress)
        if model is None and all(value is None for value in (words, grammar, keywords)):
            results = _advise_on_low_confidence(results)
        destination.write(_plot_searches(results, plot_paths) if plot else results)


@command
@options.CORPUS
@option("--output", "-o", type=Path, required=True, help="A directory, or a file for one result.")
@options.MODEL
@option("--format", "-f", metavar="F", help=", ".join(ALIGNED_FORMATS))
@option("--plot", is_flag=True, help="Also draw each spectrogram with its words and phones.")
@option("--force", is_flag=True, help="Time every word, even where the text does not seem to fit.")
@options.LEXICON_OVERRIDE
@options.TIER
@options.JOBS
def align(
    corpus: Path,
    output: Path,
    model: Path | None,
    format: str | None,
    plot: bool,
    force: bool,
    lexicon: Path | None,
    tier: str | None,
    jobs: int | None,
) -> None:
    """Find word, phone and sentence times for known text."""
    from asr.cli.output import AlignedOutput, list_model_files
    from asr.corpus import read_corpus
    from asr.tasks.align import align_all

    format = AlignedOutput.select_format(format, output)
    include_drafts = format != "tsv"  # a manifest is for training, and cannot mark a draft
    recordings = read_corpus(corpus, split=None, tier=tier, include_drafts=include_drafts)
    input_paths = [corpus, lexicon, *list_model_files(model)]
    destination = AlignedOutput(format, output, recordings, input_paths)
    plot_paths = destination.assign_plot_paths(input_paths) if plot else {}
    recognizer = asr.load(model, lexicon=lexicon, jobs=jobs)
    sample_rate = recognizer.model.acoustic.front_end.sample_rate
    with show_progress() as progress:
        results = _report_outcomes(recordings, align_all(recordings, recognizer, force=force), "Aligning", progress)
        destination.write(_plot_alignments(results, sample_rate, plot_paths) if plot else results)


def _advise_on_low_confidence(results: Iterator[UtteranceResult]) -> Iterator[UtteranceResult]:
    """Yield the bundled model's `results`, then suggest `english-large` if their mean confidence is low."""
    word_count = 0
    confidence_sum = 0.0
    for utterance, result in results:
        word_count += len(result.words)
        confidence_sum += sum(word.confidence for word in result.words)
        yield utterance, result
    if word_count >= _MIN_WORDS_FOR_ADVICE and confidence_sum < _LOW_CONFIDENCE_THRESHOLD * word_count:
        log.info("Many of these words may be wrong. For English, -m english-large makes far fewer errors.")


def _plot_alignments(
    results: Iterable[UtteranceResult], sample_rate: int, plot_paths: dict[str, Path]
) -> Iterator[UtteranceResult]:
    """Yield `results`, writing the plot of each to its entry in `plot_paths`."""
    from asr.audio import read_audio
    from asr.formats.plot import MAX_PANELS, SECONDS_PER_PANEL, plot_alignment

    max_seconds = MAX_PANELS * SECONDS_PER_PANEL
    for utterance, result in results:
        excerpt = utterance.crop(0, max_seconds) if result.seconds > max_seconds else utterance
        plot_alignment(read_audio(excerpt.audio, sample_rate), sample_rate, result, plot_paths[utterance.name])
        yield utterance, result


def _plot_searches(results: Iterable[UtteranceResult], plot_paths: dict[str, Path]) -> Iterator[UtteranceResult]:
    """Yield `results`, writing the search plot of each to its entry in `plot_paths`."""
    from asr.formats.plot import plot_search

    for utterance, result in results:
        if result.plot:
            plot_search(result, plot_paths[utterance.name])
            log.info("Drew %s", plot_paths[utterance.name])
        else:
            log.warning("%s: has no speech, so there is no search to draw", utterance.name)
        yield utterance, result


def _report_outcomes(
    recordings: Sequence[Utterance],
    outcomes: Iterator[Result | InputError],
    description: str,
    progress: ProgressCallback,
) -> Iterator[UtteranceResult]:
    """Yield the successes among `outcomes`, log the failures, and end with a summary."""
    from asr.tasks.outcomes import filter_successes

    start_time = time.monotonic()
    success_count = 0
    audio_seconds = 0.0
    for recording, result in filter_successes(recordings, outcomes, description, progress):
        success_count += 1
        audio_seconds += result.seconds
        yield recording, result
    if not success_count:
        sys.exit(1)  # before an existing output file is replaced with an empty one
    if len(recordings) > 1:
        totals = f"{success_count:,} of {len(recordings):,} recordings, {audio_seconds / 60:,.1f} minutes"
        log.info("Done: %s, in %.1f s.", totals, time.monotonic() - start_time)
