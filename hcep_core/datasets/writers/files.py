"""Changing the labels that class folders, tables and annotation files give."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence

from hcep_core.datasets.labels import cannot_take, means_unlabelled
from hcep_core.datasets.readers.annotated.documents import AnnotatedImage, Annotation, stem_of
from hcep_core.datasets.readers.class_folders import LEVEL_MARK
from hcep_core.datasets.readers.tabular.assembling import FileOrigin
from hcep_core.datasets.readers.tabular.matching import ONE_HOT, MatchedTable
from hcep_core.datasets.readers.tabular.roles import are_numerals, column_called
from hcep_core.datasets.readers.tabular.rows import ImageRows
from hcep_core.datasets.writers.changes import Changes, Edits, Moved, NewLabel
from hcep_core.datasets.writers.tables import card_without_counts, edited_table
from hcep_core.files.text import Decoder, clean, safe_name
from hcep_core.runtime.errors import HcepError, name_some


def changed_files(origin: FileOrigin, edits: Edits, decoder: Decoder) -> tuple[Changes, list[str]]:
    """And warnings."""
    assert origin.documents
    if origin.objects:
        for number, new in edits.items():
            own = origin.objects[number][1]
            if new is None:
                own.remove()
            else:
                own.relabel(*_spelled(new, None if new.like is None else origin.objects[new.like][1]))
        return {**origin.documents.changes()}, []

    changes: Changes = {}
    by_image = {origin.images[number]: new for number, new in edits.items()}
    for image, new in by_image.items():
        if new is None:
            changes[image] = None
        elif image in origin.places:
            place = _new_place(origin, image, new, changes)
            changes[image] = Moved(place)
            for suffix in (".txt", ".xml", ".json"):  # what lies beside it goes with it
                if origin.locator.exists(stem_of(image) + suffix):
                    changes[stem_of(image) + suffix] = Moved(stem_of(place) + suffix)
    unwritten: list[str] = []
    for table in origin.tables:
        lines = {line: image for line, image in zip(table.cells.index, table.images, strict=True) if image in by_image}
        if table.annotated:
            for line, image in lines.items():
                unwritten += [] if _edit_annotations(origin, table, line, by_image[image]) else [image]
        elif cells := _cell_edits(origin, table, lines, by_image, changes):
            before = changes.get(table.path)  # another sheet may have changed it
            data = before if isinstance(before, bytes) else origin.documents.read(table.path)
            changes[table.path] = edited_table(data, table.whole, cells, decoder)
    card = origin.documents.first_of("README.md")
    if card and None in edits.values() and b"num_examples" in origin.documents.read(card):
        changes[card] = card_without_counts(decoder.text(origin.documents.read(card), card)).encode()
    warning = f"A label needs a box in this format, so none was written for {name_some(unwritten, 3)}."
    return changes | origin.documents.changes(), [warning] if unwritten else []


def _new_place(origin: FileOrigin, image: str, new: NewLabel, taken: Changes) -> str:
    """Its path with the folders of its class replaced, as the source spells those of the new one."""
    *folders, name = image.split("/")
    own = _class_positions(origin, image)
    if new.like is not None and (like := origin.images[new.like]) in origin.places:
        wanted = [like.split("/")[place] for place in _class_positions(origin, like)]
    else:
        wanted = [safe_name(LEVEL_MARK.join(new.path))] if LEVEL_MARK in image else list(map(safe_name, new.path))
    start = own[0] if own else len(folders)
    folder = "/".join(
        [*folders[:start], *wanted, *(part for n, part in enumerate(folders) if n > start and n not in own)]
    )
    stem, suffix = posixpath.splitext(name)
    path, number = f"{folder}/{name}", 1
    while origin.locator.exists(path) or Moved(path) in taken.values():
        number += 1
        path = f"{folder}/{stem} ({number}){suffix}"
    return path


def _class_positions(origin: FileOrigin, image: str) -> list[int]:
    """Which of the folders above an image give its class, or mark it as unlabelled."""
    folders, path = image.split("/")[:-1], list(origin.places[image].path)
    if not path:
        return [place for place, folder in enumerate(folders) if means_unlabelled(folder)]
    positions = []
    for place, folder in reversed(list(enumerate(folders))):
        parts = [clean(part) for part in folder.split(LEVEL_MARK)]
        if path and path[-len(parts) :] == parts:
            del path[-len(parts) :]
            positions.append(place)
    if path:
        raise HcepError(f"The folders of '{image}' name both its class and its split. Use --folders for class folders.")
    return positions[::-1]


def _spelled(new: NewLabel, like: Annotation | None) -> tuple[str, Mapping[str, str]]:
    return (like.label, like.above) if like else (new.path[-1], {})


def _edit_annotations(origin: FileOrigin, table: MatchedTable, line: int, new: NewLabel | None) -> bool:
    """False if the image has no annotation, and cannot be given one."""
    assert table.annotated and origin.rows
    image: AnnotatedImage = table.annotated.images[line - 1]
    if new is None:
        image.remove()
    elif "label" not in origin.label_columns:
        raise HcepError(f"The labels were not those of '{table.name}', so they cannot go back there. Use --out.")
    elif relabel := image.main.relabel if image.main else image.add_tag:
        columns = origin.label_columns if new.like is not None else ["label"]
        cells = _label_cells(origin.rows, columns, new)
        relabel(cells.pop("label"), {name: cell for name, cell in cells.items() if cell})
    else:
        return False
    return True


def _cell_edits(
    origin: FileOrigin,
    table: MatchedTable,
    lines: Mapping[int, str],
    by_image: Mapping[str, NewLabel | None],
    changes: Changes,
) -> dict[int, dict[str, str] | None]:
    assert origin.rows
    edits: dict[int, dict[str, str] | None] = {}
    for line, image in lines.items():
        if (new := by_image[image]) is None:
            edits[line] = None
            continue
        cells = {}
        written = table.cells.at[line, table.file]
        if isinstance(moved := changes.get(image), Moved) and "/" in written:
            above = max(len(image) - len(written), 0)
            cells[table.file] = written.removesuffix(image[above:]) + moved.to[above:]
        if table.label and not (moved and new.like is None and are_numerals(table.cells[table.label])):
            label, *others = origin.label_columns
            wanted = _label_cells(origin.rows, origin.label_columns, new)
            cells |= {own: wanted[name] for name in others if (own := column_called(table.cells, name))}
            cells |= _marks(table, line, wanted[label]) if table.label == ONE_HOT else {table.label: wanted[label]}
        edits |= {line: cells} if cells else {}
    return edits


def _label_cells(rows: ImageRows, columns: Sequence[str], new: NewLabel) -> dict[str, str]:
    """By heading. The label's comes first, and then those of its levels."""
    if new.like is not None:
        return {name: rows.cells[name].iat[new.like] for name in columns}
    cells: dict[str, str] = defaultdict(str)
    label, *others = columns
    levels = [name for name in others if not are_numerals(rows.cells[name])]
    numbers = {name: number for number, name in rows.class_names.items()}
    cells |= dict(zip(levels, new.path[:-1], strict=False))
    is_path = not levels and any("/" in cell for cell in set(rows.cells[label]))
    cells[label] = numbers.get(new.path[-1], "/".join(new.path) if is_path else new.path[-1])
    if are_numerals(rows.cells[label]) and not cells[label].isdecimal():
        raise cannot_take(new.path[-1], rows.source)
    return {name: cells[name] for name in columns}


def _marks(table: MatchedTable, line: int, label: str) -> dict[str, str]:
    """The one-hot cells that change."""
    old, new = ({*own.split("|")} - {""} for own in (table.cells.at[line, ONE_HOT], label))
    if missing := new - {*table.whole.cells}:
        raise HcepError(f"'{table.name}' has a column for each class, and none for {name_some(missing)}. Add it there.")
    yes, no = ("True", "False") if "True" in set(table.whole.cells[min(new)]) else ("1", "0")
    return dict.fromkeys(old - new, no) | dict.fromkeys(new - old, yes)
