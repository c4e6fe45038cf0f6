"""The readers of users' files."""

from pathlib import Path

from hcep_core.datasets.readers import archive, class_names, embeddings_file, folder, label_table
from hcep_core.datasets.readers.base import Reader
from hcep_core.errors import HcepError

READERS: list[Reader] = [
    folder.READER,
    archive.READER,
    label_table.READER,
    embeddings_file.READER,
    class_names.READER,
]

_SAVE = "np.savez('data.npz', embeddings=..., labels=...)"
_CONVERSIONS = {
    (".pt", ".pth"): f"Loading it could run code. Open it with torch.load, and save its arrays with {_SAVE}.",
    (".pkl", ".pickle"): f"Loading it could run code. Open it with pickle.load, and save its arrays with {_SAVE}.",
    (".h5", ".hdf5", ".mat", ".safetensors"): f"Open it in Python, and save its arrays with {_SAVE}.",
    (".7z", ".rar", ".gz", ".bz2", ".xz", ".zst"): "Unpack it, and give what comes out.",
    (".xls", ".ods", ".numbers"): "Save it as .xlsx or .csv.",
    (".arrow", ".feather"): "Save it as .parquet.",
}


def reader_for(path: Path) -> Reader:
    """The first reader that accepts the path."""
    for reader in READERS:
        if reader.accepts(path):
            return reader
    for suffixes, remedy in _CONVERSIONS.items():
        if path.suffix.lower() in suffixes:
            raise HcepError(f"'{path.name}' is not read as it is. {remedy}")
    *others, last = [reader.description for reader in READERS]
    raise HcepError(f"'{path.name}' is no kind of dataset. Give {', '.join(others)}, or {last}.")
