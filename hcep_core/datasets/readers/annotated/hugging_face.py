"""Hugging Face's detection sets, whose column ``objects`` holds each image's boxes and their classes."""

import json
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hcep_core.backbones.images import ImageError, upright_size
from hcep_core.datasets.readers.annotated.documents import AnnotatedImage, AnnotatedSet, Annotation, Documents, reading
from hcep_core.datasets.readers.tabular import arrow
from hcep_core.datasets.readers.tabular.formats import Table, records_table
from hcep_core.files.headings import FILE, LABEL, OTHER_LABEL, first_named, named
from hcep_core.files.tables import cell_text, columns_of, reading_json
from hcep_core.runtime.errors import HcepError

_OBJECTS = "objects"
_BOX_KEYS = ("bbox", "bboxes", "box", "boxes")
_CONVENTIONS = {
    "a corner and a size": np.array([[1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]),
    "two corners": np.eye(4),
    "a centre and a size": np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]),
}
"""A box's four numbers times one of these are its edges. The first is COCO's, and the usual one."""
_SLACK = 0.02
"""How far a box may reach outside its image, as a share of the image."""


@dataclass(frozen=True)
class _Rows:
    table: Table
    """The other columns."""
    objects: list[Any]
    """By row: a list of records, or a record of lists."""
    class_names: Mapping[str, Sequence[str]]
    """By field."""
    store: Callable[[int, Any], None]
    """Takes a row and its new objects. None removes the row."""


def find_hugging_face(documents: Documents) -> Iterator[AnnotatedSet]:
    for name in documents.ending_in(*arrow.ARROW_SUFFIXES, "metadata.jsonl"):
        with reading(name, "as a Hugging Face detection set"):
            rows = (_json_rows if name.lower().endswith(".jsonl") else _arrow_rows)(documents, name)
            if rows and (found := _read(documents, rows)):
                yield found


def _arrow_rows(documents: Documents, name: str) -> _Rows | None:
    opened = partial(documents.listing.open, name)
    column = arrow.nested_column(opened, _OBJECTS)
    if column is None:
        return None
    objects = column[_OBJECTS].to_pylist()
    dropped: set[int] = set()

    def store(row: int, new: Any) -> None:
        objects[row] = new
        if new is None:
            dropped.add(row)
        documents.create_later(name, lambda: arrow.rewritten(documents.read(name), {_OBJECTS: objects}, dropped))

    return _Rows(arrow.arrow_table(opened, name), objects, arrow.hugging_face_classes(column.schema, _OBJECTS), store)


def _json_rows(documents: Documents, name: str) -> _Rows | None:
    if f'"{_OBJECTS}"'.encode() not in documents.as_ascii(name):
        return None
    lines = documents.lines(name)
    numbers = [number for number, line in enumerate(lines) if line.strip()]
    with reading_json(name):
        records = [json.loads(lines[number]) for number in numbers]

    def store(row: int, new: Any) -> None:
        lines[numbers[row]] = "" if new is None else json.dumps(records[row] | {_OBJECTS: new}) + "\n"
        documents.touch(name)

    others = [{key: value for key, value in record.items() if key != _OBJECTS} for record in records]
    return _Rows(records_table(others, name), [record.get(_OBJECTS) for record in records], {}, store)


def _read(documents: Documents, rows: _Rows) -> AnnotatedSet | None:
    """None if there are no boxes, or if another column labels the whole images."""
    table, records = rows.table, list(map(_as_records, rows.objects))
    keys = columns_of(record for own in records for record in own)
    class_key, box_key = first_named(keys, (*LABEL, *OTHER_LABEL, "name")), first_named(keys, _BOX_KEYS)
    file = table.image_column.name if table.image_column else first_named(table.cells, FILE)
    if not (class_key and box_key and file) or named(table.cells, LABEL):
        return None
    names = {str(number): name for number, name in enumerate(rows.class_names.get(class_key, ()))}
    facts = table.cells.drop(columns=file).to_dict("index").values()
    files = table.cells[file].tolist()
    sizes = [_size(documents, table, row, files[row], own) for row, own in enumerate(facts)]
    edges, convention = _edges([[record[box_key] for record in own] for own in records], sizes)

    def change(row: int, record: dict[str, Any], label: str | None, _above: Mapping[str, str] | None = None) -> None:
        """None removes the object."""
        if label is None:
            records[row] = [own for own in records[row] if own is not record]
        else:
            record[class_key] = label if isinstance(record[class_key], str) else _number_of(label, names, table)
        rows.store(row, _laid_out_like(rows.objects[row], records[row]))

    def annotations(row: int) -> Iterator[Annotation]:
        for record, box in zip(records[row], edges[row].tolist(), strict=True):
            label = cell_text(record[class_key])
            if shape := documents.shape(names.get(label, label), box, (1, 1)):
                yield Annotation(shape.label, shape, partial(change, row, record), partial(change, row, record, None))

    images = [
        AnnotatedImage(files[row], [*annotations(row)], partial(rows.store, row, None), facts=own)
        for row, own in enumerate(facts)
    ]
    unused = [name for name in [*table.unused, *table.vectors, *keys] if name not in (_OBJECTS, class_key, box_key)]
    warnings = [f"Each box is read as {convention}, as that fits the images best."]
    held = table.image_column and table.image_column.read
    return AnnotatedSet(table.path, [table.path], images, names, unused, warnings, held)


def _as_records(objects: Any) -> list[dict[str, Any]]:
    if not isinstance(objects, dict):
        return [own for own in objects if isinstance(own, dict)] if isinstance(objects, list) else []
    lists = {key: own for key, own in objects.items() if isinstance(own, list) and own}
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]


def _laid_out_like(old: Any, records: list[dict[str, Any]]) -> Any:
    if isinstance(old, list):
        return records
    return old | {key: [record[key] for record in records] for key, own in old.items() if isinstance(own, list) and own}


def _number_of(label: str, names: Mapping[str, str], table: Table) -> int:
    number = next((number for number, name in names.items() if name == label), "" if names else label)
    if not number.isdecimal():
        raise HcepError(f"'{table.name}' numbers its classes, and has no number for '{label}'. Use --out for a table.")
    return int(number)


def _size(documents: Documents, table: Table, row: int, file: str, facts: Mapping[str, str]) -> tuple[float, float]:
    if table.image_column and not (facts.get("width") and facts.get("height")):
        with suppress(ImageError):  # such an image is reported later
            return upright_size(table.image_column.read(row))
    return documents.size_of(file, posixpath.dirname(table.path), facts.get("width"), facts.get("height"))


def _edges(boxes: Sequence[Sequence[Any]], sizes: Sequence[tuple[float, float]]) -> tuple[list[np.ndarray], str]:
    """By image, (boxes, 4) edges in shares of it; and the convention. No set states that, so the best fit is taken."""
    counts = list(map(len, boxes))
    values = np.array([box for own in boxes for box in own], float).reshape(sum(counts), 4)
    if (values > 1 + _SLACK).any():
        values /= np.tile(np.repeat(sizes, counts, axis=0), 2)

    def n_fitting(convention: str) -> int:
        edges = values @ _CONVENTIONS[convention]
        return int(((edges[:, :2] < edges[:, 2:]).all(1) & (abs(edges - 0.5) <= 0.5 + _SLACK).all(1)).sum())

    best = max(_CONVENTIONS, key=n_fitting)
    return np.split(values @ _CONVENTIONS[best], np.cumsum(counts)[:-1]), best
