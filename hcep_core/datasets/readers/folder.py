"""A folder or an archive of images, labelled by its sub-folders or by tables; or a table on its own."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.listings import TAR_SUFFIXES, Listing, list_folder, list_tar, list_zip
from hcep_core.datasets.readers.base import Reader, has_suffix
from hcep_core.datasets.readers.class_folders import Layout, images_in, lay_out, read_class_folders
from hcep_core.datasets.readers.tabular.assembling import Plan, assemble, plan_tables
from hcep_core.datasets.readers.tabular.choosing import (
    Survey,
    agreeing,
    chosen_tables,
    name_lists,
    survey,
    table_files,
    without_answer_sheets,
)
from hcep_core.datasets.readers.tabular.formats import OPEN_SUFFIXES, PLAIN_SUFFIXES
from hcep_core.datasets.readers.tabular.locating import DiskLocator, Locator
from hcep_core.datasets.readers.tabular.roles import listed
from hcep_core.datasets.reading import NONE, Choices, Reading, ReadingError, Request, chosen_columns
from hcep_core.runtime.errors import HcepError, name_some


# MERGED A folder of images, labelled by tables in it or by its sub-folders.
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
        is_guess = not request.choices.get("tables") and not chosen_columns(request.choices)
        if not (is_guess and layout.has_classes):
            raise ReadingError(str(error), _with_unused(reading, found)) from error
        dataset = read_class_folders(listing, layout)
        dataset = dataset.warn(f"The folders are the classes, as the table was not usable: {error}")
        dataset = replace(dataset, reading=replace(dataset.reading, columns=reading.columns))
    return _noting_the_rest(dataset, listing, images, found)


def _read_best(listing: Listing, layout: Layout, found: Survey, locator: Locator, request: Request) -> Dataset:
    choices = request.choices
    chosen = choices.get("tables")
    tables = without_answer_sheets(found.matched) if chosen is None else chosen_tables(found, chosen)
    if not tables:
        _check_no_table_is_needed(layout, found, choices, listing)
        return read_class_folders(listing, layout)

    is_chosen = chosen is not None or choices.get("label") not in (None, "", NONE)
    lists = name_lists(listing, found, request)
    plan = plan_tables(tables, layout, listing, is_chosen, {number for names in lists.values() for number in names})
    plan = replace(plan, name_lists=lists)
    if not plan.leading and not plan.beside:
        _check_no_column_is_chosen(choices)
        return read_class_folders(listing, layout)
    dataset = assemble(plan, locator, choices)
    if plan.leading or plan.layout is None:
        dataset = dataset if is_chosen else _noting_other_folders(dataset, plan, layout)
        return _noting_unlisted(dataset, plan, layout)
    unlabelled = [table for table in plan.beside if table.table.has_header and not table.labels]
    is_about_splits = dataset.reading.split and not dataset.reading.facts and not dataset.reading.concepts
    if unlabelled and not is_about_splits:
        dataset = dataset.warn(
            f"The folders are the classes, as '{unlabelled[0].table.name}' has no labels. Its columns are "
            f"{listed(unlabelled[0].table.columns)}. To use one, choose it as the --label-column, or rename it 'label'."
        )
    return plan.layout.leaving_out(dataset)


def _is_plain_table(name: str) -> bool:
    return name.partition(":")[0].lower().endswith(PLAIN_SUFFIXES)


def _check_no_column_is_chosen(choices: Choices) -> None:
    if columns := chosen_columns(choices):
        raise HcepError(f"The column {name_some(columns)} was chosen, but no table is in use. Choose the --table.")


def _check_no_table_is_needed(layout: Layout, found: Survey, choices: Choices, listing: Listing) -> None:
    """A table that cannot be used may be why there are no classes."""
    if choices.get("tables") is None:
        is_meant = bool(chosen_columns(choices)) and len(found.problems) == 1
        for name, problem in found.problems.items():
            if is_meant or _is_plain_table(name):
                raise problem
    _check_no_column_is_chosen(choices)
    if not layout.places and not layout.outside and listing.names:
        raise HcepError(f"No images were found, only {name_some(listing.names, 3)}. If one is the dataset, give that.")


def _noting_other_folders(dataset: Dataset, plan: Plan, layout: Layout) -> Dataset:
    """Folders that cut across a table's labels may be the real classes."""
    pairs = {
        (layout.places[image].path, label)
        for table in plan.leading
        for image, label in table.labels.items()
        if image in layout.places
    }
    n_folders = len({path for path, _ in pairs})
    n_labels = len({label for _, label in pairs})
    if n_folders < 2 or len(pairs) == max(n_folders, n_labels):
        return dataset
    return dataset.warn(
        f"The labels come from {name_some(dataset.reading.tables, 3)}, and not from folders such as "
        f"{name_some(sorted(layout.class_names), 3)}. If those are the classes, choose none as the --table."
    )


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
    tables = list(filter(_is_plain_table, found.names))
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


def _read_folder(path: Path, request: Request) -> Dataset:
    decoder = request.decoder()
    return read_listing(list_folder(path, request.allowed, decoder), request).warn(*decoder.warnings)


FOLDER_READER = Reader("a folder", Path.is_dir, _read_folder)


# MERGED A zip or a tar, read as the folder that it would unpack to.
def _read_archive(path: Path, request: Request) -> Dataset:
    decoder = request.decoder()
    list_members = list_zip if path.suffix.lower() == ".zip" else list_tar
    return read_listing(list_members(path, decoder), request).warn(*decoder.warnings)


ARCHIVE_READER = Reader("a .zip or .tar.gz", has_suffix(".zip", *TAR_SUFFIXES), _read_archive)


# MERGED A table on its own: it names images that lie near it, or holds them.
_NAMED_IMAGES = rb"(?i)\.(jpe?g|png|webp|gif|bmp|tiff?|heic|avif)\b"


def _accepts(path: Path) -> bool:
    """Text and JSON hold class names, unless they name image files."""
    if not path.name.lower().endswith(OPEN_SUFFIXES):
        return path.name.lower().endswith(PLAIN_SUFFIXES)
    with path.open("rb") as file:
        return len(re.findall(_NAMED_IMAGES, file.read(1 << 20).replace(b"\x00", b""))) > 1


def _read_table(path: Path, request: Request) -> Dataset:
    locator = DiskLocator(path.parent, request.allowed)
    alone = Listing([path.name], locator.read, [], lambda name: path.open("rb"))
    found = survey([path.name], alone, locator, request)
    tables = chosen_tables(found, request.choices.get("tables") or ()) or found.matched
    if not tables:
        raise next(iter(found.problems.values()))
    labelled = [table for table in tables if table.labels]
    leading = agreeing(labelled) if labelled else tables
    dataset = assemble(Plan(leading), locator, request.choices)
    unused = [name for name in found.names if name not in dataset.reading.tables]
    dataset = replace(dataset, reading=replace(dataset.reading, unused_tables=unused))
    return dataset.warn(f"The sheet {name_some(unused)} is not used. Choose with --table.") if unused else dataset


TABLE_READER = Reader("a table (.csv, .tsv, .xlsx, .jsonl or .parquet)", _accepts, _read_table)
