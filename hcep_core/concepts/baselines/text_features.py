"""What the baselines that work from the concepts' names share."""

import warnings
from dataclasses import dataclass

import numpy as np

from hcep_core.concepts.data import ConceptData


@dataclass(frozen=True)
class ConceptTexts:
    """Unit text embeddings (concepts, d) of the names in ``ConceptData.labels``, in order."""

    vectors: np.ndarray
    typical_cosine: float


def sparse_logits(features: np.ndarray, data: ConceptData, penalty: float, seed: int) -> np.ndarray:
    """(n, classes) from an elastic-net logistic regression on standardised features."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    features = (features - features[data.train].mean(0)) / (features[data.train].std(0) + 1e-9)
    model = LogisticRegression(
        C=1 / (penalty * len(data.train)), l1_ratio=0.99, solver="saga", tol=3e-3, random_state=seed
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        scores = model.fit(features[data.train], data.y[data.train]).decision_function(features)
    logits = np.full((len(features), data.n_classes), -1e4, np.float32)
    logits[:, model.classes_] = scores if scores.ndim > 1 else np.column_stack([0 * scores, scores])
    return logits


def is_right(logits: np.ndarray, data: ConceptData) -> np.ndarray:
    """Booleans over the test images."""
    return logits[data.test].argmax(1) == data.y[data.test]
