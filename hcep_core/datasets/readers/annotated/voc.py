"""Pascal VOC's XML file for each image, with its lists of splits and its pictures of each object's pixels."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from hcep_core.backbones.images import ImageError, open_upright
from hcep_core.datasets.dataset import SPLITS
from hcep_core.datasets.listings import has_image_suffix
from hcep_core.datasets.readers.annotated.documents import (
    AnnotatedImage,
    AnnotatedSet,
    Annotation,
    Documents,
    reading,
    stem_of,
)
from hcep_core.datasets.shapes import Shape, packed
from hcep_core.datasets.split_names import split_of
from hcep_core.files.text import clean, shared_depth

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_LEAST_OVERLAP = 0.5


def find_voc(documents: Documents) -> Iterator[AnnotatedSet]:
    names = [name for name in documents.ending_in(".xml") if _id_of(name) in documents.images_by_stem]
    roots = {name: root for name in names if (root := documents.xml(name)).tag == "annotation"}
    if not roots:
        return
    lists = [name for name in documents.ending_in(".txt") if "imagesets/" in name.lower()]
    splits = _splits(documents, [name for name in lists if "/main/" in name.lower()] or lists)
    masks = {_id_of(name): name for name in documents.ending_in(".png") if "segmentationobject/" in name.lower()}

    def relabel(name: str, element: Any, label: str, _above: Mapping[str, str]) -> None:
        before = clean(element.findtext("name"))
        element.find("name").text = label
        documents.touch(name)
        _mark(documents, lists, _id_of(name), {before, label}, roots[name])

    def remove_object(name: str, element: Any) -> None:
        roots[name].remove(element)
        documents.touch(name)
        _mark(documents, lists, _id_of(name), {clean(element.findtext("name"))}, roots[name])

    def remove_image(name: str) -> None:
        documents.delete(name, *filter(None, [masks.get(_id_of(name))]))
        for listed, number in _lines_about(documents, lists, _id_of(name)):
            documents.lines(listed)[number] = ""

    images, used = [], [*roots, *lists]
    for name, root in roots.items():
        objects = _object_numbers(documents, masks.get(_id_of(name)))
        used += [] if objects is None else [masks[_id_of(name)]]
        file = _image_of(documents, name, root.findtext("filename") or "")
        annotations = []
        with reading(name, "Pascal VOC"):
            for element in root.iterfind("object"):
                label, shape = clean(element.findtext("name")), None
                if (box := element.find("bndbox")) is not None:
                    size = documents.size_of(file, "", root.findtext("size/width"), root.findtext("size/height"))
                    shape = documents.shape(label, [float(box.findtext(edge)) for edge in _EDGES], size)
                if shape and objects is not None:
                    shape = _with_mask(shape, objects)
                if shape or box is None:
                    changes = partial(relabel, name, element), partial(remove_object, name, element)
                    annotations.append(Annotation(label, shape, *changes))
        facts = {"split": splits.get(_id_of(name), "")} if splits else {}
        images.append(AnnotatedImage(file, annotations, partial(remove_image, name), facts=facts))
    fields = {child.tag for root in roots.values() for child in root.xpath("object/*")}
    yield AnnotatedSet("*.xml", used, images, unused=sorted(fields - {"name", "bndbox"}))


def _object_numbers(documents: Documents, name: str | None) -> np.ndarray | None:
    """Each pixel's object, from 1. VOC's 255 marks their edges."""
    with suppress(ImageError):
        if name and (picture := open_upright(documents.read(name))).mode in ("P", "L"):
            return np.asarray(picture) % 255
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


def _splits(documents: Documents, lists: list[str]) -> dict[str, str]:
    """By id. ``trainval`` comes first, and so gives way."""
    splits: dict[str, str] = {}
    for name in sorted(lists, key=lambda name: "trainval" not in name):
        if (split := split_of(_id_of(name))) is not None:
            splits |= {posixpath.basename(line.strip()): SPLITS[split] for line in documents.lines(name)}
    return splits


def _lines_about(documents: Documents, lists: list[str], id: str) -> Iterator[tuple[str, int]]:
    """Each list and line that names an image. The list counts as changed."""
    for name in lists:
        for number, line in enumerate(documents.lines(name)):
            if id in line and id in (line.strip(), line.split()[0]):
                documents.touch(name)
                yield name, number


def _mark(documents: Documents, lists: list[str], id: str, labels: set[str], root: Any) -> None:
    """A list such as ``cat_train.txt`` has 1 for the images with a cat, and -1 for the others."""
    present = set(map(clean, root.xpath("object/name/text()")))
    for label in labels:
        of_class = [name for name in lists if _id_of(name).rpartition("_")[0] == label]
        for name, number in _lines_about(documents, of_class, id):
            documents.lines(name)[number] = f"{id} {1 if label in present else -1:2d}\n"
