"""Serving the app, behind a login wherever another machine could reach it."""

import socket
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import streamlit as st
from starlette.middleware import Middleware
from streamlit.web.bootstrap import load_config_options

from hcep_core.tasks.jobs import resume_jobs
from hcep_core.tasks.workspaces import is_loopback
from hcep_ui.components import visitors
from hcep_ui.login import Gate, Login


def serve(script: Path, host: str, port: int | None, public_names: Sequence[str], token: str | None) -> None:
    """``public_names`` are those of a proxy. Giving one, or a token, asks for a login on loopback too."""
    names = public_names or ([] if is_loopback(host) else ["*"])
    options: dict[str, Any] = {"server.address": host}
    if names or host != "127.0.0.1":
        options["server.allowedHosts"] = ["localhost", "127.0.0.1", "::1", host, *names]
    if port:
        options["server.port"] = port
    needs_login = bool(names or token)
    login: Login

    @asynccontextmanager
    async def started(_app: st.App) -> AsyncIterator[None]:
        resume_jobs()
        if needs_login and login.token:
            print(f"  To log in, open {_address(host)}/?token={login.token}\n", flush=True)
        yield

    sys.argv = [str(script)]  # Streamlit reads the .streamlit folder beside the program that it takes this for
    middleware = [Middleware(lambda app: Gate(app, login))] if needs_login else []
    app = st.App(script, lifespan=started, middleware=middleware)
    # With these it would ask a web service for this machine's public address, only to print it.
    options["logger.hideWelcomeMessage"] = needs_login
    load_config_options(options)
    if needs_login:
        login = Login.configured(token)
        visitors.has_login = True
        if not login.token:
            print(f"  Serving at {_address(host)}, with a login by OpenID Connect.\n", flush=True)
    app.run(config=options)


def _address(host: str) -> str:
    scheme = "https" if st.get_option("server.sslCertFile") else "http"
    name = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"{scheme}://{name}:{st.get_option('server.port')}/{st.get_option('server.baseUrlPath')}".rstrip("/")
