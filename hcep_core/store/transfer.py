"""Renaming, deleting, exporting and importing whole workspaces."""

import json
import shutil
import zipfile
from pathlib import Path
from typing import cast

from hcep_core.backbones.cache import erase_from_cache, rename_in_cache
from hcep_core.datasets.listings import open_zip
from hcep_core.files.writing import check_not_another
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import home
from hcep_core.store.access import remove_unused_uploads, uploads_of
from hcep_core.store.files import replacing, write_json
from hcep_core.store.manifest import (
    MANIFEST,
    Manifest,
    files_in,
    is_taken,
    locate,
    own_folder,
    own_manifests,
    parse_manifest,
    read_manifest,
    suggest_name,
)
from hcep_core.store.transactions import copy_artifacts, exclusive, scratch_folder, writing
from hcep_core.store.workspace import Workspace, close_unused, read_workspace, salvage_workspace

_LARGEST_MANIFEST = 1 << 20


def _check_unused(name: str) -> Path:
    if is_taken(name):
        raise HcepError(f"The workspace '{name}' exists already. Choose another name.")
    return own_folder(name)


def rename_workspace(name: str, new_name: str) -> None:
    """A bundled workspace stays, and gains a copy under the new name."""
    with exclusive(name), scratch_folder() as folder, writing():
        target = _check_unused(new_name)
        source = locate(name)
        manifest = read_manifest(source)
        if source == own_folder(name):
            _move(name, target)
            rename_in_cache(name, new_name)
        else:
            copy_artifacts(source, manifest, folder)
            write_json(folder / MANIFEST, manifest)
            folder.rename(target)


def _move(name: str, target: Path) -> None:
    close_unused()
    try:
        own_folder(name).rename(target)
    except PermissionError as error:
        raise HcepError(
            f"'{name}' is in use, or is read-only. Close its other tabs and programs, and try again."
        ) from error


def delete_workspace(name: str) -> None:
    """Its cached images and uploads go too, unless another workspace has them. A demo's copy leaves the original."""
    if locate(name) != own_folder(name):
        raise HcepError(f"'{name}' is bundled with the product and cannot be deleted.")
    with exclusive(name), scratch_folder() as folder:
        manifest = own_manifests().get(name)
        with writing():
            _move(name, folder / "deleted")
        erase_from_cache(name)
        remove_unused_uploads(uploads_of(manifest) if manifest else ())
        (home() / "jobs" / f"{name}.log").unlink(missing_ok=True)


def export_workspace(workspace: str, file: str | Path, *, replace: bool = False) -> list[str]:
    """Write a workspace as one zip file, which ``import_workspace`` reads. Returns a warning for any damage.

    Without ``replace``, the only file that it overwrites is an earlier export of the same workspace.
    """
    opened = salvage_workspace(workspace) or read_workspace(workspace)
    file = Path(file).expanduser()
    if file.is_dir() or not file.parent.is_dir():
        raise HcepError(f"'{file}' cannot be written. Give a file's name in a folder that exists.")
    shared = opened.manifest.copy()  # without a repaired model, whose weights nobody would expect to be sharing
    shared["parts"] = {key: artifact for key, artifact in shared["parts"].items() if key != "repair"}
    damaged = [artifact for artifact in shared["parts"] if opened.broken_file(artifact)]
    if not replace:
        check_not_another(file, lambda path: _exported_name(path) == workspace, f"an export of '{workspace}'")
        if damaged and file.exists() and file.stat().st_size:
            raise HcepError(
                f"'{workspace}' is damaged, and '{file}' may be its last whole backup. Choose another name."
            )
    with replacing(file) as target, zipfile.ZipFile(target, "w") as archive:
        manifest = {**_without_paths(shared), "name": workspace, "damaged": damaged}
        archive.writestr(MANIFEST, json.dumps(manifest))
        for member in files_in(shared):
            if (opened.folder / member).is_file():
                archive.write(opened.folder / member, member)
            else:
                archive.writestr(member, b"")
        if any(opened.broken_file(artifact) for artifact in shared["parts"].keys() - damaged):
            raise HcepError(f"'{workspace}' changed while it was being exported. Try again.")
    return [
        f"The {artifact} of '{workspace}' is damaged, and so it is in the export. The rest is whole."
        for artifact in damaged
    ]


def _exported_name(file: Path) -> object:
    try:
        with zipfile.ZipFile(file) as archive:
            return json.loads(archive.open(MANIFEST).read(_LARGEST_MANIFEST))["name"]
    except Exception:  # zipfile, its decompressors and JSON each have their own errors
        return None


def _without_paths(manifest: Manifest) -> Manifest:
    """Paths on one machine mean nothing on another, and a file must not choose what this one reads."""
    return {**manifest, "source": "", "added_from": [], "also_read": [], "readings": {}, "model": None, "attempt": None}


def import_workspace(file: str | Path, name: str | None = None, *, trust_backbone: bool = False) -> str:
    """Add an exported workspace and return its name, which gains a number if it is taken."""
    file = Path(file).expanduser()
    if not file.is_file():
        raise HcepError(f"'{file}' does not exist. Check the path.")
    with open_zip(file, "Build the workspace from its source instead.") as archive, scratch_folder() as folder:
        try:
            manifest = parse_manifest(archive.open(MANIFEST).read(_LARGEST_MANIFEST), file.name)
            for member in files_in(manifest):
                (folder / member).parent.mkdir(exist_ok=True)
                with archive.open(member) as source, (folder / member).open("wb") as copy:
                    shutil.copyfileobj(source, copy)
        except (HcepError, OSError):
            raise
        except Exception as error:  # a missing member, or whatever a decompressor raises
            raise HcepError(f"'{file.name}' is no whole exported workspace ({error}). Export it again.") from error
        export_keys = cast(dict[str, object], manifest)
        stem = str(export_keys.pop("name", file.stem))
        damaged = export_keys.pop("damaged", None)
        manifest = _without_paths(manifest)
        manifest["backbone_trusted"] = trust_backbone
        if not damaged:
            opened = Workspace(folder, manifest, "cpu")
            opened.name = file.name  # for any message
            if {*opened.pursuit.fit.classes} != {*opened.tree.classes}:
                raise HcepError(f"The classifier in '{file.name}' does not fit its images. Export it again.")
        write_json(folder / MANIFEST, manifest)
        with writing():
            target = _check_unused(name or (suggest_name(stem) if is_taken(stem) else stem))
            folder.rename(target)
    return target.name
