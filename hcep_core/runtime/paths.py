"""Where the product's own files and the user's data are."""

import os
from pathlib import Path

import platformdirs

_PARENT = Path(__file__).resolve().parents[2]
# A wheel carries app.py, pages/ and assets/ in a folder beside the packages; a checkout has them at its top.
APP_ROOT = _PARENT / "hcep_app" if (_PARENT / "hcep_app").is_dir() else _PARENT
ASSETS = APP_ROOT / "assets"


def home() -> Path:
    """The folder for workspaces, caches and jobs: ``$HCEP_HOME``, or the platform's user data folder."""
    return Path(os.environ.get("HCEP_HOME") or platformdirs.user_data_dir("hcep-explorer")).expanduser().absolute()
