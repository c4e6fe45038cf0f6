"""From a file of any tabular format to its tables."""

from collections.abc import Callable
from dataclasses import replace
from typing import IO

from hcep_core.datasets.readers.tabular.json_tables import json_table
from hcep_core.datasets.readers.tabular.parquet_tables import parquet_table
from hcep_core.datasets.readers.tabular.table import Table, list_in, table_in
from hcep_core.decoding import Decoder
from hcep_core.tables import TABLE_SUFFIXES, read_named_sheets

PLAIN_SUFFIXES = (*TABLE_SUFFIXES, ".jsonl", ".ndjson", ".parquet")
"""Of files that can be nothing but tables."""
OPEN_SUFFIXES = (".txt", ".json")
"""Of files that may be anything."""


def read_tables(opened: Callable[[], IO[bytes]], path: str, decoder: Decoder) -> list[Table]:
    """One, or one for each sheet that is not empty."""
    name = path.lower()
    if name.endswith(".parquet"):
        return [parquet_table(opened, path)]
    with opened() as file:
        data = file.read()
    if name.endswith((".json", ".jsonl", ".ndjson")):
        tables = [json_table(decoder.text(data, path), path)]
    else:
        sheets = {title: rows for title, rows in read_named_sheets(data, path, decoder).items() if any(map(any, rows))}
        if name.endswith(".txt"):
            tables = [list_in(rows, path) for rows in sheets.values()]
        else:
            tables = [table_in(rows, path, title if len(sheets) > 1 else "") for title, rows in sheets.items()]
    return [replace(table, warnings=decoder.warnings) for table in tables]
