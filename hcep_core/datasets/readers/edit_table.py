"""Tables that give one value for some of a workspace's images: their label, or a model's answer."""

import io
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

from hcep_core.datasets.labels import is_marked_dropped
from hcep_core.datasets.listings import has_image_suffix, legible
from hcep_core.datasets.predictions import SCORES_HEADING, Predictions, read_predictions, score_columns
from hcep_core.datasets.readers.tabular.arrow import arrow_table
from hcep_core.datasets.readers.tabular.formats import HEADER_ROWS, Table, frame_below
from hcep_core.datasets.readers.tabular.vectors import with_vectors
from hcep_core.files.headings import FILE, ID, LABEL, PREDICTION, first_named, named
from hcep_core.files.tables import read_sheets
from hcep_core.files.text import Decoder, loose, printable
from hcep_core.runtime.errors import HcepError, name_some

if TYPE_CHECKING:
    from pandas import DataFrame

_FILE = (*FILE, *ID[:3])
_PLAIN_ANSWER = ("label", "classname", "name", "class", "category", "index")
_MOST_LISTED = 200


class Exported(NamedTuple):
    """The cells beside the label that say what it was when the table was exported."""

    path: str
    labelled_by: str


class Entry(NamedTuple):
    line: int
    """The table's row as a spreadsheet shows it, from 1."""
    row: int
    """The image's row in the workspace."""
    value: str
    dropped: bool | None = None
    exported: Exported | None = None


def read_labels(data: bytes, source: str, files: Sequence[str], decoder: Decoder) -> list[Entry]:
    """``files`` are the workspace's. A row that names no image, or more than one, refuses the table."""
    table = _find_table(data, source, lambda header: bool(named(header, LABEL)), "'label'", decoder).cells
    return _entries(table, source, first_named(table, LABEL), files, first_named(table, ["dropped"]))


def read_answers_table(
    data: bytes,
    source: str,
    files: Sequence[str],
    decoder: Decoder,
    classes: Collection[str],
    numbering: Mapping[str, str] | None,
) -> tuple[list[Entry], Predictions]:
    """Likewise for a model's predictions. The last two arguments are those of ``read_predictions``."""

    def has_answers(header: Sequence[str]) -> bool:
        has_scores = score_columns(header, classes) or any(SCORES_HEADING.fullmatch(loose(own)) for own in header)
        return bool(has_scores or named(header, (*PREDICTION, *_PLAIN_ANSWER)))

    wanted = "'prediction' (or one for each class)"
    table = with_vectors(_find_table(data, source, has_answers, wanted, decoder)).cells
    found = read_predictions(table, first_named(table, PREDICTION), classes, numbering)
    if found is None and "labelled_by" not in table and (plain := first_named(table, _PLAIN_ANSWER)):
        names = {name for label in classes for name in (label, label.rpartition("/")[2])}
        if others := [name for name in table if name != plain and _rivals(table[name], table[plain], names)]:
            raise HcepError(
                f"In '{source}', the predictions could be {name_some([plain, *others])}. "
                "Rename the model's column 'prediction'."
            )
        found = read_predictions(table, plain, classes, numbering)
        found = found and found._replace(
            warnings=[f"The column '{plain}' is taken as the predictions.", *found.warnings]
        )
    if found is None:
        raise HcepError(f"'{source}' needs the column {wanted}, but has {name_some(table, _MOST_LISTED)}.")
    return _entries(table.assign(prediction=found.answers), source, "prediction", files), found


def _rivals(column: Collection[str], other: Collection[str], classes: set[str]) -> bool:
    """Whether it names classes too, and not the same ones."""
    return {*column} - {""} <= classes and any(column) and list(column) != list(other)


def _entries(
    table: "DataFrame", source: str, value: str | None, files: Sequence[str], dropped: str | None = None
) -> list[Entry]:
    if not len(table):
        raise HcepError(f"'{source}' has no rows under its header. Add one for each image.")
    row = first_named(table, ["row"])
    file = first_named(table, _FILE[: -1 if row else None])  # beside a row, a plain id may be anything
    path = first_named(table, ["path"])
    by = first_named(table, ["labelledby"])
    if path == file and by and row:  # an export that has lost its files
        file = None
    finder = _ImageFinder(files)
    headings = list(table)
    entries = []
    for line, *texts in table.itertuples(name=None):
        cells = defaultdict(str, zip(headings, texts, strict=True))
        try:
            found = finder.find(cells[file], cells[row])
            is_dropped = is_marked_dropped(cells[dropped]) if dropped else None
        except HcepError as error:
            raise bad_row(source, line, str(error)) from error
        exported = Exported(cells[path], cells[by]) if path and path != file else None
        entries.append(Entry(line, found, cells[value], is_dropped, exported))
    return entries


def bad_row(source: str, line: int, problem: str) -> HcepError:
    return HcepError(f"Row {line} of '{source}': {problem} Nothing was changed.")


def _find_table(
    data: bytes, source: str, has_values: Callable[[Sequence[str]], bool], wanted: str, decoder: Decoder
) -> Table:
    """The rows under the first header that names images and values, by line number."""
    parquet = arrow_table(lambda: io.BytesIO(data), source) if data.startswith(b"PAR1") else None
    sheets = [[[*parquet.cells, *parquet.vectors]]] if parquet else read_sheets(data, source, decoder).values()
    for sheet in sheets:
        for start, cells in enumerate(sheet[:HEADER_ROWS]):
            below = sheet[start + 1][:1] if start + 1 < len(sheet) else []
            if cells[:1] == [""] and any(map(has_image_suffix, below)) and not named(cells, _FILE):
                cells[0] = "file"  # pandas gives its index no heading
            if named(cells, (*_FILE, "row")) and has_values(cells):
                if parquet is None:
                    return Table(source, frame_below(sheet, start, source))
                is_filled = parquet.cells.ne("").any(axis="columns") | bool(parquet.vectors)
                return replace(parquet, cells=parquet.cells[is_filled])
    first = next((cells for sheet in sheets for cells in sheet if any(cells)), None)
    found = f"its first row has {name_some(filter(None, first), _MOST_LISTED)}" if first else "it is empty"
    raise HcepError(f"'{source}' needs the columns 'file' (or 'row') and {wanted}, but {found}.")


class _ImageFinder:
    """Finds a workspace's image by its file or its row."""

    def __init__(self, files: Sequence[str]) -> None:
        self._files = files
        self._exact = defaultdict(list)
        self._by_name = defaultdict(list)
        self._by_stem = defaultdict(list)
        for row, file in enumerate(files):
            self._exact[file].append(row)
            self._by_name[_parts(file)[-1:]].append(row)
            self._by_stem[PurePosixPath(file).stem].append(row)

    def find(self, file: str, row: str) -> int:
        """The file decides, since rows shift in a rebuild. The row settles a name that several images have."""
        if not file and not row:
            raise HcepError("it names no image.")
        if not file:
            return self._number(row)
        found = self._rows_of(file)
        if not found:
            raise HcepError(f"the workspace has no image '{file}'.")
        if len(found) == 1:
            return found[0]
        if row and self._number(row) in found:
            return self._number(row)
        choices = name_some(self._files[number] for number in found)
        raise HcepError(f"'{file}' could be {choices}. Give its whole path, or its 'row'.")

    def _rows_of(self, file: str) -> list[int]:
        """Those of that name, or else those where one path is an ending of the other, or else those with that id."""
        if file in self._exact:
            return self._exact[file]
        wanted = _parts(file)
        namesakes = {row: _parts(self._files[row]) for row in self._by_name.get(wanted[-1:], [])}
        same = [row for row, parts in namesakes.items() if parts == wanted]
        ending = [row for row, parts in namesakes.items() if parts[-len(wanted) :] == wanted[-len(parts) :]]
        return same or ending or self._by_stem.get(file, [])

    def _number(self, cell: str) -> int:
        digits = cell.removesuffix(".0")
        if not (digits.isdecimal() and len(digits) < 12 and int(digits) < len(self._files)):
            raise HcepError(f"there is no image in row '{cell}'. They run from 0 to {len(self._files) - 1}.")
        return int(digits)


def _parts(file: str) -> tuple[str, ...]:
    return tuple(part for part in printable(legible(file)).casefold().split("/") if part not in ("", "."))
