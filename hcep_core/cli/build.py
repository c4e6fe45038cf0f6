"""Commands that read a source of images into a workspace."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

import hcep_core
from hcep_core.cli.terminal import (
    Device,
    Encoding,
    Json,
    Name,
    Precision,
    in_terminal,
    print_line,
    print_notes,
)
from hcep_core.datasets.reading import Reading, describe
from hcep_core.runtime.errors import HcepError, name_some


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
    list[str] | None,
    _column("--concept-column", "A column of yes and no or of a few values, or none. May be repeated."),
]
Objects = Annotated[bool | None, Option("--objects/--no-objects", help="Make each box an image of its own.")]
_READING_OPTIONS = (
    "tables",
    "file",
    "label",
    "levels",
    "split",
    "group",
    "prediction",
    "concepts",
    "encoding",
    "objects",
)


def build(
    context: Context,
    source: Annotated[
        str, Argument(help="A folder, archive, table, .npz, .txt of class names, a dataset's name, or hf:ORG/NAME.")
    ],
    name: Annotated[str | None, Option(help="The workspace to make. Needed unless this is a dry run.")] = None,
    backbone: Annotated[str | None, Option(help="A preset, open_clip:MODEL/PRETRAINED or hf:REPO_OR_PATH.")] = None,
    hierarchy: Annotated[str | None, Option(help="folders, wordnet, induce, llm, or a file.")] = None,
    copy: Annotated[Path | None, Option("--from", help="Your own copy of a named dataset.")] = None,
    per_class: Annotated[int | None, Option(min=1, help="At most this many images a class in each split.")] = None,
    replace: Annotated[bool, Option("--replace", help="Replace a workspace built from another source.")] = False,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Embed on this Ray cluster.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Seeds the splits. By default as before, or 0.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say how the source is read, and build nothing.")] = False,
    tables: Tables = None,
    file: FileColumn = None,
    label: LabelColumn = None,
    levels: LevelColumns = None,
    split: SplitColumn = None,
    group: GroupColumn = None,
    prediction: PredictionColumn = None,
    concepts: ConceptColumns = None,
    encoding: Encoding = None,
    objects: Objects = None,
    precision: Precision = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Build a workspace. Running it again resumes, or adds new images."""
    reading = _reading(context)
    if dry_run:
        preview = in_terminal(hcep_core.preview_source, as_json)(
            source, name, hierarchy=hierarchy, copy=copy, per_class=per_class, seed=seed or 0, reading=reading
        )
        return _print_preview(preview)
    if name is None:
        raise HcepError("Missing option '--name'. Give the workspace a name, or ask for a --dry-run.")
    report = in_terminal(hcep_core.build_workspace, as_json)(
        source,
        name,
        backbone=backbone,
        hierarchy=hierarchy,
        copy=copy,
        per_class=per_class,
        ray=ray,
        seed=seed,
        replace=replace,
        device=device,
        precision=precision,
        reading=reading,
    )
    print_notes(report)
    if report["n_classes"] == 1:
        print(f"Built '{name}': {report['n_images']} images, in one class.")
    else:
        print(f"Built '{name}': {report['n_images']} images, {report['n_classes']} classes, {report['n_nodes']} nodes.")


def add(
    context: Context,
    workspace: Name,
    source: Annotated[Path, Argument(help="A folder, zip, table or .npz, with labels or without.")],
    tables: Tables = None,
    file: FileColumn = None,
    label: LabelColumn = None,
    levels: LevelColumns = None,
    split: SplitColumn = None,
    group: GroupColumn = None,
    prediction: PredictionColumn = None,
    concepts: ConceptColumns = None,
    encoding: Encoding = None,
    objects: Objects = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Add images to a workspace. Only they are embedded."""
    report = in_terminal(hcep_core.add_images, as_json)(workspace, source, reading=_reading(context), device=device)
    print_notes(report)
    print(f"'{workspace}' has {report['n_images']:,} images now.")


def _reading(context: Context) -> dict[str, Any]:
    """The options given that say how to read the source, as the ``reading`` argument of the Python API."""
    return {name: context.params[name] for name in _READING_OPTIONS if context.params[name] not in (None, (), [])}


def _print_preview(preview: Any) -> None:
    for title, text in describe(Reading(**preview["reading"])):
        print_line(f"{title}: {text}")
    splits = ", ".join(f"{count:,} {split}" for split, count in preview["splits"].items())
    print_line(f"Images: {preview['n_images']:,} ({splits})")
    print_line(f"Classes: {preview['n_classes']:,} ({name_some(preview['classes'], 10)})")
    print_notes(preview)
    print("Nothing was built.")
