"""Finding the annotations in a listing, each set as a table. A new format needs a function, and a place in FORMATS."""

import json

from hcep_core.datasets.dataset import SHAPES, TAGS
from hcep_core.datasets.readers.annotated.coco import find_coco
from hcep_core.datasets.readers.annotated.cvat import find_cvat
from hcep_core.datasets.readers.annotated.documents import AnnotatedImage, AnnotatedSet, Documents
from hcep_core.datasets.readers.annotated.fiftyone import find_fiftyone
from hcep_core.datasets.readers.annotated.hugging_face import find_hugging_face
from hcep_core.datasets.readers.annotated.voc import find_voc
from hcep_core.datasets.readers.annotated.webdataset import find_webdataset
from hcep_core.datasets.readers.annotated.yolo import find_yolo
from hcep_core.datasets.readers.tabular.formats import ImageColumn, Table, text_frame
from hcep_core.files.tables import columns_of
from hcep_core.runtime.errors import HcepError

FORMATS = [find_yolo, find_voc, find_cvat, find_webdataset, find_coco, find_fiftyone, find_hugging_face]
"""A file goes to the first that takes it."""


def annotated_tables(documents: Documents) -> tuple[list[Table], HcepError | None]:
    """If a file cannot be read, there are none, but its error. It may be a stray in a source of another kind."""
    tables = []
    try:
        for find in FORMATS:
            for found in find(documents):
                documents.names.difference_update(found.files)
                tables.append(_as_table(found))
    except HcepError as error:
        return [], error
    return tables, None


def _as_table(found: AnnotatedSet) -> Table:
    records = list(map(_record, found.images))
    columns = {name: [record.get(name, "") for record in records] for name in columns_of(records)}
    cells = text_frame(columns, range(1, len(records) + 1))
    return Table(
        found.name,
        cells,
        image_column=ImageColumn("file", found.read_held) if found.read_held else None,
        warnings=found.warnings,
        annotated=found,
        class_numbers=found.class_numbers,
        unused=found.unused,
    )


def _record(image: AnnotatedImage) -> dict[str, str]:
    main = image.main
    record = {"file": image.file, **(main.above if main else {}), "label": main.label if main else "", **image.facts}
    if shapes := [own.shape for own in image.annotations if own.shape]:
        record[SHAPES] = json.dumps(shapes, separators=(",", ":"))
    return record | {TAGS: "|".join(dict.fromkeys(own.label for own in image.annotations))}
