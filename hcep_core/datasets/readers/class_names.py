"""Class names with no images: one to a line, or on one line between commas, or any hierarchy file."""

import json
from collections import Counter
from pathlib import Path

import numpy as np

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.labels import wnid_tree
from hcep_core.datasets.reading import Reading, Request
from hcep_core.files.text import clean
from hcep_core.hierarchy.formats import from_name_paths, read_hierarchy
from hcep_core.hierarchy.keyed_names import is_list_of_names, keyed_names, literal
from hcep_core.hierarchy.outlines import outline_paths, split_written
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.hierarchy.wordnet import is_known, wordnet_tree
from hcep_core.runtime.errors import name_some


def read_names_file(path: Path, request: Request) -> Dataset:
    decoder = request.decoder()
    tree, warnings = read_class_names(decoder.text(path.read_bytes(), path.name), path.name)
    dataset = Dataset(tree, np.zeros(0, np.int64), np.zeros(0, np.int8), [], reading=Reading(labels_from="the names"))
    return dataset.warn(*decoder.warnings, *warnings)


def read_class_names(text: str, source: str) -> tuple[Hierarchy, list[str]]:
    """The tree of the names, and warnings of the lines that gave no class."""
    if keyed := keyed_names(text):
        return _from_keyed_names(keyed)
    lines = text.strip().splitlines()
    is_json = text.lstrip().startswith(("{", "[")) or source.lower().endswith(".json")
    quoted = _quoted_names(text)
    if quoted:
        text = json.dumps(quoted)
    elif len(lines) == 1 and not is_json:
        text = "\n".join(name.strip() for name in lines[0].replace(";", ",").split(","))
    tree = read_hierarchy(text.encode(), source)
    if all(map(is_known, tree.classes)):
        tree = wnid_tree(tree.classes)
    if quoted or is_json:
        return tree, _lost_line_warnings([(clean(name),) for name in quoted])
    return tree, _lost_line_warnings(outline_paths(text))


def _quoted_names(text: str) -> list[str]:
    """The names in a list as Python or JSON writes it, with its brackets or without."""
    is_bare = all(line.rstrip().endswith(",") for line in text.strip().splitlines()[:-1])
    is_bare &= text.lstrip().startswith(("'", '"'))
    data = literal(f"[{text}]" if is_bare else text)
    return data if is_list_of_names(data) else []


def _from_keyed_names(names: dict[str, str]) -> tuple[Hierarchy, list[str]]:
    counts = Counter(names.values())
    if all(map(is_known, names)):
        labels = {wnid: name if counts[name] == 1 else wnid for wnid, name in names.items()}
        senses = {label: wnid for wnid, label in labels.items()}
        return wordnet_tree(senses, {label: names[wnid] for wnid, label in labels.items()}), []
    parts = split_written(counts)
    paths = [parts[name] for name in names.values() if parts[name]]
    return from_name_paths(paths), _lost_line_warnings(paths)


def _lost_line_warnings(paths: list[tuple[str, ...]]) -> list[str]:
    warnings = []
    if repeated := [path[-1] for path, count in Counter(paths).items() if count > 1]:
        warnings.append(f"The name {name_some(repeated)} is repeated, and counts once. To keep both, word them apart.")
    n_below = Counter(path[:-1] for path in set(paths))
    if lone := [path[-1] for path in paths if n_below[path] == 1]:
        warnings.append(f"{name_some(lone)} has one name indented below it, so it is a group and no class.")
    return warnings
