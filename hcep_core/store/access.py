"""Who is asking, and what they may read: uploads, and for a visitor from the network, files under HCEP_DATA_ROOTS."""

import getpass
import hashlib
import ipaddress
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import home
from hcep_core.store.files import read_json, replacing
from hcep_core.store.manifest import Manifest, own_manifests

_KEPT_SECONDS = 7 * 24 * 3600
"""An upload stays for as long as a workspace or an unfinished job names it, and otherwise for this long."""


class Visitor(NamedTuple):
    name: str = ""
    """Empty unless they have logged in."""
    is_remote: bool = False


_current_visitor: Callable[[], Visitor] = Visitor


def is_loopback(address: str | None) -> bool:
    try:
        return address == "localhost" or ipaddress.ip_address(address or "").is_loopback
    except ValueError:
        return False


def roots() -> list[Path]:
    named = os.environ.get("HCEP_DATA_ROOTS", "").split(os.pathsep)
    return [Path(root).expanduser().resolve() for root in named if root]


def is_within_roots(path: Path) -> bool:
    return any(path.expanduser().resolve().is_relative_to(root) for root in [*roots(), uploads_folder().resolve()])


def identify_by(current_visitor: Callable[[], Visitor]) -> None:
    """Say how to tell who is asking. It is called at every use, as a server has many visitors at once."""
    global _current_visitor
    _current_visitor = current_visitor


def author() -> str:
    """Whom a decision is put down to: the person logged in, else ``$HCEP_AUTHOR``, else this machine's user."""
    with suppress(OSError, KeyError):  # in a container, a user may have no name
        return _current_visitor().name or os.environ.get("HCEP_AUTHOR") or getpass.getuser()
    return ""


def confinement() -> Callable[[Path], bool] | None:
    """The test that files must pass for whoever is asking, if there is one."""
    return is_within_roots if os.environ.get("HCEP_CONFINED") or _current_visitor().is_remote else None


def check_readable(path: str) -> str:
    if confinement() and not is_within_roots(Path(path)):
        where = f"only under {', '.join(map(str, roots()))}" if roots() else "nowhere until HCEP_DATA_ROOTS is set"
        raise HcepError(f"For visitors from the network, this server reads its own folders {where}. Upload the data.")
    return path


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
        with replacing(path) as file:
            file.write(data)
    os.utime(folder)
    return path


def uploads_of(manifest: Manifest) -> set[Path]:
    """The folders of the uploads that a workspace has read."""
    sources = [manifest.get("source", ""), *manifest.get("added_from", []), *manifest.get("also_read", [])]
    sources += [own["spec"] or "" for own in (manifest.get("model"), manifest.get("attempt")) if own]
    return {Path(source).parent for source in sources if Path(source).parent.parent == uploads_folder().resolve()}


def remove_unused_uploads(folders: Iterable[Path]) -> None:
    used = {folder for manifest in own_manifests().values() for folder in uploads_of(manifest)}
    awaited = list(_unfinished_jobs())
    for folder in {folder.resolve() for folder in folders} - used:
        if not any(folder.name in arguments for arguments in awaited):
            shutil.rmtree(folder, ignore_errors=True)


def _unfinished_jobs() -> Iterator[str]:
    """The arguments of each that is yet to run, or can be resumed."""
    for path in (home() / "jobs").glob("*.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            if (job := read_json(path))["state"] != "done":
                yield str(job["arguments"])
