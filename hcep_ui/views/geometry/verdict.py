"""Words for how a measure compares with its shuffled control."""

from markupsafe import Markup

from hcep_ui.components.markup import tag


def against_chance(real: float, control: float) -> Markup:
    """For a measure on which less is better."""
    if real < 0.8 * control:
        return tag("b", "clearly better than chance")
    if real < 0.97 * control:
        return tag("b", "a little better than chance")
    return tag("b", "no better than chance")
