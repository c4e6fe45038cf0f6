"""From labels as people write them to classes in a tree."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from hcep_core.datasets.dataset import STAND_IN_CLASS, TRAIN, Dataset, positions
from hcep_core.files.text import clean, loose, path_parts
from hcep_core.hierarchy import wordnet
from hcep_core.hierarchy.outlines import split_written
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.runtime.errors import HcepError, name_some

DROP = "(drop)"
_YES = ("true", "yes", "y", "1", "1.0", "x", "✓", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar")
_NO = ("false", "no", "n", "0", "0.0", "", "nan", "falsch", "faux", "falso", "onwaar")
MISSING = ("nan", "n/a", "na", "<na>", "null", "?", "-", "--", "–", "—")
_UNLABELLED = ("unlabeled", "unlabelled", "nolabel", "unannotated", "notlabeled", "notlabelled")
_FORMULA_ERROR = re.compile(r"#(N/A|N/D|NV|[A-ZÀ-Ü/0¡¿]+[!?])|Err:\d+")
_MIN_MULTI_LABEL_SHARE = 0.1
_LIST = re.compile(r"\[(.*)\]")
_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0$")


@dataclass(frozen=True)
class Classes:
    """What a label column and its levels come to."""

    labels: list[str]
    """Each row's path in the tree, or an empty text."""
    names: dict[str, str]
    """By node, the names that hold a slash."""
    warnings: list[str]


def labelled(
    labels: Sequence[str] | np.ndarray,
    split: ArrayLike,
    files: Sequence[str],
    *,
    read: Callable[[int], bytes] | None = None,
    embeddings: np.ndarray | None = None,
    concepts: np.ndarray | None = None,
    concept_names: Sequence[str] = (),
    names: Mapping[str, str] | None = None,
) -> Dataset:
    """A dataset from labels such as ``Fruit/Apple``, wnids or blanks. If all are blank, the images form one class.

    ``names`` are those of nodes, by id, where the id's last part is not the name.
    The other arguments are fields of ``Dataset``.
    """
    if not len(labels):
        raise HcepError("No labelled images were found. Put the images in one folder for each class.")
    split = np.asarray(split, np.int8)
    written, inverse = np.unique(np.asarray(labels, str), return_inverse=True)
    tidy = ["/".join(path_parts(label)) for label in written.tolist()]
    is_labelled = any(tidy)
    if not is_labelled:
        tidy = [STAND_IN_CLASS for _ in tidy]
    splits_of: dict[str, set[int]] = {label: set() for label in tidy}
    for number, code in set(zip(inverse.tolist(), split.tolist(), strict=True)):
        splits_of[tidy[number]].add(code)
    merged = _trained_namesakes(splits_of)
    merges = [
        f"'{label}' is filed as '{trained}' in the training images. They are taken as one class."
        for label, trained in merged.items()
    ]
    classes = [merged.get(label, label) for label in tidy]
    named = [label for label in classes if label]
    tree = wnid_tree(named) if all(map(wordnet.is_known, named)) else Hierarchy.from_paths(named)
    if names:
        tree = Hierarchy(replace(n, name=names[n.id], via=()) if n.id in names else n for n in tree.nodes)
    return Dataset(
        tree,
        positions(tree, classes)[inverse],
        split,
        files,
        read=read,
        embeddings=embeddings,
        concepts=concepts,
        concept_names=concept_names,
        warnings=tuple(merges),
        is_labelled=is_labelled,
    )


def _trained_namesakes(splits_of: dict[str, set[int]]) -> dict[str, str]:
    """For a class filed in different places in different splits, the label that its training images have.

    Two real classes that share a name both have training images, or meet in some split; such pairs stay apart.
    """
    by_name = defaultdict(list)
    for label in splits_of:
        by_name[spelling_key(label.rpartition("/")[2])].append(label)
    merged = {}
    for namesakes in by_name.values():
        trained = [label for label in namesakes if TRAIN in splits_of[label]]
        untrained = [label for label in namesakes if TRAIN not in splits_of[label]]
        for other in untrained:
            apart = [label for label in trained if splits_of[label].isdisjoint(splits_of[other])]
            spelled_alike = [label for label in apart if loose(label) == loose(other)]
            candidates = spelled_alike or apart
            if len(candidates) == 1:
                merged[other] = candidates[0]
    return merged


def spelling_key(name: str) -> str:
    """A key that spellings of one class share. A sign at either end counts, as in ``-1`` or ``A+``."""
    name = unicodedata.normalize("NFKC", name).rstrip(".,;")
    return loose(name) + "".join(re.findall(r"^[+-]+|[+-]+$", name))


def wnid_tree(wnids: Sequence[str]) -> Hierarchy:
    return wordnet.wordnet_tree({wnid: wnid for wnid in wnids})


def tidy_labels(cells: Sequence[str], fold_case: bool, classes: Collection[str] = ()) -> tuple[list[str], list[str]]:
    """Words for a missing value become blank, but for known ``classes``, and spellings of one label become one.

    Also returns warnings.
    """
    written = list(dict.fromkeys(cells))
    ambiguous = [cell for cell in written if cell.strip().casefold() in (*MISSING, "none")]
    missing = [cell for cell in _missing_values(written) if cell not in classes] + _marks_of_no_label(written)
    tidy = {cell: "" if cell in missing else _unwrapped(clean(cell)) for cell in written}
    warnings = []
    if said := [cell for cell in missing if not is_formula_error(cell)]:
        warnings.append(f"The label {name_some(said)} is taken to mean that there is none.")
    if said := [cell for cell in ambiguous if cell not in missing]:
        warnings.append(
            f"The label {name_some(said)} is taken as a class. If it means that there is none, leave it blank."
        )
    if fold_case:
        first: dict[str, str] = {}
        folded = {cell: first.setdefault(label.casefold(), label) for cell, label in tidy.items()}
        if changed := [cell for cell in tidy if tidy[cell] != folded[cell]]:
            warnings.append(f"The label {name_some(changed)} differs from another in letter case alone, and joins it.")
        tidy = folded
    return [tidy[cell] for cell in cells], warnings


def _missing_values(written: Sequence[str]) -> list[str]:
    """The cells that mean no label. Among real labels, "None" may be a class, and so may "NA" among codes."""
    missing = [cell for cell in written if cell.strip().casefold() in MISSING or is_formula_error(cell)]
    others = [cell for cell in written if cell.strip() and cell not in missing]
    if others == ["None"]:
        return [*missing, "None"]
    are_codes = bool(others) and all(len(cell) == 2 and cell.isupper() for cell in others)
    return [cell for cell in missing if not (are_codes and cell == "NA")]


def _marks_of_no_label(written: Sequence[str]) -> list[str]:
    """What programs write for none. Beside 1 alone, or beside -2, -1 is a class."""
    tidy = {cell: cell.strip().removesuffix(".0") for cell in written}
    is_class = "-2" in tidy.values() or set(tidy.values()) - {""} in ({"-1", "1"}, {"-1", "+1"})
    return [cell for cell in written if means_unlabelled(tidy[cell]) and not is_class]


def means_unlabelled(name: str) -> bool:
    return name == "-1" or loose(name).replace(" ", "") in _UNLABELLED


def _unwrapped(label: str) -> str:
    """``['cat']`` is a list of one, and ``5.0`` is how pandas writes 5 beside blanks. Several labels get one order."""
    if (listed := _LIST.fullmatch(label)) and (not listed[1] or listed[1][0] in "'\"0123456789"):
        label = "|".join(item.strip("'\" ") for item in listed[1].split(","))
    return "|".join(sorted({_WHOLE_NUMBER.sub(r"\1", own.strip()) for own in label.split("|")} - {""}))


def classes_of(labels: Sequence[str], levels: Sequence[Sequence[str]], may_end_early: bool) -> Classes:
    """Join each row's levels and label into a path.

    With ``may_end_early``, the label is just the last level, so a row that lacks it ends in the one above.
    """
    written = set(labels) - {""}
    parts = split_written(written)
    rows = list(zip(*levels, labels, strict=True))
    paths = {}
    names: dict[str, str] = {}
    for row in set(rows):
        *above, label = row
        path = [name for name in above if name]
        own = parts.get(label, ())
        if not own and not may_end_early:
            path = []
        elif path[-1:] != list(own):
            path += own
        # A group's slash is replaced in the label, where it would start another level.
        ids = [*(name.replace("/", "∕") for name in path[:-1]), *path[-1:]]
        paths[row] = "/".join(ids)
        names |= {"/".join(ids[:end]): name for end, name in enumerate(path, 1) if "/" in name}
    return Classes([paths[row] for row in rows], names, _label_warnings(written, parts))


def _label_warnings(written: Collection[str], parts: Mapping[str, tuple[str, ...]]) -> list[str]:
    warnings = []
    if several := _multi_labels(written):
        warnings.append(
            f"Cells such as {name_some(several, 3)} seem to hold several labels, and each combination has become "
            "a class. To have them as concepts, write a bar between them, as in 'cat|dog'."
        )
    nested = sorted(label for label, path in parts.items() if len(path) > 1)
    if nested and 2 * len(nested) < len(parts):
        warnings.append(f"The label {name_some(nested, 3)} is read as a path. To keep it whole, use a dash.")
    return warnings


def _multi_labels(labels: Collection[str]) -> list[str]:
    """Cells that seem to hold several labels with no bar between them, as their pieces recur."""
    several: set[str] = set()
    pieces = {label: set(re.split(r"\s*[;,]\s*", label)) for label in labels}
    counts = Counter(piece for own in pieces.values() for piece in own)
    by_marks = {label for label, own in pieces.items() if len(own) > 1 and max(counts[piece] for piece in own) > 1}
    # Colours and things recur between spaces too, but not as labels on their own.
    words = {label: re.split(r"[\s+&]+", label) for label in labels}
    by_words = {label for label, own in words.items() if len(own) > 1 and all(word in labels for word in own)}
    for found in (by_marks, by_words):
        if len(found) >= _MIN_MULTI_LABEL_SHARE * len(labels):
            several |= found
    return sorted(several)


def distinct_names(names: Sequence[str]) -> list[str]:
    """The names of numbered classes, with the number after any that is repeated, as ImageNet's two cranes are."""
    counts = Counter(names)
    return [name if counts[name] == 1 or not name else f"{name} ({number})" for number, name in enumerate(names)]


def is_formula_error(cell: str) -> bool:
    return _FORMULA_ERROR.fullmatch(cell) is not None


def says_yes_or_no(cells: Sequence[str]) -> bool:
    return {cell.casefold() for cell in cells} <= {*_YES, *_NO}


def is_marked_dropped(cell: str) -> bool:
    """Spreadsheets write true and false in their own language."""
    if cell.casefold() not in (*_YES, *_NO):
        raise HcepError(f"'dropped' is '{cell}'. Use True or False.")
    return cell.casefold() in _YES


def cannot_take(name: str, source: str) -> HcepError:
    return HcepError(
        f"{source} numbers its classes, and has no number for '{name}'. Add the class there and build again, or write "
        "a table with --out."
    )
