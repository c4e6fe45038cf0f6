"""Finding the image that a cell of a table names."""

import posixpath
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from hcep_core.backbones.images import read_image_file
from hcep_core.datasets.listings import Allowed, Listing, list_folder
from hcep_core.tables import clean

ReadBytes = Callable[[], bytes]
Locate = Callable[[str], ReadBytes | None]
"""Takes a cell of the file column, and returns what reads that image, or None if it is not there."""


def locate_in_listing(listing: Listing, base: str = "") -> Locate:
    """By path from ``base``, in any letter case, or by an unambiguous ending."""
    exact = set(listing.names)
    by_name = defaultdict(list)
    for name in listing.names:
        by_name[clean(posixpath.basename(name)).casefold()].append(name)

    def locate(cell: str) -> ReadBytes | None:
        wanted = posixpath.normpath(posixpath.join(base, cell))
        if wanted in exact:
            return partial(listing.read, wanted)
        namesakes = by_name.get(posixpath.basename(cell).casefold(), [])
        found = _near_matches(namesakes, wanted, cell)
        return partial(listing.read, found[0]) if len(found) == 1 else None

    return locate


def _near_matches(names: list[str], wanted: str, cell: str) -> list[str]:
    """The names that are ``wanted`` but for letter case, or else those that end as the cell does."""
    # The leading slash makes an ending match whole parts only.
    keys = {name: "/" + clean(name).casefold() for name in names}
    same = [name for name, key in keys.items() if key == "/" + wanted.casefold()]
    if same:
        return same
    ending = "/" + posixpath.normpath(cell).casefold().lstrip("/")
    return [name for name, key in keys.items() if key.endswith(ending) or ending.endswith(key)]


def locate_on_disk(folder: Path, allowed: Allowed) -> Locate:
    """From ``folder``, which is listed only if some path is not exact."""

    @cache
    def listed() -> Locate:
        return locate_in_listing(list_folder(folder, allowed))

    def locate(cell: str) -> ReadBytes | None:
        place = folder / cell
        # The system refuses even to look for a path that is too long.
        short_enough = len(cell) < 4000 and all(len(part.encode()) < 256 for part in place.parts)
        if not (short_enough and place.is_file()):
            return listed()(cell)
        if allowed is None or allowed(place):
            return partial(read_image_file, place)
        return None

    return locate
