"""The whole photo around an object, for a workspace that was built with ``--objects``."""

import json
import re
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from PIL import ImageDraw

from hcep_core.backbones.images import ImageError, decode_image, thumbnail
from hcep_core.datasets.dataset import BOX
from hcep_core.datasets.listings import TAR_SUFFIXES, list_source
from hcep_core.datasets.readers.folder import folder_around, is_part_of_folder
from hcep_core.datasets.readers.tabular.arrow import arrow_table
from hcep_core.datasets.readers.tabular.formats import ImageColumn, Opener
from hcep_core.datasets.readers.tabular.matching import DiskLocator, Locator
from hcep_core.files.text import Decoder
from hcep_core.runtime.errors import HcepError
from hcep_core.store.access import check_readable, confinement
from hcep_core.store.workspace import Workspace

_SIZE = 460
_HELD = re.compile(r"(?P<table>.+)\[(?P<row>\d+)\]")
"""The name of an image that lies inside a table."""


def photo_around(workspace: Workspace, row: int) -> bytes | None:
    """With the object's box drawn on it. It is read from the source, so there is none once that has gone."""
    images = workspace.source_images
    if BOX not in images.column_names(own_too=True) or not (
        place := images.other_columns(np.array([row]), True)[BOX][0]
    ):
        return None
    name, box = json.loads(place)
    with suppress(HcepError, ImageError, OSError, LookupError):
        origin = [workspace.manifest["source"], *workspace.manifest.get("added_from", [])][images.batches[row]]
        check_readable(origin)
        path = folder_around(Path(origin)) if is_part_of_folder(Path(origin)) else Path(origin)
        photo = decode_image(_read_photo(path, name))
        photo.thumbnail((_SIZE, _SIZE))
        edges = (np.array(box) * np.tile(photo.size, 2)).tolist()
        for colour, width in (("black", 5), ("yellow", 3)):
            ImageDraw.Draw(photo).rectangle(edges, outline=colour, width=width)
        return thumbnail(photo, _SIZE)
    return None


def _read_photo(source: Path, name: str) -> bytes:
    folder = source if source.is_dir() else source.parent
    is_archive = source.name.lower().endswith((".zip", *TAR_SUFFIXES)) and source.is_file()
    locator = _archive(source, source.stat().st_mtime_ns) if is_archive else DiskLocator(folder, confinement())
    if (held := _HELD.fullmatch(name)) and locator.exists(held["table"]):
        file = source if is_archive else folder / held["table"]
        if column := _held_images(file, file.stat().st_mtime_ns, held["table"] if is_archive else None):
            return column.read(int(held["row"]))
    return locator.read(name)


@lru_cache(2)
def _held_images(file: Path, modified: int, member: str | None) -> ImageColumn | None:
    """Of a table that is the file, or a ``member`` of it."""
    opened: Opener = partial(_archive(file, modified).listing.open, member) if member else lambda: file.open("rb")
    return arrow_table(opened, member or file.name).image_column


@lru_cache(2)
def _archive(path: Path, _modified: int) -> Locator:
    return Locator(list_source(path, None, Decoder()))
