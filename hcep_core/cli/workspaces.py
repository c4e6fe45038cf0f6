"""Commands that serve, make and move workspaces, and check the machine."""

import os
import runpy
import socket
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hcep_core
from hcep_core.cli.terminal import (
    ConceptColumns,
    Device,
    Encoding,
    FileColumn,
    GroupColumn,
    Json,
    LabelColumn,
    LevelColumns,
    Name,
    Precision,
    PredictionColumn,
    Replace,
    SplitColumn,
    Tables,
    given,
    print_json,
    print_line,
    print_notes,
    print_preview,
    print_table,
    reporting,
)
from hcep_core.runtime.devices import resolve_device
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import APP_ROOT
from hcep_core.store.access import is_loopback


# MERGED Commands that serve, make and move workspaces.
def app(
    port: Annotated[int | None, Option(min=1, max=65535, help="By default the first free one from 8501.")] = None,
    host: Annotated[str, Option(help="Any other address lets the network in, with no login.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A proxy's public name. May be repeated.")
    ] = None,
    device: Device = None,
) -> None:
    """Serve the app."""
    if device:
        os.environ["HCEP_DEVICE"] = resolve_device(device)
    try:
        socket.create_server((host, port or 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise HcepError(
            f"Cannot listen on {host}:{port or 8501} ({error.strerror}). Try another --port or --host."
        ) from error
    # Streamlit reads the .streamlit folder beside the script that it runs.
    sys.argv = ["streamlit", "run", str(APP_ROOT / "app.py"), f"--server.address={host}"]
    names = allow_host or ([] if is_loopback(host) else ["*"])
    if names or host != "127.0.0.1":
        sys.argv += [f"--server.allowedHosts={name}" for name in ("localhost", "127.0.0.1", "::1", host, *names)]
    if port:
        sys.argv.append(f"--server.port={port}")
    runpy.run_module("streamlit", run_name="__main__")


def list_(as_json: Json = False) -> None:
    """List the workspaces."""
    rows = hcep_core.list_workspaces()
    if as_json:
        return print_json(rows)
    columns = ("name", "backbone", "n_images", "n_classes")
    print_table({key: value for key, value in row.items() if key in columns} for row in rows)
    print_notes({"warnings": [row["error"] for row in rows if "error" in row]})


def build(
    source: Annotated[str, Argument(help="A folder, archive, table, .npz, .txt of class names, or a dataset's name.")],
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
    precision: Precision = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Build a workspace. Running it again resumes, or adds new images."""
    reading = given(
        tables=tables,
        file=file,
        label=label,
        levels=levels,
        split=split,
        group=group,
        prediction=prediction,
        concepts=concepts,
        encoding=encoding,
    )
    if dry_run:
        with reporting() as progress:
            preview = hcep_core.preview_source(
                source,
                name,
                hierarchy=hierarchy,
                copy=copy,
                per_class=per_class,
                seed=seed or 0,
                reading=reading,
                progress=progress,
            )
        return print_json(preview) if as_json else print_preview(preview)
    if name is None:
        raise HcepError("Missing option '--name'. Give the workspace a name, or ask for a --dry-run.")
    with reporting() as progress:
        report = hcep_core.build_workspace(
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
            progress=progress,
        )
    if as_json:
        return print_json(report)
    print_notes(report)
    if report["n_classes"] == 1:
        print(f"Built '{name}': {report['n_images']} images, in one class.")
    else:
        print(f"Built '{name}': {report['n_images']} images, {report['n_classes']} classes, {report['n_nodes']} nodes.")


def add(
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
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Add images to a workspace. Only they are embedded."""
    reading = given(
        tables=tables,
        file=file,
        label=label,
        levels=levels,
        split=split,
        group=group,
        prediction=prediction,
        concepts=concepts,
        encoding=encoding,
    )
    with reporting() as progress:
        report = hcep_core.add_images(workspace, source, reading=reading, device=device, progress=progress)
    if as_json:
        return print_json(report)
    print_notes(report)
    print(f"'{workspace}' has {report['n_images']:,} images now.")


def export(workspace: Name, file: Path, replace: Replace = False, as_json: Json = False) -> None:
    """Write a workspace as one file."""
    print_notes({"warnings": hcep_core.export_workspace(workspace, file, replace=replace)})
    if as_json:
        return print_json({"name": workspace, "file": str(file)})
    print_line(f"Exported '{workspace}' to {file}.")


def import_(
    file: Path,
    name: Annotated[str | None, Option(help="By default the name it was exported with.")] = None,
    trust: Annotated[bool, Option("--trust-backbone", help="Load its backbone even if that is no preset.")] = False,
    as_json: Json = False,
) -> None:
    """Add an exported workspace."""
    name = hcep_core.import_workspace(file, name, trust_backbone=trust)
    if as_json:
        return print_json({"name": name})
    print(f"Imported '{name}'.")


# MERGED The command that checks the machine.
def doctor(
    again: Annotated[bool, Option("--again", help="Time the precisions anew.")] = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Say which device and precision are in use, and why a GPU is not."""
    found = hcep_core.check_machine(device=device, again=again)
    if as_json:
        return print_json(found)
    print_line(f"Device: {found['device']}")
    print_line(f"Precision: {found['precision']}")
    if speeds := found["speeds"]:
        timed = (f"{name} {speed:.1f}×" if speed else f"{name} unusable" for name, speed in speeds.items())
        print_line(f"Speed of one layer: {', '.join(timed)}")
    print_line(f"Versions: {', '.join(f'{name} {number}' for name, number in found['versions'].items())}")
    print_line(f"Workspaces and caches: {found['home']}")
    if found["problem"]:
        print_line(f"\n{found['problem']}\n\n    {found['command']}")
