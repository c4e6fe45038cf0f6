"""What is too large for the URL waits in the server's memory, under a token that the URL holds.

So it lasts through Back, a reload and a change of view, and is never written to the disk.
"""

import secrets
from threading import Lock
from typing import Any

import streamlit as st
from cachetools import TTLCache

HOURS_KEPT = 8
_MOST_BYTES = 200_000_000

_shelf: TTLCache[str, tuple[Any, int]] = TTLCache(_MOST_BYTES, HOURS_KEPT * 3600, getsizeof=lambda entry: entry[1])
_lock = Lock()


def put_on_shelf(value: object, n_bytes: int) -> str:
    token = secrets.token_urlsafe(12)
    with _lock:
        _shelf[token] = (value, min(n_bytes + 1000, _MOST_BYTES))
    return token


def from_shelf(key: str) -> Any:
    """What that item of the URL stands for, or None if there is none or it has been let go."""
    with _lock:
        return _shelf.get(st.query_params.get(key, ""), (None, 0))[0]
