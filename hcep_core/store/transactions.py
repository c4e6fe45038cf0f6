"""Changing a workspace safely: locks between processes, and atomic writes.

New artifacts are written aside, in a draft, and one rename of the manifest makes them current.
"""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

from filelock import FileLock, Timeout

from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import home
from hcep_core.store.files import write_json
from hcep_core.store.manifest import (
    FORMAT,
    MANIFEST,
    MANIFEST_COPY,
    Artifact,
    BuildMetadata,
    Manifest,
    files_in,
    locate,
    own_folder,
    read_manifest,
    salvage_manifest,
)
from hcep_core.version import __version__


class ChangedMeanwhileError(HcepError):
    """What a write was made from is no longer current."""


def _lock(name: str) -> FileLock:
    folder = home() / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / f"{name}.lock")


def writing() -> FileLock:
    """Held for the moment that it takes to change which workspaces and artifacts exist."""
    return _lock(".store")


def editing(name: str) -> FileLock:
    """Held from reading a workspace's log of labels to writing it back."""
    return _lock(f".labels-{own_folder(name).name}")


@contextmanager
def exclusive(name: str) -> Iterator[None]:
    """Held for the whole of a long job. The system releases it if the process dies."""
    lock = _lock(own_folder(name).name)
    try:
        lock.acquire(timeout=0.3)
    except Timeout as error:
        raise HcepError(f"Another job is working on '{name}'. Wait for it to finish, or cancel it.") from error
    try:
        yield
    finally:
        lock.release()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder on the workspaces' disk. Those left by killed processes are swept first."""
    root = home() / "workspaces" / ".drafts"
    root.mkdir(parents=True, exist_ok=True)
    place = root / uuid.uuid4().hex
    with writing():
        for old in root.iterdir():
            with suppress(Timeout, OSError):
                with FileLock(old / "lock", timeout=0):
                    pass
                shutil.rmtree(old)
        (place / "content").mkdir(parents=True)
        lock = FileLock(place / "lock")
        lock.acquire()
    try:
        yield place / "content"
    finally:
        lock.release()
        shutil.rmtree(place, ignore_errors=True)


def unreadable_folder() -> Path:
    """Where a workspace with no readable manifest is put when its name is built again."""
    folder = home() / "unreadable"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def copy_artifacts(source: Path, manifest: Manifest, target: Path) -> None:
    for file in files_in(manifest):
        (target / file).parent.mkdir(exist_ok=True)
        shutil.copyfile(source / file, target / file)


class Draft:
    """Changes to one workspace that have not been published yet."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self._folder = folder
        self._artifacts: dict[str, Artifact] = {}
        self.restamped: set[str] = set()
        """Existing artifacts that stay up to date, although what they were made from changes."""
        self.moves: dict[str, str | None] = {}
        """The new name of each existing artifact that is to move. None drops it."""
        self.metadata: dict[str, object] = {}
        """Keys of the manifest, with their new values."""

    def add(self, artifact: str, made_from: Mapping[str, str] | None = None) -> Path:
        """The folder to write an artifact into. It is stale whenever what it was ``made_from`` has changed."""
        folder = self._folder / f"{artifact}-{uuid.uuid4().hex[:12]}"
        folder.mkdir()
        self._artifacts[artifact] = Artifact(folder=folder.name, made_from=dict(made_from or {}), files={})
        return folder

    def keep_identity(self, artifact: str, identity: str) -> None:
        """Give a new artifact the identity of an old one, so that nothing that was made from that goes stale."""
        self._artifacts[artifact]["identity"] = identity

    def identity_of(self, artifact: str) -> str:
        """That of a new artifact, for another that is made from it."""
        return self._artifacts[artifact].get("identity", self._artifacts[artifact]["folder"])

    def drop(self, artifact: str) -> None:
        self.moves[artifact] = None

    def _seal(self) -> None:
        """Record the size of each new file, and flush it to the disk."""
        for artifact in self._artifacts.values():
            files = sorted((self._folder / artifact["folder"]).iterdir())
            artifact["files"] = {path.name: path.stat().st_size for path in files}
            for path in files:
                with path.open("rb+") as file:
                    os.fsync(file.fileno())

    def create(self, metadata: BuildMetadata, finish: Callable[[], None]) -> None:
        """Become a new workspace, or new data for an existing one, whose other artifacts stay.

        ``finish`` adds the last artifacts, at a moment when nobody else can write.
        """
        self._seal()
        with writing():
            finish()
            self._seal()
            earlier = salvage_manifest(own_folder(self.name))
            if earlier is None and own_folder(self.name).exists():
                own_folder(self.name).rename(unreadable_folder() / f"{self.name}-{uuid.uuid4().hex[:8]}")
            self._publish({"format": FORMAT, **metadata, "parts": earlier["parts"] if earlier else {}})

    def commit(self, seen: Manifest, unchanged: tuple[str, ...] = ()) -> None:
        """Join an existing workspace, provided that its data and the ``unchanged`` artifacts are still as ``seen``."""
        self._seal()
        with writing():
            source = locate(self.name)
            current = read_manifest(source)
            if any(
                current["parts"].get(artifact) != seen["parts"].get(artifact) for artifact in ("dataset", *unchanged)
            ):
                raise ChangedMeanwhileError(
                    f"'{self.name}' was changed elsewhere meanwhile, so this was not saved. Try again."
                )
            if source != own_folder(self.name):  # the first edit of a bundled workspace
                copy_artifacts(source, current, self._folder)
            self._publish(current)

    def _publish(self, earlier: Manifest) -> None:
        kept: dict[str, Artifact] = {}
        for key, artifact in earlier["parts"].items():
            if name := self.moves.get(key, key):
                kept[name] = {**artifact, "made_from": {}} if key in self.restamped else artifact
        changes = {**self.metadata, "format": FORMAT, "version": __version__, "parts": kept | self._artifacts}
        manifest = cast(Manifest, {**earlier, **changes})
        target = own_folder(self.name)
        if not target.exists():
            for file in (MANIFEST, MANIFEST_COPY):
                write_json(self._folder / file, manifest)
            self._folder.rename(target)
            return
        for artifact in self._artifacts.values():
            (self._folder / artifact["folder"]).rename(target / artifact["folder"])
        write_json(target / MANIFEST, manifest)
        with suppress(OSError):  # the write has succeeded, whatever becomes of its spare copy
            write_json(target / MANIFEST_COPY, manifest)
        # The generation before stays until the next write, as another tab may be reading it.
        needed = {artifact["folder"] for version in (manifest, earlier) for artifact in version["parts"].values()}
        for path in target.glob("*-????????????"):
            if path.name not in needed:
                shutil.rmtree(path, ignore_errors=True)


@contextmanager
def draft_of(name: str) -> Iterator[Draft]:
    with scratch_folder() as folder:
        yield Draft(name, folder)
