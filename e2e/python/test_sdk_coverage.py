"""The SDK has the whole API, in both of its forms."""

import ast
import inspect
import re
import shutil
import socket
import subprocess
import sys

import pytest
from hutch_dev import REPO
from middlemen import Link

import hutch
from hutch._repeatable import REPEATABLE
from hutch.tools import AnthropicTools

NOT_FOR_CLIENTS = ("POST /v1/stripe/webhook", "POST /v1/nodes/join")


def procedures():
    """Maps each of the .proto files' methods to whether it is marked as safe to repeat."""
    found = {}
    for path in (REPO / "proto/hutch/v1").glob("*.proto"):
        for service, body in re.findall(r"^service (\w+) \{(.*?)^\}", path.read_text(), re.S | re.M):
            for method, options in re.findall(r"^ *rpc (\w+)[^;{]*(;|\{.*?\})", body, re.S | re.M):
                found[f"{service}/{method}"] = "IDEMPOTENT" in options
    assert len(found) > 150
    return found


def test_every_method_has_a_call():
    called = set()
    for path in (REPO / "sdk/python/src/hutch/_sync").glob("*.py"):
        nodes = ast.walk(ast.parse(path.read_text()))
        texts = {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}
        # A module writes a name whole, or joins its service to its methods.
        called |= texts | {service + method for service in texts if service.endswith("Service/") for method in texts}
    assert procedures().keys() - called == set()


def test_what_is_repeated_is_what_is_marked():
    assert {name for name, marked in procedures().items() if marked} == REPEATABLE


def test_every_plain_route_has_a_call(sdk, dev, tmp_path):
    (tmp_path / "up").mkdir()
    shutil.copy(shutil.which("busybox"), tmp_path / "up")
    steps, sent, received = [], [], []
    with Link(dev.url) as link, sdk.Sandbox.create(url=link.url, workspace="routes") as sb:
        person = {"url": link.url, "api_key": dev.token}
        sb.files.upload(tmp_path / "up", "tree")
        sb.files.download("tree", tmp_path / "down")
        sb.files.write("/workspace/file", "text")
        sb.commit()
        assert sb.files.read_text("/workspace/file") == sdk.Workspaces(**person).read_text("routes", "file")

        templates, text = sdk.Templates(url=link.url), "FROM scratch\nCOPY busybox /\n"
        told = {"on_step": steps.append, "on_progress": lambda done, _: sent.append(done)}
        templates.build("routes", tmp_path / "down", dockerfile=text, **told)
        build, lines = next(templates.builds.list("routes")), []
        link.cut_answer("/ReadBuildLog", 500)
        assert templates.builds.wait(build.id, on_log=lines.append) == build
        assert (lines, link.count("/ReadBuildLog")) == (templates.builds.log(build.id).splitlines(), 2)
        templates.export("routes", tmp_path / "image", on_progress=lambda done, _: received.append(done))
        templates.delete("routes")
        assert (steps[-1].line, steps[-1].instruction) == (2, "COPY busybox /")
        assert sent[0] == 0 < (tmp_path / "up/busybox").stat().st_size < sent[-1]
        assert received[-1] == (tmp_path / "image").stat().st_size

        sdk.Audit(**person).export(tmp_path / "audit", hutch.AuditFilter(sandbox=sb.id))
        sdk.Usage(**person).export(tmp_path / "usage")
        assert sb.id in (tmp_path / "audit").read_text()
        assert "total_usd" in (tmp_path / "usage").read_text()
        assert all("hutch_usage_" in line for line in sdk.Usage(**person).metrics().splitlines())

        tools = AnthropicTools(hutch.Sandbox.connect(sb.id, url=link.url))
        assert not tools.run_call({"id": "1", "name": "run_command", "input": {"command": "true"}})["is_error"]

        with sb.forward_ssh("user") as ssh:
            (tmp_path / "hosts").write_text(f"[127.0.0.1]:{ssh.port} {sb.ssh_host_key()}\n")
            options = ["-F", "none", "-oBatchMode=yes", f"-oUserKnownHostsFile={tmp_path}/hosts", f"-p{ssh.port}"]
            assert subprocess.check_output(["ssh", "-n", *options, "user@127.0.0.1", "whoami"]) == b"user\n"
        with sb.forward(9) as closed, socket.create_connection(closed.address) as c, pytest.raises(ConnectionError):
            c.recv(1)

    routes = re.findall(r"route: (\w+ /v1/\S+)", (REPO / "proto/routes.yaml").read_text(), re.M)
    assert len(routes) > 10
    for route in routes:
        pattern = re.sub(r"\{\w+\}", "[^/]+", route) + r"(\?|$)"
        assert route in NOT_FOR_CLIENTS or any(re.match(pattern, line) for line in link.requests), route


def test_twins_have_the_same_calls_and_all_is_documented():
    def public(kind):
        return {name: member for name, member in inspect.getmembers(kind) if not name.startswith("_")}

    for name in hutch.__all__:
        kind = getattr(hutch, name)
        if not inspect.isclass(kind):
            continue
        assert not kind.__doc__.startswith(f"{name}("), name
        if not kind.__module__.startswith("hutch._sync"):
            continue
        members, twins = public(kind), public(getattr(hutch, "Async" + name))
        assert members.keys() == twins.keys()
        for key, member in members.items():
            assert not re.search("async|await|task", member.__doc__, re.I), (name, key)
            if callable(member):
                assert list(inspect.signature(member).parameters) == list(inspect.signature(twins[key]).parameters)


def test_the_sync_classes_load_nothing_that_they_may_not_need():
    program = "import sys; from hutch import Sandbox; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "h11" in loaded
    assert not {"asyncio", "ssl", "tarfile", "wsproto", "logging"} & set(loaded)
