"""Scenes of coloured squares, and a backbone whose patches are their own colours."""

import numpy as np
import torch
from PIL import Image

from hcep_core.backbones.patches import Features
from tests.samples import encoded, write_folder

KINDS = {"red": (255, 0, 0), "yellow": (255, 255, 0), "magenta": (255, 0, 255)}
OTHERS = {"Blue": (0, 0, 255), "Green": (0, 255, 0)}
CLUTTER = [(0, 0, 0), (255, 255, 255), (0, 255, 255)]
PALETTE = np.array([*KINDS.values(), *OTHERS.values(), *CLUTTER])
COUNT = 240


def own_colours(backbone, pixels):
    """In place of ``patch_features``. The pixels are normalised, so a channel is on where it is positive."""
    colours = 255 * (torch.nn.functional.adaptive_avg_pool2d(pixels, 6) > 0).movedim(1, -1).numpy()
    nearest = np.square(colours[..., None, :] - PALETTE).sum(-1).argmin(-1)
    noise = [np.random.default_rng(int(100 * own.abs().sum())).normal(0, 0.08, (6, 6, 16)) for own in pixels]
    return Features(backbone.image_features(pixels), torch.tensor(np.eye(16)[nearest] + noise).float())


def write_scenes(folder, count=COUNT, seed=0):
    """Two thirds have a small warm square, of one of three kinds, on a ground that fills most of the picture.

    Returns each scene's kind, and the cell of the three by three in which it lies.
    """
    rng = np.random.default_rng(seed)
    files = {}
    lines = ["file,label,Warm,Blue,Green"]
    kinds = []
    places = []
    for number in range(count):
        cells = np.tile(CLUTTER[rng.integers(3)], (9, 1))
        has = rng.random(3) < 0.67
        kinds.append(rng.choice(list(KINDS)) if has[0] else None)
        order = rng.permutation(9)
        places.append(order[0])
        for cell, colour, is_there in zip(order, [KINDS.get(kinds[-1]), *OTHERS.values()], has, strict=False):
            if is_there:
                cells[cell] = colour
        pixels = cells.reshape(3, 3, 3).repeat(32, 0).repeat(32, 1) + rng.normal(0, 6, (96, 96, 3))
        files[f"{seed}{number:03}.png"] = encoded(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), "PNG")
        lines.append(f"{seed}{number:03}.png,{'ab'[number % 2]},{','.join(map(str, has.astype(int)))}")
    write_folder(folder, files | {"labels.csv": "\n".join(lines)})
    return np.array(kinds), np.array(places)
