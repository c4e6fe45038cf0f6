"""Downloading a model from the Hugging Face hub, with progress."""

import io
import json
import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress

_SMALL_FILES = ["*.json", "*.model", "*.txt"]


class Repository(NamedTuple):
    name: str
    revision: str | None
    weights: str
    """The pattern of the files that hold them. Many repositories have the same weights in several formats."""
    settings: tuple[str, ...] = ()
    """The other files without which the model cannot load."""


class NoSafetensorsError(HcepError):
    """The weights are there, but only as pickles."""


def downloaded(repository: Repository) -> Path | None:
    """The folder in the Hugging Face cache that has the whole model, if any. Its name is the revision."""
    from huggingface_hub import try_to_load_from_cache

    whole = repository.weights.replace("*", "")
    for name in (whole, f"{whole}.index.json"):
        found = try_to_load_from_cache(repository.name, name, revision=repository.revision)
        if isinstance(found, str):
            folder = Path(found).parent
            shards = [name] if name == whole else json.loads(Path(found).read_bytes())["weight_map"].values()
            return folder if all((folder / file).exists() for file in [*shards, *repository.settings]) else None
    return None


def download_model(spec: str, repository: Repository, progress: Progress) -> Path:
    """The model's folder in the hub's own cache, after fetching it if it is not there."""
    from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError

    if folder := downloaded(repository):
        return folder

    megabytes = {"done": 0, "total": 0}
    outcome: Future[Path] = Future()

    def fetch() -> None:
        try:
            outcome.set_result(_fetch(repository, megabytes))
        except Exception as error:
            outcome.set_exception(error)

    # The hub reports from its own threads, but a caller's progress may only work on the caller's.
    threading.Thread(target=fetch, daemon=True).start()
    while wait([outcome], timeout=0.25).not_done:
        progress(f"Downloading {spec} (MB)", megabytes["done"], megabytes["total"])
    name = repository.name
    try:
        return outcome.result()
    except GatedRepoError as error:
        remedy = "Accept its terms on its page at huggingface.co, then type `hf auth login`."
        raise HcepError(f"'{name}' is a gated repository. {remedy}") from error
    except RevisionNotFoundError as error:
        remedy = "Build with --backbone, to use its latest."
        raise HcepError(f"'{name}' has no revision {repository.revision}. {remedy}") from error
    except HcepError:
        raise
    except Exception as error:
        raise HcepError(
            f"The model '{spec}' must be downloaded once, and the download failed ({type(error).__name__}). Check the "
            f"name and the connection to huggingface.co, or copy {name} from another machine's Hugging Face cache."
        ) from error


def check_has_weights(where: str, files: Sequence[str], weights: str) -> None:
    if any(fnmatch(file, weights) for file in files):
        return
    if pickles := [file for file in files if file.endswith((".bin", ".pt", ".pth"))]:
        raise NoSafetensorsError(
            f"'{where}' has only {Path(pickles[0]).suffix} weights ({pickles[0]}), which could run code and are not "
            "loaded. If you trust them, load the model yourself, save it with safetensors, and give that folder."
        )
    raise HcepError(f"'{where}' has no weights named {weights}. Check the name, and its hf: or open_clip: prefix.")


def _fetch(repository: Repository, megabytes: dict[str, int]) -> Path:
    import huggingface_hub
    from tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            options.update(file=io.StringIO(), disable=False)
            super().__init__(*args, **options)

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            if self.unit == "B":
                megabytes["total"] = int(self.total or 0) >> 20
                megabytes["done"] = int(self.n) >> 20

    name, revision, weights, _ = repository
    files = [file.rfilename for file in huggingface_hub.model_info(name, revision=revision).siblings or ()]
    check_has_weights(name, files, weights)
    # The weights come last, so that their presence means that the download is whole.
    for patterns in (_SMALL_FILES, [weights]):
        folder = huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=patterns, tqdm_class=Bar)
    return Path(folder)
