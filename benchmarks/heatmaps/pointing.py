"""Whether the last step's map points at the thing named, whether the answer depends on that place, and the cost.

Only objects whose boxes cover under half of the picture count, as nearly any peak would hit a larger one.
The settings were chosen on every other photo, from the first, so the rest are reported apart.
"""

import csv
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from benchmarks.measure import best_time, data_file, empty_home, report
from hcep_core import build_workspace
from hcep_core.backbones.images import decode_image
from hcep_core.backbones.patches import Patches
from hcep_core.backbones.registry import load_backbone
from hcep_core.linalg.vectors import unit_rows
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.heatmaps import Heatmaps, node_directions
from tests import browser

Box = tuple[float, ...]
SIDE = 14
PATCH = 16
BLANKED = SIDE * SIDE // 5
LARGE = 0.5
TINY = 0.02
"""Both in shares of the picture. The second is about four patches."""


@dataclass(frozen=True)
class Photo:
    image: Image.Image
    patches: Patches
    direction: np.ndarray
    heat: np.ndarray
    boxes: list[Box]
    """Of the class that the explanation names."""
    is_held_out: bool


def read_boxes() -> dict[tuple[str, str], list[Box]]:
    boxes = defaultdict(list)
    with data_file("pointing/boxes.csv").open() as file:
        for row in csv.DictReader(file):
            boxes[row["file"], row["class"]].append(tuple(float(row[k]) for k in ("left", "top", "right", "bottom")))
    return boxes


def cover(boxes: list[Box]) -> float:
    """The share of the picture that lies in any of the boxes, which is how often a random point hits."""
    is_inside = np.zeros((1000, 1000), bool)
    for left, top, right, bottom in np.multiply(boxes, len(is_inside)).round().astype(int):
        is_inside[top:bottom, left:right] = True
    return float(is_inside.mean())


def rightly_named(workspace: Workspace) -> list[Photo]:
    pursuit = workspace.pursuit
    boxes = read_boxes()
    labels = dict(zip(pursuit.tree.leaves.tolist(), pursuit.tree.classes, strict=True))
    photos = []
    for number, file in enumerate(sorted(data_file("pointing/images").iterdir())):
        image = decode_image(file.read_bytes())
        patches = load_backbone(workspace.require_backbone()).embed_patches(image)
        assert patches is not None
        leaf = int(pursuit.solve(patches.embedding[None]).answers[0])
        own = boxes.get((file.name, labels[leaf]))
        if own and cover(own) < LARGE:
            (heat,) = Heatmaps(workspace, patches).of_nodes([leaf])
            photos.append(Photo(image, patches, node_directions(pursuit, [leaf])[0], heat, own, number % 2 == 1))
    return photos


def points_inside(heat: np.ndarray, boxes: list[Box]) -> bool:
    """An empty map is a miss."""
    y, x = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape
    return heat.max() > 0 and any(left <= x <= right and top <= y <= bottom for left, top, right, bottom in boxes)


def grad_cam(photo: Photo) -> np.ndarray:
    """On the tokens that enter the pooling."""
    backbone = load_backbone()
    tower = vars(backbone)["_model"].vision_model
    with torch.no_grad():
        tokens = tower(pixel_values=backbone.preprocess(photo.image)[None].to(backbone.device)).last_hidden_state
    tokens.requires_grad_(True)
    score = torch.nn.functional.normalize(tower.head(tokens))[0] @ tokens.new_tensor(photo.direction)
    (gradient,) = torch.autograd.grad(score, tokens)
    return (tokens[0] @ gradient[0].mean(0)).detach().relu().reshape(SIDE, SIDE).cpu().numpy()


METHODS: dict[str, Callable[[Photo], np.ndarray]] = {
    "ours": lambda photo: photo.heat,
    "the centre": lambda photo: np.ones((1, 1)),
    "attention": lambda photo: photo.patches.weights,
    "Grad-CAM": grad_cam,
}


def report_pointing(photos: list[Photo], methods: Collection[str]) -> None:
    hits = {
        name: np.array([points_inside(heat_of(photo), photo.boxes) for photo in photos])
        for name, heat_of in METHODS.items()
        if name in methods
    }
    covers = np.array([cover(photo.boxes) for photo in photos])
    subsets = {
        "photos": np.ones(len(photos), bool),
        "held out": np.array([photo.is_held_out for photo in photos]),
        f"that cover {TINY:.0%} or more": covers >= TINY,
        "that cover less": covers < TINY,
    }
    for subset, rows in subsets.items():
        shares = [f"{name} {own[rows].mean():.2f}" for name, own in (hits | {"chance": covers}).items()]
        report(f"Peak in a box, of {rows.sum()} {subset}", ", ".join(shares), "≥ 0.85" if subset == "held out" else "")


def fall_in_evidence(photo: Photo, scores: np.ndarray) -> float:
    """In the cosine with the step's direction, when the fifth of the patches with the highest scores turn grey."""
    backbone = load_backbone()
    is_kept = scores.ravel().argsort().argsort() < scores.size - BLANKED
    mask = np.kron(is_kept.reshape(SIDE, SIDE), np.ones((PATCH, PATCH), np.float32))
    blanked = backbone.encode([backbone.preprocess(photo.image) * torch.from_numpy(mask)]).vectors[0]
    before, after = unit_rows(np.stack([photo.patches.embedding, blanked])) @ photo.direction
    return float(before - after)


def report_blanking(photos: list[Photo]) -> None:
    """The hottest fifth moved elsewhere is the harder control, as it hides as much in one piece."""
    rng = np.random.default_rng(0)
    falls = []
    for photo in photos:
        noise = rng.random((SIDE, SIDE))
        hottest = photo.heat + 1e-9 * noise
        moved = np.roll(hottest, rng.integers(SIDE, size=2), axis=(0, 1))
        falls.append([fall_in_evidence(photo, scores) for scores in (hottest, noise, moved)])
    hot, scattered, shifted = np.mean(falls, axis=0)
    report("Evidence lost with the hottest fifth blanked, against a random fifth", f"{hot / scattered:.1f}×", "≥ 3×")
    report("The same, against that shape moved at random", f"{hot / shifted:.1f}×")


def report_time(image: Image.Image) -> None:
    backbone = load_backbone()
    workspace = read_workspace("imagenet")
    pursuit = workspace.pursuit
    path = pursuit.tree.path(int(pursuit.solve(backbone.embed_images([image])).answers[0]))

    def with_maps() -> None:
        patches = backbone.embed_patches(image)
        assert patches is not None
        Heatmaps(workspace, patches).of_nodes(path)

    # In turns, as a shared machine's speed drifts.
    ratio = np.median(
        [best_time(with_maps, 2) / best_time(lambda: backbone.embed_images([image]), 2) for _ in range(10)]
    )
    report(f"The embedding with its {len(path)} maps, against the embedding", f"{ratio:.2f}×", "≤ 1.15×")


def report_switching(url: str) -> None:
    with browser.chromium() as chromium:
        tab = chromium.new_page()
        browser.visit(tab, f"{url}/Explain?ws=fashion")
        times = []
        for step in tab.locator(".step").all() * 3:
            box = step.bounding_box()
            layer = tab.locator(f'img.shown[data-layer="{step.get_attribute("data-map")}"]')
            assert box is not None
            started = time.perf_counter()
            tab.mouse.move(box["x"] + 40, box["y"] + 10)
            layer.wait_for()
            times.append(time.perf_counter() - started)
        report("From pointing at a step to its map", f"{np.median(times):.2f} s", "≤ 0.1 s")


def with_clip() -> None:
    with empty_home():
        for backbone in ("clip-vit-b32", "clip-vit-l14"):
            print(backbone)
            build_workspace(data_file("pointing/classes.txt"), backbone, backbone=backbone)
            report_pointing(rightly_named(read_workspace(backbone)), ["ours", "the centre"])


def main() -> None:
    with empty_home() as home:
        build_workspace(data_file("pointing/classes.txt"), "pointing")
        photos = rightly_named(read_workspace("pointing"))
        report_pointing(photos, METHODS)
        report_blanking([photo for photo in photos if photo.is_held_out])
        report_time(photos[0].image)
        with browser.serving(home) as (url, _):
            report_switching(url)
