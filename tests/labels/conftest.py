import shutil

import numpy as np
import pytest

import hcep_core
from hcep_core.files.writing import write_table
from tests.samples import photos, planted_embeddings, write_folder


@pytest.fixture
def table(tmp_path):
    def write(rows, name="table.csv"):
        path = tmp_path / name
        path.write_text(rows, encoding="utf-8") if isinstance(rows, str) else write_table(path, rows)
        return path

    return write


@pytest.fixture(scope="session")
def _discovered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coarse")
    x, labels = planted_embeddings(noise=0.15)
    np.savez(folder / "coarse.npz", embeddings=x, labels=[label[0] for label in labels])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HCEP_HOME", str(folder / "home"))
        hcep_core.build_workspace(folder / "coarse.npz", "coarse")
        hcep_core.discover_concepts("coarse")
    return folder


@pytest.fixture
def coarse(_discovered, home):
    """Eight planted classes under the labels A and B, with their concepts discovered. Its source is shared."""
    shutil.copytree(_discovered / "home", home)
    return "coarse"


@pytest.fixture
def colours(home, tmp_path, tiny_backbone):
    hcep_core.build_workspace(write_folder(tmp_path / "colours", photos()), "colours", backbone=tiny_backbone)
    return "colours"
