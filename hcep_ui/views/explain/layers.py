"""The Explain page: the photo, with a map for each step and each rival."""

from markupsafe import Markup

from hcep_core.tasks.heatmaps import Heatmaps
from hcep_ui.components.maps import Layer, photo_with_maps, where_seen
from hcep_ui.views.explain.answer import Answer
from hcep_ui.views.explain.why_not import rival_in_url


def photo_of(answer: Answer, heatmaps: Heatmaps | None) -> Markup:
    if heatmaps is None or not answer.path:
        return photo_with_maps(answer.photo, {}, None)
    tree = answer.workspace.tree
    leaf = answer.path[-1]
    maps = zip(answer.path, heatmaps.of_nodes(answer.path), strict=True)
    layers = {str(node): where_seen(tree.names[node], heat) for node, heat in maps}
    first = str(leaf if answer.opened is None else answer.opened)

    rivals = [tree.index[other.leaf] for other in answer.explanation.alternatives]
    asked = rival_in_url(answer)
    if asked is not None and asked != leaf:
        rivals.append(asked)
        first = f"rival-{asked}"
    for rival in rivals:
        layers[f"rival-{rival}"] = Layer(
            heatmaps.between(leaf, rival),
            f"Yellow: more like {tree.names[leaf]}. Pink: more like {tree.names[rival]}.",
            f"No one place tells {tree.names[leaf]} from {tree.names[rival]}.",
        )
    return photo_with_maps(answer.photo, layers, first)
