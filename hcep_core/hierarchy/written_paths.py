"""Names that may spell a path, as ``a/b`` or ``a > b``, or may just hold a slash, as ``T-shirt/top`` does."""

import re
from collections import Counter
from collections.abc import Collection

from hcep_core.hierarchy.tree import check_written_depth
from hcep_core.tables import clean

_ARROW = re.compile(r" (?:>|›|»|→|->) ")
_TIGHT_ARROW = re.compile(r"(?<=[^>\s])\s*>\s*(?=[^>\s])")


def split_written(names: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Each name's parts. It stays whole where no other shares its group, unless the others are mostly paths."""
    if any(map(_ARROW.search, names)):
        separator = _ARROW
    elif all(map(_TIGHT_ARROW.search, names)):
        separator = _TIGHT_ARROW
    else:
        separator = re.compile("/")
    paths = {name: tuple(filter(None, map(clean, separator.split(name)))) for name in names}
    check_written_depth(max(map(len, paths.values()), default=0))
    if separator is _ARROW and all(len(path) > 1 for path in paths.values()):
        return paths
    tops = Counter(path[0] for path in set(paths.values()) if path)
    nested = {name: path for name, path in paths.items() if len(path) > 1}
    lone = [name for name, path in nested.items() if tops[path[0]] == 1]
    are_paths = len(lone) < len(nested) and 2 * len(nested) >= len(paths)
    return paths if are_paths else paths | {name: (clean(name),) for name in lone}
