"""The ``hcep`` command."""

import os
import sys
from typing import Annotated

import typer

from hcep_core.cli import analyses, audit, build, concepts, export, review, teach, workspaces
from hcep_core.cli.terminal import print_line
from hcep_core.runtime.devices import collect_garbage_rarely
from hcep_core.runtime.errors import HcepError, describe_error
from hcep_core.version import __version__

cli = typer.Typer(
    help="See why a vision model says what it says, and correct it.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS = (
    workspaces.app,
    workspaces.list_,
    build.build,
    build.add,
    analyses.explain,
    analyses.evaluate,
    analyses.compare,
    analyses.geometry,
    concepts.discover,
    concepts.concepts,
    teach.teach,
    concepts.intervene,
    concepts.retrain,
    concepts.restore,
    review.review,
    review.relabel,
    review.adopt,
    review.sort,
    review.find,
    review.history,
    review.undo,
    audit.audit,
    audit.repair,
    export.labels,
    export.scores,
    export.models,
    export.report,
    analyses.reproduce,
    workspaces.export,
    workspaces.import_,
    workspaces.doctor,
)
for command in _COMMANDS:
    cli.command(command.__name__.rstrip("_"))(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"hcep {__version__}")
        raise typer.Exit


@cli.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Holds the options that come before any command."""


def run(arguments: list[str]) -> int:
    """The exit status: 2 for what the user can put right, 1 for a fault of ours."""
    try:
        return cli(arguments or ["--help"], prog_name="hcep", standalone_mode=False) or 0
    except (typer.Abort, KeyboardInterrupt):
        return 130
    except Exception as error:
        if hasattr(error, "format_message"):  # the parser's own
            print_line(f"hcep: {' '.join(error.format_message().split())} See hcep --help.", file=sys.stderr)
            return 2
        if os.environ.get("HCEP_DEBUG"):
            raise
        print_line(f"hcep: {describe_error(error)}", file=sys.stderr)
        return 2 if isinstance(error, HcepError | OSError | MemoryError) else 1


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    collect_garbage_rarely()
    sys.exit(run(sys.argv[1:]))
