"""Class names with no images: one to a line, or on one line between commas, or any hierarchy file."""

from pathlib import Path

import numpy as np

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.labels import wnid_tree
from hcep_core.datasets.listings import Allowed
from hcep_core.datasets.readers.base import Reader, has_suffix
from hcep_core.hierarchy.reading import read_hierarchy
from hcep_core.hierarchy.wordnet import is_known
from hcep_core.tables import decode_text


def _read(path: Path, allowed: Allowed) -> Dataset:
    data = path.read_bytes()
    lines = decode_text(data, path.name).strip().splitlines()
    if len(lines) == 1 and not lines[0].startswith(("{", "[")):
        names = lines[0].replace(";", ",").replace(", ", ",").split(",")
        data = "\n".join(names).encode()
    tree = read_hierarchy(data, path.name)
    if all(map(is_known, tree.classes)):
        tree = wnid_tree(tree.classes)
    return Dataset(tree, labels=np.zeros(0, np.int64), split=np.zeros(0, np.int8), files=[])


READER = Reader("a .txt of class names", has_suffix(".txt", ".md", ".json"), _read)
