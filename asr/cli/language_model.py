"""The `asr lm` command."""

from functools import partial
from pathlib import Path

from click import argument, command, option

from asr.cli.options import TIER
from asr.cli.terminal import log


@command
@argument(
    "texts",
    type=Path,
    nargs=-1,
    required=True,
    metavar="TEXT...",
    help="One sentence a line, or ELAN, TextGrid, subtitle, LIFT or manifest files; may be .gz, .xz or .bz2.",
)
@option("--output", "-o", type=Path, required=True, metavar="FILE.arpa", help="The model to write; may end in .gz.")
@option("--order", default=2, metavar="N", help="2 for a bigram, 3 for a trigram, and so on.")
@option("--held-out", type=Path, metavar="TEXT", help="Report perplexity on this text.")
@option("--max-ngrams", type=int, metavar="N", help="Prune the model to this size.")
@option("--open", "is_open", is_flag=True, help="Let a model of letters spell words that the text lacks.")
@TIER
def lm(
    texts: tuple[Path, ...],
    output: Path,
    order: int,
    held_out: Path | None,
    max_ngrams: int | None,
    is_open: bool,
    tier: str | None,
) -> None:
    """Build a Kneser-Ney n-gram language model."""
    from asr.cli.output import check_single_output
    from asr.corpus.text_sources import read_text_lines
    from asr.lm.arpa import write_arpa
    from asr.lm.kneser_ney import estimate_kneser_ney, read_sentences
    from asr.lm.ngram import SPELLED_TOKEN
    from asr.lm.pruning import prune_model

    check_single_output(output, ["arpa", "text"], [*texts, held_out], allowed_model_file="lm.arpa")
    read_test_lines = partial(read_text_lines, tier=tier, split="test")
    held_out_sentences = list(read_sentences([held_out], read_test_lines)) if held_out else []
    sentences = read_sentences(texts, partial(read_text_lines, tier=tier))
    model = estimate_kneser_ney(sentences, order, [SPELLED_TOKEN] if is_open else [])
    if max_ngrams is not None:
        model = prune_model(model, max_ngrams)
    write_arpa(model, output)
    log.info("Saved %s: %s.", output, ", ".join(f"{count:,} {n}-grams" for n, count in enumerate(model.counts, 1)))
    if held_out_sentences:
        perplexity, word_count, oov_count = model.compute_perplexity(held_out_sentences)
        print(f"Perplexity {perplexity:.1f} on {word_count:,} words, of which {oov_count:,} are unknown.")
