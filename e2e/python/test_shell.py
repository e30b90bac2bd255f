"""What surrounds every page of the console, in a real browser."""

import re
from types import SimpleNamespace

import pytest
from console import PASSWORD, api, axe, go, post, sign_up
from playwright.sync_api import expect

import hutch


@pytest.fixture(scope="module")
def org(dev, browser):
    context = browser.new_context()
    person = sign_up(dev, context.new_page())
    yield SimpleNamespace(person=person, cookies=context.cookies(), volumes=hutch.Volumes(api_key=person.key))
    context.close()


def signed_in(dev, org, page, path):
    page.context.add_cookies(org.cookies)
    page.goto(dev.url + path)
    return page


def test_themes_the_skip_link_and_the_phones_menu(dev, org, page):
    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    signed_in(dev, org, page, "/snapshots")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to content")).to_be_in_viewport()
    page.keyboard.press("Enter")
    expect(page.get_by_role("main")).to_be_focused()

    light = background()
    page.emulate_media(color_scheme="dark")
    assert (dark := background()) != light
    page.locator("#person summary").click()
    page.get_by_role("button", name="Use the light theme").click()
    assert background() == light
    assert not axe(page)
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Sign out")).to_be_hidden()
    # The choice holds before there is a body to paint.
    page.add_init_script("""new MutationObserver(() => {
        if (document.body) window.first ??= document.documentElement.dataset.theme ?? "";
    }).observe(document, {childList: true, subtree: true})""")
    page.reload()
    assert (page.evaluate("first"), background() != dark) == ("light", True)

    page.set_viewport_size({"width": 390, "height": 844})
    expect(page.get_by_role("navigation", name="Main")).to_be_hidden()
    page.get_by_role("button", name="Menu").click()
    assert not axe(page)
    go(page, "Volumes")
    expect(page.get_by_role("heading", level=1)).to_have_text("Volumes")


def test_a_destruction_is_confirmed_and_said_once(dev, org, page):
    org.volumes.create("precious", 64)
    signed_in(dev, org, page, "/volumes")
    delete, dialog = page.get_by_role("button", name="Delete precious"), page.get_by_role("alertdialog")
    delete.click()
    dialog.get_by_role("textbox").fill("other")
    expect(dialog.get_by_role("button", name="Delete")).to_be_disabled()
    assert not axe(page)
    page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    expect(delete).to_be_focused()
    assert org.volumes.get("precious")

    delete.click()
    page.keyboard.type(" Precious\n")
    expect(page.get_by_role("status")).to_have_text("The volume is deleted.")
    assert "precious" not in [volume.name for volume in org.volumes.list()]
    page.reload()
    expect(page.get_by_role("status")).to_have_count(0)


def test_pages_work_without_scripts(dev, org, new_page):
    page = signed_in(dev, org, new_page(java_script_enabled=False), "/volumes")
    page.get_by_label("Name").fill("plain")
    page.get_by_role("button", name="Create").click()
    row = page.get_by_role("row", name="plain")
    row.get_by_role("button", name="Delete").click()
    assert org.volumes.get("plain")
    row.get_by_role("checkbox").check()
    row.get_by_role("button", name="Delete").click()
    expect(page.get_by_role("status")).to_have_text("The volume is deleted.")


def test_copying_without_a_clipboard(dev, org, page):
    page.add_init_script("delete Navigator.prototype.clipboard")  # As on plain http, away from loopback.
    signed_in(dev, org, page, "/secrets")
    page.get_by_role("button", name="Copy the code").click()
    expect(page.locator("#toasts")).to_have_text("Copied")
    page.get_by_label("Hosts").press("Control+V")
    expect(page.get_by_label("Hosts")).to_have_value(re.compile("^hutch secret set"))


def test_a_tab_stays_in_its_project(dev, org, page):
    api(dev, org.person.token, "OrgService/CreateProject", {"name": "second"})
    signed_in(dev, org, page, "/snapshots")
    other = signed_in(dev, org, page.context.new_page(), "/snapshots")
    other.locator("#switcher summary").click()
    other.get_by_role("link", name="second").click()
    expect(other.locator("#switcher summary")).to_contain_text("second")

    go(page, "Volumes")
    expect(page.locator("#switcher summary")).to_contain_text("default")
    go(other, "Volumes")
    page.get_by_label("Name").fill("here")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_role("row", name="here")).to_be_visible()
    assert org.volumes.get("here")
    other.reload()
    expect(other.get_by_text("No volumes here")).to_be_visible()


def test_a_live_part_waits_for_a_selection_and_leads_to_sign_in(dev, org, page):
    def refresh():
        with page.expect_response(re.compile("live=1")):
            page.evaluate("htmx.trigger('#builds', 'refresh')")
        expect(page.locator("#builds.htmx-request")).to_have_count(0)

    post(page, dev.url + "/signin", {"email": org.person.email, "password": PASSWORD})
    page.goto(dev.url + "/templates/builds")
    page.get_by_text("No builds yet").select_text()
    hutch.Templates(api_key=org.person.key).start_build("late", template="absent")
    refresh()
    assert page.evaluate("getSelection().toString()") == "No builds yet"
    page.evaluate("getSelection().empty()")
    refresh()
    expect(page.get_by_role("link", name="late:latest")).to_be_visible()

    post(page, dev.url + "/signout", {})
    page.wait_for_url(re.compile(r"/signin\?next=%2Ftemplates%2Fbuilds$"))
