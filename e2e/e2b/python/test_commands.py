import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from flavours import NEWEST, eventually, needs_newest


def is_gone(sb, pid):
    return pid not in [p.pid for p in sb.commands.list()]


def test_a_command_runs_as_user_at_home(e2b, sb):
    result = sb.commands.run("whoami; pwd; echo $E2B_SANDBOX $E2B_SANDBOX_ID; sudo whoami >&2")
    assert result.stdout == f"user\n/home/user\ntrue {sb.sandbox_id}\n"
    assert (result.stderr, result.exit_code) == ("root\n", 0)
    assert sb.commands.run("whoami; pwd", user="root").stdout == "root\n/root\n"
    sb.commands.run("mkdir d")
    for cwd, where in {"/tmp": "/tmp", "d": "/home/user/d", "~": "/home/user", "~/d": "/home/user/d"}.items():
        assert sb.commands.run("pwd", cwd=cwd).stdout == where + "\n"
    assert sb.commands.run("").exit_code == 0
    assert sb.commands.run("python3 -c \"print('é' * 200000)\"").stdout == "é" * 200000 + "\n"


def test_each_failure_raises_its_exception(e2b, sb):
    with pytest.raises(e2b.CommandExitException) as failed:
        sb.commands.run("echo out; exit 3")
    assert (failed.value.exit_code, failed.value.stdout, failed.value.error) == (3, "out\n", "exit status 3")
    with pytest.raises(e2b.InvalidArgumentException, match="/nowhere"):
        sb.commands.run("true", cwd="/nowhere")
    with pytest.raises(e2b.AuthenticationException, match="nobody-here"):
        sb.commands.run("true", user="nobody-here")
    with pytest.raises(e2b.TimeoutException):
        sb.commands.run("sleep 1000", timeout=0.3)
    eventually(lambda: not sb.commands.list())
    for call in sb.commands.connect, sb.commands.close_stdin, lambda pid: sb.commands.send_stdin(pid, "a"):
        with pytest.raises(e2b.NotFoundException):
            call(999999)
    assert sb.commands.kill(999999) is False


def test_variables_come_from_the_sandbox_and_the_command(e2b):
    with e2b.Sandbox.create(envs={"A": "1", "B": "2"}) as sb:
        assert sb.commands.run("echo $A $B ${PATH%%:*}", envs={"B": "'$x", "PATH": "/x"}).stdout == "1 '$x /x\n"
        assert sb.commands.run("echo $B").stdout == "2\n"


def test_a_command_may_take_longer_than_a_credential_is_believed(sb):
    assert sb.commands.run("sleep 1; echo done").stdout == "done\n"


def test_callbacks_get_the_output(sb):
    out, err = [], []
    sb.commands.run("echo a; echo b >&2", on_stdout=out.append, on_stderr=err.append)
    assert (out, err) == (["a\n"], ["b\n"])


def test_a_background_command_is_listed_and_killed(e2b, sb):
    first = sb.commands.run("sleep 1000", background=True, envs={"A": "b"}, cwd="/tmp", timeout=0)
    second = sb.commands.run("sleep 1000", background=True)
    listed = [(p.pid, p.cmd, p.args, p.envs, p.cwd) for p in sb.commands.list()]
    assert listed == [
        (first.pid, "/bin/bash", ["-l", "-c", "sleep 1000"], {"A": "b"}, "/tmp"),
        (second.pid, "/bin/bash", ["-l", "-c", "sleep 1000"], {}, None),
    ]
    assert sb.commands.kill(first.pid) is True
    with pytest.raises(e2b.CommandExitException, match="code -1"):
        sb.commands.run("kill -9 $$")
    with pytest.raises(e2b.CommandExitException):
        sb.commands.run(f"kill -0 {first.pid}")
    assert second.kill() is True
    with pytest.raises(e2b.CommandExitException) as killed:
        second.wait()
    assert (killed.value.exit_code, killed.value.error) == (-1, "signal: killed")
    assert second.kill() is False


def test_a_command_outlives_its_stream_and_takes_input(e2b, sb):
    handle = sb.commands.run("echo before; touch said; cat", background=True, stdin=True)
    sb.commands.run("until [ -e said ]; do sleep 0.01; done")
    handle.disconnect()
    again = sb.commands.connect(handle.pid)
    sb.commands.send_stdin(handle.pid, "one ")
    again.send_stdin(b"two")
    again.close_stdin()
    assert again.wait().stdout == "one two"
    if e2b.is_async:
        assert (again.stdout, again.stderr, again.exit_code, again.error) == ("one two", "", 0, None)

    other = sb.commands.run("wc -c", background=True, stdin=True)
    sb.commands.close_stdin(other.pid)
    assert other.wait().stdout == "0\n"
    assert sb.commands.run("cat").stdout == ""


def test_the_timeout_of_a_connect_spares_the_command(e2b, sb):
    pid = sb.commands.run("sleep 1000", background=True, timeout=0).pid
    with pytest.raises(e2b.TimeoutException):
        sb.commands.connect(pid, timeout=0.3).wait()
    assert not is_gone(sb, pid)


def stream(e2b, into, pid, pieces):
    if not e2b.is_async:
        return into.stream_input(pid, pieces)
    handle = into.stream_input(pid)
    for piece in pieces:
        handle.send(piece)
    handle.close()


@needs_newest
def test_input_streams(e2b, sb):
    handle = sb.commands.run("cat", background=True, stdin=True)
    stream(e2b, sb.commands, handle.pid, ["a", b"b", "", "c"])
    handle.close_stdin()
    assert handle.wait().stdout == "abc"
    with pytest.raises(e2b.NotFoundException):
        stream(e2b, sb.commands, 999999, ["a"])
    assert sb.commands.run("echo $0", shell=["/bin/sh", "-c"]).stdout == "/bin/sh\n"


def test_a_terminal(e2b, sb):
    seen = []
    on_data = {"on_data": seen.append} if e2b.is_async else {}
    first = sb.pty.create(e2b.PtySize(rows=24, cols=80), envs={"A": "b"}, cwd="/tmp", **on_data)
    first.disconnect()
    handle = sb.pty.connect(first.pid, **on_data)
    sb.pty.resize(handle.pid, e2b.PtySize(rows=30, cols=100))
    sb.pty.send_stdin(handle.pid, b"echo $A$PWD $(stty size) $(whoami)\n")
    if NEWEST:
        stream(e2b, sb.pty, handle.pid, ["ex", "it\n"])
    else:
        sb.pty.send_stdin(handle.pid, b"exit\n")
    assert handle.wait(**({} if e2b.is_async else {"on_pty": seen.append})).exit_code == 0
    assert b"b/tmp 30 100 user" in b"".join(seen)

    other = sb.pty.create(e2b.PtySize(rows=24, cols=80), **on_data)
    assert sb.pty.kill(other.pid) is True
    eventually(lambda: is_gone(sb, other.pid))
    assert sb.pty.kill(other.pid) is False


def test_a_sandbox_that_ends_under_a_command_is_a_timeout(e2b, sb):
    handle = sb.commands.run("sleep 1000", background=True)
    sb.kill()
    gone = e2b.SandboxNotRunningException if NEWEST else e2b.TimeoutException
    with pytest.raises(gone, match="was killed" if NEWEST else None):
        handle.wait()
    for call in sb.commands.list, lambda: sb.commands.run("true"):
        with pytest.raises(gone):
            call()


def test_policy_sees_the_commands_text(e2b, project):
    with e2b.Sandbox.create(**project.key) as sb:
        assert sb.commands.run("echo deploy").stdout == "deploy\n"
        project.policy("{name: no-deploys, action: process.exec, when: 'command == \"echo deploy\"', tier: blocked}")
        with pytest.raises(e2b.SandboxException, match="no-deploys"):
            sb.commands.run("echo deploy")
        search = {"filter": {"sandbox": sb.sandbox_id, "action": "process.exec", "outcome": "policy_blocked"}}
        [entry] = eventually(lambda: project.call("AuditService/SearchAudit", **search)["entries"])
        assert "echo deploy" in entry["record"]
        actor = json.loads(entry["record"])["actor"]
        assert (actor["type"], actor["kind"]) == ("agent", "sandbox_token")
        assert f"key:{project.key_id}" in actor["delegation"]


def test_a_command_waits_for_its_approval(e2b, project):
    with e2b.Sandbox.create(**project.key) as sb, ThreadPoolExecutor() as thread:
        project.policy("{name: ask, action: process.exec, when: 'command.contains(\">>\")', tier: approval_required}")
        approved = thread.submit(sb.commands.run, "echo ran >>log")
        assert "echo ran >>log" in str(project.decide("approve"))
        approved.result()
        rejected = thread.submit(sb.commands.run, "echo ran >>log")
        project.decide("reject")
        with pytest.raises(e2b.SandboxException, match="approval_rejected"):
            rejected.result()
        assert sb.commands.run("cat log").stdout == "ran\n"
