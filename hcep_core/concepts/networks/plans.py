"""How concept networks are trained: as the paper does, and so that they heed corrections."""

from dataclasses import dataclass, replace

from hcep_core.concepts.loop import Schedule


@dataclass(frozen=True)
class Plan:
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
    doubt: float = 0.0
    """The share of training images whose discovered concepts are corrected wrongly, so that corrections are weighed."""
    bank_corrects: bool = False
    """In training, a matched concept is corrected by its true labels, though it still learns its discovered ones."""
    capped: bool = False
    excludes: bool = False
    """Siblings that exclude each other in the labels do so in the model."""


AS_PUBLISHED = Plan(Schedule(300, 256, 1e-3, 75))
HEEDFUL = Plan(
    Schedule(90, 256, 4e-3, 90, weight_decay=0.3, anneal=True, least_steps=300),
    whiten=True,
    noise=1.6,
    blend=1.0,
    capped=True,
    excludes=True,
)
# The strong blend makes a model trust its labels, which is unwise unless they are known to be good.
WARY = replace(HEEDFUL, blend=0.6, doubt=0.15)
# The CEM has fewer parameters and no misleading inputs, and does best with less of everything.
LIGHT = replace(
    HEEDFUL, schedule=replace(HEEDFUL.schedule, epochs=60, weight_decay=0.05), noise=0.7, blend=0.0, excludes=False
)
