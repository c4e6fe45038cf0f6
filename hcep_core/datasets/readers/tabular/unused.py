"""Warnings about the tables, folders, images and other files of a source that went unused."""

import posixpath
from dataclasses import replace

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.listings import Listing
from hcep_core.datasets.readers.class_folders import Layout
from hcep_core.datasets.readers.tabular.formats import is_table_only
from hcep_core.datasets.readers.tabular.matching import (
    FoundTables,
    Tables,
)
from hcep_core.datasets.readers.tabular.roles import listed
from hcep_core.datasets.reading import Reading
from hcep_core.runtime.errors import name_some


def report_missing_labels(dataset: Dataset, tables: Tables) -> Dataset:
    """A table that says more than the splits may hold the labels under another heading."""
    unlabelled = [table for table in tables if table.has_header and not table.labels]
    if not unlabelled or (dataset.reading.split and not dataset.reading.facts and not dataset.reading.concepts):
        return dataset
    return dataset.warn(
        f"The folders are the classes, as '{unlabelled[0].name}' has no labels. Its columns are "
        f"{listed(unlabelled[0].whole.cells)}. To use one, choose it as the --label-column, or rename it 'label'."
    )


def report_other_classes(dataset: Dataset, tables: Tables, layout: Layout) -> Dataset:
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


def report_unlisted_images(dataset: Dataset, tables: Tables, layout: Layout) -> Dataset:
    unlisted = layout.images.difference(*(table.images for table in tables))
    unlisted = unlisted.difference(*(table.annotated.files for table in tables if table.annotated))
    if not unlisted:
        return dataset
    folders = sorted({posixpath.dirname(image) or "." for image in unlisted})
    return dataset.with_reading(unused=[*dataset.reading.unused, f"{len(unlisted):,} images in no row"]).warn(
        f"Images that no row of {name_some(dataset.reading.tables, 3)} names are left out: {len(unlisted):,}, "
        f"in {name_some(folders, 3)}."
    )


def with_unused_tables(reading: Reading, found: FoundTables) -> Reading:
    tables = {name for name in found.problems if is_table_only(name.partition(":")[0])}
    tables |= {table.name for table in found.matched}
    return replace(reading, unused_tables=sorted(tables.difference(reading.tables)))


def report_unused_files(dataset: Dataset, listing: Listing, layout: Layout, found: FoundTables) -> Dataset:
    reading = with_unused_tables(dataset.reading, found)
    warnings = []
    if reading.unused_tables:
        warnings.append(f"The table {name_some(reading.unused_tables)} is not used. Choose tables with --table.")
    known = layout.images | {name.partition(":")[0] for name in [*reading.tables, *reading.unused_tables]}
    known |= {name for table in found.matched if table.annotated for name in table.annotated.files}
    if others := [name for name in listing.names if name not in known]:
        warnings.append(f"Files that are not images were passed over: {name_some(others, 3)}.")
    skipped = [*listing.skipped, *dataset.skipped]
    return replace(dataset, reading=reading, warnings=(*warnings, *dataset.warnings), skipped=skipped)
