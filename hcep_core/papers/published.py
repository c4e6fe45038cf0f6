"""Figures as the papers print them. Both use CLIP ViT-L/14."""

CONCEPT_DATASETS = ("mnist-add", "shapes", "cub", "awa2", "pseudokitchens-2")
HICEM = "HiCEM + Concept Splitting"
DEEP_HICEM = "Deep-HiCEM + MLCS"

# Tables 1, 2 and 5 of the second paper: means over three seeds, in the order of CONCEPT_DATASETS.
CONCEPT_TABLES: dict[str, dict[str, tuple[float | None, ...]]] = {
    "discovered_auc": {
        "LF-CBM": (None, 0.75, 0.77, 0.78, None),
        HICEM: (0.93, 0.93, 0.85, 0.88, 0.80),
        DEEP_HICEM: (0.94, 0.93, 0.84, 0.85, 0.79),
    },
    "task_accuracy": {
        "Black box": (0.94, 0.89, 0.80, 0.98, 0.63),
        "LF-CBM": (None, 0.59, 0.80, 0.94, None),
        "PCBM": (0.16, 0.54, 0.65, 0.95, 0.12),
        "PCBM-h": (0.53, 0.73, 0.73, 0.96, 0.48),
        "CBM": (0.23, 0.78, 0.65, 0.97, 0.60),
        "CEM": (0.92, 0.89, 0.76, 0.98, 0.59),
        HICEM: (0.92, 0.87, 0.74, 0.98, 0.57),
        DEEP_HICEM: (0.92, 0.87, 0.73, 0.97, 0.58),
    },
    "provided_auc": {
        "CBM": (0.99, 1.00, 0.89, 1.00, 0.90),
        "CEM": (0.99, 1.00, 0.95, 1.00, 0.91),
        HICEM: (0.99, 1.00, 0.93, 1.00, 0.91),
        DEEP_HICEM: (0.99, 1.00, 0.94, 1.00, 0.91),
    },
}

# Table 1 of the first paper, on ImageNet at sparsity 14: head accuracy, precision and recall for each of SHOTS.
FEW_SHOT_DATASET = "imagenet-1k"
SHOTS = (12, 25, 50, None)
FEW_SHOT = {
    "omp": ((0.458, 0.156, 0.366), (0.529, 0.163, 0.379), (0.574, 0.166, 0.383), (0.707, 0.175, 0.410)),
    "hierarchical-nn": ((0.281, 0.479, 0.441), (0.290, 0.482, 0.440), (0.298, 0.486, 0.441), (0.157, 0.349, 0.287)),
    "cbm": ((0.247, 0.305, 0.600), (0.344, 0.318, 0.629), (0.440, 0.333, 0.662), (0.785, 0.456, 0.973)),
    "hierarchical-omp": ((0.521, 0.712, 0.718), (0.573, 0.722, 0.727), (0.613, 0.730, 0.734), (0.652, 0.701, 0.711)),
}
