"""The readers of users' files."""

from pathlib import Path

from hcep_core.datasets.readers import class_names, embeddings_file, folder, label_table, zip_file
from hcep_core.datasets.readers.base import Reader
from hcep_core.errors import HcepError

READERS: list[Reader] = [
    folder.READER,
    zip_file.READER,
    label_table.READER,
    embeddings_file.READER,
    class_names.READER,
]


def reader_for(path: Path) -> Reader:
    """The first reader that accepts the path."""
    for reader in READERS:
        if reader.accepts(path):
            return reader
    *others, last = [reader.description for reader in READERS]
    raise HcepError(f"'{path.name}' is no kind of dataset. Give {', '.join(others)}, or {last}.")
