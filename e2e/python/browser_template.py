"""Playwright drives the browser template through a preview. Run `./task test:browser-template`."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx
import playwright
import pytest
from hutch_dev import REPO, Dev
from playwright.sync_api import BrowserType, Error, sync_playwright
from preview_stage import over_https

import hutch
from hutch import InlineSecret, Sandbox

LABEL = "devtools"


@pytest.fixture(autouse=True)
def hosts_file(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """Gives Playwright's driver, and nothing else, the line in /etc/hosts that the manual asks for."""
    hosts, node, own = tmp_path / "hosts", tmp_path / "node", Path(playwright.__file__).parent / "driver/node"
    hosts.write_text(f"127.0.0.1 {LABEL}.preview.localhost {LABEL}.previews.example\n")
    node.write_text(
        f"""#!/bin/sh\nexec unshare --mount sh -c 'mount --bind {hosts} /etc/hosts && exec "$@"' - "{own}" "$@"\n"""
    )
    node.chmod(0o700)
    monkeypatch.setenv("PLAYWRIGHT_NODEJS_PATH", str(node))
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def chromium(hosts_file: None) -> Iterator[BrowserType]:
    with sync_playwright() as driver:
        yield driver.chromium


@pytest.fixture
def sb(dev: Dev) -> Iterator[Sandbox]:
    with Sandbox.create("browser") as sandbox:
        yield sandbox


def get(url: str) -> httpx.Response:
    parts = urlsplit(url)
    return httpx.get(
        parts._replace(netloc=f"127.0.0.1:{parts.port}").geturl(), headers={"Host": parts.netloc}, timeout=90
    )


def serve_a_page(sb: Sandbox) -> None:
    sb.files.write("site/index.html", "<button onclick='this.textContent = 6 * 7'>Ask</button>")
    sb.start("python -m http.server --directory site --bind 127.0.0.1 3000")
    sb.exec("until curl -s localhost:3000; do sleep 0.1; done", timeout=90)


def test_the_manuals_example(dev: Dev, capsys: pytest.CaptureFixture[str]) -> None:
    example = re.findall(r"```python\n(.*?)```", (REPO / "docs/browser.md").read_text(), re.DOTALL)[0]
    exec(example.replace("expose(9222,", f"expose(9222, label={LABEL!r},"), {})
    assert capsys.readouterr().out == "GET api.example.com/\n"


def test_a_private_preview_takes_a_key(dev: Dev, sb: Sandbox, chromium: BrowserType) -> None:
    serve_a_page(sb)
    url, key = sb.expose(9222, label=LABEL).url, {"Hutch-Preview-Token": dev.key}
    with pytest.raises(Error, match="401"):
        chromium.connect_over_cdp(url)
    browser = chromium.connect_over_cdp(url, headers=key)
    page = browser.new_page()
    page.goto("http://localhost:3000")
    page.get_by_role("button", name="Ask").click()
    assert page.inner_text("button") == "42"
    assert page.screenshot().startswith(b"\x89PNG")

    # The same URL leads to the browser that follows one that a client has closed, and to the one after a pause.
    first = sb.exec("curl -s localhost:9222/json/version").stdout
    with suppress(Error):  # It may be gone before it has answered.
        browser.new_browser_cdp_session().send("Browser.close")
    wait = 'until now=$(curl -sf localhost:9222/json/version) && [ "$now" != "$FIRST" ]; do sleep 0.1; done'
    assert sb.exec(wait, env={"FIRST": first.rstrip("\n")}, timeout=90).exit_code == 0
    assert chromium.connect_over_cdp(url, headers=key).new_page().evaluate("1 + 1") == 2
    sb.pause()
    sb.resume()
    assert chromium.connect_over_cdp(url, headers=key).new_page().evaluate("2 + 2") == 4


def test_over_tls(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    with over_https(tmp_path) as dev, Sandbox.create("browser", url=dev.url, api_key=dev.key) as sb:
        monkeypatch.setenv("NODE_EXTRA_CA_CERTS", os.environ["SSL_CERT_FILE"])
        url = sb.expose(9222, "link", label=LABEL).url
        assert url.startswith("https://")
        with sync_playwright() as driver:
            assert driver.chromium.connect_over_cdp(url).new_page().evaluate("6 * 7") == 42


def test_a_link_is_in_the_sockets_address_alone(sb: Sandbox, chromium: BrowserType) -> None:
    preview = sb.expose(9222, "link", label=LABEL)
    browser = chromium.connect_over_cdp(preview.url)
    lookalike = '"webSocketDebuggerUrl": "ws://localhost:9222/a'
    browser.contexts[0].pages[0].goto(f"data:text/html,<title>{quote(lookalike)}</title>ws://localhost:9222/b")
    [target] = get(preview.url.replace("/?", "/json/list?")).json()
    assert [name for name, value in target.items() if preview.token in value] == ["webSocketDebuggerUrl"]

    address = get(preview.url.replace("/?", "/json/version?")).json()["webSocketDebuggerUrl"]
    assert chromium.connect_over_cdp(address).version == browser.version
    with pytest.raises(Error, match="401"):
        chromium.connect_over_cdp(address.partition("?")[0])
    page = browser.new_page()
    sb.previews.revoke_link(preview.link.id)
    with pytest.raises(Error, match="closed"):
        page.evaluate("new Promise(() => {})")


def test_devtools_is_never_public(sb: Sandbox) -> None:
    serve_a_page(sb)
    private = sb.expose(9222)
    for share in ("public", "authenticated"):
        with pytest.raises(hutch.PermissionDeniedError, match="never open to everyone") as refusal:
            sb.expose(9222, share)
        assert refusal.value.code == "share_forbidden"
        assert sb.expose(3000, share).share == share
    assert get(private.origin + "/json/version").status_code == 401
    assert "Ask" in get(sb.expose(3000, "public").url).text


def test_pages_are_under_the_sandboxs_rules(dev: Dev, chromium: BrowserType) -> None:
    secret = InlineSecret("KEY", "what no page sees", hosts="api.test")
    with Sandbox.create("browser", allow="api.test", secrets=secret) as sb:
        page = chromium.connect_over_cdp(sb.expose(9222, "link", label=LABEL).url).new_page()
        # Hutch reads this host's requests, so the certificate is of its own CA.
        page.goto("https://api.test/")
        reflect = "key => fetch('/reflect', {headers: {Authorization: key}}).then(answer => answer.text())"
        assert f"given {'*' * len(secret.value)} " in page.evaluate(reflect, sb.exec("printf %s $KEY").stdout)

        with pytest.raises(Error, match="net::ERR_"):
            page.context.browser.new_page().goto("https://other.test/")
        sb.network.set(allow=["api.test", "next.test", "untrusted.test"])
        assert page.goto("https://next.test/").ok
        with pytest.raises(Error, match="ERR_CERT_AUTHORITY_INVALID"):
            page.goto("https://untrusted.test/")


def test_an_orgs_own_is_built_on_it_and_goes_first(dev: Dev, chromium: BrowserType) -> None:
    templates = hutch.Templates()
    templates.build("browser:v1", dockerfile="FROM browser\nENV WHOSE=ours")
    try:
        with Sandbox.create("browser") as sb:
            assert sb.exec("printf %s $WHOSE").stdout == ""
        templates.tag("browser:v1", "latest")
        with Sandbox.create("browser", allow="api.test") as sb:
            assert sb.exec("printf %s $WHOSE").stdout == "ours"
            page = chromium.connect_over_cdp(sb.expose(9222, "link", label=LABEL).url).new_page()
            assert page.goto("https://api.test/").ok
    finally:
        templates.delete("browser")
