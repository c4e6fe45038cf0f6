"""From a trained CEM to a tree of discovered concepts with labels to train on."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery import matching, selection
from hcep_core.concepts.discovery.candidates import LEAST_IMAGES, Candidates, split_as_published, split_many_ways
from hcep_core.concepts.loop import Run
from hcep_core.concepts.networks.base import ConceptNetwork
from hcep_core.concepts.projections import discriminant_view, leading_axes, regress_out
from hcep_core.concepts.tree import Concept, ConceptTree

SIZES = (3, 5, 8, 12, 16, 24, 32, 48)
_IMAGES_A_LATENT = 12
_MOST_CONCEPTS = 62
RECOVERED_F1 = 0.6


@dataclass(frozen=True)
class Splitting:
    """How to split. ``method`` is ``pooled`` (the default), ``hisae`` (the paper) or ``batch-top-k`` (one level)."""

    method: str = "pooled"
    use_bank: bool = True
    absent: bool = False
    sizes: tuple[int, ...] = SIZES
    max_concepts: int | None = None


@dataclass(frozen=True)
class Labelled:
    """A tree with labels (n, concepts) to train on: NaN where unknown, as on test rows."""

    tree: ConceptTree
    labels: np.ndarray
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, columns: dict[Concept, np.ndarray], notes: list[str]) -> "Labelled":
        tree = ConceptTree(columns)
        return cls(tree, tree.enforce(np.column_stack([columns[concept] for concept in tree.concepts])), notes)

    def columns(self) -> dict[Concept, np.ndarray]:
        return dict(zip(self.tree.concepts, self.labels.T, strict=True))


@dataclass(frozen=True)
class _Side:
    """The images with one provided concept, or those without it, and what was found among them."""

    parent: str
    positive: bool
    rows: np.ndarray
    views: list[np.ndarray]
    candidates: Candidates


def split_concepts(data: ConceptData, cem: ConceptNetwork, how: Splitting, run: Run) -> Labelled:
    """Autoencoders see the training and validation images; a bank is matched on the training images alone."""
    provided, seen = data.provided, np.concatenate([data.train, data.val])
    with torch.no_grad():
        logits, embeddings = (part.cpu().numpy() for part in cem.encode(torch.tensor(data.x[seen], device=run.device)))
    given, guided = data.truth(provided)[seen], how.use_bank and bool(data.bank)
    present = np.where(np.isnan(given) | (how.method != "pooled"), logits.T > 0, given == 1)
    # Latents would split on the other provided concepts. Their effect is estimated on all images: among one
    # concept's alone it is confounded with the very sub-concepts that are sought.
    rest = regress_out(data.x[seen], present.astype(np.float32))
    sides, notes = [], []
    for number, positive in ((n, side) for n in range(len(provided)) for side in (True, False)[: 1 + how.absent]):
        name, inside = provided.ids[number], present[:, number] == positive
        label = f"'{name}'" if positive else f"the absence of '{name}'"
        if guided and not data.bank_below(name, positive):
            continue
        if inside.sum() < (least := max(2 * LEAST_IMAGES, _IMAGES_A_LATENT * min(how.sizes))):
            notes.append(f"Too few images to split {label}: it has {inside.sum()}, and needs {least}.")
            continue
        rows, stage = seen[inside], f"Splitting {label}"
        views = [embeddings[number + len(provided) * (not positive), inside]]
        if how.method == "pooled":
            views = _views(rest[inside], data.y[rows], regress_out(views[0], present[inside].astype(np.float32)))
            sizes = [size for size in how.sizes if size * _IMAGES_A_LATENT <= len(rows)]
            found = split_many_ways(views, data.y[rows], sizes, run, stage)
        else:
            deep = not guided or any(concept.count("/") > 1 for concept in data.bank_below(name, positive))
            found = split_as_published(views[0], 1 + deep, how.method == "hisae", run, stage)
        sides.append(_Side(name, positive, rows, views, found))

    run.progress("Choosing concepts", 0, 0)
    columns = dict(zip(provided.concepts, data.truth(provided).T, strict=True))
    if guided:
        for side in sides:
            columns |= _matched(data, side, how.method)
    else:
        limit = how.max_concepts or int(np.clip(0.6 * data.n_classes + 4 * len(provided), 12, _MOST_CONCEPTS))
        kept = selection.choose([selection.rank(side.candidates, side.views) for side in sides], limit)
        for side, labels in zip(sides, kept, strict=True):
            columns |= _unnamed(data, side, labels)
    for name in (name for name in provided.ids if len(np.unique(present[:, provided.index[name]])) == 1):
        notes.append(f"'{name}' is the same in every training image, so it tells the model nothing.")
    found_tree = Labelled.of(columns, notes)
    found_tree.labels[data.test] = np.nan
    return found_tree


def _views(rest: np.ndarray, y: np.ndarray, learnt: np.ndarray) -> list[np.ndarray]:
    """The directions in which classes differ, the principal ones, and the CEM's own."""
    rest = rest - rest.mean(0)
    views = [rest @ leading_axes(rest, 32), learnt]
    return [discriminant_view(rest, y, 0.5), *views] if len(np.unique(y)) > 2 else views


def _spread(data: ConceptData, side: _Side, labels: np.ndarray) -> np.ndarray:
    column = np.zeros(len(data.y), np.float32)
    column[side.rows] = labels
    return column


def _matched(data: ConceptData, side: _Side, method: str) -> dict[Concept, np.ndarray]:
    names, training = data.bank_below(side.parent, side.positive), np.isin(side.rows, data.train)
    if method == "batch-top-k":
        names = [name for name in names if name.count("/") == 1]
    if not names or not len(side.candidates):
        return {}
    truth = np.where(training, data.columns(names)[side.rows].T, np.nan)
    labels = side.candidates.labels
    if method == "pooled":
        # Of two kinds, the autoencoders may find one alone. The other is then the rest of the parent's images.
        labels = np.concatenate([labels, ~labels])
        matches = matching.match_by_f1(labels, truth)
    else:
        matches = matching.match_as_published(side.candidates, names, truth)
    found = {names[row]: _spread(data, side, labels[matches[row]]) for row in sorted(matches)}
    columns = {}
    for name, column in found.items():
        parent = max((other for other in found if name.startswith(f"{other}/")), key=len, default=side.parent)
        columns[Concept(name, name.rpartition("/")[2], parent, side.positive or parent != side.parent, name)] = column
    return columns


def _unnamed(data: ConceptData, side: _Side, labels: np.ndarray) -> dict[Concept, np.ndarray]:
    ids = [f"{side.parent}/{'' if side.positive else '-'}{number + 1}" for number in range(len(labels))]
    return {
        Concept(id, id.replace("/", " "), ids[above] if above >= 0 else side.parent, side.positive or above >= 0):
        _spread(data, side, row)
        for id, above, row in zip(ids, selection.nest(labels), labels, strict=True)
    }  # fmt: skip


def attach_truth(found: Labelled, data: ConceptData) -> Labelled:
    """Give unmatched concepts the bank concept, if any, that their training labels recover. No label changes."""
    tree, matches = found.tree, dict[int, str]()
    taken = {concept.match for concept in tree.concepts}
    for top in tree.children(-1):
        members = [n for n in tree.subtree(top)[1:] if tree.concepts[n].match is None]
        names = [name for name in data.bank if name.partition("/")[0] == tree.ids[top] and name not in taken]
        if members and names:
            labels, truth = found.labels[data.train][:, members].T == 1, data.columns(names)[data.train].T
            matches |= {members[c]: names[b] for b, c in matching.match_by_f1(labels, truth, RECOVERED_F1).items()}
    return replace(
        found, tree=ConceptTree(replace(c, match=matches.get(n, c.match)) for n, c in enumerate(tree.concepts))
    )
