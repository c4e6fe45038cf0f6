"""A folder of images, labelled by tables in it or by its sub-folders."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hcep_core.datasets.dataset import UNSPLIT, Dataset
from hcep_core.datasets.listings import Listing, list_folder
from hcep_core.datasets.readers.base import Reader
from hcep_core.datasets.readers.class_folders import Layout, images_in, lay_out, read_class_folders
from hcep_core.datasets.readers.tabular.assembling import Plan, assemble
from hcep_core.datasets.readers.tabular.choosing import (
    Survey,
    agreeing,
    chosen_tables,
    is_answer_sheet,
    survey,
    table_files,
)
from hcep_core.datasets.readers.tabular.formats import PLAIN_SUFFIXES
from hcep_core.datasets.readers.tabular.locating import Locator
from hcep_core.datasets.readers.tabular.matching import Matched
from hcep_core.datasets.readers.tabular.merging import named_splits
from hcep_core.datasets.readers.tabular.name_lists import name_lists
from hcep_core.datasets.readers.tabular.roles import listed
from hcep_core.datasets.reading import NONE, Choices, Reading, ReadingError, Request
from hcep_core.errors import HcepError, name_some

_COLUMN_CHOICES = ("file", "label", "levels", "split", "group", "prediction", "concepts")


def read_listing(listing: Listing, request: Request) -> Dataset:
    """Tables that label the images are used. Otherwise the folders are the classes, and tables may add to them."""
    images = images_in(listing)
    layout = lay_out(images)
    locator = Locator(listing)
    found = survey(table_files(listing), listing, locator, request)
    try:
        dataset = _read_best(listing, layout, found, locator, request)
    except HcepError as error:
        reading = error.reading if isinstance(error, ReadingError) else Reading()
        is_guess = not any(request.choices.get(key) for key in ("tables", *_COLUMN_CHOICES))
        if not (is_guess and layout.has_classes):
            raise ReadingError(str(error), _with_unused(reading, found)) from error
        dataset = read_class_folders(listing, layout)
        dataset = dataset.warn(f"The folders are the classes, as the table was not usable: {error}")
        dataset = replace(dataset, reading=replace(dataset.reading, columns=reading.columns))
    return _noting_the_rest(dataset, listing, images, found)


def _read_best(listing: Listing, layout: Layout, found: Survey, locator: Locator, request: Request) -> Dataset:
    choices = request.choices
    chosen = choices.get("tables")
    tables = [table for table in found.matched if not is_answer_sheet(table)]
    if chosen is not None:
        tables = chosen_tables(found, chosen)
    if not tables:
        _check_no_table_is_needed(layout, found, choices, listing)
        return read_class_folders(listing, layout)

    is_chosen = chosen is not None or choices.get("label") not in (None, "", NONE)
    plan = _plan(tables, layout, is_chosen, _lone_top_table(listing))
    plan = replace(plan, name_lists=name_lists(listing, found, request) if any(t.labels for t in tables) else {})
    if not plan.leading and not plan.beside:
        return read_class_folders(listing, layout)
    dataset = assemble(plan, locator, choices)
    if plan.leading or plan.layout is None:
        return _noting_unlisted(dataset, plan, layout)
    if unlabelled := [table for table in plan.beside if table.table.has_header and not table.labels]:
        dataset = dataset.warn(
            f"The folders are the classes, as '{unlabelled[0].table.name}' has no labels. Its columns are "
            f"{listed(unlabelled[0].table.columns)}. To use one, choose it as the --label-column, or rename it 'label'."
        )
    return plan.layout.leaving_out(dataset)


def _check_no_table_is_needed(layout: Layout, found: Survey, choices: Choices, listing: Listing) -> None:
    """A table that cannot be used may be why there are no classes."""
    if choices.get("tables") is not None:
        return
    asked = any(choices.get(key) not in (None, "", NONE, [], [NONE]) for key in _COLUMN_CHOICES)
    for name, problem in found.problems.items():
        if name.partition(":")[0].lower().endswith(PLAIN_SUFFIXES) or (asked and len(found.problems) == 1):
            raise problem
    if asked:
        raise HcepError("A column was chosen, but no table here names the images.")
    if not layout.places and not layout.outside and listing.names:
        raise HcepError(f"No images were found, only {name_some(listing.names, 3)}. If one is the dataset, give that.")


def _lone_top_table(listing: Listing) -> str | None:
    """The one table at the top, which is below any folders that wrap everything."""
    top = len(posixpath.commonpath(listing.names).split("/"))
    tables = [name for name in listing.names if name.lower().endswith(PLAIN_SUFFIXES) and name.count("/") <= top]
    return tables[0] if len(tables) == 1 else None


def _plan(tables: Sequence[Matched], layout: Layout, is_chosen: bool, lone: str | None) -> Plan:
    labelled = [table for table in tables if table.labels]
    headed = [table for table in labelled if table.table.has_header]
    leading = headed or labelled
    if layout.has_classes and not is_chosen:
        # A list of numbers says less than the folders do, and a table of a few images is not about the dataset.
        n_covered = len({image for table in headed for image in table.images})
        is_main = 2 * n_covered >= len(layout.places) or any(table.table.path == lone for table in headed)
        leading = headed if is_main else []
    if leading:
        leading = list(agreeing(leading))
        own = {image for table in leading for image in table.images}
        return Plan(leading, [table for table in tables if not table.labels and not own.isdisjoint(table.images)])
    if not layout.has_classes:
        unlabelled = [table for table in tables if table.table.has_header or is_chosen]
        return Plan(unlabelled, [], layout) if unlabelled else Plan([], tables, layout)
    taken_in = {image: layout.outside[image] for table in labelled for image in table.labels if image in layout.outside}
    layout = layout.with_images(taken_in)
    return Plan([], [table for table in tables if _adds_to(table, layout, taken_in)], layout)


def _adds_to(table: Matched, layout: Layout, taken_in: dict[str, int]) -> bool:
    if not taken_in.keys().isdisjoint(table.images):
        return True
    if layout.places.keys().isdisjoint(table.images):
        return False
    if table.table.has_header:
        return not table.labels
    return bool(named_splits([table])) and all(place.split == UNSPLIT for place in layout.places.values())


def _noting_unlisted(dataset: Dataset, plan: Plan, layout: Layout) -> Dataset:
    in_tables = {image for table in plan.leading for image in table.images}
    unlisted = [image for image in [*layout.places, *layout.outside] if image not in in_tables]
    if not unlisted:
        return dataset
    folders = sorted({posixpath.dirname(image) or "." for image in unlisted})
    warning = f"Images that no row of {name_some(dataset.reading.tables, 3)} names are left out: {len(unlisted):,}, in "
    reading = replace(dataset.reading, unused=[f"{len(unlisted):,} images in no row"])
    return replace(dataset.warn(f"{warning}{name_some(folders, 3)}."), reading=reading)


def _with_unused(reading: Reading, found: Survey) -> Reading:
    tables = [name for name in found.names if name.partition(":")[0].lower().endswith(PLAIN_SUFFIXES)]
    tables += [table.table.name for table in found.matched]
    return replace(reading, unused_tables=[name for name in sorted(set(tables)) if name not in reading.tables])


def _noting_the_rest(dataset: Dataset, listing: Listing, images: Sequence[str], found: Survey) -> Dataset:
    reading = _with_unused(dataset.reading, found)
    warnings = []
    if reading.unused_tables:
        warnings.append(f"The table {name_some(reading.unused_tables)} is not used. Choose tables with --table.")
    known = {*images, *(name.partition(":")[0] for name in [*reading.tables, *reading.unused_tables])}
    if strays := [name for name in listing.names if name not in known]:
        warnings.append(f"Files that are not images were passed over: {name_some(strays, 3)}.")
    skipped = [*listing.skipped, *dataset.skipped]
    return replace(dataset, reading=reading, warnings=(*warnings, *dataset.warnings), skipped=skipped)


def _read(path: Path, request: Request) -> Dataset:
    decoder = request.decoder()
    return read_listing(list_folder(path, request.allowed, decoder), request).warn(*decoder.warnings)


READER = Reader("a folder", Path.is_dir, _read)
