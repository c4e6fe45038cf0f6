"""Atomic writes. New parts are written aside, and one rename of the manifest makes them current."""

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
    Facts,
    Manifest,
    Part,
    locate,
    own_folder,
    read_manifest,
    salvage_manifest,
)
from hcep_core.version import __version__


class ChangedMeanwhileError(HcepError):
    """What a write was made from is no longer current."""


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
    for part in manifest["parts"].values():
        (target / part["folder"]).mkdir()
        for file in part["files"]:
            shutil.copyfile(source / part["folder"] / file, target / part["folder"] / file)


class Draft:
    """New parts for one workspace, not yet part of it."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self._folder = folder
        self._parts: dict[str, Part] = {}
        self._restamped: set[str] = set()
        self.moves: dict[str, str | None] = {}
        """Parts that there are, with the name that each is to have. None drops it."""
        self.facts: dict[str, object] = {}
        """Keys of the manifest, with their new values."""

    def add(self, part: str, made_from: Mapping[str, str] | None = None) -> Path:
        """The folder to write a part into. It is stale whenever what it was ``made_from`` has changed."""
        folder = self._folder / f"{part}-{uuid.uuid4().hex[:12]}"
        folder.mkdir()
        self._parts[part] = Part(folder=folder.name, made_from=dict(made_from or {}), files={})
        return folder

    def keep_identity(self, part: str, identity: str) -> None:
        """Let a new part stand for an old one, so that nothing that was made from that goes stale."""
        self._parts[part]["identity"] = identity

    def drop(self, part: str) -> None:
        self.moves[part] = None

    def restamp(self, *parts: str) -> None:
        """Let parts that there are hold for the new data too."""
        self._restamped.update(parts)

    def _seal(self) -> None:
        for part in self._parts.values():
            files = sorted((self._folder / part["folder"]).iterdir())
            part["files"] = {path.name: path.stat().st_size for path in files}
            for path in files:
                with path.open("rb+") as file:
                    os.fsync(file.fileno())

    def create(self, facts: Facts, finish: Callable[[], None]) -> None:
        """Become a new workspace, or new data for an existing one, whose other parts stay.

        ``finish`` adds the last parts, at a moment when nobody else can write.
        """
        self._seal()
        with writing():
            finish()
            self._seal()
            earlier = salvage_manifest(own_folder(self.name))
            if earlier is None and own_folder(self.name).exists():
                own_folder(self.name).rename(unreadable_folder() / f"{self.name}-{uuid.uuid4().hex[:8]}")
            self._publish({"format": FORMAT, **facts, "parts": earlier["parts"] if earlier else {}})

    def commit(self, seen: Manifest, unchanged: tuple[str, ...] = ()) -> None:
        """Join an existing workspace, provided that its data and the ``unchanged`` parts are still as ``seen``."""
        self._seal()
        with writing():
            source = locate(self.name)
            current = read_manifest(source)
            if any(current["parts"].get(part) != seen["parts"].get(part) for part in ("dataset", *unchanged)):
                raise ChangedMeanwhileError(
                    f"'{self.name}' was changed elsewhere meanwhile, so this was not saved. Try again."
                )
            if source != own_folder(self.name):  # the first edit of a bundled workspace
                copy_artifacts(source, current, self._folder)
            self._publish(current)

    def _publish(self, earlier: Manifest) -> None:
        kept: dict[str, Part] = {}
        for key, part in earlier["parts"].items():
            if name := self.moves.get(key, key):
                kept[name] = {**part, "made_from": {}} if key in self._restamped else part
        changes = {**self.facts, "format": FORMAT, "version": __version__, "parts": kept | self._parts}
        manifest = cast(Manifest, {**earlier, **changes})
        target = own_folder(self.name)
        if not target.exists():
            for file in (MANIFEST, MANIFEST_COPY):
                write_json(self._folder / file, manifest)
            self._folder.rename(target)
            return
        for part in self._parts.values():
            (self._folder / part["folder"]).rename(target / part["folder"])
        write_json(target / MANIFEST, manifest)
        with suppress(OSError):  # the write has succeeded, whatever becomes of its spare copy
            write_json(target / MANIFEST_COPY, manifest)
        # The generation before stays for now, as another tab may be reading it.
        needed = {part["folder"] for version in (manifest, earlier) for part in version["parts"].values()}
        for path in target.glob("*-????????????"):
            if path.name not in needed:
                shutil.rmtree(path, ignore_errors=True)


@contextmanager
def draft_of(name: str) -> Iterator[Draft]:
    with scratch_folder() as folder:
        yield Draft(name, folder)


def _lock(name: str) -> FileLock:
    folder = home() / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    return FileLock(folder / f"{name}.lock")


def writing() -> FileLock:
    """Held for the moment that it takes to change which workspaces and parts exist."""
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
