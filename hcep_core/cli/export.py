"""Commands that write labels, models and reports to files."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import hcep_core
from hcep_core.cli.terminal import (
    Device,
    Granularity,
    Json,
    Name,
    Replace,
    in_terminal,
    print_json,
    print_line,
    print_notes,
    print_staleness,
)
from hcep_core.files.writing import check_not_another, check_table_path, is_as_written, write_table
from hcep_core.runtime.errors import HcepError


def labels(
    workspace: Name,
    out: Annotated[Path | None, Option(metavar="FILE", help="A .csv, .xlsx or .parquet to write.")] = None,
    folders: Annotated[Path | None, Option(metavar="DIR", help="A new folder, to fill with class folders.")] = None,
    as_source: Annotated[
        Path | None,
        Option("--as-source", metavar="DIR", help="A new folder, for the source with its labels corrected."),
    ] = None,
    copy: Annotated[bool, Option("--copy", help="Fill the class folders with copies, not links.")] = False,
    source: Annotated[Path | None, Option("--from", help="Where the images are now, if they have moved.")] = None,
    replace: Replace = False,
    granularity: Granularity = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Give every image's labels and concepts."""
    if (copy or source) and not (folders or as_source):
        raise HcepError("--copy and --from go with --folders DIR or --as-source DIR.")
    if out:
        check_table_path(out)
    if out and not replace:
        check_not_another(out, partial(_is_earlier_output, workspace), "a table as this command left it")
    records = in_terminal(hcep_core.label_images)(workspace, granularity=granularity, device=device)
    filed = folders and in_terminal(hcep_core.export_class_folders)(workspace, folders, copy=copy, source=source)
    copied = as_source and in_terminal(hcep_core.export_as_source)(workspace, as_source, source=source)
    print_staleness(workspace)
    if out:
        from hcep_core.tasks.discover.labels import as_rows

        write_table(out, as_rows(records))
    print_notes(filed or {})
    print_notes(copied or {})
    if as_json:
        return print_json(records)
    if out:
        print_line(f"Wrote the labels of {len(records):,} images to {out}.")
    if filed:
        print_line(f"Filed {filed['n_images']:,} images under {folders}, {filed['n_linked']:,} of them as links.")
    if copied:
        counts = f"{copied['n_relabelled']:,} labels changed and {copied['n_dropped']:,} images dropped"
        print_line(f"Wrote the source to {as_source}, with {counts}.")
    if not (out or filed or copied):
        for record in records:
            print_line(f"{record['file']}: {'; '.join(record['concepts']) or record['label'] or 'no label'}")


def _is_earlier_output(workspace: str, path: Path) -> bool:
    """Whether a table is as this command wrote it. One that the workspace has since read is the user's own."""
    from hcep_core.store.workspace import read_workspace

    manifest = read_workspace(workspace).manifest
    sources = [manifest.get("source"), *manifest.get("added_from", [])]
    return str(path.resolve()) not in sources and is_as_written(path)


def scores(
    workspace: Name,
    out: Annotated[Path, Argument(metavar="OUT.npz", help="The file to write.")],
    maps: Annotated[bool, Option("--maps", help="Add where each concept is seen in each image.")] = False,
    concept: Annotated[list[str] | None, Option(metavar="PATH", help="Only this concept. Repeat it.")] = None,
    replace: Replace = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Write every image's score for every concept."""
    write = in_terminal(hcep_core.export_scores, as_json)
    write(workspace, out, maps=maps, concepts=concept or (), replace=replace, device=device)
    print_line(f"Wrote {out}.")


def models(
    workspace: Name,
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write them into.")],
    as_json: Json = False,
) -> None:
    """Write the classifier and the Deep-HiCEM as safetensors files."""
    written = hcep_core.export_models(workspace, out)
    if as_json:
        return print_json(written)
    print_notes(written)
    print_line(f"Wrote {' and '.join(written['files'])}.")


def report(
    workspace: Name,
    out: Annotated[Path, Option(metavar="FILE", help="The .html file to write.")],
    replace: Replace = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Write one HTML page of the classes, scores and review, to send to someone."""
    in_terminal(hcep_core.export_report)(workspace, out, replace=replace, device=device)
    if as_json:
        return print_json({"name": workspace, "file": str(out)})
    print_line(f"Wrote {out}. It holds thumbnails of the images.")
