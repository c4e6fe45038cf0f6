"""FiftyOne's ``labels.json``, for classification or for detection."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from hcep_core.datasets.readers.annotated.documents import AnnotatedImage, AnnotatedSet, Annotation, Documents, reading
from hcep_core.datasets.shapes import from_corner
from hcep_core.files.tables import cell_text, columns_of


def find_fiftyone(documents: Documents) -> Iterator[AnnotatedSet]:
    for name in documents.ending_in(".json"):
        content = documents.as_ascii(name)
        if b'"labels"' in content and b'"classes"' in content:
            data = documents.json(name)
            if isinstance(data, dict) and "classes" in data and isinstance(data.get("labels"), dict):
                with reading(name, "as FiftyOne's labels"):
                    yield _read(documents, name, data["labels"], data["classes"] or [])


def _read(documents: Documents, name: str, labels: dict[str, Any], classes: list[str]) -> AnnotatedSet:
    """An image has a value, or a list of them. A value is a class, its number, or a record with one as its label."""
    names = {str(number): cell_text(own) for number, own in enumerate(classes)}
    values = {id: own if isinstance(own, list) else [own] for id, own in labels.items()}
    records = [value for own in values.values() for value in own if isinstance(value, dict)]
    has_boxes = any("bounding_box" in record for record in records)

    def store(id: str) -> None:
        kept = [value for value in values[id] if value is not None]
        labels[id] = kept if isinstance(labels[id], list) else next(iter(kept), None)
        documents.touch(name)

    def relabel(id: str, place: int, label: str, _above: Mapping[str, str]) -> None:
        if classes and label not in map(cell_text, classes):
            classes.append(label)
        old = values[id][place]
        is_named = not classes or isinstance(old["label"] if isinstance(old, dict) else old, str)
        new = label if is_named else [*map(cell_text, classes)].index(label)
        values[id][place] = old | {"label": new} if isinstance(old, dict) else new
        store(id)

    def remove(id: str, place: int) -> None:
        values[id][place] = None
        store(id)

    def remove_image(id: str) -> None:
        del labels[id]
        documents.touch(name)

    def add_tag(id: str, label: str, above: Mapping[str, str]) -> None:
        values[id] = [None]
        relabel(id, 0, label, above)

    def annotations(id: str) -> Iterator[Annotation]:
        for place, value in enumerate(values[id]):
            record = value if isinstance(value, dict) else {"label": value}
            given, box = record["label"], record.get("bounding_box")
            label = names[str(given)] if names and isinstance(given, int) else cell_text(given)
            shape = documents.shape(label, from_corner(*box), (1, 1)) if box else None
            if label and (shape or not box):
                yield Annotation(label, shape, partial(relabel, id, place), partial(remove, id, place))

    images = [
        AnnotatedImage(id, [*annotations(id)], partial(remove_image, id), None if has_boxes else partial(add_tag, id))
        for id in labels
    ]
    unused = [key for key in columns_of(records) if key not in ("label", "bounding_box")]
    return AnnotatedSet(name, [name], images, names, unused)
