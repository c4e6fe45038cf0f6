"""Downloading a model from the Hugging Face hub, with progress."""

import io
import threading
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hcep_core.errors import HcepError
from hcep_core.progress import Progress

_MODEL_FILES = ["*.json", "*.safetensors", "*.model", "*.txt"]


@dataclass
class _Megabytes:
    done: int = 0
    total: int = 0


def downloaded(repository: str) -> Path | None:
    """The model's folder in the Hugging Face cache, if it is there and whole."""
    from huggingface_hub import try_to_load_from_cache

    weights = try_to_load_from_cache(repository, "model.safetensors")
    if isinstance(weights, str) and (Path(weights).parent / "preprocessor_config.json").exists():
        return Path(weights).parent
    return None


def download_model(spec: str, repository: str, progress: Progress) -> Path:
    if folder := downloaded(repository):
        return folder

    megabytes = _Megabytes()
    outcome: Future[Path] = Future()

    def fetch() -> None:
        try:
            outcome.set_result(_fetch(repository, megabytes))
        except Exception as error:
            outcome.set_exception(error)

    # The hub reports from its own threads, but a caller's progress may only work on the caller's.
    thread = threading.Thread(target=fetch, daemon=True)
    thread.start()
    while thread.is_alive():
        progress(f"Downloading {spec} (MB)", megabytes.done, megabytes.total)
        thread.join(0.25)
    try:
        return outcome.result(timeout=0)
    except Exception as error:
        raise HcepError(
            f"The model '{spec}' must be downloaded once, and the download failed ({type(error).__name__}). "
            f"Check the name and the connection to huggingface.co, or copy {repository} from another machine's "
            "Hugging Face cache."
        ) from error


def _fetch(repository: str, megabytes: _Megabytes) -> Path:
    from huggingface_hub import snapshot_download
    from tqdm import tqdm

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            options.update(file=io.StringIO(), disable=False)
            super().__init__(*args, **options)

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            if self.unit == "B":
                megabytes.total = int(self.total or 0) >> 20
                megabytes.done = int(self.n) >> 20

    # The weights come last, so that their presence means that the download is whole.
    snapshot_download(repository, allow_patterns=_MODEL_FILES, ignore_patterns="*.safetensors", tqdm_class=Bar)
    return Path(snapshot_download(repository, allow_patterns=_MODEL_FILES, tqdm_class=Bar))
