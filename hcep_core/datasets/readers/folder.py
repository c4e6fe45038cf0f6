"""A folder or an archive of images, labelled by tables or by its sub-folders; or a table on its own."""

import posixpath
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.listings import Listing, has_image_suffix, list_file, list_source
from hcep_core.datasets.readers.annotated.documents import Documents
from hcep_core.datasets.readers.annotated.registry import annotated_tables
from hcep_core.datasets.readers.class_folders import Layout, find_layout, read_class_folders
from hcep_core.datasets.readers.tabular.assembling import FileOrigin, Selection, assemble
from hcep_core.datasets.readers.tabular.choosing import (
    chosen_tables,
    consistent,
    gives_way,
    select,
    without_placeholders,
)
from hcep_core.datasets.readers.tabular.formats import TEXT_SUFFIXES, is_table_only
from hcep_core.datasets.readers.tabular.matching import DiskLocator, FoundTables, Locator, match_tables
from hcep_core.datasets.readers.tabular.name_lists import find_name_lists
from hcep_core.datasets.readers.tabular.unused import (
    report_missing_labels,
    report_other_classes,
    report_unlisted_images,
    report_unused_files,
    with_unused_tables,
)
from hcep_core.datasets.reading import Choices, Reading, ReadingError, Request, chosen_columns, is_name, is_none
from hcep_core.runtime.errors import HcepError, name_some

_MAX_TEXT_FILES = 40
"""How many are tried as tables. Some datasets have one for each image or class."""
_LIST_OF_SHARDS = "state.json"
"""Hugging Face's."""
_IMAGE_SUFFIX = re.compile(rb"(?i)\.(jpe?g|png|webp|gif|bmp|tiff?|heic|avif)\b")
_LABELS_BY_ID = re.compile(rb'(?s)^(?=.*"classes").*"labels"\s*:\s*\{')


def read_folder(path: Path, request: Request) -> Dataset:
    """Tables that label the images are used. Otherwise the folders are the classes, and tables may add to them."""
    decoder = request.decoder()
    listing = list_source(path, request.allowed, decoder)
    layout = find_layout(listing)
    locator = Locator(listing)
    documents = Documents(listing, locator, decoder, request)
    wants_none = any(map(is_none, request.choices.get("tables") or ()))
    annotated, problem = ([], None) if wants_none else annotated_tables(documents)
    found = match_tables(_table_files(listing, documents.names), annotated, listing, locator, request)
    has_other_labels = layout.has_classes or any(table.labels and table.has_header for table in found.matched)
    if problem and (request.choices.get("objects") or not has_other_labels):
        raise problem
    try:
        dataset = _read_with_tables(found, layout, locator, request)
    except HcepError as error:
        reading = error.reading if isinstance(error, ReadingError) else Reading()
        if request.choices.get("tables") or chosen_columns(request.choices) or not layout.has_classes:
            raise ReadingError(str(error), with_unused_tables(reading, found)) from error
        dataset = read_class_folders(listing, layout).with_reading(columns=reading.columns)
        dataset = dataset.warn(f"The folders are the classes, as the table was not usable: {error}")
    dataset = report_unused_files(dataset, listing, layout, found).warn(*decoder.warnings)
    if problem:
        dataset = dataset.warn(f"No annotation files are used: {problem}")
    return _with_documents(
        dataset, dataset.origin or FileOrigin(locator, list(layout.places), layout.places), documents
    )


def _with_documents(dataset: Dataset, origin: FileOrigin, documents: Documents) -> Dataset:
    if documents.n_empty_boxes:
        dataset = dataset.warn(
            f"Boxes that are empty or outside their image are not used: {documents.n_empty_boxes:,}."
        )
    return replace(dataset, origin=replace(origin, documents=documents))


def is_part_of_folder(path: Path) -> bool:
    """Whether it is one of the files of a set whose images lie elsewhere, such as ``data.yaml``."""
    suffix = path.suffix.lower()
    return suffix in (".yaml", ".yml", ".xml") or (suffix == ".json" and path.parent.name.lower() == "annotations")


def folder_around(path: Path) -> Path:
    return path.parents[1] if path.parent.name.lower() == "annotations" else path.parent


def read_folder_around(path: Path, request: Request) -> Dataset:
    folder = folder_around(path := path.absolute())
    if request.allowed and not request.allowed(folder):
        raise HcepError(f"'{path.name}' needs the folder around it, which this server may not read.")
    chosen = Choices(tables=[path.name]) if path.suffix.lower() == ".json" else Choices()
    return read_folder(folder, replace(request, choices=chosen | request.choices, given=path.name))


def is_table(path: Path) -> bool:
    """Text and JSON hold class names, unless they name image files."""
    if not path.name.lower().endswith(TEXT_SUFFIXES):
        return is_table_only(path.name)
    with path.open("rb") as file:
        start = file.read(1 << 20).replace(b"\x00", b"")
    return len(_IMAGE_SUFFIX.findall(start)) > 1 or _LABELS_BY_ID.search(start) is not None


def read_table(path: Path, request: Request) -> Dataset:
    """A table that names images near it, or holds them."""
    locator = DiskLocator(path.parent, request.allowed)
    listing = list_file(path)
    documents = Documents(listing, locator, request.decoder(), request)
    annotated, problem = annotated_tables(documents)
    if problem:
        raise problem
    found = match_tables([] if annotated else [path.name], annotated, listing, locator, request)
    tables = chosen_tables(found, request.choices.get("tables") or ()) or found.matched
    if not tables:
        raise next(iter(found.problems.values()))
    labelled = [table for table in tables if table.labels]
    dataset = assemble(Selection(consistent(labelled) if labelled else tables), locator, request.choices, {})
    if unused := [name for name in found.names if name not in dataset.reading.tables]:
        dataset = dataset.warn(f"The sheet {name_some(unused)} is not used. Choose with --table.")
    return _with_documents(dataset.with_reading(unused_tables=unused), dataset.origin, documents)


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]


def _table_files(listing: Listing, free: Collection[str]) -> list[str]:
    """The files to try as tables, the shallowest first. A text file that goes with one image is none."""
    image_stems = set(map(_stem, filter(has_image_suffix, listing.names)))
    names = [name for name in listing.names if name in free and posixpath.basename(name) != _LIST_OF_SHARDS]
    names.sort(key=lambda name: name.count("/"))
    texts = [name for name in names if name.lower().endswith(TEXT_SUFFIXES) and _stem(name) not in image_stems]
    tried = set(texts[:_MAX_TEXT_FILES])
    return [name for name in names if name in tried or is_table_only(name)]


def _read_with_tables(found: FoundTables, layout: Layout, locator: Locator, request: Request) -> Dataset:
    choices = request.choices
    listing = locator.listing
    chosen = choices.get("tables")
    tables = without_placeholders(found.matched) if chosen is None else chosen_tables(found, chosen)
    if chosen is None and not choices.get("objects"):
        tables = [table for table in tables if not gives_way(table, tables, layout)]
    if not tables and chosen is None:
        _raise_table_problem(found, choices)
    is_chosen = chosen is not None or is_name(choices.get("label"))
    name_lists = find_name_lists(found, listing, request)
    selection = select(tables, layout, listing, is_chosen, name_lists)
    if not selection.primary and not selection.extra:
        if columns := chosen_columns(choices):
            raise HcepError(f"The column {name_some(columns)} was chosen, but no table is in use. Choose the --table.")
        return read_class_folders(listing, layout)
    dataset = assemble(selection, locator, choices, name_lists)
    if selection.folders:
        return selection.folders.report(report_missing_labels(dataset, selection.extra))
    if not is_chosen:
        dataset = report_other_classes(dataset, selection.primary, layout)
    return report_unlisted_images(dataset, selection.primary, layout)


def _raise_table_problem(found: FoundTables, choices: Choices) -> None:
    """A table that cannot be used may be why there are no classes. A text file counts only if it was clearly meant."""
    is_meant = bool(chosen_columns(choices)) and len(found.problems) == 1
    annotated = [table.name for table in found.unmatched if table.annotated]
    for name, problem in found.problems.items():
        if is_meant or name in annotated or is_table_only(name.partition(":")[0]):
            raise problem
