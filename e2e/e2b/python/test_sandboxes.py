import os
import time
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from flavours import NEWEST, eventually, needs_newest
from native import call

ABSENT = "a" * 26


def seconds_left(info):
    return (info.end_at - datetime.now(UTC)).total_seconds()


def ids(paginator):
    found = []
    while paginator.has_next:
        found += [info.sandbox_id for info in paginator.next_items()]
    return found


def test_a_sandbox_is_described_and_killed(e2b):
    sb = e2b.Sandbox.create(metadata={"a b": "c&d"})
    info = sb.get_info()
    assert (info.sandbox_id, info.template_id, info.name) == (sb.sandbox_id, "base", "base")
    assert (info.state, info.metadata, info.cpu_count, info.memory_mb) == ("running", {"a b": "c&d"}, 1, 1024)
    assert (info.lifecycle["on_timeout"], info.lifecycle["auto_resume"]) == ("kill", False)
    assert round((info.end_at - info.started_at).total_seconds() / 100) == 3
    assert sb.sandbox_domain == os.environ["E2B_DOMAIN"]
    assert sb.is_running() is True
    assert e2b.Sandbox.kill(sb.sandbox_id) is True
    assert sb.is_running() is False
    for sandbox_id in sb.sandbox_id, ABSENT, "no-such-id":
        assert e2b.Sandbox.kill(sandbox_id) is False
        for method in "connect", "get_info", "pause", "fork", "get_metrics":
            with pytest.raises(e2b.SandboxNotFoundException):
                getattr(e2b.Sandbox, method)(sandbox_id)
        with pytest.raises(e2b.SandboxNotFoundException):
            e2b.Sandbox.set_timeout(sandbox_id, 10)


def test_a_create_is_refused_as_clients_expect(e2b, project):
    with pytest.raises(e2b.AuthenticationException):
        e2b.Sandbox.create(api_key="e2b_" + "0" * 64)
    with pytest.raises(e2b.SandboxException, match=r"404.*no-such-template"):
        e2b.Sandbox.create("no-such-template")
    with pytest.raises(e2b.SandboxException, match=r"400.*option mcp"):
        e2b.Sandbox.create(mcp={"duckduckgo": {}})
    with pytest.raises(e2b.SandboxException, match=r"400.*option iam"):
        e2b.Sandbox.create(iam={"tokens": {"a": e2b.Secret.iam_token(audience="b", token_type="JWT-SVID")}})
    with e2b.Sandbox.create(**project.key) as sb:
        assert sb.get_mcp_url().endswith(f"50005-{sb.sandbox_id}.{sb.sandbox_domain}/mcp")
        with pytest.raises(e2b.FileNotFoundException):
            sb.get_mcp_token()
        project.call("QuotaService/SetCaps", limits={"sandboxes": "1"})
        with pytest.raises(e2b.RateLimitException, match="quota_exceeded"):
            e2b.Sandbox.create(**project.key)


def test_an_option_of_a_later_client_is_refused_by_name():
    url, key = os.environ["HUTCH_URL"] + "/e2b/v2/sandboxes", {"X-API-Key": os.environ["E2B_API_KEY"]}
    for body in {"gpu": 1}, {"network": {"gpu": 1}}, {"autoResume": {"gpu": 1}}:
        answer = httpx.post(url, json={"templateID": "base"} | body, headers=key).json()
        assert answer["code"] == 400
        assert 'option "gpu"' in answer["message"]
    assert 'option "gpu"' in httpx.get(url + "?gpu=1", headers=key).json()["message"]
    assert httpx.post(url, json={"templateID": "base", "timeout": 1}, headers=key).status_code == 201


def test_a_connect_only_extends_the_timeout(e2b, sb):
    e2b.Sandbox.connect(sb.sandbox_id, timeout=10)
    assert seconds_left(sb.get_info()) > 100
    assert sb.connect(timeout=2000).commands.run("echo hi").stdout == "hi\n"
    assert seconds_left(sb.get_info()) > 1000
    sb.set_timeout(500)
    assert seconds_left(sb.get_info()) <= 500
    sb.set_timeout(1)
    eventually(lambda: not sb.is_running())


def test_default_timeouts_hold_only_as_far_as_the_rules_allow(e2b, project):
    project.policy("{name: brief, action: sandbox.set_timeout, when: 'timeout_seconds > 100', tier: blocked}")
    with e2b.Sandbox.create(timeout=100, **project.key) as sb:
        sb.connect().pause()
        assert seconds_left(sb.connect().get_info()) <= 100
        with pytest.raises(e2b.SandboxException, match="brief"):
            sb.connect(timeout=200)
        project.policy()
        assert seconds_left(sb.connect().get_info()) > 200
    project.call("QuotaService/SetCaps", limits={"sandbox_seconds": "100"})
    with e2b.Sandbox.create(**project.key) as sb:
        assert seconds_left(sb.connect().get_info()) <= 100
        with pytest.raises(e2b.SandboxException, match="sandbox_seconds"):
            sb.connect(timeout=200)


def test_a_pause_keeps_processes_and_only_a_connect_ends_it(e2b, sb):
    pid = sb.commands.run("echo kept >note; sleep 1000", background=True, timeout=0).pid
    assert sb.pause() is True
    assert sb.beta_pause() is False
    assert (sb.is_running(), sb.get_info().state) == (False, "paused")
    for refused in lambda: sb.commands.run("true"), lambda: sb.commands.kill(pid):
        with pytest.raises(e2b.TimeoutException, match="paused"):
            refused()
    with pytest.raises(e2b.SandboxException, match="409"):
        sb.fork()
    assert sb.get_info().state == "paused"
    sb.connect(timeout=1000)
    assert [p.pid for p in sb.commands.list()] == [pid]
    assert 500 < seconds_left(sb.get_info()) <= 1000

    sb.commands.run("until [ -s note ]; do sleep 0.01; done")
    sb.pause(keep_memory=False)
    assert e2b.Sandbox.connect(sb.sandbox_id).commands.run("cat note").stdout == "kept\n"
    assert sb.commands.list() == []


def test_a_timeout_pauses_and_a_call_resumes(e2b):
    wakes = e2b.Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    sleeps = e2b.Sandbox.create(lifecycle={"on_timeout": {"action": "pause", "keep_memory": False}})
    with wakes, sleeps:
        for sb in wakes, sleeps:
            sb.commands.run("sleep 1000", background=True, timeout=0).disconnect()
            sb.set_timeout(1)
        eventually(lambda: wakes.get_info().state == sleeps.get_info().state == "paused")
        assert len(wakes.commands.list()) == 1
        assert seconds_left(wakes.get_info()) > 200
        with pytest.raises(e2b.TimeoutException):
            sleeps.commands.list()
        assert sleeps.connect().commands.list() == []


@needs_newest
def test_what_only_newer_clients_ask(e2b):
    key = f"key-{time.time_ns()}-" + "a" * 200
    options = {"cpu_count": 2, "memory_mb": 256, "lifecycle": {"paused_retention": 7200}, "idempotency_key": key}
    with e2b.Sandbox.create(**options) as sb:
        assert e2b.Sandbox.create(**options).sandbox_id == sb.sandbox_id
        with pytest.raises(e2b.SandboxException, match="409"):
            e2b.Sandbox.create(idempotency_key=key)
        sb.commands.run("sleep 1000", background=True, timeout=0).disconnect()
        sb.pause(strict=True, mode="full")
        info = sb.get_info()
        assert (info.cpu_count, info.memory_mb, info.lifecycle["paused_retention"]) == (2, 256, 7200)
        assert round((info.paused_expires_at - datetime.now(UTC)) / timedelta(hours=1)) == 2
        sb.set_paused_retention(36000)
        assert round((sb.get_info().paused_expires_at - datetime.now(UTC)) / timedelta(hours=1)) == 10
        sb.set_paused_retention(None)
        assert (sb.get_info().paused_expires_at, sb.get_info().lifecycle["paused_retention"]) == (None, None)
        with pytest.raises(e2b.SandboxException, match="pausedRetentionSeconds"):
            sb.set_paused_retention(5)
        with pytest.raises(e2b.SandboxException, match="memoryMB"):
            sb.connect(on_resume={"memory_mb": 512})
        assert sb.connect(on_resume="reboot").commands.list() == []


def test_forks_have_the_files_and_lives_of_their_own(e2b, sb):
    sb.commands.run("echo parent >note")
    left, right = sb.fork(count=2, timeout=1000)
    with left, right:
        left.commands.run("echo left >note")
        assert [s.commands.run("cat note").stdout for s in (sb, left, right)] == ["parent\n", "left\n", "parent\n"]
        assert seconds_left(right.get_info()) > 500


def test_lists_filter_and_page(e2b, project):
    awkward = {"a b%20=é": "c+d&e/%"}
    first, second, third = (e2b.Sandbox.create(metadata=m, **project.key) for m in (awkward, {"n": "2"}, awkward))
    with first, second, third:
        second.pause()
        e2b.Sandbox.create(**project.key).kill()
        one, two, three = first.sandbox_id, second.sandbox_id, third.sandbox_id

        def listed(order=None, limit=None, **query):
            order = {"order": order} if order else {}
            return ids(e2b.Sandbox.list(e2b.SandboxQuery(**query), limit=limit, **order, **project.key))

        assert listed() == listed(limit=1) == [three, two, one]
        assert listed(metadata=awkward) == [three, one]
        assert listed(state=[e2b.SandboxState.PAUSED]) == [two]
        assert listed(state=[e2b.SandboxState.RUNNING], limit=1) == [three, one]
        page = e2b.Sandbox.list(limit=2, **project.key)
        assert len(page.next_items()) == 2
        assert ids(e2b.Sandbox.list(next_token=page.next_token, **project.key)) == [one]
        if NEWEST:
            since = second.get_info().started_at
            assert listed("asc", 2) == listed("asc", template="base") == [one, two, three]
            assert listed("asc", 1, started_after=since) == listed("desc", 1, started_after=since)[::-1] == [two, three]
            assert listed(template="code-interpreter-v1") == []


def test_metrics(sb):
    last = eventually(sb.get_metrics)[-1]
    assert (last.cpu_count, last.mem_total, last.disk_total) == (1, 1 << 30, 4 << 30)
    assert 0 < last.mem_used < last.mem_total
    assert 0 <= last.cpu_used_pct <= 100
    assert sb.get_metrics(start=last.timestamp, end=last.timestamp + timedelta(hours=1))
    assert sb.get_metrics(end=last.timestamp - timedelta(hours=1)) == []
    assert sb.get_metrics(start=last.timestamp + timedelta(hours=1)) == []


def test_a_client_object_has_its_own_key(e2b, project):
    client = e2b.E2B(**project.key)
    with client.Sandbox.create() as sb:
        assert ids(client.Sandbox.list()) == [sb.sandbox_id]
        with pytest.raises(e2b.SandboxNotFoundException):
            e2b.Sandbox.connect(sb.sandbox_id)


def test_a_native_sandbox_can_be_connected_to(e2b):
    made = call("SandboxService/CreateSandbox", os.environ["HUTCH_API_KEY"])
    with e2b.Sandbox.connect(made["id"]) as sb:
        assert sb.commands.run("whoami").stdout == "user\n"


def test_a_sandboxs_token_ends_with_its_key_and_obeys_policy(e2b, project):
    key_id, key = project.new_key()
    with e2b.Sandbox.create(**project.key) as sb:
        other = e2b.Sandbox.connect(sb.sandbox_id, **key)
        assert other.commands.run("true").exit_code == 0
        project.call("CredentialService/RevokeCredential", kind="key", id=key_id)
        with pytest.raises(e2b.AuthenticationException):
            other.commands.run("true")
        assert sb.commands.run("true").exit_code == 0

        reader = e2b.Sandbox.connect(sb.sandbox_id, **project.new_key(["sandbox.read"])[1])
        with pytest.raises(e2b.SandboxException, match=r"process\.exec"):
            reader.commands.run("true")

        project.policy("{name: no-tokens, action: sandbox.token, tier: blocked}")
        for refused in sb.connect, lambda: e2b.Sandbox.create(**project.key):
            with pytest.raises(e2b.SandboxException, match="no-tokens"):
                refused()
        [refusal] = sb.fork()
        assert "no-tokens" in str(refusal)
        assert ids(e2b.Sandbox.list(**project.key)) == [sb.sandbox_id]
