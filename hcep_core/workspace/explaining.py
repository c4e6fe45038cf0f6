"""Explaining new images in a workspace."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from hcep_core.backbones.cache import content_key
from hcep_core.backbones.embedding import embed_batches
from hcep_core.backbones.images import ImageError, decode_image, read_image_file
from hcep_core.backbones.registry import DEFAULT_BACKBONE, PRESETS, load_backbone
from hcep_core.datasets.embeddings_file import EmbeddingsFile, open_embeddings
from hcep_core.datasets.listings import has_image_suffix, legible, list_folder
from hcep_core.errors import HcepError
from hcep_core.locations import ASSETS
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.arrays import check_shape
from hcep_core.pursuit.explanation import Explanation, explain
from hcep_core.pursuit.model import check_method
from hcep_core.workspace.texts import embed_phrases, phrase_bank
from hcep_core.workspace.workspace import Workspace, open_workspace

EXAMPLES = ASSETS / "examples"


@cache
def example_names() -> list[str]:
    with np.load(EXAMPLES / "embeddings.npz") as stored:
        return stored["files"].tolist()


@cache
def _example_embeddings() -> dict[str, np.ndarray]:
    """By content, so that the example photos need no model, however they are given."""
    with np.load(EXAMPLES / "embeddings.npz") as stored:
        keys = [content_key((EXAMPLES / file).read_bytes()) for file in example_names()]
        return dict(zip(keys, stored["embeddings"], strict=True))


def embed_one(workspace: Workspace, data: bytes, progress: Progress = silent) -> np.ndarray:
    """The embedding (d,) of an image's bytes. A bad image is refused before any model loads."""
    if workspace.backbone == DEFAULT_BACKBONE and (key := content_key(data)) in _example_embeddings():
        return _example_embeddings()[key]
    image = decode_image(data)
    return load_backbone(workspace.require_backbone(), workspace.device, progress).embed_images([image])[0]


def explain_embeddings(
    workspace: Workspace, x: np.ndarray, method: str = "exact", beam: int | None = None
) -> list[Explanation]:
    x = check_shape(x, workspace.pursuit.width)
    contest = workspace.contest
    return list(explain(workspace.pursuit, x, contest.codes(x, method, beam=beam), method == "exact")) if len(x) else []


def to_record(file: str, explanation: Explanation) -> dict[str, Any]:
    fields = asdict(explanation)
    lists = {"path": list(fields.pop("steps")), "alternatives": list(fields.pop("alternatives"))}
    return {"file": file, **fields, **lists}


def step_words(workspace: Workspace, node: int, count: int = 5) -> list[str]:
    """The phrases nearest to child - parent; for a top node, to its difference from the top nodes' mean."""
    bank = phrase_bank(workspace.backbone) if workspace.has_text else None
    dictionary, tree = workspace.pursuit.dictionary, workspace.tree
    if bank is None or bank.vectors.shape[1] != workspace.pursuit.width:
        return []
    return bank.nearest(
        dictionary.atoms[node] - (tree.parents[node] < 0) * dictionary.atoms[tree.levels[0]].mean(0), count
    )


def prepare_phrases(name: str, text: str = "", progress: Progress = silent) -> dict[str, Any]:
    """Add the lines of ``text`` to the phrase bank, and embed what this workspace's backbone has not yet."""
    embed_phrases(open_workspace(name).require_backbone(), text, progress)
    return {}


def check_same_backbone(workspace: Workspace, backbone: str | None, source: str) -> None:
    if backbone in PRESETS and workspace.backbone and backbone != workspace.backbone:
        raise HcepError(
            f"'{source}' was embedded by {backbone}, but '{workspace.name}' uses {workspace.backbone}. Embed it again."
        )


def open_matching(workspace: Workspace, path: Path) -> EmbeddingsFile:
    found = open_embeddings(path)
    check_same_backbone(workspace, found.backbone, path.name)
    check_shape(found.embeddings, workspace.pursuit.width)
    return found


def _embed_files(workspace: Workspace, readers: Sequence[Any], progress: Progress) -> Iterator[np.ndarray | str]:
    """Each image's embedding, or why it has none. Few go one by one, as examples and bad files need no model."""
    if len(readers) > 8:
        backbone = load_backbone(workspace.require_backbone(), workspace.device, progress)
        for batch in embed_batches(backbone, lambda n: readers[n](), range(len(readers))):
            progress("Embedding images", max(item[0] for item in batch) + 1, len(readers))
            yield from (item[2] if item[1] is None else item[1] for item in sorted(batch, key=lambda item: item[0]))
        return
    for read in readers:
        try:
            yield embed_one(workspace, read(), progress)
        except ImageError as error:
            yield str(error)


def explain_files(
    workspace: str,
    inputs: Sequence[str | Path],
    *,
    method: str = "exact",
    beam: int | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Explain images, folders of them and embeddings files, as ``hcep explain`` does. A bad file gets an ``error``."""
    opened, method = open_workspace(workspace, device), check_method(method)
    entries: list[tuple[str, Any]] = []  # each holds an embedding, a reason, or a function that reads an image
    for path in (Path(given).expanduser() for given in ([inputs] if isinstance(inputs, str | Path) else inputs)):
        shown = legible(str(path))
        if path.is_dir():
            listing = list_folder(path)
            found = [
                (f"{shown}/{name}", partial(listing.read, name)) for name in listing.names if has_image_suffix(name)
            ]
            entries += found or [(shown, "the folder holds no images")]
        elif path.suffix.lower() == ".npz" and path.is_file():
            try:
                stored = open_matching(opened, path)
                reasons = stored.unusable_rows()
                entries += [(file, reasons.get(n, stored.embeddings[n])) for n, file in enumerate(stored.files)]
            except HcepError as error:
                entries.append((shown, str(error)))
        else:
            entries.append((shown, partial(read_image_file, path)))
    embedded = _embed_files(opened, [value for _, value in entries if callable(value)], progress)
    entries = [(file, next(embedded) if callable(value) else value) for file, value in entries]
    vectors = [value for _, value in entries if not isinstance(value, str)]
    explanations = iter(explain_embeddings(opened, np.stack(vectors), method, beam) if vectors else [])
    return [{"file": f, "error": v} if isinstance(v, str) else to_record(f, next(explanations)) for f, v in entries]
