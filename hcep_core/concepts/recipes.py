"""The settings of the paper, and those of the default."""

from dataclasses import dataclass, replace

from hcep_core.errors import HcepError


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch_size: int
    learning_rate: float
    patience: int
    """Epochs without a better loss before stopping."""
    weight_decay: float = 0.0
    betas: tuple[float, float] = (0.9, 0.999)
    anneal: bool = False
    least_steps: int = 0
    """Small datasets get more epochs, to reach this many steps."""


@dataclass(frozen=True)
class Recipe:
    name: str
    schedule: Schedule
    size: int = 16
    concept_weight: float = 10.0
    intervention_rate: float = 0.25
    """RandInt's chance of replacing a concept's probability by its label."""
    whiten: bool = False
    noise: float = 0.0
    """The deviation of noise added to whitened inputs in training."""
    blend: float = 0.0
    """The largest share of another image in the misleading inputs that teach the model to heed corrections."""
    capped: bool = False


PAPER = Recipe("paper", Schedule(300, 256, 1e-3, 75))
DEFAULT = Recipe(
    "default",
    Schedule(90, 256, 4e-3, 90, weight_decay=0.3, anneal=True, least_steps=300),
    whiten=True,
    noise=1.6,
    blend=1.0,
    capped=True,
)
# The CEM has fewer parameters and no misleading inputs, and does best with less of everything.
DEFAULT_CEM = replace(DEFAULT, schedule=replace(DEFAULT.schedule, epochs=60, weight_decay=0.05), noise=0.7, blend=0.0)
MILD_BLEND = 0.6
PAPER_HISAE = ((4096, 512), (32, 16), Schedule(100, 1000, 3e-4, 5, betas=(0.9, 0.99)))
PAPER_BATCH_TOP_K = (12288, 32, Schedule(300, 50000, 3e-4, 10, betas=(0.9, 0.99)))


def recipe_named(name: str) -> Recipe:
    if name not in ("default", "paper"):
        raise HcepError(f"Unknown recipe '{name}'. Use default or paper.")
    return PAPER if name == "paper" else DEFAULT
