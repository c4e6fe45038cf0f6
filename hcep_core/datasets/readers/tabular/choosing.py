"""Which of a source's tables to use, and which files only name the numbers in a label column."""

import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from hcep_core.datasets.listings import Listing, has_image_suffix
from hcep_core.datasets.readers.tabular.formats import OPEN_SUFFIXES, PLAIN_SUFFIXES, read_tables
from hcep_core.datasets.readers.tabular.locating import Locator
from hcep_core.datasets.readers.tabular.matching import Matched, match
from hcep_core.datasets.readers.tabular.merging import named_splits
from hcep_core.datasets.readers.tabular.roles import are_numerals
from hcep_core.datasets.readers.tabular.table import Table
from hcep_core.datasets.reading import NONE, Reading, ReadingError, Request
from hcep_core.files.text import clean
from hcep_core.hierarchy.keyed_names import keyed_names, literal
from hcep_core.runtime.errors import HcepError, name_some

# MERGED Which of a source's tables to use.
_MOST_OPENED = 40
"""Of the files that may be anything. Some datasets have one for each image or class."""
_FEWEST_MADE_UP = 5


@dataclass
class Survey:
    """What became of each table, by its name."""

    matched: list[Matched] = field(default_factory=list)
    problems: dict[str, HcepError] = field(default_factory=dict)
    unmatched: list[Table] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return sorted([*(table.table.name for table in self.matched), *self.problems])


def table_files(listing: Listing) -> list[str]:
    """The shallowest first. A file that goes with one image is no table."""
    stems = {posixpath.splitext(posixpath.basename(name))[0] for name in listing.names if has_image_suffix(name)}
    names = [name for name in listing.names if name.lower().endswith((*PLAIN_SUFFIXES, *OPEN_SUFFIXES))]
    names.sort(key=lambda name: name.count("/"))
    others = [
        name
        for name in names
        if name.lower().endswith(OPEN_SUFFIXES) and posixpath.splitext(posixpath.basename(name))[0] not in stems
    ]
    opened = set(others[:_MOST_OPENED])
    return [name for name in names if name in opened or name.lower().endswith(PLAIN_SUFFIXES)]


def survey(files: Sequence[str], listing: Listing, locator: Locator, request: Request) -> Survey:
    found = Survey()
    for file in files:
        try:
            tables = read_tables(lambda file=file: listing.open(file), file, request.decoder())  # type: ignore[misc]
        except HcepError as error:
            found.problems[file] = error
            continue
        except Exception as error:  # the system, the archives and each decompressor have their own errors
            found.problems[file] = HcepError(f"'{file}' cannot be read ({error}).")
            continue
        if not tables:
            found.problems[file] = HcepError(f"'{file}' is empty. Give it the columns 'file' and 'label'.")
        for table in tables:
            try:
                found.matched.append(match(table, locator, request.choices))
            except HcepError as error:
                found.problems[table.name] = error
                found.unmatched.append(table)
    _set_aside_class_lists(found)
    return found


def _set_aside_class_lists(found: Survey) -> None:
    """A table with a row for each class number finds numbered images by chance."""
    label_sets = {frozenset(table.labels.values()) for table in found.matched}
    numberings = set(filter(are_numerals, label_sets))
    for matched in list(found.matched):
        table = matched.table
        ids = frozenset(table.columns[matched.file])
        if ids in numberings and len(ids) == len(table.lines) and ids != set(matched.labels.values()):
            found.matched.remove(matched)
            found.unmatched.append(table)
            found.problems[table.name] = HcepError(f"'{table.name}' lists the classes, and not the images.")


def chosen_tables(found: Survey, names: Sequence[str]) -> list[Matched]:
    """Each by its path, an ending of it, or its sheet. A workbook's name stands for all its sheets."""
    chosen = []
    for wanted in names:
        if wanted.casefold() in (NONE, ""):
            continue
        fitting = [name for name in found.names if name == wanted] or [n for n in found.names if _means(wanted, n)]
        if not fitting:
            raise ReadingError(f"There is no table '{wanted}'. The tables are {name_some(found.names, 20) or 'none'}.")
        usable = [table for table in found.matched if table.table.name in fitting]
        if not usable:
            raise found.problems[fitting[0]]
        chosen += usable
    return chosen


def _means(wanted: str, name: str) -> bool:
    path, _, sheet = name.casefold().partition(":")
    wanted = wanted.replace("\\", "/").casefold()
    return wanted == sheet or any(
        f"/{own}".endswith(f"/{wanted}") or wanted.endswith(f"/{own}") for own in (path, name.casefold())
    )


def without_answer_sheets(tables: Sequence[Matched]) -> list[Matched]:
    """A competition's sample of what to hand in has labels, but they are made up. So may its test table."""
    are_labels_varied = any(len(set(table.labels.values())) > 1 for table in tables)

    def is_made_up(table: Matched) -> bool:
        name = posixpath.basename(table.table.path).casefold()
        is_constant = len(set(table.labels.values())) == 1 and len(table.labels) >= _FEWEST_MADE_UP
        return "submission" in name or (are_labels_varied and is_constant and ("test" in name or "sample" in name))

    return [table for table in tables if not is_made_up(table)]


def agreeing(tables: Sequence[Matched]) -> Sequence[Matched]:
    """All of these labelled tables if they agree; else those named as splits, or a workbook's first sheet."""
    splits = named_splits(tables)
    of_splits = [table for table in tables if table.table.name in splits]
    for subset in (tables, of_splits if len(set(splits.values())) > 1 else []):
        if subset and _agree(subset):
            return subset
    if len({table.table.path for table in tables}) == 1:
        return tables[:1]
    names = [table.table.name for table in tables]
    raise ReadingError(
        f"The tables {name_some(names)} give the same images different labels. Choose one as the --table.",
        Reading(unused_tables=names),
    )


def _agree(tables: Sequence[Matched]) -> bool:
    first: dict[str, str] = {}
    return all(first.setdefault(image, label) == label for table in tables for image, label in table.labels.items())


# MERGED Files beside a table that give names to the numbers in its label column.
_ABOUT_NAMES = re.compile("class|label|cat|name|map")


def name_lists(listing: Listing, found: Survey, request: Request) -> dict[str, dict[str, str]]:
    """By file, the name of each number."""
    labels = {label for table in found.matched for label in table.labels.values()}
    if not are_numerals(labels):
        return {}
    lists = {table.name: _from_table(table) for table in found.unmatched if _is_about_names(table.name)}
    for name in filter(_is_about_names, found.problems):
        if name.lower().endswith(OPEN_SUFFIXES):
            with suppress(HcepError):
                text = request.decoder().text(listing.read(name), name)
                lists[name] = keyed_names(text) or lists.get(name) or _counted(_items(text), labels)
    return lists


def _is_about_names(path: str) -> bool:
    return _ABOUT_NAMES.search(posixpath.basename(path).casefold()) is not None


def _from_table(table: Table) -> dict[str, str]:
    """The first column of numbers and the first of words, of those in which no cell repeats."""
    distinct = {heading: cells for heading, cells in table.columns.items() if len(set(cells)) == len(cells)}
    numbers = [heading for heading, cells in distinct.items() if are_numerals(cells)]
    words = [heading for heading in distinct if heading not in numbers]
    # A second column of numbers may be the one that the labels mean.
    if len(numbers) != 1 or not words:
        return {}
    names = dict(zip(distinct[numbers[0]], distinct[words[0]], strict=True))
    is_header_a_row = are_numerals(numbers)
    return {numbers[0]: words[0]} | names if is_header_a_row else names


def _items(text: str) -> list[str]:
    """Those of a JSON list, or else the lines."""
    data = literal(text)
    if data is None:
        return text.strip().splitlines()
    return data if isinstance(data, list) and all(isinstance(item, str) for item in data) else []


def _counted(names: list[str], labels: set[str]) -> dict[str, str]:
    """From 0 or from 1, if the labels are then exactly those numbers."""
    for start in (0, 1):
        by_number = {str(number): clean(name) for number, name in enumerate(names, start)}
        if by_number.keys() == labels:
            return by_number
    return {}
