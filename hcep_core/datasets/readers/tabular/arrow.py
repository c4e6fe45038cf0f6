"""Reading and rewriting Parquet and Arrow files, as Hugging Face's datasets are stored."""

import io
import json
import re
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any
from urllib.parse import unquote

import numpy as np

from hcep_core.backbones.images import ImageError
from hcep_core.datasets.labels import distinct_names
from hcep_core.datasets.readers.tabular.formats import ImageColumn, Opener, Table, text_frame
from hcep_core.files.headings import EMBEDDINGS, mentions_embedding, named
from hcep_core.files.tables import cell_text
from hcep_core.runtime.errors import HcepError

ARROW_SUFFIXES = (".parquet", ".arrow", ".feather")
_PARQUET = b"PAR1"
_LONGEST_LIST = 32
_PARTITION = re.compile(r"([^/=]+)=([^/]*)/")
"""A folder such as ``label=cat``, which stands for a column."""
_row_group_lock = threading.Lock()


def arrow_table(opened: Opener, path: str) -> Table:
    """Images that it holds stay in the file until they are asked for."""
    import pyarrow
    import pyarrow.parquet

    try:
        with opened() as file:
            if file.read(4) != _PARQUET and not path.lower().endswith(".parquet"):
                whole = read_arrow(opened)
                return _as_table(
                    path, whole.schema, len(whole), partial(_field, whole), lambda name: whole[name].__getitem__
                )
            parquet = pyarrow.parquet.ParquetFile(file)

            def column(name: str) -> Any:
                return _field(parquet.read([name]), name)

            n_rows = parquet.metadata.num_rows
            return _as_table(path, parquet.schema_arrow, n_rows, column, partial(_by_row, parquet, opened))
    except (pyarrow.ArrowException, OSError) as error:
        kind = "Parquet" if path.lower().endswith(".parquet") else "Arrow"
        raise HcepError(f"'{path}' is not a readable {kind} file ({error}). Save or fetch it again.") from error


def read_arrow(opened: Opener) -> Any:
    """A file on the disk is mapped into memory."""
    import pyarrow

    with opened() as file:
        is_on_disk = hasattr(file, "raw")
        source = pyarrow.memory_map(str(file.name)) if is_on_disk else pyarrow.BufferReader(file.read())
    is_stream = source.read_at(6, 0) != b"ARROW1"
    return (pyarrow.ipc.open_stream if is_stream else pyarrow.ipc.open_file)(source).read_all()


def nested_column(opened: Opener, name: str) -> Any:
    """A table of this column alone, if it holds records. A damaged file has none, and ``arrow_table`` says why."""
    import pyarrow.parquet

    with suppress(pyarrow.ArrowException, OSError, KeyError), opened() as file:
        is_parquet = file.read(4) == _PARQUET
        column = pyarrow.parquet.ParquetFile(file).read([name]) if is_parquet else read_arrow(opened).select([name])
        return column if "struct" in str(column.field(name).type) else None
    return None


def read_whole(data: bytes) -> Any:
    import pyarrow.parquet

    if data.startswith(_PARQUET):
        return pyarrow.parquet.read_table(pyarrow.BufferReader(data))
    return read_arrow(lambda: io.BytesIO(data))


def rewritten(data: bytes, columns: Mapping[str, Sequence[Any]], dropped: Collection[int]) -> bytes:
    """The file with these columns in place of its own, and without these rows, which count from 0."""
    import pyarrow.parquet

    whole = read_whole(data)
    for name, values in columns.items():
        field = whole.field(name)
        whole = whole.set_column(whole.schema.get_field_index(name), field, pyarrow.array(values, field.type))
    whole = whole.filter([row not in dropped for row in range(len(whole))])
    file = io.BytesIO()
    if data.startswith(_PARQUET):
        with pyarrow.parquet.ParquetWriter(file, whole.schema) as writer:
            if len(whole):  # some readers fail on an empty row group
                writer.write_table(whole)
    else:
        new_writer = pyarrow.ipc.new_file if data.startswith(b"ARROW1") else pyarrow.ipc.new_stream
        with new_writer(file, whole.schema) as writer:
            writer.write_table(whole)
    return file.getvalue()


def _field(table: Any, name: str) -> Any:
    """A column, or a field of one, such as ``image.path``."""
    return (table if name in table.column_names else table.flatten())[name]


def _as_table(
    path: str, schema: Any, n_rows: int, column: Callable[[str], Any], by_row: Callable[[str], Callable[[int], Any]]
) -> Table:
    class_names = hugging_face_classes(schema)
    columns, vectors, unused = {}, {}, []
    images = None
    for field in schema:
        name, kind = field.name, str(field.type)
        is_image = "binary" in kind or kind.startswith("struct<path")
        if is_image and not images and "list" not in kind:
            paths = column(f"{name}.path").to_pylist() if "path:" in kind else [""] * n_rows
            columns[name] = list(map(cell_text, paths))
            images = _image_column(name, by_row(name), n_rows) if "binary" in kind else None
        elif _may_be_vectors(name, kind) and (matrix := _matrix(column(name))) is not None:
            vectors[name] = matrix
        elif is_image or re.search("struct|list.*(float|double)", kind):
            unused.append(name)
        else:
            columns[name] = [_text(value, class_names.get(name)) for value in column(name).to_pylist()]
    for key, value in _PARTITION.findall(path):
        columns.setdefault(unquote(key), [unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")] * n_rows)
    numbers = {str(number): own for names in list(class_names.values())[:1] for number, own in enumerate(names)}
    cells = text_frame(columns, range(1, n_rows + 1))
    return Table(path, cells, image_column=images, vectors=vectors, class_numbers=numbers, unused=unused)


def _may_be_vectors(name: str, kind: str) -> bool:
    """Lists of floats. Under the name of an embedding, also quantised ones, and batches of one."""
    if named([name], EMBEDDINGS) or mentions_embedding(name):
        return bool(re.match(r"(\w*list<\w+: )+(halffloat|float|double|u?int)", kind))
    return bool(re.match(r"\w*list<\w+: (halffloat|float|double)", kind))


def _matrix(column: Any) -> np.ndarray | None:
    """None unless the lists are of one length. A missing one is a row of NaN."""
    from pyarrow import compute

    lengths = compute.list_value_length(column).fill_null(0).to_numpy()
    if len(set(lengths) - {0}) != 1:
        return None
    values = compute.list_flatten(column)
    if "list" in str(values.type):
        return _matrix(values) if (lengths == 1).all() else None
    matrix = np.full((len(lengths), lengths.max()), np.nan, np.float32)
    matrix[lengths > 0] = values.to_numpy().reshape(-1, lengths.max())
    return matrix


def hugging_face_classes(schema: Any, within: str = "") -> dict[str, list[str]]:
    """By column, or by field ``within`` one, the names of the classes that it stores as numbers, alone or in lists."""

    def item_of(feature: Any) -> Any:
        return feature[0] if isinstance(feature, list) else feature.get("feature", feature)

    with suppress(LookupError, ValueError, TypeError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        items = {name: item_of(own) for name, own in (item_of(features[within]) if within else features).items()}
        return {name: distinct_names(item["names"]) for name, item in items.items() if "names" in item}
    return {}


def _text(value: Any, class_names: list[str] | None) -> str:
    if isinstance(value, list):
        return "|".join(_text(item, class_names) for item in value[:_LONGEST_LIST])
    if class_names and isinstance(value, int):
        return cell_text(class_names[value]) if 0 <= value < len(class_names) else ""
    return cell_text(value)


def _image_column(name: str, cell_at: Callable[[int], Any], n_rows: int) -> ImageColumn | None:
    """None if it has no bytes, but only the paths of files beside it."""

    def read(row: int) -> bytes:
        try:
            value = cell_at(row).as_py()
        except Exception as error:  # Arrow and each decompressor have their own errors
            raise ImageError(f"the Parquet file is damaged here ({error})") from error
        return (value.get("bytes") if isinstance(value, dict) else value) or b""

    return ImageColumn(name, read) if any(map(read, range(min(n_rows, 8)))) else None


def _by_row(parquet: Any, opened: Opener, column: str) -> Callable[[int], Any]:
    starts = np.cumsum([0, *(parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups))])

    def cell_at(row: int) -> Any:
        group = int(np.searchsorted(starts, row, "right")) - 1
        with _row_group_lock:
            return _row_group(opened, column, group)[row - starts[group]]

    return cell_at


@lru_cache(2)
def _row_group(opened: Opener, column: str, group: int) -> Any:
    """Two are cached, as threads read the images nearly in order."""
    import pyarrow.parquet

    with opened() as file:
        return pyarrow.parquet.ParquetFile(file).read_row_group(group, [column])[0]
