"""Commands that review and correct labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import hcep_core
from hcep_core.cli.terminal import (
    Device,
    Encoding,
    Granularity,
    Json,
    Name,
    in_terminal,
    print_json,
    print_line,
    print_notes,
    print_table,
)
from hcep_core.files.text import Decoder
from hcep_core.runtime.errors import name_some


def review(
    workspace: Name,
    predictions: Annotated[
        Path | None, Option(metavar="TABLE", help="Your own model's answers: file (or row) and prediction.")
    ] = None,
    top: Annotated[int, Option(min=1, help="How many of each kind to print. The JSON has them all.")] = 10,
    encoding: Encoding = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """List wrong labels, duplicates, outliers and weak groups, worst first."""
    from hcep_core.tasks.review.review import describe_leakage

    report = in_terminal(hcep_core.review_workspace, as_json)(
        workspace, predictions=predictions, encoding=encoding, device=device
    )
    print_notes(report)
    if report["answers"] == "prediction" and report["accuracy"] is not None:
        print(f"Your model's accuracy is {report['accuracy']:.3f}, on {report['n_answered']:,} labelled images.\n")
    print(f"Labels that may be wrong: {len(report['suspects']):,}. The score is the probability of that.")
    print_table(report["suspects"][:top])
    print(f"\nSets of duplicates: {len(report['duplicates']):,}")
    for rows in report["duplicates"][:top]:
        print(f"rows {', '.join(map(str, rows))}")
    if report["leakage"]:
        print(describe_leakage(report["leakage"]))
    print(f"\nOutliers: {len(report['outliers']):,}")
    print_table(report["outliers"][:top])
    _print_weak_groups(report, top)
    if report["unsure"]:
        print(f"\nImages that no person has labelled, least sure first: {len(report['unsure']):,}")
        print_table(report["unsure"][:top])


def _print_weak_groups(report: Mapping[str, Any], top: int) -> None:
    whose = "your model's predictions" if report["answers"] == "prediction" else "held-out answers"
    print(f"\nWeak groups, by {whose}: {len(report['weak_groups']) or 'none stands out'}")
    print_table(
        {
            "name": group["name"],
            "class": group["label"],
            "images": len(group["rows"]),
            "match the label": group["accuracy"],
            "95% interval": "{:.2f} to {:.2f}".format(*group["interval"]),
            "against": "other classes" if group["is_whole_class"] else "rest of the class",
            "theirs": group["others_accuracy"],
        }
        for group in report["weak_groups"][:top]
    )


def relabel(
    workspace: Name,
    table: Annotated[Path, Argument(help="A table of file (or row) and label. The label (drop) leaves an image out.")],
    new_classes: Annotated[bool, Option("--new-classes", help="Allow labels that could be misspellings.")] = False,
    confirm: Annotated[bool, Option("--confirm", help="Rows that repeat the machine's label confirm it.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Edits overrule decisions made since the export.")] = False,
    encoding: Encoding = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Apply a table of labels: all of it, or none."""
    report = in_terminal(hcep_core.relabel_images, as_json)(
        workspace,
        table,
        new_classes=new_classes,
        confirm=confirm,
        overwrite=overwrite,
        encoding=encoding,
        device=device,
    )
    print_notes(report)
    print(f"Labels changed: {report['changed']:,}." + (f" Confirmed: {report['confirmed']:,}." if confirm else ""))
    if report["new_classes"]:
        print_line(f"New classes: {name_some(report['new_classes'])}.")


def adopt(
    workspace: Name,
    concepts: Annotated[list[str] | None, Argument(metavar="[CONCEPT]...", help="By default all.")] = None,
    granularity: Granularity = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Make classes of discovered concepts."""
    report = in_terminal(hcep_core.adopt_concepts, as_json)(
        workspace, concepts or (), granularity=granularity, device=device
    )
    print(f"The tree has {report['n_classes']:,} classes, in {report['n_nodes']:,} nodes.")
    print(f"Images with a finer label, marked as the machine's: {report['changed']:,}.")


def sort(
    workspace: Name,
    names: Annotated[list[str], Argument(metavar="NAME...", help="Class names, or one .txt file of them.")],
    encoding: Encoding = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Sort the unlabelled images into classes, by the text encoder."""
    if len(names) == 1 and names[0].lower().endswith(".txt"):
        path = Path(names[0]).expanduser()
        decoder = Decoder(encoding)
        names = [decoder.text(path.read_bytes(), path.name)]
        print_notes({"warnings": decoder.warnings})
    report = in_terminal(hcep_core.sort_images, as_json)(workspace, names, device=device)
    print_notes(report)
    print_table({"class": label, "images": count} for label, count in report["classes"].items())


def find(
    workspace: Name,
    query: Annotated[str, Argument(help="A phrase, an image file, or a stored image's name.")],
    top: Annotated[int, Option(min=1, help="How many to list.")] = 20,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """List the images most like a phrase or an example."""
    print_table(in_terminal(hcep_core.find_images, as_json)(workspace, query, top=top, device=device))


def history(workspace: Name, as_json: Json = False) -> None:
    """List the edits of the labels."""
    steps = hcep_core.label_history(workspace)
    if as_json:
        return print_json(steps)
    if not steps:
        print("No label has been edited.")
    print_table(steps)


def undo(
    workspace: Name,
    step: Annotated[int | None, Argument(min=1, help="As `hcep history` numbers it. By default the last.")] = None,
    redo: Annotated[bool, Option("--redo", help="Bring an undone step back.")] = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Take back an edit of the labels, or an adoption."""
    report = in_terminal(hcep_core.undo_labels, as_json)(workspace, step, redo=redo, device=device)
    print_line(f"{'Redid' if redo else 'Undid'} step {report['step']}: {report['title']}.")
