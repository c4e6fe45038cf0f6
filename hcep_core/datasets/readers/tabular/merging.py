"""Several tables about the same images, as one."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from hcep_core.datasets.dataset import TRAIN, UNSPLIT
from hcep_core.datasets.listings import has_image_suffix, legible
from hcep_core.datasets.readers.tabular.matching import Matched, split_words
from hcep_core.datasets.split_names import is_train_and_val, splits_mentioned
from hcep_core.files.headings import column_key
from hcep_core.runtime.errors import name_some

_MOST_SHARED = 0.1
"""Of the images that may be in the tables of two splits. More than that is no slip, but folds."""


@dataclass
class Merged:
    """One row for each of ``images``. Where tables differ, the first one counts."""

    images: Sequence[str]
    file: str
    label: str | None
    columns: dict[str, list[str]] = field(default_factory=dict)
    origins: dict[int, tuple[str, int]] = field(default_factory=dict)

    def where(self, row: int) -> str:
        table, line = self.origins.get(row, ("", 0))
        return f"Row {line} of '{table}'" if table else f"'{self.images[row]}'"


def merge(images: Sequence[str], tables: Sequence[Matched]) -> Merged:
    merged = Merged(images, tables[0].file, next((table.label for table in tables if table.label), None))
    row_of = {image: row for row, image in enumerate(images)}
    headings: dict[str, str] = {}
    for table in tables:
        rows = [(own, row_of[image]) for own, image in enumerate(table.images) if image in row_of]
        for own, row in rows:
            merged.origins.setdefault(row, (table.table.name, table.table.lines[table.rows[own]]))
        earlier = dict(headings)
        for name, cells in table.columns.items():
            if name == table.file:
                heading = merged.file
            elif name == table.label and merged.label:
                heading = merged.label
            else:
                heading = earlier.get(column_key(name), name)
            headings[column_key(heading)] = heading
            if heading not in merged.columns:
                merged.columns[heading] = [""] * len(images)
            column = merged.columns[heading]
            for own, row in rows:
                column[row] = column[row] or cells[own]
    return merged


def file_names(merged: Merged, tables: Sequence[Matched]) -> list[str]:
    """As a lone table spells them, if that names each file. Otherwise as they lie."""
    cells = list(map(legible, merged.columns[merged.file]))
    may_stay = len(tables) == 1 or all(table.table.pictures for table in tables)
    are_whole = len(set(cells)) == len(cells) and all(map(has_image_suffix, cells))
    return cells if may_stay and are_whole else list(merged.images)


def picture_reader(tables: Sequence[Matched], otherwise: Callable[[str], bytes]) -> Callable[[str], bytes]:
    """Reads an image by its name, from the table that holds it if one does."""
    inside = {
        image: (table.table.pictures.read, row)
        for table in tables
        if table.table.pictures and table.table.pictures.column == table.file
        for image, row in zip(table.images, table.rows, strict=True)
    }
    return lambda name: inside[name][0](inside[name][1]) if name in inside else otherwise(name)


def named_splits(tables: Sequence[Matched]) -> dict[str, int]:
    """By table, for those whose names say one. ``trainval`` gives way to ``train``."""
    meanings = splits_mentioned(word for table in tables for word in split_words(table.table))
    words = {
        table.table.name: word
        for table in tables
        if (word := next((word for word in split_words(table.table) if word in meanings), None))
    }
    plain = {name: word for name, word in words.items() if not is_train_and_val(word)}
    has_train = any(meanings[word] == TRAIN for word in plain.values())
    return {name: meanings[word] for name, word in (plain if has_train else words).items()}


def splits_by_table(images: Sequence[str], tables: Sequence[Matched]) -> tuple[list[int], list[str]]:
    """Each image's split by the name of a table that lists it, and warnings."""
    splits = named_splits(tables)
    found: dict[str, int] = {}
    shared = set()
    for table in sorted((t for t in tables if t.table.name in splits), key=lambda t: splits[t.table.name]):
        split = splits[table.table.name]
        shared |= {image for image in table.images if found.setdefault(image, split) != split}
    if len(shared) > _MOST_SHARED * len(images):
        warning = f"The tables {name_some(splits, 3)} disagree on the splits, so none are taken. Choose a --table."
        return [UNSPLIT] * len(images), [warning]
    warnings = [f"{name_some(sorted(shared), 3)} is in the tables of two splits, and stays in the first."]
    return [found.get(image, UNSPLIT) for image in images], warnings if shared else []


def repeats(table: Matched) -> list[str]:
    """Warnings of files that have several rows."""
    repeated = [image for image, count in Counter(table.images).items() if count > 1]
    if not repeated:
        return []
    labels: dict[str, dict[str, None]] = {image: {} for image in repeated}
    for image, label in zip(table.images, table.columns[table.label] if table.label else [], strict=False):
        if label and image in labels:
            labels[image][label] = None
    torn = [image for image in repeated if len(labels[image]) > 1]
    if not torn:
        return [f"The file {name_some(repeated, 3)} is on several rows of '{table.table.name}', and counts once."]
    return [
        f"In '{table.table.name}', one file has two labels or more: '{torn[0]}' has {name_some(labels[torn[0]])}. "
        f"Files like that: {len(torn):,}. Each keeps its first label. Give each file one row."
    ]
