"""COCO's JSON. iNaturalist's is the same, with ranks in its categories."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

from PIL import Image

from hcep_core.datasets.readers.annotated.documents import AnnotatedImage, AnnotatedSet, Annotation, Documents, reading
from hcep_core.datasets.readers.tabular.formats import Record
from hcep_core.datasets.shapes import Box, box_around, from_corner, packed, packed_polygons
from hcep_core.files.headings import RANKS, named
from hcep_core.files.tables import cell_text, columns_of
from hcep_core.runtime.errors import HcepError

Placed = tuple[str, Record]
"""A record and its file."""

_INSTANCES = re.compile(r"instances(?=[^/]*$)")
_PARTS = ("images", "annotations", "categories")
_USED = {*_PARTS, "id", "file_name", "width", "height", "image_id", "category_id", "bbox", "segmentation", "area"}


def find_coco(documents: Documents) -> Iterator[AnnotatedSet]:
    every_file = list(_coco_files(documents))
    for name in every_file:
        if name in documents.names:
            with reading(name, "COCO"):
                yield _read(documents, [name, *_companions(documents, name)], every_file)


def _coco_files(documents: Documents) -> Iterator[str]:
    """Those of instances come first, as they may take others with them."""
    names = sorted(documents.ending_in(".json"), key=lambda name: _INSTANCES.search(name) is None)
    for name in names:
        if "person_keypoints" in name and name.replace("person_keypoints", "instances") in names:
            documents.names.discard(name)  # it repeats some of those boxes
        content = documents.as_ascii(name) if name in documents.names else b""
        if b'"dm_format_version"' in content[:100]:
            documents.names.difference_update(names)  # as plain tables, they would be misread
            raise HcepError(f"'{name}' is in Datumaro's own format. Export it as COCO, YOLO, Pascal VOC or CVAT.")
        if b'"category_id"' in content and b'"categories"' in content and _is_coco(documents.json(name)):
            yield name


def _is_coco(data: Any) -> bool:
    has_parts = isinstance(data, dict) and all(isinstance(data.get(part), list) for part in _PARTS)
    return has_parts and "segments_info" not in str(data["annotations"][:1])


def _companions(documents: Documents, name: str) -> Iterator[str]:
    """CVAT and Datumaro write the same images again beside the instances: with tags, with the same boxes, and bare."""
    data = documents.json(name)
    for kind in ("labels", "stuff", "image_info"):
        other = _INSTANCES.sub(kind, name)
        if other != name and other in documents.names and _is_coco(own := documents.json(other)):
            boxes = {_identity(record) for record in own["annotations"] if record.get("bbox")}
            is_alike = _listed(own, "images", "file_name") == _listed(data, "images", "file_name")
            is_alike &= _listed(own, "categories", "name") in ([], _listed(data, "categories", "name"))
            if is_alike and boxes <= set(map(_identity, data["annotations"])):
                yield other


def _identity(record: Record) -> str:
    return str((_id(record["image_id"]), _id(record["category_id"]), [*map(float, record.get("bbox") or ())]))


def _listed(data: Record, part: str, field: str) -> list[tuple[str, str]]:
    return [(_id(own["id"]), own[field]) for own in data[part]]


def _id(value: Any) -> str:
    """Scripts write 7 as 7.0 or "7" too."""
    return str(value).removesuffix(".0")


def _ranks(category: Record) -> dict[str, str]:
    """The supercategory counts only where there is no other."""
    ranks = {rank: cell_text(category[rank]) for rank in named(category, RANKS)}
    if len(ranks) > 1 or ranks.get("supercategory", "").lower() in ("none", ""):
        ranks.pop("supercategory", None)
    return ranks


def _read(documents: Documents, files: list[str], every_file: list[str]) -> AnnotatedSet:
    name, data = files[0], documents.json(files[0])
    classes = {_id(own["id"]): (cell_text(own["name"]), _ranks(own)) for own in data["categories"]}
    by_image: dict[str, list[list[Placed]]] = defaultdict(list)
    """Each annotation with its repeats in the other files."""
    for record in data["annotations"]:
        by_image[_id(record["image_id"])].append([(name, record)])
    for file in files[1:]:
        for record in documents.json(file)["annotations"]:
            known = by_image[_id(record["image_id"])]
            same = [own for own in known if own[-1][0] != file and _identity(own[0][1]) == _identity(record)]
            if same:
                same[0].append((file, record))
            else:
                known.append([(file, record)])

    def relabel(records: list[Placed], label: str, above: Mapping[str, str]) -> None:
        namesakes = [own for own in data["categories"] if cell_text(own["name"]) == label]
        category = max(namesakes, key=lambda own: _ranks(own) == above, default=None)
        if category is None:
            category = {"id": max(int(own["id"]) for own in data["categories"]) + 1, "name": label, **above}
            known = _listed(data, "categories", "name")
            for file in [own for own in every_file if _listed(documents.json(own), "categories", "name") == known]:
                documents.json(file)["categories"].append(category)
                documents.touch(file)
        for file, record in records:
            record["category_id"] = category["id"]
            documents.touch(file)

    def remove(records: list[Placed]) -> None:
        for file, record in records:
            record.clear()
            documents.touch(file)

    def add_tag(image: Record, label: str, above: Mapping[str, str]) -> None:
        ids = [own["id"] for own in data["annotations"] if isinstance(own.get("id"), int)]
        data["annotations"].append({"id": max(ids, default=0) + 1, "image_id": image["id"]})
        relabel([(name, data["annotations"][-1])], label, above)

    has_boxes = any(record.get("bbox") for record in data["annotations"])
    images = []
    for number, image in enumerate(data["images"]):
        file = image["file_name"]
        size = cache(partial(documents.size_of, file, posixpath.dirname(name), image.get("width"), image.get("height")))
        mentions = [(own, documents.json(own)["images"][number]) for own in files]
        annotations = []
        for records in by_image[_id(image["id"])]:
            record = records[0][1]
            if _id(record["category_id"]) not in classes:
                raise ValueError(f"no category has the id {record['category_id']}")
            label, above = classes[_id(record["category_id"])]
            box, mask = _outline(record)
            shape = box and documents.shape(label, box, size(), mask)
            if shape or not box:
                annotations.append(Annotation(label, shape, partial(relabel, records), partial(remove, records), above))
            mentions += records
        tag = None if has_boxes else partial(add_tag, image)
        images.append(AnnotatedImage(file, annotations, partial(remove, mentions), tag))
    unused = [key for key in columns_of([data, *data["images"], *data["annotations"]]) if key not in _USED]
    return AnnotatedSet(name, files, images, {id: label for id, (label, _) in classes.items()}, unused)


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
