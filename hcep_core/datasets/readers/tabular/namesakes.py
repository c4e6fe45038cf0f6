"""Choosing among the files of one name, by what else a table's row says."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence

from hcep_core.datasets.readers.class_folders import NOT_PHOTOS
from hcep_core.datasets.split_names import splits_mentioned
from hcep_core.tables import loose

_MOST_STRAYS = 0.2
"""For each row that had a choice. With more, the table is about both folders."""


class Namesakes:
    """Indexed, since each of a thousand class folders may hold a ``1.jpg``."""

    def __init__(self, names: Sequence[str], base: str) -> None:
        self.names = names
        self._near = [name for name in names if name.startswith(f"{base}/")] or list(names)
        self._by_split: dict[int, list[str]] = defaultdict(list)
        self._by_word: dict[tuple[int | None, str], list[str]] = defaultdict(list)
        for name in self._near:
            folders = name.split("/")[:-1]
            splits = set(splits_mentioned(folders).values())
            for split in splits:
                self._by_split[split].append(name)
            for within in [None, *splits]:
                for folder in folders:
                    self._by_word[within, loose(folder)].append(name)

    def likeliest(self, split: int, cells: Sequence[str]) -> list[str]:
        """By the table's folder, then the row's split, then folders that its cells name. Masks come last."""
        within = split if split in self._by_split else None
        said = Counter(name for word in set(map(loose, cells)) for name in self._by_word.get((within, word), ()))
        most = max(said.values(), default=0)
        names = sorted(name for name in said if said[name] == most) or self._by_split.get(split) or self._near
        return [name for name in names if _is_photo(name)] or names


def _is_photo(name: str) -> bool:
    return set(name.casefold().split("/")[:-1]).isdisjoint(NOT_PHOTOS)


def without_strays(
    candidates: list[list[str]], weighed: Sequence[int], namesakes: Sequence[Namesakes]
) -> list[list[str]]:
    """Where train/ and test/ number their files alike, the few that train/ lacks must not be taken from test/.

    ``candidates`` has each row's images. The rows ``weighed`` had ``namesakes`` to choose from.
    """
    preferred = {posixpath.dirname(name) for row in weighed for name in candidates[row]}
    rejected = {posixpath.dirname(name) for own in namesakes for name in own.names} - preferred
    strays = {row for row, found in enumerate(candidates) if found and posixpath.dirname(found[0]) in rejected}
    if len(strays) > _MOST_STRAYS * len(weighed):
        return candidates
    return [[] if row in strays else found for row, found in enumerate(candidates)]
