"""The Discover page: taking the labels away, trying a new image, and asking for better names."""

from functools import partial

import streamlit as st

from hcep_core.files.tables import table_bytes
from hcep_core.files.text import Decoder
from hcep_core.linalg.vectors import unit_rows
from hcep_core.tasks.discover.edit import Editor
from hcep_core.tasks.discover.labels import as_rows, label_images, label_new_images, list_concepts
from hcep_core.tasks.embed.words import read_words
from hcep_core.tasks.jobs import start_job
from hcep_ui.components.job_status import is_busy
from hcep_ui.components.markup import picture, tag
from hcep_ui.components.uploads import photo_uploader
from hcep_ui.components.widgets import action_button, announce, download, panel
from hcep_ui.views.discover.cards import Shown


def downloads(shown: Shown) -> None:
    name = shown.workspace.name
    granularity = shown.edits.granularity

    def labels(suffix: str) -> bytes:
        return table_bytes(suffix, as_rows(label_images(name, granularity=granularity)))

    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Every image's concepts:", width="content")
        for label, suffix in (("CSV", ".csv"), ("Excel", ".xlsx"), ("Parquet", ".parquet")):
            download(label, f"{name}-labels{suffix}", partial(labels, suffix))
        st.caption("The list of concepts:", width="content")
        download("CSV", "concepts.csv", partial(list_concepts, name, granularity=granularity))


def try_image(shown: Shown) -> None:
    for photo in photo_uploader(shown.workspace, "Upload an image to see its concepts"):
        found = label_new_images(shown.workspace, unit_rows(photo.embedding[None]), shown.edits.granularity)
        tree = found.tree
        present = [concept for concept in tree.subtree(-1) if found.labels[0, concept] == 1]
        chips = [tag("button.chip", tree.titles[n].replace("/", " › "), send={"concept": tree.ids[n]}) for n in present]
        answer = tag(".wrap", chips) if chips else tag("p", "The model sees none of its concepts here.")
        caveat = tag("p.quiet", "These are the nearest that it knows, even for a picture of something else.")
        panel(
            "firing",
            tag(".row", picture(photo.picture, 110, photo.name), tag(".grow", answer, caveat if chips else None)),
        )


def better_names(editor: Editor) -> None:
    name = editor.workspace.name
    st.caption(
        "A concept keeps a number where no word passes a check on its held-out images. "
        "This tries WordNet's kinds of each label, and your own words. Names that you chose stay."
    )
    typed = st.text_area("Your own words, one a line", key="own words", persist_state="session")
    file = st.file_uploader("Or a file of them", type=["txt", "csv", "xlsx"])

    def start() -> None:
        lists = [data for data in (typed.encode(), file.getvalue() if file else b"") if data.strip()]
        decoder = Decoder()
        words = [word for data in lists for word in read_words(data, decoder)]
        announce(" ".join(decoder.warnings))
        start_job(name, "words", words=words, granularity=editor.shown.granularity)

    action_button("Find names", start, disabled=is_busy(name))
