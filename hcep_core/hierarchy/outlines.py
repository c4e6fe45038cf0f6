"""Outlines as people type them: a name on each line, nested by indents, numbers, headings or paths."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

from hcep_core.files.text import clean
from hcep_core.hierarchy.tree import check_written_depth

_ARROW = re.compile(r" (?:>|›|»|→|->) ")
_TIGHT_ARROW = re.compile(r"(?<=[^>\s])\s*>\s*(?=[^>\s])")
_OUTLINE_LINE = re.compile(
    r"(?P<indent>[\s│|]*)(?:(?P<number>\d+(?:\.\d+)*(?:[.)]|(?<=\.\d)|(?<=\.\d\d)|(?=\s)))\s+"
    r"|(?P<heading>#+)\s+|[-*+•–]\s+|[├└]─*\s*)?(?P<name>.*)"
)
_Numbering = Literal["levels", "bullets", "names"]
"""What the numbers that start lines are: their places in the tree, mere bullets, or parts of the names."""


class _Rank(NamedTuple):
    """How deep a line lies. A line belongs to the nearest one above it of a lower rank."""

    is_body: bool
    level: int
    indent: int


def outline_paths(text: str) -> list[tuple[str, ...]]:
    """The names down to each line."""
    matches = (_OUTLINE_LINE.match(line.expandtabs(4)) for line in text.splitlines())
    lines = [line for line in matches if line and clean(line["name"])]
    numbering = _numbering(lines)
    paths = _nest(lines, numbering, by_indent=True)
    if _has_stray_spaces(lines, paths):
        paths = _nest(lines, numbering, by_indent=False)
    if all(len(path) == 1 for path in paths):
        parts = split_written([name for (name,) in paths])
        return [parts[name] for (name,) in paths if parts[name]]
    return paths


def split_written(names: Collection[str]) -> dict[str, tuple[str, ...]]:
    """Split each name that spells a path, as ``a/b`` or ``a > b``, into its parts.

    A name such as ``T-shirt/top`` stays whole if no other starts the same way, unless most of the others are paths.
    """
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


def _numbering(lines: Sequence[re.Match[str]]) -> _Numbering:
    """One line, a title, may lack a number. Among other bullets, only ``1.``, ``2.`` and so on are numbers."""
    numbered = [line for line in lines if line["number"]]
    are_marked = [line["number"][-1] in ".)" for line in numbered]
    if len(numbered) < max(len(lines) - 1, 1):
        is_list = len(numbered) > 1 and all(are_marked) and _count_lines(numbered)
        return "bullets" if is_list else "names"
    if any(are_marked) or _extend_each_other(numbered):
        return "levels"
    places = {(len(line["indent"]), clean(line["name"])) for line in numbered}
    are_distinct = len(places) > 0.9 * len(numbered)
    return "levels" if len(numbered) > 2 and are_distinct and _count_lines(numbered) else "names"


def _digits(line: re.Match[str]) -> tuple[int, ...]:
    """``2.0`` heads ``2.1``, as ``2`` does."""
    digits = tuple(int(part[:9]) for part in re.findall(r"\d+", line["number"]))
    return digits[:1] if digits[1:] == (0,) else digits


def _extend_each_other(lines: Sequence[re.Match[str]]) -> bool:
    """Whether each ``1.2`` follows a ``1``, and some list starts at ``.1``. Sizes such as ``1.5 litre`` do not."""
    seen: set[tuple[int, ...]] = {()}
    for digits in map(_digits, lines):
        if digits[:-1] not in seen:
            return False
        seen.add(digits)
    return any(len(digits) > 1 and digits[-1] == 1 for digits in seen)


def _count_lines(lines: Sequence[re.Match[str]]) -> bool:
    """Whether each number is one more than the last at its indent, or starts a list."""
    last: dict[int, int] = {}
    for line in lines:
        number, *more = _digits(line)
        indent = len(line["indent"])
        last = {own: count for own, count in last.items() if own <= indent}
        is_next = number == last[indent] + 1 if indent in last else number <= 1
        is_restart = number == 1 and line["number"][-1] in ".)"
        if more or not (is_next or is_restart):
            return False
        last[indent] = number
    return max(_digits(line)[0] for line in lines) > 1


def _has_stray_spaces(lines: Sequence[re.Match[str]], paths: Sequence[tuple[str, ...]]) -> bool:
    """Whether all that is nested is single names, by one space."""
    n_below = Counter(path[:-1] for path in paths if len(path) > 1)
    return set(n_below.values()) == {1} and all(len(line["indent"]) <= 1 for line in lines)


def _nest(lines: Sequence[re.Match[str]], numbering: _Numbering, by_indent: bool) -> list[tuple[str, ...]]:
    trail: list[tuple[_Rank, str]] = []
    paths = []
    for line in lines:
        rank = _rank_of(line, numbering, by_indent)
        while trail and trail[-1][0] >= rank:
            trail.pop()
        text = line[0] if line["number"] and numbering == "names" else line["name"]
        trail.append((rank, clean(text).rstrip(":") or ":"))
        check_written_depth(len(trail))
        paths.append(tuple(name for _, name in trail))
    return paths


def _rank_of(line: re.Match[str], numbering: _Numbering, by_indent: bool) -> _Rank:
    if line["heading"]:
        return _Rank(is_body=False, level=len(line["heading"]), indent=0)
    level = len(_digits(line)) if numbering == "levels" and line["number"] else 0
    return _Rank(is_body=True, level=level, indent=len(line["indent"]) if by_indent else 0)
