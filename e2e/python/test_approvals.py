"""Policies and approvals, from Python and in the browser."""

import io
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from console import go, sign_up
from hutch_dev import REPO
from playwright.sync_api import expect

import hutch
from hutch import Approvals, Policies, Sandbox

ASK = """version: 1
rules:
  - name: ask
    action: process.exec
    when: command.contains("risky")
    tier: approval_required
    reason: It is <b>risky</b>.
  - {name: writes, action: files.write, tier: approval_required}
"""


@pytest.fixture
def org(dev, page):
    """A new person, who is signed in."""
    made = sign_up(dev, page)
    with Sandbox.create(api_key=made.key) as sb, ThreadPoolExecutor() as pool:
        person = {"api_key": made.token}
        yield SimpleNamespace(
            sb=sb, pool=pool, policies=Policies(**person), approvals=Approvals(**person), key=made.key, **person
        )
        sb.terminate()  # Which ends any call that still waits.


def next_request(org):
    deadline = time.monotonic() + 60
    while not (pending := list(org.approvals.list())):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return pending[0]


def test_calls_wait_for_a_person(org, caplog):
    org.policies.apply(ASK)
    sb = org.sb
    for call, result in [
        (lambda: sb.exec("echo risky").stdout, "risky\n"),
        (lambda: "".join(chunk.text for chunk in sb.stream("echo risky")), "risky\n"),
        (lambda: sb.files.write("a", io.BytesIO(b"x" * 3_000_000)).size, 3_000_000),
        (lambda: sb.files.write("b", iter([b"ab", b"c"])).size, 3),
    ]:
        waiting = org.pool.submit(call)
        assert org.approvals.approve(next_request(org).id).state == "approved"
        assert waiting.result() == result
    assert "/approvals/" in caplog.text

    with hutch.approval_timeout(0), pytest.raises(hutch.ApprovalPendingError) as pending:
        sb.exec("echo risky again")
    own = Approvals(api_key=org.key)
    assert ("command.shell", "echo risky again") in org.approvals.wait(pending.value.approval_id, timeout=0).details
    org.approvals.reject(pending.value.approval_id, "Use staging.")
    assert own.wait(pending.value.approval_id).note == "Use staging."
    with pytest.raises(hutch.PermissionDeniedError, match="Use staging"):
        sb.exec("echo risky again")
    with pytest.raises(hutch.ConflictError):
        org.approvals.approve(pending.value.approval_id)


def test_policies(org):
    policies = org.policies
    org.sb.exec("echo risky")
    with pytest.raises(hutch.InvalidArgumentError, match="line 6"):
        policies.check(ASK.replace("tier: approval_required\n", "tier: ask\n"))
    assert "terminal.open" in " ".join(policies.check(ASK))
    (change,) = policies.simulate(ASK).changes
    assert (change.summary, change.before.tier, change.after.rule) == ("echo risky", "autonomous", "org: ask")
    assert policies.explain("process.exec", {"command": "risky"}, draft=ASK).decision.tier == "approval_required"
    assert policies.apply(policies.starters()["coding-agent"], level="project", if_version=0).version == 1
    with pytest.raises(hutch.ConflictError):
        policies.apply(ASK, level="project", if_version=0)
    assert [p.subject for p in policies.list()] == ["default"]
    assert policies.remove(level="project").source == policies.get(level="project").source == ""
    assert [p.version for p in policies.history(level="project")] == [2, 1]
    assert policies.suggest(org.sb.id).allow == []


def test_a_person_writes_a_policy_and_decides_in_the_browser(dev, org, page):
    page.goto(dev.url + "/policy")
    editor = page.get_by_label("The policy of the org")
    editor.fill(ASK.replace("process.exec", "process.exce"))
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("alert")).to_contain_text("ine 4")
    expect(editor).to_have_value(re.compile("process.exce"))
    expect(editor).to_be_focused()
    editor.fill(ASK)
    org.sb.exec("echo risky '<u>before</u>'")
    page.get_by_role("button", name="Simulate").click()
    expect(page.get_by_role("row", name="<u>before</u>")).to_contain_text("approval required")
    page.get_by_text("Try an action").click()
    page.get_by_label("Action", exact=True).fill("process.exec")
    page.get_by_label("Attributes").fill("command=risky")
    page.get_by_role("button", name="Explain").click()
    expect(page.get_by_role("status")).to_contain_text("It is <b>risky</b>.")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_role("link", name="Version 1")).to_be_visible()
    assert org.policies.get().source == ASK

    go(page, "Approvals")
    expect(page.get_by_text("None is pending")).to_be_visible()
    waiting = org.pool.submit(org.sb.exec, "echo '<i>risky</i>'")
    page.get_by_role("link", name="<i>risky</i>").click()  # It appears without a reload.
    expect(page.locator("pre")).to_have_text("echo '<i>risky</i>'")
    page.get_by_role("combobox").select_option(label="For 15 minutes")
    page.get_by_role("button", name="Approve").click()
    assert waiting.result().stdout == "<i>risky</i>\n"
    assert org.sb.exec("echo risky too").stdout == "risky too\n"
    page.get_by_role("link", name="approved").click()
    expect(page.get_by_role("listitem")).to_have_count(1)


def test_deciding_by_keyboard_on_a_phone(dev, org, page):
    def ask(command):
        with hutch.approval_timeout(0), pytest.raises(hutch.ApprovalPendingError) as pending:
            org.sb.exec(command)
        return pending.value.approval_id

    def tab_to(target):
        for _ in range(15):
            page.keyboard.press("Tab")
            if target.evaluate("target => target === document.activeElement"):
                return
        pytest.fail(f"Tab doesn't reach {target}")

    org.policies.apply(ASK)
    first = ask("echo risky \x1b[2K\r\u202e")
    page.set_viewport_size({"width": 390, "height": 844})
    page.goto(dev.url + "/approvals")
    expect(page.get_by_role("link", name="Waiting for approval")).to_contain_text("1")
    tab_to(page.get_by_role("listitem").get_by_role("link"))

    # A request that arrives above it doesn't take the focus.
    second = ask("echo risky too")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.get_by_role("listitem")).to_have_count(2)
    expect(page.get_by_role("link", name="Waiting for approval")).to_contain_text("2")
    page.keyboard.press("Enter")
    page.wait_for_url(f"**/approvals/{first}")
    expect(page.locator("pre")).to_have_text("echo risky ⟨U+001B⟩[2K⟨U+000D⟩⟨U+202E⟩")
    expect(page.get_by_role("button", name="Approve")).to_be_in_viewport()
    tab_to(page.get_by_label("A reason"))
    page.keyboard.type("Not today.")
    tab_to(page.get_by_role("button", name="Reject"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Review the next request")).to_be_focused()
    assert org.approvals.get(first).note == "Not today."
    page.keyboard.press("Enter")
    page.wait_for_url(f"**/approvals/{second}")

    # Whoever decides elsewhere takes the buttons away here.
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    org.approvals.approve(second)
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)

    org.policies.apply(ASK.replace("    reason:", "    approval: {not_owner: true}\n    reason:"))
    page.goto(f"{dev.url}/approvals/{ask('echo risky mine')}")
    expect(page.get_by_role("form", name="Decision").get_by_role("button")).to_have_text(["Reject"])


def test_the_manuals_example(org):
    (example,) = re.findall(r"```python\n(.*?)```", (REPO / "docs/approvals.md").read_text(), re.S)
    env = {**os.environ, "HUTCH_API_KEY": org.key, "HUTCH_TOKEN": org.api_key}
    run = subprocess.run([sys.executable, "-c", example], env=env, capture_output=True, text=True)
    assert (run.stderr, run.stdout) == ("", "[('command.shell', 'echo deploy')]\ndeploy\n\n")
