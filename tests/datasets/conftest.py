import pytest

from hcep_core.datasets.readers.registry import read_source
from tests.samples import write_folder


@pytest.fixture
def read_files(tmp_path, home):
    """Writes the files, and reads their folder or one of them."""

    def read(files, source="", **choices):
        return read_source(write_folder(tmp_path / "data", files) / source, choices=choices)

    return read
