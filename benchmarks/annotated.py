"""Real boxes and masks, given as a labelling tool exports them: wrong boxes on Review, and ``evaluate --maps``."""

import csv
import io
import json
import shutil
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools import mask as masks
from sklearn.metrics import average_precision_score

from benchmarks.measure import data_file, empty_home, report
from benchmarks.parts import THINGS
from hcep_core import build_workspace, discover_concepts, review_workspace
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.localisation import score_localisation

_FEWEST_BOXES = 10
_SHARE_WRONG = 0.05


def as_yolo(folder: Path, seed: int) -> set[str]:
    """The COCO photos, with their commoner classes. Returns the boxes that were given a wrong one."""
    with data_file("pointing/boxes.csv").open() as file:
        boxes = list(csv.DictReader(file))
    classes = [name for name, count in Counter(box["class"] for box in boxes).items() if count >= _FEWEST_BOXES]
    shutil.copytree(data_file("pointing/images"), folder)
    (folder / "classes.txt").write_text("\n".join(classes))
    rng, places, wrong = np.random.default_rng(seed), Counter[str](), set()
    for box in (own for own in boxes if own["class"] in classes):
        number = classes.index(box["class"])
        places[box["file"]] += 1
        if rng.random() < _SHARE_WRONG:
            number = (number + int(rng.integers(1, len(classes)))) % len(classes)
            wrong.add(f"{box['file']}#{places[box['file']]}")
        left, top, right, bottom = (float(box[edge]) for edge in ("left", "top", "right", "bottom"))
        with (folder / box["file"]).with_suffix(".txt").open("a") as file:
            print(number, (left + right) / 2, (top + bottom) / 2, right - left, bottom - top, file=file)
    return wrong


def as_coco(folder: Path) -> Path:
    """The street frames, with one run-length mask for each kind of thing in each."""
    shutil.unpack_archive(data_file("streets.zip"), folder)
    images, annotations = [], []
    with zipfile.ZipFile(data_file("streets-masks.zip")) as archive:
        for number, name in enumerate(archive.namelist()):
            marks = np.asarray(Image.open(io.BytesIO(archive.read(name))))
            images.append({"id": number, "file_name": name.replace(".png", ".jpg")})
            for thing in THINGS.keys() & set(np.unique(marks).tolist()):
                runs = masks.encode(np.asfortranarray(marks == thing))
                runs["counts"] = runs["counts"].decode()
                annotations.append({"image_id": number, "category_id": thing, "segmentation": runs})
    categories = [{"id": number, "name": name} for number, name in THINGS.items()]
    content = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "instances.json").write_text(json.dumps(content))
    return folder


def wrong_boxes(home: Path, seed: int) -> None:
    wrong = as_yolo(home / f"yolo{seed}", seed)
    build_workspace(home / f"yolo{seed}", f"boxes{seed}", reading={"objects": True})
    files = read_workspace(f"boxes{seed}").images.files()
    scores = {own["row"]: own["score"] for own in review_workspace(f"boxes{seed}")["suspects"]}
    are_wrong = [file in wrong for file in files]
    precision = average_precision_score(are_wrong, [scores.get(row, 0) for row in range(len(files))])
    report(f"{sum(are_wrong)} wrong boxes of {len(files)}", f"{precision:.2f}; chance {np.mean(are_wrong):.2f}")


def street_masks(home: Path) -> None:
    """No concept is taken from the masks, and the parts are found without labels."""
    build_workspace(as_coco(home / "coco"), "streets", backbone="dinov2-small", reading={"concepts": ["none"]})
    discover_concepts("streets", recipe="parts")
    for own in score_localisation(read_workspace("streets"))["parts"]:
        report(f"The best part for {own['object']}", f"AUC {own['auc']:.2f}; by position {own['by_position']:.2f}")


if __name__ == "__main__":
    with empty_home() as home:
        for seed in range(3):
            wrong_boxes(home, seed)
        street_masks(home)
