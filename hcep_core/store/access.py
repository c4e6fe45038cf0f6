"""Which of the server's files a page may read."""

import ipaddress
import os
from collections.abc import Callable
from pathlib import Path

from hcep_core.errors import HcepError
from hcep_core.locations import home

CONFINED = "HCEP_CONFINED"
"""Set for the jobs of a server that listens beyond loopback."""


def is_loopback(address: str | None) -> bool:
    try:
        return address == "localhost" or ipaddress.ip_address(address or "").is_loopback
    except ValueError:
        return False


def roots() -> list[Path]:
    return [
        Path(root).expanduser().resolve() for root in os.environ.get("HCEP_DATA_ROOTS", "").split(os.pathsep) if root
    ]


def uploads_folder() -> Path:
    return home() / "uploads"


def is_within_roots(path: Path) -> bool:
    return any(path.expanduser().resolve().is_relative_to(root) for root in [*roots(), uploads_folder().resolve()])


def confinement() -> Callable[[Path], bool] | None:
    """The test that files must pass in this process, if there is one."""
    return is_within_roots if os.environ.get(CONFINED) else None


def check_readable(path: str) -> str:
    if confinement() and not is_within_roots(Path(path)):
        where = f"only under {', '.join(map(str, roots()))}" if roots() else "nowhere until HCEP_DATA_ROOTS is set"
        raise HcepError(f"This server is open to the network, so it reads its own folders {where}. Upload the data.")
    return path
