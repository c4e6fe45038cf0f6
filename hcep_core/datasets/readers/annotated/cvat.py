"""CVAT's XML for images: tags, boxes, polygons, ellipses and masks."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from hcep_core.backbones.images import MAX_PIXELS
from hcep_core.datasets.readers.annotated.documents import AnnotatedImage, AnnotatedSet, Annotation, Documents, reading
from hcep_core.datasets.shapes import Box, box_around, packed, packed_polygons
from hcep_core.datasets.split_names import split_of
from hcep_core.files.text import clean
from hcep_core.runtime.errors import HcepError

_KINDS = ("tag", "box", "polygon", "ellipse", "mask")


def find_cvat(documents: Documents) -> Iterator[AnnotatedSet]:
    names = [name for name in documents.ending_in(".xml") if b"<annotations" in documents.as_ascii(name)[:2000]]
    for name in names:
        if documents.xml(name).find("image") is not None:
            with reading(name, "CVAT XML"):
                yield _read(documents, name, names)
        elif documents.xml(name).find("track") is not None:
            raise HcepError(f"'{name}' holds the tracks of a video. Export it as 'CVAT for images'.")


def _read(documents: Documents, name: str, every_file: list[str]) -> AnnotatedSet:
    root = documents.xml(name)

    def relabel(element: Any, label: str, _above: Mapping[str, str]) -> None:
        element.set("label", label)
        documents.touch(name)
        for file in every_file:  # the splits must list the same classes
            for labels in documents.xml(file).xpath("meta/*/labels[not(label/name = $label)]", label=label):
                labels.append(new := root.makeelement("label"))
                new.append(root.makeelement("name"))
                new[0].text = label
                documents.touch(file)

    def remove(element: Any) -> None:
        element.getparent().remove(element)
        documents.touch(name)

    def add_tag(image: Any, label: str, above: Mapping[str, str]) -> None:
        image.append(root.makeelement("tag", source="manual"))
        relabel(image[-1], label, above)

    images = []
    for image in root.iterfind("image"):
        file = image.attrib["name"]
        annotations = []
        for element in image.iterchildren(*_KINDS):
            label, shape = clean(element.attrib["label"]), None
            if element.tag != "tag":
                size = documents.size_of(file, posixpath.dirname(name), image.get("width"), image.get("height"))
                box, mask = _outline(element.tag, element.attrib)
                shape = documents.shape(label, box, size, mask)
            if shape or element.tag == "tag":
                annotations.append(Annotation(label, shape, partial(relabel, element), partial(remove, element)))
        subset = image.get("subset", "")
        facts = {"split": subset} if split_of(subset) is not None else {}
        images.append(AnnotatedImage(file, annotations, partial(remove, image), partial(add_tag, image), facts))
    unused = {child.tag for child in root.xpath("image/*")} - {*_KINDS} | {*root.xpath("image//attribute/@name")}
    return AnnotatedSet(name, [name], images, unused=sorted(map(str, unused)))


def _outline(kind: str, given: Mapping[str, str]) -> tuple[Box, str]:
    def numbers(*keys: str) -> list[float]:
        return [float(value) for key in keys for value in re.split("[,;]", given[key])]

    if kind == "box":
        return box_around([numbers("xtl", "ytl", "xbr", "ybr")]), ""
    if kind == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        return (x - across, y - down, x + across, y + down), ""
    if kind == "polygon":
        box = box_around([numbers("points")])
        return box, packed_polygons([numbers("points")], box)
    left, top, width, height = map(int, numbers("left", "top", "width", "height"))
    runs = np.array(numbers("rle"), np.int64)
    if not runs.sum() == width * height <= MAX_PIXELS:
        raise ValueError("a mask does not fill its box")
    mask = np.repeat(np.arange(len(runs)).astype(np.uint8) % 2 * 255, runs).reshape(height, width)
    extent = Image.fromarray(mask).getbbox() or (0, 0, 0, 0)  # some tools save the whole image
    box = left + extent[0], top + extent[1], left + extent[2], top + extent[3]
    return box, packed(Image.fromarray(mask).crop(extent)) if any(extent) else ""
