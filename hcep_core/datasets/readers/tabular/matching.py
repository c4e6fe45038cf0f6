"""Finding the image that each row of a table names."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from hcep_core.backbones.images import ImageError, read_image_file
from hcep_core.datasets.dataset import TRAIN, SkippedFile
from hcep_core.datasets.listings import Listing, has_image_suffix, legible, list_folder
from hcep_core.datasets.readers.class_folders import MASK_FOLDERS
from hcep_core.datasets.readers.tabular.arrow import ARROW_SUFFIXES, arrow_table
from hcep_core.datasets.readers.tabular.formats import ImageColumn, Table, read_tables
from hcep_core.datasets.readers.tabular.roles import (
    are_distinct,
    are_numerals,
    assign_roles,
    column_called,
    join_split_flags,
    listed,
    one_hot_labels,
    visible,
)
from hcep_core.datasets.readers.tabular.vectors import with_vectors
from hcep_core.datasets.reading import Allowed, Choices, Reading, ReadingError, Request, chosen_columns
from hcep_core.datasets.split_names import splits_mentioned
from hcep_core.files.headings import FILE, ID, first_named, named
from hcep_core.files.text import clean, loose, shared_depth
from hcep_core.runtime.errors import HcepError, name_some

if TYPE_CHECKING:
    from pandas import DataFrame

ONE_HOT = "one-hot columns"
_NUMBER_OR_BLANK = re.compile(r"(-?\d+(\.\d+)?|nan)?")
_PADDED_NUMBER = re.compile(r"0*(\d+?)(?:\.0)?")
_FOREIGN_PATH = re.compile(r"/|\.\./|[a-z]+:/|~")
"""How a path from another machine starts."""
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
"""What Label Studio puts before a file's name."""
_N_PROBES = 40
"""How many cells of a column are looked up to see whether it names images."""
_MAX_STRAY_SHARE = 0.2


@dataclass(frozen=True, eq=False, kw_only=True)
class MatchedTable(Table):
    """The rows of a table that name an image. ``file`` and ``label`` are headings."""

    whole: Table
    """As it was read, with all its rows."""
    file: str
    label: str | None
    images: Sequence[str]
    """Each row's image, by its name in the listing."""
    skipped: Sequence[SkippedFile]

    @cached_property
    def labels(self) -> dict[str, str]:
        """By image, for those that have one. A test table of Kaggle's may give every image -1."""
        cells = self.cells[self.label] if self.label else []
        found = {image: cell for image, cell in zip(self.images, cells, strict=False) if cell}
        return {} if set(found.values()) == {"-1"} else found


Tables = Sequence[MatchedTable]


@dataclass
class FoundTables:
    """A source's tables: those that name images, those that do not, and why each unusable one is so."""

    matched: list[MatchedTable] = field(default_factory=list)
    unmatched: list[Table] = field(default_factory=list)
    problems: dict[str, HcepError] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return sorted([*(table.name for table in self.matched), *self.problems])

    def reject(self, table: Table, problem: HcepError) -> None:
        self.unmatched.append(table)
        self.problems[table.name] = problem


def match_tables(
    files: Sequence[str], annotated: Sequence[Table], listing: Listing, locator: "Locator", request: Request
) -> FoundTables:
    """Read these files of the listing as tables, and match their rows and those of ``annotated`` to images."""
    found = FoundTables()
    tables = list(annotated)
    for file in files:
        opened = partial(listing.open, file)
        try:
            is_arrow = file.lower().endswith(ARROW_SUFFIXES)
            own = [arrow_table(opened, file)] if is_arrow else read_tables(opened, file, request.decoder())
            tables += list(map(with_vectors, own))
        except Exception as error:  # the system, the archives and each decompressor have their own errors
            is_ours = isinstance(error, HcepError)
            found.problems[file] = HcepError(str(error) if is_ours else f"'{file}' cannot be read ({error}).")
            continue
        if not own:
            found.problems[file] = HcepError(f"'{file}' is empty. Give it the columns 'file' and 'label'.")
    for table in tables:
        try:
            found.matched.append(_match_by_what_it_has(table, locator, request.choices))
        except HcepError as error:
            found.reject(table, error)
    _reject_class_lists(found)
    return found


def _match_by_what_it_has(table: Table, locator: "Locator", choices: Choices) -> MatchedTable:
    """Its embeddings stand for its images if it is the source itself, or if it names none that are there."""
    if table.vectors and not isinstance(locator, DiskLocator):
        with suppress(HcepError):
            return _match(replace(table, vectors={}, unused=[*table.unused, *table.vectors]), locator, choices)
    if table.vectors and not table.image_column:
        file = column_called(table.cells, choices.get("file") or "") or first_named(table.cells, (*FILE, *ID))
        file = file or next((name for name, own in table.cells.items() if all(map(has_image_suffix, own))), None)
        cells = table.cells if file else table.cells.assign(file="")
        names, base = cells[file or "file"].tolist(), posixpath.dirname(table.path)

        def picture(row: int) -> bytes:
            found = locator.find(names[row], base) if has_image_suffix(names[row]) else []
            if len(found) != 1:
                raise ImageError("there is no such file")
            return locator.read(found[0])

        table = replace(table, cells=cells, image_column=ImageColumn(file or "file", picture))
    return _match(table, locator, choices)


def _reject_class_lists(found: FoundTables) -> None:
    """A table with a row for each class number finds numbered images by chance."""
    numberings = set(filter(are_numerals, {frozenset(table.labels.values()) for table in found.matched}))
    for table in list(found.matched):
        ids = table.whole.cells[table.file]
        if set(ids) in numberings and are_distinct(ids) and set(ids) != set(table.labels.values()):
            found.matched.remove(table)
            found.reject(table.whole, HcepError(f"'{table.name}' lists the classes, and not the images."))


def _match(table: Table, locator: "Locator", choices: Choices) -> MatchedTable:
    reading = Reading(tables=[table.name], columns=visible(table.cells))
    its_columns = f"Its columns are {listed([*table.cells, *table.vectors, *table.unused])}."
    if not len(table.cells):
        raise ReadingError(f"'{table.name}' has no rows. {its_columns}", reading)
    file = _file_column(table, locator, choices.get("file"))
    if file is None:
        wanted = f"'{choices['file']}'" if choices.get("file") else "that names the images"
        remedy = "Choose one as the --file-column, or rename it 'file'."
        raise ReadingError(f"'{table.name}' has no column {wanted}. {its_columns} {remedy}", reading)
    images, skipped = _find_images(table, file, locator)
    if not images:
        why = f"'{skipped[0]['file']}' in the column '{file}': {skipped[0]['reason']}"
        raise ReadingError(
            f"'{table.name}' names no usable image ({why}). Paths are relative to the table's folder. {its_columns}",
            replace(reading, file=file),
        )
    cells = join_split_flags(table.cells.loc[list(images)], choices)
    label, cells = _label_column(cells, file, table.has_header, choices)
    inherited = vars(replace(table, cells=cells))
    return MatchedTable(**inherited, whole=table, file=file, label=label, images=[*images.values()], skipped=skipped)


def _file_column(table: Table, locator: "Locator", chosen: str | None) -> str | None:
    """The one chosen, else one that is named so and finds images, else any that does."""
    if chosen:
        return column_called(table.cells, chosen)
    if table.image_column or table.annotated:
        return table.image_column.name if table.image_column else "file"
    base = posixpath.dirname(table.path)

    def share_found(name: str) -> float:
        probes = list(filter(None, table.cells[name].iloc[:: len(table.cells) // _N_PROBES + 1]))
        return sum(bool(locator.find(cell, base)) for cell in set(probes)) / max(len(probes), 1)

    by_name = named(table.cells, FILE)
    if found := next(filter(share_found, by_name), None):
        return found
    # Numbers match numbered files by chance, so they count only under a heading that calls them ids, and last.
    words = [name for name, column in table.cells.items() if not all(map(_NUMBER_OR_BLANK.fullmatch, column))]
    ids = named(table.cells, ID)
    shares = {name: share_found(name) for name in [*words, *ids]}
    best = max(shares, key=lambda name: shares[name], default=None)
    if best and shares[best] >= 0.5:
        return best
    return next(iter([*by_name, *(name for name in ids if shares[name])]), None)


def _label_column(cells: "DataFrame", file: str, has_header: bool, choices: Choices) -> tuple[str | None, "DataFrame"]:
    """The label's heading, and the cells with any one-hot columns replaced by a column of labels."""
    chosen = choices.get("label")
    if chosen is not None and chosen != ONE_HOT:
        return column_called(cells, chosen), cells
    free = cells.drop(columns=[column_called(cells, name) for name in chosen_columns(choices)], errors="ignore")
    roles = assign_roles(free, Reading(file=file), Choices(levels=[], concepts=[]), "", is_list=not has_header)
    if has_header and not roles.label and (one_hot := one_hot_labels(free[roles.facts])):
        names, labels = one_hot
        return ONE_HOT, cells.drop(columns=names).assign(**{ONE_HOT: labels})
    return roles.label, cells


def _find_images(table: Table, file: str, locator: "Locator") -> tuple[dict[int, str], list[SkippedFile]]:
    """The image of each line that has exactly one, and why the other lines have none."""
    if table.image_column and table.image_column.name == file:
        return {line: f"{table.path}[{row}]" for row, line in enumerate(table.cells.index)}, []
    images = {}
    skipped = []
    for (line, cell), found in zip(table.cells[file].items(), _candidates(table, file, locator), strict=True):
        if len(found) == 1:
            images[line] = found[0]
        elif not cell:
            skipped.append(SkippedFile(file=f"row {line}", reason="its row has no file"))
        else:
            reason = f"it could be {name_some(found, 3)}" if found else "there is no such file"
            skipped.append(SkippedFile(file=legible(cell), reason=reason))
    return images, skipped


def _candidates(table: Table, file: str, locator: "Locator") -> list[list[str]]:
    """For each row, the images that it could mean. Its other cells choose among files of one name."""
    base = posixpath.dirname(table.path)
    table_split = next(iter(splits_mentioned(name_parts(table)).values()), TRAIN)
    cells = table.cells[file].tolist()
    other_cells = table.cells.drop(columns=file).to_numpy()
    found = {cell: locator.find(cell, base) if cell else [] for cell in set(cells)}
    namesakes = {cell: _Namesakes(names, base) for cell, names in found.items() if len(names) > 1}
    candidates = [found[cell] for cell in cells]
    ambiguous = [row for row, cell in enumerate(cells) if cell in namesakes]
    for row in ambiguous:
        split = next(iter(splits_mentioned(other_cells[row]).values()), table_split)
        candidates[row] = namesakes[cells[row]].likeliest(split, other_cells[row])

    # Where train/ and test/ number their files alike, the few that train/ lacks must not be taken from test/.
    preferred = {posixpath.dirname(name) for row in ambiguous for name in candidates[row]}
    rejected = {posixpath.dirname(name) for cell in namesakes for name in found[cell]} - preferred
    strays = {row for row, names in enumerate(candidates) if names and posixpath.dirname(names[0]) in rejected}
    if len(strays) > _MAX_STRAY_SHARE * len(ambiguous):  # the table is about both folders
        return candidates
    return [[] if row in strays else names for row, names in enumerate(candidates)]


def name_parts(table: Table) -> list[str]:
    """The table's sheet, file and folders, in the order in which they may name its split."""
    return [table.sheet, *reversed(posixpath.splitext(table.path)[0].split("/"))]


class _Namesakes:
    """Files of one name. They are indexed, since each of a thousand class folders may hold a ``1.jpg``."""

    def __init__(self, names: Sequence[str], base: str) -> None:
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
        votes = Counter(name for word in set(map(loose, cells)) for name in self._by_word.get((within, word), ()))
        most = max(votes.values(), default=0)
        names = sorted(name for name in votes if votes[name] == most) or self._by_split.get(split) or self._near
        return [name for name in names if set(name.casefold().split("/")[:-1]).isdisjoint(MASK_FOLDERS)] or names


class Locator:
    """Finds a listing's files by a path in any letter case, by an ending of it, or by a name without its suffix."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing

    def exists(self, name: str) -> bool:
        return name in self._names

    def read(self, name: str) -> bytes:
        return self.listing.read(name)

    def find(self, cell: str, base: str) -> list[str]:
        """The files that a cell could mean, in a table that lies in the folder ``base``."""
        cell = legible(cell)
        wanted = posixpath.normpath(posixpath.join(base, cell))
        if self.exists(wanted):
            return [wanted]
        found = self._closest(cell, wanted)
        if not found and _FOREIGN_PATH.match(cell.casefold()):
            path = unquote(cell.rpartition("?d=")[2].partition("?")[0])
            last = _UPLOAD_PREFIX.sub("", posixpath.basename(path))
            found = self._closest("/" + path, path) or self._closest(last, posixpath.join(base, last))
        return found

    @cached_property
    def _names(self) -> set[str]:
        return set(self.listing.names)

    @cached_property
    def _by_ending(self) -> dict[tuple[str, ...], list[str]]:
        """The files by name, and by folder and name, as thousands of folders may each hold an ``image.png``."""
        index = defaultdict(list)
        for name in self.listing.names:
            parts = tuple(_folded(name))
            for ending in {parts[-1:], parts[-2:]}:
                index[ending].append(name)
        return index

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in filter(has_image_suffix, self.listing.names):
            index[_unpadded(posixpath.splitext(_folded(name)[-1])[0])].append(name)
        return index

    def _closest(self, cell: str, wanted: str) -> list[str]:
        """The files of the cell's name that lie in the ``wanted`` folder, or else share the longest ending with it."""
        *folders, last = _folded(posixpath.normpath(cell))
        namesakes = self._by_ending.get((*folders[-1:], last)) or self._by_ending.get((last,)) or self._with_stem(last)
        wanted_folders = _folded(wanted)[:-1]
        places = {name: _folded(name)[:-1] for name in namesakes}
        if same := [name for name, place in places.items() if place == wanted_folders]:
            return same
        shared = {name: shared_depth([place[::-1], folders[::-1]]) for name, place in places.items()}
        # From another machine only the end of a path can hold. Otherwise all of the shorter one must.
        if not _FOREIGN_PATH.match(cell.casefold()):
            shared = {name: count for name, count in shared.items() if count == min(len(places[name]), len(folders))}
        most = max(shared.values(), default=0)
        return [name for name, count in shared.items() if count == most]

    def _with_stem(self, stem: str) -> list[str]:
        found = self._by_stem.get(_unpadded(stem), [])
        return [name for name in found if _folded(name)[-1].startswith(f"{stem}.")] or found


class DiskLocator(Locator):
    """For a table given on its own. Its folder is listed only if some path is not exact."""

    def __init__(self, folder: Path, allowed: Allowed) -> None:
        self._folder = folder
        self._allowed = allowed

    @cached_property
    def listing(self) -> Listing:  # type: ignore[override]
        return list_folder(self._folder, self._allowed)

    def exists(self, name: str) -> bool:
        place = self._folder / name
        # The system refuses even to look for a path that is too long.
        is_short = len(name) < 4000 and all(len(part.encode()) < 256 for part in place.parts)
        return is_short and place.is_file() and (self._allowed is None or self._allowed(place))

    def read(self, name: str) -> bytes:
        if self.exists(name):
            return read_image_file(self._folder / name)
        if name not in self._names:
            raise ImageError("there is no such file")
        return self.listing.read(name)


def _folded(path: str) -> list[str]:
    return clean(path).casefold().split("/")


def _unpadded(stem: str) -> str:
    """A spreadsheet drops a number's leading zeros."""
    return number[1] if (number := _PADDED_NUMBER.fullmatch(stem)) else stem
