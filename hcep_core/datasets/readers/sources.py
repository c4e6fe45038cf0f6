"""From whatever the user points at to a dataset."""

import posixpath
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from hcep_core.backbones.images import read_image_file
from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.labels import wnid_tree
from hcep_core.datasets.listings import Listing, list_folder, list_zip
from hcep_core.datasets.readers.embeddings_file import read_embeddings_file
from hcep_core.datasets.readers.folders import read_class_folders
from hcep_core.datasets.readers.label_table import locator, read_label_table
from hcep_core.errors import HcepError
from hcep_core.hierarchy.files import read_hierarchy
from hcep_core.hierarchy.wordnet import is_known, is_wnid
from hcep_core.tables import TABLE_SUFFIXES, decode_text

Allowed = Callable[[Path], bool] | None


def read_source(path: Path, allowed: Allowed = None) -> Dataset:
    """A folder, zip, table, embeddings file, or text file of class names. ``allowed`` limits what may be read."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise HcepError(f"'{path}' does not exist. Check the path.")
    if path.is_dir():
        return _read_listing(list_folder(path, allowed))
    if suffix == ".zip":
        return _read_listing(list_zip(path))
    if suffix == ".npz":
        return read_embeddings_file(path)
    if suffix in TABLE_SUFFIXES:
        return read_label_table(path.read_bytes(), path.name, _beside(path.parent, allowed))
    if suffix in (".txt", ".md", ".json"):
        return read_class_names(path.read_bytes(), path.name)
    raise HcepError(
        f"'{path.name}' is no kind of dataset. Give a folder, a .zip, a .csv, .tsv or .xlsx table, "
        "an .npz of embeddings, or a .txt of class names."
    )


def _beside(folder: Path, allowed: Allowed) -> Callable[[str], Callable[[], bytes] | None]:
    """Find a table's files on the disk, listing its folder only if some path is not exact."""
    searches: list[Callable[[str], Callable[[], bytes] | None]] = []

    def locate(cell: str) -> Callable[[], bytes] | None:
        place = folder / cell
        if len(cell) < 4000 and all(len(part.encode()) < 256 for part in place.parts) and place.is_file():
            return partial(read_image_file, place) if allowed is None or allowed(place) else None
        if not searches:
            listing = list_folder(folder, allowed)
            searches.append(locator(listing.names, listing.read))
        return searches[0](cell)

    return locate


def _read_listing(listing: Listing) -> Dataset:
    """A table at the top that labels the files is used; otherwise the folders are the classes."""
    top = len(posixpath.commonpath(listing.names).split("/")) if listing.names else 0
    tables = [name for name in listing.names if name.lower().endswith(TABLE_SUFFIXES) and name.count("/") <= top]
    problem = None
    if len(tables) == 1:
        try:
            locate = locator(listing.names, listing.read, posixpath.dirname(tables[0]))
            return read_label_table(listing.read(tables[0]), tables[0], locate)
        except HcepError as error:
            problem = error
    try:
        dataset = read_class_folders(listing)
    except HcepError as error:
        raise problem or error from None
    if problem and len(dataset.tree.leaves) < 2:
        raise problem
    return dataset.warn(f"The folders are the classes, as the table was not usable: {problem}") if problem else dataset


def read_class_names(data: bytes, source: str) -> Dataset:
    """Names one to a line, or on one line between commas, or any hierarchy file. No images."""
    lines = decode_text(data, source).strip().splitlines()
    if len(lines) == 1 and not lines[0].startswith(("{", "[")):
        data = lines[0].replace(";", ",").replace(", ", ",").replace(",", "\n").encode()
    tree = read_hierarchy(data, source)
    if all(is_wnid(label) and is_known(label) for label in tree.classes):
        tree = wnid_tree(tree.classes)
    return Dataset(tree, np.zeros(0, np.int64), np.zeros(0, np.int8), [])
