"""Embeddings and thumbnails already computed, keyed by content and backbone."""

import errno
import hashlib
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from hcep_core.backbones.images import needs_conversion
from hcep_core.backbones.loader import split_revision
from hcep_core.backbones.precision import FLOAT32
from hcep_core.backbones.registry import PRESETS, local_folder
from hcep_core.errors import HcepError
from hcep_core.locations import home


def content_key(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def image_key(data: bytes) -> str:
    """Release 1.0.0 converted some images wrongly, so those have keys that it never used."""
    return content_key(data) + ("-converted" if needs_conversion(data) else "")


def _path(spec: str, precision: str) -> Path:
    """One for each model. Retraining into the same folder makes a new model, and so does a new revision."""
    name, revision = split_revision(spec)
    identity = name
    folder = local_folder(name)
    if folder is not None and folder.is_dir():
        identity += str(sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in folder.iterdir()))
    plain = home() / "cache" / content_key(identity.encode())
    plain.parent.mkdir(parents=True, exist_ok=True)
    marks = [] if precision == FLOAT32 else [precision]
    if revision:
        # The first revision that is met takes the plain name, and with it whatever was cached under that.
        first = plain.with_suffix(".revision")
        if not first.exists():
            first.write_text(PRESETS[name].revision or revision if name in PRESETS else revision)
        marks += [] if first.read_text() == revision else [revision]
    return plain.with_name("-".join([plain.name, *marks]) + ".sqlite")


class CacheEntry(NamedTuple):
    vector: np.ndarray
    thumbnail: bytes = b""


class EmbeddingCache:
    """An SQLite file for a backbone and precision. A ``put`` is a transaction, so a kill loses only one batch."""

    def __init__(self, spec: str, precision: str = FLOAT32) -> None:
        self.path = _path(spec, precision)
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
        """Release 1.0.0 could store NaN, which counts as absent."""
        with self._explained():
            row = self._db.execute("SELECT embedding FROM entries WHERE key = ?", (key,)).fetchone()
        return row is not None and bool(np.isfinite(np.frombuffer(row[0], "<f4")).all())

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
