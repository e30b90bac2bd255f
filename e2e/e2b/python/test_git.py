import secrets
from pathlib import Path

import pytest

SERVER = (Path(__file__).parents[1] / "git_server.py").read_text()
URL = "http://127.0.0.1:8000/remote.git"
ANN = {"username": "ann", "password": "sesame"}
AUTHOR = {"author_name": "Ann", "author_email": "ann@example.com"}


def test_a_repository_is_worked_on(e2b, sb):
    git = sb.git
    git.init("r", initial_branch="main")
    git.configure_user("Ann", "ann@example.com")
    git.set_config("pull.rebase", "true", scope="local", path="r")
    assert [git.get_config("user.name"), git.get_config("pull.rebase")] == ["Ann", None]
    assert git.get_config("pull.rebase", scope="local", path="r") == "true"

    def changes():
        return [(file.name, file.status, file.staged) for file in git.status("r").file_status]

    sb.files.write("r/a", "one")
    assert changes() == [("a", "untracked", False)]
    git.add("r")
    assert changes() == [("a", "added", True)]
    git.commit("r", "it's the first")
    sb.files.write("r/a", "two")
    git.add("r", files=["a"])
    git.restore("r", ["a"], staged=True)
    assert changes() == [("a", "modified", False)]
    git.reset("r", mode="hard", target="HEAD")
    assert sb.files.read("r/a") == "one"

    git.create_branch("r", "side")
    assert git.branches("r") == e2b.GitBranches(["main", "side"], "side")
    git.checkout_branch("r", "main")
    git.delete_branch("r", "side")
    assert git.branches("r") == e2b.GitBranches(["main"], "main")
    with pytest.raises(e2b.CommandExitException, match="absent"):
        git.checkout_branch("r", "absent")


def test_a_remote_takes_credentials(e2b, sb):
    git = sb.git
    git.init("remote.git", bare=True, initial_branch="main")
    sb.files.write("server.py", SERVER)
    sb.commands.run("python3 server.py >/dev/null 2>&1")
    git.init("r", initial_branch="main")
    git.commit("r", "first", allow_empty=True, **AUTHOR)
    git.remote_add("r", "origin", URL)
    for call in git.push, git.pull:
        with pytest.raises(e2b.GitUpstreamException):
            call("r")
    with pytest.raises(e2b.GitAuthException):
        git.clone(URL, "copy")
    git.push("r", remote="origin", branch="main", **ANN)
    git.clone(URL, "copy", **ANN)
    assert [git.remote_get("copy", "origin"), git.remote_get("copy", "absent")] == [URL, None]

    git.dangerously_authenticate(**ANN, host="127.0.0.1:8000", protocol="http")
    git.commit("r", "second", allow_empty=True, **AUTHOR)
    assert git.status("r").ahead == 1
    git.push("r")
    git.pull("copy")
    assert sb.commands.run("git -C copy log --format=%s").stdout == "second\nfirst\n"


def test_a_host_outside_is_cloned_and_pushed_to(sb):
    url, branch = "https://github.com/acme/app.git", secrets.token_hex(6)
    sb.git.clone(url)
    assert sb.files.read("app/file") == "from git\n"
    sb.git.create_branch("app", branch)
    sb.git.commit("app", "more", allow_empty=True, **AUTHOR)
    sb.git.push("app", remote="origin", branch=branch)
    assert branch in sb.commands.run(f"git ls-remote {url}").stdout
