"""Who is let in, and who may read the server's folders."""

import http.client
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

from hcep_ui.components.visitors import came_from_elsewhere
from tests.browser import errors, visit
from tests.samples import photos, write_folder


@pytest.mark.parametrize(
    ("headers", "is_remote"),
    [
        ({}, False),
        ({"Host": "[::1]:9", "Origin": "http://[::1]:9"}, False),
        ({"Host": "lab.example", "Origin": "http://lab.example"}, True),
        ({"Origin": "https://lab.example"}, True),
        ({"Origin": "http://localhost:80"}, True),
        ({"Origin": ""}, True),
        ({"X-Forwarded-For": "127.0.0.1"}, True),
        ({"Forwarded": "for=x"}, True),
    ],
)
def test_a_proxy_or_another_name_shows_in_the_headers(headers, is_remote):
    assert came_from_elsewhere({"Host": "localhost:8501", "Origin": "http://localhost:8501"} | headers) == is_remote


@pytest.mark.parametrize(("host", "status"), [("localhost", 101), ("lab.example", 403)])
def test_only_loopback_names_get_a_session(server, host, status):
    connection = http.client.HTTPConnection(urlsplit(server[0]).netloc, timeout=60)
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    connection.request(
        "GET", "/_stcore/stream", headers={"Host": host, "Sec-WebSocket-Key": "A" * 22 + "==", **upgrade}
    )
    assert connection.getresponse().status == status
    connection.close()


def test_a_proxied_visitor_is_confined_while_a_local_one_is_not(page, browser, server, tmp_path):
    address = f"/Data?view=server-folder&path={quote(str(write_folder(tmp_path, photos(2))))}"
    with browser.new_context(base_url=server[0], extra_http_headers={"X-Forwarded-For": "127.0.0.1"}) as context:
        proxied = context.new_page()
        visit(proxied, address)
        assert "For visitors from the network" in errors(proxied)[0]
    visit(page, address)
    expect(page.get_by_text("8 images in 4 classes")).to_be_visible()
