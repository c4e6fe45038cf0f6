"""The command that teaches a concept."""

from typing import Annotated

from typer import Argument, Option

import hcep_core
from hcep_core.cli.terminal import Device, Json, Name, in_terminal, print_line, print_notes, print_table
from hcep_core.runtime.errors import HcepError

Images = list[str] | None


def teach(
    workspace: Name,
    name: Annotated[str, Argument(metavar="NAME", help="A new concept, a taught one, or a discovered one to repair.")],
    yes: Annotated[Images, Option(metavar="IMAGE", help="The row or name of an image that has it. Repeat it.")] = None,
    no: Annotated[Images, Option(metavar="IMAGE", help="The same for one that lacks it.")] = None,
    phrase: Annotated[str | None, Option(help="Start from these words.")] = None,
    box: Annotated[str | None, Option(metavar="L,T,R,B", help="Where it is in the first --yes, from 0 to 1.")] = None,
    under: Annotated[str | None, Option(metavar="NODE", help="Only images of this concept can have it.")] = None,
    ask: Annotated[int, Option(min=0, help="How many images to ask about next.")] = 10,
    measure: Annotated[bool, Option("--measure", help="Draw them all at random, to say how good it is.")] = False,
    undo: Annotated[bool, Option("--undo", help="Take back the last answers, or with none left the concept.")] = False,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Teach a concept by saying which images have it."""
    try:
        corners = [float(share) for share in box.split(",")] if box else []
    except ValueError as error:
        raise HcepError(f"'--box {box}' is not four numbers. Write it as --box 0.1,0.2,0.5,0.6.") from error
    report = in_terminal(hcep_core.teach_concept, as_json)(
        workspace,
        name,
        yes=yes or (),
        no=no or (),
        phrase=phrase,
        box=corners,
        under=under,
        ask=ask,
        measure=measure,
        undo=undo,
        device=device,
    )
    print_line(f"{report['path']}: {report['n_yes']} yes and {report['n_no']} no; in {report['n_images']:,} images.")
    print_notes(report)
    if report["ask"]:
        print("\nWhich of these have it? Answer with --yes ROW and --no ROW.")
        print_table(report["ask"])
