"""Files that users upload: photos to embed, held in memory under a token in the URL, and datasets to keep for a job."""

import io
import secrets
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from threading import Lock
from typing import Any

import streamlit as st
from cachetools import TTLCache
from streamlit.runtime.uploaded_file_manager import UploadedFile

from hcep_core.runtime.errors import HcepError
from hcep_core.tasks.photos import ImageError, Photo, embed_photo
from hcep_core.tasks.types import Workspace
from hcep_core.tasks.workspaces import keep_upload
from hcep_ui.components.markup import markdown
from hcep_ui.components.widgets import inline_progress, navigate

DATASET_TYPES = ("zip", "tar", "gz", "tgz", "parquet", "csv", "npz", "npy")
"""The kinds of file that hold a whole dataset. A table does if it has embeddings or images in it."""
HOURS_KEPT = 8
_MOST_BYTES = 200_000_000

_held: TTLCache[str, tuple[Any, int]] = TTLCache(_MOST_BYTES, HOURS_KEPT * 3600, getsizeof=lambda entry: entry[1])
_lock = Lock()


def hold_in_memory(value: object, n_bytes: int) -> str:
    """A token for the URL, by which a value lasts through Back, a reload and a change of view. It is never saved."""
    token = secrets.token_urlsafe(12)
    with _lock:
        _held[token] = (value, min(n_bytes + 1000, _MOST_BYTES))
    return token


def held_in_memory(key: str) -> Any:
    """What that item of the URL stands for, or None if there is none or it has expired."""
    with _lock:
        return _held.get(st.query_params.get(key, ""), (None, 0))[0]


@dataclass(frozen=True)
class _Uploaded:
    backbone: str | None
    photos: dict[str, Photo]
    """By the upload's id."""


def photo_uploader(workspace: Workspace, label: str, resets: Sequence[str] = (), several: bool = False) -> list[Photo]:
    """The photos that the URL holds. An upload changes them, and removes the items of the URL that it ``resets``."""
    state = st.session_state
    key = f"photos for {label} {state.get('photos removed', 0)}"
    given: Any = st.file_uploader(  # type: ignore[call-overload]
        label,
        accept_multiple_files=several,
        max_upload_size=1024,
        key=key,
        on_change=lambda: state.update(uploaded=key),
    )
    files = given if several else list(filter(None, [given]))
    if "photos" in st.query_params and not _held_photos(workspace):
        st.info(f"The photos that this link names are gone: uploads are held for {HOURS_KEPT} hours, and never saved.")
        navigate(dict.fromkeys(["photos", *resets]))
    earlier = state.get(f"earlier {key}", set())
    # Streamlit loses the callback if a timer's request bears the new file first, and is cut short.
    if state.get("uploaded") == key or any(file.file_id not in earlier for file in files):
        _take_uploads(workspace, files, earlier, several)
        navigate(dict.fromkeys(resets))
        state.pop("uploaded", None)
    state[f"earlier {key}"] = {file.file_id for file in files}
    if several:
        state["last photos"] = st.query_params.get("photos")
    return list(_held_photos(workspace).values())


def remove_photos() -> None:
    """A new key is the one way to empty an uploader."""
    st.session_state["photos removed"] = st.session_state.get("photos removed", 0) + 1
    navigate({"photos": None})


def last_photos() -> dict[str, str]:
    """The item of the URL that brings back what was last uploaded to Explain."""
    token = st.session_state.get("last photos")
    return {"photos": token} if token else {}


def _held_photos(workspace: Workspace) -> dict[str, Photo]:
    found = held_in_memory("photos")
    return found.photos if isinstance(found, _Uploaded) and found.backbone == workspace.backbone else {}


def _take_uploads(workspace: Workspace, files: Sequence[UploadedFile], earlier: set[str], several: bool) -> None:
    """Embed the files that are not among the ``earlier`` ones. A bad file gets a message, and the rest go on."""
    removed = earlier - {file.file_id for file in files}
    photos = {id: photo for id, photo in _held_photos(workspace).items() if several and id not in removed}
    new = [file for file in files if file.file_id not in earlier]
    with inline_progress() as progress:
        for done, file in enumerate(new):
            progress("Embedding", done, len(new))
            try:
                photos[file.file_id] = embed_photo(workspace, file.name, file.getvalue(), progress)
            except ImageError as error:
                st.error(markdown(f"'{file.name}' was skipped: {error}."))
            except HcepError as error:
                st.error(markdown(error))
                break
    size = sum(len(photo.picture or b"") + photo.embedding.nbytes for photo in photos.values())
    navigate({"photos": hold_in_memory(_Uploaded(workspace.backbone, photos), size) if photos else None})


def keep_file(file: UploadedFile) -> Path:
    """Save an upload where a job can read it, once. A page asks at every click, and hashing gigabytes is slow."""
    key = f"kept {file.file_id}"
    if key not in st.session_state or not st.session_state[key].exists():
        st.session_state[key] = keep_upload(file.name, file.getvalue())
    return st.session_state[key]


def keep_photos(files: Sequence[UploadedFile]) -> Path:
    """Save several photos as one zip."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive, warnings.catch_warnings(action="ignore"):  # of repeated names
        for file in files:
            archive.writestr(PurePosixPath(file.name).name, file.getvalue())
    return keep_upload("photos.zip", buffer.getvalue())
