"""A dataset of objects: each box of each photo as an image of its own."""

import json
from dataclasses import replace
from functools import lru_cache

import numpy as np
from PIL import Image

from hcep_core.backbones.images import encode_as_found, open_upright
from hcep_core.datasets.dataset import BOX, Dataset
from hcep_core.datasets.labels import classes_of, labelled
from hcep_core.datasets.shapes import Box
from hcep_core.runtime.errors import HcepError

PHOTO = "photo"
"""The fact that names a crop's photo."""
_MARGIN = 0.1


def as_objects(photos: Dataset) -> Dataset:
    """A crop is named ``photo.jpg#2``, after its photo and its place among that one's annotations."""
    origin, read_photo = photos.origin, photos.read
    annotations = getattr(origin, "annotations", {})
    boxed = [
        (row, place, own, own.shape.box)
        for row, number in enumerate(photos.numbers.tolist())
        for place, own in enumerate(annotations.get(number, ()), 1)
        if own.shape
    ]
    if not boxed or read_photo is None:
        raise HcepError("--objects needs boxes or masks, as YOLO, COCO, Pascal VOC and other formats hold them.")
    rows, places, objects, boxes = zip(*boxed, strict=True)
    numbers = photos.numbers[list(rows)].tolist()
    levels = [[own.above.get(name, "") for own in objects] for name in photos.reading.levels]
    classes = classes_of([own.label for own in objects], levels, may_end_early=False)

    @lru_cache(4)
    def photo(number: int) -> Image.Image:
        return open_upright(read_photo(number))

    def read(number: int) -> bytes:
        return encode_as_found(_crop(photo(numbers[number]), boxes[number]))

    files = [f"{photos.files[row]}#{place}" for row, place in zip(rows, places, strict=True)]
    crops = labelled(classes.labels, photos.split[list(rows)], files, read=read, names=classes.names)
    facts = {name: photos.facts[name] for name in [*photos.reading.facts, photos.group] if name} | {PHOTO: photos.files}
    places_in_source = [json.dumps([origin.images[number], box]) for number, box in zip(numbers, boxes, strict=True)]
    n_bare = len(np.setdiff1d(np.arange(len(photos)), rows))
    return replace(
        crops,
        facts={name: [cells[row] for row in rows] for name, cells in facts.items()} | {BOX: places_in_source},
        group=photos.group or PHOTO,
        class_numbers=photos.class_numbers,
        origin=replace(origin, objects=list(zip(numbers, objects, strict=True))),
        reading=replace(photos.reading, group=photos.group or PHOTO, concepts=(), labels_from="each box"),
        skipped=photos.skipped,
        warnings=(*photos.warnings, *([f"Photos without a box are left out: {n_bare:,}."] if n_bare else [])),
    )


def _crop(photo: Image.Image, box: Box) -> Image.Image:
    """With a little of its setting."""
    size = np.array(photo.size)
    start, end = np.reshape(box, (2, 2))
    margin = _MARGIN * (end - start)
    left, top = np.floor((start - margin).clip(0, 1) * size).tolist()
    right, bottom = np.ceil((end + margin).clip(0, 1) * size).tolist()
    return photo.crop((left, top, right, bottom))
