"""The commands that audit and repair the user's own model."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hcep_core
from hcep_core.cli.terminal import Device, Encoding, Json, Name, Seed, in_terminal, print_line, print_notes, print_table
from hcep_core.files.text import Decoder, clean
from hcep_core.runtime.errors import HcepError

Texts = list[str] | None
_MOST_SHOWN = 12
_LARGEST_LIST = 10**7


def audit(
    workspace: Name,
    model: Annotated[
        str | None, Option(help="A folder, an .onnx or weights file, or a name on the hub. By default the last one.")
    ] = None,
    predictions: Annotated[Path | None, Option(metavar="TABLE", help="Its answers, if it cannot be run here.")] = None,
    architecture: Annotated[str | None, Option(metavar="NAME", help="Of a state_dict, in torchvision or timm.")] = None,
    classes: Annotated[Path | None, Option(metavar="FILE", help="Its class names in order, one on each line.")] = None,
    match: Annotated[
        Texts, Option(metavar="OUTPUT=CLASS", help="Match one of its classes to yours. Repeat it.")
    ] = None,
    size: Annotated[int | None, Option(help="The side of its input, in pixels.")] = None,
    crop: Annotated[float | None, Option(help="The central share that it sees; 1 is the whole picture.")] = None,
    mean: Annotated[str | None, Option(metavar="R,G,B", help="Subtracted from values from 0 to 1.")] = None,
    std: Annotated[str | None, Option(metavar="R,G,B", help="What they are then divided by.")] = None,
    label: Annotated[Texts, Option("--class", metavar="CLASS", help="Audit only this class. Repeat it.")] = None,
    anyway: Annotated[bool, Option("--anyway", help="Go on even if its answers look like a mistake.")] = False,
    encoding: Encoding = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Find what your own model relies on, and where it fails."""
    if odd := [text for text in match or () if "=" not in text]:
        raise HcepError(f"'--match {odd[0]}' has no '='. Write it as --match 0=cat.")
    report = in_terminal(hcep_core.audit_model, as_json)(
        workspace,
        model,
        predictions=predictions,
        architecture=architecture,
        classes=_names_in(classes, encoding) if classes else (),
        match={output.strip(): name.strip() for output, _, name in (text.partition("=") for text in match or ())},
        size=size,
        crop=crop,
        mean=_numbers("mean", mean),
        std=_numbers("std", std),
        labels=label or (),
        anyway=anyway,
        encoding=encoding,
        seed=seed,
        device=device,
        on_finding=lambda finding: print_line(f"Found: {finding['sentence']}", sys.stderr),
    )
    if report["model"]:
        matched = [own for own in report["matching"] if own["label"]]
        print_line(f"{report['model']} sees {report['preprocessing']}.")
        print(f"Of its {len(report['matching']):,} classes, {len(matched):,} match yours; --json lists them all.")
        print_table(matched[:_MOST_SHOWN])
    from hcep_core.tasks.audit.results import images_of

    print_line(report["problem"] or f"\nOn {images_of(report)} its accuracy is {report['accuracy']:.1%}.")
    if report["model"] and not report["problem"] and not report["findings"]:
        print(f"None of the {report['n_tried']} candidates changes its answers enough to prove.")
    for finding in report["findings"]:
        low, high = finding["interval"]
        print_line(f"\n{finding['sentence']}")
        print_line(f"  Effect {finding['effect']:.2f} ({low:.2f} to {high:.2f}). Concept: {finding['concept']}")
    for lead in report["candidates"][:_MOST_SHOWN]:
        print_line(f"\n{lead['sentence']}")
    if report["weak_groups"]:
        print("\nWeak groups:")
        keys = ("name", "label", "accuracy", "others_accuracy")
        print_table({key: group[key] for key in keys} for group in report["weak_groups"][:_MOST_SHOWN])
    if report["findings"]:
        print("\nSee the pictures on the Audit page. If one is a shortcut: hcep repair WS --ignore CONCEPT --out DIR")
    print_notes(report)


def _names_in(file: Path, encoding: str | None) -> list[str]:
    file = file.expanduser()
    if not file.is_file() or file.stat().st_size > _LARGEST_LIST:
        raise HcepError(f"'{file}' is no list of class names. Give a text file with one on each line.")
    decoder = Decoder(encoding)
    names = [name for name in map(clean, decoder.text(file.read_bytes(), file.name).splitlines()) if name]
    print_notes({"warnings": decoder.warnings})
    if not names:
        raise HcepError(f"'{file}' is empty. Give the model's class names in order, one on each line.")
    return names


def _numbers(option: str, text: str | None) -> list[float]:
    try:
        return [float(number) for number in text.strip("[]() ").split(",")] if text else []
    except ValueError as error:
        raise HcepError(f"'--{option} {text}' is not three numbers. Write it as --{option} 0.5,0.5,0.5.") from error


def repair(
    workspace: Name,
    ignore: Annotated[list[str], Option(metavar="CONCEPT...", help="The concepts that the model must not rely on.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the repaired model.")],
    more: Annotated[Texts, Argument(hidden=True)] = None,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Write the audited model with a last layer that ignores some concepts."""
    report = in_terminal(hcep_core.repair_model, as_json)(
        workspace, [*ignore, *(more or ())], out, seed=seed, device=device
    )
    print(f"Repaired by {report['method']}. On {report['n_test']:,} test images, which the repair did not see:")
    print_table({"": when, **report[when]} for when in ("before", "after"))
    print()
    print_table({**group, "has": "; ".join(group["has"]) or None} for group in report["groups"])
    if report["collect"]:
        print("\nImages worth collecting, as there are few to train on:")
    for group in report["collect"][:_MOST_SHOWN]:
        having = f"with {'; '.join(group['has'])}" if group["has"] else "without any of those concepts"
        print_line(f"  {group['label']} {having}: {group['n_training']:,} now")
    if report["relabel"]:
        print("\nLabels worth checking, as the repaired model disputes them:")
        print_table(report["relabel"][:_MOST_SHOWN])
    print_line(f"\nWrote {', '.join(report['files'])}.")
    print_notes(report)
