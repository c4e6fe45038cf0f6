"""Reading an outline: names on lines, nested by indents, numbers, headings or paths."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from hcep_core.hierarchy.tree import check_written_depth
from hcep_core.hierarchy.written_paths import split_written
from hcep_core.tables import clean

_LINE = re.compile(
    r"(?P<indent>[\s│|]*)(?:(?P<number>\d+(?:\.\d+)*(?:[.)]|(?<=\.\d)|(?<=\.\d\d)|(?=\s)))\s+"
    r"|(?P<heading>#+)\s+|[-*+•–]\s+|[├└]─*\s*)?(?P<name>.*)"
)


class _Rank(NamedTuple):
    """How deep a line lies. A line belongs to the nearest one above it of a lower rank."""

    is_body: bool
    level: int
    indent: int


def outline_paths(text: str) -> list[tuple[str, ...]]:
    """The names down to each line."""
    matches = (_LINE.match(line.expandtabs(4)) for line in text.splitlines())
    lines = [line for line in matches if line and clean(line["name"])]
    numbered = _is_numbered(lines)
    paths = _nest(lines, numbered, by_indent=True)
    if _has_stray_spaces(lines, paths):
        paths = _nest(lines, numbered, by_indent=False)
    if all(len(path) == 1 for path in paths):
        parts = split_written([name for (name,) in paths])
        return [parts[name] for (name,) in paths if parts[name]]
    return paths


def _is_numbered(lines: Sequence[re.Match[str]]) -> bool:
    """One line, a title, may lack a number. Bare ones must count the lines, or they are part of the names."""
    numbered = [line for line in lines if line["number"]]
    if len(numbered) < max(len(lines) - 1, 1):
        return False
    if any(line["number"][-1] in ".)" for line in numbered):
        return True
    previous: list[int] = []
    for line in numbered:
        number = [int(part[:9]) for part in line["number"].split(".")]
        if not _follows(number, previous):
            return False
        previous = number
    places = {(line["number"].rpartition(".")[0], clean(line["name"])) for line in numbered}
    return len(places) > 0.9 * len(numbered) and (len(numbered) > 2 or "." in numbered[-1]["number"])


def _follows(number: list[int], previous: list[int]) -> bool:
    depth = len(number) - 1
    if number[:depth] != previous[:depth]:
        return False
    return number[depth] <= 1 if depth == len(previous) else number[depth] == previous[depth] + 1


def _has_stray_spaces(lines: Sequence[re.Match[str]], paths: Sequence[tuple[str, ...]]) -> bool:
    """Whether all that is nested is single names, by one space."""
    n_below = Counter(path[:-1] for path in paths if len(path) > 1)
    return set(n_below.values()) == {1} and all(len(line["indent"]) <= 1 for line in lines)


def _nest(lines: Sequence[re.Match[str]], numbered: bool, by_indent: bool) -> list[tuple[str, ...]]:
    trail: list[tuple[_Rank, str]] = []
    paths = []
    for line in lines:
        rank = _rank_of(line, numbered, by_indent)
        while trail and trail[-1][0] >= rank:
            trail.pop()
        trail.append((rank, _name_of(line, numbered)))
        check_written_depth(len(trail))
        paths.append(tuple(name for _, name in trail))
    return paths


def _rank_of(line: re.Match[str], numbered: bool, by_indent: bool) -> _Rank:
    if line["heading"]:
        return _Rank(is_body=False, level=len(line["heading"]), indent=0)
    level = len(re.findall(r"\d+", line["number"])) if numbered and line["number"] else 0
    return _Rank(is_body=True, level=level, indent=len(line["indent"]) if by_indent else 0)


def _name_of(line: re.Match[str], numbered: bool) -> str:
    text = line[0] if line["number"] and not numbered else line["name"]
    return clean(text).rstrip(":") or ":"
