"""Choosing among a folder's tables, and between them and its class folders."""

import posixpath
import re
from collections.abc import Sequence

from hcep_core.datasets.dataset import UNSPLIT
from hcep_core.datasets.listings import Listing
from hcep_core.datasets.readers.class_folders import Layout
from hcep_core.datasets.readers.tabular.assembling import NameLists, Selection, named_splits
from hcep_core.datasets.readers.tabular.formats import is_table_only
from hcep_core.datasets.readers.tabular.matching import (
    FoundTables,
    MatchedTable,
    Tables,
)
from hcep_core.datasets.readers.tabular.roles import are_numerals, listed
from hcep_core.datasets.reading import Reading, ReadingError, is_name
from hcep_core.files.headings import FILE, named
from hcep_core.files.text import loose
from hcep_core.runtime.errors import name_some

_MIN_PLACEHOLDER_ROWS = 5


def chosen_tables(found: FoundTables, names: Sequence[str]) -> Tables:
    """Each by its path, an ending of it, or its sheet. A workbook's name stands for all its sheets."""
    chosen = []
    for wanted in filter(is_name, names):
        fitting = [wanted] if wanted in found.names else [name for name in found.names if _means(wanted, name)]
        if not fitting:
            raise ReadingError(f"There is no table '{wanted}'. The tables are {listed(found.names)}.")
        usable = [table for table in found.matched if table.name in fitting]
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


def without_placeholders(tables: Tables) -> Tables:
    """A competition's sample submission has made-up labels, and so may its test table."""
    are_labels_varied = any(len(set(table.labels.values())) > 1 for table in tables)

    def is_placeholder(table: MatchedTable) -> bool:
        name = posixpath.basename(table.path).casefold()
        is_constant = len(set(table.labels.values())) == 1 and len(table.labels) >= _MIN_PLACEHOLDER_ROWS
        return "submission" in name or (are_labels_varied and is_constant and ("test" in name or "sample" in name))

    return [table for table in tables if not is_placeholder(table)]


def gives_way(table: MatchedTable, tables: Tables, layout: Layout) -> bool:
    """Whether it is files beside each image, where a table gives the labels, or class folders give finer ones."""
    if not table.annotated or not table.annotated.has_file_for_each:
        return False
    if any(other.has_header and not other.annotated and not _agree([table, other]) for other in tables):
        return True
    pairs = {(layout.places[image].path, label) for image, label in table.labels.items() if image in layout.places}
    is_finer = len(pairs) == len(dict(pairs)) > len(set(table.labels.values()))
    return is_finer and not are_numerals(layout.class_names) and not _are_batches(layout)


def select(tables: Tables, layout: Layout, listing: Listing, is_chosen: bool, name_lists: NameLists) -> Selection:
    """Decide whether tables or class folders give the labels, and which tables only add to them."""
    labelled = [table for table in tables if table.labels]
    primary: Tables = [table for table in labelled if table.has_header]
    if is_chosen or not layout.has_classes:
        primary = primary or labelled
    else:
        if not primary and _are_batches(layout):
            primary = list(filter(_names_classes, labelled))
        if not _outweigh_folders(primary, layout, listing):
            primary = []
    if primary:
        primary = consistent(primary)
        images = {image for table in primary for image in table.images}
        unlabelled = [table for table in tables if not table.labels]
        own_images = [table for table in unlabelled if table.image_column and named_splits([table])]
        return Selection([*primary, *own_images], [table for table in unlabelled if images.intersection(table.images)])
    if not layout.has_classes:
        primary = [table for table in tables if table.has_header or is_chosen]
        return Selection(primary) if primary else Selection([], tables, layout)
    added = _labelled_outside(labelled, layout, name_lists)
    layout = layout.with_images(added)
    return Selection([], [table for table in tables if _adds_to(table, layout, added)], layout)


def _are_batches(layout: Layout) -> bool:
    """Whether the folders are such as ``batch_1`` and ``batch_2``, but not bare numbers or wnids."""
    stems = {re.sub(r"\d+$", "", name) for name in layout.class_names}
    return len(stems) == 1 and not stems & {"", "n"}


def _names_classes(table: MatchedTable) -> bool:
    """Whether its labels are words that recur, as checksums and captions do not."""
    labels = set(table.labels.values())
    return not are_numerals(labels) and 2 * len(labels) <= len(table.labels)


def _outweigh_folders(tables: Tables, layout: Layout, listing: Listing) -> bool:
    """Whether they have two classes, and cover half of the folders' images or are the only table at the top."""
    covered = {image for table in tables for image in table.images if image in layout.places}
    if not covered or len({label for table in tables for label in table.labels.values()}) < 2:
        return False
    if 2 * len(covered) >= len(layout.places):
        return True
    top = len(posixpath.commonpath(listing.names).split("/"))
    at_top = [name for name in listing.names if is_table_only(name) and name.count("/") <= top]
    return any([table.path] == at_top and named([table.file], FILE) for table in tables)


def consistent(tables: Tables) -> Tables:
    """All of these labelled tables if they agree; else those named as splits, or a workbook's first sheet."""
    if _agree(tables):
        return tables
    splits = named_splits(tables)
    of_splits = [table for table in tables if table.name in splits]
    if len(set(splits.values())) > 1 and _agree(of_splits):
        return of_splits
    if len({table.path for table in tables}) == 1:
        return tables[:1]
    names = [table.name for table in tables]
    raise ReadingError(
        f"The tables {name_some(names)} give the same images different labels. Choose one as the --table.",
        Reading(unused_tables=names),
    )


def _agree(tables: Tables) -> bool:
    first: dict[str, str] = {}
    return all(first.setdefault(image, label) == label for table in tables for image, label in table.labels.items())


def _labelled_outside(tables: Tables, layout: Layout, name_lists: NameLists) -> dict[str, int]:
    """The splits of the images in no class folder that a table labels in terms that can be tied to the folders."""
    inside = {label for table in tables for image, label in table.labels.items() if image in layout.places}
    numbers = {number for names in name_lists.values() for number in names}
    known = set(map(loose, [*layout.class_names, *inside, *numbers]))
    found: dict[str, int] = {}
    for table in tables:
        if any(loose(label.rpartition("/")[2]) in known for label in set(table.labels.values())):
            found |= {image: layout.outside[image] for image in table.labels if image in layout.outside}
    return found


def _adds_to(table: MatchedTable, layout: Layout, added: dict[str, int]) -> bool:
    """Whether it labels ``added`` images, has other columns about the folders' images, or lists a split of them."""
    if not added.keys().isdisjoint(table.images):
        return True
    if layout.places.keys().isdisjoint(table.images):
        return False
    if table.has_header:
        return not table.labels
    return bool(named_splits([table])) and all(place.split == UNSPLIT for place in layout.places.values())
