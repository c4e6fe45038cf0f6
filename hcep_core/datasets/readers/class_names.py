"""Class names with no images: one to a line, or on one line between commas, or any hierarchy file."""

from pathlib import Path

import numpy as np

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.labels import wnid_tree
from hcep_core.datasets.listings import Allowed
from hcep_core.datasets.readers.base import Reader, has_suffix
from hcep_core.hierarchy.reading import read_hierarchy
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.hierarchy.wordnet import is_known
from hcep_core.tables import decode_text


def read_class_names(data: bytes, source: str) -> Hierarchy:
    lines = decode_text(data, source).strip().splitlines()
    if len(lines) == 1 and not lines[0].startswith(("{", "[")):
        names = lines[0].replace(";", ",").replace(", ", ",").split(",")
        data = "\n".join(names).encode()
    tree = read_hierarchy(data, source)
    return wnid_tree(tree.classes) if all(map(is_known, tree.classes)) else tree


def _read(path: Path, allowed: Allowed) -> Dataset:
    tree = read_class_names(path.read_bytes(), path.name)
    return Dataset(tree, labels=np.zeros(0, np.int64), split=np.zeros(0, np.int8), files=[])


READER = Reader("a .txt of class names", has_suffix(".txt", ".md", ".json"), _read)
