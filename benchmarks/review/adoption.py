"""From Grocery's three top labels to its 81 products: discover, adopt, and name each leaf once."""

from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from benchmarks.measure import report
from benchmarks.review.sources import Source, listed
from hcep_core import adopt_concepts, discover_concepts, label_images


def accuracy_after_naming(source: Source, leaves: np.ndarray, answers: np.ndarray) -> float:
    """Each leaf takes the commonest product of its training photos, as a person who looked at them would name it."""
    is_test = source.split == "test"
    names = {
        leaf: Counter(source.labels[~is_test & (leaves == leaf)]).most_common(1)[0][0] for leaf in set(leaves[~is_test])
    }
    return float(
        np.mean(
            [names[answer] == truth for answer, truth in zip(answers[is_test], source.labels[is_test], strict=True)]
        )
    )


def main(home: Path, seeds: int) -> None:
    source = Source.named("grocery")
    x = normalize(source.embeddings.astype(np.float32))
    ours = []
    controls = []
    sizes = []
    for seed in range(seeds):
        name = source.build(home, source.tops)
        discover_concepts(name, seed=seed)
        sizes.append(adopt_concepts(name)["n_classes"])
        records = label_images(name)
        leaves = np.array([record["label"] for record in records])
        ours.append(accuracy_after_naming(source, leaves, np.array([record["predicted"] for record in records])))
        clusters = KMeans(sizes[-1], random_state=seed).fit(x[source.split != "test"]).predict(x)
        controls.append(accuracy_after_naming(source, clusters, clusters))
    measured = f"{listed(ours)}, from {min(sizes)} to {max(sizes)} names; k-means with as many {listed(controls)}"
    report("Three labels, discover, adopt, name each leaf: accuracy on 81 products", measured, "≥ 0.84")
