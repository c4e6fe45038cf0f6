"""The steps of a discovery that concern parts: whether to look, finding, scoring, naming and recognising them."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

from hcep_core.backbones.images import ImageError, decode_image
from hcep_core.backbones.registry import DEFAULT_BACKBONE
from hcep_core.concepts.data import ConceptData, are_scenes
from hcep_core.concepts.discovery.findings import Findings
from hcep_core.concepts.discovery.options import DiscoveryOptions, discovered_by_subset
from hcep_core.concepts.discovery.part_controls import compare_with_controls
from hcep_core.concepts.discovery.recipes.registry import recipe_named
from hcep_core.concepts.matching import best_pairs
from hcep_core.concepts.parts.fit import MOST_IMAGES, PatchSample, fit_parts, show_things
from hcep_core.concepts.parts.model import Parts
from hcep_core.linalg.sampling import sample_of
from hcep_core.linalg.vectors import batches, correlations, to_unit
from hcep_core.naming.candidates import Rules
from hcep_core.naming.groups import Group, Naming, name_groups
from hcep_core.patches.codes import PatchCodes
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.runtime.training import Run
from hcep_core.store.words import read_additions, read_vocabulary
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.discover.data import has_pictures
from hcep_core.tasks.discover.patches import complete_codes
from hcep_core.tasks.embed.words import embed_to_name, vocabulary_to_name
from hcep_core.tasks.parts import has_parts, part_crop

_FEWEST_IMAGES = 12
_FEWEST_ACROSS = 4
_BATCH = 16
_CROPS_A_NAME = 24
_SHARE_OF_CENTRE = 0.5
# Many parts are no thing that has a word, and their best word is then a poor one, such as "gimmick".
_FOR_CROPS = Rules(least_standing=5)
_IMAGES_TO_MATCH = 64
_SAME_PART = 0.75
_NO_STABLE_PART = "No stable part was found: the pictures are plain or noise, or no group of patches comes back."


class PartSearch:
    """The sample that a discovery's parts are found in, which their controls need again."""

    def __init__(self, workspace: Workspace, rows: np.ndarray, data: ConceptData, run: Run) -> None:
        codes = complete_codes(workspace, run.progress)
        seen = np.sort(data.train_and_val)
        positions = np.sort(sample_of(seen[np.isin(rows[seen], codes.rows)], MOST_IMAGES))
        if len(positions) < _FEWEST_IMAGES:
            raise HcepError(f"Parts need {_FEWEST_IMAGES} training pictures, and there are {len(positions)}. Add more.")
        if min(codes.codes.shape[1:3]) < _FEWEST_ACROSS:
            raise HcepError(f"The backbone '{workspace.backbone}' has too few patches to show parts. Use another.")
        run.progress("Finding parts", 0, 0)
        self._workspace = workspace
        self._run = run
        self._rows = rows[positions]
        self._classes = data.y[positions]
        self._bank = np.array([data.labels[name][positions] for name in data.bank]).reshape(-1, len(positions))
        self._shows_things = _has_things(map(workspace.images.thumbnail, self._rows), codes.codes.shape[1:3])
        self._sample = PatchSample.of(codes.of_rows(self._rows), data.x[positions])

    def add_parts(self, findings: Findings, most: int | None) -> Findings:
        """The findings with at most so many concepts discovered in all, if there are stable parts and room for them."""
        room = None if most is None else most - int(findings.found.tree.discovered.sum())
        parts = fit_parts(self._sample, self._run.seed, room) if self._shows_things and room != 0 else None
        if parts is None:
            why = "The limit on concepts leaves no room for parts." if room == 0 else _NO_STABLE_PART
            return findings.with_note(why)
        parts = with_new_scores(self._workspace, parts, self._run.progress)
        self._run.progress("Naming the parts", 0, 0)
        namings = (
            words_for_parts(self._workspace, parts, self._rows, (), self._run.progress)
            if self._workspace.has_text
            else {}
        )
        names = {id: naming.name for id, naming in namings.items() if naming.name}
        suggestions = findings.suggestions | {id: naming.runners_up for id, naming in namings.items()}
        return replace(findings, parts=replace(parts, tree=parts.tree.renamed(names)), suggestions=suggestions)

    def add_controls(self, findings: Findings) -> Findings:
        if findings.parts is None:
            return findings
        self._run.progress("Running the controls", 0, 0)
        controls = compare_with_controls(
            self._sample, findings.parts.encoder, self._classes, self._bank, self._run.seed
        )
        return replace(findings, parts=replace(findings.parts, controls=controls))


def parts_alone(workspace: Workspace, progress: Progress) -> Parts | None:
    """With no concept model, for a workspace that cannot train one, as with one image a class. They are not stored."""
    codes = complete_codes(workspace, progress)
    rows = np.sort(sample_of(codes.rows, MOST_IMAGES))
    if len(rows) < _FEWEST_IMAGES or not _has_things(map(workspace.images.thumbnail, rows), codes.codes.shape[1:3]):
        return None
    progress("Finding parts", 0, 0)
    parts = fit_parts(PatchSample.of(codes.of_rows(rows), to_unit(workspace.images.embeddings[rows])), workspace.seed)
    return parts and with_new_scores(workspace, parts, progress)


def _has_things(thumbnails: Iterable[bytes | None], grid: tuple[int, ...]) -> bool:
    """``grid`` is the rows and columns of patches."""
    pictures = []
    for thumbnail in thumbnails:
        with suppress(ImageError):
            pictures.append(decode_image(thumbnail or b"").resize((grid[1], grid[0]), Image.Resampling.BOX))
    return not pictures or show_things(np.array(pictures, np.float32))


def goes_on_to_parts(workspace: Workspace, data: ConceptData, options: DiscoveryOptions, findings: Findings) -> bool:
    """For a recipe that leaves it open: if there are parts already, the images are scenes, or most show no kinds."""
    if recipe_named(options.recipe).finds_parts is False or not options.discovery or not has_pictures(workspace):
        return False
    if has_parts(workspace):
        return True
    if options.under or options.regions is False:
        return False
    n_split = len({subset.parent for subset in discovered_by_subset(findings.found.tree)})
    n_tried = len({subset.parent for subset in options.subsets(data.provided)})
    return 2 * n_split < n_tried or are_scenes(data.columns(data.top_concepts)[data.train_and_val])


def with_all_parts(workspace: Workspace, findings: Findings, progress: Progress) -> Findings:
    """With the parts' scores for the images that have none yet, such as added ones. One without a picture gets NaN."""
    parts = findings.parts
    if parts is None or len(parts.scores) >= len(workspace.images):
        return findings
    return replace(findings, parts=workspace.remember(parts, lambda: with_new_scores(workspace, parts, progress)))


def with_new_scores(workspace: Workspace, parts: Parts, progress: Progress = silent) -> Parts:
    first = len(parts.scores)
    codes = complete_codes(workspace, progress)
    scores = np.full((len(workspace.images), len(parts.tree)), np.nan, np.float16)
    scores[:first] = parts.scores
    rows = codes.rows[codes.rows >= first]
    for some in batches(len(rows), _BATCH):
        progress("Finding the parts of each image", some.start, len(rows))
        scores[rows[some]] = parts.score(parts.maps(codes.of_rows(rows[some])))
    return replace(parts, scores=scores)


def words_for_parts(
    workspace: Workspace, parts: Parts, rows: np.ndarray, settled: Collection[str], progress: Progress
) -> dict[str, Naming]:
    """By id, the best words for the parts that are not ``settled``, judged on their crops in some images.

    A part's crops come from strong and weak activations alike. If the backbone reads no text, a second model sees them.
    """
    tree = parts.tree
    rows = sample_of(rows, MOST_IMAGES)
    is_chosen = np.asarray(parts.scores[rows] >= 0.5)
    for column in is_chosen.T:
        column[sample_of(np.flatnonzero(column), len(rows))[_CROPS_A_NAME:]] = False
    images, owners = np.nonzero(is_chosen)
    if workspace.has_text:
        x = _crop_embeddings(parts, complete_codes(workspace, silent), rows, is_chosen)
        vocabulary = vocabulary_to_name(workspace, x, progress)
    else:
        x = embed_to_name(workspace, [*map(partial(part_crop, workspace, parts), owners, rows[images])], progress)
        vocabulary = read_vocabulary(DEFAULT_BACKBONE, read_additions(workspace))
    if vocabulary is None:
        return {}
    groups = [
        Group(tree.names[n], int(tree.parents[n]), np.isin(owners, tree.subtree(n)), tree.ids[n] not in settled)
        for n in range(len(tree))
    ]
    return {tree.ids[part]: naming for part, naming in name_groups(x, groups, vocabulary, _FOR_CROPS).items()}


def _crop_embeddings(parts: Parts, codes: PatchCodes, rows: np.ndarray, is_chosen: np.ndarray) -> np.ndarray:
    """(crops, d): the mean of the patch vectors inside each outline that is chosen in (rows, parts).

    Some of the mean patch is taken away, as with the whole of it everything is named "stuff".
    """
    means = []
    for number in np.flatnonzero(is_chosen.any(1)):
        (vectors,) = codes.of_rows(rows[[number]])
        maps = parts.maps(vectors)[is_chosen[number]]
        inside = maps * (maps >= maps.max((1, 2), keepdims=True) / 2)
        means.append(np.tensordot(inside / inside.sum((1, 2), keepdims=True), vectors, 2))
    return to_unit(np.concatenate(means) - _SHARE_OF_CENTRE * codes.book.centre)


def same_parts(workspace: Workspace, old: Parts | None, new: Parts | None, ids: Collection[str]) -> dict[str, str]:
    """For some old parts by id, the new ones that lie on the same patches, one to one."""
    if old is None or new is None or old.projection.centre.shape != new.projection.centre.shape:
        return {}
    wanted = [number for number, id in enumerate(old.tree.ids) if id in ids]
    if not wanted:
        return {}
    codes = complete_codes(workspace, silent)
    vectors = codes.of_rows(sample_of(codes.rows, _IMAGES_TO_MATCH))
    alike = correlations(np.moveaxis(old.maps(vectors)[:, wanted], 1, -1), np.moveaxis(new.maps(vectors), 1, -1))
    pairs = best_pairs(np.where(alike >= _SAME_PART, alike, 0))
    return {old.tree.ids[wanted[row]]: new.tree.ids[column] for row, column in pairs.items()}
