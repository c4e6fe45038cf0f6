"""Backbones in the transformers format."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcep_core.backbones.base import Backbone, Loader, split_revision
from hcep_core.backbones.hub import Repository, check_has_weights, download_model, downloaded
from hcep_core.backbones.patches import Features, as_grid, each_alone, outputs_of
from hcep_core.backbones.timm_models import TimmBackbone
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress

if TYPE_CHECKING:
    import torch
    from PIL import Image

_WEIGHTS = "model*.safetensors"


class TransformersBackbone(Backbone):
    """SigLIP, CLIP, DINOv2 and their kin, from a folder of safetensors weights."""

    def __init__(self, spec: str, folder: Path, device: str) -> None:
        import torch
        import transformers

        super().__init__(spec, device)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        safe = {"local_files_only": True, "trust_remote_code": False}
        config = transformers.AutoConfig.from_pretrained(folder, **safe)
        if hasattr(config, "mask_ratio"):
            config.mask_ratio = 0.0  # a masked autoencoder hides patches at random, even after training
        is_classifier = any("ForImageClassification" in name for name in config.architectures or ())
        kind = transformers.AutoModelForImageClassification if is_classifier else transformers.AutoModel
        model, report = kind.from_pretrained(
            folder, config=config, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **safe
        )
        # transformers fills absent weights with random ones. Only a pooler can be done without.
        missing = [key for key in report["missing_keys"] if not key.startswith("pooler.")]
        if missing:
            raise HcepError(f"The checkpoint of '{spec}' lacks weights such as '{min(missing)}'. Use a complete one.")
        self._pooled = not report["missing_keys"]
        self._model = model.eval().to(device)
        if is_classifier:
            self.classes = [str(config.id2label[number]) for number in range(config.num_labels)]
        self._processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil", **safe)
        self.preprocessing = json.loads(self._processor.to_json_string())
        self.has_text = hasattr(model, "get_text_features")
        if self.has_text:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **safe)
            self.reads_padding = config.model_type != "clip"
            self._read_scale(model)

    def preprocess(self, image: Image.Image, **options: bool) -> torch.Tensor:
        import torch

        # In NumPy: PyTorch work on a decoding thread would start a second thread pool, which slows the model's own.
        batch = self._processor(images=image, return_tensors="np", input_data_format="channels_last", **options)
        return torch.from_numpy(batch.pixel_values[0])

    def _preprocess_uncropped(self, image: Image.Image) -> torch.Tensor:
        return self.preprocess(image, do_resize=False, do_center_crop=False)

    def _image_modules(self) -> list[torch.nn.Module]:
        return [module for name, module in self._model.named_children() if not name.startswith("text")]

    @property
    def _trunk(self) -> Any:
        """A classifier without its head."""
        return getattr(self._model, "vision_model", self._model.base_model) if self.classes else self._model

    def image_features(self, pixels: torch.Tensor) -> torch.Tensor:
        return self._embeddings(self._encode(pixels))

    def features_and_logits(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        if not self.classes:
            return self.image_features(pixels), None
        with outputs_of(self._trunk) as outputs:
            logits = self._model(pixel_values=pixels).logits
        return self._embeddings(outputs[0]), logits

    def _encode(self, pixels: torch.Tensor) -> Any:
        import torch

        encode = getattr(self._trunk, "get_image_features", self._trunk)
        config = self._model.config
        if config.model_type != "vit_mae":
            return encode(pixel_values=pixels)
        # It sorts its patches by this noise, whether it masks any or not.
        n_patches = pixels[0, 0].numel() // config.patch_size**2
        return encode(pixel_values=pixels, noise=torch.arange(n_patches, device=pixels.device).expand(len(pixels), -1))

    def _embeddings(self, output: Any) -> torch.Tensor:
        if self._is_pooled(output):
            return output.pooler_output.flatten(1)
        hidden = output.last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean((2, 3))
        return hidden.mean(1) if self._is_headless else hidden[:, 0]

    def _is_pooled(self, output: Any) -> bool:
        return self._pooled and not self._is_headless and getattr(output, "pooler_output", None) is not None

    @property
    def _is_headless(self) -> bool:
        """SigLIP's and CLIP's classifiers read the mean of the patches."""
        return bool(self.classes) and hasattr(self._model, "vision_model")

    def patch_features(self, pixels: torch.Tensor) -> Features | None:
        tower = getattr(self._model, "vision_model", None)
        if tower is None or self._is_headless:
            output = self._encode(pixels)
            return Features(self._embeddings(output), self._last_features(output))
        if hasattr(tower, "head"):  # SigLIP pools by attention
            with outputs_of(tower.head.attention) as pooled:
                output = self._encode(pixels)
            grids = each_alone(tower.head, as_grid(output.last_hidden_state))
            return Features(self._embeddings(output), grids, attention=pooled[0][1][:, 0])
        if self._model.config.model_type == "clip":
            return self._value_path(tower, pixels)
        return None

    def _last_features(self, output: Any) -> torch.Tensor:
        """The last feature map or tokens of a model without text, through whatever follows its pooling."""
        hidden = output.last_hidden_state
        trunk = self._trunk
        if hidden.ndim == 4:
            grid = hidden.movedim(1, -1)
            return trunk.layernorm(grid) if hasattr(trunk, "layernorm") else grid
        is_learnt = self._is_pooled(output) and hasattr(getattr(trunk, "pooler", None), "dense")
        return each_alone(trunk.pooler, as_grid(hidden)) if is_learnt else as_grid(hidden)

    def _value_path(self, tower: Any, pixels: torch.Tensor) -> Features:
        """As in MaskCLIP: what the last block's class token would get from each patch, if it read no other."""
        attention = tower.encoder.layers[-1].self_attn
        with outputs_of(attention.v_proj) as values:
            embeddings = self.image_features(pixels)
        read = attention.out_proj(as_grid(values[0]))
        return Features(embeddings, self._model.visual_projection(tower.post_layernorm(read)))

    def _text_features(self, texts: list[str]) -> torch.Tensor:
        # SigLIP reads its last position, so it needs the full-length padding that it was trained with.
        length = self._model.config.text_config.max_position_embeddings
        padding = "max_length" if self.reads_padding else "longest"
        if self._model.config.model_type.startswith("siglip"):
            texts = [text.lower() for text in texts]  # as in training; the tokenizer of SigLIP 2 does not do it
        tokens = self._tokenizer(texts, padding=padding, max_length=length, truncation=True, return_tensors="pt")
        return self._model.get_text_features(input_ids=tokens.input_ids.to(self.device)).pooler_output


def _repository(source: str) -> Repository:
    return Repository(*split_revision(source), _WEIGHTS, ("config.json",))


def is_timm_folder(folder: Path) -> bool:
    config = json.loads((folder / "config.json").read_bytes())
    return "architecture" in config and "model_type" not in config


def download_folder(spec: str, source: str, progress: Progress) -> Path:
    """A transformers or timm model in the hub's cache. ``AutoModel`` alone leaves one there without its processor."""
    repository = _repository(source)
    folder = download_model(spec, repository, progress)
    if not (folder / "config.json").exists() or is_timm_folder(folder):
        return folder
    return download_model(spec, repository._replace(settings=("config.json", "preprocessor_config.json")), progress)


def _load(spec: str, source: str, device: str, progress: Progress) -> Backbone:
    is_local = Path(source).is_dir()
    folder = Path(source) if is_local else download_folder(spec, source, progress)
    check_has_weights(source, [file.name for file in folder.iterdir()], _WEIGHTS)
    progress(f"Loading {spec}", 0, 0)
    backbone = (TimmBackbone if is_timm_folder(folder) else TransformersBackbone)(spec, folder, device)
    backbone.revision = None if is_local else folder.name
    return backbone


LOADER = Loader(
    "hf", ("REPO_OR_PATH",), _load, folder_mark="", is_downloaded=lambda source: bool(downloaded(_repository(source)))
)
