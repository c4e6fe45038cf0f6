"""Finding the image that a row of a table names."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from hcep_core.backbones.images import ImageError, read_image_file
from hcep_core.datasets.listings import Listing, has_image_suffix, legible, list_folder
from hcep_core.datasets.readers.class_folders import NOT_PHOTOS
from hcep_core.datasets.reading import Allowed
from hcep_core.datasets.split_names import splits_mentioned
from hcep_core.files.text import clean, loose

# MERGED Finding the image that a cell of a table names.
_ELSEWHERE = re.compile(r"/|\.\./|[a-z]+:/|~")
"""How a path from another machine starts."""
_UPLOAD_MARK = re.compile(r"^[0-9a-f]{8}-")
"""What Label Studio puts before a file's name."""
_NUMBER = re.compile(r"0*(\d+?)(?:\.0)?")


class _Index(NamedTuple):
    by_ending: dict[tuple[str, ...], list[str]]
    """By folder and name, as thousands of folders may each hold an ``image.png``."""
    by_name: dict[str, list[str]]
    by_stem: dict[str, list[str]]


def _folded(path: str) -> list[str]:
    return clean(path).casefold().split("/")


def _stem_key(stem: str) -> str:
    """A spreadsheet drops a number's leading zeros."""
    return number[1] if (number := _NUMBER.fullmatch(stem)) else stem


class Locator:
    """By a path in any letter case, by an ending, or by a name without its suffix."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing

    @cached_property
    def _names(self) -> set[str]:
        return set(self.listing.names)

    def exists(self, name: str) -> bool:
        return name in self._names

    def read(self, name: str) -> bytes:
        return self.listing.read(name)

    @cached_property
    def _index(self) -> _Index:
        index = _Index(defaultdict(list), defaultdict(list), defaultdict(list))
        for name in self.listing.names:
            *folders, last = _folded(name)
            index.by_ending[(*folders[-1:], last)].append(name)
            index.by_name[last].append(name)
            if has_image_suffix(last):
                index.by_stem[_stem_key(posixpath.splitext(last)[0])].append(name)
        return index

    def find(self, cell: str, base: str) -> list[str]:
        """The files that a cell could mean, in a table that lies in the folder ``base``."""
        cell = legible(cell)
        wanted = posixpath.normpath(posixpath.join(base, cell))
        if self.exists(wanted):
            return [wanted]
        found = self._near(cell, wanted)
        if not found and _ELSEWHERE.match(cell.casefold()):
            path = unquote(cell.rpartition("?d=")[2].partition("?")[0])
            last = _UPLOAD_MARK.sub("", posixpath.basename(path))
            found = self._near("/" + path, path) or self._near(last, posixpath.join(base, last))
        return found

    def _near(self, cell: str, wanted: str) -> list[str]:
        *folders, last = _folded(posixpath.normpath(cell))
        in_folder = self._index.by_ending.get((folders[-1], last)) if folders else None
        namesakes = in_folder or self._index.by_name.get(last) or self._by_stem(last)
        whole = _folded(wanted)[:-1]
        places = {name: _folded(name)[:-1] for name in namesakes}
        if same := [name for name, place in places.items() if place == whole]:
            return same
        shared = {name: _shared_ending(place, folders) for name, place in places.items()}
        # From another machine only the end of a path can hold. Otherwise all of the shorter one must.
        if not _ELSEWHERE.match(cell.casefold()):
            shared = {name: count for name, count in shared.items() if count == min(len(places[name]), len(folders))}
        most = max(shared.values(), default=0)
        return [name for name, count in shared.items() if count == most]

    def _by_stem(self, stem: str) -> list[str]:
        found = self._index.by_stem.get(_stem_key(stem), [])
        return [name for name in found if _folded(name)[-1].startswith(f"{stem}.")] or found


def _shared_ending(first: list[str], second: list[str]) -> int:
    pairs = zip(reversed(first), reversed(second), strict=False)
    return next((count for count, (a, b) in enumerate(pairs) if a != b), min(len(first), len(second)))


class DiskLocator(Locator):
    """For a table given on its own. Its folder is listed only if some path is not exact."""

    def __init__(self, folder: Path, allowed: Allowed) -> None:
        self._folder = folder
        self._allowed: Callable[[Path], bool] = allowed or (lambda path: True)
        self._list = lambda: list_folder(folder, allowed)

    @cached_property
    def listing(self) -> Listing:  # type: ignore[override]
        return self._list()

    def exists(self, name: str) -> bool:
        place = self._folder / name
        # The system refuses even to look for a path that is too long.
        is_short = len(name) < 4000 and all(len(part.encode()) < 256 for part in place.parts)
        return is_short and place.is_file() and self._allowed(place)

    def read(self, name: str) -> bytes:
        if self.exists(name):
            return read_image_file(self._folder / name)
        if name not in self._names:
            raise ImageError("there is no such file")
        return self.listing.read(name)


# MERGED Choosing among the files of one name, by what else a table's row says.
_MOST_STRAYS = 0.2
"""For each row that had a choice. With more, the table is about both folders."""


class Namesakes:
    """Indexed, since each of a thousand class folders may hold a ``1.jpg``."""

    def __init__(self, names: Sequence[str], base: str) -> None:
        self.names = names
        self._near = [name for name in names if name.startswith(f"{base}/")] or list(names)
        self._by_split: dict[int, list[str]] = defaultdict(list)
        self._by_word: dict[tuple[int | None, str], list[str]] = defaultdict(list)
        for name in self._near:
            folders = name.split("/")[:-1]
            splits = set(splits_mentioned(folders).values())
            for split in splits:
                self._by_split[split].append(name)
            for within in [None, *splits]:
                for folder in folders:
                    self._by_word[within, loose(folder)].append(name)

    def likeliest(self, split: int, cells: Sequence[str]) -> list[str]:
        """By the table's folder, then the row's split, then folders that its cells name. Masks come last."""
        within = split if split in self._by_split else None
        said = Counter(name for word in set(map(loose, cells)) for name in self._by_word.get((within, word), ()))
        most = max(said.values(), default=0)
        names = sorted(name for name in said if said[name] == most) or self._by_split.get(split) or self._near
        return [name for name in names if _is_photo(name)] or names


def _is_photo(name: str) -> bool:
    return set(name.casefold().split("/")[:-1]).isdisjoint(NOT_PHOTOS)


def without_strays(
    candidates: list[list[str]], weighed: Sequence[int], namesakes: Sequence[Namesakes]
) -> list[list[str]]:
    """Where train/ and test/ number their files alike, the few that train/ lacks must not be taken from test/.

    ``candidates`` has each row's images. The rows ``weighed`` had ``namesakes`` to choose from.
    """
    preferred = {posixpath.dirname(name) for row in weighed for name in candidates[row]}
    rejected = {posixpath.dirname(name) for own in namesakes for name in own.names} - preferred
    strays = {row for row, found in enumerate(candidates) if found and posixpath.dirname(found[0]) in rejected}
    if len(strays) > _MOST_STRAYS * len(weighed):
        return candidates
    return [[] if row in strays else found for row, found in enumerate(candidates)]
