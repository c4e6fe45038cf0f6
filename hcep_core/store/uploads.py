"""Uploaded files. Each stays for as long as a workspace names it, and otherwise for a week."""

import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterable
from pathlib import Path

from hcep_core.runtime.paths import home
from hcep_core.store.manifest import Manifest, own_manifests

_KEPT_SECONDS = 7 * 24 * 3600


def uploads_folder() -> Path:
    return home() / "uploads"


def keep_upload(name: str, data: bytes) -> Path:
    """Put a file where a job can read it. The same file gets the same place, and so is the same source."""
    folder = uploads_folder() / hashlib.sha256(data).hexdigest()[:16]
    path = folder / (re.sub(r"[^\w .-]", "_", name).lstrip(".")[-80:] or "upload")
    if not path.exists():
        old = (each for each in uploads_folder().glob("*") if time.time() - each.stat().st_mtime > _KEPT_SECONDS)
        remove_unused_uploads(old)
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f".{uuid.uuid4().hex}"
        partial.write_bytes(data)
        partial.replace(path)
    os.utime(folder)
    return path


def uploads_of(manifest: Manifest) -> set[Path]:
    """The folders of the uploads that a workspace has read."""
    sources = [manifest.get("source", ""), *manifest.get("added_from", []), *manifest.get("also_read", [])]
    return {Path(source).parent for source in sources if Path(source).parent.parent == uploads_folder().resolve()}


def remove_unused_uploads(folders: Iterable[Path]) -> None:
    used = {folder for manifest in own_manifests().values() for folder in uploads_of(manifest)}
    for folder in {folder.resolve() for folder in folders} - used:
        shutil.rmtree(folder, ignore_errors=True)
