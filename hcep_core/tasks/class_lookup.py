"""Which class a typed label means."""

from difflib import get_close_matches

from hcep_core.concepts.data import node_paths
from hcep_core.errors import HcepError, name_some
from hcep_core.store.workspace import Workspace
from hcep_core.tables import loose, path_parts

_NEARLY = 0.8


class ClassLookup:
    """A class is known by its label, by its path of present names, and by any ending of those that only it has."""

    def __init__(self, workspace: Workspace) -> None:
        tree = workspace.tree
        paths = node_paths(tree)
        self._nodes = [node.label or node.id for node in tree.nodes] if workspace.images.is_labelled else []
        source = workspace.source_images
        self._classes = {*workspace.labelling.beneath, *(source.tree.classes if source.is_labelled else ())} - {""}
        self._classes.update(tree.classes if self._nodes else ())
        self._endings: dict[tuple[str, ...], set[str]] = {}
        self._whole: dict[tuple[str, ...], set[str]] = {}
        spellings = list(zip(self._nodes, paths, strict=False))
        spellings += [(label, label) for label in {*self._nodes, *self._classes}]
        for label, spelling in spellings:
            parts = _key(spelling)
            self._whole.setdefault(parts, set()).add(label)
            for start in range(len(parts)):
                self._endings.setdefault(parts[start:], set()).add(label)

    def _matches(self, text: str) -> set[str]:
        if text in self._classes:
            return {text}
        found = self._whole.get(_key(text)) or self._endings.get(_key(text), set())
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
                return next(iter(found)).rstrip("/") if len(found) == 1 else None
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
                return "/".join([next(iter(found)).rstrip("/"), *parts[end:]])
        return "/".join(parts)

    def resembled(self, label: str) -> str | None:
        """A class of which a new label may be a misspelling."""
        names = {_key(known)[-1]: known for known in sorted(self._classes)}
        close = get_close_matches(_key(label)[-1], names, 1, _NEARLY)
        return names[close[0]] if close else None


def _key(text: str) -> tuple[str, ...]:
    return tuple(map(loose, path_parts(text)))
