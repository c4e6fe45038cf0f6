import subprocess
import sys

import numpy as np
import pytest
import torch

from hcep_core import HcepError, build_workspace, explain_files
from hcep_core.backbones import registry
from hcep_core.backbones.base import Backbone, Loader
from hcep_core.backbones.registry import canonical_spec, local_folder
from tests.samples import COLOURS, ROOT, image_bytes, photos, write_folder


class Pixels(Backbone):
    """An image's embedding is its own pixels, at a small size."""

    has_text = False

    def __init__(self, spec, side, device):
        super().__init__(spec, device)
        self.preprocessing = {"side": side}

    def preprocess(self, image):
        side = self.preprocessing["side"]
        return torch.tensor(np.array(image.resize((side, side))) / 255).permute(2, 0, 1)

    def image_features(self, pixels):
        return pixels.flatten(1)

    def _text_features(self, texts):
        raise NotImplementedError


def load_pixels(spec, source, device, progress):
    return Pixels(spec, int(source), device)


@pytest.fixture
def toy_loader(monkeypatch):
    toy = Loader("pixels", ("SIDE",), load_pixels, accepts=str.isdigit)
    monkeypatch.setattr(registry, "LOADERS", [*registry.LOADERS, toy])
    monkeypatch.setattr(registry, "_loaded", {})


def test_a_registered_loader_builds_a_workspace_and_explains(toy_loader, home, tmp_path):
    write_folder(tmp_path, photos(prefix="data/") | {"new.png": image_bytes(COLOURS["cool/blue"], seed=99)})
    assert build_workspace(tmp_path / "data", "toy", backbone="pixels:2")["n_embedded"] == 20
    (record,) = explain_files("toy", [tmp_path / "new.png"])
    assert [step["name"] for step in record["path"]] == ["cool", "blue"]


@pytest.mark.parametrize("spec", ["pixels:many", "hf:", "open_clip:ViT-B-32", "open_clip:local-dir:", "resnet"])
def test_an_unknown_backbone_is_told_what_the_registered_loaders_take(toy_loader, spec):
    forms = "dinov2-small, open_clip:MODEL/PRETRAINED, .*, hf:REPO_OR_PATH or pixels:SIDE"
    with pytest.raises(HcepError, match=forms):
        canonical_spec(spec)


def test_one_model_has_one_name(tmp_path, monkeypatch):
    assert canonical_spec("facebook/dinov2-small") == canonical_spec("hf:facebook/dinov2-small") == "dinov2-small"
    assert local_folder("hf:someone/model") is None
    monkeypatch.chdir(tmp_path)
    for start in ("hf:", "open_clip:local-dir:"):
        spec = canonical_spec(f"{start}.")
        assert spec == f"{start}{tmp_path.resolve()}"
        assert local_folder(spec) == tmp_path.resolve()


def test_no_heavy_library_is_imported_before_a_model_loads():
    code = "import sys, hcep_core.backbones.cache; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert {"torch", "transformers", "open_clip", "ray"}.isdisjoint(imported)
