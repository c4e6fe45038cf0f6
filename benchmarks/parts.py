"""How well parts that were found with no labels match marked things, beside their controls, and what they cost.

Each marked thing picks its one best unit on the training images, and the figure is the mean of those units' average
precision on the test images. The marks are read only here, after the discovery.
"""

import argparse
import io
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from benchmarks.measure import data_file, empty_home, report, watching_memory
from hcep_core import build_workspace, discover_concepts, list_concepts, list_workspaces
from hcep_core.backbones.images import decode_image
from hcep_core.backbones.registry import load_encoder
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.part_controls import methods
from hcep_core.concepts.hisae import HiSAE
from hcep_core.concepts.matching import RECOVERED_F1, match_by_f1
from hcep_core.concepts.parts.fit import MOST_IMAGES, PatchSample, Units, fit_parts
from hcep_core.concepts.parts.model import Parts, Scorer, maps_of, peaks_of
from hcep_core.datasets.dataset import TEST
from hcep_core.linalg.sampling import sample_of
from hcep_core.linalg.vectors import batches, correlations, unit_rows
from hcep_core.runtime.progress import silent
from hcep_core.runtime.training import Run
from hcep_core.store.images import write_images
from hcep_core.store.results import write_patches
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.build.build import BuildOptions, build_from_dataset
from hcep_core.tasks.discover.discover import discover
from hcep_core.tasks.discover.patches import complete_codes
from hcep_core.tasks.explain import Answer
from hcep_core.tasks.heatmaps import known_patches
from hcep_core.tasks.parts import PhotoParts, edited_parts

SEEDS = (0, 1, 2)
THINGS = {0: "sky", 1: "building", 3: "road", 4: "pavement", 5: "tree", 6: "sign", 7: "fence", 8: "car"}
THINGS |= {9: "pedestrian", 10: "bicyclist"}
SMALL_THINGS = ("sign", "fence", "pedestrian", "bicyclist")
COVERED = 0.3
SHORTLIST = 10
PHOTOS_TO_BLANK = 50


class Patched(NamedTuple):
    """A workspace's images: the sample that parts are found in, and every image's whitened patches."""

    sample: PatchSample
    points: np.ndarray
    is_test: np.ndarray


def built(name: str) -> Workspace:
    if name not in [summary["name"] for summary in list_workspaces()]:
        build_workspace(data_file(f"{name}.zip"), name, backbone="dinov2-small")
    return read_workspace(name)


def patched(workspace: Workspace) -> Patched:
    codes = complete_codes(workspace, silent)
    is_test = workspace.source_images.split == TEST
    rows = np.sort(sample_of(np.flatnonzero(~is_test), MOST_IMAGES))
    sample = PatchSample.of(codes.of_rows(rows), unit_rows(workspace.images.embeddings[rows]))
    points = np.concatenate([sample.projection(codes.of_rows(codes.rows[some])) for some in batches(len(is_test), 32)])
    return Patched(sample, points, is_test)


def each_method(sample: PatchSample) -> Iterator[tuple[str, Units, Parts]]:
    """For each seed: ours, the product's own controls, and a HiSAE trained by reconstruction from a random start."""
    for seed in SEEDS:
        parts = fit_parts(sample, seed)
        assert parts is not None
        units = methods(sample, parts.encoder, seed) | {"reconstructing_hisae": reconstructing(sample, parts, seed)}
        yield from ((name, own, parts) for name, own in units.items())


def reconstructing(sample: PatchSample, parts: Parts, seed: int) -> Units:
    model = HiSAE(sample.points.shape[-1], (len(parts.tree) // 5, 4), (4, 1), seed)
    model.fit(torch.tensor(sample.draw(seed)), epochs=4, batch_size=512).requires_grad_(False)

    def activations(points: np.ndarray) -> np.ndarray:
        levels = [model.activations(torch.tensor(points).flatten(0, -2), level) for level in (0, 1)]
        return torch.cat(levels, 1).numpy().reshape(*points.shape[:-1], -1)

    return activations


def best_units(values: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """(things,): of the units (n, units) that correlate best with each thing (n, things), the most precise."""
    shortlists = np.argsort(-correlations(marks, values), axis=1)[:, :SHORTLIST]
    return np.array(
        [
            max(units, key=lambda unit: average_precision_score(own, values[:, unit]))
            for own, units in zip(marks.T, shortlists, strict=True)
        ]
    )


def precisions(values: np.ndarray, marks: np.ndarray, is_test: np.ndarray) -> np.ndarray:
    """(things,), for values (images, ..., units) and marks (images, ..., things)."""
    step = 1 if marks.ndim == 2 else 3  # neighbouring frames add little to the choice
    best = best_units(flat(values[~is_test][::step]), flat(marks[~is_test][::step]))
    return average_precision_score(flat(marks[is_test]), flat(values[is_test][..., best]), average=None)


def flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(-1, values.shape[-1])


def through(step: Callable[[np.ndarray], np.ndarray], points: np.ndarray) -> np.ndarray:
    return np.concatenate([step(points[some]) for some in batches(len(points), 16)])


def blurred(units: Units, points: np.ndarray) -> np.ndarray:
    """(images, rows, columns, units)."""
    return through(lambda some: np.moveaxis(maps_of(units(some)), 1, -1), points)


def probe(x: np.ndarray, marks: np.ndarray, is_test: np.ndarray, step: int = 1) -> float:
    known, truth = flat(x[~is_test])[::step], flat(marks[~is_test])[::step]
    scores = [LogisticRegression(C=10).fit(known, own).decision_function(flat(x[is_test])) for own in truth.T]
    return average_precision_score(flat(marks[is_test]), np.column_stack(scores))


def report_all(name: str, figures: dict[str, list[float]], target: str) -> None:
    for method, own in figures.items():
        measured = f"{np.mean(own):.3f} ({', '.join(f'{value:.2f}' for value in own)})"
        report(f"`{name}`: {method}", measured, target if method == "ours" else "")


def cells() -> None:
    workspace = built("cells")
    table = pd.read_csv(data_file("cells-attributes.csv"), index_col="file").drop(columns=["split", "label"])
    values = pd.get_dummies(table.loc[workspace.images.files()])
    marks = values.loc[:, values.mean().between(0.02, 0.5)].to_numpy()
    sample, points, is_test = patched(workspace)
    figures: dict[str, list[float]] = {}
    for name, units, _ in each_method(sample):
        peaks = through(lambda some, units=units: peaks_of(maps_of(units(some))), points)  # type: ignore[misc]
        scores = Scorer.fit(sample_of(peaks[~is_test], MOST_IMAGES))(peaks)
        figures.setdefault(name, []).append(precisions(scores, marks, is_test).mean())
        figures.setdefault(f"{name}, by its peaks alone", []).append(precisions(peaks, marks, is_test).mean())
    x = unit_rows(workspace.images.embeddings)
    figures["a supervised probe"] = [probe(unit_rows(x - x.mean(0)), marks, is_test)]
    report_all("cells", figures, "≥ 0.78")


def street_marks(workspace: Workspace, shape: tuple[int, ...]) -> np.ndarray:
    """(images, rows, columns, things): whether each thing covers over 30% of each patch."""
    marks = []
    with zipfile.ZipFile(data_file("streets-masks.zip")) as archive:
        for file in workspace.images.files():
            mask = np.asarray(Image.open(io.BytesIO(archive.read(file.replace(".jpg", ".png")))))
            layers = [Image.fromarray(np.float32(mask == thing)) for thing in THINGS]
            marks.append(
                np.dstack([np.asarray(layer.resize((shape[1], shape[0]), Image.Resampling.BOX)) for layer in layers])
                > COVERED
            )
    return np.array(marks)


def streets() -> None:
    workspace = built("streets")
    sample, points, is_test = patched(workspace)
    marks = street_marks(workspace, points.shape[1:3])
    figures: dict[str, list[float]] = {}
    trees = []
    for name, units, parts in each_method(sample):
        maps = blurred(units, points)
        figures.setdefault(name, []).append(precisions(maps, marks, is_test).mean())
        if name in ("ours", "kmeans"):
            figures.setdefault(f"{name}, unblurred", []).append(
                precisions(through(units, points), marks, is_test).mean()
            )
        if name == "ours":
            trees.append(tree_figures(parts, maps, marks, is_test))
    figures["a supervised probe"] = [probe(points, marks, is_test, 3)]
    report_all("streets", figures, "≥ 0.73, and k-means + 0.04")
    agreement, children, parents = np.mean(trees, axis=0)
    report("A child's marked patches that fall on its parent's commonest thing", f"{agreement:.2f}", "≥ 0.80")
    report("Small things: their best parts, and those parts' parents", f"{children:.2f}, {parents:.2f}", "the first")


def tree_figures(parts: Parts, maps: np.ndarray, marks: np.ndarray, is_test: np.ndarray) -> tuple[float, float, float]:
    """On the test images: how far children agree with their parents, and the precision of each on small things."""
    parents = parts.tree.parents
    truth = flat(marks[is_test]).astype(np.float32)
    shown = (flat(maps[is_test]) >= parts.thresholds).T.astype(np.float32)
    on_things = shown @ truth
    children = np.flatnonzero(parents >= 0)
    agreeing = on_things[children, on_things[parents[children]].argmax(1)]
    agreement = agreeing.sum() / (shown[children] @ truth.max(1)).sum()

    small = marks[..., [name in SMALL_THINGS for name in THINGS.values()]]
    best = children[best_units(flat(maps[~is_test][::3])[:, children], flat(small[~is_test][::3]))]
    own, above = (
        average_precision_score(flat(small[is_test]), flat(maps[is_test])[:, n]) for n in (best, parents[best])
    )
    return agreement, own, above


def kitchens() -> None:
    """Counted as for the regions, in `benchmarks.heatmaps`."""
    workspace = read_workspace("kitchens")
    sample, points, _ = patched(workspace)
    names = workspace.images.facts["concept_names"]
    bank = [number for number, name in enumerate(names) if "/" in name]
    figures = []
    for parts in filter(None, (fit_parts(sample, seed) for seed in SEEDS)):
        peaks = through(lambda some, units=parts.encoder: peaks_of(maps_of(units(some))), points)  # type: ignore[misc]
        members = parts.labels(parts.scorer(peaks)).labels.T == 1
        matched = match_by_f1(members, np.asarray(workspace.images.concepts)[:, bank].T, RECOVERED_F1)
        depths = [names[bank[number]].count("/") for number in matched]
        figures.append(f"{depths.count(1)} + {depths.count(2)} ({len(members)})")
    report("`kitchens`: sub-concepts + variants that parts recover (parts kept)", "; ".join(figures))


def noise() -> None:
    rng = np.random.default_rng(0)
    for side in (32, 224):
        pictures = (Image.fromarray(rng.integers(256, size=(side, side, 3), dtype=np.uint8)) for _ in range(60))
        with tempfile.TemporaryDirectory() as folder:
            for number, picture in enumerate(pictures):
                picture.save(f"{folder}/{number}.png")
            build_workspace(folder, "noise", backbone="dinov2-small", replace=True)
        discover_concepts("noise", recipe="parts")
        origins = [concept["origin"] for concept in list_concepts("noise")]
        report(f"Parts in noise of {side} pixels", str(origins.count("part")), "0")


def blanking() -> None:
    blank_in(read_workspace("shelves"))
    if not edited_parts(built("cells")):
        discover_concepts("cells", recipe="parts")
    blank_in(read_workspace("cells"))


def blank_in(workspace: Workspace) -> None:
    """The fall in the last step's lead over its rival when patches of a test image's thumbnail turn grey."""
    edited = edited_parts(workspace)
    assert edited is not None
    backbone = load_encoder(workspace.require_backbone(), "cpu")
    rng = np.random.default_rng(0)
    falls = []
    for row in sample_of(np.flatnonzero(workspace.images.split == TEST), PHOTOS_TO_BLANK).tolist():
        answer = Answer(workspace, workspace.images.embeddings[row])
        node, rival = next(own[:2] for own in map(answer.siblings, answer.path[::-1]) if len(own) > 1)
        patches = known_patches(workspace, answer.embedding)
        assert patches is not None
        if not (carriers := PhotoParts(workspace, edited, patches).carriers(node, rival)):
            continue
        own = np.any([carrier.heat > 0 for carrier in carriers], axis=0)
        moved = np.roll(own, rng.integers(len(own), size=2), axis=(0, 1))
        masks = [np.zeros_like(own), own, rng.permutation(own.ravel()).reshape(own.shape), moved]
        pixels = backbone.pixels_of(decode_image(workspace.images.thumbnail(row) or b""))
        side = pixels.shape[-1] // len(own)
        inputs = [pixels * torch.tensor(~mask).repeat_interleave(side, 0).repeat_interleave(side, 1) for mask in masks]
        prototypes = workspace.pursuit.whitened_dictionary.prototypes
        whiten = workspace.pursuit.fit.whitening or np.asarray
        leads = unit_rows(whiten(unit_rows(backbone.encode(inputs).vectors))) @ (prototypes[node] - prototypes[rival])
        falls.append([leads[0], *(leads[0] - leads[1:]), own.mean()])
    lead, ours, scattered, shifted, area = np.mean(falls, axis=0)
    wins = np.mean([fall[1] > fall[2] for fall in falls])
    what = f"`{workspace.name}`: the step's lead lost with its parts blanked ({len(falls)} photos, {area:.0%} of each)"
    report(what, f"{ours / lead:.0%}, and more than with random patches in {wins:.0%} of the photos")
    report("With as many random patches, and with that shape moved", f"{scattered / lead:.0%}, {shifted / lead:.0%}")


class Shown(Exception):
    """Ends a discovery at the moment when a page would show it."""


def seconds_to_show(name: str) -> tuple[float, float]:
    """And the most gigabytes that it adds."""

    def stop(*_: object) -> None:
        raise Shown

    started = time.perf_counter()
    with watching_memory() as memory, suppress(Shown):
        discover(name, DiscoveryOptions("parts"), Run(), on_found=stop)
    return time.perf_counter() - started, max(memory) - memory[0]


def speed() -> None:
    """The larger set is `cells` ten times over, with a little noise on each copy's embedding."""
    workspace = built("cells")
    seconds, gigabytes = seconds_to_show("cells")
    report("`cells`: from the build's end to parts on screen", f"{seconds:.0f} s, {gigabytes:.1f} GB", "≤ 60 s")

    images = workspace.images
    rows = np.tile(np.arange(len(images)), 10)
    x = images.embeddings[rows] + np.random.default_rng(0).normal(0, 0.1, (len(rows), workspace.width)).astype("f4")
    dataset = replace(images.as_dataset(rows), files=[f"{row}.jpg" for row in range(len(rows))], batches=None)
    dataset = replace(dataset, embeddings=x, backbone=workspace.backbone, contents=None)
    build_from_dataset(dataset, "tenfold", BuildOptions())
    codes = complete_codes(workspace, silent)
    with read_workspace("tenfold").updating() as draft:
        write_images(draft.add("dataset"), dataset, [(x, [images.thumbnail(row) or b"" for row in rows])])
        folder = draft.add("patches", {"dataset": draft.identity_of("dataset")})
        write_patches(folder, codes.book, np.arange(len(rows)), lambda row: codes.records[rows[row]])
    larger, gigabytes = seconds_to_show("tenfold")
    report("Ten times the images", f"{larger / seconds:.1f}× the time, {gigabytes:.1f} GB", "≤ 10×")


SECTIONS = {section.__name__: section for section in (cells, streets, kitchens, noise, blanking, speed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=SECTIONS)
    parser.add_argument("--reuse", action="store_true", help="Keep the workspaces in HCEP_HOME, and use any there.")
    options = parser.parse_args()
    with nullcontext() if options.reuse else empty_home():
        for section in options.only or SECTIONS:
            SECTIONS[section]()
