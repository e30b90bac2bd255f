"""The console's pages for previews, and the SDK that they agree with."""

import re
from collections.abc import Callable

import pytest
from console import HOSTILE, Person, check, confirm, go, join, sign_up
from hutch_dev import Dev
from playwright.sync_api import Page, expect

import hutch
from hutch import Sandbox


@pytest.fixture
def owner(dev: Dev, page: Page) -> Person:
    return sign_up(dev, page)


def refused(page: Page, button: str, label: str, text: str, message: str) -> None:
    """Sends a form with one bad field, which must keep its text and have the error."""
    field = page.get_by_label(label, exact=True)
    field.fill(text)
    page.get_by_role("button", name=button, exact=True).click()
    expect(field).to_have_accessible_description(re.compile(message))
    expect(field).to_have_value(text)


def test_a_sandboxes_tab(dev: Dev, page: Page, owner: Person) -> None:
    with Sandbox.create(api_key=owner.key, auto_resume=False, disk_mib=64) as sb:
        page.goto(f"{dev.url}/sandboxes/{sb.id}")
        page.get_by_role("navigation", name="Sandbox").get_by_role("link", name="Previews").click()
        for text in ("No port is exposed", f"hutch expose {sb.id}", f"hutch forward {sb.id}", f"hutch ssh {sb.id}"):
            expect(page.get_by_role("main")).to_contain_text(text)
        check(page, "previews-empty")

        page.get_by_label("Port", exact=True).fill("3000")
        page.get_by_role("radio", name="org Every").check()
        refused(page, "Expose", "Networks", HOSTILE, "is no network")
        page.get_by_label("Networks").fill("127.0.0.1, 192.0.2.0/24")
        refused(page, "Expose", "Audience", "not_a_domain!", "domain")
        page.get_by_label("Audience").fill("example.com\nguest@example.org")
        refused(page, "Expose", "Label", "www", "is reserved")
        page.get_by_label("Label").fill(f"shop-{sb.id}")
        page.get_by_role("button", name="Expose", exact=True).click()
        expect(page.get_by_role("row", name="Port 3000")).to_contain_text("192.0.2.0/24")
        [made] = sb.previews
        assert (made.share, made.label, made.networks) == ("org", f"shop-{sb.id}", ["127.0.0.1/32", "192.0.2.0/24"])
        assert made.audience == ["example.com", "guest@example.org"]
        expect(page.get_by_role("link", name="Open port 3000")).to_have_attribute("href", made.url)
        refused(page, "Expose", "Port", "3000", "is exposed already")

        page.get_by_role("link", name="Change port 3000").click()
        page.get_by_role("radio", name="link As").check()
        page.locator("#expose").get_by_label("The link works for").select_option("1 hour")
        page.get_by_role("button", name="Save").click()
        expect(page.locator("#new-link")).to_contain_text(made.url + "?hutch_token=")
        [changed], [link] = sb.previews, sb.previews.links()
        assert (changed.url, changed.audience, changed.networks) == (made.url, made.audience, made.networks)
        assert round((link.expires_at - link.created_at).total_seconds() / 60) == 60

        # What an agent exposes shows up by itself.
        page.goto(f"{dev.url}/sandboxes/{sb.id}/previews")
        second = sb.expose(8000, "link")
        assert second.token not in repr(second)
        sb.expose(9000, "public")
        page.get_by_role("checkbox", name="8000").check()
        hutch.PreviewSettings(api_key=owner.token).update(forbidden_shares="public")
        page.get_by_role("button", name="Make a link").click()
        token = page.locator("#new-header").inner_text().split()[-1]
        expect(page.get_by_role("row", name="Port 9000")).to_contain_text("public is forbidden")
        expect(page.get_by_role("radio", name="public")).to_be_disabled()
        check(page, "previews-full")

        both = sb.previews.links()[0]
        assert (both.ports, both.token) == ([3000, 8000], None)
        page.goto(f"{dev.url}/sandboxes/{sb.id}/previews")
        assert token not in page.content()
        confirm(page.get_by_role("button", name=f"Revoke the link {both.id}"))
        expect(page.get_by_role("row", name=both.id)).to_have_count(0)
        confirm(page.get_by_role("button", name="Stop exposing port 3000"))
        expect(page.get_by_role("row", name="Port 3000")).to_have_count(0)
        assert [p.port for p in sb.previews] == [8000, 9000]
        assert [link.id for link in sb.previews.links()] == [second.link.id]

        sb.pause()
        page.reload()
        expect(page.get_by_role("main")).to_contain_text("visitors don't wake it")
        assert (sb.info().state, sb.info().auto_resume) == ("paused", False)
        with pytest.raises(hutch.InvalidArgumentError, match="can't last 0 seconds"):
            sb.previews.create_link(8000, lifetime=0)
        sb.unexpose(9000)
        assert [p.port for p in sb.previews] == [8000]
    with Sandbox.create(api_key=owner.key, disk_mib=64) as sb:
        assert sb.info().auto_resume


def test_the_orgs_settings(dev: Dev, page: Page, new_page: Callable[[], Page], owner: Person) -> None:
    settings = hutch.PreviewSettings(api_key=owner.token)
    page.goto(dev.url)
    go(page, "Previews")
    page.get_by_role("checkbox", name="public").check()
    refused(page, "Save", "Frame origins", "https://app.example.com/path", "is no origin")
    page.get_by_label("Frame origins").fill("https://app.example.com")
    page.get_by_role("button", name="Save", exact=True).click()

    refused(page, "Save the proxy", "URL", "auth.example.com", "is not of the form")
    page.get_by_label("URL").fill("https://auth.example.com/check")
    refused(page, "Save the proxy", "Other headers", "Host", "can't be used")
    page.get_by_label("Other headers").fill("X-Groups")
    page.get_by_label("Cookies").fill("_proxy")
    page.get_by_role("button", name="Save the proxy").click()

    page.get_by_label("What it has signed stops").select_option("In 1 hour")
    confirm(page.get_by_role("button", name="Rotate the key"))
    expect(page.get_by_role("main")).to_contain_text("generation 2")
    expect(page.get_by_role("main")).to_contain_text("stops in 1 hour")

    # Each form, and the SDK, has kept what it didn't name.
    now = settings.update(frame_origins=[*settings.get().frame_origins, "https://docs.example.com"])
    assert now.forbidden_shares == ["public"]
    assert now.frame_origins == ["https://app.example.com", "https://docs.example.com"]
    proxy = hutch.ForwardAuth("https://auth.example.com/check", "X-Auth-Request-Email", ["X-Groups"], ["_proxy"])
    assert now.forward_auth == proxy
    check(page, "preview-settings")

    member = new_page()
    join(dev, member, owner, "member")
    member.goto(f"{dev.url}/previews?in={page.locator('body').get_attribute('data-place')}")
    expect(member.get_by_role("main")).to_contain_text("https://docs.example.com")
    expect(member.get_by_role("main").get_by_role("button")).to_have_count(0)

    confirm(page.get_by_role("button", name="Remove the proxy"))
    expect(page.get_by_label("URL")).to_be_empty()
    assert settings.get().forward_auth is None
    assert settings.update(forward_auth=proxy).forward_auth == proxy
    now = settings.update(forward_auth=False, forbidden_shares=[])
    assert (now.forward_auth, now.forbidden_shares, len(now.frame_origins)) == (None, [], 2)
    now = settings.rotate_key()
    assert (now.key_generation, now.old_key_expires_at) == (3, None)
