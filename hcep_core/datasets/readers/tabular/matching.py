"""Matching a table's rows to images."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hcep_core.datasets.dataset import TRAIN, SkippedFile
from hcep_core.datasets.listings import legible
from hcep_core.datasets.readers.tabular.columns import one_hot_labels, with_flags_joined
from hcep_core.datasets.readers.tabular.locating import Locator, Namesakes, without_strays
from hcep_core.datasets.readers.tabular.roles import assign_roles, column_called, listed, yes_no_columns
from hcep_core.datasets.readers.tabular.table import Columns, Table
from hcep_core.datasets.reading import Choices, Reading, ReadingError, chosen_columns
from hcep_core.datasets.split_names import splits_mentioned
from hcep_core.files.headings import FILE, ID, named
from hcep_core.runtime.errors import name_some

ONE_HOT = "one-hot columns"
_NUMBER = re.compile(r"(-?\d+(\.\d+)?|nan)?")
_PROBES = 40


@dataclass(frozen=True)
class Matched:
    """The rows of a table that name an image."""

    table: Table
    file: str
    label: str | None
    columns: Columns
    images: Sequence[str]
    """Their names in the listing."""
    rows: Sequence[int]
    skipped: Sequence[SkippedFile]

    @cached_property
    def labels(self) -> dict[str, str]:
        """By image, for those that have one. A test table of Kaggle's may give every image -1."""
        cells = self.columns[self.label] if self.label else []
        found = {image: cell for image, cell in zip(self.images, cells, strict=False) if cell}
        return {} if set(found.values()) == {"-1"} else found


def split_words(table: Table) -> list[str]:
    """Where a table's name may say its split, the most telling first."""
    return [table.sheet, *reversed(posixpath.splitext(table.path)[0].split("/"))]


def match(table: Table, locator: Locator, choices: Choices) -> Matched:
    reading = Reading(tables=[table.name], columns=list(table.columns))
    if not table.lines:
        raise ReadingError(f"'{table.name}' has no rows. Its columns are {listed(table.columns)}.", reading)
    file = _file_column(table, locator, choices.get("file"))
    if file is None:
        wanted = f"'{choices['file']}'" if choices.get("file") else "that names the images"
        raise ReadingError(
            f"'{table.name}' has no column {wanted}. Its columns are {listed(table.columns)}. "
            "Choose one as the --file-column, or rename it 'file'.",
            reading,
        )
    images, skipped = _find_images(table, file, locator)
    if not images:
        why = f"'{skipped[0]['file']}' in the column '{file}': {skipped[0]['reason']}"
        raise ReadingError(
            f"'{table.name}' names no usable image ({why}). Paths are relative to the table's folder. "
            f"Its columns are {listed(table.columns)}.",
            replace(reading, file=file),
        )
    columns: Columns = {name: [cells[row] for row in images] for name, cells in table.columns.items()}
    columns = with_flags_joined(columns, chosen_columns(choices))
    label, columns = _with_label(table, columns, file, choices)
    return Matched(table, file, label, columns, list(images.values()), list(images), skipped)


def _file_column(table: Table, locator: Locator, chosen: str | None) -> str | None:
    """The one chosen, else one that is named so and finds images, else any that does."""
    if chosen:
        return column_called(table.columns, chosen)
    if table.pictures:
        return table.pictures.column
    base = posixpath.dirname(table.path)

    def share_found(name: str) -> float:
        cells = table.columns[name]
        probes = [cell for cell in cells[:: len(cells) // _PROBES + 1] if cell]
        return sum(bool(locator.find(cell, base)) for cell in set(probes)) / max(len(probes), 1)

    by_name = named(table.columns, FILE)
    if found := next((name for name in by_name if share_found(name)), None):
        return found
    # Numbers match numbered files by chance, so they count only under a heading that calls them ids, and last.
    words = [name for name, cells in table.columns.items() if not _are_numbers(cells)]
    shares = {name: share_found(name) for name in [*words, *named(table.columns, ID)]}
    best = max(shares, key=lambda name: shares[name], default=None)
    if best and shares[best] >= 0.5:
        return best
    return next(iter([*by_name, *(name for name in named(table.columns, ID) if shares[name])]), None)


def _are_numbers(cells: Sequence[str]) -> bool:
    return all(map(_NUMBER.fullmatch, cells))


def _candidates(table: Table, file: str, locator: Locator) -> list[list[str]]:
    """For each row, the images that it could mean."""
    base = posixpath.dirname(table.path)
    own_split = next(iter(splits_mentioned(split_words(table)).values()), TRAIN)
    cells = table.columns[file]
    found = {cell: locator.find(cell, base) if cell else [] for cell in set(cells)}
    namesakes = {cell: Namesakes(names, base) for cell, names in found.items() if len(names) > 1}
    candidates = [found[cell] for cell in cells]
    weighed = [row for row, cell in enumerate(cells) if cell in namesakes]
    for row in weighed:
        others = [own[row] for name, own in table.columns.items() if name != file]
        split = next(iter(splits_mentioned(others).values()), own_split)
        candidates[row] = namesakes[cells[row]].likeliest(split, others)
    return without_strays(candidates, weighed, list(namesakes.values()))


def _find_images(table: Table, file: str, locator: Locator) -> tuple[dict[int, str], list[SkippedFile]]:
    """The image of each row that has one."""
    if table.pictures and table.pictures.column == file:
        return {row: f"{table.path}[{row}]" for row in range(len(table.lines))}, []
    images = {}
    skipped = []
    for row, found in enumerate(_candidates(table, file, locator)):
        cell = table.columns[file][row]
        if len(found) == 1:
            images[row] = found[0]
        elif not cell:
            skipped.append(SkippedFile(file=f"row {table.lines[row]}", reason="its row has no file"))
        else:
            reason = f"it could be {name_some(found, 3)}" if found else "there is no such file"
            skipped.append(SkippedFile(file=legible(cell), reason=reason))
    return images, skipped


def _with_label(table: Table, columns: Columns, file: str, choices: Choices) -> tuple[str | None, Columns]:
    """The label's column. One-hot columns are replaced by one of that name."""
    chosen = choices.get("label")
    if chosen is not None and chosen != ONE_HOT:
        return column_called(columns, chosen), columns
    taken = {column_called(columns, name) for name in chosen_columns(choices)}
    free = {name: cells for name, cells in columns.items() if name not in taken}
    roles = assign_roles(free, file, Choices(levels=[], concepts=[]), "", is_list=not table.has_header)
    marks = yes_no_columns({name: free[name] for name in roles.facts})
    if not table.has_header or roles.label:
        return roles.label, columns
    labels = one_hot_labels({name: free[name] for name in marks})
    if labels is None:
        return None, columns
    return ONE_HOT, {name: cells for name, cells in columns.items() if name not in marks} | {ONE_HOT: labels}
