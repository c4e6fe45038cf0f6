"""The command that checks the machine."""

from typing import Annotated

from typer import Option

import hcep_core
from hcep_core.cli.terminal import Device, Json, print_json, print_line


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
