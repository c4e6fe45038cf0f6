"""The login in front of every request: a token, or the OpenID Connect providers that ``st.login`` is set up with."""

import hmac
import json
import secrets
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Self
from urllib.parse import parse_qsl, quote, urlencode

import streamlit as st
from itsdangerous import BadData, URLSafeTimedSerializer
from markupsafe import Markup
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from streamlit import auth_util
from streamlit.errors import StreamlitAuthError
from streamlit.web.server.starlette.starlette_app_utils import decode_signed_value
from streamlit.web.server.starlette.starlette_server_config import USER_COOKIE_NAME

from hcep_core.runtime.errors import HcepError
from hcep_ui.components.visitors import AUTHOR_HEADER

_SECONDS_LOGGED_IN = 30 * 24 * 3600
_LONGEST_NAME = 80
_LARGEST_FORM = 4096
_FORM_TYPE = "application/x-www-form-urlencoded"
_PROVIDER_ROUTES = ("auth/login", "auth/logout", "oauth2callback")
_OPEN_TO_ALL = ("accounts.google.com", ".com/common/", ".com/consumers/", ".com/organizations/", "//gitlab.com")
_PAGE = Markup("""<!doctype html><html lang="en"><title>HCEP Explorer</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<style>body {{ font: 16px/1.5 sans-serif; max-width: 22em; margin: 15vh auto }}
input, button {{ font: inherit; padding: .4em; width: 100%; box-sizing: border-box }}</style>
<h1>HCEP Explorer</h1><p role="status">{}</p>{}""")
_TOKEN_FIELD = Markup('<p><label>Token<input name="token" type="password" required autofocus></label>')
_NAME_FIELD = Markup('<p><label>Your name, shown beside your decisions<input name="name" value="{}"></label>')
_FORM = Markup('<form method="post">{}<p><button>{}</button></form>')
_LINK = Markup('<p><a href="{}">{}</a>')


@dataclass(frozen=True)
class Login:
    """The ways in."""

    token: str | None
    providers: tuple[str, ...] = ()
    allowed: tuple[str, ...] = ()
    """Patterns of the e-mail addresses that a provider may let in. With none, all whom it knows."""

    @classmethod
    def configured(cls, token: str | None) -> Self:
        """With the providers under ``[auth]`` in Streamlit's secrets. With neither them nor a token, one is made."""
        auth = auth_util.get_secrets_auth_section()
        sections = {"default": auth, **{name: each for name, each in auth.items() if isinstance(each, Mapping)}}
        providers = {name: each for name, each in sections.items() if "client_id" in each}
        allowed = auth.get("allowed", [])
        for name, provider in providers.items():
            try:
                auth_util.validate_auth_credentials(name)
            except StreamlitAuthError as error:
                raise HcepError(str(error)) from error
            if not allowed and any(mark in provider["server_metadata_url"] for mark in _OPEN_TO_ALL):
                raise HcepError(
                    "Anyone can get an account with that login provider. Say who may come in, under [auth] in "
                    'secrets.toml: allowed = ["*@lab.example"].'
                )
        patterns = tuple(str(each).lower() for each in ([allowed] if isinstance(allowed, str) else allowed))
        return cls(token or (None if providers else secrets.token_urlsafe(24)), tuple(providers), patterns)

    def is_token(self, given: str) -> bool:
        return self.token is not None and hmac.compare_digest(given.strip().encode(), self.token.encode())

    def admits(self, claims: Mapping[str, Any]) -> bool:
        """Whether the person whom a provider vouches for may come in."""
        address = str(claims.get("email", "")).lower()
        is_verified = str(claims.get("email_verified", True)).lower() == "true"
        return not self.allowed or (is_verified and any(fnmatchcase(address, each) for each in self.allowed))


class Gate:
    """ASGI middleware. Without a login, only the health check and the providers' own routes answer."""

    def __init__(self, app: ASGIApp, login: Login) -> None:
        self._app = app
        self._login = login
        self._base = f"/{st.get_option('server.baseUrlPath').strip('/')}/".replace("//", "/")
        routes = ["_stcore/health", *(_PROVIDER_ROUTES if login.providers else ())]
        self._open = {self._base + route for route in routes}
        self._cookie = f"hcep-{st.get_option('server.port')}"  # a browser shares cookies among a host's ports
        # Signed with the token, so that a new token logs everyone out.
        self._signer = URLSafeTimedSerializer(login.token or secrets.token_hex(), salt="login")
        self._logouts = Counter[str]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") == f"{self._base}auth/logout":
            self._logouts[self._author_of(HTTPConnection(scope))] += 1
        if scope["type"] == "lifespan" or scope["path"] in self._open:
            return await self._app(scope, receive, send)
        author = self._author_of(HTTPConnection(scope))
        if scope["type"] == "http":
            answer: ASGIApp | None = await self._own_answer(Request(scope, receive), author)
        else:
            answer = None if author else WebSocketClose(1008)
            receive = self._until_logout(author, receive, send)
        MutableHeaders(scope=scope)[AUTHOR_HEADER] = quote(author)
        await (answer or self._app)(scope, receive, send)

    def _until_logout(self, author: str, receive: Receive, send: Send) -> Receive:
        """A logout closes every tab's connection under that name. One that is still logged in connects again."""
        before = self._logouts[author]

        async def guarded() -> Message:
            message = await receive()
            if self._logouts[author] == before or message["type"] != "websocket.receive":
                return message
            await send({"type": "websocket.close", "code": 1008})
            return {"type": "websocket.disconnect", "code": 1008}

        return guarded

    def _claims_of(self, connection: HTTPConnection) -> dict[str, Any]:
        """What a provider has said of the visitor, from the signed cookie that ``st.user`` is read from."""

        def verified(name: str) -> bytes | None:
            value = connection.cookies.get(name)
            return decode_signed_value(auth_util.get_signing_secret(), name, value.encode()) if value else None

        cookie = auth_util.get_cookie_with_chunks(verified, USER_COOKIE_NAME) if self._login.providers else None
        return json.loads(cookie or "{}")

    def _author_of(self, connection: HTTPConnection) -> str:
        """Empty unless the visitor is logged in."""
        claims = self._claims_of(connection)
        if claims.get("is_logged_in") and self._login.admits(claims):
            return str(claims.get("email") or claims.get("name") or claims["sub"])
        try:
            return self._signer.loads(connection.cookies.get(self._cookie, ""), max_age=_SECONDS_LOGGED_IN)
        except BadData:
            return ""

    async def _own_answer(self, request: Request, author: str) -> Response | None:
        """None if the request is for the app, and may pass."""
        query = request.query_params
        if request.method == "POST" and request.headers.get("content-type") == _FORM_TYPE:
            if int(request.headers.get("content-length", _LARGEST_FORM)) >= _LARGEST_FORM:
                return Response(status_code=413)
            return self._submit(request, dict(parse_qsl((await request.body()).decode(errors="replace"))), author)
        if "token" in query:
            return self._submit(request, {"token": query["token"]}, author)
        if not author:
            return self._login_page(request, "Log in to go on.")
        return self._account_page(request, author) if "account" in query else None

    def _submit(self, request: Request, fields: Mapping[str, str], author: str) -> Response:
        """Log in, change one's name or log out, and go back to the page that was asked for."""
        if not author and not self._login.is_token(fields.get("token", "")):
            return self._login_page(request, "That is not this server's token.", fields.get("name", ""))
        rest = [(key, value) for key, value in request.query_params.multi_items() if key not in ("token", "account")]
        response = RedirectResponse(f"?{urlencode(rest)}", 303)
        if "leave" in fields:
            self._logouts[author] += 1
            response.delete_cookie(self._cookie, self._base)
        elif self._login.token and not self._claims_of(request):
            name = " ".join(fields.get("name", "").split())[:_LONGEST_NAME] or author or f"Guest {secrets.token_hex(2)}"
            self._remember(request, response, name)
        return response

    def _remember(self, request: Request, response: Response, name: str) -> None:
        is_encrypted = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
        value = self._signer.dumps(name)
        response.set_cookie(
            self._cookie, value, _SECONDS_LOGGED_IN, path=self._base, secure=is_encrypted, httponly=True
        )

    def _login_page(self, request: Request, message: str, own_name: str = "") -> Response:
        ways = []
        if claims := self._claims_of(request):
            message = f"{claims.get('email', 'That account')} is not among those who may use this server."
            ways.append(_LINK.format(f"{self._base}auth/logout", "Log out"))
        for name in self._login.providers:  # where st.login would send them
            address = f"{self._base}auth/login?provider={auth_util.encode_provider_token(name)}"
            ways.append(_LINK.format(address, "Log in" + (" with your account" if name == "default" else f": {name}")))
        if self._login.token:
            ways.append(_FORM.format(_TOKEN_FIELD + _NAME_FIELD.format(own_name), "Log in"))
            ways.append(Markup("<p>The token was printed where <code>hcep app</code> was started."))
        return _page(message, ways, 401)

    def _account_page(self, request: Request, author: str) -> Response:
        if self._claims_of(request):
            ways = [_LINK.format(f"{self._base}auth/logout", "Log out")]
        else:
            leave = Markup('<input type="hidden" name="leave" value="1">')
            ways = [_FORM.format(_NAME_FIELD.format(author), "Save"), _FORM.format(leave, "Log out")]
        return _page(f"You are logged in as {author}.", [*ways, _LINK.format(self._base, "Back to the app")], 200)


def _page(message: str, content: list[Markup], status: int) -> Response:
    headers = {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer", "X-Frame-Options": "DENY"}
    return HTMLResponse(_PAGE.format(message, Markup().join(content)), status, headers)
