"""Whether tables or class folders give the labels, and which tables only add to them."""

import posixpath
import re
from collections.abc import Collection, Sequence

from hcep_core.datasets.dataset import UNSPLIT
from hcep_core.datasets.listings import Listing
from hcep_core.datasets.readers.class_folders import Layout
from hcep_core.datasets.readers.tabular.assembling import Plan
from hcep_core.datasets.readers.tabular.choosing import agreeing
from hcep_core.datasets.readers.tabular.formats import PLAIN_SUFFIXES
from hcep_core.datasets.readers.tabular.matching import Matched
from hcep_core.datasets.readers.tabular.merging import named_splits
from hcep_core.datasets.readers.tabular.roles import are_numerals
from hcep_core.headings import FILE, named
from hcep_core.tables import loose


def plan_tables(
    tables: Sequence[Matched], layout: Layout, listing: Listing, is_chosen: bool, named_numbers: Collection[str]
) -> Plan:
    """``named_numbers`` are the labels to which some list gives a name."""
    labelled = [table for table in tables if table.labels]
    headed = [table for table in labelled if table.table.has_header]
    leading = headed or labelled
    if layout.has_classes and not is_chosen:
        rivals = headed
        if not headed and _are_numbered_parts(layout):
            rivals = [table for table in labelled if _names_classes(table)]
        leading = rivals if _outweigh_folders(rivals, layout, listing) else []
    if leading:
        leading = list(agreeing(leading))
        own = {image for table in leading for image in table.images}
        return Plan(leading, [table for table in tables if not table.labels and not own.isdisjoint(table.images)])
    if not layout.has_classes:
        unlabelled = [table for table in tables if table.table.has_header or is_chosen]
        return Plan(unlabelled, [], layout) if unlabelled else Plan([], tables, layout)
    taken_in = _labelled_outside(labelled, layout, named_numbers)
    layout = layout.with_images(taken_in)
    return Plan([], [table for table in tables if _adds_to(table, layout, taken_in)], layout)


def _are_numbered_parts(layout: Layout) -> bool:
    """Such as ``batch_1`` and ``batch_2``, but not bare numbers or wnids."""
    stems = {re.sub(r"\d+$", "", name) for name in layout.class_names}
    return len(stems) == 1 and not stems & {"", "n"}


def _names_classes(table: Matched) -> bool:
    """With words that recur, as checksums and captions do not."""
    labels = set(table.labels.values())
    return not are_numerals(labels) and 2 * len(labels) <= len(table.labels)


def _outweigh_folders(tables: Sequence[Matched], layout: Layout, listing: Listing) -> bool:
    """A table of a few images, or of none in the class folders, is not about the dataset."""
    if len({label for table in tables for label in table.labels.values()}) < 2:
        return False
    covered = {image for table in tables for image in table.images if image in layout.places}
    if 2 * len(covered) >= len(layout.places):
        return True
    lone = _lone_top_table(listing)
    return bool(covered) and any(table.table.path == lone and named([table.file], FILE) for table in tables)


def _lone_top_table(listing: Listing) -> str | None:
    """The one table at the top, which is below any folders that wrap everything."""
    top = len(posixpath.commonpath(listing.names).split("/"))
    tables = [name for name in listing.names if name.lower().endswith(PLAIN_SUFFIXES) and name.count("/") <= top]
    return tables[0] if len(tables) == 1 else None


def _labelled_outside(tables: Sequence[Matched], layout: Layout, named_numbers: Collection[str]) -> dict[str, int]:
    """The images in no class folder that a table labels in terms that can be tied to the folders, with their splits."""
    inside = {label for table in tables for image, label in table.labels.items() if image in layout.places}
    known = set(map(loose, [*layout.class_names, *inside, *named_numbers]))
    found: dict[str, int] = {}
    for table in tables:
        if any(loose(label.rpartition("/")[2]) in known for label in set(table.labels.values())):
            found |= {image: layout.outside[image] for image in table.labels if image in layout.outside}
    return found


def _adds_to(table: Matched, layout: Layout, taken_in: dict[str, int]) -> bool:
    if not taken_in.keys().isdisjoint(table.images):
        return True
    if layout.places.keys().isdisjoint(table.images):
        return False
    if table.table.has_header:
        return not table.labels
    return bool(named_splits([table])) and all(place.split == UNSPLIT for place in layout.places.values())
