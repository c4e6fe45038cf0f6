"""The Geometry page: the nodes that seem to be filed in the wrong place."""

from collections.abc import Callable
from functools import partial

from hcep_core.pursuit.geometry import Geometry, Misplaced
from hcep_core.store.workspace import Workspace
from hcep_ui.components.markup import tag
from hcep_ui.components.widgets import data_table, lead, node_link

_MOST_LISTED = 50


def draw(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    tree = real.tree
    worst, chance = workspace.remember("worst", lambda: (real.worst_placed(len(tree)), control.worst_placed(len(tree))))
    lead(
        tag("b", f"{len(worst):,} of {len(real.children):,} nodes"),
        " lie nearer to an unrelated group than to their own siblings, ",
        f"against {len(chance):,} with shuffled leaves.",
    )

    def row(misplaced: Misplaced, name: Callable[[int], str]) -> dict[str, object]:
        return {
            "node": name(misplaced["node"]),
            "filed under": name(int(tree.parents[misplaced["node"]])),
            "nearer to": name(misplaced["nearer"]),
            "by degrees": misplaced["gap"],
        }

    listed = worst[:_MOST_LISTED]
    as_text = [row(misplaced, tree.titles.__getitem__) for misplaced in listed]
    as_links = [row(misplaced, partial(node_link, workspace)) for misplaced in listed]
    data_table("worst-placed", as_text, as_links)
