"""What a way of loading backbones must say about itself."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hcep_core.backbones.base import Backbone
from hcep_core.progress import Progress


def split_revision(name: str) -> tuple[str, str | None]:
    """A model on the hub may be followed by ``@`` and a commit."""
    match = re.fullmatch(r"(.+)@([0-9a-f]{40})", name)
    return (match[1], match[2]) if match else (name, None)


@dataclass(frozen=True)
class Loader:
    """Loads the backbones named ``prefix:source``.

    Every command imports every loader's file, so such a file imports torch and the like only inside its functions.
    """

    prefix: str
    forms: tuple[str, ...]
    """How a source is written, for messages."""
    load: Callable[[str, str, str, Progress], Backbone]
    """Called with (spec, source, device, progress)."""
    accepts: Callable[[str], bool] = bool
    """Whether a source is well formed. By default, any that is not empty."""
    folder_mark: str | None = None
    """What precedes a folder's path in a source, if a source can be a folder."""
    prefix_optional: bool = False
    """Whether a preset's source stands for that preset without the prefix too."""
    is_downloaded: Callable[[str], bool] = lambda _source: False
    """Whether a source is known to be on this machine."""
    corrected: Callable[[str], str] = str
    """The source that is meant by one that people commonly write."""

    def folder_in(self, source: str) -> Path | None:
        """The path that a source gives, which need not exist."""
        if self.folder_mark is None or not source.startswith(self.folder_mark):
            return None
        return Path(source.removeprefix(self.folder_mark))
