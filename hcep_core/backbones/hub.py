"""Downloading a model from the Hugging Face hub, with progress."""

import io
import threading
from pathlib import Path
from typing import Any

from hcep_core.errors import HcepError
from hcep_core.progress import Progress

_MODEL_FILES = ["*.json", "*.safetensors", "*.model", "*.txt"]


def download_model(spec: str, repository: str, progress: Progress) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from tqdm import tqdm

    weights = try_to_load_from_cache(repository, "model.safetensors")
    if isinstance(weights, str) and (Path(weights).parent / "preprocessor_config.json").exists():
        return Path(weights).parent
    state = {"done": 0, "total": 0}

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*args, **{**options, "file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            if self.unit == "B":
                state.update(done=int(self.n) >> 20, total=int(self.total or 0) >> 20)

    outcome: list[Any] = []

    def fetch() -> None:
        try:
            # The weights come last, so that their presence means that the download is whole.
            snapshot_download(repository, allow_patterns=_MODEL_FILES, ignore_patterns="*.safetensors", tqdm_class=Bar)
            outcome.append(snapshot_download(repository, allow_patterns=_MODEL_FILES, tqdm_class=Bar))
        except Exception as error:
            outcome.append(error)

    # The hub reports from its own threads, but a caller's progress may only work on the caller's.
    thread = threading.Thread(target=fetch, daemon=True)
    thread.start()
    while thread.is_alive():
        progress(f"Downloading {spec} (MB)", state["done"], state["total"])
        thread.join(0.25)
    if isinstance(outcome[0], Exception):
        raise HcepError(
            f"The model '{spec}' must be downloaded once, and the download failed ({type(outcome[0]).__name__}). "
            f"Check the name and the connection to huggingface.co, or copy {repository} from another machine's "
            "Hugging Face cache."
        ) from outcome[0]
    return Path(outcome[0])
