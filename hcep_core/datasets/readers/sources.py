"""From whatever the user points at to a dataset."""

from pathlib import Path

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.listings import Allowed
from hcep_core.datasets.readers.registry import reader_for
from hcep_core.errors import HcepError


def read_source(path: Path, allowed: Allowed = None) -> Dataset:
    """Read anything that a registered reader accepts. ``allowed`` limits what may be read."""
    if not path.exists():
        raise HcepError(f"'{path}' does not exist. Check the path.")
    return reader_for(path).read(path, allowed)
