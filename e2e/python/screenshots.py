"""Takes the pictures in docs/images, of real sandboxes. `./task screenshots` runs it."""

from contextlib import ExitStack

import pytest
from console import api, enter
from hutch_dev import REPO
from playwright.sync_api import expect

import hutch
from hutch import Sandbox

POLICY = """version: 1
rules:
  - name: deploys
    action: process.exec
    when: command.contains("deploy")
    tier: approval_required
    reason: A person approves each deploy to production.
"""
# Gives the charts something to show.
WORK = """
import os, random, time, urllib.request
held = []
for step in range(12):
    held.append(os.urandom(random.randint(4, 24) << 20))
    open(f"out{step}", "wb").write(held[-1])
    os.sync()
    for _ in range(random.randint(1, 40)):
        urllib.request.urlopen("https://api.test/").read()
    time.sleep(random.uniform(2, 6))
"""


def test_take_them(dev, page):
    def take(name, path, theme, width=1280, height=820):
        page.set_viewport_size({"width": width, "height": height})
        page.emulate_media(color_scheme=theme, reduced_motion="reduce")
        page.goto(dev.url + path)
        expect(page.get_by_role("alert")).to_have_count(0)
        page.screenshot(path=REPO / f"docs/images/{name}.png", caret="initial")

    page.goto(dev.signup_url)
    enter(page, "Sign up", "you@example.com")
    api(dev, dev.token, "OrgService/RenameOrg", {"name": "Example"})
    hutch.Policies(api_key=dev.token).apply(POLICY)
    with ExitStack() as stack:
        ended, paused, _, busy = (
            stack.enter_context(Sandbox.create(metadata={"task": task}, allow="api.test", timeout=1800))
            for task in ("lint", "review-pr", "write-docs", "fix-flaky-test")
        )
        ended.terminate()
        paused.pause()
        assert busy.exec(["python", "-c", WORK], timeout=300).exit_code == 0
        for fork in busy.fork(2):
            stack.enter_context(fork)
        with hutch.approval_timeout(0), pytest.raises(hutch.ApprovalPendingError) as pending:
            busy.exec("./deploy.sh --env production")
        take("sandboxes", "/sandboxes", "light")
        take("sandbox", f"/sandboxes/{busy.id}", "dark")
        take("approval", f"/approvals/{pending.value.approval_id}", "light", 390, 800)
