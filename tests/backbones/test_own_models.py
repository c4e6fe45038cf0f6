"""People's own classifiers, and models from the hub, with a hub that the tests make."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
from PIL import Image

from hcep_core import HcepError, build_workspace, embed_images
from hcep_core.backbones import registry
from hcep_core.backbones.images import decode_image
from hcep_core.backbones.registry import canonical_spec, load_backbone
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.embed import words
from tests.samples import image_bytes, photos, save_timm, save_transformers, write_folder


@pytest.mark.parametrize("save", [save_timm, save_transformers])
def test_a_classifiers_answers_become_the_predictions(home, tmp_path, save):
    save(tmp_path / "model", 0)
    spec = f"hf:{tmp_path / 'model'}"
    for _ in range(2):  # the second time from the cache
        build_workspace(write_folder(tmp_path / "data", photos(2)), "w", backbone=spec)
        assert set(read_workspace("w").images.predictions) == {"warm/yellow"}
    patches = load_backbone(spec).embed_patches(decode_image(image_bytes()))
    assert patches.vectors.shape[-1] == len(patches.embedding) == read_workspace("w").width
    others = write_folder(tmp_path / "others", {f"{name}/1.png": image_bytes(seed=len(name)) for name in ("ox", "cat")})
    assert "its classes are others" in " ".join(build_workspace(others, "v", backbone=spec)["warnings"])


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Its ``main`` names one of the folders in ``root``, each of which is a revision."""
    state = SimpleNamespace(root=tmp_path / "hub", main="a" * 40, fetched=[])

    def info(name, revision):
        return SimpleNamespace(siblings=[SimpleNamespace(rfilename=file.name) for file in folder(revision).iterdir()])

    def folder(revision):
        return state.root / (revision or state.main)

    def download(name, revision, allow_patterns, tqdm_class):
        state.fetched += [file.name for pattern in allow_patterns for file in folder(revision).glob(pattern)]
        return folder(revision)

    monkeypatch.setattr(huggingface_hub, "model_info", info)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(registry, "_loaded", {})
    return state


def test_the_recorded_revision_is_the_one_loaded(hub, home, tmp_path):
    save_timm(hub.root / ("a" * 40), 1)
    save_timm(hub.root / ("b" * 40), 2)
    folder = write_folder(tmp_path / "data", photos(2))
    build_workspace(folder, "w", backbone="hf:someone/model")
    hub.main = "b" * 40
    registry._loaded.clear()
    build_workspace(folder, "w")
    build_workspace(folder, "newer", backbone="hf:someone/model")
    for name, revision, answer in (("w", "a" * 40, "warm/red"), ("newer", "b" * 40, "cool/green")):
        workspace = read_workspace(name)
        assert (workspace.manifest["revision"], set(workspace.images.predictions)) == (revision, {answer})
        query = embed_images([folder / workspace.images.file(0)], backbone=workspace.require_backbone())
        assert np.allclose(query[0], workspace.images.embeddings[0], atol=1e-5)


def test_a_cached_model_that_lacks_its_processor_gets_it(hub, tmp_path, monkeypatch):
    save_transformers(hub.root / hub.main, 0)
    cached = shutil.copytree(hub.root / hub.main, tmp_path / "cached", ignore=shutil.ignore_patterns("preprocessor*"))
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda _, file, revision: str(cached / file))
    assert load_backbone("hf:someone/model").revision == hub.main


def test_open_clip_from_the_hub_fetches_its_weights_once(hub, tiny_backbone):
    folder = shutil.copytree(Path(tiny_backbone.rpartition(":")[2]), hub.root / hub.main)
    for name in ("model.safetensors", "open_clip_pytorch_model.bin"):
        (folder / name).touch()
    assert load_backbone("open_clip:hf-hub:someone/model").revision == hub.main
    assert sorted(hub.fetched) == ["open_clip_config.json", "open_clip_model.safetensors"]


def test_each_revision_has_phrases_of_its_own(hub, home, tmp_path, tiny_backbone, monkeypatch):
    monkeypatch.setattr(words, "bundled_phrases", lambda: ("a red square",))
    monkeypatch.setattr("hcep_core.store.words.bundled_phrases", words.bundled_phrases)
    for hub.main in ("a" * 40, "b" * 40):
        shutil.copytree(Path(tiny_backbone.rpartition(":")[2]), hub.root / hub.main)
        registry._loaded.clear()
        build_workspace(write_folder(tmp_path / "data", photos(2)), hub.main, backbone="open_clip:hf-hub:someone/model")
        assert words.bank_for(read_workspace(hub.main)) is None
        words.prepare_phrases(hub.main)
        assert words.bank_for(read_workspace(hub.main)) is not None


def test_pickled_weights_and_gated_repositories_are_called_that(hub, monkeypatch):
    write_folder(hub.root / hub.main, {"config.json": "{}", "pytorch_model.bin": "x"})
    for spec in ("hf:someone/model", f"hf:{hub.root / hub.main}"):
        with pytest.raises(HcepError, match=r"only \.bin weights"):
            load_backbone(spec)

    def refuse(name, revision):
        raise huggingface_hub.errors.GatedRepoError("403", response=SimpleNamespace(headers={}, request=None))

    monkeypatch.setattr(huggingface_hub, "model_info", refuse)
    with pytest.raises(HcepError, match="is a gated repository"):
        load_backbone("hf:someone/model")


def test_names_that_stand_for_others():
    assert canonical_spec("open_clip:ViT-B-32/openai") == "clip-vit-b32"
    assert canonical_spec("open_clip:ViT-B-16/openai") == "open_clip:ViT-B-16-quickgelu/openai"
    assert canonical_spec("open_clip:ViT-B-32/laion2b_s34b_b79k") == "open_clip:ViT-B-32/laion2b_s34b_b79k"
    assert canonical_spec("hf:google/siglip2-base-patch16-224") == "siglip2-base"


def test_siglips_text_is_lower_cased_whatever_its_tokenizer_does(siglip, monkeypatch):
    seen = []
    tokenizer = siglip._tokenizer
    monkeypatch.setattr(
        siglip, "_tokenizer", lambda texts, **options: seen.extend(texts) or tokenizer(texts, **options)
    )
    siglip.embed_texts(["A Polar Bear"])
    assert seen == ["a polar bear"]


def save_with_processor(folder, kind, **processor):
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
    transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **sizes)).save_pretrained(folder)
    transformers.BitImageProcessor(**processor).save_pretrained(folder)


CROPPING = {"size": {"shortest_edge": 40}, "crop_size": {"height": 32, "width": 32}}


def strip(marked, size=(320, 32)):
    image = Image.new("RGB", size, "grey")
    image.paste("red" if marked else "grey", (0, 0, size[0] // 12, size[1] // 12 if size[1] > size[0] else size[1]))
    return image


@pytest.mark.parametrize("kind", ["timm", "transformers", "open_clip"])
def test_the_model_sees_the_ends_of_a_picture(tmp_path, tiny_backbone, kind):
    spec = tiny_backbone if kind == "open_clip" else f"hf:{tmp_path / 'm'}"
    save_timm(tmp_path / "m", 0) if kind == "timm" else save_with_processor(tmp_path / "m", "dinov2", **CROPPING)
    for size in ((320, 32), (32, 320), (120, 120)):
        plain, marked = embed_images([strip(False, size), strip(True, size)], backbone=spec)
        assert not np.allclose(plain, marked, rtol=1e-4, atol=0)
    assert np.array_equal(*load_backbone(spec).embed_images([strip(False), strip(True)], crop=True))


def test_a_masked_autoencoder_gives_one_embedding_and_its_patches_in_order(tmp_path):
    save_with_processor(tmp_path, "vit_mae", **CROPPING)
    first, second = (load_backbone(f"hf:{tmp_path}").embed_patches(strip(True)) for _ in range(2))
    assert first.vectors.shape[:2] == (4, 4)
    assert np.array_equal(first.vectors, second.vectors)
    assert np.array_equal(first.embedding, second.embedding)


@pytest.mark.parametrize("crop", [False, True])
def test_a_processor_that_keeps_the_aspect_ratio_takes_a_batch(tmp_path, crop):
    save_with_processor(tmp_path, "dinov2", size={"shortest_edge": 32}, do_center_crop=False)
    backbone = load_backbone(f"hf:{tmp_path}")
    images = [strip(True, size) for size in ((64, 32), (64, 32), (32, 96))]
    alone = np.concatenate([backbone.embed_images([image], crop) for image in images])
    assert np.allclose(backbone.embed_images(images, crop), alone, atol=1e-5)
