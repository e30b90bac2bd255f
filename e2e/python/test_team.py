"""Members, roles, projects and keys, in a real browser and from Python."""

import http.server
import threading

import pytest
from console import check, confirm, go, join, sign_up
from playwright.sync_api import expect

import hutch


def switch(page, name):
    page.locator("#switcher summary").click()
    page.locator("#switcher").get_by_role("link", name=name).click()
    page.wait_for_load_state()


def test_a_team_from_its_invitation_to_its_end(dev, page, new_page):
    owner, guest = sign_up(dev, page), new_page()
    ada = sign_up(dev, guest).email
    dev.sql(f"UPDATE accounts SET email_verified_at = now() WHERE email = '{ada}'")
    page.goto(dev.url + "/settings")
    page.get_by_label("Name", exact=True).fill("<b id=injected>Acme")
    page.get_by_role("button", name="Rename org").click()

    go(page, "Roles")
    page.get_by_label("Name", exact=True).fill("Admin")
    page.get_by_label("sandbox.read").check()
    page.get_by_role("button", name="Create role").click()
    expect(page.get_by_label("Name", exact=True)).to_have_accessible_description(
        "Admin is a built-in role. Choose another name. Letters, digits, hyphens and underscores."
    )
    expect(page.get_by_label("sandbox.read")).to_be_checked()
    page.get_by_label("Name", exact=True).fill("watcher")
    page.get_by_role("button", name="Create role").click()
    page.get_by_role("link", name="Edit watcher").click()
    page.locator("form", has_text="Edit watcher").get_by_label("members.read").check()
    page.get_by_role("button", name="Save role").click()
    expect(page.get_by_role("row", name="watcher")).to_contain_text("sandbox.readmembers.read")

    go(page, "Members")
    page.get_by_label("Email").fill(ada)
    page.get_by_label("Role", exact=True).select_option("watcher")
    page.get_by_role("button", name="Invite").click()
    expect(page.get_by_role("row", name=ada)).to_contain_text("watcher")
    guest.goto(dev.url + "/orgs")
    check(guest, "invited")
    guest.get_by_role("button", name="Join").click()
    expect(guest.locator("#switcher summary")).to_contain_text("<b id=injected>Acme")

    go(page, "Projects")
    page.get_by_label("Name", exact=True).fill("prod")
    page.get_by_role("button", name="Create project").click()
    guest.reload()
    expect(guest.locator("#switcher a", has_text="prod")).to_have_count(0)
    page.get_by_label("Member", exact=True).select_option(label=ada)
    page.get_by_role("button", name="Add to project").click()
    expect(page.get_by_label(f"Role of {ada}", exact=True)).to_have_value("member")
    check(page, "project")

    # A form acts where its tab was opened, whatever another tab has switched to since.
    guest.reload()
    switch(guest, "prod")
    go(guest, "API keys")
    other_tab = guest.context.new_page()
    other_tab.goto(dev.url + "/orgs")
    switch(other_tab, ada)
    guest.get_by_label("Name", exact=True).fill("ci")
    guest.get_by_role("button", name="Create key").click()
    first = hutch.Credentials(api_key=guest.locator("#secret").inner_text())
    assert (first.whoami().org_name, first.whoami().project) == ("<b id=injected>Acme", "prod")
    guest.get_by_role("link", name="Rotate ci").click()
    guest.get_by_role("button", name="Rotate now").click()
    expect(guest.get_by_role("row", name="ci")).to_contain_text("The old secret stops in 1 day")
    second = hutch.Credentials(api_key=guest.locator("#secret").inner_text())
    assert first.whoami().credential_id == second.whoami().credential_id

    go(page, "Members")
    page.get_by_role("link", name=f"Remove {ada}").click()
    expect(page.get_by_label("Also revoke the 1 API key")).to_be_checked()
    check(page, "removal")
    page.get_by_role("button", name="Remove member").click()
    expect(page.get_by_text("revoked 1 of their keys")).to_be_visible()
    with pytest.raises(hutch.AuthenticationError):
        second.whoami()

    heir = join(dev, guest, owner, "viewer")
    go(page, "Settings")
    confirm(page.get_by_role("button", name="Transfer ownership"))
    go(page, "Settings")
    confirm(page.get_by_role("button", name="Leave org"))
    expect(page.get_by_text("You are in no org")).to_be_visible()
    check(page, "no-org")
    page.get_by_label("Name", exact=True).fill("Afresh")
    page.get_by_role("button", name="Create org").click()
    expect(page.locator("#switcher summary")).to_contain_text("Afresh")

    guest.goto(dev.url + "/members")
    expect(guest.get_by_role("row", name=heir)).to_contain_text("owner")
    go(guest, "Settings")
    for name, answer in (
        ("Acme", "That is not the org's name"),
        ("<b id=injected>Acme", "Deleted <b id=injected>Acme"),
    ):
        guest.get_by_label("To confirm").fill(name)
        guest.get_by_role("button", name="Delete org").click()
        expect(guest.get_by_text(answer)).to_be_visible()


def test_the_sdk_manages_an_org(dev, page, new_page):
    owner = sign_up(dev, page)
    org, ada = hutch.Org(api_key=owner.token), join(dev, new_page(), owner, "viewer")
    org.create_role("approver", ["approvals.read"])
    assert org.update_role("approver", ["approvals.decide"]) == org.roles()[-1]
    assert org.create_project("prod") == org.projects()[-1]
    org.set_member(ada, "approver", project="prod")
    assert [(m.email, m.role) for m in org.members(project="prod")] == [(ada, "approver")]
    assert [org.invite("new@example.com")] == org.invitations()
    org.withdraw_invitation("new@example.com")

    keys = hutch.Credentials(api_key=owner.token, project="prod")
    key, _ = keys.create("ci")
    rotated, secret = keys.rotate(key.id, overlap=60)
    assert rotated.overlap_ends_at
    assert hutch.Credentials(api_key=secret).whoami().project == "prod"
    assert [(k.id, k.made_by, bool(k.last_used_at)) for k in keys.list()] == [(key.id, owner.email, True)]

    with pytest.raises(hutch.InvalidArgumentError, match="project is empty"):
        org.remove_member(ada, project="")
    assert org.remove_member(ada, project="prod") == 0
    assert org.update_project("prod", open=True).open
    org.delete_project("prod")
    org.delete_role("approver")
    org.rename("Acme")
    org.transfer(ada)
    with pytest.raises(hutch.PermissionDeniedError):
        org.delete("Acme")


def test_a_customers_page_uses_a_sandbox_token(dev, page, sb):
    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    site = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Site)
    threading.Thread(target=site.serve_forever, args=(0.01,)).start()
    page.goto(f"http://127.0.0.1:{site.server_port}/")
    site.shutdown()
    site.server_close()
    script = """([url, token, method, body]) =>
        fetch(url, {method, body, headers: {Authorization: "Bearer " + token, "Content-Type": "application/json"}})
            .then(response => response.text(), () => "no answer")"""
    token, file = sb.token().token, f"{dev.url}/v1/sandboxes/{sb.id}/file?path=note"
    page.evaluate(script, [file, token, "PUT", "hello"])
    assert page.evaluate(script, [file, token, "GET", None]) == "hello"
    command = f'{{"sandboxId": "{sb.id}", "command": {{"shell": "cat note"}}}}'
    assert "aGVsbG8=" in page.evaluate(script, [dev.url + "/hutch.v1.ProcessService/Exec", token, "POST", command])
    # No other route is open to other origins, whatever the credential.
    assert page.evaluate(script, [dev.url + "/hutch.v1.CredentialService/WhoAmI", dev.key, "POST", "{}"]) == "no answer"
