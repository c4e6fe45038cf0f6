"""Embedding images and phrases through a cache on the disk, so that none is embedded twice.

It is one SQLite file. Each batch is a transaction, so a kill loses only one. No workspace depends on it.
"""

import errno
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

import numpy as np

from hcep_core.backbones.base import split_revision
from hcep_core.backbones.batches import Embedded, EncoderSettings, ImageSurvey, embed_batches
from hcep_core.backbones.cluster import embed_on_ray
from hcep_core.backbones.coding import PatchCoder, sample_first
from hcep_core.backbones.images import ImageError, content_key
from hcep_core.backbones.registry import full_spec, is_known_to_stretch, load_backbone, local_folder
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import home
from hcep_core.runtime.progress import Progress, silent

_FILE = "embeddings-1.sqlite"
"""Its number changes with the tables, and with any change in how images or phrases are embedded."""
_TABLES = """
CREATE TABLE IF NOT EXISTS entries (
    content TEXT, encoder TEXT, embedding BLOB, thumbnail BLOB, answer INTEGER, PRIMARY KEY (content, encoder)
);
CREATE TABLE IF NOT EXISTS uses (workspace TEXT, content TEXT, PRIMARY KEY (workspace, content)) WITHOUT ROWID;
"""
_TEXT_BATCH = 32


class CacheKey(NamedTuple):
    content: str
    """A hash of the image's file, or of the phrase."""
    encoder: str
    """A hash of all else that the embedding depends on."""


class CachedImages(NamedTuple):
    """Where a set's images are in the cache, by their number, and why the others are not."""

    keys: dict[int, CacheKey]
    failures: dict[int, str]
    n_embedded: int


def fill_cache(
    settings: EncoderSettings,
    images: ImageSurvey,
    *,
    workspace: str | None = None,
    device: str | None = None,
    ray_address: str | None = None,
    coder: PatchCoder | None = None,
    progress: Progress = silent,
) -> CachedImages:
    """Make sure that the images are in the cache, for a ``workspace``. The model loads only if some are not.

    If most are embedded now, on this machine's CPU, the ``coder`` gets their patch vectors under their keys. Otherwise
    they would be no fair sample to learn a codebook from, or a second pass is cheap.
    """
    keys = _image_keys(settings, images)
    reasons: dict[CacheKey, str] = {}
    with _database() as db:
        if workspace:
            with db:
                uses = ((workspace, key.content) for key in keys.values())
                db.executemany("INSERT OR IGNORE INTO uses VALUES (?, ?)", uses)
        firsts = {key: number for number, key in reversed(keys.items())}
        missing = sorted(number for key, number in firsts.items() if not _has(db, key))
        if not missing:
            return CachedImages(keys, images.failures, 0)
        if ray_address:
            batches = embed_on_ray(ray_address, settings, images.read, missing, device)
        else:
            backbone = load_backbone(settings.spec, device, progress).at(settings.precision)
            if backbone.device != "cpu" or backbone.classes or 2 * len(missing) < len(firsts):
                coder = None
            order = sample_first(missing) if coder else missing
            batches = embed_batches(backbone, images.read, order, settings.preprocessing, bool(coder))
        n_done = 0
        for batch in batches:
            embedded = {keys[number]: item for number, item in batch.items() if isinstance(item, Embedded)}
            _put(db, embedded)
            for key, item in embedded.items():
                if coder and item.patches:
                    coder.add(key, item.patches)
            reasons |= {keys[number]: str(item) for number, item in batch.items() if isinstance(item, ImageError)}
            n_done += len(batch)
            progress("Embedding images", n_done, len(missing))
    # An image that failed takes its copies, which share its key, with it.
    usable = {number: key for number, key in keys.items() if key not in reasons}
    failures = {number: reasons[key] for number, key in keys.items() if key in reasons}
    return CachedImages(usable, images.failures | failures, n_done - len(reasons))


def read_cached(keys: Iterable[CacheKey]) -> Iterator[Embedded]:
    """The entries, in order. Raises LookupError for one that is not there."""
    query = "SELECT embedding, thumbnail, answer FROM entries WHERE content = ? AND encoder = ?"
    with _database() as db:
        for key in keys:
            if (row := db.execute(query, key).fetchone()) is None:
                raise LookupError(key)
            vector, thumbnail, answer = row
            yield Embedded(np.frombuffer(vector, "<f4"), thumbnail, answer)


def embed_texts(spec: str, texts: Sequence[str], device: str | None = None, progress: Progress = silent) -> np.ndarray:
    """Unit embeddings (n, d) of phrases. The model loads only if some are not in the cache."""
    keys = dict(zip(texts, _text_keys(spec, texts), strict=True))
    with _database() as db:
        missing = [text for text, key in keys.items() if not _has(db, key)]
        for start in range(0, len(missing), _TEXT_BATCH):
            backbone = load_backbone(spec, device, progress)
            progress("Embedding text", start, len(missing))
            batch = missing[start : start + _TEXT_BATCH]
            vectors = backbone.embed_texts(batch)
            _put(db, {keys[text]: Embedded(vector) for text, vector in zip(batch, vectors, strict=True)})
    return cached_texts(spec, texts)


def cached_texts(spec: str, texts: Sequence[str]) -> np.ndarray:
    """Embeddings (n, d) of phrases embedded earlier. Raises LookupError if one was not."""
    return np.stack([entry.vector for entry in read_cached(_text_keys(spec, texts))])


def rename_in_cache(workspace: str, new_name: str) -> None:
    with _database() as db, db:
        db.execute("UPDATE OR REPLACE uses SET workspace = ? WHERE workspace = ?", (new_name, workspace))


def erase_from_cache(workspace: str) -> None:
    """Overwrite the entries of the images that no other workspace has read."""
    only_its_own = "SELECT content FROM uses GROUP BY content HAVING count(*) = 1 AND min(workspace) = ?"
    with _database() as db:
        db.execute("PRAGMA secure_delete = ON")
        with db:
            n_erased = db.execute(f"DELETE FROM entries WHERE content IN ({only_its_own})", (workspace,)).rowcount
            db.execute("DELETE FROM uses WHERE workspace = ?", (workspace,))
        if n_erased:
            with suppress(sqlite3.Error):  # it only hands the space back, and needs room for a copy
                db.execute("VACUUM")


def _image_keys(settings: EncoderSettings, images: ImageSurvey) -> dict[int, CacheKey]:
    """An intensity window counts only for the images that it applies to."""
    spec, precision, preprocessing = settings
    crops = preprocessing.crop and not is_known_to_stretch(spec)
    common = (_model_identity(spec), precision, crops, preprocessing.legacy_decoding)
    sample_types = {header.sample_type for header in images.headers.values()}
    encoders = {kind: _hash(*common, kind and preprocessing.windows.get(kind)) for kind in sample_types}
    return {n: CacheKey(images.contents[n], encoders[header.sample_type]) for n, header in images.headers.items()}


def _text_keys(spec: str, texts: Sequence[str]) -> list[CacheKey]:
    encoder = _hash(_model_identity(spec))
    return [CacheKey(_hash(text), encoder) for text in texts]


def _model_identity(spec: str) -> object:
    """Retraining into the same folder makes a new model, and so does a new revision."""
    folder = local_folder(split_revision(spec)[0])
    files = folder.iterdir() if folder and folder.is_dir() else ()
    return full_spec(spec), sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files)


def _hash(*values: object) -> str:
    return content_key(json.dumps(values).encode())


def _has(db: sqlite3.Connection, key: CacheKey) -> bool:
    return db.execute("SELECT 1 FROM entries WHERE content = ? AND encoder = ?", key).fetchone() is not None


def _put(db: sqlite3.Connection, entries: Mapping[CacheKey, Embedded]) -> None:
    rows = [(*key, item.vector.astype("<f4").tobytes(), item.thumbnail, item.answer) for key, item in entries.items()]
    with db:
        db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?, ?)", rows)


@contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    """The open cache. SQLite's errors become messages."""
    path = home() / "cache" / _FILE
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        for outdated in set(path.parent.glob("*.sqlite")) - {path}:  # nothing else would erase its thumbnails
            outdated.unlink(missing_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=60)) as db:
            db.executescript(_TABLES)
            yield db
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            raise OSError(errno.ENOSPC, "No space left on device") from error
        raise HcepError(
            f"The embedding cache failed ({error}). Check the disk's free space, or delete {path}: "
            "no workspace depends on it."
        ) from error
