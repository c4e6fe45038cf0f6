"""Files that users upload: photos to embed, and datasets to keep for a job."""

import hashlib
import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import streamlit as st

from hcep_core.backbones.images import ImageError, decode_image, thumbnail
from hcep_core.errors import HcepError
from hcep_core.store.access import uploads_folder
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.inputs import embed_one
from hcep_ui.components.markup import markdown
from hcep_ui.components.widgets import inline_progress

_KEPT_SECONDS = 7 * 24 * 3600


@dataclass(frozen=True)
class Photo:
    name: str
    picture: bytes | None
    embedding: np.ndarray


def embed_uploads(workspace: Workspace, files: Sequence[Any]) -> list[Photo]:
    """Each is embedded once and kept in the browser session only. A bad file gets a message, and the rest go on."""
    known: dict[Any, Photo | str] = st.session_state.setdefault("photos", {})
    keys = [(workspace.backbone, file.file_id) for file in files]
    with inline_progress() as progress:
        for done, (key, file) in enumerate(zip(keys, files, strict=True)):
            if key not in known:
                progress("Embedding", done, len(files))
                try:
                    image = decode_image(data := file.getvalue())
                    known[key] = Photo(file.name, thumbnail(image, 480), embed_one(workspace, data, progress, image))
                except ImageError as error:
                    known[key] = f"'{file.name}' was skipped: {error}."
                except HcepError as error:
                    st.error(markdown(error))
                    break
    st.session_state["photos"] = known = {key: known[key] for key in keys if key in known}
    for problem in (value for value in known.values() if isinstance(value, str)):
        st.error(markdown(problem))
    return [value for value in known.values() if isinstance(value, Photo)]


def keep_upload(name: str, data: bytes, identity: str | None = None) -> Path:
    """Put a file where a job can read it, in a folder of its own. Uploads unused for a week are removed."""
    folder = uploads_folder() / hashlib.sha256(identity.encode() if identity else data).hexdigest()[:16]
    path = folder / (re.sub(r"[^\w .-]", "_", name).lstrip(".")[-80:] or "upload")
    if not path.exists():
        for old in uploads_folder().glob("*"):
            if time.time() - old.stat().st_mtime > _KEPT_SECONDS:
                shutil.rmtree(old, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".partial").write_bytes(data)
        (folder / ".partial").replace(path)
    return path
