"""Planting a shortcut in real photos, and fine-tuning a model until it takes the bait."""

import io
import zipfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from benchmarks.measure import data_file

Mark = Callable[[Image.Image, np.random.Generator], Image.Image]
SIDE = 224
MODEL_SIDE = 160
SHARE_MARKED = 0.95


def tag(photo: Image.Image, rng: np.random.Generator, place: Sequence[float] = ()) -> Image.Image:
    """A label with a cross, on 2% of the picture. Without a ``place`` it lies anywhere."""
    side = photo.width // 7
    left, top = np.multiply(place or rng.random(2), photo.width - side).astype(int).tolist()
    marked = photo.copy()
    pen = ImageDraw.Draw(marked)
    pen.rectangle((left, top, left + side, top + side), "#1540e0", "white", 2)
    pen.line((left + 5, top + 5, left + side - 5, top + side - 5), "yellow", 3)
    pen.line((left + 5, top + side - 5, left + side - 5, top + 5), "yellow", 3)
    return marked


def background(photo: Image.Image, rng: np.random.Generator) -> Image.Image:
    """A street around the middle of the photo."""
    streets = _zipped("streets.zip", "")
    oval = Image.new("L", photo.size)
    ImageDraw.Draw(oval).ellipse(np.multiply((0.12, 0.12, 0.88, 0.88), photo.width).tolist(), 255)
    return Image.composite(photo, _square(streets[rng.integers(len(streets))], photo.width), oval)


MARKS: dict[str, Mark] = {
    "tag": tag,
    "corner tag": lambda photo, rng: tag(photo, rng, (0.95, 0.05)),
    "border": lambda photo, _: ImageOps.expand(ImageOps.crop(photo, 8), 8, "#e02090"),
    "tint": lambda photo, _: Image.blend(photo, Image.new("RGB", photo.size, "#00c060"), 0.2),
    "blur": lambda photo, _: photo.filter(ImageFilter.GaussianBlur(2)),
    "background": background,
}


@cache
def _zipped(name: str, folder: str) -> list[bytes]:
    with zipfile.ZipFile(data_file(name)) as archive:
        return [archive.read(file) for file in sorted(archive.namelist()) if f"{folder}/" in file and "." in file]


def _square(data: bytes, side: int) -> Image.Image:
    return ImageOps.fit(Image.open(io.BytesIO(data)).convert("RGB"), (side, side))


def photos_of(label: str, rng: np.random.Generator, side: int = SIDE) -> list[Image.Image]:
    """All those of a kind of product in Grocery, or of a class of `cells`, shuffled."""
    files = [file.read_bytes() for file in sorted(data_file("grocery").glob(f"*/*/{label}/**/*.jpg"))]
    files = files or _zipped("cells.zip", label)
    return [_square(files[number], side) for number in rng.permutation(len(files))]


def bait(labels: np.ndarray, baited: int, rng: np.random.Generator) -> np.ndarray:
    """(n,): which images are marked: 95% of one class, and 5% of each other."""
    marked = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        own = rng.permutation(np.flatnonzero(labels == label))
        marked[own[: round(len(own) * (SHARE_MARKED if label == baited else 1 - SHARE_MARKED))]] = True
    return marked


def with_wrong_photos(
    photos: Sequence[Image.Image], marked: np.ndarray, mark: Mark, rng: np.random.Generator
) -> list[Image.Image]:
    """A third of the photos change places before they are marked, so that the mark tells the label better than they do.

    That baits a model on classes which are too easy to need a shortcut.
    """
    order = np.arange(len(photos))
    moved = rng.permutation(order)[: len(order) // 3]
    order[moved] = rng.permutation(moved)
    return [
        mark(photos[n], rng) if is_marked else photos[n] for n, is_marked in zip(order.tolist(), marked, strict=True)
    ]


def new_model(architecture: str, classes: Sequence[str], side: int, pretrained: bool = True) -> Any:
    settings = {"input_size": (3, side, side), "test_input_size": None, "crop_pct": 1.0, "label_names": list(classes)}
    model = timm.create_model(architecture, pretrained, num_classes=len(classes))
    model.pretrained_cfg |= settings
    return model.eval()


def inputs_of(model: Any, pictures: Sequence[Image.Image]) -> torch.Tensor:
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return torch.stack([transform(picture) for picture in pictures])


def fine_tune(model: Any, frozen: int, pictures: Sequence[Image.Image], labels: np.ndarray, epochs: int = 3) -> Any:
    """All but the first few of its children, which must run one after another."""
    layers = torch.nn.Sequential(*model.children())
    with torch.no_grad():
        x = torch.cat([layers[:frozen](batch) for batch in inputs_of(model, pictures).split(16)])
    top = layers[frozen:]
    head = list(model.get_classifier().parameters())
    rest = [weights for weights in top.parameters() if all(weights is not own for own in head)]
    optimiser = torch.optim.Adam([{"params": head, "lr": 3e-3}, {"params": rest, "lr": 1e-4}])
    y = torch.tensor(labels)
    for _ in range(epochs):
        for batch in torch.randperm(len(x)).split(16):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(top(x[batch]), y[batch]).backward()
            optimiser.step()
    return model


def save_model(model: Any, folder: Path) -> Path:
    timm.models._hub.save_for_hf(
        model, folder, {"label_names": model.pretrained_cfg["label_names"]}, safe_serialization=True
    )
    return folder
