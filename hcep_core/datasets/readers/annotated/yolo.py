"""YOLO's text file for each image, with boxes or polygons, as Ultralytics, Darknet and Roboflow lay them out."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import cache, partial

from hcep_core.datasets.listings import has_image_suffix
from hcep_core.datasets.readers.annotated.documents import (
    AnnotatedImage,
    AnnotatedSet,
    Annotation,
    Documents,
    reading,
    stem_of,
)
from hcep_core.datasets.readers.annotated.yolo_splits import YoloSplits
from hcep_core.datasets.shapes import Shape, box_around, packed_polygons
from hcep_core.files.tables import cell_text
from hcep_core.files.text import shared_depth
from hcep_core.runtime.errors import HcepError

_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\s*\d+(\.0*)?([ \t,]+[-+\d.e]+){4}")
_IMAGES_FOLDER = re.compile(r"(?i)(.*/|^)(?:jpeg)?images/")
_NAME_LISTS = ("classes.txt", ".names", ".labels")
_YAML = (".yaml", ".yml")
_NAMES = re.compile(rb"\bnames\W?\s*:")
_MOST_TRIED = 200


class _Classes:
    """The names in ``data.yaml`` or ``classes.txt``. Without a file, the numbers are the names."""

    def __init__(self, documents: Documents, file: str) -> None:
        self._documents = documents
        self.file = file
        self.settings = documents.yaml(file) if file.lower().endswith(_YAML) else {}
        with reading(file, "as YOLO's list of classes"):
            names = self.settings["names"] if self.settings else documents.lines(file) if file else []
            numbered = names.items() if isinstance(names, dict) else enumerate(names)
            self.names = {str(number): cell_text(name) for number, name in numbered if cell_text(name)}

    def number_of(self, label: str) -> str:
        """A new class is added to the list."""
        if not self.file:
            if not label.isdecimal():
                raise HcepError(f"The source only numbers its classes, so it cannot take '{label}'. Add a classes.txt.")
            return label
        if label not in self.names.values():
            number = max(map(int, self.names), default=-1) + 1
            self.names[str(number)] = label
            if not self.settings:
                lines = self._documents.lines(self.file)
                lines[:] = [*(f"{line.rstrip()}\n" for line in lines[:number]), f"{label}\n"]
            else:
                names = self.settings["names"]
                names.update({number: label}) if isinstance(names, dict) else names.append(label)
                self.settings.update({"nc": number + 1} if "nc" in self.settings else {})
            if counted := self._documents.first_of(f"{stem_of(self.file)}.data"):  # Darknet's
                lines = self._documents.lines(counted)
                lines[:] = [re.sub(r"^(classes *= *)\d+", rf"\g<1>{number + 1}", line) for line in lines]
                self._documents.touch(counted)
            self._documents.touch(self.file)
        return next(number for number, name in self.names.items() if name == label)


def _label_file(documents: Documents, image: str) -> str | None:
    beside = f"{stem_of(image)}.txt"
    return documents.first_of(_IMAGES_FOLDER.sub(r"\1labels/", beside, 1), beside)


def find_yolo(documents: Documents) -> Iterator[AnnotatedSet]:
    files = {image: _label_file(documents, image) for image in filter(has_image_suffix, documents.listing.names)}
    found = list(filter(None, files.values()))
    tried = [content for name in found[:: len(found) // _MOST_TRIED + 1] if (content := documents.read(name).strip())]
    if 2 * sum(bool(_LINE.match(content)) for content in tried) <= len(tried):
        return
    settings = [name for name in documents.ending_in(*_YAML) if _NAMES.search(documents.read(name))]
    given = documents.request.given
    lists = [given] if given in settings else settings or documents.ending_in(*_NAME_LISTS)
    used: dict[str, _Classes] = {}
    splits: dict[str, YoloSplits] = {}
    """By the file of settings. Lists of names alone have none, and share one."""

    @cache
    def classes_in(folder: str) -> _Classes:
        """The nearest list."""

        def distance(name: str) -> tuple[int, bool, int]:
            return (
                -shared_depth([name.split("/"), folder.split("/")]),
                "data" not in posixpath.basename(name),
                len(name),
            )

        file = min(lists, key=distance, default="")
        return used.get(file) or used.setdefault(file, _Classes(documents, file))

    def relabel(name: str, number: int, label: str, _above: Mapping[str, str]) -> None:
        classes, lines = classes_in(posixpath.dirname(name)), documents.lines(name)
        for same in [own for own in used.values() if own.names == classes.names]:
            new = same.number_of(label)
        lines[number] = re.sub(r"[\d.]+", new, lines[number], count=1)
        documents.touch(name)

    def remove(name: str, number: int) -> None:
        documents.lines(name)[number] = ""
        documents.touch(name)

    def annotations(name: str) -> Iterator[Annotation]:
        for number, line in enumerate(documents.lines(name)):
            with reading(name, f"YOLO on line {number + 1}"):
                shape = _shape(documents, line, classes_in(posixpath.dirname(name))) if line.strip() else None
            if shape:
                yield Annotation(shape.label, shape, partial(relabel, name, number), partial(remove, name, number))

    def remove_image(image: str) -> None:
        documents.delete(*filter(None, [files[image]]))
        for own in splits.values():
            own.remove(image)

    images = []
    for image, name in files.items():
        classes = classes_in(posixpath.dirname(name or image))
        if (file := classes.file if classes.settings else "") not in splits:
            splits[file] = YoloSplits(documents, file, classes.settings)
        split = splits[file].split_of(image)
        own = [*annotations(name)] if name else []
        images.append(AnnotatedImage(image, own, partial(remove_image, image), facts={"split": split} if split else {}))
    documents.with_any_change += [own.point_at_copy for own in splits.values()]
    read = [*found, *used, *(name for own in splits.values() for name in own.lists)]
    first = next(iter(used.values()))
    unused = ["keypoints"] if "kpt_shape" in first.settings else []
    yield AnnotatedSet(posixpath.basename(first.file) or "*.txt", read, images, first.names, unused)


def _shape(documents: Documents, line: str, classes: _Classes) -> Shape | None:
    first, *values = map(float, line.replace(",", " ").split())
    number = str(int(first))
    if classes.file and number not in classes.names:
        raise ValueError(f"'{classes.file}' has no class {number}")
    label = classes.names.get(number, number)
    if len(values) < 4:
        raise ValueError("it needs a class and four numbers")
    if max(values[:4]) > 2:
        raise ValueError("a box must be in shares of the image, from 0 to 1")
    if len(values) >= 6 and "kpt_shape" not in classes.settings:
        polygon = values[: len(values) // 2 * 2]  # a confidence may follow
        box = box_around([polygon])
        return documents.shape(label, box, (1, 1), packed_polygons([polygon], box))
    x, y, width, height = values[:4]
    return documents.shape(label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), (1, 1))
