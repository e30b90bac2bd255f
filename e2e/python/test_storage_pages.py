"""The pages of volumes, snapshots and workspaces, in a real browser."""

import re

from console import confirm, go, sign_up
from playwright.sync_api import expect

import hutch
from hutch import Sandbox, VolumeMount


def test_volumes_snapshots_and_a_workspace(dev, page):
    key = sign_up(dev, page).key
    page.goto(dev.url + "/volumes")
    page.get_by_label("Name").fill(" Shelf ")
    page.get_by_label("Size in MiB").fill("1")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_label("Size in MiB")).to_have_accessible_description(re.compile("must be at least"))
    page.get_by_label("Size in MiB").fill("64")
    page.get_by_role("button", name="Create").click()
    expect(page.get_by_role("row", name="shelf")).to_contain_text("64.0 MiB")

    with Sandbox.create(workspace="site", volumes=[VolumeMount("shelf", read_only=True)], api_key=key) as sb:
        sb.exec("cd /workspace; seq 20 >'<b>page'; echo old >gone")
        first = sb.commit("first", snapshot="paired").revision
        sb.exec(r"cd /workspace; sed -i 's/^9$/<i>\x1b/' '<b>page'; rm gone; printf '\0' >data; seq 99999 >large")
        sb.commit("<i>second")
        page.reload()
        expect(page.get_by_role("row", name="shelf")).to_contain_text("1 reading")
        expect(page.get_by_role("button", name="Delete")).to_have_count(0)

    page.reload()
    confirm(page.get_by_role("button", name="Delete shelf"))
    expect(page.get_by_text("No volumes here")).to_be_visible()

    go(page, "Workspaces")
    page.get_by_role("link", name="site").click()
    expect(page.get_by_role("row", name="<i>second")).to_contain_text("head")
    page.get_by_role("link", name="<i>second").click()
    expect(page.locator("del")).to_have_text(["9", "old"])
    expect(page.locator("ins")).to_have_text([r"<i>\e"])
    expect(page.locator(".diff > p")).to_have_text(
        ["It is not text.", "Files over 256 KiB are not compared line by line."]
    )
    page.go_back()
    confirm(page.get_by_role("button", name=f"Restore {first.id}"))
    expect(page.get_by_role("row", name="head")).to_contain_text(f"Restore {first.id}")
    confirm(page.get_by_role("button", name="Delete workspace"))
    expect(page.get_by_text("No workspaces here")).to_be_visible()
    assert not list(hutch.Workspaces(api_key=key).list())

    go(page, "Snapshots")
    confirm(page.get_by_role("button", name="Delete paired"))
    expect(page.get_by_text("No snapshots here")).to_be_visible()
