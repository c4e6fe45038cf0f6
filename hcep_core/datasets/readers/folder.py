"""A folder or an archive of images, labelled by tables or by its sub-folders; or a table on its own."""

import posixpath
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hcep_core.datasets.dataset import UNSPLIT, Dataset
from hcep_core.datasets.listings import Listing, has_image_suffix, list_file, list_source
from hcep_core.datasets.readers.annotated.documents import Documents
from hcep_core.datasets.readers.annotated.registry import annotated_tables
from hcep_core.datasets.readers.class_folders import Layout, find_layout, read_class_folders
from hcep_core.datasets.readers.tabular.assembling import FileOrigin, NameLists, Selection, assemble, named_splits
from hcep_core.datasets.readers.tabular.formats import TABLE_ONLY_SUFFIXES, TEXT_SUFFIXES, Table
from hcep_core.datasets.readers.tabular.matching import DiskLocator, FoundTables, Locator, MatchedTable, match_tables
from hcep_core.datasets.readers.tabular.roles import are_distinct, are_numerals, listed
from hcep_core.datasets.reading import Choices, Reading, ReadingError, Request, chosen_columns, is_name, is_none
from hcep_core.files.headings import FILE, named
from hcep_core.files.text import clean, loose
from hcep_core.hierarchy.keyed_names import is_list_of_names, keyed_names, literal
from hcep_core.runtime.errors import HcepError, name_some

Tables = Sequence[MatchedTable]

_MAX_TEXT_FILES = 40
"""How many are tried as tables. Some datasets have one for each image or class."""
_MIN_PLACEHOLDER_ROWS = 5
_LIST_OF_SHARDS = "state.json"
"""Hugging Face's."""
_IMAGE_SUFFIX = re.compile(rb"(?i)\.(jpe?g|png|webp|gif|bmp|tiff?|heic|avif)\b")
_LABELS_BY_ID = re.compile(rb'(?s)^(?=.*"classes").*"labels"\s*:\s*\{')
_CLASS_LIST_NAME = re.compile("class|label|cat|name|map|synset")


def read_folder(path: Path, request: Request) -> Dataset:
    """Tables that label the images are used. Otherwise the folders are the classes, and tables may add to them."""
    decoder = request.decoder()
    listing = list_source(path, request.allowed, decoder)
    layout = find_layout(listing)
    locator = Locator(listing)
    documents = Documents(listing, locator, decoder, request.given)
    wants_none = any(map(is_none, request.choices.get("tables") or ()))
    annotated, problem = ([], None) if wants_none else annotated_tables(documents)
    found = match_tables(_table_files(listing, documents.names), annotated, listing, locator, request)
    if problem and not layout.has_classes and not any(table.labels and table.has_header for table in found.matched):
        raise problem
    try:
        dataset = _read_with_tables(found, layout, locator, request)
    except HcepError as error:
        reading = error.reading if isinstance(error, ReadingError) else Reading()
        if request.choices.get("tables") or chosen_columns(request.choices) or not layout.has_classes:
            raise ReadingError(str(error), _with_unused_tables(reading, found)) from error
        dataset = read_class_folders(listing, layout).with_reading(columns=reading.columns)
        dataset = dataset.warn(f"The folders are the classes, as the table was not usable: {error}")
    dataset = _report_unused_files(dataset, listing, layout, found).warn(*decoder.warnings)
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
        return _is_table_only(path.name)
    with path.open("rb") as file:
        start = file.read(1 << 20).replace(b"\x00", b"")
    return len(_IMAGE_SUFFIX.findall(start)) > 1 or _LABELS_BY_ID.search(start) is not None


def read_table(path: Path, request: Request) -> Dataset:
    """A table that names images near it, or holds them."""
    locator = DiskLocator(path.parent, request.allowed)
    listing = list_file(path)
    documents = Documents(listing, locator, request.decoder())
    annotated, problem = annotated_tables(documents)
    if problem:
        raise problem
    found = match_tables([] if annotated else [path.name], annotated, listing, locator, request)
    tables = _chosen_tables(found, request.choices.get("tables") or ()) or found.matched
    if not tables:
        raise next(iter(found.problems.values()))
    labelled = [table for table in tables if table.labels]
    dataset = assemble(Selection(_consistent(labelled) if labelled else tables), locator, request.choices, {})
    if unused := [name for name in found.names if name not in dataset.reading.tables]:
        dataset = dataset.warn(f"The sheet {name_some(unused)} is not used. Choose with --table.")
    return _with_documents(dataset.with_reading(unused_tables=unused), dataset.origin, documents)


def _is_table_only(name: str) -> bool:
    return name.lower().endswith(TABLE_ONLY_SUFFIXES)


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]


def _table_files(listing: Listing, free: Collection[str]) -> list[str]:
    """The files to try as tables, the shallowest first. A text file that goes with one image is none."""
    image_stems = set(map(_stem, filter(has_image_suffix, listing.names)))
    names = [name for name in listing.names if name in free and posixpath.basename(name) != _LIST_OF_SHARDS]
    names.sort(key=lambda name: name.count("/"))
    texts = [name for name in names if name.lower().endswith(TEXT_SUFFIXES) and _stem(name) not in image_stems]
    tried = set(texts[:_MAX_TEXT_FILES])
    return [name for name in names if name in tried or _is_table_only(name)]


def _read_with_tables(found: FoundTables, layout: Layout, locator: Locator, request: Request) -> Dataset:
    choices = request.choices
    listing = locator.listing
    chosen = choices.get("tables")
    tables = _without_placeholders(found.matched) if chosen is None else _chosen_tables(found, chosen)
    if chosen is None and not choices.get("objects"):
        tables = [table for table in tables if not _gives_way(table, tables, layout)]
    if not tables and chosen is None:
        _raise_table_problem(found, choices)
    is_chosen = chosen is not None or is_name(choices.get("label"))
    name_lists = _name_lists(found, listing, request)
    selection = _select(tables, layout, listing, is_chosen, name_lists)
    if not selection.primary and not selection.extra:
        if columns := chosen_columns(choices):
            raise HcepError(f"The column {name_some(columns)} was chosen, but no table is in use. Choose the --table.")
        return read_class_folders(listing, layout)
    dataset = assemble(selection, locator, choices, name_lists)
    if selection.folders:
        return selection.folders.report(_report_missing_labels(dataset, selection.extra))
    if not is_chosen:
        dataset = _report_other_classes(dataset, selection.primary, layout)
    return _report_unlisted_images(dataset, selection.primary, layout)


def _gives_way(table: MatchedTable, tables: Tables, layout: Layout) -> bool:
    """Whether it is files beside each image, where a table gives the labels, or class folders give finer ones."""
    if not table.annotated or not table.annotated.has_file_for_each:
        return False
    if any(other.has_header and not other.annotated and not _agree([table, other]) for other in tables):
        return True
    pairs = {(layout.places[image].path, label) for image, label in table.labels.items() if image in layout.places}
    is_finer = len(pairs) == len(dict(pairs)) > len(set(table.labels.values()))
    return is_finer and not are_numerals(layout.class_names) and not _are_batches(layout)


def _raise_table_problem(found: FoundTables, choices: Choices) -> None:
    """A table that cannot be used may be why there are no classes. A text file counts only if it was clearly meant."""
    is_meant = bool(chosen_columns(choices)) and len(found.problems) == 1
    annotated = [table.name for table in found.unmatched if table.annotated]
    for name, problem in found.problems.items():
        if is_meant or name in annotated or _is_table_only(name.partition(":")[0]):
            raise problem


def _chosen_tables(found: FoundTables, names: Sequence[str]) -> Tables:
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


def _without_placeholders(tables: Tables) -> Tables:
    """A competition's sample submission has made-up labels, and so may its test table."""
    are_labels_varied = any(len(set(table.labels.values())) > 1 for table in tables)

    def is_placeholder(table: MatchedTable) -> bool:
        name = posixpath.basename(table.path).casefold()
        is_constant = len(set(table.labels.values())) == 1 and len(table.labels) >= _MIN_PLACEHOLDER_ROWS
        return "submission" in name or (are_labels_varied and is_constant and ("test" in name or "sample" in name))

    return [table for table in tables if not is_placeholder(table)]


def _select(tables: Tables, layout: Layout, listing: Listing, is_chosen: bool, name_lists: NameLists) -> Selection:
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
        primary = _consistent(primary)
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
    at_top = [name for name in listing.names if _is_table_only(name) and name.count("/") <= top]
    return any([table.path] == at_top and named([table.file], FILE) for table in tables)


def _consistent(tables: Tables) -> Tables:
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


def _name_lists(found: FoundTables, listing: Listing, request: Request) -> NameLists:
    """The files such as ``classes.txt``, where the tables' labels are numbers."""
    labels = {label for table in found.matched for label in table.labels.values()}
    if not are_numerals(labels):
        return {}
    files = [name for name in found.problems if _CLASS_LIST_NAME.search(posixpath.basename(name).casefold())]
    lists = {table.name: _names_in_table(table) for table in found.unmatched if table.name in files}
    for name in files:
        if name.lower().endswith(TEXT_SUFFIXES):
            with suppress(HcepError):
                text = request.decoder().text(listing.read(name), name)
                lists[name] = keyed_names(text) or lists.get(name) or _names_in_order(text, labels)
    return lists


def _names_in_table(table: Table) -> dict[str, str]:
    """From the one column of numbers and the first of words, of those in which no cell repeats."""
    distinct = [name for name, column in table.cells.items() if are_distinct(column)]
    numbers = [name for name in distinct if are_numerals(table.cells[name])]
    words = [name for name in distinct if name not in numbers]
    if len(numbers) != 1 or not words:  # a second column of numbers may be the one that the labels mean
        return {}
    names = dict(zip(table.cells[numbers[0]], table.cells[words[0]], strict=True))
    is_header_a_row = are_numerals(numbers)
    return {numbers[0]: words[0]} | names if is_header_a_row else names


def _names_in_order(text: str, labels: set[str]) -> dict[str, str]:
    """The items of a list, or else the lines, counted from 0 or from 1 if the labels are exactly those numbers."""
    names = literal(text)
    if names is None:
        names = text.strip().splitlines()
    if is_list_of_names(names):
        for start in (0, 1):
            by_number = {str(number): clean(name) for number, name in enumerate(names, start)}
            if by_number.keys() == labels:
                return by_number
    return {}


def _report_missing_labels(dataset: Dataset, tables: Tables) -> Dataset:
    """A table that says more than the splits may hold the labels under another heading."""
    unlabelled = [table for table in tables if table.has_header and not table.labels]
    if not unlabelled or (dataset.reading.split and not dataset.reading.facts and not dataset.reading.concepts):
        return dataset
    return dataset.warn(
        f"The folders are the classes, as '{unlabelled[0].name}' has no labels. Its columns are "
        f"{listed(unlabelled[0].whole.cells)}. To use one, choose it as the --label-column, or rename it 'label'."
    )


def _report_other_classes(dataset: Dataset, tables: Tables, layout: Layout) -> Dataset:
    """Folders that cut across a table's labels may be the real classes."""
    places = layout.places
    pairs = {(places[name].path, label) for table in tables for name, label in table.labels.items() if name in places}
    n_folders = len({path for path, _ in pairs})
    n_labels = len({label for _, label in pairs})
    if n_folders < 2 or len(pairs) == max(n_folders, n_labels):
        return dataset
    return dataset.warn(
        f"The labels come from {name_some(dataset.reading.tables, 3)}, and not from folders such as "
        f"{name_some(sorted(layout.class_names), 3)}. If those are the classes, choose none as the --table."
    )


def _report_unlisted_images(dataset: Dataset, tables: Tables, layout: Layout) -> Dataset:
    unlisted = layout.images.difference(*(table.images for table in tables))
    unlisted = unlisted.difference(*(table.annotated.files for table in tables if table.annotated))
    if not unlisted:
        return dataset
    folders = sorted({posixpath.dirname(image) or "." for image in unlisted})
    return dataset.with_reading(unused=[*dataset.reading.unused, f"{len(unlisted):,} images in no row"]).warn(
        f"Images that no row of {name_some(dataset.reading.tables, 3)} names are left out: {len(unlisted):,}, "
        f"in {name_some(folders, 3)}."
    )


def _with_unused_tables(reading: Reading, found: FoundTables) -> Reading:
    tables = {name for name in found.problems if _is_table_only(name.partition(":")[0])}
    tables |= {table.name for table in found.matched}
    return replace(reading, unused_tables=sorted(tables.difference(reading.tables)))


def _report_unused_files(dataset: Dataset, listing: Listing, layout: Layout, found: FoundTables) -> Dataset:
    reading = _with_unused_tables(dataset.reading, found)
    warnings = []
    if reading.unused_tables:
        warnings.append(f"The table {name_some(reading.unused_tables)} is not used. Choose tables with --table.")
    known = layout.images | {name.partition(":")[0] for name in [*reading.tables, *reading.unused_tables]}
    known |= {name for table in found.matched if table.annotated for name in table.annotated.files}
    if others := [name for name in listing.names if name not in known]:
        warnings.append(f"Files that are not images were passed over: {name_some(others, 3)}.")
    skipped = [*listing.skipped, *dataset.skipped]
    return replace(dataset, reading=reading, warnings=(*warnings, *dataset.warnings), skipped=skipped)
