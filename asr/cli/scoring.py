"""The commands that count errors: `evaluate` and `wer`."""

from pathlib import Path
from typing import TYPE_CHECKING

from click import IntRange, argument, command, option

import asr
from asr.cli import options
from asr.cli.options import split_list
from asr.cli.terminal import log, show_progress
from asr.support.escaping import format_json

if TYPE_CHECKING:
    from asr.scoring import Score

_HTML = option("--html", type=Path, metavar="FILE", help="Also write the whole report as one web page.")
_EXACT = option("--exact", is_flag=True, help="Score the tokens as typed, with nothing ignored.")
_WORST = option("--worst", type=IntRange(0), default=3, metavar="N", help="How many of the worst utterances to show.")


@command
@options.CORPUS
@options.MODEL
@options.JSON
@_HTML
@_WORST
@_EXACT
@options.LEXICON_OVERRIDE
@options.LM_OVERRIDE
@options.WORDS
@options.GRAMMAR
@options.ADD_WORDS
@options.MIN_CONFIDENCE
@options.TIER
@options.JOBS
def evaluate(
    corpus: Path,
    model: Path | None,
    as_json: bool,
    html: Path | None,
    worst: int,
    exact: bool,
    lexicon: Path | None,
    lm: Path | None,
    words: str | None,
    grammar: Path | None,
    add_words: str | None,
    min_confidence: float | None,
    tier: str | None,
    jobs: int | None,
) -> None:
    """Recognize a corpus and report on its errors."""
    if html:
        from asr.cli.output import check_single_output, list_model_files

        check_single_output(html, ["html"], [corpus, lexicon, lm, grammar, add_words, *list_model_files(model)])
    recognizer = asr.load(
        model,
        lexicon=lexicon,
        lm=lm,
        words=split_list(words),
        grammar=grammar,
        add_words=add_words,
        min_confidence=min_confidence,
        jobs=jobs,
    )
    with show_progress() as progress:
        score = asr.evaluate(corpus, recognizer, exact=exact, tier=tier, progress=progress)
    _write_reports({f"{model or 'The bundled model'} on {corpus}": score}, as_json, html, worst)


@command
@argument("reference", type=Path, help="The reference transcripts, or a corpus.")
@argument(
    "hypotheses",
    type=Path,
    nargs=-1,
    required=True,
    metavar="HYPOTHESIS...",
    help="Each system's transcripts: a file or a directory.",
)
@options.JSON
@_HTML
@_WORST
@option("--case", is_flag=True, help="Count a wrong capital as an error.")
@option("--punctuation", is_flag=True, help="Score each punctuation mark as a word.")
@_EXACT
@options.TIER
def wer(
    reference: Path,
    hypotheses: tuple[Path, ...],
    as_json: bool,
    html: Path | None,
    worst: int,
    case: bool,
    punctuation: bool,
    exact: bool,
    tier: str | None,
) -> None:
    """Score any system's transcripts, or rank several systems."""
    from asr.scoring import score_systems

    if html:
        from asr.cli.output import check_single_output

        check_single_output(html, ["html"], [reference, *hypotheses])
    # A path that is given twice needs a distinct name.
    names = [str(path) + " again" * hypotheses[:index].count(path) for index, path in enumerate(hypotheses)]
    scores = score_systems(reference, hypotheses, case=case, punctuation=punctuation, exact=exact, tier=tier)
    _write_reports(dict(zip(names, scores, strict=True)), as_json, html, worst)


def _write_reports(scores: dict[str, Score], as_json: bool, html: Path | None, worst: int) -> None:
    try:  # the page is written even if a reader closes the pipe early
        _print_report(scores, as_json, worst)
    finally:
        if html:
            from asr.formats.page import write_page

            write_page(html, scores)


def _print_report(scores: dict[str, Score], as_json: bool, worst: int) -> None:
    if as_json:
        from asr.formats.score_json import build_json_report

        for note in dict.fromkeys(score.note for score in scores.values() if score.note):
            log.info("%s", note)
        print(format_json(build_json_report(scores)))
    else:
        from rich.console import Console

        from asr.formats.report import text_report

        console = Console(soft_wrap=True)
        console.print(text_report(scores, worst=worst, width=console.width))
