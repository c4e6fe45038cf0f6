"""A folder of images, labelled by a table in it or by its sub-folders."""

import posixpath
from pathlib import Path

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.listings import Allowed, Listing, list_folder
from hcep_core.datasets.readers.base import Reader
from hcep_core.datasets.readers.class_folders import read_class_folders
from hcep_core.datasets.readers.label_table import read_label_table
from hcep_core.datasets.readers.locating import locate_in_listing
from hcep_core.errors import HcepError
from hcep_core.tables import TABLE_SUFFIXES


def read_listing(listing: Listing) -> Dataset:
    """A table at the top that labels the files is used; otherwise the folders are the classes."""
    table = _lone_table(listing.names)
    if table is None:
        return read_class_folders(listing)
    try:
        locate = locate_in_listing(listing, posixpath.dirname(table))
        dataset = read_label_table(listing.read(table), table, locate)
    except HcepError as problem:
        by_folders = _read_without_table(listing, str(problem))
        if by_folders is None:
            raise
        return by_folders
    if dataset.is_labelled:
        return dataset
    return _read_without_table(listing, f"'{table}' has no labels.") or dataset


def _lone_table(names: list[str]) -> str | None:
    """The one table at the top, which is below any folders that wrap everything."""
    if not names:
        return None
    top = len(posixpath.commonpath(names).split("/"))
    tables = [name for name in names if name.lower().endswith(TABLE_SUFFIXES) and name.count("/") <= top]
    return tables[0] if len(tables) == 1 else None


def _read_without_table(listing: Listing, problem: str) -> Dataset | None:
    """None unless the folders tell some classes apart."""
    try:
        dataset = read_class_folders(listing)
    except HcepError:
        return None
    if len(dataset.tree.leaves) < 2:
        return None
    return dataset.warn(f"The folders are the classes, as the table was not usable: {problem}")


def _read(path: Path, allowed: Allowed) -> Dataset:
    return read_listing(list_folder(path, allowed))


READER = Reader("a folder", Path.is_dir, _read)
