"""The flags that say how to read a source, and printing how it was read."""

from typing import Annotated, Any

from typer import Option

from hcep_core.cli.terminal import print_line, print_notes
from hcep_core.datasets.reading import Reading, describe
from hcep_core.errors import name_some


def _column(flag: str, holds: str) -> Any:
    return Option(flag, metavar="NAME", help=holds)


Tables = Annotated[list[str] | None, _column("--table", "A table or sheet to use, or none. May be repeated.")]
FileColumn = Annotated[str | None, _column("--file-column", "The column that names the images.")]
LabelColumn = Annotated[str | None, _column("--label-column", "The column of classes, or none.")]
LevelColumns = Annotated[list[str] | None, _column("--level-column", "A level above them, or none. Repeat, top first.")]
SplitColumn = Annotated[str | None, _column("--split-column", "The column of splits, or none to make them anew.")]
GroupColumn = Annotated[str | None, _column("--group-column", "A made split never divides one of its values.")]
PredictionColumn = Annotated[str | None, _column("--prediction-column", "Your own model's answers, or none.")]
ConceptColumns = Annotated[
    list[str] | None, _column("--concept-column", "A yes-or-no column, or none. May be repeated.")
]
Encoding = Annotated[str | None, _column("--encoding", "Of text and names that are not Unicode, such as cp1250.")]


def given(**choices: str | list[str] | None) -> dict[str, Any]:
    return {key: value for key, value in choices.items() if value is not None}


def print_preview(preview: Any) -> None:
    for title, text in describe(Reading(**preview["reading"])):
        print_line(f"{title}: {text}")
    splits = ", ".join(f"{count:,} {split}" for split, count in preview["splits"].items())
    print_line(f"Images: {preview['n_images']:,} ({splits})")
    print_line(f"Classes: {preview['n_classes']:,} ({name_some(preview['classes'], 10)})")
    print_notes(preview)
    print("Nothing was built.")
