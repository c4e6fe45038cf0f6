"""What the commands share: their common options, progress on standard error, and plain output."""

import json
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from rich import progress as bars
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hcep_core.progress import Progress

Name = Annotated[str, typer.Argument(metavar="WS", help="A workspace, as `hcep list` names it.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
Device = Annotated[str | None, typer.Option(help="auto, cpu, mps, cuda or cuda:N.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds every random choice.")]


@contextmanager
def reporting() -> Iterator[Progress]:
    """A bar on a terminal; elsewhere a line for each stage, and one every half minute."""
    console, current, printed = Console(stderr=True), "", 0.0
    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.TimeRemainingColumn())
    with bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as display:

        def report(stage: str, done: int, total: int) -> None:
            nonlocal current, printed
            if stage != current:
                for task in display.task_ids:
                    display.remove_task(task)
                display.add_task(stage, total=total or None)
            display.update(display.task_ids[0], completed=done, total=total or None)
            if stage != current or time.monotonic() > printed + 30:
                current, printed = stage, time.monotonic()
                if not console.is_terminal:
                    print(stage + (f": {done} of {total}" if total and done else ""), file=sys.stderr, flush=True)

        yield report


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_table(rows: Iterable[Mapping[str, Any]]) -> None:
    def cell(value: Any) -> Text:
        return Text("–" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value))

    table = Table(box=None, pad_edge=False)
    for row in rows:
        for key in [] if table.columns else row:
            table.add_column(key.replace("_", " "), overflow="fold")
        table.add_row(*map(cell, row.values()))
    Console().print(table)


def print_notes(report: Mapping[str, Any]) -> None:
    for item in report.get("skipped", [])[:20]:
        print(f"Skipped '{item['file']}': {item['reason']}.", file=sys.stderr)
    if len(report.get("skipped", [])) > 20:
        print(f"{len(report['skipped']) - 20} more were skipped; --json lists them all.", file=sys.stderr)
    for note in [*report.get("warnings", []), *report.get("notes", [])]:
        print(note, file=sys.stderr)
