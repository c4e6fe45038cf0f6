"""A stored set of images: embeddings, labels, splits and thumbnails. And matching the images of two sets."""

import copy
import hashlib
import json
import mmap
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np
import pyarrow
import pyarrow.parquet

from hcep_core.backbones.images import thumbnail
from hcep_core.datasets.attributes import attribute_labels
from hcep_core.datasets.dataset import OWN_FACT, Dataset, positions
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.store.files import write_json
from hcep_core.store.migrations import upgraded_dataset

_BY_POSITION = re.compile(r".*\.npz\[\d+\]", re.IGNORECASE | re.DOTALL)
_FACT = "fact:"
Block = tuple[np.ndarray, list[bytes]]
"""The embeddings of some consecutive images, and their thumbnails if they have any."""


class ImageIdentity(NamedTuple):
    """What identifies an image in a set. Its row is -1 while it is not in the set."""

    file: str
    digest: int
    row: int


class ImageFacts(TypedDict):
    """What is read back from ``dataset.json``."""

    tree: list[Any]
    concept_names: list[str]
    attributes: dict[str, list[str]]
    renderer: str | None
    is_labelled: bool
    from_names: bool
    group: str | None
    guesses_groups: bool
    class_numbers: dict[str, str]
    warnings: list[str]


def write_images(folder: Path, dataset: Dataset, blocks: Iterable[Block], dtype: str = "<f4") -> None:
    """Write a set block by block, so that memory does not grow with the dataset."""
    sizes: list[int] = []
    digests = [np.zeros(0, np.uint64)]
    with (folder / "embeddings.npy").open("wb") as vectors, (folder / "thumbnails.bin").open("wb") as pictures:
        for embeddings, thumbnails in blocks:
            if not vectors.tell():
                header = {"descr": dtype, "fortran_order": False, "shape": (len(dataset), embeddings.shape[1])}
                np.lib.format.write_array_header_1_0(vectors, header)
            stored = embeddings.astype(dtype)
            vectors.write(stored.tobytes())
            digests.append(digests_of(stored))
            if thumbnails and (not dataset.renderer or dataset.batches is not None):
                sizes += map(pictures.write, thumbnails)
            else:
                sizes += [0] * len(embeddings)
    columns = {
        "file": pyarrow.array(dataset.files, pyarrow.string()),
        "label": dataset.labels.astype(np.int32),
        "split": dataset.split,
        "digest": np.concatenate(digests),
        "thumbnail_end": np.cumsum(sizes, dtype=np.int64),
    }
    if dataset.predictions is not None:
        columns["prediction"] = pyarrow.array(dataset.predictions, pyarrow.string())
    if dataset.batches is not None:
        columns["batch"] = dataset.batches.astype(np.int32)
    if dataset.contents is not None:
        columns["content"] = dataset.contents
    columns |= {_FACT + name: pyarrow.array(cells, pyarrow.string()) for name, cells in dataset.facts.items()}
    pyarrow.parquet.write_table(pyarrow.table(columns), folder / "images.parquet")
    if dataset.concepts is not None:
        np.save(folder / "concepts.npy", dataset.concepts.astype(np.float16))
    _write_facts(folder, dataset)


def write_splits(folder: Path, dataset: Dataset, groups: np.ndarray) -> None:
    """Settle the splits and warnings of images that have just been written, once their ``groups`` (n,) are known."""
    table = read_table(folder / "images.parquet")
    table = table.set_column(table.column_names.index("split"), "split", [dataset.split])
    pyarrow.parquet.write_table(table.append_column("group", [groups]), folder / "images.parquet")
    _write_facts(folder, dataset)


def _write_facts(folder: Path, dataset: Dataset) -> None:
    names = ("concept_names", "renderer", "warnings", "skipped", "is_labelled", "from_names", "group", "guesses_groups")
    facts = {name: getattr(dataset, name) for name in names}
    facts |= {"attributes": dataset.attributes, "class_numbers": dataset.class_numbers}
    write_json(folder / "dataset.json", facts | {"tree": dataset.tree.to_records()})


def read_table(path: Path) -> pyarrow.Table:
    """Read a Parquet file and close it, as Windows cannot replace or move one that is open."""
    with pyarrow.parquet.ParquetFile(path) as file:
        return file.read()


def blocks_of(embeddings: np.ndarray, rows: np.ndarray, size: int = 8192) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some rows and their numbers, in blocks, handing a mapped file's pages back as they are passed."""
    for start in range(0, len(rows), size):
        yield embeddings[rows[start : start + size]], rows[start : start + size]
        if isinstance(embeddings.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            embeddings.base.madvise(mmap.MADV_DONTNEED)


class ImageSet:
    """What ``write_images`` wrote. ``labels`` are positions in the classes of ``tree``, or -1 for none."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.facts: ImageFacts = upgraded_dataset(folder)
        self.tree = Hierarchy.from_records(self.facts["tree"])
        self._table = read_table(folder / "images.parquet")
        self.labels = self._table["label"].to_numpy()
        self.split = self._table["split"].to_numpy()
        self._ends = self._table["thumbnail_end"].to_numpy()
        self.batches = self._column("batch", np.zeros(len(self), np.int32))
        """(n,): 0 for the source's images, and from 1 for each batch that was added."""
        self.is_labelled = self.facts["is_labelled"]
        """False if no image has a label, so that the one class is a stand-in."""
        self.embeddings = np.load(folder / "embeddings.npy", mmap_mode="r") if len(self) else np.zeros((0, 1))
        if len(self.embeddings) != len(self) or not ((self.labels >= -1) & (self.labels < len(self.tree.leaves))).all():
            raise ValueError("its labels do not fit its embeddings")

    def unmap(self) -> None:
        """Let go of the files, as Windows cannot move one that is mapped. Nothing can be read from them afterwards."""
        self.embeddings = np.zeros((0, 1))
        vars(self).pop("concepts", None)

    def __len__(self) -> int:
        return len(self.labels)

    def _column(self, name: str, default: np.ndarray) -> np.ndarray:
        return self._table[name].to_numpy() if name in self._table.column_names else default

    @cached_property
    def digests(self) -> np.ndarray:
        """(n,): a hash of each embedding, computed if the table has no such column."""
        if "digest" in self._table.column_names or not len(self):
            return self._column("digest", np.zeros(0, np.uint64))
        return np.concatenate([digests_of(block) for block, _ in blocks_of(self.embeddings, np.arange(len(self)))])

    @cached_property
    def contents(self) -> np.ndarray:
        """(n,): a hash of each image's file, or 0 where none was stored."""
        return self._column("content", np.zeros(len(self), np.uint64))

    @property
    def groups(self) -> np.ndarray | None:
        """(n,): equal for copies, the frames of a clip and the like. None if they were not stored."""
        return self._table["group"].to_numpy() if "group" in self._table.column_names else None

    def identities(self) -> list[ImageIdentity]:
        return identities(self.files(), self.digests)

    @property
    def fingerprint(self) -> str:
        """A hash of all that models are fitted on, which leaves out the names of the files."""
        content = hashlib.sha256(json.dumps([self.tree.classes, self.facts["concept_names"]]).encode())
        for column in (self.digests, self.labels, self.split, self.batches):
            content.update(column.astype("<u8").tobytes())
        if self.concepts is not None:
            content.update(np.ascontiguousarray(self.concepts).tobytes())
        for path, labels in self.attributes.items():
            content.update(path.encode() + np.nan_to_num(labels, nan=-1).astype(np.int8).tobytes())
        return content.hexdigest()[:16]

    @property
    def from_names(self) -> bool:
        """Whether the classes were typed before there were images."""
        return self.facts["from_names"] or not len(self)

    @property
    def predictions(self) -> np.ndarray:
        """(n,): the answers of the user's own model as they were written, or empty texts."""
        return self._column("prediction", np.full(len(self), "", object))

    def relabelled(self, tree: Hierarchy, labels: np.ndarray, split: np.ndarray, is_labelled: bool) -> Self:
        other = copy.copy(self)
        other.tree = tree
        other.labels = labels
        other.split = split
        other.is_labelled = is_labelled
        return other

    @cached_property
    def concepts(self) -> np.ndarray | None:
        return np.load(self.folder / "concepts.npy", mmap_mode="r") if self.facts["concept_names"] else None

    @cached_property
    def attributes(self) -> dict[str, np.ndarray]:
        """By path, the labels (n,) of each attribute and of each of its values."""
        labels: dict[str, np.ndarray] = {}
        for name, values in self.facts["attributes"].items():
            labels |= attribute_labels(name, values, self._table[_FACT + name].to_pylist())
        return labels

    @property
    def dtype(self) -> str:
        return self.embeddings.dtype.str if len(self) else "<f4"

    @property
    def stores_thumbnails(self) -> bool:
        return bool(self._ends.any())

    def as_dataset(self, rows: np.ndarray) -> Dataset:
        """Some images without their embeddings and thumbnails, which ``blocks`` gives, to write them again."""
        return Dataset(
            self.tree,
            self.labels[rows],
            self.split[rows],
            self.files(rows),
            concepts=None if self.concepts is None else self.concepts[rows],
            concept_names=self.facts["concept_names"],
            attributes=self.facts["attributes"],
            renderer=self.facts["renderer"],
            is_labelled=self.is_labelled,
            predictions=self.predictions[rows].tolist() if "prediction" in self._table.column_names else None,
            batches=self.batches[rows],
            from_names=self.from_names,
            facts=self.other_columns(rows, own_too=True),
            class_numbers=self.facts["class_numbers"],
            group=self.facts["group"],
            guesses_groups=self.facts["guesses_groups"],
            contents=self.contents[rows],
        )

    def other_columns(self, rows: np.ndarray, own_too: bool = False) -> dict[str, list[str]]:
        """The source's further columns, for some images."""
        return {name: self._table[_FACT + name].take(rows).to_pylist() for name in self.column_names(own_too)}

    def column_names(self, own_too: bool = False) -> list[str]:
        names = [name.removeprefix(_FACT) for name in self._table.column_names if name.startswith(_FACT)]
        return [name for name in names if own_too or not name.startswith(OWN_FACT)]

    def fact(self, name: str) -> np.ndarray:
        """(n,) texts, which are empty if there is no such column."""
        return self._column(_FACT + name, np.full(len(self), "", object))

    def blocks(self, rows: np.ndarray) -> Iterator[Block]:
        for embeddings, numbers in blocks_of(self.embeddings, rows):
            yield embeddings, [self._stored_thumbnail(row) or b"" for row in numbers] if self.stores_thumbnails else []

    def file(self, row: int) -> str:
        return self._table["file"][int(row)].as_py()

    def files(self, rows: np.ndarray | None = None) -> list[str]:
        """The names of some images, or of all."""
        return (self._table["file"] if rows is None else self._table["file"].take(rows)).to_pylist()

    def find(self, file: str) -> int:
        """The row of a file's name, or -1."""
        return self._table["file"].index(file).as_py()

    def targets(self, tree: Hierarchy) -> np.ndarray:
        """(n,): each image's position in the classes of ``tree``, or -1."""
        return np.append(positions(tree, self.tree.classes), -1)[self.labels]

    def thumbnail(self, row: int) -> bytes | None:
        if self.facts["renderer"] and not self.batches[row]:
            return _redraw(self.facts["renderer"], int(self.file(row)))
        return self._stored_thumbnail(row)

    def _stored_thumbnail(self, row: int) -> bytes | None:
        start = int(self._ends[row - 1]) if row else 0
        with (self.folder / "thumbnails.bin").open("rb") as file:
            file.seek(start)
            return file.read(min(max(int(self._ends[row]) - start, 0), 1 << 20)) or None


def read_splits(folder: Path, images: ImageSet | None) -> dict[ImageIdentity, int]:
    """Each image's split. If the set cannot be opened, its table may still be whole."""
    if images is not None:
        return dict(zip(images.identities(), images.split.tolist(), strict=True))
    try:
        table = read_table(folder / "images.parquet")
        known = identities(table["file"].to_pylist(), table["digest"].to_numpy())
        return dict(zip(known, table["split"].to_pylist(), strict=True))
    except (OSError, KeyError, pyarrow.ArrowException):
        return {}


@lru_cache(2048)
def _redraw(renderer: str, seed: int) -> bytes:
    from hcep_core.datasets.drawn import RENDERERS

    return thumbnail(RENDERERS[renderer](seed), 224)


def digests_of(embeddings: np.ndarray) -> np.ndarray:
    """(n,): a hash of each embedding, which identifies an image whatever its name and row."""
    rows = np.asarray(embeddings, "<f4")
    return np.frombuffer(b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in rows), "<u8")


def content_number(key: str) -> int:
    """The 64 bits of a file's content key that are stored."""
    return int(key[:16], 16)


def identities(files: Iterable[str], digests: np.ndarray) -> list[ImageIdentity]:
    return [
        ImageIdentity(file, digest, row) for row, (file, digest) in enumerate(zip(files, digests.tolist(), strict=True))
    ]


def is_position(file: str) -> bool:
    """Whether a name, such as ``a.npz[3]``, only says where an image was."""
    return bool(_BY_POSITION.fullmatch(file))


def _name_key(image: ImageIdentity) -> object:
    return (image.file, image.digest) if is_position(image.file) else image.file


def match_identities(
    known: Iterable[ImageIdentity], present: list[ImageIdentity], by_name: bool
) -> dict[ImageIdentity, int]:
    """The present row of each known image: by name and content, or else by content, as after a move.

    ``by_name`` then goes by the name alone, as after embedding anew, which is safe only within one source.
    """
    places: dict[ImageIdentity, int] = {}
    lost = set(known)
    keys: list[Callable[[ImageIdentity], object]] = [attrgetter("file", "digest"), attrgetter("digest")]
    for key_of in [*keys, _name_key] if by_name else keys:
        if lost:
            taken = set(places.values())
            places |= _match(lost, [image for image in present if image.row not in taken], key_of)
            lost -= places.keys()
    return places


def _match(
    lost: set[ImageIdentity], free: list[ImageIdentity], key_of: Callable[[ImageIdentity], object]
) -> dict[ImageIdentity, int]:
    """Copies that the key cannot tell apart keep their rows if they can, and otherwise their order."""
    rows_of = defaultdict(list)
    for image in free:
        rows_of[key_of(image)].append(image.row)
    places = {}
    for image in sorted(lost, key=lambda image: (image.row not in rows_of[key_of(image)], image.row, image)):
        rows = rows_of[key_of(image)]
        if rows:
            places[image] = rows.pop(rows.index(image.row) if image.row in rows else 0)
    return places
