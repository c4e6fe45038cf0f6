"""Who is at the other end of a session, and whether they may be on another machine."""

from collections.abc import Mapping
from urllib.parse import unquote, urlsplit

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from hcep_core.tasks.workspaces import Visitor, is_loopback

AUTHOR_HEADER = "x-hcep-author"
"""Set by the login, over whatever a visitor sends under this name."""
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip", "x-original-", "cf-", "true-client-ip", "tailscale-")

has_login = False
"""Whether this process serves behind the login."""


def came_from_elsewhere(headers: Mapping[str, str]) -> bool:
    """Whether a request came through a proxy or under a name other than the loopback's.

    A proxy that rewrites the host, and adds no header, still leaves the browser's origin as it was.
    """
    named = {name.lower(): value for name, value in headers.items()}
    if any(name.startswith(_PROXY_HEADERS) for name in named):
        return True
    host = named.get("host", "localhost")
    origin = urlsplit(named.get("origin", "")).netloc
    return not is_loopback(urlsplit(f"//{host}").hostname) or ("host" in named and origin != host)


def _listens_beyond_loopback() -> bool:
    return st.runtime.exists() and not is_loopback(st.get_option("server.address"))


def is_unguarded() -> bool:
    """Whether the network reaches the app with no login, as ``streamlit run --server.address`` can arrange."""
    return _listens_beyond_loopback() and not has_login


def current_visitor() -> Visitor:
    """In a thread that serves no page it is unknown who asks, so they are taken to be remote."""
    if not st.runtime.exists():
        return Visitor()
    if get_script_run_ctx(suppress_warning=True) is None:
        return Visitor(is_remote=True)
    name = unquote(st.context.headers.get(AUTHOR_HEADER, "")) if has_login else ""
    return Visitor(name, _listens_beyond_loopback() or came_from_elsewhere(st.context.headers))
