"""Which class a typed label means, and what a class is called."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

from hcep_core.concepts.data import node_paths
from hcep_core.files.text import loose, path_parts
from hcep_core.hierarchy.edits import named_group
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.store.workspace import Workspace

_MISSPELLING_SIMILARITY = 0.8

LabelKey = tuple[str, ...]


def label_key(text: str) -> LabelKey:
    """What all spellings of a label share. ``5.0`` is how pandas writes the label 5 in a column that has blanks."""
    legible = re.sub(r"[\x00-\x1f\ufffd]", " ", text)  # a sheet cannot hold control characters
    return tuple(loose(re.sub(r"^(\d+)\.0$", r"\1", part)) for part in path_parts(legible))


def by_label(tree: Hierarchy, texts: Sequence[str]) -> dict[str, str]:
    """One text for each node, by its label if it is a class and else by its id."""
    return {node.label or node.id: text for node, text in zip(tree.nodes, texts, strict=True)}


def node_numbers(tree: Hierarchy) -> dict[str, int]:
    """Each node's number, by the same keys."""
    return {node.label or node.id: number for number, node in enumerate(tree.nodes)}


def class_name(workspace: Workspace, label: str) -> str:
    """A class's present name, or the end of its label if it has left the tree."""
    names = workspace.remember("class names", lambda: by_label(workspace.tree, workspace.tree.titles))
    return names.get(label, label.rpartition("/")[2])


def class_paths(workspace: Workspace) -> list[str]:
    """Each class's path of present names. Empty if there are no labels."""
    paths = node_paths(workspace.tree)
    return [paths[leaf] for leaf in workspace.tree.leaves] if workspace.images.is_labelled else []


class ClassLookup:
    """A class is known by its label, by its path of present names, and by any ending of those that only it has."""

    def __init__(self, workspace: Workspace) -> None:
        self._tree = workspace.tree
        self._classes = set(workspace.labelling.given) - {""}
        self._numbers: dict[str, int] = {}
        if workspace.source_images.is_labelled:
            self._classes.update(workspace.source_images.tree.classes)
        if workspace.images.is_labelled:
            self._classes.update(self._tree.classes)
            self._numbers = node_numbers(self._tree)

        paths = node_paths(self._tree)
        spellings = [(label, paths[number]) for label, number in self._numbers.items()]
        spellings += [(label, label) for label in {*self._numbers, *self._classes}]
        self._whole: dict[LabelKey, set[str]] = defaultdict(set)
        self._endings: dict[LabelKey, set[str]] = defaultdict(set)
        for label, spelling in spellings:
            key = label_key(spelling)
            self._whole[key].add(label)
            for start in range(len(key)):
                self._endings[key[start:]].add(label)

    def is_class(self, label: str) -> bool:
        return label in self._classes

    def existing(self, text: str) -> str | None:
        """The one class that a text means, if any."""
        found = self._matches(text) & self._classes
        return found.pop() if len(found) == 1 else None

    def nearest_node(self, text: str) -> str | None:
        """The label or id of the one node that a text means, or that it is a path under."""
        found, _ = self._longest_match(path_parts(text))
        return found[0] if len(found) == 1 else None

    def label_for(self, text: str) -> str:
        """The label of the class that a text means, old or new. In a new ``Fruit/Kiwi``, ``Fruit`` may be any node."""
        parts = path_parts(text)
        if not parts:
            raise HcepError("The label is blank. Type one.")
        found, length = self._longest_match(parts)
        if not found:
            return "/".join(parts)
        if len(found) > 1:
            raise HcepError(f"'{'/'.join(parts[:length])}' could be {name_some(found)}. Give its whole path.")
        if length < len(parts):
            return "/".join([self._prefix_under(found[0]), *parts[length:]])
        if not self.is_class(found[0]):
            raise HcepError(f"'{text}' is a group of classes. Give one of them, or a new one as '{text}/NAME'.")
        return found[0]

    def lies_under(self, label: str, node: str) -> bool:
        """Whether a class is the node, or below it in the tree or by its label."""
        if f"{label}/".startswith(f"{node.rstrip('/')}/"):
            return True
        return label in self._numbers and self._numbers.get(node) in self._tree.path(self._numbers[label])

    def resembled(self, label: str) -> str | None:
        """A class of which a new label may be a misspelling."""
        names = {label_key(known)[-1]: known for known in sorted(self._classes)}
        close = get_close_matches(label_key(label)[-1], names, 1, _MISSPELLING_SIMILARITY)
        return names[close[0]] if close else None

    def _matches(self, text: str) -> set[str]:
        """The nodes that a text could mean. A whole path wins over an ending, and a class over a group."""
        if text in self._classes:
            return {text}
        found = self._whole.get(label_key(text)) or self._endings.get(label_key(text), set())
        return found & self._classes or found

    def _longest_match(self, parts: Sequence[str]) -> tuple[list[str], int]:
        """The nodes that the longest known start of a path could mean, and that start's length."""
        for length in range(len(parts), 0, -1):
            if found := self._matches("/".join(parts[:length])):
                return sorted(found), length
        return [], 0

    def _prefix_under(self, node: str) -> str:
        """How the label of a new class under a node starts. A group from WordNet or induction gives its name."""
        prefix = node.rstrip("/")
        if any(f"{label}/".startswith(f"{prefix}/") for label in self._classes) or node not in self._tree.index:
            return prefix
        name = self._tree.names[self._tree.index[node]]
        is_taken = name in self._numbers or name in self._classes
        return name if named_group(self._tree, name) == node and "/" not in name and not is_taken else prefix
