"""The whole photo around an object, for a workspace that was built with ``--objects``."""

import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import ImageDraw

from hcep_core.backbones.images import ImageError, decode_image, thumbnail
from hcep_core.datasets.dataset import BOX
from hcep_core.datasets.listings import list_source
from hcep_core.datasets.readers.folder import folder_around, is_part_of_folder
from hcep_core.datasets.readers.tabular.matching import DiskLocator, Locator
from hcep_core.files.text import Decoder
from hcep_core.runtime.errors import HcepError
from hcep_core.store.access import check_readable, confinement
from hcep_core.store.workspace import Workspace

_SIZE = 460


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
        is_archive = path.is_file() and path.suffix.lower() != ".json"
        on_disk = DiskLocator(path if path.is_dir() else path.parent, confinement())
        photo = decode_image((_archive(path, path.stat().st_mtime_ns) if is_archive else on_disk).read(name))
        photo.thumbnail((_SIZE, _SIZE))
        edges = (np.array(box) * np.tile(photo.size, 2)).tolist()
        for colour, width in (("black", 5), ("yellow", 3)):
            ImageDraw.Draw(photo).rectangle(edges, outline=colour, width=width)
        return thumbnail(photo, _SIZE)
    return None


@lru_cache(2)
def _archive(path: Path, _modified: int) -> Locator:
    return Locator(list_source(path, None, Decoder()))
