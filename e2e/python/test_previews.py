"""Previews as Chromium meets them: under localhost, and over https on a domain of their own, where cookies differ."""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

import httpx
import pytest
from console import check, enter, sign_out
from hutch_dev import REPO, Dev
from playwright.sync_api import Browser, Frame, Page, expect
from preview_stage import Stage, add_frame, embedder, fetch, heading, over_https, socket, soon, visit

import hutch

SIGN_IN, CONSENT, DENIED = "Sign in", "Open a preview", "This preview is not shared with you"
NEEDS_LINK, EXPIRED = "This preview opens only by its link", "This link has expired"
FOREIGN = "Another origin's page can't call this preview for you"
# For what doesn't depend on the rules for cookies.
once = pytest.mark.parametrize("shared", ["localhost"], indirect=True)
apart = pytest.mark.skipif(
    "HUTCH_TEST_HTTPS" not in os.environ, reason="NOT TESTED: previews over https. Run `./task test:previews`."
)


@pytest.fixture(scope="module", params=["localhost", pytest.param("https", marks=apart)])
def shared(
    request: pytest.FixtureRequest, dev: Dev, browser: Browser, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Stage]:
    with over_https(tmp_path_factory.mktemp("tls")) if request.param == "https" else nullcontext(dev) as server:
        stage = Stage(server, browser)
        with stage.sb:
            yield stage


@pytest.fixture
def stage(shared: Stage) -> Iterator[Stage]:
    yield shared
    shared.close_pages()


def app(preview: hutch.Preview) -> str:
    return f"The app on {preview.port}"


def outcome(page: Page, url: str) -> str:
    """Goes as far as a visitor can without typing, and says where that is."""
    title, steps = visit(page, url), []
    if title == CONSENT:
        with page.expect_navigation(url=lambda address: "/previews/enter" not in address):
            page.get_by_role("button", name="Continue").click()
        title, steps = heading(page), ["agrees"]
    known = {DENIED: "denied", SIGN_IN: "sign in", NEEDS_LINK: "needs link", EXPIRED: "wrong link"}
    return ", ".join([*steps, "in" if title.startswith("The app on") else known.get(title, title)])


def test_vite_reloads_through_a_private_preview(stage: Stage) -> None:
    sb, modules = stage.sb, REPO / "e2e/vite/node_modules"
    assert modules.exists(), "NOT TESTED: Vite is missing. `./task needs:browser` gets it."
    sb.files.upload(modules, "site/node_modules")
    sb.files.write("site/index.html", '<h1></h1><input><script type="module" src="/main.js"></script>')
    source = 'document.querySelector("h1").textContent = "{}"; import.meta.hot.accept();'
    sb.files.write("site/main.js", source.format("Before"))
    vite = sb.start("node_modules/.bin/vite", cwd="site", env={"NO_COLOR": "1"})
    with vite.attach() as output:
        assert any(b"5173" in chunk.data for chunk in output)

    page = stage.page("owner")
    with page.expect_console_message(lambda message: message.text == "[vite] connected."):
        page.goto(sb.expose(5173).url)
    expect(page.get_by_role("heading")).to_have_text("Before", timeout=30_000)
    page.get_by_role("textbox").fill("A reload would lose this.")
    sb.files.write("site/main.js", source.format("After"))
    expect(page.get_by_role("heading")).to_have_text("After", timeout=30_000)
    expect(page.get_by_role("textbox")).to_have_value("A reload would lose this.")
    vite.kill()


def test_signing_in_leads_back_to_the_same_address(stage: Stage) -> None:
    preview, page = stage.sb.expose(stage.port()), stage.page()
    # Escaping makes it three times as long on its way through the console.
    path = "/a%2Fb/c?q=%C3%A9+1&next=//x\\y&long=" + "/" * 4000
    assert visit(page, preview.origin + path) == SIGN_IN
    assert page.url.startswith(stage.dev.url + "/signin?")
    enter(page, "Sign in", stage.emails["outsider"])
    page.get_by_role("button", name="Use another account").click()
    with page.expect_request("**/.hutch/grant?*") as grant:
        enter(page, "Sign in", stage.emails["owner"])
    page.wait_for_url(lambda url: url == preview.origin + path)
    assert (heading(page), page.inner_text("#path"), page.inner_text("#cookies")) == (app(preview), path, "")
    assert "grant" not in page.inner_text("#headers") + page.evaluate("document.referrer")
    assert socket(page, preview.url) == app(preview)

    page.goto(grant.value.url)
    expect(page.locator("small")).to_contain_text("link_invalid")

    page.goto(stage.dev.url)
    sign_out(page)
    page.wait_for_url("**/signin")
    expect(page.get_by_role("heading")).to_have_text(SIGN_IN)
    soon(lambda: visit(page, preview.url) == SIGN_IN)


@once
def test_return_paths_stay_on_the_preview(stage: Stage) -> None:
    preview, page = stage.sb.expose(stage.port(), "link"), stage.page("owner")
    page.goto(f"{stage.dev.url}/sandboxes/{stage.sb.id}/previews")
    opens = page.get_by_role("link", name=f"Open port {preview.port}").get_attribute("href")
    with page.expect_request("**/previews/enter?*") as asked:
        assert visit(page, opens) == app(preview)
    trip = dict(parse_qsl(urlsplit(asked.value.url).query))
    ways = [
        lambda path: f"{preview.origin}/.hutch/signin?{urlencode({'path': path})}",
        lambda path: f"{stage.dev.url}/previews/enter?{urlencode(trip | {'path': path})}",
        lambda path: f"{preview.origin}/.hutch/link?{urlencode({'path': path, 'hutch_token': preview.token})}",
    ]
    for way in ways:
        for path in ("/kept?a=b", "https://other.test/", "//other.test", "/\\other.test", "@other.test", ".other.test"):
            assert visit(page, way(path)) == app(preview)
            assert page.url == preview.origin + (path if "kept" in path else "/")


@once
def test_every_share_and_every_visitor(stage: Stage) -> None:
    shares = ("private", "org", "authenticated", "link", "public")
    previews = [stage.sb.expose(stage.port(), share) for share in shares]
    expected = {
        "anonymous": ["sign in", "sign in", "sign in", "needs link", "in"],
        "owner": ["in", "in", "in", "needs link", "in"],
        "viewer": ["denied", "in", "in", "needs link", "in"],
        "outsider": ["denied", "denied", "agrees, in", "needs link", "in"],
        "holder": ["wrong link", "wrong link", "wrong link", "in", "in"],
    }
    found, link, by_signing_in = {}, previews[3], {}
    pages = {who: stage.page(who if who in stage.sessions else "") for who in expected}
    for who, page in pages.items():
        query = f"?hutch_token={link.token}" if who == "holder" else ""
        found[who] = [outcome(page, f"{preview.origin}/{who}{query}") for preview in previews]
        if who in stage.sessions:
            visit(page, f"{link.origin}/signed-in/{who}")
            button = page.get_by_role("link", name="Sign in").get_attribute("href")
            by_signing_in[who] = outcome(page, link.origin + button)
    assert found == expected
    assert by_signing_in == {"owner": "in", "viewer": "needs link", "outsider": "agrees, needs link"}
    for column, preview in enumerate(previews):
        let_in = [f"/{who}" for who, row in expected.items() if row[column] in ("in", "agrees, in")]
        assert stage.seen(preview.port) == (["/signed-in/owner"] if preview is link else []) + let_in

    # The audit page names visitors as far as it can, once their records are sealed.
    page, audit = pages["owner"], f"{stage.dev.url}/audit?action=preview.open"
    anonymous = page.get_by_role("cell", name="visitor in sandbox").first
    soon(lambda: page.goto(audit) and anonymous.is_visible())
    page.get_by_role("link", name=f"visitor {stage.emails['viewer']}").first.click()
    expect(page.get_by_role("main")).to_contain_text("share=org")


@once
def test_an_audience_binds_everyone(stage: Stage) -> None:
    by_domain = stage.sb.expose(stage.port(), "authenticated", audience="example.org")
    by_name = stage.sb.expose(stage.port(), "link", audience=stage.emails["viewer"])
    outsider = stage.page("outsider")
    assert outcome(outsider, by_domain.url) == "denied", "The address is not verified yet."
    stage.dev.sql("UPDATE accounts SET email_verified_at = now() WHERE email = 'outsider@example.org'")
    pages = {"anonymous": stage.page(), "owner": stage.page("owner"), "viewer": stage.page("viewer")}
    pages["outsider"] = outsider
    found = {who: [outcome(page, preview.url) for preview in (by_domain, by_name)] for who, page in pages.items()}
    assert found == {
        "anonymous": ["sign in", "sign in"],
        "owner": ["denied", "denied"],
        "viewer": ["denied", "in"],
        "outsider": ["agrees, in", "denied"],
    }
    assert f"X-Forwarded-Email: {stage.emails['viewer']}" in pages["viewer"].inner_text("#headers")


def test_a_links_token_leaves_the_address_bar(stage: Stage) -> None:
    preview, page = stage.sb.expose(stage.port(), "link"), stage.page()
    assert visit(page, f"{preview.origin}/deep?a=1&hutch_token={preview.token}&b=%2F#part") == app(preview)
    assert page.url == preview.origin + "/deep?a=1&b=%2F#part"
    readable = "[document.cookie, document.referrer, performance.getEntries(), navigation.entries().map(e => e.url)]"
    assert "hutch_" not in page.content() + page.evaluate(f"JSON.stringify({readable})")
    for cookie in page.context.cookies():
        assert (cookie["domain"], cookie["httpOnly"]) == (urlsplit(preview.url).hostname, True)

    fetch(page, "/?Set-Cookie=own%3D1")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("#path")).to_have_text("/next")
    assert page.inner_text("#cookies") == "own=1"
    assert "hutch" not in (page.inner_text("#headers") + str(stage.seen(preview.port))).lower()

    # A program has no cookies, and here no resolver for these names.
    host = {"Host": urlsplit(preview.url).netloc}
    assert httpx.get(stage.dev.url, headers=host).status_code == 401
    assert app(preview) in httpx.get(stage.dev.url, headers=host | preview.headers).text

    stage.sb.previews.revoke_link(preview.link.id)
    soon(lambda: visit(page, preview.origin) == EXPIRED)


# Chromium installs none under a certificate that it doesn't trust.
@once
def test_a_service_worker_needs_leave(stage: Stage) -> None:
    page = stage.page()
    for allowed in (False, True):
        visit(page, stage.sb.expose(stage.port(), "link", service_workers=allowed).url)
        assert page.evaluate("navigator.serviceWorker.register('/worker.js').then(() => true, () => false)") == allowed


def test_a_link_works_in_a_listed_origins_frame(stage: Stage) -> None:
    with embedder() as port:
        listed, unlisted = f"http://listed.localhost:{port}", f"http://unlisted.localhost:{port}"
        hutch.PreviewSettings(url=stage.dev.url, api_key=stage.owner.token).update(frame_origins=listed)
        front, back = (stage.sb.expose(stage.port(), "link") for _ in range(2))
        link, page = stage.sb.previews.create_link([front.port, back.port]), stage.page()

        def embed(origin: str, url: str) -> Frame:
            page.goto(f"{origin}/?{quote(url)}")
            return page.frames[1]

        frame = embed(listed, link.url)
        assert (heading(frame), frame.url) == (app(front), front.origin + "/")
        assert [fetch(frame, "/"), socket(frame, front.origin)] == [app(front)] * 2
        assert [fetch(frame, back.origin), socket(frame, back.origin)] == [app(back)] * 2

        # Third parties' cookies are blocked indeed: the app's own is kept only as a first party's.
        sets_cookie = "/?" + urlencode({"Set-Cookie": "own=1; Secure; SameSite=None"})
        fetch(frame, sets_cookie)
        frame.get_by_role("link", name="Next").click()
        expect(frame.locator("#path")).to_have_text("/next")
        assert frame.inner_text("#cookies") == ""

        with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
            frame = embed(unlisted, link.url)
        assert app(front) not in frame.content()

        assert visit(page, front.origin) == NEEDS_LINK, "A frame's cookie is that site's alone."
        visit(page, link.url)
        fetch(page, sets_cookie)
        page.reload()
        assert page.inner_text("#cookies") == "own=1"


def test_only_the_ports_of_one_link_call_each_other(stage: Stage) -> None:
    front, back, apart = (stage.sb.expose(stage.port(), "link") for _ in range(3))
    private, public = stage.sb.expose(stage.port()), stage.sb.expose(stage.port(), "public")
    page, json = stage.page("owner"), {"method": "POST", "headers": {"Content-Type": "application/json"}}
    assert visit(page, stage.sb.previews.create_link([front.port, back.port]).url) == app(front)

    def call(preview: hutch.Preview) -> list[str]:
        url = preview.origin + "/call"
        answers = [fetch(page, url), fetch(page, url, **json), socket(page, url)]
        # These a page may send, though it can't read their answers.
        fetch(page, url, mode="no-cors", method="POST")
        fetch(page, url, mode="no-cors", referrerPolicy="no-referrer" if preview is not back else "origin")
        return [*answers, heading(add_frame(page, url))]

    assert call(back) == [app(back)] * 4
    assert stage.seen(back.port) == ["/call"] * 6

    # The visitor has access to each of these, and its own page can use that.
    cached = "/?Cache-Control=max-age%3D600"
    for target in (apart, private):
        assert visit(page, target.url) == app(target)
        assert call(target) == [app(target)] * 4
        assert fetch(page, cached) == app(target)
        before = stage.seen(target.port)
        for caller in (front, public):
            assert visit(page, caller.origin) == app(caller)
            assert call(target) == ["failed", "failed", "failed", FOREIGN]
            assert fetch(page, target.origin + cached, cache="force-cache") == "failed"
        page.set_content(f'<form method="post" action="{target.origin}/form"><button>Send</button></form>')
        page.get_by_role("button").click()
        assert heading(page) == FOREIGN
        assert stage.seen(target.port) == before


def test_an_app_leaves_hutchs_cookies_alone(stage: Stage) -> None:
    one, other = stage.sb.expose(stage.port(), "link"), stage.sb.expose(stage.port())
    page, domain = stage.page("owner"), urlsplit(other.url).hostname.partition(".")[2]
    visit(page, other.url)
    visit(page, one.url)

    def hutchs() -> list[tuple[str, str, str]]:
        return sorted((c["domain"], c["name"], c["value"]) for c in page.context.cookies() if "hutch" in c["name"])

    before = hutchs()
    names = {name for _, name, _ in before if "preview" in name}
    lines = [f"{name}=forged; Path=/; Secure{wide}" for name in names for wide in ("", f"; Domain={domain}")]
    lines += [f"={name}=forged" for name in names] + [f"own=1; Domain={domain}"]
    fetch(page, "/?" + urlencode({"Set-Cookie": lines, "Clear-Site-Data": '"cookies"'}, doseq=True))
    assert hutchs() == before
    assert [c["domain"] for c in page.context.cookies() if c["name"] == "own"] == [urlsplit(one.url).hostname]

    # A script can give the whole domain cookies, and those with longer paths come first. None may count as Hutch's.
    paths = ("/a", "/a/", "/a/b", "/a/b/", "/a/b/c")
    lines = [f"{name}=forged; Path={path}; Secure; Domain={domain}" for name in [*names, "wide"] for path in paths]
    lines += [f"{name}=forged; Path=/; Secure" for _, name, value in before if value == one.token]
    page.evaluate("lines => lines.forEach(line => document.cookie = line)", lines)
    assert set(before) <= set(hutchs())
    for preview in (one, other):
        response = page.goto(preview.origin + "/a/b/c")
        assert (heading(page), response.request.redirected_from) == (app(preview), None)
        assert "wide=forged" in page.inner_text("#cookies")
        assert "hutch" not in page.inner_text("#cookies")


@once
def test_the_pages_that_visitors_get(stage: Stage) -> None:
    sb, page = stage.sb, stage.page("outsider")
    closed, link = sb.expose(4000, "public"), sb.expose(stage.port(), "link")
    pages = {
        "consent": (sb.expose(stage.port(), "authenticated").url, "learn your address, outsider@example.org"),
        "denied": (sb.expose(stage.port()).url, "signed in as outsider@example.org"),
        "needs-link": (link.origin, NEEDS_LINK),
        "expired": (link.url, EXPIRED),
        "unknown": (link.origin.replace(link.label, "nobodys"), "preview_not_found"),
    }
    sb.previews.revoke_link(link.link.id)
    for name, (url, text) in pages.items():
        page.goto(url)
        expect(page.get_by_role("main")).to_contain_text(text)
        check(page, f"preview-{name}")

    page.goto(closed.url)
    expect(page.get_by_role("main")).to_contain_text("port_closed")
    sb.start("python app.py 4000")
    expect(page.get_by_role("heading")).to_have_text(app(closed), timeout=30_000)

    sb.pause()
    page.reload()
    expect(page.get_by_role("main")).to_contain_text("sandbox_paused")
    check(page, "preview-paused")
    assert sb.info().state == "paused"
    sb.resume()
