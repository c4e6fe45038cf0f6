"""A zip, read as the folder that it would unpack to."""

from pathlib import Path

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.listings import Allowed, list_zip
from hcep_core.datasets.readers.base import Reader, has_suffix
from hcep_core.datasets.readers.folder import read_listing


def _read(path: Path, allowed: Allowed) -> Dataset:
    return read_listing(list_zip(path))


READER = Reader("a .zip", has_suffix(".zip"), _read)
