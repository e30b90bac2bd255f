import re
import time
from datetime import datetime, timedelta, timezone

import pytest
from console import confirm, sign_up
from playwright.sync_api import expect

from hutch import HutchError, Sinks


def test_the_sdk_manages_sinks(dev):
    sinks = Sinks(api_key=dev.token)
    made = sinks.create("py-hook", "webhook", url="https://untrusted.test/a?token=hidden", streams="audit")
    assert made.secret.startswith("whsec_")
    assert made.secret not in repr(made)
    assert (made.address, made.streams, made.state) == ("https://untrusted.test/…", ["audit"], "active")
    assert sinks.pause("py-hook").state == "paused"
    with pytest.raises(HutchError, match="TLS certificate") as failure:
        sinks.test("py-hook")
    assert failure.value.code == "sink_failed"
    assert ("failed", "test") in [(d.state, d.content) for d in sinks.log("py-hook")]
    assert sinks.rotate("py-hook", overlap=0).secret not in (None, made.secret)
    assert sinks.update("py-hook", streams=["events", "audit"]).secret is None
    assert sinks.update("py-hook", url="https://b.test/b").address == "https://b.test/…"
    while (behind := sinks.replay("py-hook", datetime.now(timezone.utc) - timedelta(days=1))).lag == 0:
        time.sleep(0.02)
    assert behind.cursor == 0
    assert behind.waiting_since < datetime.now(timezone.utc)
    assert sinks.replay("py-hook", 2).cursor == 1
    assert sinks.enable("py-hook").state == "active"

    sinks.create("py-s3", "s3", bucket="logs", url="https://untrusted.test", access_key_id="key", credential="secret")
    sinks.create("py-mail", "email")
    assert sinks.test("py-mail").state == "delivered"
    assert "Subject: [Hutch] This is a test of the sink py-mail." in (dev.data.parent / "log").read_text()
    assert [(s.name, s.secret) for s in sinks.list()] == [("py-hook", None), ("py-mail", None), ("py-s3", None)]
    with pytest.raises(TypeError, match="token"):
        sinks.update("py-s3", token="t")
    with pytest.raises(HutchError, match=r"audit\.manage"):
        Sinks().list()
    for sink in sinks.list():
        sinks.delete(sink.name)
    assert sinks.list() == []


def test_a_person_adds_a_sink_in_the_console(dev, page):
    sign_up(dev, page)
    page.goto(dev.url + "/sinks")
    page.get_by_label("Name").fill("siem")
    page.get_by_label("URL").fill("https://private.test/?token=hidden")
    page.get_by_role("button", name="Add sink").click()
    expect(page.get_by_role("alert")).to_contain_text("it is a private address")
    expect(page.get_by_label("Name")).to_have_value("siem")
    expect(page.get_by_label("URL")).to_be_focused()
    assert "token=hidden" not in page.content()

    page.get_by_label("URL").fill("https://untrusted.test/?token=hidden")
    page.get_by_role("button", name="Add sink").click()
    expect(page.locator("#secret")).to_have_text(re.compile("^whsec_"))
    secret = page.locator("#secret").inner_text()
    page.get_by_role("button", name="Test").click()
    expect(page.get_by_role("alert")).to_contain_text("TLS certificate")
    expect(page.locator("#log")).to_contain_text("failed")
    assert secret not in page.content()
    assert "token=hidden" not in page.content()
    page.get_by_role("button", name="Pause").click()
    page.get_by_text("Send records again").click()
    page.get_by_label("From a record's number").fill("2020-01-01")
    page.get_by_role("button", name="Replay").click()
    expect(page.get_by_text("up to record 0")).to_be_visible()
    page.get_by_text("Change its streams").click()
    page.get_by_role("checkbox", name="events").uncheck()
    page.get_by_role("button", name="Save streams").click()
    page.get_by_text("Change where it sends").click()
    page.get_by_label("URL").fill("https://moved.test/")
    page.get_by_role("button", name="Save destination").click()
    expect(page.get_by_role("region", name="Sink")).to_contain_text(re.compile(r"//moved.*Streams\s*audit\s*Dealt"))
    expect(page.get_by_role("button", name="Enable")).to_be_visible()
    moved = page.locator("#secret").inner_text()
    confirm(page.get_by_role("button", name="Rotate"))
    expect(page.locator("#secret")).not_to_have_text(moved)
    confirm(page.get_by_role("button", name="Delete"))

    page.get_by_role("link", name="Email").click()
    expect(page.get_by_label("Members")).to_be_visible()
    page.get_by_label("Name").fill("approvers")
    page.get_by_role("button", name="Add sink").click()
    page.get_by_role("button", name="Test").click()
    expect(page.get_by_role("status")).to_contain_text("was delivered")
    page.goto(dev.url + "/sinks")
    expect(page.get_by_role("row").get_by_role("link")).to_have_text(["approvers"])
