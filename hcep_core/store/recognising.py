"""Knowing an image again in another dataset."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

_BY_POSITION = re.compile(r".*\.npz\[\d+\]", re.IGNORECASE | re.DOTALL)


class Mention(NamedTuple):
    """An image as it was known. Its row is -1 if it has been away."""

    file: str
    digest: int
    row: int


def digests_of(embeddings: np.ndarray) -> np.ndarray:
    """(n,): a number for each image's content, whatever its name and row."""
    rows = np.asarray(embeddings, "<f4")
    return np.frombuffer(b"".join(hashlib.blake2b(row.tobytes(), digest_size=8).digest() for row in rows), "<u8")


def content_number(key: str) -> int:
    """What is stored of a file's content key."""
    return int(key[:16], 16)


def mentions(files: Iterable[str], digests: np.ndarray) -> list[Mention]:
    return [Mention(file, digest, row) for row, (file, digest) in enumerate(zip(files, digests.tolist(), strict=True))]


def _both(image: Mention) -> object:
    return image.file, image.digest


def _content(image: Mention) -> object:
    return image.digest


def _name(image: Mention) -> object:
    return _both(image) if _BY_POSITION.fullmatch(image.file) else image.file


def recognise(known: Iterable[Mention], present: list[Mention], by_name: bool) -> dict[Mention, int]:
    """The present row of each known image: by name and content, or else by content, as after a move.

    ``by_name`` then goes by the name alone, as after embedding anew, which is safe only within one source.
    """
    places: dict[Mention, int] = {}
    lost = set(known)
    for key_of in (_both, _content, _name) if by_name else (_both, _content):
        if lost:
            taken = set(places.values())
            places |= _match(lost, [image for image in present if image.row not in taken], key_of)
            lost -= places.keys()
    return places


def _match(lost: set[Mention], free: list[Mention], key_of: Callable[[Mention], object]) -> dict[Mention, int]:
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
