"""Options of the commands that write files."""

from typing import Annotated

from typer import Option

Replace = Annotated[bool, Option("--replace", help="Overwrite the file even if it is something else.")]
