"""Which of the server's files a page may read."""

import ipaddress
import os
from collections.abc import Callable
from pathlib import Path

from hcep_core.runtime.errors import HcepError
from hcep_core.store.uploads import uploads_folder

CONFINED = "HCEP_CONFINED"
"""Set in a job that a visitor from elsewhere has started."""
_checks: set[Callable[[], bool]] = set()


def is_loopback(address: str | None) -> bool:
    try:
        return address == "localhost" or ipaddress.ip_address(address or "").is_loopback
    except ValueError:
        return False


def roots() -> list[Path]:
    return [
        Path(root).expanduser().resolve() for root in os.environ.get("HCEP_DATA_ROOTS", "").split(os.pathsep) if root
    ]


def is_within_roots(path: Path) -> bool:
    return any(path.expanduser().resolve().is_relative_to(root) for root in [*roots(), uploads_folder().resolve()])


def confine_when(is_remote: Callable[[], bool]) -> None:
    """For a server, which has visitors of both kinds at once. It is asked at every use."""
    _checks.add(is_remote)


def confinement() -> Callable[[Path], bool] | None:
    """The test that files must pass for whoever is asking, if there is one."""
    return is_within_roots if os.environ.get(CONFINED) or any(is_remote() for is_remote in _checks) else None


def check_readable(path: str) -> str:
    if confinement() and not is_within_roots(Path(path)):
        where = f"only under {', '.join(map(str, roots()))}" if roots() else "nowhere until HCEP_DATA_ROOTS is set"
        raise HcepError(f"For visitors from the network, this server reads its own folders {where}. Upload the data.")
    return path
