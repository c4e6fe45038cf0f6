"""Pascal VOC's text files: the splits, the images of each class, and the list of classes."""

import posixpath
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

from hcep_core.datasets.dataset import SPLITS
from hcep_core.datasets.listings import has_image_suffix
from hcep_core.datasets.readers.annotated.documents import Documents, stem_of
from hcep_core.datasets.split_names import split_of
from hcep_core.files.text import safe_name
from hcep_core.runtime.errors import HcepError


class VocLists:
    """A list such as ``ImageSets/Main/cat_train.txt`` has 1 for the images with a cat, and -1 for the others."""

    def __init__(self, documents: Documents, texts: Sequence[str]) -> None:
        self._documents = documents
        self._lists = [name for name in texts if "imagesets/" in name.lower()]
        self._main = [name for name in self._lists if "/main/" in name.lower()] or self._lists
        maps = [name for name in texts if name.lower().endswith("labelmap.txt")]
        self._label_maps = [name for name in maps if b"::" in documents.read(name)]
        """CVAT's, with lines such as ``cat:64,0,0::``."""
        self.files = [*self._lists, *self._label_maps]
        self._of_class: dict[str, list[str]] = defaultdict(list)
        for name in self._main:
            label, _, split = _stem(name).rpartition("_")
            if label and split_of(split) is not None and split_of(_stem(name)) is None:
                self._of_class[label].append(name)

    def splits(self) -> dict[str, str]:
        """By id. ``trainval`` comes first, and so gives way."""
        splits: dict[str, str] = {}
        for name in sorted(self._main, key=lambda name: "trainval" not in name):
            if (split := split_of(_stem(name))) is not None:
                splits |= {
                    bare_id(posixpath.basename(line.strip())): SPLITS[split] for line in self._documents.lines(name)
                }
        return splits

    def marked(self) -> dict[str, set[str]]:
        """By id, the classes that are marked present."""
        marked: dict[str, set[str]] = defaultdict(set)
        for label, names in self._of_class.items():
            for id, mark in (_id_and_mark(line) for name in names for line in self._documents.lines(name)):
                marked[bare_id(id)].update([label] if mark == "1" else [])
        return marked

    def mark(self, id: str, label: str, is_present: bool) -> None:
        if is_present:
            self.declare(label)
        for name, number in self._lines_about(id, self._of_class.get(label, [])):
            lines = self._documents.lines(name)
            lines[number] = f"{_id_and_mark(lines[number])[0] or id} {1 if is_present else -1:2d}\n"

    def remove(self, id: str) -> None:
        for name, number in self._lines_about(id, self._lists):
            self._documents.lines(name)[number] = ""

    def _lines_about(self, id: str, lists: list[str]) -> Iterator[tuple[str, int]]:
        """Each list and line that names an image. The list counts as changed."""
        for name in lists:
            for number, line in enumerate(self._documents.lines(name)):
                if id in line and id in map(bare_id, (line.strip(), line.split()[0], _id_and_mark(line)[0])):
                    self._documents.touch(name)
                    yield name, number

    def declare(self, label: str) -> None:
        """A new class gets lists like those of the others, and a line and a colour in the label map."""
        if self._of_class and label not in self._of_class:
            if safe_name(label) != label:
                raise HcepError(f"Pascal VOC names a file after each class, which '{label}' cannot be. Rename it.")
            for like in next(iter(self._of_class.values())):
                name = f"{posixpath.dirname(like)}/{label}_{like.rpartition('_')[2]}"
                lines = [f"{_id_and_mark(line)[0]} -1\n" for line in self._documents.lines(like) if line.strip()]
                self._documents.create_lines(name, lines)
                self._of_class[label].append(name)
                self._lists.append(name)
        for name in self._label_maps:
            lines = self._documents.lines(name)
            if not any(line.startswith(f"{label}:") for line in lines):
                has_colours = any("," in line.partition(":")[2].partition(":")[0] for line in lines)
                colour = ",".join(map(str, zlib.crc32(label.encode()).to_bytes(4)[:3])) if has_colours else ""
                lines[-1:] = [*(f"{line.rstrip()}\n" for line in lines[-1:]), f"{label}:{colour}::\n"]
                self._documents.touch(name)


def _stem(name: str) -> str:
    return stem_of(posixpath.basename(name))


def bare_id(id: str) -> str:
    """Some tools leave the image's suffix on it."""
    return stem_of(id) if has_image_suffix(id) else id


def _id_and_mark(line: str) -> tuple[str, str]:
    id, _, mark = " ".join(line.split()).rpartition(" ")
    return id, mark
