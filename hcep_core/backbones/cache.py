"""Embeddings and thumbnails already computed, keyed by content and backbone."""

import errno
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from hcep_core.backbones.base import split_revision
from hcep_core.backbones.batches import EncoderSettings, FailedImage, ImageSurvey, Outcome, embed_batches
from hcep_core.backbones.cluster import embed_on_ray
from hcep_core.backbones.images import KEY_LENGTH, Header, Preprocessing, content_key
from hcep_core.backbones.registry import PRESETS, is_known_to_stretch, load_backbone, local_folder
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import home
from hcep_core.runtime.precision import FLOAT32
from hcep_core.runtime.progress import Progress, silent

_TABLES = """
CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, embedding BLOB, thumbnail BLOB);
CREATE TABLE IF NOT EXISTS uses (workspace TEXT, content TEXT, PRIMARY KEY (workspace, content)) WITHOUT ROWID;
"""


def image_key(content: str, header: Header, preprocessing: Preprocessing, overrides_crop: bool) -> str:
    """The content's key, and a mark for each choice that changes what the model sees of this image."""
    marks = ["converted"] if header.is_converted else []
    if overrides_crop:
        marks.append("whole")
    if not preprocessing.legacy_decoding:
        marks += ["pages"] if header.n_frames > 1 else []
        marks += [repr(preprocessing.windows.get(header.sample_type))] if header.sample_type else []
    return "-".join([content, *marks])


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

    def __init__(self, spec: str | Path, precision: str = FLOAT32) -> None:
        self.path = spec if isinstance(spec, Path) else _path(spec, precision)
        with self._explained():
            self._db = sqlite3.connect(self.path, timeout=60)
            self._db.executescript(_TABLES)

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

    def note_use(self, workspace: str, contents: Iterable[str]) -> None:
        """Record whose images these are, so that they go when the last workspace that has read them is deleted."""
        with self._explained(), self._db:
            self._db.executemany("INSERT OR IGNORE INTO uses VALUES (?, ?)", ((workspace, each) for each in contents))

    def rename_user(self, workspace: str, new_name: str) -> None:
        with self._explained(), self._db:
            self._db.execute("UPDATE OR REPLACE uses SET workspace = ? WHERE workspace = ?", (new_name, workspace))

    def uses(self) -> list[tuple[str, str]]:
        """Pairs of a workspace and a content key."""
        with self._explained():
            return self._db.execute("SELECT workspace, content FROM uses").fetchall()

    def image_vectors(self) -> Iterator[tuple[str, np.ndarray]]:
        """Each with its content key."""
        with self._explained():
            for key, vector in self._db.execute("SELECT key, embedding FROM entries WHERE length(thumbnail)"):
                yield key[:KEY_LENGTH], np.frombuffer(vector, "<f4")

    def erase(self, workspace: str, contents: Iterable[str]) -> None:
        """Remove a workspace's uses, and overwrite every entry of these images."""
        with self._explained():
            self._db.execute("PRAGMA secure_delete = ON")
            with self._db:
                self._db.execute("DELETE FROM uses WHERE workspace = ?", (workspace,))
                ranges = ((content, f"{content}~") for content in contents)
                n_erased = self._db.executemany("DELETE FROM entries WHERE key >= ? AND key < ?", ranges).rowcount
        if n_erased > 0:
            with suppress(sqlite3.Error):  # it only hands the space back, and needs room for a copy
                self._db.execute("VACUUM")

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


def all_caches() -> Iterator[EmbeddingCache]:
    for path in sorted((home() / "cache").glob("*.sqlite")):
        with EmbeddingCache(path) as cache:
            yield cache


_TEXT_BATCH = 32
_ANSWER = "-answer"


@dataclass
class CachedImages:
    """Where a dataset's images are in the cache, by their number, and why the others are not."""

    keys: dict[int, str] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)
    n_embedded: int = 0
    answers: dict[int, int] = field(default_factory=dict)
    """Those of a classifier."""


def fill_cache(
    settings: EncoderSettings,
    images: ImageSurvey,
    *,
    workspace: str | None = None,
    device: str | None = None,
    classifies: bool = False,
    ray_address: str | None = None,
    progress: Progress = silent,
) -> CachedImages:
    """Make sure that the images are in the cache, for a ``workspace``. The model loads only if some are not."""
    spec, precision, preprocessing = settings
    overrides_crop = not preprocessing.crop and not is_known_to_stretch(spec)
    keys = {
        n: image_key(images.contents[n], header, preprocessing, overrides_crop) for n, header in images.headers.items()
    }
    found = CachedImages(keys, images.failures)
    with EmbeddingCache(spec, precision) as cache:
        if workspace:
            cache.note_use(workspace, images.contents.values())
        firsts = {key: number for number, key in reversed(keys.items())}
        missing = sorted(
            n for key, n in firsts.items() if key not in cache or (classifies and key + _ANSWER not in cache)
        )
        if missing:
            if ray_address:
                batches = embed_on_ray(ray_address, settings, images.read, missing, device)
            else:
                backbone = load_backbone(spec, device, progress).at(precision)
                batches = embed_batches(backbone, images.read, missing, preprocessing)
            found = _store(cache, found, batches, len(missing), classifies, progress)
        if classifies:
            found.answers = {number: int(cache.get(key + _ANSWER).vector[0]) for number, key in found.keys.items()}
    return found


def _store(
    cache: EmbeddingCache,
    found: CachedImages,
    batches: Iterable[list[Outcome]],
    total: int,
    classifies: bool,
    progress: Progress,
) -> CachedImages:
    """Put the batches in the cache. An image that failed takes its copies, which share its key, with it."""
    reasons: dict[str, str] = {}
    n_embedded = 0
    for batch in batches:
        entries = {}
        answers = {}
        for image in batch:
            key = found.keys[image.number]
            if isinstance(image, FailedImage):
                reasons[key] = image.reason
            else:
                entries[key] = CacheEntry(image.vector, image.thumbnail)
                answers[key + _ANSWER] = CacheEntry(np.array([image.answer]))
        cache.put(entries | answers if classifies else entries)
        n_embedded += len(entries)
        progress("Embedding images", n_embedded + len(reasons), total)
    keys = {number: key for number, key in found.keys.items() if key not in reasons}
    failures = {number: reasons[key] for number, key in found.keys.items() if key in reasons}
    return CachedImages(keys, found.failures | failures, n_embedded)


def embed_texts(spec: str, texts: Sequence[str], device: str | None = None, progress: Progress = silent) -> np.ndarray:
    """Unit embeddings (n, d) of phrases. The model loads only if some are not in the cache."""
    with EmbeddingCache(spec) as cache:
        missing = [text for text in dict.fromkeys(texts) if _text_key(spec, text) not in cache]
        for start in range(0, len(missing), _TEXT_BATCH):
            backbone = load_backbone(spec, device, progress)
            progress("Embedding text", start, len(missing))
            batch = missing[start : start + _TEXT_BATCH]
            vectors = backbone.embed_texts(batch)
            cache.put({_text_key(spec, text): CacheEntry(vector) for text, vector in zip(batch, vectors, strict=True)})
    return cached_texts(spec, texts)


def cached_texts(spec: str, texts: Sequence[str]) -> np.ndarray:
    """Embeddings (n, d) of phrases embedded earlier. Raises LookupError if one was not."""
    with EmbeddingCache(spec) as cache:
        return np.stack([cache.get(_text_key(spec, text)).vector for text in texts])


def _text_key(spec: str, text: str) -> str:
    if "siglip2" in spec.casefold():  # release 1.0.0 embedded its capitals wrongly
        text = text.lower()
    return content_key(b"text:" + text.encode())
