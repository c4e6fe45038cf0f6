"""A dataset from matched tables, with the labels from them or from the class folders."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from hcep_core.datasets.dataset import UNSPLIT, Dataset
from hcep_core.datasets.listings import Listing
from hcep_core.datasets.readers.class_folders import Layout
from hcep_core.datasets.readers.tabular.choosing import agreeing
from hcep_core.datasets.readers.tabular.formats import PLAIN_SUFFIXES
from hcep_core.datasets.readers.tabular.frame import Frame, broken_rows, check_no_misnamed_labels, to_dataset
from hcep_core.datasets.readers.tabular.locating import Locator
from hcep_core.datasets.readers.tabular.matching import Matched
from hcep_core.datasets.readers.tabular.merging import (
    file_names,
    merge,
    named_splits,
    picture_reader,
    repeats,
    splits_by_table,
)
from hcep_core.datasets.readers.tabular.roles import are_numerals, assign_roles
from hcep_core.datasets.reading import NONE, Choices, Reading, ReadingError
from hcep_core.datasets.split_names import splits_in_paths
from hcep_core.files.headings import FILE, named
from hcep_core.files.text import loose
from hcep_core.runtime.errors import HcepError, name_some


# MERGED A dataset from matched tables, led by them or by the class folders.
@dataclass(frozen=True)
class Plan:
    leading: Sequence[Matched]
    """The tables whose images are the dataset's. Without any, the folders' are."""
    beside: Sequence[Matched] = ()
    """Those that only add to what is known of these images."""
    layout: Layout | None = None
    name_lists: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By file, the names that it gives to numbers."""


def assemble(plan: Plan, locator: Locator, choices: Choices) -> Dataset:
    tables = [*plan.leading, *plan.beside]
    places = {} if plan.leading or plan.layout is None else plan.layout.places
    images = list(dict.fromkeys([*places, *(image for table in plan.leading for image in table.images)]))
    merged = merge(images, tables)
    names = [table.table.name for table in tables]
    frame = Frame(
        source=name_some(names, 3),
        files=images if places else file_names(merged, plan.leading),
        columns=merged.columns,
        where=merged.where,
        labels=["/".join(place.path) for place in places.values()] or None,
    )
    reading = Reading(tables=names, columns=list(merged.columns), file=merged.file)
    try:
        reading = replace(_roles(frame, merged.file, merged.label, tables, choices), tables=names)
        frame, reading, warnings = _with_splits(frame, reading, images, plan, choices)
        frame, reading = _with_class_names(frame, reading, images, plan)
        if not places and choices.get("label") is None:
            check_no_misnamed_labels(frame, reading)
        dataset = to_dataset(frame, reading)
    except HcepError as error:
        raise ReadingError(str(error), reading) from error
    read = picture_reader(tables, locator.read)
    warnings += [warning for table in tables for warning in [*table.table.warnings, *repeats(table)]]
    skipped = [item for table in plan.leading for item in table.skipped]
    dataset = replace(dataset, read=lambda number: read(images[number]), skipped=skipped)
    return dataset.warn(*warnings).skip(broken_rows(frame, reading))


def _roles(frame: Frame, file: str, label: str | None, tables: Sequence[Matched], choices: Choices) -> Reading:
    is_list = not any(table.table.has_header for table in tables)
    settled = choices.copy()
    if choices.get("label") is None:
        settled["label"] = label or ""
    if frame.labels and choices.get("levels") is None:
        settled["levels"] = []
    reading = assign_roles(frame.columns, file, settled, frame.source, is_list)
    return replace(reading, labels_from="the folders") if frame.labels else reading


def _with_splits(
    frame: Frame, reading: Reading, images: Sequence[str], plan: Plan, choices: Choices
) -> tuple[Frame, Reading, list[str]]:
    """From the tables' names, or else from the images' folders."""
    if (choices.get("split") or "").casefold() == NONE:
        return frame, reading, []
    by_table, warnings = splits_by_table(images, [*plan.leading, *plan.beside])
    by_folder = splits_in_paths(images)
    if len(set(by_table) - {UNSPLIT}) < 2 <= len(set(by_folder) - {UNSPLIT}):
        return replace(frame, splits=by_folder), replace(reading, splits_from="the folders"), []
    if len(set(by_table)) > 1:
        return replace(frame, splits=by_table), replace(reading, splits_from="the tables' names"), warnings
    return frame, reading, warnings


def _with_class_names(frame: Frame, reading: Reading, images: Sequence[str], plan: Plan) -> tuple[Frame, Reading]:
    """Labels that are numbers get the names of the folders that match them one to one, or of a list."""
    if not reading.label or not are_numerals(frame.columns[reading.label]):
        return frame, reading
    numbers = [cell.removesuffix(".0") for cell in frame.columns[reading.label]]
    folders = frame.labels or ["/".join(image.split("/")[-2:-1]) for image in images]
    pairs = {(number, folder) for number, folder in zip(numbers, folders, strict=True) if number and folder}
    wanted = set(numbers) - {"", "nan"}
    candidates = dict(plan.name_lists)
    if len(pairs) == len(dict(pairs)) > 1 and not are_numerals(folders):
        candidates = {"the folders": dict(pairs)} | candidates
    for source, names in candidates.items():
        if wanted <= names.keys() and len({names[number] for number in wanted}) == len(wanted):
            said = source if source == "the folders" else f"'{source}'"
            tables = reading.tables if source == "the folders" else [*reading.tables, source]
            named = replace(reading, labels_from=reading.labels_from or f"named by {said}", tables=tables)
            return replace(frame, class_names=names), named
    return frame, reading


# MERGED Whether tables or class folders give the labels, and which tables only add to them.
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
