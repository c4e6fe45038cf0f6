"""Names for CIFAR-100's true classes under its 20 labels, beside groups that deserve none, and the time they take.

``benchmarks.discovery`` judges the names of discovered groups by the same rule.
"""

import argparse
from collections.abc import Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from benchmarks.measure import best_time, data_file, report
from hcep_core.files.text import loose
from hcep_core.hierarchy.wordnet import all_hypernyms, exact_senses
from hcep_core.naming.groups import Group, name_groups
from hcep_core.naming.vocabulary import Vocabulary
from hcep_core.runtime.progress import silent
from hcep_core.store.words import bundled_vocabulary
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.names import few_of_each
from hcep_core.tasks.embed.words import embed_to_name, vocabulary_to_name

CLASSES_A_LABEL = 5


def judge(name: str, true_class: str) -> bool:
    """Whether the two are spelled alike, or are words for one noun sense of WordNet.

    Case, underscores, hyphens and plurals aside, each is looked up whole, and of a class's path only its last part.
    So "sofa" is right for ``couch`` and "oak" for ``oak_tree``; "pepper" is wrong for ``sweet_pepper``, "dining
    table" for ``table``, and "maple" for ``maple_tree``, which WordNet lacks.
    """
    leaf = true_class.rpartition("/")[2]
    return loose(name) == loose(leaf) or not set(exact_senses(name)).isdisjoint(exact_senses(leaf))


def is_related(name: str, true_class: str) -> bool:
    """Looser than ``judge``: a hypernym or a hyponym of the class counts too."""
    leaf = true_class.rpartition("/")[2]
    return judge(name, leaf) or _is_kind_of(name, leaf) or _is_kind_of(leaf, name)


def _is_kind_of(narrow: str, broad: str) -> bool:
    return any(not all_hypernyms(wnid).isdisjoint(exact_senses(broad)) for wnid in exact_senses(narrow))


def is_false(name: str, true_classes: Sequence[str]) -> bool:
    """Whether a name is related to the classes of no more than half of a group's images."""
    classes, counts = np.unique(true_classes, return_counts=True)
    related = [is_related(name, true_class) for true_class in classes]
    return bool(2 * counts[related].sum() <= counts.sum())


def two_levels(labels: np.ndarray, parts: np.ndarray) -> list[Group]:
    """A provided group for each of the labels (n,), and under it one to be named for each of its parts (n,)."""
    provided = [Group(str(label), -1, labels == label, False) for label in np.unique(labels)]
    below = [
        Group(str(part), number, parent.members & (parts == part), True)
        for number, parent in enumerate(provided)
        for part in np.unique(parts[parent.members])
    ]
    return [*provided, *below]


def names_given(x: np.ndarray, groups: list[Group], vocabulary: Vocabulary) -> list[tuple[str, Group]]:
    namings = name_groups(x, groups, vocabulary)
    return [(naming.name, groups[number]) for number, naming in namings.items() if naming.name]


def report_true_classes(what: str, x: np.ndarray, labels: np.ndarray, paths: np.ndarray, words: Vocabulary) -> None:
    report_names(what, names_given(x, two_levels(labels, paths), words))


def report_names(what: str, given: list[tuple[str, Group]]) -> None:
    right = sum(judge(name, group.name) for name, group in given)
    unrelated = sum(not is_related(name, group.name) for name, group in given)
    report(f"{what}: named, of 100", str(len(given)))
    report(f"{what}: a synonym of the class", str(right))
    report(f"{what}: neither that, a hypernym nor a hyponym", str(unrelated))


def controls(x: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Embeddings like ``x`` (n, d) in which, within a label, a row says nothing of its class."""
    shuffled = x.copy()
    isotropic = x.copy()
    spectral = x.copy()
    for label in np.unique(labels):
        rows = labels == label
        mean = x[rows].mean(0)
        centred = x[rows] - mean
        shuffled[rows] = rng.permutation(x[rows])
        isotropic[rows] = mean + rng.normal(0, centred.std(), centred.shape)
        spectral[rows] = mean + rng.normal(0, len(centred) ** -0.5, (len(centred), len(centred))) @ centred
    return {
        "shuffled": shuffled,
        "round Gaussians": normalize(isotropic),
        "real-spectrum Gaussians": normalize(spectral),
    }


def cut_by_k_means(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    parts = np.zeros(len(x), dtype=int)
    for label in np.unique(labels):
        parts[labels == label] = KMeans(CLASSES_A_LABEL, n_init=1, random_state=0).fit_predict(x[labels == label])
    return parts


def report_controls(x: np.ndarray, labels: np.ndarray, paths: np.ndarray, words: Vocabulary) -> None:
    for what, fake in controls(x, labels, np.random.default_rng(0)).items():
        report(f"{what}: named, of 100", str(len(names_given(fake, two_levels(labels, paths), words))), "almost none")
        if what != "shuffled":
            groups = two_levels(labels, cut_by_k_means(fake, labels))
            report(f"{what}, cut by k-means: named, of 100", str(len(names_given(fake, groups, words))))


def report_time(x: np.ndarray, labels: np.ndarray, paths: np.ndarray, words: Vocabulary) -> None:
    rows = np.arange(5000) % len(x)
    thirds = np.array([f"{path} {row % 3}" for row, path in enumerate(paths[rows])])
    groups = two_levels(labels[rows], thirds)
    x = x[rows]
    report("naming 300 groups of 5,000 images", f"{best_time(lambda: name_groups(x, groups, words)):.2f} s", "< 1 s")


def named_by_second_model(workspace: Workspace, groups: list[Group], rows: np.ndarray) -> list[tuple[str, Group]]:
    chosen = few_of_each(np.array([group.members for group in groups]))
    x = embed_to_name(workspace, [*map(workspace.images.thumbnail, rows[chosen])], silent)
    report("images shown to the second model", str(len(x)))
    return names_given(x, [group._replace(members=group.members[chosen]) for group in groups], bundled_vocabulary())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", help="One built from the folder cifar100 with another backbone.")
    name = parser.parse_args().workspace
    with np.load(data_file("cifar100.npz")) as data:
        x = normalize(data["embeddings"].astype(np.float32))
        paths = data["labels"]
        test = data["split"] == "test"
        files = [file.partition("/")[2] for file in data["files"]]
    labels = np.array([path.partition("/")[0] for path in paths])
    words: Vocabulary | None = bundled_vocabulary()
    if name:
        workspace = read_workspace(name)
        rows = np.argsort(workspace.images.files(np.arange(len(files))))[np.argsort(np.argsort(files))]
        if not workspace.has_text:
            groups = two_levels(labels[~test], paths[~test])
            return report_names("training images", named_by_second_model(workspace, groups, rows[~test]))
        x = normalize(workspace.images.embeddings[:][rows].astype(np.float32))
        words = vocabulary_to_name(workspace, x[~test])
    assert words is not None
    report_true_classes("training images", x[~test], labels[~test], paths[~test], words)
    report_true_classes("test images", x[test], labels[test], paths[test], words)
    report_controls(x[~test], labels[~test], paths[~test], words)
    report_time(x, labels, paths, words)


if __name__ == "__main__":
    main()
