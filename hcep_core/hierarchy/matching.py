"""Matching a dataset's classes to the leaves of a tree that came from elsewhere."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hcep_core.files.text import loose
from hcep_core.hierarchy.tree import Hierarchy, Node
from hcep_core.runtime.errors import HcepError, name_some


def match_classes(labels: Iterable[str], tree: Hierarchy) -> dict[str, list[int]]:
    """The leaves that each label may mean: by id, else by name, with ancestors' names to settle ties."""
    exact = {}
    for leaf, label in zip(tree.leaves.tolist(), tree.classes, strict=True):
        exact[tree.ids[leaf]] = leaf
        exact[label] = leaf
    named = defaultdict(set)
    for key, leaf in exact.items():
        named[loose(key.rpartition("/")[2])].add(leaf)
        named[loose(tree.names[leaf])].add(leaf)

    def candidates(label: str) -> list[int]:
        if label in exact:
            return [exact[label]]
        *above, name = map(loose, label.split("/"))
        same_name = named.get(loose(label)) or named.get(name, set())
        shared = {leaf: len(_names_on_path(tree, leaf) & set(above)) for leaf in same_name}
        most = max(shared.values(), default=0)
        return sorted(leaf for leaf, count in shared.items() if count == most)

    return {label: candidates(label) for label in labels}


def are_unnamed(names: Sequence[str]) -> bool:
    """Whether a model's classes have only the names that transformers makes up."""
    return list(names) == [f"LABEL_{number}" for number in range(len(names))]


def match_outputs(names: Sequence[str], tree: Hierarchy) -> list[str]:
    """The class that each of a model's names means, or an empty text. A name may list synonyms between commas.

    Unnamed classes, if there are as many as the tree has, are in alphabetical order, as in torchvision's ImageFolder.
    """
    labels = dict(zip(tree.leaves.tolist(), tree.classes, strict=True))
    spellings = [[name, *map(str.strip, reversed(name.split(",")))] for name in names]
    leaves = match_classes({word for words in spellings for word in words}, tree)
    found = [next((labels[leaves[word][0]] for word in words if len(leaves[word]) == 1), "") for words in spellings]
    return sorted(tree.classes) if are_unnamed(names) and len(names) == len(labels) and not any(found) else found


def _names_on_path(tree: Hierarchy, leaf: int) -> set[str]:
    """Loosely spelled, and with those of collapsed ancestors."""
    nodes = [tree.nodes[number] for number in tree.path(leaf)]
    return {loose(name) for node in nodes for name in (*node.via, node.name)}


def _with_stated_labels(tree: Hierarchy, classes: set[str]) -> Hierarchy:
    """An outline may follow a class's new name with its label, in braces."""

    def stated(node: Node) -> Node:
        name, _, rest = node.name.rpartition(" {")
        label = rest.removesuffix("}").replace(" › ", "/")
        return replace(node, name=name, label=label) if name and label in classes else node

    return Hierarchy(map(stated, tree.nodes))


def attach_classes(tree: Hierarchy, current: Hierarchy) -> Hierarchy:
    """Make the leaves of ``tree`` stand for the classes of ``current``. Each must be there exactly once."""
    tree = _with_stated_labels(tree, set(current.classes))
    by_label = match_classes(current.classes, tree)
    by_name = match_classes([current.names[leaf] for leaf in current.leaves], tree)
    owner: dict[int, str] = {}
    missing = []
    for leaf, label in zip(current.leaves, current.classes, strict=True):
        found = by_label[label] or by_name[current.names[leaf]]
        if len(found) > 1:
            parents = name_some(tree.nodes[number].parent or "the top" for number in found)
            raise HcepError(f"The class '{current.names[leaf]}' has two parents: it is under {parents}. Keep one.")
        if found and found[0] not in owner:
            owner[found[0]] = label
        else:
            missing.append(current.titles[leaf])
    unknown = [tree.names[leaf] for leaf in tree.leaves if leaf not in owner]
    _check_all_matched(missing, unknown)
    return Hierarchy(replace(node, label=owner.get(number)) for number, node in enumerate(tree.nodes))


def _check_all_matched(missing: list[str], unknown: list[str]) -> None:
    problems = []
    if missing:
        problems.append(f"lacks the class {name_some(missing)} as a leaf")
    if unknown:
        problems.append(f"has the leaf {name_some(unknown)}, which is no class of this dataset")
    if problems:
        raise HcepError(f"The hierarchy {' and '.join(problems)}. Its leaves must be the classes, each once.")
