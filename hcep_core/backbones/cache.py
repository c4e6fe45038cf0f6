"""Embeddings and thumbnails already computed, keyed by content and backbone."""

import errno
import hashlib
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np

from hcep_core.backbones.images import needs_conversion
from hcep_core.backbones.registry import local_folder
from hcep_core.errors import HcepError
from hcep_core.locations import home


def content_key(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def image_key(data: bytes) -> str:
    """Release 1.0.0 converted some images wrongly, so those have keys that it never used."""
    return content_key(data) + ("-converted" if needs_conversion(data) else "")


def _identity(spec: str) -> str:
    """The spec, with the state of its folder if it has one: retraining into the same folder makes a new model."""
    folder = local_folder(spec)
    if folder is None or not folder.is_dir():
        return spec
    files = sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in folder.iterdir())
    return spec + str(files)


class CacheEntry(NamedTuple):
    vector: np.ndarray
    thumbnail: bytes = b""


class EmbeddingCache:
    """One SQLite file a backbone. Each ``put`` is a transaction, so a kill loses only the batch in hand."""

    def __init__(self, spec: str) -> None:
        self.path = home() / "cache" / f"{content_key(_identity(spec).encode())}.sqlite"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._db = sqlite3.connect(self.path, timeout=60)
            self._db.execute(
                "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, embedding BLOB, thumbnail BLOB)"
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self._db.close()

    def __contains__(self, key: str) -> bool:
        with self._explained():
            return self._db.execute("SELECT 1 FROM entries WHERE key = ?", (key,)).fetchone() is not None

    def get(self, key: str) -> CacheEntry:
        with self._explained():
            row = self._db.execute("SELECT embedding, thumbnail FROM entries WHERE key = ?", (key,)).fetchone()
        if row is None:
            raise LookupError(key)
        vector, thumbnail = row
        return CacheEntry(np.frombuffer(vector, "<f4"), thumbnail)

    def put(self, entries: Mapping[str, CacheEntry]) -> None:
        rows = [(key, entry.vector.astype("<f4").tobytes(), entry.thumbnail) for key, entry in entries.items()]
        with self._explained(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise OSError(errno.ENOSPC, "No space left on device") from error
            raise HcepError(
                f"The embedding cache failed ({error}). Check the disk's free space, or delete {self.path}: "
                "no workspace depends on it."
            ) from error
