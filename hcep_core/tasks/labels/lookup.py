"""Which class a typed label means."""

import re
from difflib import get_close_matches

from hcep_core.concepts.data import node_paths
from hcep_core.files.text import loose, path_parts
from hcep_core.hierarchy.edits import named_group
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.store.workspace import Workspace

_NEARLY = 0.8


class ClassLookup:
    """A class is known by its label, by its path of present names, and by any ending of those that only it has."""

    def __init__(self, workspace: Workspace) -> None:
        tree = self._tree = workspace.tree
        paths = node_paths(tree)
        self._nodes = [node.label or node.id for node in tree.nodes] if workspace.images.is_labelled else []
        self._numbers = {node: number for number, node in enumerate(self._nodes)}
        source = workspace.source_images
        self._classes = {*workspace.labelling.given, *(source.tree.classes if source.is_labelled else ())} - {""}
        self._classes.update(tree.classes if self._nodes else ())
        self._endings: dict[tuple[str, ...], set[str]] = {}
        self._whole: dict[tuple[str, ...], set[str]] = {}
        spellings = list(zip(self._nodes, paths, strict=False))
        spellings += [(label, label) for label in {*self._nodes, *self._classes}]
        for label, spelling in spellings:
            parts = label_key(spelling)
            self._whole.setdefault(parts, set()).add(label)
            for start in range(len(parts)):
                self._endings.setdefault(parts[start:], set()).add(label)

    def _matches(self, text: str) -> set[str]:
        if text in self._classes:
            return {text}
        found = self._whole.get(label_key(text)) or self._endings.get(label_key(text), set())
        return found & self._classes or found

    def existing(self, text: str) -> str | None:
        """The one class that it means, if any."""
        found = self._matches(text) & self._classes
        return next(iter(found)) if len(found) == 1 else None

    def nearest_node(self, text: str) -> str | None:
        """The label or id of the one node that it means, or that it is a path under."""
        parts = path_parts(text)
        for end in range(len(parts), 0, -1):
            if found := self._matches("/".join(parts[:end])):
                return next(iter(found)) if len(found) == 1 else None
        return None

    def is_class(self, label: str) -> bool:
        return label in self._classes

    def label_for(self, text: str) -> str:
        """A class, old or new. In a new ``Fruit/Kiwi``, ``Fruit`` may be any node."""
        parts = path_parts(text)
        if not parts:
            raise HcepError("The label is blank. Type one.")
        for end in range(len(parts), 0, -1):
            above = "/".join(parts[:end])
            found = self._matches(above)
            if len(found) > 1:
                raise HcepError(f"'{above}' could be {name_some(sorted(found))}. Give its whole path.")
            if found and end == len(parts) and not found <= self._classes:
                raise HcepError(f"'{text}' is a group of classes. Give one of them, or a new one as '{text}/NAME'.")
            if found:
                return (
                    "/".join([self._stem(next(iter(found))), *parts[end:]]) if end < len(parts) else next(iter(found))
                )
        return "/".join(parts)

    def _stem(self, node: str) -> str:
        """How the labels of a node's new classes start. The id of a group from WordNet or induction is no word."""
        stem = node.rstrip("/")
        if any(f"{label}/".startswith(f"{stem}/") for label in self._classes) or node not in self._tree.index:
            return stem
        name = self._tree.names[self._tree.index[node]]
        is_clear = (
            named_group(self._tree, name) == node and "/" not in name and name not in {*self._nodes, *self._classes}
        )
        return name if is_clear else stem

    def lies_under(self, label: str, node: str) -> bool:
        """Whether a class is the node, or below it in the tree or by its label."""
        if f"{label}/".startswith(f"{node.rstrip('/')}/"):
            return True
        numbers = self._numbers
        return label in numbers and numbers.get(node) in self._tree.path(numbers[label])

    def resembled(self, label: str) -> str | None:
        """A class of which a new label may be a misspelling."""
        names = {label_key(known)[-1]: known for known in sorted(self._classes)}
        close = get_close_matches(label_key(label)[-1], names, 1, _NEARLY)
        return names[close[0]] if close else None


def label_key(text: str) -> tuple[str, ...]:
    """``5.0`` is how pandas and NumPy write the label 5 in a column that has blanks."""
    legible = re.sub(r"[\x00-\x1f\ufffd]", " ", text)  # a sheet cannot hold control characters
    return tuple(loose(re.sub(r"^(\d+)\.0$", r"\1", part)) for part in path_parts(legible))
