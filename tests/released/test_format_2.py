"""A workspace as release 1.1.0 wrote it with DINOv2, which cropped, and the answers that it gave on it.

Never regenerate these fixtures: they stand for what users have stored.
"""

import json

import numpy as np
import pytest

import hcep_core
from hcep_core.store.workspace import read_workspace
from tests.samples import ROOT

FIXTURES = ROOT / "tests/fixtures"
ANSWERS = json.loads((FIXTURES / "format-2-answers.json").read_bytes())


@pytest.fixture
def stored(home):
    return hcep_core.import_workspace(FIXTURES / "format-2.hcep")


def test_it_opens_whole_with_the_releases_answers(stored):
    workspace = read_workspace(stored)
    assert {workspace.status(part) for part in workspace.manifest["parts"]} == {"ready"}
    assert hcep_core.label_images(stored) == [own | {"decided_by": None} for own in ANSWERS["labels"]]
    origins = {True: "kind", False: "provided"}
    assert hcep_core.list_concepts(stored) == [
        own | {"origin": origins[own["discovered"]]} for own in ANSWERS["concepts"]
    ]
    assert hcep_core.label_history(stored) == [own | {"author": "", "undone_by": ""} for own in ANSWERS["history"]]
    report = hcep_core.evaluate_workspace(stored, methods=["exact", "omp"])
    assert {method: scores["accuracy"] for method, scores in report["methods"].items()} == ANSWERS["accuracy"]


def test_new_images_are_prepared_as_its_own_were(stored):
    files = [FIXTURES / "format-2-wide.png", FIXTURES / "format-2-deep.tif"]
    images = read_workspace(stored).images
    expected = images.embeddings[[images.find("ellipse/red-2.png"), images.find("ellipse/deep.tif")]]
    try:
        assert np.allclose(hcep_core.embed_images(files, workspace=stored), expected, atol=1e-3)
    except hcep_core.HcepError as error:
        if "download failed" not in str(error):
            raise
        pytest.skip(f"The hub refused DINOv2: {error}")
    assert not np.allclose(hcep_core.embed_images(files, backbone="dinov2-small"), expected, atol=0.1)
    assert hcep_core.find_images(stored, files[1], top=1)[0]["score"] == pytest.approx(1, abs=1e-5)
