"""From whatever the user points at to a dataset."""

from pathlib import Path

from hcep_core.backbones.images import read_image_file
from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.listings import Allowed, Listing, has_image_suffix, legible
from hcep_core.datasets.readers.class_folders import read_class_folders
from hcep_core.datasets.readers.registry import reader_for
from hcep_core.errors import HcepError


def read_source(path: Path, allowed: Allowed = None) -> Dataset:
    """Read anything that a registered reader accepts. ``allowed`` limits what may be read."""
    if not path.exists():
        raise HcepError(f"'{path}' does not exist. Check the path.")
    return reader_for(path).read(path, allowed)


def read_source_or_image(path: Path, allowed: Allowed = None) -> Dataset:
    """One image is no dataset, but can be added to one."""
    if path.is_file() and has_image_suffix(path.name):
        return read_class_folders(Listing([legible(path.name)], lambda name: read_image_file(path), []))
    return read_source(path, allowed)
