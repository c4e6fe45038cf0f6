"""Files that users upload: photos to embed, and datasets to keep for a job."""

import hashlib
import io
import re
import shutil
import time
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from hcep_core.backbones.images import ImageError, decode_image, thumbnail
from hcep_core.errors import HcepError
from hcep_core.progress import Progress
from hcep_core.store.access import uploads_folder
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.heatmaps import patches_of_file
from hcep_core.tasks.inputs import embed_one
from hcep_ui.components.markup import markdown
from hcep_ui.components.widgets import inline_progress

DATASET_TYPES = ("zip", "npz")
"""The kinds of file that hold a whole dataset. A table alone names images that are not uploaded with it."""
_KEPT_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class Photo:
    name: str
    picture: bytes | None
    embedding: np.ndarray


def embed_uploads(workspace: Workspace, files: Sequence[UploadedFile]) -> list[Photo]:
    """Each is embedded once and kept in the browser session only. A bad file gets a message, and the rest go on."""
    known: dict[tuple[str | None, str], Photo | str] = st.session_state.setdefault("photos", {})
    keys = [(workspace.backbone, file.file_id) for file in files]
    with inline_progress() as progress:
        for done, (key, file) in enumerate(zip(keys, files, strict=True)):
            if key in known:
                continue
            progress("Embedding", done, len(files))
            try:
                known[key] = _embed(workspace, file, progress)
            except ImageError as error:
                known[key] = f"'{file.name}' was skipped: {error}."
            except HcepError as error:
                st.error(markdown(error))
                break
    still_uploaded = {key: known[key] for key in keys if key in known}
    st.session_state["photos"] = still_uploaded

    photos = []
    for outcome in still_uploaded.values():
        if isinstance(outcome, Photo):
            photos.append(outcome)
        else:
            st.error(markdown(outcome))
    return photos


def _embed(workspace: Workspace, file: UploadedFile, progress: Progress) -> Photo:
    data = file.getvalue()
    image = decode_image(data)
    patches = patches_of_file(workspace, data, progress, image)
    embedding = patches.embedding if patches else embed_one(workspace, data, progress, image)
    return Photo(file.name, thumbnail(image, 480), embedding)


def keep_upload(name: str, data: bytes, identity: str | None = None) -> Path:
    """Put a file where a job can read it, in a folder of its own. Uploads unused for a week are removed."""
    digest = hashlib.sha256(identity.encode() if identity else data).hexdigest()
    folder = uploads_folder() / digest[:16]
    safe_name = re.sub(r"[^\w .-]", "_", name).lstrip(".")[-80:]
    path = folder / (safe_name or "upload")
    if not path.exists():
        _remove_old_uploads()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".partial").write_bytes(data)
        (folder / ".partial").replace(path)
    return path


def keep_uploads(files: Sequence[UploadedFile]) -> Path:
    """Several photos, as one zip."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive, warnings.catch_warnings(action="ignore"):  # of repeated names
        for file in files:
            archive.writestr(PurePosixPath(file.name).name, file.getvalue())
    return keep_upload("photos.zip", buffer.getvalue(), "".join(file.file_id for file in files))


def _remove_old_uploads() -> None:
    for folder in uploads_folder().glob("*"):
        if time.time() - folder.stat().st_mtime > _KEPT_SECONDS:
            shutil.rmtree(folder, ignore_errors=True)
