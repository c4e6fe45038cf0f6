"""Fetching and unpacking a public dataset, and finding its files."""

import os
import shutil
import tarfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from hcep_core.datasets.listings import open_zip
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import home
from hcep_core.runtime.progress import Progress


@dataclass(frozen=True)
class Download:
    url: str
    checksum: str | None = None
    """As ``md5:...`` or ``sha256:...``, where the publisher gives one."""


def fetch(download: Download, name: str, progress: Progress) -> Path:
    """The file, downloaded once into ``$HCEP_HOME/downloads``. A partial or wrong file is never kept."""
    import pooch
    import requests

    pooch.get_logger().setLevel("ERROR")
    file = download.url.rpartition("/")[2]
    downloader = pooch.HTTPDownloader(progressbar=_Bar(file, progress), chunk_size=1 << 20, timeout=60)
    remedy = "Try again, or download it yourself and give it with --from."
    folder = home() / "downloads" / name
    try:
        return Path(pooch.retrieve(download.url, download.checksum, file, folder, downloader=downloader))
    except requests.RequestException as error:
        raise HcepError(f"The download of {download.url} failed ({type(error).__name__}). {remedy}") from error
    except HcepError:
        raise
    except ValueError as error:
        raise HcepError(f"The download of {download.url} has the wrong checksum. {remedy}") from error


class _Bar:
    """Passes pooch's progress on."""

    def __init__(self, name: str, progress: Progress) -> None:
        self.total = 0
        self._done = 0
        self._stage = f"Downloading {name} (MB)"
        self._progress = progress

    def update(self, n_bytes: int) -> None:
        self._done += n_bytes
        done = min(self._done, self.total) if self.total else self._done
        self._progress(self._stage, done >> 20, self.total >> 20)

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        """Nothing is open."""


def unpack(archive: Path, name: str, progress: Progress) -> Path:
    """A folder with the archive's content. It appears only when whole, and nothing is written outside it."""
    facts = archive.stat()
    folder = home() / "downloads" / name / f"unpacked-{facts.st_size}-{facts.st_mtime_ns}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / "lock"):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            try:
                partial.mkdir()
                _extract(archive, partial, progress)
                os.replace(partial, folder)
            except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
                raise HcepError(f"'{archive}' cannot be unpacked ({error}). Delete it and fetch it again.") from error
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return folder


def _extract(archive: Path, folder: Path, progress: Progress) -> None:
    if archive.suffix.lower() == ".zip":
        with open_zip(archive) as members:
            for done, member in enumerate(members.infolist()):
                progress(f"Unpacking {archive.name}", done, len(members.infolist()))
                members.extract(member, folder)
    else:
        with tarfile.open(archive) as entries:
            for done, entry in enumerate(entries):
                progress(f"Unpacking {archive.name}", done, 0)
                _extract_file(entries, entry, folder)


def _extract_file(archive: tarfile.TarFile, entry: tarfile.TarInfo, folder: Path) -> None:
    """Plain files only. tarfile's own filter is not in Python 3.11.2."""
    target = (folder / entry.name.lstrip("/")).resolve()
    if not target.is_relative_to(folder.resolve()):
        raise tarfile.TarError(f"'{entry.name}' leads outside it")
    if entry.isfile() and (content := archive.extractfile(entry)):
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            shutil.copyfileobj(content, file)


def search(root: Path, pattern: str, fits: Callable[[Path], bool] = Path.exists) -> Path | None:
    """The first match of a pattern that ``fits``, in the folder or a few levels below it."""
    for depth in range(5):
        if found := next(filter(fits, sorted(root.glob("*/" * depth + pattern))), None):
            return found
    return None


def find(root: Path, pattern: str, fits: Callable[[Path], bool] = Path.exists) -> Path:
    path = search(root, pattern, fits)
    if path is None:
        raise HcepError(f"'{root}' holds no '{pattern}'. Give the dataset's archive, or the folder it unpacks to.")
    return path


def columns(path: Path) -> list[list[str]]:
    """A headerless table with white space between its fields."""
    return [line.split() for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]
