"""COCO's JSON. iNaturalist's is the same, with ranks in its categories."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

from PIL import Image

from hcep_core.datasets.readers.annotated.documents import AnnotatedImage, AnnotatedSet, Annotation, Documents, reading
from hcep_core.datasets.shapes import Box, box_around, from_corner, packed, packed_polygons
from hcep_core.files.headings import RANKS, named
from hcep_core.files.tables import cell_text, columns_of

Record = dict[str, Any]

_PARTS = ("images", "annotations", "categories")
_USED = {*_PARTS, "id", "file_name", "width", "height", "image_id", "category_id", "bbox", "segmentation", "area"}


def find_coco(documents: Documents) -> Iterator[AnnotatedSet]:
    names = documents.ending_in(".json")
    for name in names:
        if "person_keypoints" in name and name.replace("person_keypoints", "instances") in names:
            documents.names.discard(name)  # it repeats some of those boxes
        content = documents.read(name).replace(b"\x00", b"") if name in documents.names else b""
        if b'"category_id"' not in content or b'"categories"' not in content:
            continue
        data = documents.json(name)
        is_coco = isinstance(data, dict) and all(isinstance(data.get(part), list) for part in _PARTS)
        with reading(name, "COCO"):
            if is_coco and all("segments_info" not in own for own in data["annotations"][:1]):
                yield _read(documents, name, data)


def _ranks(category: Record) -> dict[str, str]:
    """The supercategory counts only where there is no other."""
    ranks = {rank: cell_text(category[rank]) for rank in named(category, RANKS)}
    if len(ranks) > 1 or ranks.get("supercategory", "").lower() == "none":
        ranks.pop("supercategory", None)
    return ranks


def _read(documents: Documents, name: str, data: Record) -> AnnotatedSet:
    classes = {str(own["id"]): (cell_text(own["name"]), _ranks(own)) for own in data["categories"]}
    by_image = defaultdict(list)
    for record in data["annotations"]:
        by_image[str(record["image_id"])].append(record)

    def relabel(record: Record, label: str, above: Mapping[str, str]) -> None:
        namesakes = [own for own in data["categories"] if cell_text(own["name"]) == label]
        category = max(namesakes, key=lambda own: _ranks(own) == above, default=None)
        if category is None:
            category = {"id": max(int(own["id"]) for own in data["categories"]) + 1, "name": label, **above}
            data["categories"].append(category)
        record["category_id"] = category["id"]
        documents.touch(name)

    def remove(*records: Record) -> None:
        for record in records:
            record.clear()
        documents.touch(name)

    def add_tag(image: Record, label: str, above: Mapping[str, str]) -> None:
        ids = [own["id"] for own in data["annotations"] if isinstance(own.get("id"), int)]
        data["annotations"].append({"id": max(ids, default=0) + 1, "image_id": image["id"]})
        relabel(data["annotations"][-1], label, above)

    has_boxes = any(record.get("bbox") for record in data["annotations"])
    images = []
    for image in data["images"]:
        file, records = image["file_name"], by_image[str(image["id"])]
        size = cache(partial(documents.size_of, file, posixpath.dirname(name), image.get("width"), image.get("height")))
        annotations = []
        for record in records:
            if str(record["category_id"]) not in classes:
                raise ValueError(f"no category has the id {record['category_id']}")
            label, above = classes[str(record["category_id"])]
            box, mask = _outline(record)
            shape = box and documents.shape(label, box, size(), mask)
            if shape or not box:
                annotations.append(Annotation(label, shape, partial(relabel, record), partial(remove, record), above))
        tag = None if has_boxes else partial(add_tag, image)
        images.append(AnnotatedImage(file, annotations, partial(remove, image, *records), tag))
    unused = [key for key in columns_of([data, *data["images"], *data["annotations"]]) if key not in _USED]
    return AnnotatedSet(name, [name], images, {id: label for id, (label, _) in classes.items()}, unused)


def _outline(record: Record) -> tuple[Box | None, str]:
    """Its box in pixels, and its mask."""
    box = from_corner(*map(float, record["bbox"][:4])) if record.get("bbox") else None
    outline = record.get("segmentation")
    if isinstance(outline, dict):
        from pycocotools import mask as masks

        encoded = masks.frPyObjects(outline, *outline["size"]) if isinstance(outline["counts"], list) else outline
        mask = Image.fromarray(255 * masks.decode(encoded))
        box = mask.getbbox() or box
        return box, packed(mask.crop(box))
    if not outline or not any(outline):
        return box, ""
    polygons = outline if isinstance(outline[0], list) else [outline]
    box = box or box_around(polygons)
    return box, packed_polygons(polygons, box)
