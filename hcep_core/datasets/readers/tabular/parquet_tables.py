"""Parquet tables, whose images may lie in them, as Hugging Face publishes its datasets."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import IO, Any

import numpy as np

from hcep_core.backbones.images import ImageError
from hcep_core.datasets.readers.tabular.label_cells import told_apart
from hcep_core.datasets.readers.tabular.table import Pictures, Table
from hcep_core.errors import HcepError, name_some
from hcep_core.tables import cell_text

_LONGEST_LIST = 32
_lock = threading.Lock()


def parquet_table(opened: Callable[[], IO[bytes]], path: str) -> Table:
    """The images are left in the file until they are asked for."""
    import pyarrow
    import pyarrow.parquet

    try:
        with opened() as file:
            return _read(pyarrow.parquet.ParquetFile(file), opened, path)
    except (pyarrow.ArrowException, OSError) as error:
        raise HcepError(f"'{path}' is not a readable Parquet file ({error}). Save or fetch it again.") from error


def _read(parquet: Any, opened: Callable[[], IO[bytes]], path: str) -> Table:
    class_names = _class_names(parquet.schema_arrow.metadata or {})
    columns = {}
    pictures = None
    unused = []
    n_rows = parquet.metadata.num_rows
    for field in parquet.schema_arrow:
        kind = str(field.type)
        if "binary" in kind or kind.startswith("struct<path"):
            if pictures or "list" in kind:
                unused.append(field.name)
                continue
            has_paths = "path:" in kind
            paths = parquet.read([f"{field.name}.path"]).flatten()[0].to_pylist() if has_paths else [""] * n_rows
            columns[field.name] = list(map(cell_text, paths))
            if "binary" in kind and _holds_bytes(parquet, field.name):
                pictures = Pictures(field.name, _picture_reader(parquet, opened, field.name))
        elif "struct" in kind or ("list" in kind and any(word in kind for word in ("float", "double"))):
            unused.append(field.name)
        else:
            values = parquet.read([field.name])[0].to_pylist()
            columns[field.name] = [_text(value, class_names.get(field.name)) for value in values]
    warnings = [f"The column {name_some(unused)} of '{path}' is no text or number, and is not used."] if unused else []
    return Table(path, columns, range(1, n_rows + 1), pictures=pictures, warnings=warnings)


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """Hugging Face stores a class as a number, and the names beside the table."""
    with suppress(LookupError, ValueError, TypeError, AttributeError):
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {name: told_apart(feature["names"]) for name, feature in features.items() if "names" in feature}
    return {}


def _text(value: Any, names: list[str] | None) -> str:
    if isinstance(value, list):
        return "|".join(_text(item, names) for item in value[:_LONGEST_LIST])
    if names and isinstance(value, int):
        return cell_text(names[value]) if 0 <= value < len(names) else ""
    return cell_text(value)


def _bytes_of(value: Any) -> bytes | None:
    return value.get("bytes") if isinstance(value, dict) else value


def _holds_bytes(parquet: Any, column: str) -> bool:
    """Not if it has only the paths of files beside it."""
    first = next(parquet.iter_batches(8, columns=[column]), None)
    return first is not None and any(map(_bytes_of, first[0].to_pylist()))


def _picture_reader(parquet: Any, opened: Callable[[], IO[bytes]], column: str) -> Callable[[int], bytes]:
    sizes = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
    starts = np.cumsum([0, *sizes])

    def read(row: int) -> bytes:
        group = int(np.searchsorted(starts, row, "right")) - 1
        try:
            with _lock:
                cells = _row_group(opened, column, group)
        except Exception as error:  # Arrow and each decompressor have their own errors
            raise ImageError(f"the Parquet file is damaged here ({error})") from error
        return _bytes_of(cells[row - starts[group]].as_py()) or b""

    return read


@lru_cache(2)
def _row_group(opened: Callable[[], IO[bytes]], column: str, group: int) -> Any:
    """Images are read in order, but for a few threads' lead."""
    import pyarrow.parquet

    with opened() as file:
        return pyarrow.parquet.ParquetFile(file).read_row_group(group, [column])[0]
