"""Atomic writes. New parts are written aside, and one rename of the manifest makes them current."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hcep_core.errors import HcepError
from hcep_core.locations import home
from hcep_core.store.manifest import FORMAT, MANIFEST, Manifest, locate, own_folder, read_manifest


def _lock(name: str) -> FileLock:
    (folder := home() / "locks").mkdir(parents=True, exist_ok=True)
    return FileLock(folder / f"{name}.lock")


def writing() -> FileLock:
    """Held for the moment that it takes to change which workspaces and parts exist."""
    return _lock(".store")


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


def write_json(path: Path, value: Any) -> None:
    """Replace a file whole, or not at all."""
    partial = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with partial.open("w", encoding="utf-8") as file:
            json.dump(value, file, separators=(",", ":"))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder on the workspaces' disk. Those left by killed processes are swept first."""
    (root := home() / "workspaces" / ".drafts").mkdir(parents=True, exist_ok=True)
    place = root / uuid.uuid4().hex
    with writing():
        for old in root.iterdir():
            with suppress(Timeout, OSError):
                with FileLock(old / "lock", timeout=0):
                    pass
                shutil.rmtree(old)
        (place / "content").mkdir(parents=True)
        (lock := FileLock(place / "lock")).acquire()
    try:
        yield place / "content"
    finally:
        lock.release()
        shutil.rmtree(place, ignore_errors=True)


def copy_parts(source: Path, manifest: Manifest, target: Path) -> None:
    for part in manifest["parts"].values():
        (target / part["folder"]).mkdir()
        for file in part["files"]:
            shutil.copyfile(source / part["folder"] / file, target / part["folder"] / file)


class Draft:
    """New parts for one workspace, not yet part of it."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name, self._folder = name, folder
        self._parts: dict[str, dict[str, Any]] = {}

    def add(self, part: str, made_from: Mapping[str, str] | None = None) -> Path:
        """The folder to write a part into. It is stale whenever what it was ``made_from`` has changed."""
        self._parts[part] = {"folder": f"{part}-{uuid.uuid4().hex[:12]}", "made_from": dict(made_from or {})}
        (folder := self._folder / self._parts[part]["folder"]).mkdir()
        return folder

    def _seal(self) -> None:
        for part in self._parts.values():
            files = sorted((self._folder / part["folder"]).iterdir())
            part["files"] = {path.name: path.stat().st_size for path in files}
            for path in files:
                with path.open("rb+") as file:
                    os.fsync(file.fileno())

    def create(self, fields: Mapping[str, Any]) -> None:
        """Become a new workspace, or new data for an existing one, whose other parts stay and go stale."""
        self._seal()
        with writing():
            earlier: Manifest = {"parts": {}}
            with suppress(HcepError):
                earlier = read_manifest(own_folder(self.name))
            self._publish({"format": FORMAT, **fields, "parts": earlier["parts"] | self._parts}, earlier)

    def commit(self, seen: Manifest, unchanged: tuple[str, ...] = ()) -> None:
        """Join an existing workspace, provided that its data and the ``unchanged`` parts are still as ``seen``."""
        self._seal()
        with writing():
            current = read_manifest(source := locate(self.name))
            if any(current["parts"].get(part) != seen["parts"].get(part) for part in ("dataset", *unchanged)):
                raise HcepError(f"'{self.name}' was changed elsewhere meanwhile, so this was not saved. Try again.")
            if source != own_folder(self.name):  # the first edit of a bundled workspace
                copy_parts(source, current, self._folder)
            self._publish(current | {"parts": current["parts"] | self._parts}, current)

    def _publish(self, manifest: Manifest, earlier: Manifest) -> None:
        target = own_folder(self.name)
        if not target.exists():
            write_json(self._folder / MANIFEST, manifest)
            self._folder.rename(target)
            return
        for part in self._parts.values():
            (self._folder / part["folder"]).rename(target / part["folder"])
        write_json(target / MANIFEST, manifest)
        # The generation before stays for now, as another tab may be reading it.
        needed = {part["folder"] for version in (manifest, earlier) for part in version["parts"].values()}
        for path in target.glob("*-????????????"):
            if path.name not in needed:
                shutil.rmtree(path, ignore_errors=True)


@contextmanager
def draft_of(name: str) -> Iterator[Draft]:
    with scratch_folder() as folder:
        yield Draft(name, folder)
