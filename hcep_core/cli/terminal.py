"""What the commands share: their common options, progress on standard error, and plain output."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, ParamSpec, TextIO, TypeVar

import typer
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hcep_core.runtime.progress import Progress

P = ParamSpec("P")
T = TypeVar("T")

Name = Annotated[str, typer.Argument(metavar="WS", help="A workspace, as `hcep list` names it.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
Device = Annotated[str | None, typer.Option(help="auto, cpu, mps, cuda or cuda:N.")]
Precision = Annotated[str | None, typer.Option(help="auto, float32, bfloat16 or int8.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds every random choice.")]
Replace = Annotated[bool, typer.Option("--replace", help="Overwrite the file even if it is something else.")]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of text and names that are not Unicode, such as cp1250.")
]
GRANULARITY = "From -6, coarsest, to 3, finest."
Granularity = Annotated[int | None, typer.Option(help=f"{GRANULARITY} By default that of the model.")]


def in_terminal(task: Callable[P, T], as_json: bool = False) -> Callable[P, T]:
    """The task, showing its progress. With ``as_json`` it prints its result, and the command ends there."""

    def run(*args: P.args, **kwargs: P.kwargs) -> T:
        with reporting() as progress:
            kwargs["progress"] = progress
            result = task(*args, **kwargs)
        if as_json:
            print_json(result)
            raise typer.Exit
        return result

    return run


@contextmanager
def reporting() -> Iterator[Progress]:
    """A bar on a terminal; elsewhere a line for each stage, and one every half minute."""
    console = Console(stderr=True)
    current = ""
    printed = 0.0
    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TimeRemainingColumn())
    with bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as display:

        def report(stage: str, done: int, total: int) -> None:
            nonlocal current, printed
            if stage != current:
                for task in display.task_ids:
                    display.remove_task(task)
                display.add_task(_without_controls(stage), total=total or None)
            display.update(display.task_ids[0], completed=done, total=total or None)
            if stage != current or time.monotonic() > printed + 30:
                current = stage
                printed = time.monotonic()
                if not console.is_terminal:
                    print_line(stage + (f": {done} of {total}" if total and done else ""), sys.stderr)
                    sys.stderr.flush()

        yield report


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def _without_controls(text: str) -> str:
    """Replace the control characters by which a user's text could steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def print_line(text: str, file: TextIO | None = None) -> None:
    print(_without_controls(text), file=file)


def print_table(rows: Iterable[Mapping[str, Any]]) -> None:
    def cell(value: Any) -> Text:
        if value is None:
            return Text("–")
        return Text(f"{value:.3f}" if isinstance(value, float) else _without_controls(str(value)))

    table = Table(box=None, pad_edge=False)
    for row in rows:
        if not table.columns:
            for key in row:
                table.add_column(cell(key.replace("_", " ")), overflow="fold")
        table.add_row(*map(cell, row.values()))
    if table.columns:
        Console().print(table)


def print_notes(report: Mapping[str, Any]) -> None:
    for item in report.get("skipped", [])[:20]:
        print_line(f"Skipped '{item['file']}': {item['reason']}.", sys.stderr)
    if len(report.get("skipped", [])) > 20:
        print(f"{len(report['skipped']) - 20} more were skipped; --json lists them all.", file=sys.stderr)
    for note in [*report.get("warnings", []), *report.get("notes", [])]:
        print_line(note, sys.stderr)


def print_staleness(name: str) -> None:
    """For commands that list the concepts of a model that may be out of date."""
    from hcep_core.store.results import can_open_concepts, stale_notice
    from hcep_core.store.workspace import read_workspace

    workspace = read_workspace(name)
    if workspace.status("concepts") == "stale":
        gone = f"The concepts of '{name}' were found in other images, and are left out. Discover again."
        print_line(stale_notice(workspace) if can_open_concepts(workspace) else gone, sys.stderr)
