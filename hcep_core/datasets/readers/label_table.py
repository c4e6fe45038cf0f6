"""Datasets described by a table of files and labels."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from hcep_core.datasets.dataset import UNSPLIT, Dataset, check_concepts, split_of
from hcep_core.datasets.labels import labelled
from hcep_core.datasets.listings import legible
from hcep_core.errors import HcepError, name_some
from hcep_core.tables import clean, loose, read_sheets

_FILE = ("file", "filename", "filepath", "path", "imagepath", "imagefile", "image", "imagename", "img", "files")
_LABEL = ("label", "class", "classname", "labels", "category", "target")
_SPLIT = ("split", "set", "subset", "partition")
_LEVEL = re.compile(r"(?:hierarchy)?(?:level|l)(\d+)")
_GROUP = ("supercategory", "superclass", "coarselabel", "coarse", "group", "category", "parent")
_TRUTH = {"1": 1.0, "yes": 1.0, "y": 1.0, "true": 1.0, "0": 0.0, "no": 0.0, "n": 0.0, "false": 0.0}
_TRUTH |= dict.fromkeys(("", "nan", "na", "n/a", "#n/a", "?", "-", "unknown", "null"), np.nan)


def _key(cell: str) -> str:
    return loose(cell).replace(" ", "")


def _truth(cell: str) -> float | None:
    with suppress(ValueError):
        if (number := float(re.sub(",00?$", "", cell))) in (0, 1):
            return number
    return _TRUTH.get(cell.casefold())


def _find_header(sheets: list[list[list[str]]], source: str) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header, which title rows may precede, and the numbered rows below it."""
    for rows in sheets:
        for start, header in enumerate(rows[:50]):
            keys = {*map(_key, header)}
            if keys & {*_FILE} and keys & {*_LABEL}:
                body = [(n, r) for n, r in enumerate(rows[start + 1 :], start + 2) if any(r) and r != header]
                if long := [n for n, row in body if any(row[len(header) :])]:
                    raise HcepError(f"Row {long[0]} of '{source}' has more cells than the header. Quote its commas.")
                return header, [(n, row + [""] * (len(header) - len(row))) for n, row in body]
    raise HcepError(f"'{source}' has no header row with the columns 'file' and 'label'. Add one.")


def read_label_table(data: bytes, source: str, locate: Callable[[str], Callable[[], bytes] | None]) -> Dataset:
    """``locate`` takes a cell of the file column, and returns what reads that image, or None if it is not there."""
    header, body = _find_header(read_sheets(data, source), source)
    keys = [_key(cell) for cell in header]
    if repeated := sorted({cell for cell in header if cell and header.count(cell) > 1}):
        raise HcepError(f"'{source}' has the column {name_some(repeated)} twice. Rename or remove one.")
    file, label, split = (next((keys.index(w) for w in words if w in keys), None) for words in (_FILE, _LABEL, _SPLIT))
    assert file is not None and label is not None
    skipped, rows, readers = [], [], []
    for number, row in body:
        name = legible(row[file])
        if not name or not row[label].strip("/ "):
            skipped.append({"file": name or f"row {number}", "reason": f"its row has no {'label' if name else 'file'}"})
        elif (reader := locate(name)) is None:
            skipped.append({"file": name, "reason": "there is no such file"})
        elif split is not None and row[split] and split_of(row[split]) is None:
            raise HcepError(f"Row {number} of '{source}' has the split '{row[split]}'. Use train, val or test.")
        else:
            rows.append((number, row))
            readers.append(reader)
    if not rows:
        why = f"'{skipped[0]['file']}': {skipped[0]['reason']}" if skipped else "it has no rows"
        raise HcepError(f"'{source}' names no usable image ({why}). Paths are relative to the table's folder.")

    others = [column for column, cell in enumerate(header) if cell and column not in (file, label, split)]
    numbered = sorted((int(found[1]), c) for c in others if (found := _LEVEL.fullmatch(keys[c])))
    levels = [c for _, c in numbered] or [c for word in _GROUP for c in others if keys[c] == word]
    levels = [c for c in levels if numbered or any(_truth(row[c]) is None for _, row in rows)]
    concepts, warnings = _read_concepts(header, rows, [c for c in others if c not in levels], source)

    def path_of(row: list[str]) -> str:
        parts = [row[column] for column in levels if row[column]]
        return "/".join(parts if parts[-1:] == [row[label]] else [*parts, row[label]])

    files = [legible(row[file]) for _, row in rows]
    splits = [UNSPLIT if split is None or not row[split] else split_of(row[split]) for _, row in rows]
    values, names = check_concepts(np.array([*concepts.values()]).reshape(-1, len(rows)).T, list(concepts), len(rows))
    return labelled(
        _one_spelling([path_of(row) for _, row in rows]),
        splits,
        files,
        read=lambda n: readers[n](),
        concepts=values if names else None,
        concept_names=names,
        warnings=tuple(warnings),
        skipped=skipped,
    )


def _one_spelling(labels: list[str]) -> list[str]:
    """Labels that differ only in letter case take their first spelling."""
    first: dict[str, str] = {}
    return [first.setdefault(label.casefold(), label) for label in labels]


def _read_concepts(
    header: list[str], rows: list[tuple[int, list[str]]], columns: list[int], source: str
) -> tuple[dict[str, list[float | None]], list[str]]:
    concepts, ignored = {}, []
    for column in columns:
        values = [_truth(row[column]) for _, row in rows]
        odd = [(number, row[column]) for (number, row), value in zip(rows, values, strict=True) if value is None]
        known = sum(value in (0, 1) for value in values)
        if known and not odd:
            concepts[header[column]] = values
        elif odd and known > len(odd):
            raise HcepError(
                f"Row {odd[0][0]} of '{source}' has '{odd[0][1]}' for the concept '{header[column]}'. "
                "Use 1 or 0, yes or no, true or false, or leave it blank."
            )
        else:
            ignored.append(header[column])
    return concepts, [f"The column {name_some(ignored)} is no concept and no level, and was ignored."] * bool(ignored)


def locator(
    names: list[str], read: Callable[[str], bytes], base: str = ""
) -> Callable[[str], Callable[[], bytes] | None]:
    """Find a table's files in a listing: by path from ``base``, in any letter case, or by an unambiguous ending."""
    exact, by_name = set(names), defaultdict(list)
    for name in names:
        by_name[clean(posixpath.basename(name)).casefold()].append(name)

    def locate(cell: str) -> Callable[[], bytes] | None:
        wanted = posixpath.normpath(posixpath.join(base, cell))
        if wanted not in exact:
            near = {n: "/" + clean(n).casefold() for n in by_name.get(posixpath.basename(cell).casefold(), ())}
            ending = "/" + posixpath.normpath(cell).casefold().lstrip("/")
            found = [n for n, key in near.items() if key == "/" + wanted.casefold()]
            found = found or [n for n, key in near.items() if key.endswith(ending) or ending.endswith(key)]
            if len(found) != 1:
                return None
            wanted = found[0]
        return lambda: read(wanted)

    return locate
