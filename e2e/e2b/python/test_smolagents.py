"""A third party's framework, unmodified: smolagents' CodeAgent on its E2BExecutor."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from flavours import NEWEST, eventually

pytestmark = pytest.mark.skipif(not NEWEST, reason="smolagents is installed beside the newest client")

STEPS = [
    "import os, shutil\nos.mkdir('orders')\ntotal = sum(prices)\nprint('total', total)",
    "totl",
    "shutil.rmtree('orders')",
    "print('paid', total)  # send_payment",
    "final_answer({'total': total, 'orders_kept': os.path.exists('orders')})",
]


@contextmanager
def agent(project):
    """Starts the program with the project's key in its environment, and gives a way to wait for what it prints."""
    command = [sys.executable, Path(__file__).with_name("smolagents_program.py"), *STEPS]
    env = os.environ | {"E2B_API_KEY": project.key["api_key"], "HF_HUB_OFFLINE": "1"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as program:
        try:
            yield lambda: json.loads(program.communicate(timeout=300)[0])
        finally:
            program.kill()


def test_an_agent_runs_unchanged(project):
    with agent(project) as outcome:
        done = outcome()
    assert done["answer"] == {"total": 42, "orders_kept": False}
    assert "total 42" in done["steps"][0]
    assert "NameError" in done["steps"][1]
    assert "paid 42" in done["steps"][3]
    assert [s["state"] for s in project.call("SandboxService/ListSandboxes")["sandboxes"]] == ["terminated"]


def test_the_same_agent_gains_a_policy_an_approval_and_a_record(project):
    [policy] = re.findall(r"```yaml\n(.*?)```", (Path(__file__).parents[3] / "docs/e2b.md").read_text(), re.DOTALL)
    project.call("PolicyService/ApplyPolicy", level="project", source=policy)
    with agent(project) as outcome:
        approval = project.decide("approve")
        done = outcome()
    assert (approval["rule"].endswith("ask-to-pay"), "send_payment" in str(approval)) == (True, True)
    assert "keep-files" in done["steps"][2]  # The model is told why.
    assert "paid 42" in done["steps"][3]
    assert done["answer"] == {"total": 42, "orders_kept": True}

    def recorded(outcome, words):
        search = {"sandbox": approval["sandboxId"], "action": "code.run", "outcome": outcome}
        entries = project.call("AuditService/SearchAudit", filter=search)["entries"]
        return [entry["record"] for entry in entries if words in entry["record"]]

    [blocked] = eventually(lambda: recorded("policy_blocked", "shutil.rmtree"))
    [paid] = eventually(lambda: recorded("ok", "send_payment"))
    assert f"key:{project.key_id}" in blocked
    assert approval["id"] in paid
