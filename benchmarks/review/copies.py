"""Finding resized and recompressed copies among Grocery's photos."""

from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import data_file, report
from hcep_core import add_images, build_workspace, open_workspace, review_workspace

COUNT = 200
FORMATS = ("JPEG", "JPEG", "WEBP")


def make_copies(files: list[str], folder: Path) -> dict[str, int]:
    """Each copy's name, with its original's row. They are 0.4 to 1.5 times the size, at a quality of 30 to 90."""
    rng = np.random.default_rng(0)
    folder.mkdir()
    originals = {}
    for row in rng.permutation(len(files))[:COUNT].tolist():
        kind = str(rng.choice(FORMATS))
        name = f"copy-{row}.{kind.lower()}"
        with Image.open(data_file(files[row])) as image:
            size = np.round(np.array(image.size) * rng.uniform(0.4, 1.5)).astype(int).tolist()
            image.convert("RGB").resize(size).save(folder / name, kind, quality=int(rng.integers(30, 91)))
        originals[name] = row
    return originals


def measure(name: str, originals: dict[str, int], files: list[str], what: str, target: str = "") -> None:
    sets = {row: number for number, rows in enumerate(review_workspace(name)["duplicates"]) for row in rows}
    copies = {files.index(copy): original for copy, original in originals.items()}
    n_found = sum(copy in sets and sets[copy] == sets.get(original) for copy, original in copies.items())
    n_others = len(sets.keys() - {*copies, *copies.values()})
    report(what, f"{n_found} of {len(copies)}; {n_others} other photos listed", target)


def main(home: Path, seeds: int) -> None:
    build_workspace(data_file("grocery.npz"), "grocery")
    originals = make_copies(open_workspace("grocery").files, home / "copies")
    add_images("grocery", home / "copies")
    grown = open_workspace("grocery")
    measure("grocery", originals, grown.files, "Copies found among Grocery's photos", "≥ 95%")

    np.savez(home / "bare.npz", embeddings=grown.embeddings)
    build_workspace(home / "bare.npz", "bare")
    measure("bare", originals, grown.files, "The same from embeddings alone, with no pictures")
