"""The audit trail, through the SDK and in a real browser."""

import re
import subprocess
from datetime import datetime, timedelta

import pytest
from console import sign_up
from hutch_dev import REPO
from playwright.sync_api import expect

import hutch
from hutch import Audit, AuditFilter


def verify(path, *flags):
    return subprocess.run([REPO / "bin/hutch", "audit", "verify", path, *flags], env={}, check=False).returncode


def test_the_trail_and_a_receipt(dev, sb, tmp_path):
    audit, commands = Audit(api_key=dev.token), AuditFilter(sandbox=sb.id, action="process.exec")
    tail = audit.tail(commands)
    sb.exec("exit 7")
    intent, outcome = next(tail), next(tail)
    tail.close()
    assert (intent.details["command"], outcome.details["exit_code"], intent.actor["type"]) == ("exit 7", 7, "agent")
    assert list(audit.search(commands)) == [hutch.AuditEntry(intent, outcome)]
    assert not list(audit.search(AuditFilter(sandbox=sb.id, until=datetime.now() - timedelta(minutes=10))))
    with pytest.raises(hutch.PermissionDeniedError):
        Audit().tail()

    kept = audit.checkpoint()
    assert kept.seq in audit.verify(kept.line)
    assert (audit.set_retention(91).retention_days, audit.status().prune_at) == (91, None)
    audit.export(tmp_path / "export")
    receipt = Audit().receipt(sb.id)
    assert [c["exit_code"] for c in receipt.content["commands"]] == [7]
    (tmp_path / "receipt").write_text(receipt.text)
    assert [verify(tmp_path / name, "--key", Audit().key()) for name in ("export", "receipt")] == [0, 0]


def test_the_manuals_example(dev, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HUTCH_TOKEN", dev.token)
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", (REPO / "docs/audit.md").read_text(), re.DOTALL)[1], {})
    assert capsys.readouterr().out == "exit 3 3\n"


def test_the_console(dev, page):
    key = sign_up(dev, page).key
    page.goto(dev.url + "/audit")
    chain = page.get_by_role("region", name="The chain")
    expect(chain).to_contain_text("not verified yet")
    expect(page.get_by_role("row").filter(has_text="account.sign_up")).to_contain_text("ok")

    page.get_by_label("Action").fill("volume.*")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_text("No record matches")).to_be_visible()
    page.get_by_role("button", name="Follow live").click()
    hutch.Volumes(api_key=key).create("followed")
    expect(page.locator("#records tbody tr")).to_have_count(2)
    expect(page.locator("#records tbody tr").last).to_contain_text("name=followed")

    page.get_by_role("button", name="Verify the chain").click()
    expect(page.get_by_role("status")).to_contain_text("intact and signed")
    expect(page.get_by_label("Action")).to_have_value("volume.*")
    page.get_by_label("Since").fill("soon")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_label("Since")).to_have_attribute("aria-invalid", "true")
    page.goto(dev.url + "/audit")
    expect(chain).to_contain_text(re.compile(r"verified.*just now, to record \d"))
    with page.expect_download() as download:
        page.get_by_role("link", name="Export JSONL").click()
    assert verify(download.value.path()) == 0
