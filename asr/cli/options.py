"""Arguments and options that several commands share."""

from pathlib import Path

from click import argument, option

CORPUS = argument("corpus", type=Path, help="A directory of recordings and transcripts, or a table of them.")
MODEL = option(
    "--model", "-m", type=Path, metavar="MODEL", help="A directory, or english-large.  [default: the bundled model]"
)
LEXICON_OVERRIDE = option("--lexicon", type=Path, metavar="FILE", help="Pronunciations to use instead of the model's.")
LM_OVERRIDE = option("--lm", type=Path, metavar="FILE", help="An ARPA language model to use instead of the model's.")
WORDS = option("--words", metavar="A,B,C", help="Allow only these words, in any order.")
ADD_WORDS = option("--add-words", metavar="A,B|FILE", help="Also know these names, terms and phrases, and favour them.")
GRAMMAR = option("--grammar", type=Path, metavar="FILE", help="Allow only the sentences of a JSGF grammar.")
MIN_CONFIDENCE = option(
    "--min-confidence",
    type=float,
    metavar="X",
    help="Leave out what is less sure.  [default: 0.5 for commands and keywords, or else 0]",
)
TIER = option("--tier", metavar="NAME", help="The transcripts' tier in ELAN files or TextGrids.")
JOBS = option("--jobs", "-j", type=int, metavar="N", help="Cores to use.  [default: all]")
JSON = option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")


def split_list(value: str | None) -> list[str] | None:
    """Split the `value` of a comma-separated option."""
    return None if value is None else value.split(",")
