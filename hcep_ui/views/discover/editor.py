"""The Discover page: renaming, splitting, hiding and merging one concept."""

import streamlit as st

from hcep_core import chat
from hcep_core.errors import name_some
from hcep_core.tasks.concept_editing import Editor, sending_notice
from hcep_ui.components.actions import action_button, announce, attempt, attempt_at, show_failure
from hcep_ui.components.markup import markdown


def draw_editor(editor: Editor, concept: int) -> None:
    tree = editor.tree
    key = f"name {tree.ids[concept]} {tree.names[concept]}"

    def rename() -> None:
        editor.rename({concept: st.session_state[key]})

    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        with (
            st.form("rename-concept", border=False, width=330),
            st.container(horizontal=True, vertical_alignment="bottom"),
        ):
            st.text_input("Name", tree.names[concept], key=key)
            st.form_submit_button("Rename", on_click=attempt_at, args=("concept form", rename))
        if tree.discovered[concept]:
            with st.container(horizontal=True, vertical_alignment="bottom", width="content"):
                _reshape(editor, concept)
    show_failure("concept form")
    if chat.is_configured() and tree.discovered[concept]:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(markdown(sending_notice()), width="content")
            st.button("Send them, and ask for a name", on_click=attempt, args=(editor.ask_vision_model, concept))


def _reshape(editor: Editor, concept: int) -> None:
    tree = editor.tree
    gone = {id for id in tree.ids if editor.edits.is_gone(id)}
    if tree.ids[concept] in gone:
        st.button("Restore", on_click=attempt, args=(editor.restore, concept))
        return
    siblings = {
        tree.ids[n]: tree.names[n] for n in tree.siblings(concept) if tree.discovered[n] and tree.ids[n] not in gone
    }
    target = st.selectbox("Merge into", list(siblings), None, siblings.__getitem__, placeholder="A sibling", width=190)

    def merge() -> None:
        editor.merge(concept, tree.index[str(target)])
        announce(f"'{tree.names[concept]}' is now part of '{siblings[str(target)]}'. Restore undoes that.")

    def hide() -> None:
        editor.hide(concept)
        if freed := [tree.names[tree.index[id]] for id in gone if editor.edits.merged.get(id) == tree.ids[concept]]:
            announce(
                f"'{tree.names[concept]}' is hidden. What was merged into it stands alone again: {name_some(freed)}."
            )

    action_button("Merge", merge, disabled=not target)
    st.button("Hide", on_click=attempt, args=(hide,))
    if tree.ids[concept] in editor.edits.split:
        st.button("Undo the split", on_click=attempt, args=(editor.unsplit, concept))
    elif not tree.children(concept):
        can_split = editor.can_split(concept)
        why_not = "Its halves would be too small." if editor.model.findings.forest else "Only the default recipe can."
        st.button(
            "Split this",
            disabled=not can_split,
            help=None if can_split else why_not,
            on_click=attempt,
            args=(editor.split, concept),
        )
