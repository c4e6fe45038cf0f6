"""What the readers of tables share: the names that columns go by, and the rows under a header."""

from typing import NamedTuple

from hcep_core.errors import HcepError
from hcep_core.tables import Rows, loose, unguard

FILE = ("file", "filename", "filepath", "path", "imagepath", "imagefile", "image", "imagename", "img", "files")
LABEL = ("label", "class", "classname", "labels", "category", "target")
PREDICTION = ("prediction", "predictions", "pred")


class Row(NamedTuple):
    number: int
    """As a spreadsheet shows it, from 1."""
    cells: list[str]


def column_key(cell: str) -> str:
    return loose(cell).replace(" ", "")


def find_column(header: list[str], words: tuple[str, ...]) -> int | None:
    """The column named by the first of ``words`` that names any."""
    keys = [column_key(cell) for cell in header]
    return next((keys.index(word) for word in words if word in keys), None)


def rows_below(rows: Rows, start: int, source: str) -> list[Row]:
    """The rows under the header at ``start``, without blank ones and repeats of the header."""
    header = rows[start]
    body = []
    for number, cells in enumerate(rows[start + 1 :], start + 2):
        if not any(cells) or cells == header:
            continue
        if any(cells[len(header) :]):
            raise HcepError(f"Row {number} of '{source}' has more cells than the header. Quote its commas.")
        padding = [""] * (len(header) - len(cells))
        body.append(Row(number, [*map(unguard, cells), *padding]))
    return body
