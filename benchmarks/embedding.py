"""Embedding from files at each precision, against float32: speed, cosine, and Grocery's accuracy."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.measure import best_time, data_file, empty_home, report, run_command
from hcep_core import HierarchicalPursuit, explain_files
from hcep_core.backbones.batches import EncoderSettings, embed_batches, survey_images
from hcep_core.backbones.cache import fill_cache, read_cached
from hcep_core.backbones.images import decode_image
from hcep_core.backbones.registry import DEFAULT_BACKBONE, load_encoder, precision_for
from hcep_core.linalg.vectors import unit_rows
from hcep_core.runtime.precision import FLOAT32, as_input, timed_once, worthwhile

_GPU_BATCH = 128
_ROUNDS = 4
_PER_ROUND = 40


def embedded(files: list[Path], precision: str) -> np.ndarray:
    """As a build does it: read, hashed, decoded, embedded, and cached with a thumbnail."""
    images = survey_images(lambda n: files[n].read_bytes(), len(files))
    found = fill_cache(EncoderSettings(DEFAULT_BACKBONE, precision), images, device="cpu")
    return unit_rows(np.stack([image.vector for image in read_cached(found.keys.values())]))


def spread_over(folder: str, count: int) -> list[Path]:
    files = sorted(file for file in data_file(folder).rglob("*.*"))
    return [files[number] for number in np.linspace(0, len(files) - 1, count).astype(int)]


def report_cosines(what: str, ours: np.ndarray, exact: np.ndarray) -> None:
    cosines = (ours * exact).sum(1)
    report(f"{what}: cosine to float32", f"mean {cosines.mean():.4f}, worst {cosines.min():.4f}", "≥ 0.997; ≥ 0.99")


def speeds(precisions: list[str]) -> None:
    """In alternating rounds, so that a busy spell slows them all."""
    files = spread_over("grocery", _ROUNDS * _PER_ROUND)
    seconds = dict.fromkeys(precisions, 0.0)
    for start in range(_ROUNDS):
        for precision in precisions:
            seconds[precision] += best_time(partial(embedded, files[start::_ROUNDS], precision), 1)
    for precision, took in seconds.items():
        measured = f"{len(files) / took:.1f} a second, {seconds[FLOAT32] / took:.2f}×"
        report(f"{precision}, from files", measured, "" if precision == FLOAT32 else "≥ 3× for the one chosen")
    for name, sample in {"Grocery": files, "ImageNet": spread_over("imagenet-sample", 60)}.items():
        for precision in precisions[:-1]:
            report_cosines(f"{precision}, {name}", embedded(sample, precision), embedded(sample, FLOAT32))


def explaining(precision: str) -> None:
    """60 photos, with the model loaded as in the app; and as a command, which must first import its libraries."""
    files = [str(file) for file in spread_over("imagenet-sample", 60)]
    ways = {
        "explain_files": lambda own: best_time(partial(explain_files, "imagenet", files, precision=own), 1),
        "hcep explain": lambda own: run_command("explain", "imagenet", *files, "--precision", own).seconds,
    }
    for name, seconds_at in ways.items():
        ours, exact = np.min([[seconds_at(own) for own in (precision, FLOAT32)] for _ in range(3)], 0)
        report(f"{name}, in {precision}", f"{ours:.1f} s, {exact / ours:.2f}× float32's speed", "≥ 3×")


def accuracy(precision: str) -> None:
    """On every second photo. The ready embeddings are of the photos before they were shrunk, so they cannot serve."""
    stored = np.load(data_file("grocery.npz"))
    files = [data_file(file) for file in stored["files"][::2]]
    vectors = {each: embedded(files, each) for each in (FLOAT32, precision)}
    report_cosines(f"{precision}, half of Grocery", vectors[precision], vectors[FLOAT32])
    labels = stored["labels"][::2]
    is_test = stored["split"][::2] == "test"
    for built, x in vectors.items():
        model = HierarchicalPursuit().fit(x[~is_test], labels[~is_test])
        for asked, queries in vectors.items():
            share = (model.predict(queries[is_test]) == labels[is_test]).mean()
            report(f"Grocery's leaf accuracy: built in {built}, asked in {asked}", f"{share:.4f}", "within 0.005")


def against_the_bare_model(device: str, count: int) -> None:
    """How well a GPU is fed. The bare model is given one batch that is on the device already, again and again."""
    files = spread_over("grocery", count)
    model = load_encoder(DEFAULT_BACKBONE, device)
    photo = decode_image(files[0].read_bytes())
    batch = as_input(torch.stack([model.pixels_of(photo)] * min(count, _GPU_BATCH)), model.precision, device)

    def bare() -> None:
        with torch.inference_mode():
            torch.cat([model.image_features(batch) for _ in range(count // len(batch))]).cpu()

    def from_files() -> None:
        list(embed_batches(model, lambda number: files[number].read_bytes(), range(count)))

    bare_rate, rate = count // len(batch) * len(batch) / best_time(bare, 2), count / best_time(from_files, 2)
    report(f"From files on {device}", f"{rate:.1f} a second, {rate / bare_rate:.0%} of the bare model's", "≥ 70%")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--accuracy", action="store_true", help="Score Grocery at the chosen precision instead.")
    parser.add_argument("--feed", metavar="DEVICE", help="Compare a GPU's rate from files with the bare model's.")
    parser.add_argument("--images", type=int, default=5120, help="How many to feed it.")
    options = parser.parse_args()
    if options.feed:
        return against_the_bare_model(options.feed, options.images)
    with empty_home():
        chosen = precision_for(DEFAULT_BACKBONE, "cpu", "auto")
        report("Chosen, by one layer's speeds", f"{chosen}: {timed_once()['speeds']}")
        if options.accuracy:
            return accuracy(chosen)
        precisions = worthwhile(timed_once()["speeds"])
        for precision in precisions:
            embedded(spread_over("imagenet-sample", 2), precision)  # the first pass is slower
        speeds(precisions)
        explaining(chosen)


if __name__ == "__main__":
    main()
