"""The list of commands. Each imports what it needs when it runs, so that `--help` is instant."""

import sys
from typing import Any

import click

import asr
from asr.cli import INTERRUPT_EXIT_STATUS
from asr.cli.language_model import lm
from asr.cli.recognition import align, recognize
from asr.cli.scoring import evaluate, wer
from asr.cli.training import adapt, info, select, train


class _CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in order of use; Click would sort them alphabetically

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # which Click would report as a failure
            sys.exit(INTERRUPT_EXIT_STATUS)


@click.group(
    cls=_CommandGroup,
    commands=[recognize, train, evaluate, wer, align, adapt, select, info, lm],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(asr.__version__, message="asr %(version)s", help="Show the version.")
def app() -> None:
    """Train a speech recognizer on your own recordings, recognize speech, and measure word error rates."""
