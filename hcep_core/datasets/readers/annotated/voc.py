"""Pascal VOC's XML file for each image, with the pictures that mark each object's pixels."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from hcep_core.backbones.images import ImageError, open_upright
from hcep_core.datasets.listings import has_image_suffix
from hcep_core.datasets.readers.annotated.documents import (
    AnnotatedImage,
    AnnotatedSet,
    Annotation,
    Documents,
    reading,
    stem_of,
)
from hcep_core.datasets.readers.annotated.voc_lists import VocLists
from hcep_core.datasets.shapes import Shape, packed
from hcep_core.files.text import clean, shared_depth

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_LEAST_OVERLAP = 0.5
_EDGE_NUMBER, _EDGE_COLOUR = 255, 0xE0E0C0
"""Of the border that VOC draws around each object."""


def find_voc(documents: Documents) -> Iterator[AnnotatedSet]:
    names = [name for name in documents.ending_in(".xml") if _id_of(name) in documents.images_by_stem]
    roots = {name: root for name in names if (root := documents.xml(name)).tag == "annotation"}
    lists = VocLists(documents)
    in_files = {clean(text) for root in roots.values() for text in root.xpath("object/name/text()")}
    marked = lists.marked()
    repeats_objects = any(in_files.intersection(own) for own in marked.values())
    tags = {id: sorted(own - in_files) for id, own in marked.items() if id in documents.images_by_stem}
    tags = tags if any(tags.values()) else {}
    if not roots and not tags:
        return
    masks = {_id_of(name): name for name in documents.ending_in(".png") if "segmentationobject/" in name.lower()}
    splits = lists.splits()

    def update_lists(name: str, *labels: str) -> None:
        documents.touch(name)
        present = set(map(clean, roots[name].xpath("object/name/text()")))
        for label in labels:
            if repeats_objects:
                lists.mark(_id_of(name), label, label in present)
            elif label in present:
                lists.declare(label)

    def relabel(name: str, element: Any, label: str, _above: Mapping[str, str]) -> None:
        before = clean(element.findtext("name"))
        element.find("name").text = label
        update_lists(name, before, label)

    def remove_object(name: str, element: Any) -> None:
        roots[name].remove(element)
        update_lists(name, clean(element.findtext("name")))

    def retag(id: str, before: str | None, label: str, _above: Mapping[str, str]) -> None:
        if before:
            lists.mark(id, before, False)
        lists.mark(id, label, True)

    def remove_image(id: str, name: str | None) -> None:
        documents.delete(*filter(None, [name, masks.get(id)]))
        lists.remove(id)

    def objects_in(name: str, file: str) -> Iterator[Annotation]:
        root, numbers = roots[name], _object_numbers(documents, masks.get(_id_of(name)))
        used.extend([] if numbers is None else [masks[_id_of(name)]])
        for element in root.iterfind("object"):
            label, shape = clean(element.findtext("name")), None
            if (box := element.find("bndbox")) is not None:
                size = documents.size_of(file, "", root.findtext("size/width"), root.findtext("size/height"))
                shape = documents.shape(label, [float(box.findtext(edge)) for edge in _EDGES], size)
            if shape and numbers is not None:
                shape = _with_mask(shape, numbers)
            if shape or box is None:
                yield Annotation(label, shape, partial(relabel, name, element), partial(remove_object, name, element))

    images, used = [], [*roots, *lists.files]
    described = set(map(_id_of, roots))
    for name in [*roots, *(f"{id}.xml" for id in tags if id not in described)]:
        id, has_file = _id_of(name), name in roots
        file = _image_of(documents, name, roots[name].findtext("filename", "") if has_file else "")
        with reading(name, "Pascal VOC"):
            own = [*objects_in(name, file)] if has_file else []
        for tag in tags.get(id, ()):
            own.append(Annotation(tag, None, partial(retag, id, tag), partial(lists.mark, id, tag, False)))
        remove = partial(remove_image, id, name if has_file else None)
        facts = {"split": splits.get(id, "")} if splits else {}
        images.append(AnnotatedImage(file, own, remove, partial(retag, id, None) if id in tags else None, facts))
    fields = {child.tag for root in roots.values() for child in root.xpath("object/*")}
    yield AnnotatedSet("*.xml" if roots else "*.txt", used, images, unused=sorted(fields - {"name", "bndbox"}))


def _object_numbers(documents: Documents, name: str | None) -> np.ndarray | None:
    """Each pixel's object, from 1."""
    with suppress(ImageError):
        if name:
            picture = open_upright(documents.read(name))
            if picture.mode in ("P", "L"):
                return np.asarray(picture) % _EDGE_NUMBER
            colours = np.asarray(picture.convert("RGB")) @ [1 << 16, 1 << 8, 1]
            colours[colours == _EDGE_COLOUR] = 0
            return np.searchsorted(np.union1d(colours, [0]), colours)
    return None


def _with_mask(shape: Shape, objects: np.ndarray) -> Shape:
    """Of the object that best spans its box. Their order is not trusted, as a box may have been removed."""
    from scipy.ndimage import find_objects

    box = np.reshape(shape.box, (2, 2)) * objects.shape[::-1]
    overlaps = {}
    for number, extent in enumerate(find_objects(objects), 1):
        if extent:
            own = np.array([[side.start, side.stop] for side in extent[::-1]]).T
            shared = (np.minimum(box[1], own[1]) - np.maximum(box[0], own[0])).clip(0).prod()
            overlaps[number] = shared / (np.ptp(box, axis=0).prod() + np.ptp(own, axis=0).prod() - shared)
    best = max(overlaps, key=overlaps.__getitem__, default=None)
    if best is None or overlaps[best] < _LEAST_OVERLAP:
        return shape
    mask = Image.fromarray(np.uint8(255) * (objects == best))
    return shape._replace(mask=packed(mask.crop((*np.floor(box[0]), *np.ceil(box[1])))))


def _id_of(name: str) -> str:
    stem = stem_of(posixpath.basename(name))
    return stem_of(stem) if has_image_suffix(stem) else stem


def _image_of(documents: Documents, name: str, stated: str) -> str:
    """The nearest image of the same name. The name that the file states is often out of date."""

    def rank(image: str) -> tuple[bool, int, bool]:
        shared = shared_depth([image.split("/"), name.split("/")]) + len({*image.split("/")} & {*name.split("/")})
        return "segmentation" not in image.lower(), shared, posixpath.basename(image) == stated

    return max(documents.images_by_stem[_id_of(name)], key=rank)
