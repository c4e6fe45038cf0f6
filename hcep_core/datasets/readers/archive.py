"""A zip or a tar, read as the folder that it would unpack to."""

from pathlib import Path

from hcep_core.datasets.archives import TAR_SUFFIXES, list_tar, list_zip
from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.readers.base import Reader, has_suffix
from hcep_core.datasets.readers.folder import read_listing
from hcep_core.datasets.reading import Request


def _read(path: Path, request: Request) -> Dataset:
    decoder = request.decoder()
    list_members = list_zip if path.suffix.lower() == ".zip" else list_tar
    return read_listing(list_members(path, decoder), request).warn(*decoder.warnings)


READER = Reader("a .zip or .tar.gz", has_suffix(".zip", *TAR_SUFFIXES), _read)
