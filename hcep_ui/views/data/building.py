"""The Data page: the settings of a build, and the button that starts it."""

from dataclasses import dataclass

import streamlit as st

from hcep_core.backbones.registry import PRESETS, canonical_spec
from hcep_core.datasets.reading import Choices
from hcep_core.store.access import confinement
from hcep_core.store.manifest import suggest_name, workspace_names
from hcep_core.store.workspace import salvage_workspace
from hcep_core.tasks.reading import origin_of
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import markdown
from hcep_ui.components.uploads import keep_file
from hcep_ui.views.hierarchy.editor import offered_sources


@dataclass(frozen=True)
class BuildSettings:
    """None leaves a choice to the source."""

    backbone: str | None
    hierarchy: str | None
    """The name of a way to make the tree, or the path of an uploaded file."""


def choose_settings(embeds: bool, hierarchy: str = "folders") -> BuildSettings:
    """``embeds`` is false for a source that holds embeddings already."""
    with st.expander("Backbone and hierarchy"):
        backbone = st.selectbox(
            "Backbone",
            list(PRESETS),
            index=0 if embeds else None,
            format_func=lambda name: f"{name}: {PRESETS[name].summary}" if name in PRESETS else name,
            placeholder="As the file says",
            accept_new_options=confinement() is None,
        )
        sources = offered_sources()
        source = st.selectbox("Hierarchy", list(sources), list(sources).index(hierarchy), sources.__getitem__)
        if file := st.file_uploader("Or a hierarchy file: an outline, a parent-child table or JSON"):
            source = str(keep_file(file))
    return BuildSettings(
        backbone=canonical_spec(backbone) if backbone else None,
        hierarchy=None if source == "folders" else source,
    )


def offer_build(
    source: str,
    stem: str,
    settings: BuildSettings,
    copy: str | None = None,
    per_class: int | None = None,
    choices: Choices | None = None,
) -> None:
    """``stem`` suggests the workspace's name. The other arguments are ``build_workspace``'s."""
    suggested = suggest_name(stem)
    name = st.text_input("Name of the workspace", suggested, key=f"name for {source}", persist_state="session").strip()
    replace = False
    if earlier := salvage_workspace(name) if name in workspace_names() else None:
        replace = earlier.manifest.get("source") != origin_of(source, copy)
        if replace:
            label = f"Replace the data of '{name}', which is from another source. Your edits stay, as far as they fit."
            if earlier.manifest.get("added_from"):
                label += (
                    " The images that you added are deleted, unless this is mostly the same set and they still fit."
                )
        else:
            label = f"Build '{name}' again. Your edits stay, and so do the images that you added."
        if not st.checkbox(markdown(label), key=f"replace {name}"):
            st.button(
                "Build the workspace", type="primary", disabled=True, help="Choose another name, or tick the box."
            )
            return
    job_button(
        "Build the workspace",
        name or suggested,
        "build",
        source=source,
        replace=replace,
        backbone=settings.backbone,
        hierarchy=settings.hierarchy,
        copy=copy,
        per_class=per_class,
        # What was previewed is what is built, whatever an earlier build chose.
        reading={**dict.fromkeys(Choices.__annotations__), **(choices or {})},
    )
