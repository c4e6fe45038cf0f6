"""Hugging Face's detection sets, whose column ``objects`` holds each image's boxes and their classes."""

import json
import posixpath
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from hcep_core.backbones.images import ImageError, upright_size
from hcep_core.datasets.labels import cannot_take
from hcep_core.datasets.readers.annotated.documents import AnnotatedImage, AnnotatedSet, Annotation, Documents, reading
from hcep_core.datasets.readers.tabular import arrow
from hcep_core.datasets.readers.tabular.formats import Record, Table, records_table
from hcep_core.datasets.readers.tabular.roles import one_to_one
from hcep_core.datasets.shapes import Box
from hcep_core.files.headings import FILE, LABEL, OTHER_LABEL, first_named, named
from hcep_core.files.tables import cell_text, columns_of

_OBJECTS = "objects"
_CLASS_KEYS = (*LABEL, *OTHER_LABEL, "name")
_BOX_KEYS = ("bbox", "bboxes", "box", "boxes")
_CONVENTIONS = {
    "xywh (a corner and a size)": np.array([[1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]),
    "xyxy (two corners)": np.eye(4),
    "cxcywh (a centre and a size)": np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]),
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

    @property
    def file(self) -> str | None:
        """The heading."""
        return self.table.image_column.name if self.table.image_column else first_named(self.table.cells, FILE)

    @cached_property
    def records(self) -> list[list[Record]]:
        return list(map(_as_records, self.objects))

    def save(self, row: int) -> None:
        """Its records, laid out as they were."""
        old, new = self.objects[row], self.records[row]
        self.store(row, new if isinstance(old, list) else old | {key: [own[key] for own in new] for key in _lists(old)})


class _Classes:
    """The field that gives an object's class, and any others that go with it, as its number goes with its name."""

    def __init__(self, rows: _Rows, keys: Sequence[str]) -> None:
        self._source = rows.table.name
        self._key, *others = keys
        self.names = {str(number): name for number, name in enumerate(rows.class_names.get(self._key, ()))}
        records = list(chain(*rows.records))
        labels = list(map(self.of, records))
        twins = [key for key in others if one_to_one([cell_text(own.get(key)) for own in records], labels)]
        self.keys = [self._key, *twins]
        self._values = {self.of(record): {key: record.get(key) for key in self.keys} for record in records}

    def of(self, record: Record) -> str:
        text = cell_text(record[self._key])
        return "" if text == "-1" else self.names.get(text, text)

    def change(self, record: Record, label: str) -> None:
        number = next((number for number, name in self.names.items() if name == label), "" if self.names else label)
        if label in self._values:
            record |= self._values[label]
        elif len(self.keys) == 1 and isinstance(record[self._key], str):
            record[self._key] = label
        elif len(self.keys) == 1 and number.isdecimal():
            record[self._key] = int(number)
        else:
            raise cannot_take(label, f"'{self._source}'")


def find_hugging_face(documents: Documents) -> Iterator[AnnotatedSet]:
    """A set for each file. One that another column labels is left to be read as a table, unless objects are wanted."""
    found = [_arrow_rows(documents, name) for name in documents.ending_in(*arrow.ARROW_SUFFIXES)]
    found += [_json_rows(documents, name) for name in documents.ending_in(".jsonl")]
    wants_objects = documents.request.choices.get("objects")
    files = [rows for rows in found if rows and rows.file and (wants_objects or not named(rows.table.cells, LABEL))]
    with reading(", ".join(rows.table.name for rows in files[:3]), "as a Hugging Face detection set"):
        records = [record for rows in files for record in chain(*rows.records)]
        keys = columns_of(records)
        box_key = first_named(keys, _BOX_KEYS)
        if not box_key or not named(keys, _CLASS_KEYS):
            return
        sizes = [size for rows in files for size in _sizes(documents, rows)]
        edges, convention = _edges([record[box_key] for record in records], sizes)
        warning = f"Each box is read as {convention}, as that fits the images best."
        boxes = iter(edges.tolist())
        for rows in files:
            table = rows.table
            classes = _Classes(rows, named(keys, _CLASS_KEYS))
            images = [*_images(documents, rows, classes, boxes)]
            unused = [name for name in [*table.unused, *table.vectors, *named(table.cells, LABEL)] if name != _OBJECTS]
            unused += [key for key in keys if key not in (box_key, *classes.keys)]
            held = table.image_column and table.image_column.read
            yield AnnotatedSet(table.path, [table.path], images, classes.names, unused, [warning], held)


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
    try:
        records = [dict(json.loads(lines[number])) for number in numbers]
    except (ValueError, TypeError, RecursionError):  # the reader of tables takes it, or says why not
        return None

    def store(row: int, new: Any) -> None:
        lines[numbers[row]] = "" if new is None else json.dumps(records[row] | {_OBJECTS: new}) + "\n"
        documents.touch(name)

    others = [{key: value for key, value in record.items() if key != _OBJECTS} for record in records]
    return _Rows(records_table(others, name), [record.get(_OBJECTS) for record in records], {}, store)


def _images(documents: Documents, rows: _Rows, classes: _Classes, boxes: Iterator[Box]) -> Iterator[AnnotatedImage]:
    """It takes one of the ``boxes`` for each object."""

    def relabel(row: int, record: Record, label: str, _above: Mapping[str, str]) -> None:
        classes.change(record, label)
        rows.save(row)

    def remove(row: int, record: Record) -> None:
        rows.records[row] = [own for own in rows.records[row] if own is not record]
        rows.save(row)

    cells = rows.table.cells
    for row, facts in enumerate(cells.drop(columns=named(cells, LABEL)).to_dict("records")):
        annotations = [
            Annotation(shape.label, shape, partial(relabel, row, record), partial(remove, row, record))
            for record in rows.records[row]
            if (shape := documents.shape(classes.of(record), next(boxes), (1, 1)))
        ]
        yield AnnotatedImage(facts.pop(rows.file), annotations, partial(rows.store, row, None), facts=facts)


def _lists(objects: Record) -> Record:
    return {key: own for key, own in objects.items() if isinstance(own, list) and own}


def _as_records(objects: Any) -> list[Record]:
    if not isinstance(objects, dict):
        return [own for own in objects if isinstance(own, dict)] if isinstance(objects, list) else []
    lists = _lists(objects)
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]


def _sizes(documents: Documents, rows: _Rows) -> Iterator[tuple[float, float]]:
    """For each object, the width and height of its image."""
    table = rows.table
    for row, cells in enumerate(table.cells.to_dict("records")):
        width, height = cells.get("width"), cells.get("height")
        if table.image_column and not (width and height):
            width, height = 1, 1
            with suppress(ImageError):  # such an image is reported later
                width, height = upright_size(table.image_column.read(row))
        size = documents.size_of(cells[rows.file], posixpath.dirname(table.path), width, height)
        yield from [size] * len(rows.records[row])


def _edges(boxes: Sequence[Any], sizes: Sequence[tuple[float, float]]) -> tuple[np.ndarray, str]:
    """(n, 4) edges in shares of the image, and the convention. No set states that, so the best fit is taken."""
    values = np.array(boxes, float).reshape(len(boxes), 4)
    if (values > 1 + _SLACK).any():
        values /= np.tile(sizes, 2)

    def n_fitting(convention: str) -> int:
        edges = values @ _CONVENTIONS[convention]
        return int(((edges[:, :2] < edges[:, 2:]).all(1) & (abs(edges - 0.5) <= 0.5 + _SLACK).all(1)).sum())

    best = max(_CONVENTIONS, key=n_fitting)
    return values @ _CONVENTIONS[best], best
