"""The splits in YOLO's ``data.yaml``: for each, folders of images or text files that list them."""

import os
import posixpath
from collections import defaultdict
from pathlib import PurePosixPath
from typing import Any

from hcep_core.datasets.dataset import SPLITS
from hcep_core.datasets.listings import legible
from hcep_core.datasets.readers.annotated.documents import Documents
from hcep_core.datasets.split_names import split_of


class YoloSplits:
    def __init__(self, documents: Documents, file: str, settings: dict[str, Any]) -> None:
        self._documents = documents
        self._file = file
        self._settings = settings
        folders = set(map(posixpath.dirname, documents.listing.names))
        folders |= {str(above) for folder in folders for above in PurePosixPath(folder).parents}
        self._places = sorted(folders | {*documents.ending_in(".txt")})
        self._splits: dict[str, str] = {}
        """By folder or image."""
        self._lines: dict[str, list[tuple[str, int]]] = defaultdict(list)
        """By image, each list and line that names it."""
        for split in reversed(SPLITS):  # what is listed twice trains
            for place in filter(None, map(self._find, self._stated(split))):
                self._splits |= dict.fromkeys([place] if place in folders else self._read_list(place), split)
        if not self._splits:  # Darknet's lists are named after their splits. Those of relative paths serve as tables.
            for name in documents.ending_in(".txt"):
                if (number := split_of(PurePosixPath(name).stem)) is not None and documents.read(name).startswith(b"/"):
                    self._splits |= dict.fromkeys(self._read_list(name), SPLITS[number])
        if len(set(self._splits.values())) < 2:  # one alone divides nothing
            self._splits = {}

    @property
    def lists(self) -> set[str]:
        return {name for mentions in self._lines.values() for name, _ in mentions}

    def split_of(self, image: str) -> str:
        places = map(str, [image, *PurePosixPath(image).parents])
        return next(filter(None, map(self._splits.get, places)), "")

    def remove(self, image: str) -> None:
        for name, number in self._lines.pop(image, ()):
            self._documents.lines(name)[number] = ""
            self._documents.touch(name)

    def point_at_copy(self) -> None:
        """Paths that give the source's place in full would have a corrected copy load the old labels."""
        for image, mentions in self._lines.items():
            for name, number in mentions:
                lines = self._documents.lines(name)
                if _is_on_this_machine(old := lines[number].strip()):
                    lines[number] = lines[number].replace(old, f"./{_relative(image, name)}")
                    self._documents.touch(name)
        if any(_is_on_this_machine(path) for split in SPLITS for path in self._stated(split)):
            for split in filter(self._stated, SPLITS):
                paths = [
                    _relative(place, self._file) if (place := self._find(path)) else path
                    for path in self._stated(split)
                ]
                self._settings[split] = paths if isinstance(self._settings[split], list) else paths[0]
            self._settings.pop("path", None)
            self._documents.touch(self._file)

    def _stated(self, split: str) -> list[str]:
        stated = self._settings.get(split) or []
        top = str(self._settings.get("path") or "")
        return [os.path.join(top, str(path)) for path in (stated if isinstance(stated, list) else [stated])]

    def _find(self, path: str) -> str | None:
        """A path may be relative to anything, so its longest end that is here counts, the nearest to the settings."""
        parts = [part for part in legible(path).split("/") if part.strip(".")]
        for start in range(len(parts)):
            end = "/".join(["", *parts[start:]])
            if found := [place for place in self._places if f"/{place}".endswith(end)]:
                return min(found, key=lambda place: _relative(place, self._file).count("/"))
        return None

    def _read_list(self, name: str) -> list[str]:
        images = []
        for number, line in enumerate(self._documents.lines(name)):
            if line.strip() and len(found := self._documents.find(line.strip(), posixpath.dirname(name))) == 1:
                self._lines[found[0]].append((name, number))
                images += found
        return images


def _is_on_this_machine(path: str) -> bool:
    return os.path.isabs(path) and os.path.exists(path)


def _relative(name: str, file: str) -> str:
    """From the file's folder."""
    return posixpath.relpath(f"/{name}", f"/{posixpath.dirname(file)}")
