"""Whether a visitor is at the server's own machine, or at the end of a tunnel to it."""

from collections.abc import Mapping
from urllib.parse import urlsplit

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from hcep_core.store.access import is_loopback

_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "x-original-", "cf-", "true-client-ip", "tailscale-")


def came_from_elsewhere(headers: Mapping[str, str]) -> bool:
    """A proxy that rewrites the host, and adds no header, still leaves the browser's origin as it was."""
    named = {name.lower(): value for name, value in headers.items()}
    if any(name.startswith(_PROXY_HEADERS) for name in named):
        return True
    host = named.get("host", "localhost")
    origin = urlsplit(named.get("origin", "")).netloc
    return not is_loopback(urlsplit(f"//{host}").hostname) or ("host" in named and origin != host)


def is_remote() -> bool:
    """In a thread that serves no page, nobody can tell, so the answer is yes."""
    if not st.runtime.exists():
        return False
    if not is_loopback(st.get_option("server.address")) or get_script_run_ctx(suppress_warning=True) is None:
        return True
    return came_from_elsewhere(st.context.headers)
