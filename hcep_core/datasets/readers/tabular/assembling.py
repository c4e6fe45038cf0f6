"""A dataset from matched tables, led by them or by the class folders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hcep_core.datasets.dataset import UNSPLIT, Dataset
from hcep_core.datasets.readers.class_folders import Layout
from hcep_core.datasets.readers.split_folders import splits_in_paths
from hcep_core.datasets.readers.tabular.frame import Frame, broken_rows, check_no_misnamed_labels, to_dataset
from hcep_core.datasets.readers.tabular.locating import Locator
from hcep_core.datasets.readers.tabular.matching import Matched
from hcep_core.datasets.readers.tabular.merging import file_names, merge, picture_reader, repeats, splits_by_table
from hcep_core.datasets.readers.tabular.roles import are_numerals, assign_roles
from hcep_core.datasets.reading import NONE, Choices, Reading, ReadingError
from hcep_core.errors import HcepError, name_some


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
