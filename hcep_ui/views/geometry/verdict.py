"""Words for how a measure compares with its shuffled control."""

from markupsafe import Markup

from hcep_ui.components.markup import tag

_FEWEST_CLASSES = 10
"""Fewer have so few arrangements that a shuffle may be as good as the tree by luck."""


def against_chance(real: float, control: float, n_classes: int) -> Markup:
    """For a measure on which less is better."""
    if real < 0.8 * control:
        return tag("b", "clearly better than chance")
    if control <= 0 or n_classes < _FEWEST_CLASSES:
        return tag("b", "too small a tree to tell")
    if real < 0.97 * control:
        return tag("b", "a little better than chance")
    return tag("b", "no better than chance")
