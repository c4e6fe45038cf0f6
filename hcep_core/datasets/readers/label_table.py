"""A table on its own: it names images that lie near it, or holds them."""

import re
from dataclasses import replace
from pathlib import Path

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.listings import Listing
from hcep_core.datasets.readers.base import Reader
from hcep_core.datasets.readers.tabular.assembling import Plan, assemble
from hcep_core.datasets.readers.tabular.choosing import agreeing, chosen_tables, survey
from hcep_core.datasets.readers.tabular.formats import OPEN_SUFFIXES, PLAIN_SUFFIXES
from hcep_core.datasets.readers.tabular.locating import DiskLocator
from hcep_core.datasets.reading import Request
from hcep_core.errors import name_some

_NAMED_IMAGES = rb"(?i)\.(jpe?g|png|webp|gif|bmp|tiff?|heic|avif)\b"


def _accepts(path: Path) -> bool:
    """Text and JSON hold class names, unless they name image files."""
    if not path.name.lower().endswith(OPEN_SUFFIXES):
        return path.name.lower().endswith(PLAIN_SUFFIXES)
    with path.open("rb") as file:
        return len(re.findall(_NAMED_IMAGES, file.read(1 << 20).replace(b"\x00", b""))) > 1


def _read(path: Path, request: Request) -> Dataset:
    locator = DiskLocator(path.parent, request.allowed)
    alone = Listing([path.name], locator.read, [], lambda name: path.open("rb"))
    found = survey([path.name], alone, locator, request)
    tables = chosen_tables(found, request.choices.get("tables") or ()) or found.matched
    if not tables:
        raise next(iter(found.problems.values()))
    labelled = [table for table in tables if table.labels]
    leading = agreeing(labelled) if labelled else tables
    dataset = assemble(Plan(leading), locator, request.choices)
    unused = [name for name in found.names if name not in dataset.reading.tables]
    dataset = replace(dataset, reading=replace(dataset.reading, unused_tables=unused))
    return dataset.warn(f"The sheet {name_some(unused)} is not used. Choose with --table.") if unused else dataset


READER = Reader("a table (.csv, .tsv, .xlsx, .jsonl or .parquet)", _accepts, _read)
