"""The Discover page: marking, renaming, hiding and merging."""

from dataclasses import replace
from typing import Any

import streamlit as st

from hcep_core.concepts.discovery.edits import Edits
from hcep_core.errors import HcepError
from hcep_core.store.parts.concepts import named_tree, save_edits
from hcep_core.store.workspace import Workspace
from hcep_core.tables import clean
from hcep_core.tasks.exemplars import exemplars_of
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import Send
from hcep_ui.components.widgets import attempt, navigate


def handle_click(workspace: Workspace, edits: Edits, concept: int, sent: Send) -> None:
    if "mark" not in sent:
        return navigate(sent)
    id, position = named_tree(workspace).ids[concept], str(exemplars_of(workspace).position(sent["mark"]))
    marks = {key: value for key, value in edits.marks.get(id, {}).items() if key != position}
    if edits.marks.get(id, {}).get(position) is not bool(sent["right"]):  # a second click takes the mark back
        marks[position] = bool(sent["right"])
    save_edits(workspace, replace(edits, marks=edits.marks | {id: marks}))


def draw_editor(workspace: Workspace, edits: Edits, concept: int) -> None:
    tree, state = named_tree(workspace), st.session_state
    id, gone = tree.ids[concept], {*edits.hidden, *edits.merged}

    def change(**changes: Any) -> None:
        save_edits(workspace, replace(edits, **changes))

    def rename() -> None:
        if not (name := clean(state[f"name {id}"])):
            raise HcepError("The name is blank. Type one.")
        change(names=edits.names | {id: name})

    with st.expander("Rename, hide or merge"):
        with st.form("rename-concept", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
            st.text_input("Name", tree.names[concept], key=f"name {id}")
            st.form_submit_button("Rename", on_click=attempt, args=(rename,))
        if id in gone:
            kept = {
                "hidden": [other for other in edits.hidden if other != id],
                "merged": {k: v for k, v in edits.merged.items() if k != id},
            }
            st.button("Restore", on_click=attempt, args=(change,), kwargs=kept)
        elif tree.discovered[concept]:
            family = (n for n in tree.children(tree.parents[concept]) if tree.positive[n] == tree.positive[concept])
            siblings = {tree.ids[n]: tree.names[n] for n in family if n != concept and tree.ids[n] not in gone}
            with st.container(horizontal=True, vertical_alignment="bottom"):
                target = st.selectbox("Merge into", list(siblings), None, siblings.__getitem__, placeholder="A sibling")
                st.button(
                    "Merge",
                    disabled=not target,
                    on_click=attempt,
                    args=(change,),
                    kwargs={"merged": edits.merged | {id: target}},
                )
                st.button("Hide", on_click=attempt, args=(change,), kwargs={"hidden": [*edits.hidden, id]})
    if edits.n_pending:
        job_button(f"Retrain with your edits ({edits.n_pending})", workspace.name, "retrain")
