"""Class names with no images: one to a line, or on one line between commas, or any hierarchy file."""

from collections import Counter
from pathlib import Path

import numpy as np

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.labels import wnid_tree
from hcep_core.datasets.readers.base import Reader, has_suffix
from hcep_core.datasets.reading import Reading, Request
from hcep_core.errors import name_some
from hcep_core.hierarchy.keyed_names import keyed_names
from hcep_core.hierarchy.outlines import outline_paths
from hcep_core.hierarchy.reading import read_hierarchy
from hcep_core.hierarchy.tree import Hierarchy, Node
from hcep_core.hierarchy.wordnet import is_known, wordnet_tree


def read_class_names(text: str, source: str) -> tuple[Hierarchy, list[str]]:
    """With warnings of the lines that gave no class."""
    if keyed := keyed_names(text):
        return _from_keyed(keyed)
    lines = text.strip().splitlines()
    is_json = text.lstrip().startswith(("{", "[")) or source.lower().endswith(".json")
    if len(lines) == 1 and not is_json:
        text = "\n".join(name.strip() for name in lines[0].replace(";", ",").split(","))
    tree = read_hierarchy(text.encode(), source)
    if all(map(is_known, tree.classes)):
        tree = wnid_tree(tree.classes)
    return tree, [] if is_json else _lines_lost(outline_paths(text))


def _from_keyed(names: dict[str, str]) -> tuple[Hierarchy, list[str]]:
    counts = Counter(names.values())
    if all(map(is_known, names)):
        labels = {wnid: name if counts[name] == 1 else wnid for wnid, name in names.items()}
        senses = {label: wnid for wnid, label in labels.items()}
        return wordnet_tree(senses, {label: names[wnid] for wnid, label in labels.items()}), []
    return Hierarchy(Node(name, name) for name in counts), _lines_lost([(name,) for name in names.values()])


def _lines_lost(paths: list[tuple[str, ...]]) -> list[str]:
    warnings = []
    if repeated := [path[-1] for path, count in Counter(paths).items() if count > 1]:
        warnings.append(f"The name {name_some(repeated)} is repeated, and counts once. To keep both, word them apart.")
    n_below = Counter(path[:-1] for path in set(paths))
    if lone := [path[-1] for path in paths if n_below[path] == 1]:
        warnings.append(f"{name_some(lone)} has one name indented below it, so it is a group and no class.")
    return warnings


def _read(path: Path, request: Request) -> Dataset:
    decoder = request.decoder()
    tree, warnings = read_class_names(decoder.text(path.read_bytes(), path.name), path.name)
    dataset = Dataset(tree, np.zeros(0, np.int64), np.zeros(0, np.int8), [], reading=Reading(labels_from="the names"))
    return dataset.warn(*decoder.warnings, *warnings)


READER = Reader("a .txt of class names", has_suffix(".txt", ".md", ".json"), _read)
