"""Datasets whose pixels are packed in arrays: CIFAR-100, MNIST and Fashion-MNIST."""

import gzip
import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from hcep_core.backbones.images import encode_png
from hcep_core.datasets.dataset import TEST, TRAIN, Dataset
from hcep_core.datasets.labels import labelled
from hcep_core.papers.datasets.downloads import find
from hcep_core.runtime.errors import HcepError

_DIGITS = [f"{'Straight' if digit in (1, 4, 7) else 'Curved'} digits/{digit}" for digit in range(10)]
_GZIP_MAGIC = b"\x1f\x8b"
_PICKLED = {"_reconstruct", "_frombuffer", "ndarray", "dtype"}


class _ArraysOnly(pickle.Unpickler):
    """CIFAR is published as pickles. This one can build arrays and call nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _PICKLED:
            return super().find_class(module.replace("numpy.core", "numpy._core"), name)
        if (module, name) == ("_codecs", "encode"):
            return str.encode
        raise HcepError(f"This is not CIFAR-100: the file asks to run {module}.{name}. Download it again.")


def from_pixels(images: np.ndarray, labels: Sequence[str], split: np.ndarray) -> Dataset:
    files = [f"{number}.png" for number in range(len(images))]
    return labelled(labels, split, files, read=lambda n: encode_png(Image.fromarray(images[n])))


def read_cifar100(root: Path) -> Dataset:
    def load(name: str) -> dict[str, Any]:
        with find(root, "meta").with_name(name).open("rb") as file:
            return _ArraysOnly(file, encoding="latin1").load()

    meta = load("meta")
    parts = [load("train"), load("test")]
    labels = [
        f"{meta['coarse_label_names'][coarse]}/{meta['fine_label_names'][fine]}"
        for part in parts
        for coarse, fine in zip(part["coarse_labels"], part["fine_labels"], strict=True)
    ]
    images = np.concatenate([part["data"] for part in parts]).reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return from_pixels(images, labels, np.repeat([TRAIN, TEST], [len(part["data"]) for part in parts]))


class IdxArrays(NamedTuple):
    images: np.ndarray
    """(n, 28, 28)."""
    classes: np.ndarray
    split: np.ndarray


def read_idx(root: Path) -> IdxArrays:
    """From MNIST's four files, gzipped or not."""

    def load(pattern: str, offset: int) -> np.ndarray:
        data = find(root, pattern, Path.is_file).read_bytes()  # Kaggle has folders of the same names
        if data.startswith(_GZIP_MAGIC):
            data = gzip.decompress(data)
        return np.frombuffer(data, np.uint8, offset=offset)

    images = np.concatenate([load(f"{part}-images*", 16) for part in ("train", "t10k")]).reshape(-1, 28, 28)
    classes = [load(f"{part}-labels*", 8) for part in ("train", "t10k")]
    split = np.repeat([TRAIN, TEST], [len(part) for part in classes])
    return IdxArrays(images, np.concatenate(classes), split)


def read_mnist(root: Path) -> Dataset:
    images, digits, split = read_idx(root)
    return from_pixels(images, [_DIGITS[digit] for digit in digits], split)
