"""Commands that serve the app, list and move workspaces, and check the machine."""

import os
import socket
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import hcep_core
from hcep_core.cli.terminal import (
    Device,
    Json,
    Name,
    Replace,
    in_terminal,
    print_json,
    print_line,
    print_notes,
    print_table,
)
from hcep_core.runtime.devices import resolve_device
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import APP_ROOT

if TYPE_CHECKING:
    from hcep_core.tasks.doctor import Checkup


def app(
    port: Annotated[int | None, Option(min=1, max=65535, help="By default the first free one from 8501.")] = None,
    host: Annotated[str, Option(help="Any other address lets the network in, behind a login.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A proxy's public name. May be repeated.")
    ] = None,
    token: Annotated[str | None, Option(help="What people log in with. By default $HCEP_TOKEN, or a new one.")] = None,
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
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # or idle threads spin on the cores that others need
    from_environment = os.environ.pop("HCEP_TOKEN", "")  # so that jobs do not inherit it
    token = (token or from_environment).strip() or None
    # By name, as the engine needs nothing else of the app.
    import_module("hcep_ui.server").serve(APP_ROOT / "app.py", host, port, allow_host or [], token)


def list_(as_json: Json = False) -> None:
    """List the workspaces."""
    rows = hcep_core.list_workspaces()
    if as_json:
        return print_json(rows)
    columns = ("name", "backbone", "n_images", "n_classes")
    print_table({key: value for key, value in row.items() if key in columns} for row in rows)
    print_notes({"warnings": [row["error"] for row in rows if "error" in row]})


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


def doctor(
    again: Annotated[bool, Option("--again", help="Time the precisions anew.")] = False,
    full: Annotated[bool, Option("--full", help="Run every stage on the device and on the CPU, and compare.")] = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Say which device and precision are in use, and why a GPU is not."""
    found = in_terminal(hcep_core.check_machine)(device=device, again=again, full=full)
    if as_json:
        print_json(found)
    else:
        _print_checkup(found)
    for stage in found.get("stages", []):
        if not stage["agrees"]:
            cause = stage["error"] or "Its results differ from the CPU's."
            raise HcepError(f"The stage '{stage['name']}' failed on {found['device']}. {cause}")


def _print_checkup(found: "Checkup") -> None:
    print_line(f"Device: {found['device']}")
    print_line(f"Precision: {found['precision']}")
    if speeds := found["speeds"]:
        timed = (f"{name} {speed:.1f}×" if speed else f"{name} unusable" for name, speed in speeds.items())
        print_line(f"Speed of one layer: {', '.join(timed)}")
    print_line(f"Versions: {', '.join(f'{name} {number}' for name, number in found['versions'].items())}")
    print_line(f"Workspaces and caches: {found['home']}")
    if stages := found.get("stages"):
        if found["device"] == "cpu":
            print_line("No GPU is in use, so the GPU's code ran on the CPU. The times include loading.")
        print_table({key: value for key, value in stage.items() if key != "error"} for stage in stages)
    if found["problem"]:
        print_line(f"\n{found['problem']}\n\n    {found['command']}")
