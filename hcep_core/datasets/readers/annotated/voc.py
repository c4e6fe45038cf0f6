"""Pascal VOC's XML file for each image, with the pictures that mark each object's pixels."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from hcep_core.backbones.images import ImageError, open_upright
from hcep_core.datasets.readers.annotated.documents import (
    AnnotatedImage,
    AnnotatedSet,
    Annotation,
    Documents,
    reading,
    stem_of,
)
from hcep_core.datasets.readers.annotated.voc_lists import VocLists, bare_id
from hcep_core.datasets.shapes import Shape, packed
from hcep_core.files.text import clean, shared_depth

_TOP = re.compile(r"(?i)(.*/|)(?:imagesets|segmentationobject)/")
_MASK = re.compile(r"(?i)segmentationobject/.*\.png$")
_EDGES = ("xmin", "ymin", "xmax", "ymax")
_FIELDS = {"name", "bndbox"}
"""Those of an object that are used."""
_LEAST_OVERLAP = 0.5
_EDGE_NUMBER, _EDGE_COLOUR = 255, 0xE0E0C0
"""Of the border that VOC draws around each object."""


def find_voc(documents: Documents) -> Iterator[AnnotatedSet]:
    sets = [_Voc(documents, top, names) for top, names in _files_by_set(documents).items()]
    if images := [image for own in sets for image in own.images()]:
        roots = [root for own in sets for root in own.roots.values()]
        fields = {child.tag for root in roots for child in root.xpath("object/*")}
        used = [name for own in sets for name in own.used]
        yield AnnotatedSet("*.xml" if roots else "*.txt", used, images, unused=sorted(fields - _FIELDS))


def _files_by_set(documents: Documents) -> dict[str, list[str]]:
    """By top folder. Sets that lie side by side may use the same ids."""
    names = documents.ending_in(".xml", ".txt", ".png")
    tops = {match[1] for name in names if (match := _TOP.match(name))}
    by_top = defaultdict(list)
    for name in names:
        by_top[max(filter(name.startswith, tops), key=len, default="") if len(tops) > 1 else ""].append(name)
    return by_top


class _Voc:
    """The XML files hold objects. The lists of each class repeat those, or else add tags of their own."""

    def __init__(self, documents: Documents, top: str, names: Sequence[str]) -> None:
        self._documents = documents
        self._top = top
        self._lists = VocLists(documents, [name for name in names if name.lower().endswith(".txt")])
        files = [name for name in names if name.lower().endswith(".xml") and _id_of(name) in documents.images_by_stem]
        self.roots = {name: root for name in files if (root := documents.xml(name)).tag == "annotation"}
        self.used = [*self.roots, *self._lists.files]
        self._masks = {_id_of(name): name for name in names if _MASK.search(name)}
        self._splits = self._lists.splits()

        objects = {label for root in self.roots.values() for label in _labels_in(root)}
        marked = self._lists.marked()
        self._lists_repeat_objects = any(objects & own for own in marked.values())
        tags = {id: sorted(own - objects) for id, own in marked.items() if id in documents.images_by_stem}
        self._tags = tags if any(tags.values()) else {}

    def images(self) -> list[AnnotatedImage]:
        described = set(map(_id_of, self.roots))
        only_tagged = [self._image(id) for id in self._tags if id not in described]
        return [self._image(_id_of(name), name) for name in self.roots] + only_tagged

    def _image(self, id: str, name: str = "") -> AnnotatedImage:
        """``name`` is that of its XML file, if it has one."""
        stated = self.roots[name].findtext("filename", "") if name else ""
        file = _image_of(self._documents, id, name or self._top, stated)
        with reading(name, "Pascal VOC"):
            own = [*self._objects(name, file)] if name else []
        for tag in self._tags.get(id, ()):
            own.append(Annotation(tag, None, partial(self._retag, id, tag), partial(self._lists.mark, id, tag, False)))
        add_tag = partial(self._retag, id, None) if id in self._tags else None
        facts = {"split": self._splits.get(id, "")} if self._splits else {}
        return AnnotatedImage(file, own, partial(self._remove_image, id, name), add_tag, facts)

    def _objects(self, name: str, file: str) -> Iterator[Annotation]:
        root = self.roots[name]
        numbers = _object_numbers(self._documents, self._masks.get(_id_of(name)))
        if numbers is not None:
            self.used.append(self._masks[_id_of(name)])
        for element in root.iterfind("object"):
            label = clean(element.findtext("name"))
            shape = None
            if (box := element.find("bndbox")) is not None:
                size = self._documents.size_of(file, "", root.findtext("size/width"), root.findtext("size/height"))
                shape = self._documents.shape(label, [float(box.findtext(edge)) for edge in _EDGES], size)
            if shape and numbers is not None:
                shape = _with_mask(shape, numbers)
            if shape or box is None:
                relabel = partial(self._relabel, name, element)
                yield Annotation(label, shape, relabel, partial(self._remove_object, name, element))

    def _relabel(self, name: str, element: Any, label: str, _above: Mapping[str, str]) -> None:
        before = clean(element.findtext("name"))
        element.find("name").text = label
        self._update_lists(name, before, label)

    def _remove_object(self, name: str, element: Any) -> None:
        self.roots[name].remove(element)
        self._update_lists(name, clean(element.findtext("name")))

    def _update_lists(self, name: str, *labels: str) -> None:
        self._documents.touch(name)
        present = _labels_in(self.roots[name])
        for label in labels:
            if self._lists_repeat_objects:
                self._lists.mark(_id_of(name), label, label in present)
            elif label in present:
                self._lists.declare(label)

    def _retag(self, id: str, before: str | None, label: str, _above: Mapping[str, str]) -> None:
        if before:
            self._lists.mark(id, before, False)
        self._lists.mark(id, label, True)

    def _remove_image(self, id: str, name: str) -> None:
        self._documents.delete(*filter(None, [name, self._masks.get(id)]))
        self._lists.remove(id)


def _labels_in(root: Any) -> set[str]:
    return set(map(clean, root.xpath("object/name/text()")))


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
    return bare_id(stem_of(posixpath.basename(name)))


def _image_of(documents: Documents, id: str, name: str, stated: str) -> str:
    """The image of this id that is nearest to the file ``name``. The name that the file states is often outdated."""

    def rank(image: str) -> tuple[bool, int, bool]:
        shared = shared_depth([image.split("/"), name.split("/")]) + len({*image.split("/")} & {*name.split("/")})
        return "segmentation" not in image.lower(), shared, posixpath.basename(image) == stated

    return max(documents.images_by_stem[id], key=rank)
