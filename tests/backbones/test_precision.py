import os
import platform
import subprocess
import sys

import numpy as np
import pytest
import torch

from hcep_core import HcepError
from hcep_core.backbones.batches import EncoderSettings, survey_images
from hcep_core.backbones.cache import fill_cache, read_cached
from hcep_core.backbones.images import decode_image
from hcep_core.backbones.registry import load_backbone, precision_for
from hcep_core.linalg.vectors import unit_rows
from hcep_core.runtime import precision
from hcep_core.store.bundled import EXAMPLES
from hcep_core.store.workspace import read_workspace
from tests.samples import image_bytes, photos, write_folder


@pytest.fixture
def timed(home, monkeypatch):
    """A processor on which int8 is fastest. Holds an item for each time that it is timed."""
    monkeypatch.delenv("HCEP_PRECISION")
    times = []
    speeds = {"float32": 1.0, "bfloat16": 2.0, "int8": 3.0}
    monkeypatch.setattr(precision, "time_layers", lambda: times.append(1) or speeds)
    return times


@pytest.mark.parametrize("name", ["bfloat16", "int8"])
def test_siglip_keeps_its_embeddings_and_patches(siglip, name):
    if precision.timed_once()["speeds"][name] < 0.4:
        pytest.skip(f"This processor has no {name} arithmetic.")
    image = decode_image((EXAMPLES / "rocket.jpg").read_bytes())
    exact = siglip.embed_patches(image)
    ours = siglip.at(name).embed_patches(image)
    assert 0.995 < (unit_rows(ours.embedding[None]) @ unit_rows(exact.embedding[None]).T).item() < 1 - 1e-6
    assert (ours.vectors * exact.vectors).sum(-1).mean() > 0.98
    assert np.array_equal(siglip.embed_patches(image).embedding, exact.embedding)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="The limit names an x86 instruction set.")
def test_int8_does_not_overflow_on_a_processor_without_vnni():
    script = """
import torch
from hcep_core.runtime.quantising import quantise

torch.manual_seed(0)
x = torch.randn(1, 32, 256)
model = torch.nn.Sequential(torch.nn.Linear(256, 256)).requires_grad_(False)
exact = model(x)
quantise(model, lambda: model(x))
print(torch.cosine_similarity(model(x), exact, dim=-1).min().item())
"""
    limited = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}  # read once, as oneDNN starts
    cosine = subprocess.run([sys.executable, "-c", script], env=limited, capture_output=True, check=True).stdout
    assert float(cosine) > 0.9995


def test_the_choice_is_made_once_and_passes_over_what_does_not_suit(timed, tiny_backbone, monkeypatch):
    assert precision_for(tiny_backbone, "cpu", None) == "bfloat16"  # its layers are too small for int8
    monkeypatch.setattr("hcep_core.backbones.registry.load_backbone", None)
    assert precision_for(tiny_backbone, "cpu", None) == "bfloat16"
    assert precision_for(tiny_backbone, "cpu", None, earlier="float32") == "float32"
    assert len(timed) == 1
    with pytest.raises(HcepError, match="Unknown precision 'half'"):
        precision_for(tiny_backbone, "cpu", "half")


def test_a_workspace_records_its_precision_and_keeps_it(timed, hcep, tmp_path, tiny_backbone):
    folder = write_folder(tmp_path / "data", photos(2))

    def build(*flags):
        report = hcep("build", folder, "--name", "w", "--backbone", tiny_backbone, *flags)
        return read_workspace("w").manifest["precision"], report["n_embedded"]

    assert build() == ("bfloat16", 8)
    assert build("--precision", "float32") == ("float32", 8)
    assert build() == ("float32", 0)
    assert build("--precision", "auto") == ("bfloat16", 0)
    assert hcep("explain", "w", folder / "warm/red/0.png", "--precision", "float32")[0]["label"] == "red"
    assert "cannot run in int8" in hcep("explain", "w", folder / "warm/red/0.png", "--precision", "int8", status=2)


def test_no_row_that_is_not_finite_is_stored(home, tiny_backbone, monkeypatch):
    exact = load_backbone(tiny_backbone, "cpu")
    data = image_bytes()
    survey = survey_images(lambda number: data, 1)

    def overflow(pixels):
        return torch.full((len(pixels), 16), torch.inf)

    monkeypatch.setattr(exact.at("bfloat16"), "image_features", overflow)
    found = fill_cache(EncoderSettings(tiny_backbone, "bfloat16"), survey)
    (cached,) = read_cached(found.keys.values())
    assert np.allclose(cached.vector, exact.embed_images([decode_image(data)]), atol=1e-5)
    monkeypatch.setattr(exact, "image_features", overflow)
    assert "NaN or infinity" in fill_cache(EncoderSettings(tiny_backbone), survey).failures[0]
