"""A crawl of the console, as each role, in an org that is full of hostile text. `-k viewer` runs one role's."""

import os
import re
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from console import HOSTILE, api, flaws, join, sign_up
from playwright.sync_api import expect

import hutch
from hutch import Sandbox

ASK = """version: 1
rules:
  - name: ask
    action: process.exec
    when: command.contains("risky")
    tier: approval_required
    reason: <b id=injected>
"""
# These parameters choose a page, and others only what it lists.
CHOOSING = ("tab", "shown")
LINKS = """[...document.querySelectorAll("#sidebar a[href], main a[href]:not([download])")]
    .filter((a) => a.origin === location.origin && !/[?&](export|download)=|\\/file\\?/.test(a.href))
    .map((a) => a.pathname + a.search)"""


@pytest.fixture(scope="module")
def org(dev, browser):
    """An owner's and a colleague's cookies."""
    owner, colleague = browser.new_context(), browser.new_context()
    person = sign_up(dev, owner.new_page())
    email = join(dev, colleague.new_page(), person, "member")
    key, token = {"api_key": person.key}, {"api_key": person.token}
    templates = hutch.Templates(**key)
    templates.build("tools", dockerfile=f"FROM scratch\nLABEL note='{HOSTILE}'", memory_mib=64, disk_mib=64)
    with suppress(hutch.HutchError):
        templates.build("broken", dockerfile=f"FROM scratch\nCOPY '{HOSTILE}' /")
    hutch.Volumes(**key).create("cache", size_mib=64)
    hutch.Secrets(**token).set("API_KEY", "a value that no page shows", hosts="api.test")
    hutch.Sinks(**token).create("siem", "webhook", url="https://untrusted.test/a")
    hutch.Policies(**token).apply(ASK + "# <img src=x>\n")
    hutch.NetworkPolicy(**token).set("project_ceiling", deny="denied.test")
    with Sandbox.create(workspace="site", volumes=["cache"], metadata={"note": HOSTILE}, disk_mib=64, **key) as sb:
        for text in ("one\ntwo\n", f"one\n{HOSTILE}\n" + "wide " * 100):
            sb.files.write("/workspace/" + HOSTILE, text)
            sb.commit(HOSTILE, snapshot=f"at-{len(text)}")
        sb.exec(f"touch '{HOSTILE}'; echo '{HOSTILE}'; getent hosts denied.test")
        sb.expose(3000, "link", audience="example.com", networks="2001:db8::/32")
        with hutch.approval_timeout(0), pytest.raises(hutch.ApprovalPendingError):
            sb.exec(f"echo risky '{HOSTILE}' " + "x" * 200)
        place = f"?in={api(dev, person.token, 'CredentialService/WhoAmI', {})['orgId']}"
        yield SimpleNamespace(
            person=person, email=email, place=place, owner=owner.cookies(), colleague=colleague.cookies()
        )
    owner.close()
    colleague.close()


def kind_of(address):
    """Names a page so that those which differ only in an id or a filter are one."""
    url = urlsplit(address)
    query = parse_qs(url.query)
    parts = [re.sub(r"\b[a-z0-9]{26}\b", "id", url.path)]
    parts += [query[name][0] for name in CHOOSING if name in query]
    parts += [name for name in ("name", "edit") if name in query]
    return re.sub(r"\W+", "-", "-".join(parts)).strip("-")


def crawl(dev, page, start):
    """Opens one page of each kind that links lead to, and yields its name and its status."""
    waiting, seen = [start], set()
    while waiting:
        response = page.goto(dev.url + (address := waiting.pop(0)))
        yield kind_of(address) or "home", response.status
        for link in page.evaluate(LINKS):
            if (kind := kind_of(link)) not in seen and kind:
                seen.add(kind)
                waiting.append(link)


slow = pytest.mark.skipif("HUTCH_TEST_SLOW" not in os.environ, reason="NOT TESTED: `./task test:slow` runs this role.")


@pytest.mark.parametrize(
    "role", ["owner", "viewer", *(pytest.param(r, marks=slow) for r in ("admin", "member", "billing"))]
)
def test_every_page(dev, org, page, role):
    if role != "owner":
        api(dev, org.person.token, "OrgService/SetMember", {"member": org.email, "role": role})
    page.context.add_cookies(org.owner if role == "owner" else org.colleague)
    found, names, hostile = [], [], set()
    page.on("request", lambda r: r.url.startswith(dev.url + "/") or found.append(f"a request for {r.url}"))
    for name, status in crawl(dev, page, "/" + org.place):
        names.append(name)
        text = page.evaluate("document.body.textContent")
        if status != 200 or "needs the permission" in text:
            found.append(f"{page.url} is refused with {status}")
        if "\x1b" in text or "\u202e" in text or "a value that no page shows" in text:
            found.append(f"{page.url} has an escape or a secret as it is")
        if "<img src=x" in text:
            hostile.add(name)
        # Other roles see parts of the owner's pages.
        if role == "owner" or os.environ.get("HUTCH_SCREENSHOTS"):
            found += flaws(page, f"{role}-{name}", "html" if name == "home" else "main")
    assert not found, "\n".join(found)

    # The crawl got as far as it should, and no further.
    deep = {"workspaces-site-revisions-id", "templates-builds-id", "approvals-id", "sandboxes-id", "audit", "network"}
    expected = {"member": deep - {"audit"}, "viewer": {"sandboxes-id", "network"}, "billing": {"network"}}.get(
        role, deep
    )
    assert deep & set(names) == expected
    assert "previews" in names
    assert ("sandboxes-id-previews" in names) == (role != "billing")
    assert ("sandboxes-id-previews-edit" in names) == (role not in ("viewer", "billing"))
    assert role != "owner" or deep - hostile == {"network"}
    expect(page.get_by_role("navigation", name="Main").get_by_role("link", name="Personal tokens")).to_be_visible()
