"""Off loopback, nothing is served without a login: by a token, or by a real OpenID provider."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import requests
from playwright.sync_api import expect

import hcep_core
from tests.browser import HCEP, free_port, listening, press, serving, settle, visit
from tests.samples import ROOT, planted_embeddings, save_planted

SECRETS = """[auth]
redirect_uri = "http://127.0.0.1:{port}/oauth2callback"
cookie_secret = "a long secret that signs the cookies"
client_id = "hcep"
client_secret = "any"
server_metadata_url = "{provider}/.well-known/openid-configuration"
{more}
"""
# The provider is written for an older Authlib, which had these attributes and asked for one JWT configuration.
PROVIDER = """
import operator, runpy, authlib.oauth2, joserfc.jwk
for name in ("redirect_uri", "scope", "data"):
    setattr(authlib.oauth2.OAuth2Request, name, property(operator.attrgetter(f"payload.{name}"), lambda *_: None))
from oidc_provider_mock._app import OpenIDCode as Code
Code.resolve_client_private_key = lambda self, client: joserfc.jwk.import_key(self.get_jwt_config(None)["key"])
Code.get_client_claims = lambda self, client: {"iss": self.get_jwt_config(None)["iss"], "aud": [client.get_client_id()]}
Code.generate_user_info = lambda self, user, scope, *_, own=Code.generate_user_info, **__: own(self, user, scope)
runpy.run_module("oidc_provider_mock", run_name="__main__")
"""
HANDSHAKE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "A" * 22 + "==",
}


@pytest.fixture
def lab(home, tmp_path):
    x, true = planted_embeddings(noise=0.15)
    labels = [*["B/B1/B1x"] * 4, *true[4:]]
    hcep_core.build_workspace(save_planted(tmp_path / "a.npz", embeddings=x, labels=labels), "lab")
    return home


def configure(home, **settings):
    (home / ".streamlit").mkdir(parents=True)
    (home / ".streamlit/secrets.toml").write_text(SECRETS.format(**settings))


def decide_and_download(page):
    """The address of a file that the page has downloaded."""
    visit(page, "/Review?ws=lab")
    press(page, "Accept A1x")
    visit(page, "/Review?ws=lab&view=history")
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    assert page.request.get(download.value.url).status == 200
    return download.value.url


def assert_closed(url, download, **options):
    assert requests.get(f"{url}/_stcore/health").status_code == 200
    for address in (url, f"{url}/Review", download, f"{url}/_stcore/metrics", f"{url}/?token=", f"{url}/?token=é"):
        assert requests.get(address, headers={"X-Hcep-Author": "me"}, **options).status_code == 401
    assert requests.put(f"{url}/_stcore/upload_file/a/b", b"x", **options).status_code == 401
    assert requests.get(f"{url}/_stcore/stream", headers=HANDSHAKE, **options).status_code == 403


def test_a_printed_token_guards_everything_and_decisions_bear_the_name(browser, lab):
    with serving(lab, flags=["--host", "0.0.0.0"]) as (url, _), browser.new_context(base_url=url) as context:
        page = context.new_page()
        page.goto("/Hierarchy?ws=lab")
        (token,) = re.findall(r"\?token=(\S{30,})", (lab / "server.log").read_text())
        page.get_by_label("Token").fill(token[:-1])
        page.get_by_label("Your name").fill("Ana")
        page.get_by_role("button", name="Log in").click()
        expect(page.get_by_role("status")).to_contain_text("not this server's token")
        expect(page.get_by_label("Your name")).to_have_value("Ana")

        page.goto(f"/Hierarchy?ws=lab&token={token}")
        settle(page)
        assert page.url == f"{url}/Hierarchy?ws=lab"
        page.get_by_role("link", name=re.compile("^Guest")).click()
        page.get_by_label("Your name").fill("<b>Zoë</b>")
        page.get_by_role("button", name="Save").click()
        download = decide_and_download(page)
        expect(page.locator(".st-key-history")).to_contain_text("<b>Zoë</b>")
        assert {record["decided_by"] for record in hcep_core.label_images("lab")} == {None, "<b>Zoë</b>"}

        (cookie,) = (each for each in context.cookies() if each["name"].startswith("hcep"))
        assert_closed(url, download, cookies={cookie["name"]: "X" + cookie["value"][1:]})
        other = context.new_page()
        visit(other, "/Review?ws=lab&view=history")
        press(other, "Undo")
        expect(other.locator(".st-key-history")).to_contain_text("undone by <b>Zoë</b>")
        page.goto("/?account")
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_label("Token")).to_be_visible()
        other.get_by_role("button", name="Redo").dispatch_event("click")
        expect(other.get_by_text("status 401")).to_be_visible(timeout=30_000)
        assert hcep_core.label_history("lab")[0]["undone"]


def test_a_provider_lets_in_those_who_are_allowed(browser, lab):
    port, theirs = free_port(), free_port()
    configure(lab, port=port, provider=f"http://127.0.0.1:{theirs}", more='allowed = ["*@lab.example"]')
    provider = listening([sys.executable, "-c", PROVIDER, "-p", str(theirs)], theirs)
    server = serving(lab, flags=["--host", "0.0.0.0"], port=port)
    with provider, server as (url, _), browser.new_context(base_url=url) as context:
        context.route(re.compile("^https://"), lambda route: route.abort())  # the provider's page links a style sheet
        page = context.new_page()

        def log_in(address):
            page.goto("/")
            page.get_by_role("link", name="Log in with your account").click()
            page.locator("input[name=sub]").fill(address)
            page.get_by_role("button", name="Authorize").click()

        log_in("stranger@elsewhere.example")
        expect(page.get_by_role("status")).to_contain_text("is not among those")
        context.clear_cookies()
        log_in("reviewer@lab.example")
        settle(page)
        assert_closed(url, decide_and_download(page))
        assert [step["author"] for step in hcep_core.label_history("lab")] == ["reviewer@lab.example"]
    assert "token" not in (lab / "server.log").read_text()


def test_a_provider_that_anyone_can_join_needs_a_list_of_people(home):
    configure(home, port=1, provider="https://accounts.google.com", more="")
    ended = subprocess.run([*HCEP, "app", "--token", "t"], cwd=home, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 2
    assert "Say who may come in" in ended.stderr


def test_streamlit_alone_shows_nothing_off_loopback(browser, lab):
    port = free_port()
    command = [sys.executable, "-m", "streamlit", "run", ROOT / "app.py", f"--server.port={port}"]
    flags = ["--server.address=0.0.0.0", "--logger.hideWelcomeMessage=true"]
    with listening([*command, *flags], port), browser.new_page() as page:
        page.goto(f"http://127.0.0.1:{port}/Review?ws=lab")
        expect(page.get_by_test_id("stAlert")).to_contain_text("has no login")
        expect(page.locator("p.lead, [data-testid=stSidebar]")).to_have_count(0)


def test_the_containers_commands_serve_behind_a_login_and_report_health(tmp_path):
    lines = (ROOT / "Dockerfile").read_text().splitlines()
    port = free_port()
    health, serve = (
        json.loads(line.partition("CMD ")[2].replace("8501", str(port))) for line in lines if "CMD [" in line
    )
    (settings,) = (line.replace("=/", f"={tmp_path}/").split()[1:] for line in lines if line.startswith("ENV "))
    environment = os.environ | dict(setting.split("=") for setting in settings)
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    assert subprocess.run(health, env=environment, capture_output=True).returncode == 1
    with listening(serve, port, env=environment, cwd=tmp_path):
        assert subprocess.run(health, env=environment).returncode == 0
        assert requests.get(f"http://127.0.0.1:{port}").status_code == 401
