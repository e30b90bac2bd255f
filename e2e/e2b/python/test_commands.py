import pytest


def test_a_command_runs_as_user_at_home(e2b, sb):
    result = sb.commands.run("whoami; pwd; sudo whoami >&2")
    assert (result.stdout, result.stderr, result.exit_code) == ("user\n/home/user\n", "root\n", 0)
    with pytest.raises(e2b.CommandExitException) as failed:
        sb.commands.run("echo out; exit 3")
    assert (failed.value.exit_code, failed.value.stdout, failed.value.error) == (3, "out\n", "exit status 3")


def test_policy_sees_the_commands_text(e2b, project):
    with e2b.Sandbox.create(**project.key) as sb:
        assert sb.commands.run("echo deploy").stdout == "deploy\n"
        project.policy("{name: no-deploys, action: process.exec, when: 'command == \"echo deploy\"', tier: blocked}")
        with pytest.raises(e2b.SandboxException, match="no-deploys"):
            sb.commands.run("echo deploy")
