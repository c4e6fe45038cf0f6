"""A dataset on the Hugging Face hub. Its files are then read like any folder's."""

import re
from pathlib import Path

from hcep_core.runtime.errors import HcepError

_NAME = re.compile(r"(?:hf:(?://datasets/)?|https://huggingface\.co/datasets/)([\w.-]+(?:/[\w.-]+)?)/?")


def hub_name(location: str) -> str | None:
    """``ORG/NAME``, of ``hf:ORG/NAME`` or of the dataset's address."""
    match = _NAME.fullmatch(location)
    return match[1] if match else None


def fetch_dataset(name: str) -> Path:
    """Its folder in the hub's cache. A copy that is there already is used without a connection."""
    import huggingface_hub

    try:
        return Path(huggingface_hub.snapshot_download(name, repo_type="dataset"))
    except Exception as error:  # the client and its HTTP library each have their own errors
        cause = str(error).strip().partition("\n")[0]
        raise HcepError(
            f"The dataset '{name}' could not be fetched from the Hugging Face hub ({cause}). Check its name and the "
            "connection. For a gated or private one, log in with `hf auth login`."
        ) from error
