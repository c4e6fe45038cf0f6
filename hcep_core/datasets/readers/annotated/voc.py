"""Pascal VOC's XML file for each image, with its lists of splits."""

import posixpath
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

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
from hcep_core.datasets.split_names import split_of
from hcep_core.files.text import clean, shared_depth

_EDGES = ("xmin", "ymin", "xmax", "ymax")


def find_voc(documents: Documents) -> Iterator[AnnotatedSet]:
    names = [name for name in documents.ending_in(".xml") if _id_of(name) in documents.images_by_stem]
    roots = {name: root for name in names if (root := documents.xml(name)).tag == "annotation"}
    if not roots:
        return
    lists = [name for name in documents.ending_in(".txt") if "imagesets/" in name.lower()]
    splits = _splits(documents, [name for name in lists if "/main/" in name.lower()] or lists)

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
        documents.delete(name)
        for listed, number in _lines_about(documents, lists, _id_of(name)):
            documents.lines(listed)[number] = ""

    images = []
    for name, root in roots.items():
        file = _image_of(documents, name, root.findtext("filename") or "")
        annotations = []
        with reading(name, "Pascal VOC"):
            for element in root.iterfind("object"):
                label, shape = clean(element.findtext("name")), None
                if (box := element.find("bndbox")) is not None:
                    size = documents.size_of(file, "", root.findtext("size/width"), root.findtext("size/height"))
                    shape = documents.shape(label, [float(box.findtext(edge)) for edge in _EDGES], size)
                if shape or box is None:
                    changes = partial(relabel, name, element), partial(remove_object, name, element)
                    annotations.append(Annotation(label, shape, *changes))
        facts = {"split": splits.get(_id_of(name), "")} if splits else {}
        images.append(AnnotatedImage(file, annotations, partial(remove_image, name), facts=facts))
    fields = {child.tag for root in roots.values() for child in root.xpath("object/*")}
    yield AnnotatedSet("*.xml", [*roots, *lists], images, unused=sorted(fields - {"name", "bndbox"}))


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
