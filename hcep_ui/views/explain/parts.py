"""The Explain page: one step of the path, told by the parts that carry it."""

from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from hcep_core.figures.overlays import outlined_crop
from hcep_core.tasks.explain import Answer
from hcep_core.tasks.parts import Carrier, PhotoParts, edited_parts
from hcep_core.tasks.photos import Photo
from hcep_core.tasks.types import Patches
from hcep_ui.components.maps import Layer, where_seen
from hcep_ui.components.markup import join, picture, tag
from hcep_ui.views.explain.answer import rival_in_url, step_in_url

ALL_CARRIERS = "carriers"
_CROP_PIXELS = 72


class Told(NamedTuple):
    text: Markup
    layers: dict[str, Layer]
    """For the photo: each part's by its id, and under ``ALL_CARRIERS`` one of them all."""


def tell_by_parts(answer: Answer, photo: Photo, patches: Patches) -> Told | None:
    """The step that the URL asks about, or else the last. None if the workspace has no parts, or the step no rival."""
    edited = edited_parts(answer.workspace)
    step = _step_and_rival(answer) if edited and answer.path else None
    if edited is None or step is None:
        return None
    node, rival = (answer.tree.names[each] for each in step)
    carriers = PhotoParts(answer.workspace, edited, patches).carriers(*step)
    if not carriers:
        return Told(tag("p.quiet", f"No one part of this photo tells {node} from {rival}."), {})
    heading = tag("h4", f"{node} rather than {rival}, for {'these parts' if len(carriers) > 1 else 'this part'}")
    key = tag("p.quiet", f"Each is shown in this photo, and then in other images of {node}.")
    layers = {carrier.id: where_seen(carrier.name, carrier.heat) for carrier in carriers}
    together = np.max([carrier.heat / carrier.heat.max() for carrier in carriers], axis=0)
    layers[ALL_CARRIERS] = Layer(together, f"In yellow: the parts that tell {node} from {rival}.", "")
    return Told(join(heading, key, (_row(answer, photo, carrier) for carrier in carriers)), layers)


def _step_and_rival(answer: Answer) -> tuple[int, int] | None:
    asked = rival_in_url(answer)
    if asked is not None and asked != answer.path[-1]:
        fork = answer.fork_to(asked)
        return fork.node, fork.rival
    opened = step_in_url(answer)
    for node in reversed(answer.path if opened is None else [opened]):
        if rivals := [sibling for sibling in answer.siblings(node) if sibling != node]:
            return node, rivals[0]
    return None


def _row(answer: Answer, photo: Photo, carrier: Carrier) -> Markup:
    files = answer.workspace.images.file
    exemplars = (picture(crop, _CROP_PIXELS, files(row)) for row, crop in carrier.exemplars.items())
    return tag(
        ".part",
        tag(
            ".label",
            tag("button.link", carrier.name, send={"page": "Discover", "view": "parts", "concept": carrier.id}),
        ),
        picture(outlined_crop(photo.picture or b"", carrier.heat), _CROP_PIXELS, photo.name),
        tag(".strip", exemplars),
        data_map=carrier.id,
    )
